"""The choice of a build, and the advice, against what NVIDIA and Paddle document."""

from pathlib import Path

import pytest

from tests.support.environments import NVIDIA
from tests.support.sentences import has_message
from tests.support.shipped import (
    bundled_builds,
    snapshot_of,
)
from tests.support.wheels import paddle_wheel, wheel

RESOLVE = "resolve --offline --json --python-version 3.10"


@pytest.mark.parametrize(
    ("flags", "release", "cuda"),
    [
        ("--gpu T4 --driver 525.60.13", "3.3.1", "11.8"),
        ("--gpu T4 --driver 535.54.03", "3.3.1", "11.8"),
        ("--gpu T4 --driver 537.13 --platform windows", "3.3.1", "11.8"),
        ("--gpu H100 --driver 550.54.14", "3.3.1", "12.6"),
        ("--gpu H100 --driver 12.4", "3.3.1", "12.6"),
        ("--gpu T4 --driver 575.51.03", "3.4.0", "12.9"),
        ("--gpu T4 --driver 535.54.03 --cuda 12.9", "3.4.0", "12.9"),
        ("--gpu T4 --driver 535.54.03 --paddle 3.4", "3.4.0", "12.9"),
        ("--gpu H100 --driver 535.54.03", "3.4.0", "12.9"),
        ("--gpu 5070Ti --driver 576.02 --paddle 3.2.0", "3.2.0", "12.9"),
        ("--gpu 5070Ti --driver 576.02 --paddle 3.2.0 --platform windows", "3.2.0", "12.9"),
    ],
)
def test_a_build_that_is_known_to_run_is_preferred(fit, flags, release, cuda):
    build = fit(f"{RESOLVE} {flags}").json["build"]
    assert (build["version"], build["cuda"]) == (release, cuda)


def test_the_build_that_was_passed_over_is_named(fit):
    assert "--cuda 12.9" in fit(f"{RESOLVE} --gpu T4 --driver 535.54.03").out


def test_the_snapshot_of_the_last_release_opens_by_its_id(fit):
    assert fit(f"{RESOLVE} --gpu T4 --matrix 5b8f13").json["matrix"] == "5b8f13796f20"


@pytest.mark.parametrize(("platform", "is_supplied"), [("linux", True), ("linux-aarch64", False)])
def test_a_pin_supplies_a_library_only_where_its_marker_holds(fit, platform, is_supplied):
    pin = 'nvidia-cublas==13.0.2.14; platform_system == "Linux" and platform_machine == "x86_64"'
    (build,) = bundled_builds(version="3.3.0", cuda="13.0", platform="linux")
    url = "https://h.test/paddlepaddle_gpu-3.3.0-py3-none-any.whl"
    file = ["py3-none-any", url, None, None, False, False]
    matrix = snapshot_of({**build, "platform": platform, "requires": [pin], "files": [file]})
    steps = fit(f"{RESOLVE} --gpu T4 --platform {platform} --matrix {matrix}").json["next_steps"]
    assert steps == [] if is_supplied else has_message(steps, "supply.by-wheels")


@pytest.mark.parametrize(
    ("flags", "has_nccl"),
    [
        ("--gpu P100 --cuda 10.2", False),
        ("--gpu P100 --gpu P100 --cuda 10.2", True),
        ("--gpu P100 --gpu P100 --cuda 10.2 --platform windows", False),
        ("--gpu P100 --gpu P100 --cuda 10.0", False),
    ],
)
def test_conda_is_asked_for_nccl_where_it_is_needed_and_exists(fit, flags, has_nccl):
    text = fit(f"resolve --offline --source pypi --python-version 3.7 --glibc 2.27 {flags}").err
    assert "cudatoolkit=" in text and ("cudnn=7.6.5 nccl" in text) == has_nccl


@pytest.mark.parametrize(
    ("machine", "limits_cuda"),
    [
        ("--gpu 3090 --driver 580.65.06", True),
        ("--gpu 3090", True),
        ("--gpu 3090 --driver 470.57.02", False),
        ("--gpu P100 --driver 580.65.06", False),
    ],
)
def test_paddlexs_plug_in_is_advised_with_a_cuda_that_it_accepts(fit, site, machine, limits_cuda):
    index = f"--index-url {site.url}/simple --matrix bundled --python-version 3.10"
    advice = fit(f"resolve ultra-infer-gpu-python {index} {machine}").err
    assert "hpi-gpu" in advice and ("--cuda 12" in advice) == limits_cuda


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("CUDA error(802), system not yet initialized.", "driver-not-ready"),
        ("CUDA error(803), system has unsupported display driver / cuda driver", "driver-mismatch"),
        ("CUDA error(804), forward compatibility was attempted on non supp", "driver-mismatch"),
    ],
)
def test_a_log_of_a_cuda_that_cannot_start(fit, line, cause):
    Path("log").write_text(f"OSError: (External) {line}")
    assert fit("diagnose log --json").causes == [cause]


@pytest.mark.parametrize(
    ("requirement", "cuda"), [("plain", "11.8"), ("cupy-cuda12x", "12.9"), ("follows", "12.9")]
)
def test_a_package_that_needs_the_newer_build_gets_it(fit, site, requirement, cuda):
    for version, channel in (("3.5.0", "11.8"), ("3.6.0", "12.9")):
        made = paddle_wheel(version, channel, requires=["nvidia-stand-in"])
        site.publish_in_channel(f"cu{channel.replace('.', '')}", made)
    for name in ("plain", "cupy-cuda12x", "follows", "nvidia-stand-in", "setuptools", "numpy"):
        site.publish(wheel(name, "1"))
    for library in NVIDIA:  # CuPy loads them.
        site.publish(wheel(f"nvidia-{library}-cu12", "12.9"))
    site.publish(wheel("follows", "2", ["paddlepaddle-gpu>=3.6"]))
    sources = f"--source {site.url}/stable/ --index-url {site.url}/simple"
    machine = "--gpu A100 --driver 535.54.03 --python-version 3.11"
    assert fit(f"lock {requirement} --json {sources} {machine}").json["build"]["cuda"] == cuda


def test_a_lock_keeps_the_build_that_it_has(fit, site):
    site.publish(wheel("setuptools", "1"))
    site.publish(wheel("numpy", "1"))
    command = (
        f"lock --json --source {site.url}/stable/ --index-url {site.url}/simple --system-cuda "
        "--gpu A100 --driver 535.54.03 --python-version 3.11"
    )
    for version, channel in (("3.6.0", "12.9"), ("3.5.0", "11.8")):
        site.publish_in_channel(f"cu{channel.replace('.', '')}", paddle_wheel(version, channel))
        assert fit(command).json["build"]["cuda"] == "12.9"
    assert fit(f"{command} --upgrade").json["build"]["cuda"] == "11.8"

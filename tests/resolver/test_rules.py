import json
from pathlib import Path

import pytest

import paddle_fit
from tests.support.sentences import has_message
from tests.support.shipped import (
    gpu_build_on_pypi,
    snapshot_of,
)

MACHINE = paddle_fit.Options(gpu=["T4"], python_version="3.8", glibc="2.31", offline=True)


def explained(build, **options):
    """Return what ``explain`` says when this is the only build."""
    only = MACHINE._replace(matrix=snapshot_of(build), platform=build["platform"], **options)
    return paddle_fit.explain([], only._replace(system_cuda=True))


def broken_rules(result):
    return [reason["rule"] for reason in result["candidates"][0]["reasons"]]


@pytest.mark.parametrize(
    ("driver", "cuda", "system", "expected"),
    [
        ("520.61.05", "11.8", "linux", "native"),
        ("450.80.02", "11.8", "linux", "minor"),
        ("450.51.06", "11.8", "linux", "none"),
        ("450.51.06", "11.0", "linux", "native"),
        ("525.60.13", "12.6", "windows", "none"),
        ("418.87", "10.2", "linux", "none"),
        ("10.1", "10.2", "linux", "none"),
        ("12.2", "12.10", "linux", "minor"),
        ("12.10", "12.9", "linux", "native"),
        ("580", "13.0", "linux", "native"),
        ("14.0", "14.1", "linux", "minor"),
        ("590.44", "14.0", "linux", "none"),
        ("610.43.02", "13.3", "linux", "native"),
        ("595.58.03", "13.3", "linux", "minor"),
    ],
)
def test_driver_support(driver, cuda, system, expected):
    result = explained({**gpu_build_on_pypi(system), "cuda": cuda}, driver=driver)
    assert broken_rules(result) == ["driver"] * (expected == "none")
    assert has_message(result["warnings"], "caution.minor-compatible") == (expected == "minor")


@pytest.mark.parametrize(
    ("kernels", "gpu", "runs"),
    [
        ({"archs": [86]}, "8.9", True),
        ({"archs": [61]}, "6.0", False),
        ({"archs": [100]}, "12.0", False),
        ({"archs": [], "ptx": [70]}, "7.0", False),
        ({"archs": [100], "arch_specific": [100]}, "10.0", True),
        ({"archs": [100], "arch_specific": [100]}, "10.3", False),
    ],
)
def test_architectures(kernels, gpu, runs):
    result = explained({**gpu_build_on_pypi(), **kernels}, gpu=[gpu])
    assert broken_rules(result) == ([] if runs else ["arch"])


def best(paddle, source="paddle", **system):
    """Resolve for a profile with these keys changed."""
    profile = paddle_fit.detect(MACHINE._replace(driver="535.54"))
    Path("box.json").write_text(json.dumps({**profile, **system}))
    options = paddle_fit.Options(target=["box.json"], paddle=paddle, source=[source], offline=True)
    return paddle_fit.resolve([], options)


def libraries(cuda, cudnn):
    versions = {"cudart": cuda, "cublas": cuda, "cudnn": cudnn}
    return {name: {"path": name, "version": version} for name, version in versions.items()}


def test_a_build_that_the_systems_libraries_serve_is_preferred():
    plan = best("==2.6.1", cuda_libraries=libraries("11.7.99", "8.5.0"))
    assert plan["build"]["version"] == "2.6.1.post117"
    assert not has_message(plan["next_steps"], "supply.by-wheels")


@pytest.mark.parametrize("cudnn", ["9.1.0", "7.6.5"])
def test_another_cudnn_major_does_not_serve(cudnn):
    plan = best("==2.6.1", cuda_libraries=libraries("11.8.89", cudnn))
    assert has_message(plan["next_steps"], "supply.by-wheels")


def test_a_cpu_without_avx_gets_a_noavx_build():
    build = best(None, avx=False)["build"]
    assert (build["version"], build["flavour"]) == ("2.4.2", ["noavx"])


def test_a_build_linked_to_libpython_needs_a_shared_python():
    shared = [*paddle_fit.detect(MACHINE)["sonames"], "libpython3.8.so.1.0"]
    assert best("==2.4.0", "pypi", assumed=False, sonames=shared)["build"]
    with pytest.raises(paddle_fit.NothingFits) as refusal:
        best("==2.4.0", "pypi", assumed=False)
    assert has_message(refusal.value.reasons, "rule.static-python")

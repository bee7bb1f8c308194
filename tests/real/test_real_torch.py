"""The real torch, from PyPI, beside the real Paddle 2.6.2 and beside small wheels of Paddle 3."""

import re
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.shipped import bundled_builds
from tests.support.wheels import paddle_wheel, save

pytestmark = pytest.mark.real


@pytest.fixture(autouse=True)
def only_pypi(monkeypatch):
    """A wheel of torch that pip is configured to find elsewhere would stand in for PyPI's."""
    for name in ("PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "PIP_CONSTRAINT"):
        monkeypatch.delenv(name, raising=False)
    Path("pip.conf").write_text("[global]\nfind-links =\nextra-index-url =\nconstraint =\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(Path("pip.conf").absolute()))


@pytest.fixture
def paddle_3(tmp_path):
    """With the pins and architectures that the matrix has for the real ones."""
    for row in bundled_builds(platform="linux"):
        if row["version"] in ("3.3.1", "3.4.0") and row["archs"]:
            made = paddle_wheel(
                row["version"], row["cuda"], "9.5", row["archs"], None, row["requires"]
            )
            save(tmp_path / "paddle" / row["cuda"], made)
    return tmp_path / "paddle"


@pytest.mark.parametrize(
    ("gpu", "driver", "arch", "cuda"),
    [
        ("T4", 535, 75, "12"),
        ("GTX 1080", 580, 60, "12"),
        ("V100", 580, 70, "12"),
        ("A10", 470, 86, "11"),
    ],
)
def test_the_locked_torch_runs_on_the_machine(fit, gpu, driver, arch, cuda):
    result = fit(
        f"lock torch --json --source pypi --python-version 3.11 --driver {driver} --gpu", gpu
    )
    (torch,) = result.json["gpu_packages"]
    assert torch["cuda"].startswith(cuda)
    assert arch in torch["archs"]


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("machine", ["H20 --driver 550.54.15", "5090 --driver 580.65.06"])
def test_a_relaxed_lock_installs_and_torch_imports(fit, venv, paddle_3, machine, installer):
    result = fit(f"lock torch --json --source {paddle_3} --python-version 3.11 --gpu {machine}")
    assert sum("cudnn" in name for name in result.json["packages"]) == 1
    env, flags = venv("3.11"), ["--require-hashes", "--no-deps", "-r", "requirements.lock"]
    if installer == "pip":
        env.pip("install", "--no-compile", *flags)
    else:
        subprocess.run([find_uv_bin(), "pip", "install", "-p", env.python, *flags], check=True)
    version = env.says("import torch; assert torch.ones(3).sum() == 3; print(torch.__version__)")
    assert tuple(map(int, re.findall(r"\d+", version)[:2])) >= (2, 8)


@pytest.mark.parametrize("machine", ["T4 --driver 535.54.03", "A10 --driver 470.57.02"])
def test_paddle_2_6_2_and_torch_pass_the_check_together(fit, venv, machine):
    env = venv("3.11")
    flags = f"--json --source pypi --python {env.python} --gpu {machine}"
    result = fit(f"install torch {flags}")
    assert result.status == 0, result.err
    assert result.json["check"]["beside"][0]["first"] == ["paddle", "torch"]
    assert fit(f"doctor {flags}").causes == []

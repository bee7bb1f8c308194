"""The main job from every kind of installation, outside the checkout, with no writable home."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import uv

pytestmark = pytest.mark.real
ROOT = Path(__file__).parents[2]
JOB = ["resolve", "--json", "--source", "pypi", "--gpu", "RTX 3090", "--driver", "535.54.03"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }


@pytest.mark.parametrize("python", ["3.9", "3.13"])
@pytest.mark.parametrize("way", ["wheel", "sdist", "git", "pipx", "uvx"])
def test_the_main_job(packages, venv, tmp_path, python, way):
    tool, served = venv(python), venv("3.12")
    if way == "pipx":
        command = [
            sys.executable,
            "-m",
            "pipx",
            "run",
            "--python",
            tool.python,
            "--spec",
            packages["wheel"],
            "paddle-fit",
        ]
    elif way == "uvx":
        command = [
            uv.find_uv_bin(),
            "tool",
            "run",
            "--python",
            tool.python,
            "--from",
            packages["wheel"],
            "paddle-fit",
        ]
    else:
        tool.pip("install", str(packages[way]))
        command = [tool.folder / "bin/paddle-fit"]
    dropped = ("PADDLE_FIT_", "XDG_", "VIRTUAL_ENV", "CONDA_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    env.update(HOME="/proc/none", PATH=f"{served.folder}/bin:{os.defpath}")
    for name in (
        "PIPX_HOME",
        "PIPX_BIN_DIR",
        "PIPX_MAN_DIR",
        "PIPX_COMPLETION_DIR",
        "UV_CACHE_DIR",
        "UV_TOOL_DIR",
    ):
        env[name] = f"{tmp_path}/{name}"
    done = subprocess.run([*command, *JOB], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "2.6.2-cp312-cp312" in json.loads(done.stdout)["build"]["filename"]


def test_the_wheel_speaks_chinese(packages, venv, monkeypatch):
    (tool := venv()).pip("install", str(packages["wheel"]))
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    assert "飞桨" in tool.run("-m", "paddle_fit", "--help", "--lang", "zh").stdout

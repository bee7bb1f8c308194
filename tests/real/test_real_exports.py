"""The real uv, Poetry and micromamba on what ``export`` writes, with the real Paddle."""

import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.real
PROJECT = """[project]
name = "app"
version = "1"
requires-python = ">=3.10"
dependencies = ["paddleocr<3", "paddlepaddle>=2.6"]

[dependency-groups]
dev = ["httpx<0.27"]

[tool.poetry]
package-mode = false

[tool.paddle-fit]
source = "pypi"
python-version = "3.11"
targets.train = { gpu = "T4", driver = "550.54.15" }
targets.laptop = { gpu = "RTX 3060", driver = "560.94", platform = "windows" }
targets.mac = { platform = "macos" }
"""


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout + done.stderr


@pytest.fixture
def exported(fit, tmp_path):
    def export(tool):
        Path("pyproject.toml").write_text(PROJECT)
        assert fit("lock").status == fit("lock --check").status == 0
        result = fit(f"export --format {tool} --write --json")
        assert result.status == 0, result.err
        assert sum("paddle-fit link" in each for each in result.json["next_steps"]) == 1

    yield export
    for folder in (".venv", "tool-cache"):
        shutil.rmtree(tmp_path / folder, ignore_errors=True)


def links_once_and_lasts(fit, sync):
    sync()
    linked = fit("link --python .venv --json")
    assert linked.status == 0 and linked.json["changes"] == [], linked.out
    for _ in range(2):
        examined = fit("doctor --python .venv --target train --json")
        assert examined.status == 0 and examined.json["check"]["cudnn"], examined.out
        sync()
    assert fit("lock --check").status == 0


def test_uv(fit, exported, venv):
    exported("uv")
    python = venv("3.11").python
    links_once_and_lasts(
        fit, lambda: run(find_uv_bin(), "sync", "-p", python, "--cache-dir", "tool-cache")
    )


def test_poetry(fit, exported, venv, monkeypatch):
    exported("poetry")
    (tool := venv("3.11")).pip("install", "poetry")
    run(tool.python, "-m", "venv", ".venv")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("POETRY_CACHE_DIR", str(Path("tool-cache").absolute()))
    run(tool.python, "-m", "poetry", "install")
    links_once_and_lasts(fit, lambda: run(tool.python, "-m", "poetry", "sync"))


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_micromamba(fit, exported, monkeypatch):
    exported("conda")
    monkeypatch.setenv("PIP_CACHE_DIR", str(Path("tool-cache").absolute()))
    words = ("-y", "-p", str(Path(".venv").absolute()), "-f", "environment.yml")
    run("micromamba", "create", *words)
    links_once_and_lasts(fit, lambda: run("micromamba", "env", "update", *words))

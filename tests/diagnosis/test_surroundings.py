"""``doctor`` and ``run`` notice what will stop a program later."""

import io
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.support.systems import ON_WINDOWS, SITE, TAG, make_venv, only_on_linux
from tests.support.wheels import paddle_wheel, wheel


@only_on_linux("only Linux has /dev/shm")
@pytest.mark.parametrize("size", [64 << 20, 8 << 30])
def test_little_shared_memory(project, monkeypatch, size):
    usage = shutil.disk_usage(".")._replace(total=size)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    project.write(
        {"train.py": "import paddle\ndef f(): paddle.io.DataLoader", "a.py": "import paddle"}
    )
    is_little = size < 1 << 30
    assert ("/dev/shm" in str(project.prepare("train.py")["warnings"])) == is_little
    prepared = project.prepare("a.py")
    assert "/dev/shm" not in str(prepared["warnings"])
    examined = project.fit("doctor --json --python", prepared["python"])
    assert examined.status == 0 and ("/dev/shm" in examined.out) == is_little


def test_a_model_folder_that_cannot_be_made(project, monkeypatch):
    project.publish("pip", "1")
    project.publish("paddlehub", "2.4.0", files={"paddlehub.py": ""})
    project.write({"train.py": "import paddle, paddlehub", "file": ""})
    monkeypatch.setenv("HUB_HOME", str(Path("file/models").absolute()))
    prepared = project.prepare()
    assert "HUB_HOME" in str(prepared["warnings"])
    assert project.fit("doctor --json --python", prepared["python"]).causes == ["model-download"]
    monkeypatch.setenv("HUB_HOME", "models")
    assert project.fit("doctor --json --python", prepared["python"]).causes == []


@pytest.mark.parametrize("on_windows", [True] if ON_WINDOWS else [True, False])
def test_a_model_folder_that_is_not_ascii(fit, monkeypatch, on_windows):
    venv = make_venv(Path("venv"))
    for _, content in (paddle_wheel(tag=TAG, cpu=True), wheel("paddlex", "3.1")):
        zipfile.ZipFile(io.BytesIO(content)).extractall(venv / SITE)
    if on_windows:
        monkeypatch.setenv("_PYTHON_HOST_PLATFORM", "win-amd64")  # What sysconfig then reports.
    monkeypatch.setenv("PADDLE_PDX_CACHE_HOME", "模型")
    causes = fit("doctor --json --offline --python venv").causes
    assert ("non-ascii-path" in causes, "model-download" in causes) == (on_windows, False)

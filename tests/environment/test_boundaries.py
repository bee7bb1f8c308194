"""Nothing outside the environment and the cache is written or removed."""

from pathlib import Path

import pytest

from tests.support.environments import CUDNN, tree, write_files
from tests.support.sentences import has_message
from tests.support.systems import (
    ON_WINDOWS,
    SITE,
    only_on_linux,
)
from tests.support.wheels import save, wheel

CHECKOUT = {
    "setup.py": "",
    "mylib/__init__.py": "# uncommitted work\n",
    "mylib.egg-info/PKG-INFO": "Metadata-Version: 2.1\nName: mylib\nVersion: 1.0\n",
    "mylib.egg-info/SOURCES.txt": "setup.py\nmylib/__init__.py\n",
    "mylib.egg-info/requires.txt": "numpy<1.20\n",
}


def test_a_checkout_on_pythonpath_is_left_alone(machine, tmp_path, monkeypatch):
    write_files(tmp_path / "checkout", CHECKOUT)
    before = tree(tmp_path / "checkout")
    machine.site.publish(wheel("mylib", "2.0"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "checkout"))
    assert machine.run("install").status == 0
    assert tree(tmp_path / "checkout") == before


def test_a_target_folder_stays_and_its_hiding_is_told(machine, tmp_path, monkeypatch):
    machine.pip("install", "--no-compile", "--target", str(tmp_path / "vendor"), "numpy")
    before = tree(tmp_path / "vendor")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "vendor"))
    result = machine.run("install").json
    assert "+ numpy 1.26.4" in result["changes"] and "- numpy 2.1.0" not in result["changes"]
    assert has_message(result["warnings"], "install.hidden", name="numpy", version="1.26.4")
    assert machine.run("install").json["changes"] == [] and tree(tmp_path / "vendor") == before


def test_a_paddle_on_pythonpath_is_neither_changed_nor_hidden_behind(
    machine, tmp_path, monkeypatch
):
    machine.pip("install", "--target", str(tmp_path / "vendor"), machine.publish_paddle("2.6.1"))
    before = tree(tmp_path / "vendor")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "vendor"))
    for command in ("install", "link", "doctor --fix"):
        result = machine.run(command)
        assert result.status == 2 and str(tmp_path / "vendor") in result.err
    assert tree(tmp_path / "vendor") == before


@pytest.mark.parametrize("in_base", ["paddle", "nvidia-cudnn-cu11<9"])
def test_the_base_of_a_venv_is_left_alone(machine, tmp_path, in_base):
    wanted = machine.publish_paddle("2.6.1") if in_base == "paddle" else in_base
    machine.pip("install", "--no-compile", "--target", str(tmp_path / "base"), wanted)
    (machine.packages / "base.pth").write_text(str(tmp_path / "base"))
    before = tree(tmp_path / "base")
    assert machine.run("install").status == machine.run("link").status == 0
    assert machine.says(CUDNN) == "8906"
    assert {n: d for n, d in tree(tmp_path / "base").items() if ".pyc" not in n} == before


def test_an_editable_never_gives_way_to_the_indexs_package(machine):
    machine.pip("install", str(save(Path("mine"), wheel("mylib", "1.0", ["numpy>=2"])).absolute()))
    machine.site.publish(wheel("mylib", "2.0"))
    before = machine.contents()
    result = machine.run("install")
    assert result.status == 1 and machine.contents() == before
    assert any("mylib 1.0 needs numpy>=2" in reason for reason in result.json["reasons"])


def test_a_record_cannot_reach_out(machine, tmp_path):
    machine.pip("install", "numpy")
    (tmp_path / "notes.txt").write_text("mine")
    with (machine.packages / "numpy-2.1.0.dist-info/RECORD").open("a") as record:
        record.write(f"{'../' * len(Path(SITE).parts)}../notes.txt,,\n{tmp_path}/notes.txt,,\n")
    assert machine.run("install").status == 0 and (tmp_path / "notes.txt").read_text() == "mine"


@only_on_linux("a symbolic link takes privileges on Windows")
def test_a_package_folder_that_links_to_a_checkout(machine, tmp_path):
    machine.pip("install", "numpy")
    (machine.packages / "numpy").rename(tmp_path / "checkout")
    (machine.packages / "numpy").symlink_to(tmp_path / "checkout")
    before = tree(tmp_path / "checkout"), machine.contents()
    result = machine.run("install")
    assert result.status == 3 and has_message(result.err, "change.link-in-the-way")
    assert (tree(tmp_path / "checkout"), machine.contents()) == before


def test_the_check_writes_nothing_in_the_home(machine, tmp_path, monkeypatch):
    code = "import os; os.makedirs(os.path.expanduser('~/.paddleocr'))"
    machine.site.publish(wheel("paddleocr", "2.10", files={"paddleocr.py": code}))
    monkeypatch.setenv("USERPROFILE" if ON_WINDOWS else "HOME", str(tmp_path / "home"))
    assert machine.run("install paddleocr").status == 0 and not (tmp_path / "home").exists()


def test_the_plan_names_the_environment_and_a_venv_that_is_passed_over(machine, monkeypatch):
    write_files(Path(".venv"), {"pyvenv.cfg": "", "bin/python": ""})
    told = machine.run("install --dry-run").err
    assert has_message(told, "install.changes", place=str(machine.folder))
    assert not has_message(told, "install.venv-not-active")
    monkeypatch.setenv("CONDA_PREFIX", str(machine.folder))
    monkeypatch.delenv("CONDA_DEFAULT_ENV", raising=False)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("PADDLE_FIT_PYTHON")
    url = machine.site.url
    flags = f"--gpu T4 --source {url}/stable/ --index-url {url}/simple"
    assert has_message(
        machine.fit(f"install --dry-run {flags}").err, "install.venv-not-active", nearby="...venv"
    )

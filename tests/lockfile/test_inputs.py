"""A lock never loses its inputs, and no output replaces one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import write_files
from tests.support.locking import pins
from tests.support.sentences import has_message
from tests.support.systems import make_venv, only_on_linux
from tests.support.wheels import save, wheel

NAMES = ["requirements.lock", "pylock.toml"]


@pytest.fixture(autouse=True)
def project(site):
    for name in ("app", "tqdm", "extra"):
        site.publish(wheel(name, "1"))
    files = {
        "r.txt": "-r inner/more.txt\napp",
        "inner/more.txt": "-c ../c.txt\ntqdm",
        "c.txt": "app<2",
    }
    write_files(Path(), files)


@pytest.mark.parametrize("name", NAMES)
def test_locking_again_with_no_inputs_uses_the_recorded_ones(lock, site, name):
    before = pins(lock(f"extra -r r.txt -o {name}"))
    for each in ("app", "tqdm", "extra"):
        site.publish(wheel(each, "2"))
    assert pins(lock(f"-P tqdm -o {name}")) == {**before, "tqdm": "2"}
    assert pins(lock(f"--upgrade -o {name}")) == {**before, "tqdm": "2", "extra": "2"}
    Path("r.txt").unlink()
    text = Path(name).read_text()
    assert lock(f"-o {name}").status == 2 and Path(name).read_text() == text


def test_pins_that_record_no_inputs_are_not_emptied(lock):
    Path("requirements.lock").write_text("app==1\n")
    assert has_message(lock().err, "lock.no-record")
    assert Path("requirements.lock").read_text() == "app==1\n"


@only_on_linux("needs bash")
@pytest.mark.parametrize("name", [*NAMES, "sub/pylock.gpu.toml"])
def test_the_headers_command_reproduces_the_file(lock, name):
    odd = "依赖 it's  $HOME.txt"
    Path(odd).write_text("-r r.txt")
    lock(f"""'extra; python_version > "3"' -r "{odd}" -o {name}""")
    text = Path(name).read_text()
    Path(name).unlink()
    command = re.search("# command: paddle-fit (.*)", text)[1]
    subprocess.run(["/bin/bash", "-c", f"{sys.executable} -m paddle_fit {command}"], check=True)
    assert Path(name).read_text() == text


@pytest.mark.parametrize("output", ["r.txt", "inner/more.txt", "inner/../c.txt", "twin.txt"])
def test_no_output_replaces_an_input(lock, output):
    os.link("c.txt", "twin.txt")
    before = Path(output).read_text()
    assert has_message(lock(f"-r r.txt -o {output}").err, "lock.output-is-input")
    assert Path(output).read_text() == before


@pytest.mark.parametrize("command", ["dockerfile -o", "install --download-only"])
def test_a_folders_own_lock_is_not_replaced(lock, command):
    lock("-r r.txt -o out/requirements.lock")
    before = Path("out/requirements.lock").read_text()
    assert lock("extra", command=f"{command} out").status == 2
    assert Path("out/requirements.lock").read_text() == before
    assert [lock("extra", command=f"{command} other").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("words", ["lock", "lock --no-hashes", "install --download-only out"])
@pytest.mark.parametrize("hashed", [True, False])
def test_a_users_hash_is_always_enforced(lock, site, words, hashed):
    site.publish(wheel("lib", "1"), hashed=hashed)
    Path("h.txt").write_text(f"lib==1 --hash=sha256:{'0' * 64}")
    assert lock("-r h.txt", command=words).status in (1, 2, 3)
    assert not list(Path().rglob("requirements.lock"))


@pytest.mark.skipif(sys.platform == "win32", reason="pip.conf and bin/")
def test_check_reads_the_pip_conf_that_lock_read(fit, site, lock, monkeypatch):
    make_venv("venv")
    save(Path("wheels"), wheel("private", "1"))
    Path("venv/pip.conf").write_text(f"[global]\nfind-links = {Path('wheels').absolute()}")
    for name in ("PIP_CONFIG_FILE", "PADDLE_FIT_PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(Path("venv/bin").absolute()))
    assert "private" in pins(lock("private"))
    assert lock("--check").json["ok"]

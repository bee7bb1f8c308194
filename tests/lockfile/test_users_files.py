"""A file that people edit is theirs: only what paddle-fit wrote and nobody changed is replaced."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.data import DATA
from tests.support.formats import without_checksum
from tests.support.locking import pins
from tests.support.systems import only_on_linux
from tests.support.team import PYPROJECT
from tests.support.wheels import wheel

WRITERS = {
    "requirements.lock": ("lock", "aa"),
    "pylock.toml": ("lock", "aa -o pylock.toml"),
    "out/Dockerfile": ("dockerfile", "aa -o out"),
    "out/requirements.lock": ("dockerfile", "aa -o out"),
    "wheels/requirements.lock": ("install", "aa --download-only wheels"),
}


@pytest.fixture(autouse=True)
def published(site):
    site.publish(wheel("aa", "1"))


@pytest.mark.parametrize("name", WRITERS)
def test_an_edit_is_lost_only_by_force(lock, name):
    command, words = WRITERS[name]
    path = Path(name)
    assert [lock(words, command=command).status for _ in range(2)] == [0, 0]
    ours = path.read_text()
    for mine in (ours.replace("\n\n", "\n# Mine.\n\n", 1), "# Mine.\n"):
        path.write_text(mine)
        refusal = lock(words, command=command)
        assert refusal.status == 2 and "--force" in refusal.json["error"]["hint"]
        assert path.read_text() == mine
        assert lock(f"{words} --force", command=command).status == 0
        assert "Mine" not in path.read_text()


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
@pytest.mark.parametrize("edit", ["", "mine==1\n", "# Mine.\n"])
def test_a_lock_from_before_the_checksum_is_replaced_unless_it_was_added_to(lock, name, edit):
    lock(f"aa -o {name}")
    Path(name).write_text(without_checksum(Path(name).read_text()) + edit)
    assert lock(f"-o {name}").status == (2 if edit else 0)


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_so_is_one_of_the_first_release(lock, name):
    shutil.copy(DATA / "format-1" / name, name)
    assert "aa" in pins(lock(f"aa -o {name}"))


def test_lines_below_our_part_of_a_dockerfile_stay(lock):
    lock("aa -o out", command="dockerfile")
    path, mine = Path("out/Dockerfile"), b'COPY . /app\r\nCMD ["python", "serve.py"]'
    path.write_bytes(path.read_bytes().replace(b'CMD ["python"]\n', mine))
    assert lock("aa -o out", "--gpu V100", command="dockerfile").status == 0
    assert b"V100" in path.read_bytes() and path.read_bytes().endswith(b"WORKDIR /app\n" + mine)


def test_a_profile_replaces_only_a_profile(fit):
    detect = "detect --gpu T4 --python-version 3.11 -o"
    assert [fit(detect, "a.json").status for _ in range(2)] == [0, 0]
    Path("a.json").write_text(Path("a.json").read_text().replace("3.11", "3.10"))
    Path("notes.txt").write_text("Mine.")
    assert [fit(detect, name).status for name in ("a.json", "notes.txt")] == [2, 2]
    assert fit(detect, "a.json", "--force").status == 0


def test_a_wheelhouse_keeps_a_wheel_of_the_users(lock):
    name, patched = wheel("aa", "1", files={"aa.py": "patched = True"})
    Path("wheels").mkdir()
    Path("wheels", name).write_bytes(patched)
    assert lock("aa --download-only wheels", command="install").status == 2
    assert Path("wheels", name).read_bytes() == patched


@pytest.mark.parametrize(
    ("command", "name"), [("lock", "requirements.lock"), ("export --format uv --write", PYPROJECT)]
)
def test_a_change_made_meanwhile_is_kept(team, fit, command, name):
    team.write("serve")
    fit("lock")
    saved = Path(name).read_text() + "# Mine.\n"
    team.site.fault = lambda path, headers: Path(name).write_text(saved) and None
    assert fit(command).status == 2
    assert Path(name).read_text() == saved


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk", "cp1252"])
def test_every_byte_outside_our_part_stays(lock, encoding):
    comment = "依赖" if encoding == "gbk" else "für Müller, Données"
    head = f"name: app\r\n# {comment}  \ndependencies:\r\n  - python=3.11\n  - pip\r\n"
    tail = "variables:\n  A: b\r\n\r\n\n"
    Path("environment.yml").write_bytes((head + tail).encode(encoding))
    assert lock("aa --format conda --write", command="export").status == 0
    text = Path("environment.yml").read_bytes().decode(encoding)
    assert text.startswith(head) and text.endswith(tail) and "aa==1" in text


def test_a_file_that_cannot_be_rewritten_exactly_is_refused(lock):
    data = "\ufeffdependencies:\n  - pip\n".encode("utf-16-be")
    Path("environment.yml").write_bytes(data)
    assert lock("aa --format conda --write", command="export").status == 2
    assert Path("environment.yml").read_bytes() == data


@only_on_linux("needs modes and owners")
@pytest.mark.parametrize("twin", [None, os.link, os.symlink])
def test_the_mode_the_owner_the_line_ends_and_other_names_stay(lock, site, twin):
    lock("aa")
    path, owner = Path("requirements.lock"), os.getuid() or 1234
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    path.chmod(0o640)
    os.chown(path, owner, -1)
    if twin:
        twin(path, "twin.lock")
    site.publish(wheel("aa", "2"))
    assert lock("-U -o twin.lock" if twin else "-U").status == 0
    data = path.read_bytes()
    assert b"aa==2" in data and data.count(b"\n") == data.count(b"\r\n")
    assert (path.stat().st_mode & 0o777, path.stat().st_uid) == (0o640, owner)

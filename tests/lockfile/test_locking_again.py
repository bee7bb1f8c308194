"""A lock is made again from what it records, wherever and whenever that is asked for."""

import os
import re
from pathlib import Path

import pytest

from tests.support.formats import without_checksum
from tests.support.server import Site
from tests.support.systems import only_on_linux
from tests.support.wheels import paddle_wheel, wheel

LOCK = Path("requirements.lock")
ZEROS = "0" * 64


@pytest.fixture(autouse=True)
def published(site):
    for name in ("aa", "bb", "cc"):
        for version in ("1.0", "2.0"):
            site.publish(wheel(name, version))


def test_the_flags_are_recorded_with_the_inputs(lock, fit):
    lock("aa --paddle 3.5", "--gpu A100 --gpu V100")
    before = LOCK.read_text()
    assert fit("lock --upgrade").status == 0
    assert LOCK.read_text() == before
    assert fit("lock --check").status == 0


def test_a_lock_of_release_0_1_gives_its_flags_from_its_header(lock, fit):
    lock("aa --paddle 3.5")
    before = LOCK.read_text()
    LOCK.write_text(re.sub(r', "flags": .*', "}", without_checksum(before)))
    assert fit("lock -P aa").status == 0
    assert LOCK.read_text() == before


def test_a_gpu_that_is_named_replaces_the_recorded_machine(lock, fit):
    lock("aa")
    assert fit("lock --gpu V100").status == 0
    assert "# target: Tesla V100 (compute capability 7.0), an unknown driver" in LOCK.read_text()


@pytest.mark.parametrize("output", ["requirements.lock", "sub/requirements.lock"])
def test_recorded_paths_mean_the_same_from_any_folder(lock, fit, monkeypatch, output):
    Path("r.txt").write_text("aa\n")
    Path("sub").mkdir()
    Path("sub/r.txt").write_text("cc\n")
    name, content = wheel("local", "1")
    Path(name).write_bytes(content)
    lock(f"-r r.txt ./{name} -o {output}")
    monkeypatch.chdir("sub")
    again = fit("lock --json -P aa -o", os.path.relpath(f"../{output}"))
    assert {"aa", "local"} <= set(again.json["packages"])
    assert "cc" not in again.json["packages"]


@only_on_linux("needs /dev")
def test_a_stream_cannot_be_read_again(lock):
    lock("aa -r /dev/null")
    before = LOCK.read_text()
    assert (lock("-P aa").status, lock("--check").status) == (2, 2)
    assert LOCK.read_text() == before


def test_upgrade_package_honours_a_version_and_notices_a_stranger(lock):
    lock("aa")
    result = lock("-P aa==1.0 -P zz")
    assert result.json["packages"]["aa"] == "1.0"
    assert any(each.startswith("zz is not in") for each in result.json["warnings"])


def test_a_list_of_requirements_is_not_taken_for_an_old_lock(lock):
    Path("mine.txt").write_text("aa\n")
    assert lock("cc -o mine.txt").status == 2
    assert Path("mine.txt").read_text() == "aa\n"


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
@pytest.mark.parametrize("hashed", [True, False])
@pytest.mark.parametrize("flags", ["", "-P bb", "--gpu V100 --driver 560.35.03"])
def test_other_bytes_under_a_locked_version_need_an_upgrade(lock, site, name, hashed, flags):
    lock(f"aa bb -o {name}")
    before = Path(name).read_text()
    del site.files["/simple/aa/"]
    site.publish(wheel("aa", "2.0", files={"aa.py": "changed"}), hashed=hashed)
    assert lock(f"-o {name} {flags}").status == 3
    assert Path(name).read_text() == before
    assert lock(f"-o {name} -P aa").status == 0
    assert Path(name).read_text() != before


def test_so_do_other_bytes_at_paddles_address(lock, site):
    lock("aa")
    made = paddle_wheel("3.6.0", requires=["nvidia-cudnn-cu12"], tag="py3-none-linux_x86_64")
    site.publish_in_channel("cu126", made)
    site.version += 1
    assert lock().status == 3
    assert lock("-P paddlepaddle-gpu").status == 0


def test_a_file_that_is_added_to_a_locked_version_stays_out(lock, site):
    lock("aa")
    before = LOCK.read_text()
    site.publish(wheel("aa", "2.0", tag="cp311-none-any"))
    assert lock().status == 0 and LOCK.read_text() == before


def test_check_honours_an_upgrade(lock, site):
    lock("aa bb")
    before = LOCK.read_text()
    assert lock("--check -U").status == 0
    site.publish(wheel("aa", "3.0"))
    flags = ("", "-U", "-P aa", "-P bb")
    assert [lock(f"--check {words}").status for words in flags] == [0, 1, 1, 0]
    assert LOCK.read_text() == before


def test_a_403_takes_no_file_out_of_the_lock(lock, monkeypatch, tmp_path):
    with Site() as extra:
        extra.publish(wheel("aa", "2.0", ["cc"], tag="cp311-none-any"))
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{extra.url}/simple")
        lock("aa")
        before = LOCK.read_text()
        monkeypatch.setenv("PADDLE_FIT_CACHE_DIR", str(tmp_path / "cold"))
        extra.fault = lambda path, headers: {"status": 403}
        assert lock().status == 3
        assert LOCK.read_text() == before
        assert any("answers 403" in each for each in lock("aa -o other.lock").json["warnings"])


def test_what_the_cache_learns_elsewhere_does_not_touch_the_lock(lock, fit, site):
    lock("aa")
    before = LOCK.read_text()
    lock("aa -o other.lock", "--gpu V100")
    lock("aa")
    assert LOCK.read_text() == before


@pytest.mark.parametrize("name", ["paddlepaddle-gpu", "cc"])
def test_a_hash_in_a_url_is_checked(lock, site, name):
    path = next(p for p in site.files if f"/{name.replace('-', '_')}-" in p and p.endswith(".whl"))
    Path("r.txt").write_text(f"{name} @ {site.url}{path}#sha256={ZEROS}\n")
    assert lock("-r r.txt").status == 3
    assert not LOCK.exists()


def test_a_hash_on_paddle_is_checked_where_its_page_gives_none(lock):
    Path("r.txt").write_text(f"paddlepaddle-gpu==3.6.0 --hash=sha256:{ZEROS}\n")
    assert lock("-r r.txt").status == 3
    assert not LOCK.exists()


def test_a_pin_that_goes_back_is_pointed_out(lock, site):
    lock("aa")
    site.files["/simple/aa/"] = site.files["/simple/aa/"].splitlines(keepends=True)[0]
    assert any("aa goes back from 2.0 to 1.0" in each for each in lock().json["warnings"])

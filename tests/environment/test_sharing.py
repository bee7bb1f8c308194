"""Each wheel is kept once, and environments share a file only when asked to."""

import hashlib
import json
import os
import random
import shutil
import subprocess
import threading
import zipfile
from pathlib import Path

import pytest

from paddle_fit.environment import fetch
from paddle_fit.wheel import unpacked
from tests.support.environments import tree, write_files
from tests.support.hooks import skip_the_check
from tests.support.links import link_to
from tests.support.sentences import has_message
from tests.support.systems import (
    ON_WINDOWS,
    only_on_linux,
    program_in,
)
from tests.support.wheels import wheel

BIG = {"big/__init__.py": "VALUE = 1\n", "big/libbig.so": b"\x7f" * 5000}


@pytest.fixture
def twins(machine, monkeypatch):
    """Installs ``big`` into one environment, and gives a function that does so into another."""
    monkeypatch.setattr(unpacked, "SHARED_SIZE", 4000)
    monkeypatch.setattr(fetch, "_clone_into", lambda *_: False)
    machine.site.publish(wheel("big", "1", files=BIG))
    with monkeypatch.context() as patch:
        skip_the_check(patch)
        assert machine.run("install big").status == 0
    machine.site.requests.clear()

    def install_another(flags=""):
        other = machine.another()
        assert other.run(f"install big {flags}").status == 0
        return other.packages

    return install_another


@pytest.mark.parametrize("flags", ["", "--offline", "--offline --installer pip"])
def test_a_second_environment_downloads_nothing(machine, twins, flags):
    assert (twins(flags) / "big/__init__.py").read_text() == "VALUE = 1\n"
    assert all(
        headers.get("Range") == "bytes=0-0" for headers in machine.site.asked("paddlepaddle_gpu-")
    )
    assert not machine.site.asked("/files/") and not list(Path("cache").rglob("*.whl"))


def cached_library():
    (path,) = Path("cache").rglob("libbig.so")
    return path


def overwrite(path):
    """In place, and with the size and the times as they were."""
    status = path.stat()
    path.chmod(0o644)
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_an_edit_reaches_neither_the_cache_nor_another_environment(machine, twins):
    other = twins()
    before = tree(Path("cache/wheels")), tree(other)
    for path in filter(Path.is_file, machine.packages.rglob("*")):
        overwrite(path)
    assert (tree(Path("cache/wheels")), tree(other)) == before


def test_hardlink_links_large_libraries_and_a_later_install_leaves_them(machine, twins):
    other = machine.another()
    assert other.run("install big --hardlink").status == other.run("install big").status == 0
    assert (other.packages / "big/libbig.so").samefile(cached_library())
    assert (other.packages / "big/__init__.py").stat().st_nlink == 1
    assert ON_WINDOWS or not cached_library().stat().st_mode & 0o222


@pytest.mark.parametrize("flags", ["", "--hardlink", "--installer pip"])
@pytest.mark.parametrize("name", BIG)
def test_a_changed_file_in_the_cache_is_not_handed_on(twins, name, flags):
    overwrite(cached_library().parents[1] / name)
    other = twins(flags)
    assert (other / "big/libbig.so").read_bytes() == BIG["big/libbig.so"]
    assert (other / "big/__init__.py").read_text() == BIG["big/__init__.py"]


@pytest.fixture
def linked_unasked(machine, twins):
    """The library as release 0.1 left it."""
    library = machine.packages / "big/libbig.so"
    library.unlink()
    os.link(cached_library(), library)
    return library


@pytest.mark.parametrize("command", ["install", "link"])
def test_links_that_nobody_asked_for_become_copies(machine, linked_unasked, command):
    assert machine.run(f"{command} --dry-run").status == 0 and linked_unasked.stat().st_nlink == 2
    assert machine.run(command).status == 0 and linked_unasked.stat().st_nlink == 1
    assert linked_unasked.read_bytes() == BIG["big/libbig.so"]


@pytest.mark.parametrize("command", ["install big", "doctor --fix"])
def test_a_library_changed_through_such_a_link_is_found_and_mended(
    machine, linked_unasked, command
):
    machine.site.publish(wheel("big", "2", files=BIG))
    overwrite(cached_library())
    assert machine.run("doctor").causes == ["library-overwritten"]
    assert machine.run(command).status == 0
    assert linked_unasked.read_bytes() == BIG["big/libbig.so"]
    assert (machine.packages / "big-1.dist-info").exists()
    (kept,) = machine.packages.glob(".paddle-fit-set-aside-*/*")
    assert kept.read_bytes() == bytes(5000)


@pytest.mark.parametrize("command", ["install", "link", "doctor --fix"])
def test_a_paddle_changed_through_such_a_link_is_mended_with_the_same_build(machine, command):
    assert machine.run("install").status == 0
    machine.publish_paddle("2.6.2")
    (library,) = machine.packages.glob("paddle/libs/*phi*")
    content = library.read_bytes()
    os.link(library, "outside")
    with open("outside", "ab") as stream:
        stream.write(b"patched")
    assert machine.run(command).status == 0 and library.read_bytes() == content
    assert (machine.packages / "paddlepaddle_gpu-2.6.1.dist-info").exists()


def test_a_wheelhouse_has_files_of_its_own(machine):
    assert machine.run("install --download-only house").status == 0
    assert {path.stat().st_nlink for path in Path("house").glob("*.whl")} == {1}


def test_a_copy_of_a_cached_wheel_needs_space(machine, twins, monkeypatch):
    machine.site.publish(wheel("huge", "1", files={"huge/libhuge.so": bytes(3_000_000)}))
    assert machine.run("install huge").status == 0
    usage = shutil.disk_usage(".")._replace(free=2_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    other = machine.another()
    assert other.run("install huge").status == 3 and not (other.packages / "huge").exists()
    assert other.run("install huge --hardlink").status == 0


def test_a_manifest_of_release_0_1_still_serves(machine, twins):
    for path in Path("cache").rglob("paddle-fit-wheel.json"):
        manifest = json.loads(path.read_text())
        for row in manifest["members"].values():
            row.insert(1, 1_700_000_000 * 10**9)
        path.write_text(json.dumps(manifest))
    twins()
    assert not machine.site.asked("/files/")


@only_on_linux("Windows has no umask")
def test_another_umask_gets_a_library_of_its_own(twins):
    before = os.umask(0o077)
    try:
        status = (twins("--hardlink") / "big/libbig.so").stat()
    finally:
        os.umask(before)
    assert (status.st_nlink, status.st_mode & 0o077) == (1, 0)


def test_copy_shares_nothing(twins):
    assert (twins("--copy") / "big/libbig.so").stat().st_nlink == 1


def test_a_copied_cache_still_serves(machine, twins):
    for path in Path("cache").rglob("*"):
        os.utime(path, (1, 1))
    twins()
    assert not machine.site.asked("/files/")


def test_the_cache_keeps_to_its_limit_and_drops_the_oldest(fit, machine, monkeypatch):
    for name in ("first", "second"):
        machine.site.publish(wheel(name, "1", files={f"{name}.bin": bytes(2_000_000)}))
    monkeypatch.setenv("PADDLE_FIT_CACHE_LIMIT", "3 MB")
    assert machine.run("install first").status == machine.run("install second").status == 0
    assert [path.name for path in Path("cache").rglob("*.bin")] == ["second.bin"]
    assert fit("cache show --json").json["limit"] == 3_000_000
    monkeypatch.setenv("PADDLE_FIT_CACHE_LIMIT", "lots")
    assert has_message(machine.run("install").err, "files.bad-cache-limit")


def test_a_download_of_release_0_1_is_used(http, site):
    name, content = wheel("big", "1", files=BIG)
    sha256 = hashlib.sha256(content).hexdigest()
    journal = {"size": 0, "validators": {}, "done": {"0": len(content)}, "sha256": sha256}
    write_files(Path("cache/wheels", sha256[:24]), {name: content, ".journal": json.dumps(journal)})
    kept = fetch.unpacked(http, link_to(f"{site.url}/{name}", sha256))
    assert b"".join(kept.stream("big/libbig.so")) == BIG["big/libbig.so"] and not site.requests


def test_a_wheel_is_unpacked_before_it_has_all_arrived(http, site):
    files = {f"part{n}": random.Random(n).randbytes(400_000) for n in range(8)}
    made, drafts = wheel("big", "1", files=files, compression=0), []

    def hold_the_middle(_, headers):
        start = int(headers["Range"][6:].partition("-")[0])
        for _ in range(200) if 1_500_000 < start < 1_700_000 else ():
            drafts.extend(Path("cache/wheels").glob(".paddle-fit-draft-*/files/part1"))
            if drafts or threading.Event().wait(0.002):
                break

    site.fault = hold_the_middle
    kept = fetch.unpacked(http, link_to(site.publish(made)))
    assert drafts and all(b"".join(kept.stream(name)) == files[name] for name in files)


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_wheel_is_laid_out_as_pip_does_it(machine, compression):
    files = {
        "tool/__init__.py": "def main(): print('ran')",
        "tool/empty.txt": "",
        "tool/数据, a.txt": "x",
        "tool-1.data/scripts/plain": "#!python\nprint('plain')",
        "tool-1.data/data/share/tool.txt": "shared",
        "tool-1.data/headers/tool.h": "int x;",
        "tool-1.data/purelib/tool_extra.py": "",
        "tool-1.dist-info/entry_points.txt": "[console_scripts]\nTool = tool:main",
    }
    machine.site.publish(wheel("tool", "1", files=files, compression=compression))
    other = machine.another()
    assert machine.run("install tool").status == 0
    other.pip("install", "tool", "setuptools")
    ours, pips = (
        {
            n
            for n in tree(each.folder)
            if "tool" in n.lower() or "plain" in n
            if not n.endswith((".pyc", "REQUESTED"))
        }
        for each in (machine, other)
    )
    assert ours == pips
    assert subprocess.check_output([program_in(machine.folder, "Tool")], text=True) == "ran\n"
    machine.pip("uninstall", "-y", "tool")
    assert all("setuptools" in name for name in ours & tree(machine.folder).keys())

import json
from pathlib import Path

import pytest

from tests.support.environments import write_files
from tests.support.hooks import refuse_writes_in
from tests.support.shipped import (
    bundled_builds,
    gpu_build_on_pypi,
    shipped,
    snapshot_id,
    snapshot_text,
)
from tests.support.wheels import fatbin, paddle_wheel, save, wheel

MACHINE = "--driver 13.0 --python-version 3.11"
TAG = "cp311-cp311-manylinux1_x86_64"


def same_size_wheel(arch):
    files = {
        "paddle/version/__init__.py": f"cuda_version = '12.6'\ncompiled_cuda_archs = [{arch}]\n",
        "paddle/libs/libphi.so": fatbin([arch]) * 20,
    }
    return wheel("paddlepaddle-gpu", "3.5.0", ["nvidia-x"], files, TAG, compression=0)


@pytest.fixture
def on_pypi():
    return gpu_build_on_pypi()


@pytest.mark.parametrize(("ranges", "etags"), [(1, 1), (1, 0), (0, 1), (0, 0)])
def test_a_wheel_replaced_by_one_of_its_size_is_judged_again(fit, site, ranges, etags):
    site.ranges, site.etags = ranges, etags
    if ranges:  # Then not even an unchanged date misleads.
        site.fault = lambda *_: {"headers": {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}}
    site.publish(wheel("nvidia-x", "1"))
    lock = f"lock -o - --source {site.url}/stable/ --index-url {site.url}/simple {MACHINE} --gpu"
    for arch, fitting, other in ((80, "A100", "H100"), (90, "H100", "A100")):
        site.publish_in_channel("cu126", same_size_wheel(arch))
        site.version += 1
        assert (fit(lock, fitting).status, fit(lock, other).status) == (0, 1)


def test_a_wheel_replaced_in_a_folder_is_measured_again_offline(fit, tmp_path):
    for arch, gpu, needs in ((80, "A100", "leaf"), (90, "H100", "twig")):
        for made in (same_size_wheel(arch), wheel("nvidia-x", "1", [needs]), wheel(needs, "1")):
            save(tmp_path / "wheels", made)
        result = fit(f"lock -o - --offline --source wheels {MACHINE} --gpu {gpu}")
        assert f"{needs}==1" in result.out


def test_one_pythons_file_does_not_speak_for_anothers(fit, site):
    site.publish(wheel("nvidia-x", "1"))
    for python, arch in (("311", 80), ("312", 90)):
        tag = TAG.replace("311", python)
        site.publish_in_channel("cu126", paddle_wheel(archs=[arch], requires=["nvidia-x"], tag=tag))
    resolve = (
        f"resolve --json --source {site.url}/stable/ --index-url {site.url}/simple --driver 13.0"
    )
    asked = [fit(f"{resolve} --gpu A100 --python-version {v}") for v in ("3.11", "3.12", "3.11")]
    assert [result.status for result in asked] == [0, 1, 0]


def test_a_warm_cache_serves_when_it_is_read_only(fit, site, tmp_path, monkeypatch):
    site.publish(wheel("nvidia-x", "1"), hashed=False)
    site.publish_in_channel("cu126", same_size_wheel(80))
    lock = (
        f"lock -o - --source {site.url}/stable/ --index-url {site.url}/simple {MACHINE} --gpu A100"
    )
    locked = fit(lock).out
    refuse_writes_in(monkeypatch, tmp_path / "cache")
    assert fit(f"{lock} --offline").out == fit(lock).out == locked != ""


def test_an_update_drops_the_measurement_of_a_replaced_wheel(fit, site):
    update = f"matrix update --json --source {site.url}/stable/"
    site.publish_in_channel("cu126", same_size_wheel(80))
    assert fit(f"{update} --measure").json["added"][0]["evidence"] == "measured"
    site.publish_in_channel("cu126", same_size_wheel(90))
    assert fit(update).json["changed"][0]["evidence"] == "none"


@pytest.mark.parametrize("hashed", [True, False])
def test_a_private_index_keeps_its_rows_to_itself(fit, site, on_pypi, hashed):
    resolve = f"resolve --json --source pypi {MACHINE}"
    private = f"--index-url {site.url}/simple --gpu H100"
    site.publish(wheel("setuptools", "80"))
    site.publish(paddle_wheel("2.6.2", "11.8", "8.6.0", archs=[90], tag=TAG), hashed=hashed)
    assert fit(f"{resolve} {private}").json["build"]["archs"] == [90]
    build = fit(f"{resolve} --gpu T4 --offline").json["build"]
    assert build["archs"] == on_pypi["archs"] and "pythonhosted" in build["url"]
    assert fit(f"{resolve} {private} --offline").json["build"]["url"].startswith(site.url)


@pytest.mark.parametrize("lists_sizes", [True, False])
def test_a_mirror_without_hashes_gets_the_evidence(fit, site, on_pypi, lists_sizes):
    tag, url, sha256, size, *_ = next(file for file in on_pypi["files"] if file[5])  # Measured.
    path = f"/f/{url.rpartition('/')[2]}"
    entry = {"url": path, "size": size if lists_sizes else None}
    site.files["/simple/paddlepaddle-gpu/"] = json.dumps({"files": [entry]}).encode()
    site.files[path], site.ranges = b"P", False
    span = {"Content-Range": f"bytes 0-0/{size}"}
    site.fault = lambda asked, _: (
        {"status": 206, "headers": span}
        if asked == path
        else None
        if "paddle" in asked
        else {"status": 503}
    )
    machine = f"--driver 13.0 --gpu T4 --python-version 3.{tag.partition('-')[0][3:]}"
    result = fit(f"resolve --json --source pypi --index-url {site.url}/simple {machine}")
    build = result.json["build"]
    assert (build["evidence"], build["url"], build["sha256"]) == (
        "measured",
        site.url + path,
        sha256,
    )


def identity(row):
    return str(
        [row[key] for key in ("source", "project", "origin", "version", "platform", "flavour")]
    )


def leave_in_the_cache(changed, index):
    """Store the bundled snapshot with these rows changed, as release 0.1 would have."""
    builds = list({identity(row): row for row in (*bundled_builds(), *changed)}.values())
    current = snapshot_id(builds)
    reads = {"pypi": {"address": index, "again": 9e9}}
    state = {"current": current, "base": shipped("matrix.json")["id"], "reads": reads}
    files = {f"{current}.json": snapshot_text(builds), "state": json.dumps(state)}
    write_files(Path("cache/matrix"), files)


def test_a_cache_that_was_left_at_an_earlier_releases_own_snapshot_opens_quietly(fit):
    state = {"current": "5b8f13796f20", "base": "5b8f13796f20", "reads": {}}
    write_files(Path("cache/matrix"), {"state": json.dumps(state)})
    assert fit("matrix show --offline --json").json["warnings"] == []


def test_a_spoilt_snapshot_heals(fit, on_pypi):
    hosted = [{**row, "requires": ["wrong==1"]} for row in bundled_builds(source="paddle")]
    spoilt = {**on_pypi, "archs": [90], "basis": "another wheel"}
    leave_in_the_cache([spoilt, *hosted], "https://pypi.org/simple")
    changes = fit("matrix diff bundled --json").json
    assert (changes["added"], changes["removed"], changes["changed"]) == ([], [], [])


def test_a_listed_build_that_was_never_read_takes_corrected_pins(fit):
    hosted = [{**row, "fetched": True} for row in bundled_builds(source="paddle")]
    leave_in_the_cache([{**row, "requires": ["wrong==1"]} for row in hosted], "")
    fit("matrix diff bundled")
    current = json.loads(Path("cache/matrix/state").read_text())["current"]
    healed = json.loads(Path(f"cache/matrix/{current}.json").read_text())["builds"]
    assert [row for row in healed if row["source"] == "paddle"] == hosted


def test_rows_that_a_private_index_displaced_come_back(fit, on_pypi):
    tag, url, _, *rest = on_pypi["files"][0]
    file = [tag, f"https://corp.test/{url.rpartition('/')[2]}", "0" * 64, *rest]
    leave_in_the_cache([{**on_pypi, "files": [file]}], "https://corp.test/simple")
    changes = fit("matrix diff bundled --json").json
    assert not changes["changed"] and not changes["removed"]
    assert [b["source"] for b in changes["added"]] == ["index https://corp.test/simple"]


def test_fingerprints_leave_the_rows_of_files_as_they_were(fit, tmp_path):
    save(tmp_path / "wheels", paddle_wheel())
    current = fit("matrix update --measure --source wheels --json").json["id"]
    rows = json.loads(Path(f"cache/matrix/{current}.json").read_text())["builds"]
    assert {len(file) for row in rows for file in row["files"]} == {6}
    assert sum("fingerprints" in row for row in rows if row["source"] != "pypi") == 1

import json
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import responses

from paddle_fit import BadInput
from paddle_fit.matrix.snapshot import read_snapshot
from tests.support.data import as_people_save_it
from tests.support.sentences import count_message, has_message
from tests.support.shipped import bundled_builds, gpu_build_on_pypi, snapshot_text
from tests.support.wheels import paddle_wheel, save, wheel

ROOT = "https://www.paddlepaddle.org.cn/packages/stable/"
MACHINE = "--driver 13.3 --python-version 3.11 --json"


@pytest.fixture
def resolve(fit, site):
    return lambda flags: fit(
        f"resolve --source {site.url}/stable/ --index-url {site.url}/simple {MACHINE} {flags}"
    )


def test_a_new_release_in_a_new_channel(resolve, site):
    site.publish_in_channel(
        "cu133", paddle_wheel("4.0.0", "13.3", archs=[90, 100], requires=["nvidia-x"])
    )
    site.publish_in_channel(
        "cu129", paddle_wheel("4.0.0", "12.9", archs=[80, 90], requires=["nvidia-x"])
    )
    site.publish_in_channel(
        "cu129", paddle_wheel("3.9.0", "12.9", archs=[75], requires=["nvidia-x"])
    )
    site.publish(wheel("nvidia-x", "1"))
    picks = {gpu: resolve(f"--gpu {gpu}").json["build"] for gpu in ("B200", "H100", "A100", "T4")}
    assert [(b["release"], b["cuda"], b["evidence"]) for b in picks.values()] == [
        ("4.0.0", "13.3", "declared"),
        ("4.0.0", "13.3", "declared"),
        ("4.0.0", "12.9", "declared"),
        ("3.9.0", "12.9", "declared"),
    ]
    site.requests.clear()
    assert resolve("--gpu A100 --offline").json["build"] == picks["A100"] and not site.requests


def test_an_inferred_list_is_corrected_both_ways(resolve, site):
    site.publish_in_channel(
        "cu130", paddle_wheel("3.4.0", "13.0", archs=[100], requires=["nvidia-x"])
    )
    site.publish(wheel("nvidia-x", "1"))
    assert resolve("--gpu B200").json["build"]["archs"] == [100]
    assert resolve("--gpu H100").json["build"] is None


def test_a_listed_file_that_is_gone_is_passed_over(resolve, site):
    site.publish(wheel("nvidia-x", "1"))
    urls = [
        site.publish_in_channel("cu126", paddle_wheel(v, requires=["nvidia-x"]))
        for v in ("3.6.0", "3.5.0")
    ]
    assert resolve("--gpu A100").json["build"]["url"] == urls[0]
    del site.files[urls[0].removeprefix(site.url)]
    assert resolve("--gpu A100").json["build"]["url"] == urls[1]


def test_an_old_answer_is_reproduced_and_the_difference_shown(fit, resolve, site):
    site.publish(wheel("nvidia-x", "1"))
    site.publish_in_channel("cu126", paddle_wheel("3.5.0", requires=["nvidia-x"]))
    old = resolve("--gpu A100").json
    site.publish_in_channel("cu126", paddle_wheel("3.6.0", requires=["nvidia-x"]))
    new = resolve("--gpu A100").json
    assert new["build"]["release"] == "3.6.0"
    assert resolve(f"--gpu A100 --matrix {old['matrix'][:8]}").json == old
    changes = fit(f"matrix diff {old['matrix']} {new['matrix']} --json").json
    assert ([b["version"] for b in changes["added"]], changes["removed"], changes["changed"]) == (
        ["3.6.0"],
        [],
        [],
    )
    assert [s["id"] for s in fit("matrix list --json").json["snapshots"] if s["current"]] == [
        new["matrix"]
    ]


@pytest.mark.parametrize("breakage", [b"", b"<html>Bad gateway</html>", 502])
def test_a_broken_page_keeps_its_rows(fit, site, breakage):
    for channel in ("cu118", "cu126"):
        site.publish_in_channel(channel, paddle_wheel())
    update = f"matrix update --json --source {site.url}/stable/"
    assert len(fit(update).json["added"]) == 2
    if breakage == 502:
        site.fault = lambda path, _: {"status": 502} if "cu118" in path else None
    else:
        site.files["/stable/cu118/paddlepaddle-gpu/"] = breakage
    again = fit(update).json
    assert not again["removed"] and "cu118" in again["warnings"][0]


@responses.activate
def test_paddles_root_listing_reveals_a_channel(fit):
    name = "paddlepaddle_gpu-3.3.1-cp311-cp311-linux_x86_64.whl"
    responses.get(ROOT, body='<a href="cu140/">cu140</a><a href="xpu-p800/">')
    for channel in ("cu140", "cu126"):
        responses.get(
            f"{ROOT}{channel}/paddlepaddle-gpu/",
            body=(
                "<a "
                f'href="https://paddle-whl.cdn.bcebos.com/stable/{channel}/paddlepaddle-gpu/{name}">'
            ),
        )
    responses.get(re.compile(r".*(?<!cu140)(?<!cu126)/paddlepaddle(-gpu)?/|.*\.html"), body="")
    changes = fit("matrix update --source paddle --json").json
    assert [(b["cuda"], b["evidence"]) for b in changes["added"]] == [("14.0", "none")]
    assert [(b["cuda"], b["fetched"], b["evidence"]) for b in changes["changed"]] == [
        ("12.6", True, "inferred")
    ]
    assert not changes["removed"]


@responses.activate
def test_with_no_network_the_bundled_answer_comes_with_one_notice(fit):
    result = fit(f"resolve --gpu A100 --source paddle {MACHINE}")
    assert result.json["build"]["release"] == "3.4.0"
    assert count_message(result.err, "matrix.silent-hosts") == 1
    time.sleep(0.1)
    responses.calls.reset()
    assert fit(f"resolve --gpu A100 --source paddle {MACHINE}").status == 0 and not responses.calls


def test_a_mirror_is_read_once_a_week_and_keeps_the_evidence(fit, site, monkeypatch):
    site.files["/simple/paddlepaddle-gpu/"] = "".join(
        f'<a href="/f/{url.rpartition("/")[2]}#sha256={sha256}">'
        for _, url, sha256, *_ in gpu_build_on_pypi()["files"]
    ).encode()
    command = (
        f"resolve --source pypi --index-url {site.url}/simple --gpu T4 --driver 535 "
        "--python-version 3.12 --json"
    )
    site.fault = lambda path, _: None if "paddlepaddle" in path else {"status": 503}
    for days, reads in ((0, 1), (6, 1), (8, 2)):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda now=time.time(), days=days: now + days * 86400)  # noqa: B008
            build = fit(command).json["build"]
        assert build["url"].startswith(site.url) and build["evidence"] == "measured"
        assert len(site.asked("/simple/paddlepaddle-gpu/")) == reads


def test_measuring_resumes(fit, site):
    for version in ("3.5.0", "3.6.0"):
        site.publish_in_channel("cu126", paddle_wheel(version, archs=[80], declared=[]))
    site.fault = lambda path, _: {"status": 404} if "3.5.0" in path else None
    update = f"matrix update --measure --json --source {site.url}/stable/"
    assert fit(update).status == 3
    site.fault, site.requests = lambda *_: None, []
    assert [(b["version"], b["evidence"]) for b in fit(update).json["changed"]] == [
        ("3.5.0", "measured")
    ]
    assert len(site.asked("3.6.0")) == 2  # Its size and its end, to see that it is the same.


def test_updates_killed_or_side_by_side_leave_a_working_matrix(fit, tmp_path):
    def start(number):
        save(tmp_path / f"w{number}", paddle_wheel(f"4.{number}.0"))
        return subprocess.Popen(
            [sys.executable, "-m", "paddle_fit", "matrix", "update", "--source", f"w{number}"],
            stdout=subprocess.DEVNULL,
        )

    began = time.monotonic()
    assert [process.wait() for process in [start(0), start(1)]] == [0, 0]
    duration = time.monotonic() - began
    assert len(fit("matrix diff bundled --json").json["added"]) == 2
    for number in range(2, 8):
        with start(number) as process:
            time.sleep(duration * number / 8)
            process.kill()
        result = fit("matrix diff bundled --json").json
        assert len(result["added"]) >= 2 and not result["warnings"]


@pytest.fixture
def small_snapshot():
    return snapshot_text(bundled_builds()[-6:])


def test_a_snapshot_reads_however_it_was_saved(small_snapshot):
    for data in [
        *as_people_save_it(small_snapshot),
        json.dumps(json.loads(small_snapshot), indent=4).encode(),
    ]:
        Path("m.json").write_bytes(data)
        assert len(read_snapshot(Path("m.json"))) == 6


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "files.newer-format.hint"),
        ("[75,", "[70,", "matrix.wrong-id"),
        ("\n]}", "", "matrix.corrupt"),
    ],
)
def test_a_snapshot_that_cannot_be_trusted(fit, small_snapshot, old, new, message):
    Path("m.json").write_text(small_snapshot.replace(old, new))
    result = fit(f"resolve --gpu T4 --matrix m.json {MACHINE}")
    assert result.status == 2 and has_message(result.err, message)


def test_fuzzed_snapshots_are_read_or_refused(small_snapshot):
    chance, refused = random.Random(5), 0
    for _ in range(300):
        at = chance.randrange(len(small_snapshot))
        Path("m.json").write_text(
            small_snapshot[:at]
            + chance.choice(['"', "[", "null", "1", ""])
            + small_snapshot[at + chance.randrange(9) :]
        )
        try:
            assert len(read_snapshot(Path("m.json"))) == 6
        except BadInput:
            refused += 1
    assert refused > 200


def test_a_damaged_cache_falls_back_to_the_bundled_snapshot(fit, tmp_path):
    save(tmp_path / "wheels", paddle_wheel())
    current = fit("matrix update --source wheels --json").json["id"]
    (tmp_path / f"cache/matrix/{current}.json").write_text("{")
    result = fit(f"resolve --offline --gpu T4 {MACHINE}")
    assert result.status == 0 and has_message(result.err, "matrix.bundled-instead")


def test_a_cache_that_cannot_be_written_only_costs_time(resolve, site, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PADDLE_FIT_CACHE_DIR", str(tmp_path / "file/cache"))
    site.publish(wheel("nvidia-x", "1"))
    site.publish_in_channel("cu126", paddle_wheel(requires=["nvidia-x"]))
    assert resolve("--gpu A100").json["build"]["evidence"] == "declared"


def test_the_grid_marks_evidence_and_the_users_gpu(fit):
    lines = fit("matrix show --source pypi --gpu P100 --python-version 3.10").out.splitlines()
    assert lines[1].split()[3:7] == ["3.5", "5.2", "[6.0]", "6.1"]
    assert lines[2].split()[:7] == ["2.6.0-2.6.2", "11.8", "pypi", ".", ".", "[.]", "M"]


@pytest.mark.parametrize(
    "path", ["stable", "stable/cu126", "stable/cu126/", "stable/cu126/paddlepaddle-gpu"]
)
def test_a_source_is_found_from_any_level(fit, site, path):
    site.publish_in_channel("cu126", paddle_wheel())
    assert [
        b["cuda"] for b in fit(f"matrix update --json --source {site.url}/{path}").json["added"]
    ] == ["12.6"]

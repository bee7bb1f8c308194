"""Whole resolutions from a loopback index, beside ``pip install --dry-run --report``."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.sentences import has_message
from tests.support.server import Site
from tests.support.systems import PLATFORM, TAG
from tests.support.wheels import paddle_wheel, save, wheel

LOCK = f"lock -r r.txt --gpu 3090 --driver 560.35.03 --python-version 3.11 --platform {PLATFORM}"


@pytest.fixture
def other(site, monkeypatch):
    """``site`` is the configured index, and this one the configured extra."""
    save(Path("paddle"), paddle_wheel(tag=TAG, requires=["nvidia-fake"]))
    save(Path("paddle"), wheel("nvidia-fake", "1"))
    for version in ("1", "2rc1"):
        site.publish(wheel("aa", version))
        site.publish(wheel("bb", version))
    site.publish(wheel("setuptools", "80"))
    with Site() as extra:
        extra.publish(wheel("aa", "1.5"))
        monkeypatch.setenv("PIP_INDEX_URL", f"{site.url}/simple")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{extra.url}/simple")
        yield extra


def lock(fit, text, *flags):
    Path("r.txt").write_text(text)
    return fit(f"{LOCK} --source paddle/ --json -o out.lock", *flags)


def ours(result):
    assert result.status == 0, result
    return {name: version for name, version in result.json["packages"].items() if len(name) == 2}


def pips(file="r.txt"):
    flags = ["install", "-qI", "--no-cache-dir", "--dry-run", "--report", "-", "-r", file]
    report = subprocess.check_output([sys.executable, "-m", "pip", *flags])
    chosen = (item["metadata"] for item in json.loads(report)["install"])
    return {item["name"]: item["version"] for item in chosen if len(item["name"]) == 2}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--extra-index-url {other}\n-i {site}\naa\n-c c.txt", {"aa": "1", "bb": "1"}),
        ("--no-binary :all:\n--only-binary :all:\naa\n./gone ; os_name == 'x'", {"aa": "1.5"}),
        ("--pre\n--only-final bb\naa\nbb", {"aa": "2rc1", "bb": "1"}),
        (
            "-f paged\n-f loose/dd-1-py2.py3-none-any.whl\n--all-releases bb\nbb\ncc\ndd -C a=b",
            {"bb": "2rc1", "cc": "3", "dd": "1"},
        ),
    ],
)
def test_the_same_versions_as_pip(fit, site, other, text, expected):
    pytest.importorskip("pip", minversion="26.3", reason="Python 3.9 has no such pip")
    Path("c.txt").write_text(f"-r {Path('b.txt').resolve().as_uri()}")
    Path("b.txt").write_text("bb")
    save(Path("paged"), wheel("cc", "3"))
    Path("paged/index.html").write_text("<p>Nothing here.")
    save(Path("loose"), wheel("dd", "1"))
    Path("gone").mkdir()
    Path("gone/setup.py").write_text("raise SystemExit(1)")
    result = lock(fit, text.format(site=f"{site.url}/simple", other=f"{other.url}/simple"))
    assert ours(result) == pips() == expected


def test_a_lock_gives_pip_the_indexes_that_it_was_made_from(fit, site, other):
    flag = ("--index-url", f"{site.url}/simple")
    assert ours(lock(fit, "aa", *flag)) == pips("out.lock") == {"aa": "1.5"}
    lock(fit, f"--extra-index-url {other.url}/simple\n-i {site.url}/simple\naa", *flag)
    assert other.url not in Path("out.lock").read_text()


def test_only_final_refuses_even_a_pinned_prerelease(fit, other):
    assert ours(lock(fit, "aa==2rc1")) == {"aa": "2rc1"}
    assert has_message(lock(fit, "--only-final :all:\naa==2rc1").out, "clash.only-final")


def test_uploaded_prior_to(fit, site, other, monkeypatch):
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL")
    monkeypatch.setenv("PIP_UPLOADED_PRIOR_TO", "2024-06-01T00:00:00Z")
    save(Path("paddle"), wheel("setuptools", "80"))
    del site.files["/simple/setuptools/"]
    times = {"1": "2024-05-31T23:59:59.5Z", "2": "2024-06-01T00:00:00Z"}
    files = [{"url": site.publish(wheel("cc", v)), "upload-time": t} for v, t in times.items()]
    site.files["/simple/cc/"] = json.dumps({"files": files}).encode()
    assert ours(lock(fit, "cc")) == {"cc": "1"}
    assert "uploaded-prior-to" in fit("why cc --json --lock out.lock").json["held_by"][0]
    assert has_message(lock(fit, "aa").json["error"]["message"], "index.no-upload-time")


def test_config_settings_are_refused_where_they_would_reach_a_build(fit, site, other):
    archive, info = io.BytesIO(), b"Metadata-Version: 2.2\nName: cc\nVersion: 1\n"
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        member = tarfile.TarInfo("cc-1/PKG-INFO")
        member.size = len(info)
        tar.addfile(member, io.BytesIO(info))
    site.publish(("cc-1.tar.gz", archive.getvalue()))
    assert ours(lock(fit, "cc")) == {"cc": "1"}
    assert "--config-settings" in lock(fit, "cc -C cuda=on").json["error"]["message"]


def test_any_hash_in_a_url_is_checked(fit, site, other):
    made = wheel("cc", "1")
    url = f"{site.publish(made)}#sha512="
    assert ours(lock(fit, url + hashlib.sha512(made[1]).hexdigest())) == {"cc": "1"}
    assert has_message(lock(fit, url + "0" * 128).json["error"]["message"], "index.wrong-hash")


def test_an_option_that_pip_skips_is_pointed_out(fit, site, other):
    result = lock(fit, f"aa -i {site.url}/simple")
    assert ours(result) == {"aa": "1.5"}
    assert "r.txt, line 1: --index-url has no effect there" in result.err + result.out

"""Reading a project's releases only as far as needed, from pages and from the cache."""

import json
import threading
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.index.releases import FilesByVersion, Releases, newest_first, version_of
from tests.support.links import link_to
from tests.support.locking import pins
from tests.support.wheels import paddle_wheel, save, wheel

LINUX = "py3-none-linux_x86_64"
MACHINE = "--gpu A100 --driver 12.6 --python-version 3.11"
VERSIONS = st.sampled_from(["0.9", "1", "1.0", "1.0+cpu", "1.10", "1.2", "2.0rc1", "2.0", "1!0.1"])


@given(st.lists(st.lists(VERSIONS), max_size=3), st.sampled_from(["", "<2", "==1", ">1,!=1.2"]))
def test_they_are_those_of_all_pages_newest_first_with_files_in_the_pages_order(pages, within):
    listed = [
        [
            (Version(v), link_to(f"https://{n}/{i}/a-{v}-py3-none-any.whl"))
            for i, v in enumerate(page)
        ]
        for n, page in enumerate(pages)
    ]
    files = [file for page in listed for file in page]
    allowed = SpecifierSet(within).filter({version for version, _ in files}, prereleases=True)
    expected = [
        (version, [link for own, link in files if own == version])
        for version in sorted(allowed, reverse=True)
    ]
    releases = Releases(
        FilesByVersion([newest_first(link for _, link in page) for page in listed]),
        lambda links: (version_of(links[0]), links),
        lambda _: True,
    ).within(SpecifierSet(within))
    assert list(zip(releases, releases)) == list(zip(expected, expected))
    assert list(releases) == expected


def test_a_page_that_an_earlier_release_cached_in_its_own_order_gives_the_newest(lock, site):
    for version in ("1.0", "2.0", "10.0"):
        site.publish(wheel("aa", version))
    lock("aa")
    for path in Path("cache/pages").iterdir():
        stored = json.loads(path.read_text())
        path.write_text(json.dumps({"until": stored["until"], "links": stored["links"][::-1]}))
    assert pins(lock("aa --offline --upgrade"))["aa"] == "10.0"


def test_what_was_read_before_a_refusal_is_kept(lock, site):
    site.publish(wheel("aa", "1.0"))
    site.publish(wheel("bb", "1.0", ["aa>1"]))
    assert lock("aa bb").status == 1
    assert pins(lock("aa --offline --no-hashes"))["aa"] == "1.0"


def test_nothing_is_fetched_ahead_while_the_cache_has_it_all(fit, site, monkeypatch):
    site.publish(wheel("aa", "1.0", ["bb"]))
    site.publish(wheel("bb", "1.0"))
    site.publish(wheel("nvidia-cudnn-cu12", "9.5"))
    site.fault = lambda *_: {"headers": {"Cache-Control": "max-age=600"}}
    explorers = set()
    monkeypatch.setattr(
        "paddle_fit.index.prefetch.PrefetchingCatalog._explore",
        lambda *_: explorers.add(threading.current_thread()),
    )
    folder = save(
        Path("wheels"), paddle_wheel("3.6.0", requires=["nvidia-cudnn-cu12"], tag=LINUX)
    ).parent
    line = f"lock aa --json --source {folder} --index-url {site.url}/simple {MACHINE}"
    assert fit(line).status == 0 and explorers
    explorers.clear()
    site.requests.clear()
    assert pins(fit(line))["bb"] == "1.0"
    assert not site.requests and not explorers


def test_a_version_is_spelt_as_its_own_files_spell_it(lock, site):
    site.publish(wheel("cffi", "2.0.0"))
    stray = b'<a href="cffi-1.0.2-2.tar.gz">on PyPI</a>\n'
    site.files["/simple/cffi/"] = stray + site.files["/simple/cffi/"]
    assert pins(lock("cffi"))["cffi"] == "2.0.0"

import json
import os
import re
import threading
from contextlib import suppress

import pytest
import responses
from hypothesis import given
from hypothesis import strategies as st

from paddle_fit import OperationFailed
from paddle_fit._util.cache import Cache
from paddle_fit.net import pages
from paddle_fit.net.http import Http
from paddle_fit.net.pages import fetch_page, parse_page
from paddle_fit.net.pipconfig import PipConfig, config_files, read_pip_config
from tests.support.refusals import refused
from tests.support.server import Site

PAGE, HASH = "https://index.test/simple/a/", "ab" * 32


def test_html_and_json_say_the_same():
    html = f"""<!-- <a href="old.whl"> --><A HREF='../../f/a-1%2Bx.whl#sha256={HASH.upper()}'
        data-requires-python=">=3.8,&lt;4" data-yanked data-core-metadata="sha256={HASH}">a</A>"""
    entry = {
        "url": "../../f/a-1%2Bx.whl",
        "hashes": {"sha256": HASH},
        "requires-python": ">=3.8,<4",
        "yanked": "why",
        "core-metadata": {"sha256": HASH},
    }
    (link,) = parse_page(html, PAGE)
    assert parse_page(json.dumps({"files": [entry]}), PAGE) == [link]
    assert (link.url, link.sha256, link.size) == ("https://index.test/f/a-1%2Bx.whl", HASH, None)
    assert (link.requires_python, link.yanked, link.metadata) == (">=3.8,<4", True, HASH)


@pytest.mark.parametrize(
    "href",
    [
        "file:///etc/passwd",
        "javascript:a",
        "..%2F..%2Fa.whl",
        "a.whl%0A--index-url=x",
        "-rx.whl",
        "a$(id).whl",
    ],
)
def test_a_link_that_could_do_harm_is_dropped(href):
    assert parse_page(f'<a href="{href}">', PAGE) == []


def test_only_real_anchors_are_links():
    page = """<script>'<a href="a.whl">'</script><p title='<a href="b.whl">'>
        <a title="<!--" href=c.whl data-requires-python=">=3">c</a><a href="d.whl"""
    (link,) = parse_page(page, PAGE)
    assert (link.url, link.requires_python) == (f"{PAGE}c.whl", ">=3")
    assert not (link.sha256 or link.yanked or link.metadata)


@given(
    st.text("<>a href=\"'%#/:;&$`{}\n\\.x[]-!@", max_size=60),
    st.sampled_from(['<a href="https://h/{}/a.whl">', "<a {}>", '{{"files": [{{"url": "{}"}}]}}']),
)
def test_fuzzed_pages_give_only_inert_links(text, template):
    with suppress(OperationFailed):
        for link in parse_page(template.format(text), PAGE):
            assert re.fullmatch(r"https?://[\w./:?=&%+@,\[\]~-]*", link.url)


def test_a_page_past_the_limit_is_refused(http, site, monkeypatch):
    monkeypatch.setattr(pages, "MAX_PAGE", 1000)
    site.files["/big/"] = b" " * 2000
    with refused("net.over-the-limit", "1.0 kB", kind=OperationFailed):
        fetch_page(http, f"{site.url}/big/")


@responses.activate
def test_passing_faults_are_retried_and_lasting_ones_are_not(http):
    for status in (502, 429, 200, 404):
        responses.get(PAGE, status=status, body='<a href="a.whl"></html>')
    assert len(fetch_page(http, PAGE).links) == 1
    with pytest.raises(OperationFailed, match="404"):
        fetch_page(http, PAGE)
    assert len(responses.calls) == 4


def test_credentials_stay_with_their_host(fit, site):
    with Site() as other:
        other.files["/there/"] = b""
        site.fault = lambda *_: {"status": 302, "headers": {"Location": f"{other.url}/there/"}}
        index = site.url.replace("//", "//me:se%40cret@")
        fit(f"matrix update --source pypi --index-url {index}/simple")
        assert site.asked("/simple")[0]["Authorization"] == "Basic bWU6c2VAY3JldA=="
        assert "Authorization" not in other.asked("/there")[0]


def test_a_silent_host_is_asked_once(site, monkeypatch):
    release = threading.Event()
    site.fault = lambda *_: release.wait(20) and None
    monkeypatch.setattr("paddle_fit.net.http.FIRST_ANSWER_SECONDS", 0.3)
    for _ in range(2):
        with refused("net.no-answer", kind=OperationFailed):
            fetch_page(Http(PipConfig(), Cache(), fail_fast=True), f"{site.url}/a/")
    release.set()
    assert len(site.requests) <= 1


def test_pips_configuration_is_layered(tmp_path):
    name = config_files({"HOME": "", "USERPROFILE": ""}, "", windows=os.name == "nt")[-1].name
    (tmp_path / name).write_text(
        "[global]\nindex_url = https://a/\ntimeout = 3\n[install]\nindex-url = "
        "https://b/\nfind-links =\n  x\n  y\n"
    )
    config = read_pip_config(
        str(tmp_path), {"HOME": str(tmp_path), "PIP_TIMEOUT": "7", "PIP_NO_INDEX": "yes"}
    )
    assert (config.index_url, config.find_links, config.timeout, config.no_index) == (
        "https://b/",
        ("x", "y"),
        7,
        True,
    )


def test_where_windows_keeps_pips_configuration():
    files = config_files(
        {"USERPROFILE": "U", "APPDATA": "A", "PROGRAMDATA": "P"}, "V", windows=True
    )
    assert [file.as_posix() for file in files] == [
        "P/pip/pip.ini",
        "U/pip/pip.ini",
        "A/pip/pip.ini",
        "V/pip.ini",
    ]

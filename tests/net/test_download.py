import hashlib
import itertools
import random
import subprocess
import sys
import threading
import time

import pytest

from paddle_fit import OperationFailed
from paddle_fit._util import facts
from paddle_fit.environment.fetch import as_published, unpacked
from paddle_fit.net.transfer import ConnectionLimit
from tests.support.links import link_to
from tests.support.server import Site
from tests.support.wheels import wheel


def blob(seed):
    return wheel(
        "big", "1", files={"data": random.Random(seed).randbytes(3_000_000)}, compression=0
    )


NAME, DATA = blob(1)
HASH = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def link(site):
    return link_to(site.publish((NAME, DATA)), HASH)


def in_turn(*faults):
    turns = itertools.cycle(faults)
    return lambda *_: next(turns)


def at_first(*faults):
    turns = iter(faults)
    return lambda *_: next(turns, None)


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize(
    "faults",
    [
        (),
        (None, {"cut": 100_000}, {"cut": 0}),
        (None, {"cut": 70_000, "stall": 2}),
        ({"status": 429, "headers": {"Retry-After": "0"}}, {"status": 503}, None, {"status": 502}),
    ],
    ids=["clean", "drops", "stalls", "busy"],
)
def test_the_right_bytes_arrive(http, site, link, faults, ranges):
    site.fault, site.ranges = at_first(*faults), ranges
    assert as_published(http, link).path.read_bytes() == DATA


def test_a_server_that_drops_every_connection(http, site, link):
    site.fault = in_turn({"cut": 70_000})
    assert as_published(http, link).sha256 == HASH


def test_a_server_that_stays_down_is_an_error(http, site, link):
    site.fault = in_turn({"status": 503})
    with pytest.raises(OperationFailed, match="503"):
        as_published(http, link)


@pytest.mark.parametrize("etags", [True, False])
@pytest.mark.parametrize("hashed", [True, False])
def test_a_file_that_changes_midway_is_never_spliced(http, site, link, etags, hashed):
    other = blob(2)[1]

    def change(*_):
        if len(site.requests) >= 4:
            site.files[f"/files/{NAME}"], site.version = other, 2

    site.fault, site.etags = change, etags
    if hashed:
        with pytest.raises(OperationFailed, match=HASH):
            as_published(http, link)
    else:
        assert as_published(http, link_to(link.url)).path.read_bytes() in (DATA, other)


def test_the_cache_is_used_and_checked(http, site, link):
    path = as_published(http, link).path
    site.requests.clear()
    assert as_published(http, link).path == path and not site.requests
    path.write_bytes(b"damaged")
    assert as_published(http, link).path.read_bytes() == DATA


def test_the_origin_stands_in_for_the_cdn(http, site, link, monkeypatch):
    with Site() as cdn:
        cdn.fault = in_turn({"status": 502})
        hosts = [server.url.removeprefix("http://") for server in (site, cdn)]
        monkeypatch.setitem(facts.load("sources.json")["same_files"], "hosts", hosts)
        assert as_published(http, link_to(link.url.replace(site.url, cdn.url), HASH)).sha256 == HASH


def test_a_killed_download_resumes(http, site, link):
    site.bytes_per_second = 130_000
    code = (
        "from paddle_fit.net.download import *; from paddle_fit._util.cache import Cache;"
        "from paddle_fit.net.pipconfig import PipConfig;"
        f"download(Http(PipConfig(), Cache()), Link({link.url!r}, {HASH!r}))"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while site.bytes_sent < len(DATA) * 0.7 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    site.bytes_per_second, site.bytes_sent = None, 0
    assert as_published(http, link).path.read_bytes() == DATA
    assert http.bytes_read < len(DATA) * 0.9


DICE = random.Random(1)
MEMBERS = {f"many/{n}": DICE.randbytes(DICE.choice([0, 90, 40_000, 400_000])) for n in range(40)}
MANY = wheel("many", "1", files=MEMBERS)
MANY_HASH = hashlib.sha256(MANY[1]).hexdigest()


def assert_unpacked_whole(http, link):
    """Returns the bytes of progress that were reported."""
    steps = []
    found = unpacked(http, link, steps.append)
    assert found.sha256 == MANY_HASH
    assert {name: b"".join(found.stream(name)) for name in MEMBERS} == MEMBERS
    return sum(steps)


@pytest.mark.parametrize("sha256", [MANY_HASH, None])
def test_a_wheel_is_unpacked_as_it_arrives_and_fetched_once(http, site, sha256):
    link = link_to(site.publish(MANY), sha256)
    assert assert_unpacked_whole(http, link) == len(MANY[1])
    assert assert_unpacked_whole(http, link) == 0


@pytest.mark.parametrize("turn", [1, 2, 3, 9])
@pytest.mark.parametrize("fault", [{"cut": 50_000}, {"status": 503}])
def test_unpacking_overcomes_a_fault_at_any_request(http, site, turn, fault):
    site.fault = at_first(*[None] * turn, fault)
    assert assert_unpacked_whole(http, link_to(site.publish(MANY), MANY_HASH)) == len(MANY[1])


def test_a_wheel_with_a_wrong_hash_is_not_unpacked(http, site):
    with pytest.raises(OperationFailed, match="0" * 64):
        unpacked(http, link_to(site.publish(MANY), "0" * 64))


def test_small_files_get_a_connection_first_then_the_largest():
    limit = ConnectionLimit(1)
    order = []

    def take(size):
        with limit.slot(size):
            order.append(size)

    threads = [threading.Thread(target=take, args=(size,)) for size in (10**8, 10**9, 10**6)]
    with limit.slot(1):
        for thread in threads:
            thread.start()
        while len(limit._waiting) < 3:
            time.sleep(0.01)
    for thread in threads:
        thread.join()
    assert order == [10**6, 10**9, 10**8]

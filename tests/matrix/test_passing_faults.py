import random
import re
import socket
from pathlib import Path

import pytest

from tests.support.sentences import count_message
from tests.support.server import Site
from tests.support.unreliable import FAULTS, TIMEOUT, make_unreliable
from tests.support.wheels import paddle_wheel, wheel

MACHINE = "--gpu A100 --driver 13.0 --python-version 3.11"
LOCK = Path("requirements.lock")


def publish(site, *, hashed=True, in_index=False, newest_archs=(80,), needs="leaf"):
    """Oldest first, so that a page that is cut short lacks the newest."""
    site.files.clear()
    for version, archs in (("3.5.0", (80,)), ("3.6.0", newest_archs)):
        made = paddle_wheel(version, archs=archs, requires=["nvidia-x", "app"])
        if in_index:
            site.publish(made, hashed=hashed)
        else:
            site.publish_in_channel("cu126", made)
    for made in (wheel("nvidia-x", "1"), wheel("leaf", "1"), wheel("twig", "1")):
        site.publish(made, hashed=hashed)
    for version in "12":
        made = wheel("app", version, [needs])
        site.publish(made, 'data-core-metadata="true"', hashed=hashed)
        site.files[f"/files/{made[0]}.metadata"] = (
            f"Metadata-Version: 2.1\nName: app\nVersion: {version}\nRequires-Dist: {needs}\n"
        ).encode()


def command(site, *, in_index=False):
    source = "pypi" if in_index else f"{site.url}/stable/"
    return f"lock --source {source} --index-url {site.url}/simple {MACHINE}"


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("seed", range(6))
def test_after_any_faults_the_lock_is_that_of_an_empty_cache(fit, site, monkeypatch, seed):
    chance = random.Random(seed)
    hashed, in_index, site.ranges, site.etags = (chance.random() < 0.6 for _ in range(4))
    lock = f"{command(site, in_index=in_index)} -o -"
    site.fault = lambda path, _: {"headers": {"Cache-Control": "max-age=600"}} if hashed else None
    plan = {}
    make_unreliable(site, lambda path: plan[path].pop() if plan.get(path) else None)
    for _ in range(3):
        # A page that stays fresh for a while is rightly believed, so only Paddle changes then.
        needs = "leaf" if hashed else chance.choice(["leaf", "twig"])
        archs = chance.choice([(80,), (90,)])
        publish(site, hashed=hashed, in_index=in_index, newest_archs=archs, needs=needs)
        site.version += 1
        plan.clear()
        for path in chance.sample([*site.files], 3):
            fault = chance.choice([*FAULTS])
            plan[path] = [fault] * (1 if fault == "time-out" else chance.choice([1, 2, 9]))
        with monkeypatch.context() as patch:
            patch.setenv("PIP_TIMEOUT", str(TIMEOUT))
            assert fit(lock).status in (0, 1, 2, 3)
    plan.clear()
    publish(site, hashed=hashed, in_index=in_index)
    site.version += 1
    after_faults = fit(lock)
    monkeypatch.setenv("PADDLE_FIT_CACHE_DIR", "empty")
    # The snapshot's id also covers builds that were opened on the way.
    snapshot = r"(matrix|Checksum)\W+[0-9a-f]{12}"
    assert re.sub(snapshot, "", after_faults.out) == re.sub(snapshot, "", fit(lock).out)
    assert "gpu-3.6.0" in after_faults.out and "app==2" in after_faults.out


@pytest.mark.parametrize(
    ("fault", "cache"),
    [
        ("403", "cache"),
        ("403", "empty"),
        ("dropped", "cache"),
        ("portal", "empty"),
        ("cut, no length", "cache"),
    ],
)
def test_a_fault_never_moves_a_pin(fit, site, monkeypatch, fault, cache):
    publish(site)
    assert fit(command(site)).status == 0
    locked = LOCK.read_text()
    for number, part in enumerate(
        ("gpu-3.6.0", "cu126/paddlepaddle-gpu/$", "simple/app/", "app-2")
    ):
        monkeypatch.setenv("PADDLE_FIT_CACHE_DIR", cache if cache == "cache" else f"empty{number}")
        make_unreliable(site, lambda path, part=part: fault if part in f"{path}$" else None)
        assert fit(command(site)).status in (0, 3), part
        assert LOCK.read_text() == locked, part


def test_a_pin_behind_a_403_moves_when_it_is_freed(fit, site):
    publish(site)
    fit(command(site))
    site.fault = lambda path, _: {"status": 403} if "3.6.0" in path else None
    assert fit(command(site)).status == 3
    assert fit(f"{command(site)} -P paddlepaddle-gpu").status == 0
    assert "gpu-3.5.0" in LOCK.read_text()


@pytest.mark.parametrize("status", [403, 503])
def test_a_pin_from_an_extra_index_is_kept_or_the_lock_fails(fit, site, monkeypatch, status):
    publish(site)
    with Site() as extra:
        extra.publish(wheel("leaf", "2"))
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{extra.url}/simple")
        fit(command(site))
        extra.fault = lambda *_: {"status": status}
        assert fit(command(site)).status == 0 and "leaf==2" in LOCK.read_text()
        monkeypatch.setenv("PADDLE_FIT_CACHE_DIR", "empty")
        refused = fit(command(site))
        assert refused.status == 3 and "-P leaf" in refused.err and "leaf==2" in LOCK.read_text()
        assert fit(f"{command(site)} -P leaf").status == 0 and "leaf==1" in LOCK.read_text()


@pytest.mark.parametrize("setting", ["PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"])
def test_a_dead_extra_place_is_one_warning(fit, site, closed_port, monkeypatch, setting):
    publish(site)
    monkeypatch.setenv(setting, f"{closed_port}/simple")
    for flags in ("", "--offline"):
        result = fit(f"{command(site)} {flags}")
        assert result.status == 0 and count_message(result.err, "index.skipped") == 1


def test_a_dead_main_index_is_an_error(fit, site, closed_port):
    publish(site)
    assert fit(command(site).replace(f"{site.url}/simple", closed_port)).status == 3


@pytest.mark.parametrize("in_index", [False, True])
def test_a_named_host_is_asked_again_at_once(fit, site, in_index):
    publish(site, in_index=in_index)
    down = ["dropped"]
    make_unreliable(site, lambda _: down and down[0])
    resolve = command(site, in_index=in_index).replace("lock", "resolve --json", 1)
    fit(resolve)
    down.clear()
    assert fit(resolve).json["build"]["release"] == "3.6.0"

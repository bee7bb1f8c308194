"""Messages that must be true for the person who reads them."""

from pathlib import Path
from unittest.mock import Mock

import pytest

from paddle_fit.environment import fetch
from paddle_fit.messages import say
from tests.support.links import link_to
from tests.support.wheels import wheel

NO_KERNEL = "CUDA error(209), no kernel image is available for execution on the device."


def test_a_version_that_does_not_exist_is_said_not_to(lock, site):
    for version in ("0.1.0", "12.0.0", "12.3.0", "19.1.0"):
        site.publish(wheel("av", version))
    reasons = " ".join(lock("av==12.1").json["reasons"])
    assert "has no av==12.1 for Python 3.11 on Linux. Nearest: 12.0.0 and 12.3.0." in reasons


@pytest.mark.parametrize("shift", range(8))
def test_evidence_is_cut_between_words(fit, shift):
    Path("log").write_text(f"{'leading ' * 40}{'.' * shift} {NO_KERNEL} {'trailing ' * 40}")
    words = fit("diagnose log --json").json["findings"][0]["evidence"].split()
    assert (words[:2], words[-2:]) == (["...", "leading"], ["trailing", "..."])


def test_what_a_flag_tells_is_not_asked_of_the_log(fit):
    Path("log").write_text(NO_KERNEL)
    told = fit("diagnose log --gpu P100 --driver 535.54.03 --platform linux").out
    assert told.endswith("The log does not show the Python version or the Paddle version.\n")


@pytest.mark.parametrize(
    ("flags", "suggests"), [("", True), ("--index-url https://example.com/s", False)]
)
def test_mirrors_are_suggested_when_it_is_pypi_that_is_out_of_reach(fit, flags, suggests):
    result = fit(f"lock six --gpu T4 --source pypi {flags}")
    assert result.status == 3
    assert ("pypi.tuna.tsinghua.edu.cn" in result.err) == suggests


@pytest.mark.parametrize(
    ("host", "received", "warnings"),
    [
        ("files.pythonhosted.org", 1, 1),
        ("files.pythonhosted.org", 10**12, 0),
        ("example.com", 1, 0),
    ],
)
def test_mirrors_are_suggested_once_when_pypi_is_slow(monkeypatch, host, received, warnings):
    clock = iter((0, 1, 30, 60, 90))
    monkeypatch.setattr(fetch, "time", type("Clock", (), {"monotonic": clock.__next__}))
    reporter, link = Mock(), link_to(f"https://{host}/a.whl")
    advance = fetch._watching_the_pace(lambda _: None, [link], reporter)
    for _ in range(3):
        advance(received)
    assert ["--index-url" in say(*call.args) for call in reporter.warn.mock_calls] == [
        True
    ] * warnings

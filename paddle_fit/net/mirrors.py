"""Hosts that serve the same files."""

from __future__ import annotations

from paddle_fit import facts
from paddle_fit.model.message import Message
from paddle_fit.model.urls import host_of


def mirrors(url: str) -> list[str]:
    """The URL itself, then the same path on the hosts known to serve the same files."""
    host = host_of(url)
    twins = facts.load("sources.json")["same_files"]["hosts"]
    if host not in twins:
        return [url]
    return [url, *(url.replace(host, twin, 1) for twin in twins if twin != host)]


def advice_on(host: str) -> Message | None:
    """For a host that is slow or silent."""
    if host not in ("pypi.org", "files.pythonhosted.org"):
        return None
    return Message("net.try-a-mirror", urls=facts.load("sources.json")["pypi_mirrors"]["urls"])

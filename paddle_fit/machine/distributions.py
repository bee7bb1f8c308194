"""What a machine that is only described is taken to have."""

from __future__ import annotations

from paddle_fit import facts
from paddle_fit.model.platform import Platform
from paddle_fit.model.target import System
from paddle_fit.model.versions import Dotted, dotted


def assumed_system(platform: Platform, glibc: Dotted | None) -> System:
    """A typical distribution of that glibc, with no CUDA libraries."""
    if platform.is_windows:
        return System(assumed=True)
    table = facts.load("distributions.json")
    if platform.is_mac:
        return System(assumed=True, macos=dotted(table["current_macos"]))
    glibc = glibc or dotted(table["current_glibc"])
    rows = [row for row in table["rows"] if dotted(row["glibc"]) <= glibc] or table["rows"][:1]
    sonames = frozenset(f"{table['always']} {rows[-1]['libraries']}".split())
    return System(glibc, dotted(rows[-1]["glibcxx"]), sonames=sonames, assumed=True)

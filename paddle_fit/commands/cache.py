"""``cache show`` and ``cache clear``."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from paddle_fit.cache import upkeep
from paddle_fit.cache.folder import Cache
from paddle_fit.events import Reporter
from paddle_fit.model.message import Message


class Usage(NamedTuple):
    folder: Path
    sizes: dict[str, int]
    limit: int


def show() -> Usage:
    cache = Cache()
    return Usage(cache.root, upkeep.sizes(cache), upkeep.size_limit())


def clear(reporter: Reporter, everything: bool = False) -> int:
    """Returns how many bytes were removed."""
    sections = [section for section in upkeep.SECTIONS if everything or section != "matrix"]
    return upkeep.clear(Cache(), sections, lambda: reporter.notice(Message("report.cache-in-use")))

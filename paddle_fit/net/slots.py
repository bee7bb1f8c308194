"""Sharing one host's connections among the files that come from it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

CONNECTIONS = 12
"""To one host, for all files together: a burst of new ones loses name look-ups, at 5 s each."""
LARGE = 32_000_000


class Slots:
    """Small files go first, then the largest, whose unpacking is the longest job of an install."""

    def __init__(self, count: int = CONNECTIONS) -> None:
        self._free, self._change = count, threading.Condition()
        self._waiting: list[tuple[bool, int]] = []

    @contextmanager
    def taken_for(self, file_size: int) -> Iterator[None]:
        rank = (file_size >= LARGE, -file_size)
        with self._change:
            self._waiting.append(rank)
            try:
                # Short waits, because Windows cannot interrupt an endless one with Ctrl-C.
                while not (self._free and rank == min(self._waiting)):
                    self._change.wait(0.5)
                self._free -= 1
            finally:
                self._waiting.remove(rank)
                self._change.notify_all()
        try:
            yield
        finally:
            with self._change:
                self._free += 1
                self._change.notify_all()


_BY_HOST: dict[str, Slots] = {}


def slots_of(host: str) -> Slots:
    return _BY_HOST.setdefault(host, Slots())

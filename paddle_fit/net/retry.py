"""The one loop that repeats a request through passing faults, and moves between mirrors."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from types import TracebackType

from paddle_fit.errors import NetworkError, RangesUnsupported

FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 8


class Mirrors:
    """The addresses of one file, best first. Threads that share it learn from each other."""

    def __init__(self, urls: Sequence[str]) -> None:
        self._urls, self._guard = list(urls), threading.Lock()

    @property
    def best(self) -> str:
        with self._guard:
            return self._urls[0]

    def demote(self, url: str, for_good: bool) -> bool:
        """Returns whether any address is left to try."""
        with self._guard:
            if for_good and self._urls == [url]:
                return False
            if url in self._urls:
                self._urls.remove(url)
                self._urls += [] if for_good else [url]
            return True


class Attempts:
    """Used as ``for url in attempts: with attempts: ...``, until the block ends without a fault."""

    def __init__(self, mirrors: Mirrors, limit: int, seconds: float | None = None) -> None:
        """No attempt follows one that fails after ``seconds``."""
        self._deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        self._mirrors, self._limit = mirrors, limit
        self._url, self._failures, self._progressed, self._over = "", 0, False, False

    def __iter__(self) -> Iterator[str]:
        while not self._over:
            self._url, self._progressed = self._mirrors.best, False
            yield self._url

    def progressed(self) -> None:
        """An attempt that brings data does not count against the limit."""
        self._progressed, self._failures = True, 0

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, _kind: object, error: BaseException | None, _trace: TracebackType | None
    ) -> bool:
        self._over = error is None
        if not isinstance(error, NetworkError) or isinstance(error, RangesUnsupported):
            return False
        if self._progressed and self._limit > 1:
            return True
        self._failures += 1
        if not self._mirrors.demote(self._url, for_good=not error.transient):
            return False
        if self._failures >= self._limit or time.monotonic() + error.retry_after >= self._deadline:
            return False
        if error.transient:
            backoff = FIRST_BACKOFF_SECONDS * 2 ** (self._failures - 1)
            time.sleep(max(error.retry_after, min(backoff, _LONGEST_BACKOFF_SECONDS)))
        return True

"""A wheel that passes through memory once, for a connection that is as fast as unpacking.

There, more connections gain nothing, and a copy on disk would cost a third more work to save a
few seconds of fetching again.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator

from paddle_fit.events import Advance
from paddle_fit.net.http import Http
from paddle_fit.net.ranges import TAIL, Identity, stream_range
from paddle_fit.net.retry import Attempts, Mirrors
from paddle_fit.net.transfer import Changed, Stopped, refuse_past_limit

SMALLEST = 100_000_000
SLOWEST_RATE = 30_000_000
"""Bytes for each second spent waiting."""
_PATIENCE_SECONDS, _MOST_CREDIT_SECONDS = 0.7, 3.0
_DIRECTORY_REACH = 40_000_000


class Passage:
    """A ``Blob`` whose end is read first and the rest in order. Raises ``Stopped`` if slow."""

    def __init__(self, http: Http, url: str, identity: Identity, advance: Advance) -> None:
        refuse_past_limit(url, identity.size)
        self._http, self._url, self._identity, self._advance = http, url, identity, advance
        self.size, self.received = identity.size, 0
        self._tail_start, self._tail = self.size, b""
        self._chunks: Iterator[bytes] | None = None
        self._window_start, self._window = 0, b""
        self._hasher, self._credit = hashlib.sha256(), _PATIENCE_SECONDS

    def _require_same_file(self, _url: str, identity: Identity) -> None:
        if identity != self._identity:
            raise Changed

    def _fetch(self, start: int, end: int) -> Iterator[bytes]:
        attempts = Attempts(Mirrors([self._url]), 1)
        for chunk in stream_range(self._http, attempts, start, end, self._require_same_file):
            self.received += len(chunk)
            self._advance(len(chunk))
            yield chunk

    def _move_on(self) -> None:
        """Take the next chunk. A little of what went before is kept, as readers look ahead."""
        self._chunks = self._chunks or self._fetch(0, self._tail_start)
        since = time.monotonic()
        chunk = next(self._chunks)
        earned = len(chunk) / SLOWEST_RATE - (time.monotonic() - since)
        self._credit = min(self._credit + earned, _MOST_CREDIT_SECONDS)
        if self._credit < 0:
            raise Stopped
        self._hasher.update(chunk)
        end = self._window_start + len(self._window)
        kept = self._window[-TAIL:]
        self._window_start, self._window = end - len(kept), kept + chunk

    def stream(self, start: int, length: int) -> Iterator[bytes]:
        end = min(start + length, self.size)
        if not self._chunks and max(self.size - _DIRECTORY_REACH, TAIL) <= start < self._tail_start:
            wider = start - TAIL
            self._tail = b"".join(self._fetch(wider, self._tail_start)) + self._tail
            self._tail_start = wider
        while start < min(end, self._tail_start):
            if (offset := start - self._window_start) < 0:
                raise Stopped
            if offset >= len(self._window):
                self._move_on()
                continue
            chunk = self._window[offset : offset + end - start]
            start += len(chunk)
            yield chunk
        if start < end:
            yield self._tail[start - self._tail_start : end - self._tail_start]

    def read(self, start: int, length: int) -> bytes:
        return b"".join(self.stream(start, length))

    def finish(self) -> str:
        """The hash of exactly the bytes that were handed out, and of those between them."""
        while self._window_start + len(self._window) < self._tail_start:
            self._move_on()
        self._hasher.update(self._tail)
        return self._hasher.hexdigest()

    def close(self) -> None:
        self._chunks = iter(())  # Dropping the generator closes its connection.

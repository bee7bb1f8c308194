"""How the library tells a front end what is happening. This base class stays silent."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from paddle_fit.model.message import Words

Advance = Callable[[int], None]


def no_progress(_count: int) -> None:
    """Discard a progress report."""


class Reporter:
    def __init__(self) -> None:
        self.warnings: list[Words] = []

    def notice(self, message: Words) -> None:
        """Something worth a line, which needs no action."""

    def warn(self, message: Words) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self.show_warning(message)

    def show_warning(self, message: Words) -> None:
        """Called once for each."""

    @contextmanager
    def progress(self, label: Words, total_bytes: int | None) -> Iterator[Advance]:
        """Yield a function, safe to call from any thread, that counts bytes done."""
        yield no_progress

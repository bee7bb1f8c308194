"""The two output streams. All text passes through here, so no control code from outside does."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TextIO

from paddle_fit.console.wording import say
from paddle_fit.errors import NothingFits, PaddleFitError
from paddle_fit.events import Advance, Reporter
from paddle_fit.model.message import Words
from paddle_fit.text import byte_size, one_line, printable, without_credentials

_PLAIN_PROGRESS_SECONDS = 5


def _write(stream: TextIO, text: str) -> None:
    """A console that cannot show a character gets its escape, not a crash."""
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
    stream.flush()


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


class Terminal(Reporter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def notice(self, message: Words) -> None:
        _write(sys.stderr, without_credentials(printable(say(message))))

    def show_warning(self, message: Words) -> None:
        self.notice(f"Warning: {say(message)}")

    def result(
        self, text: str, document: Mapping[str, object], highlight: range = range(0)
    ) -> None:
        """The only writer to stdout. ``highlight`` names columns of the text to colour."""
        if self.as_json:
            _write(
                sys.stdout,
                json.dumps({"warnings": list(map(say, self.warnings)), **document}, indent=2),
            )
        elif text:
            lines = printable(text).rstrip("\n").split("\n")
            if (
                highlight
                and sys.stdout.isatty()
                and not os.environ.get("NO_COLOR")
                and os.name != "nt"
            ):
                start, stop = highlight.start, highlight.stop
                lines = [
                    f"{line[:start]}\x1b[7m{line[start:stop]}\x1b[0m{line[stop:]}" for line in lines
                ]
            _write(sys.stdout, "\n".join(lines))

    def failure(self, error: PaddleFitError, more: Mapping[str, object]) -> None:
        document: dict[str, object] = {
            "error": {"kind": error.kind, "message": error.message, "hint": error.hint}
        }
        if isinstance(error, NothingFits):
            document.update(reasons=[error.message, *error.reasons], suggestions=error.suggestions)
            self.notice("\n".join([error.message, *(f"  {reason}" for reason in error.reasons)]))
            if error.suggestions:
                self.notice(
                    "\n".join(["What would help:", *(f"  {line}" for line in error.suggestions)])
                )
        else:
            self.notice(f"Error: {error.message}\n{error.hint}".rstrip())
        self.result("", {**more, **document})

    def confirm(self, question: str) -> bool:
        """Without a terminal there is nobody to ask, and running the command was the answer."""
        if not (sys.stdin and sys.stdin.isatty()):
            return True
        sys.stderr.write(f"{question} [Y/n] ")
        sys.stderr.flush()
        answer = sys.stdin.readline()
        return bool(answer) and answer.strip().lower() in ("", "y", "yes")

    @contextmanager
    def progress(self, label: Words, total_bytes: int | None) -> Iterator[Advance]:
        style = (
            self._bar if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else self._lines
        )
        with style(one_line(say(label), 90), total_bytes) as advance:
            yield advance

    @contextmanager
    def _bar(self, label: str, total: int | None) -> Iterator[Advance]:
        from rich import progress
        from rich.console import Console

        columns = (
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
        )
        title = progress.TextColumn("{task.description}", markup=False)
        with progress.Progress(
            title, *columns, console=Console(stderr=True), transient=True
        ) as bar:
            task = bar.add_task(one_line(label, 36), total=total)
            yield lambda count: bar.advance(task, count)

    @contextmanager
    def _lines(self, label: str, total: int | None) -> Iterator[Advance]:
        done, last, guard = 0, time.monotonic(), threading.Lock()
        of_total = f" of {byte_size(total)}" if total else ""

        def advance(count: int) -> None:
            nonlocal done, last
            with guard:
                done += count
                if time.monotonic() - last > _PLAIN_PROGRESS_SECONDS:
                    last = time.monotonic()
                    self.notice(f"  {byte_size(done)}{of_total}")

        self.notice(label + (f" ({byte_size(total)})" if total else ""))
        yield advance

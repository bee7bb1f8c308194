"""The two output streams. All text passes through here, so no control code from outside does."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from paddle_fit.errors import NothingFits, PaddleFitError
from paddle_fit.messages import Message, Words, say
from paddle_fit.messages.credentials import without_credentials
from paddle_fit.messages.text import byte_size, one_line, printable
from paddle_fit.model.events import Advance, Reporter
from paddle_fit.output.report import Report, width_of

if TYPE_CHECKING:
    from paddle_fit.model.findings import Finding
    from paddle_fit.model.plan import Proposal

_PLAIN_PROGRESS_SECONDS = 5


def _write(stream: TextIO, text: str) -> None:
    """Write a line. A character that the console cannot show is escaped."""
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
    stream.flush()


def _highlighted(lines: list[str], columns: range) -> list[str]:
    if not (columns and sys.stdout.isatty()) or os.environ.get("NO_COLOR") or os.name == "nt":
        return lines

    def highlight(line: str) -> str:
        wide = width_of(line) - len(line)  # Only the first columns have words.
        start = columns.start - wide
        stop = columns.stop - wide
        return f"{line[:start]}\x1b[7m{line[start:stop]}\x1b[0m{line[stop:]}"

    return list(map(highlight, lines))


def _is_a_keyboard(stream: TextIO | None) -> bool:
    """Whether someone can type into the stream. To Windows, NUL is a terminal too."""
    if not (stream and stream.isatty()):
        return False
    if sys.platform != "win32" or not hasattr(stream, "buffer"):
        return True
    import ctypes
    import msvcrt

    handle = ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno()))
    mode = ctypes.c_ulong()
    return bool(ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(mode)))


class Terminal(Reporter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json
        self.assume_yes = False

    def notice(self, message: Words) -> None:
        _write(sys.stderr, without_credentials(printable(say(message))))

    def show_warning(self, message: Words) -> None:
        self.notice(Message("report.warning", warning=message))

    def show_findings(self, findings: Sequence[Finding]) -> None:
        from paddle_fit.output.findings import findings_text

        self.notice(findings_text(findings))

    def show(self, report: Report) -> None:
        """Print a report. Nothing else writes to standard output."""
        for remark in report.remarks:
            self.notice(remark)
        for warning in report.token_warnings():
            self.warn(warning)
        if self.as_json:
            _write(sys.stdout, json.dumps(report.document(self.warnings), indent=2))
        elif text := without_credentials(printable(say(report.text))).rstrip("\n"):
            _write(sys.stdout, "\n".join(_highlighted(text.split("\n"), report.highlight)))

    def failure(self, error: PaddleFitError, more: Mapping[str, object]) -> None:
        data = {**more, "error": {"kind": error.kind, "message": error.message, "hint": error.hint}}
        remarks: list[Words] = [Message("report.error", message=error.message), error.hint]
        if isinstance(error, NothingFits):
            data.update(reasons=[error.message, *error.reasons], suggestions=error.suggestions)
            remarks = [
                error.message,
                *(Message("word.indented", line=reason) for reason in error.reasons),
            ]
            if error.suggestions:
                remarks.append(Message("report.what-would-help", suggestions=error.suggestions))
        self.show(Report("", data, list(filter(None, remarks))))

    def propose(self, proposal: Proposal) -> None:
        from paddle_fit.output import installs

        self.notice(installs.proposal(proposal))

    def confirm(self) -> bool:
        """Ask whether to go on. Without a terminal, running the command was the answer."""
        if self.assume_yes or not _is_a_keyboard(sys.stdin):
            return True
        sys.stderr.write(say(Message("report.go-on")) + " ")
        sys.stderr.flush()
        answer = sys.stdin.readline()
        return bool(answer) and answer.strip().lower() in ("", "y", "yes", "是")

    @contextmanager
    def progress(self, label: Words, total_bytes: int | None) -> Iterator[Advance]:
        style = (
            self._bar if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else self._lines
        )
        with style(one_line(without_credentials(say(label)), 90), total_bytes) as advance:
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
        done = 0
        last = time.monotonic()
        guard = threading.Lock()

        def advance(count: int) -> None:
            nonlocal done, last
            with guard:
                done += count
                if time.monotonic() - last > _PLAIN_PROGRESS_SECONDS:
                    last = time.monotonic()
                    line = (
                        Message("report.progress", done=done, total=total)
                        if total
                        else byte_size(done)
                    )
                    self.notice(Message("word.indented", line=line))

        self.notice(label + (f" ({byte_size(total)})" if total else ""))
        yield advance

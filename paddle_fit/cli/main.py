"""The entry point: read the flags, run the command, and turn every error into a message."""

from __future__ import annotations

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

from paddle_fit.cli.commands import COMMANDS, Command
from paddle_fit.cli.flags import value_of
from paddle_fit.cli.plain import read_plainly
from paddle_fit.console import language
from paddle_fit.console.report import Report
from paddle_fit.console.terminal import Terminal
from paddle_fit.errors import BadInput, OperationFailed, PaddleFitError, os_errors_as_ours
from paddle_fit.model.message import Message
from paddle_fit.model.options import Options
from paddle_fit.signals import interrupt_on_any_ending_signal

INTERRUPTED = 130


def _run_command(terminal: Terminal, command: Command, given: Mapping[str, Any]) -> int:
    values = {key: value_of(key, value) for key, value in given.items()}
    terminal.as_json, terminal.assume_yes = values["json"], values.get("yes", False)
    options = Options(**{key: values[key] for key in command.shared_flags})
    if terminal.as_json:
        language.speak(language.ENGLISH)
    with os_errors_as_ours():
        report = command.call(options, terminal, SimpleNamespace(**values))
    terminal.show(report)
    return report.status


def _dispatch(arguments: Sequence[str], terminal: Terminal) -> int:
    asked = next((c for c in COMMANDS if c.words == tuple(arguments[: len(c.words)])), None)
    if asked and (given := read_plainly(asked, arguments[len(asked.words) :])) is not None:
        return _run_command(terminal, asked, given)
    from paddle_fit.cli.application import run_with_typer

    def show_version(version: str) -> None:
        terminal.show(Report(f"paddle-fit {version}", {"version": version}))

    return run_with_typer(arguments, asked, partial(_run_command, terminal), show_version)


def _can_show_chinese() -> bool:
    return all("中".encode(each.encoding or "utf-8", "ignore") for each in (sys.stdout, sys.stderr))


def _choose_language(arguments: Sequence[str], as_json: bool) -> list[str]:
    """Before anything can go wrong. Returns the other arguments, so --lang may stand anywhere."""
    named, others, words = os.environ.get("PADDLE_FIT_LANG"), [], iter(arguments)
    for word in words:
        if word.partition("=")[0] == "--lang":
            named = word.partition("=")[2] or next(words, "?")
        else:
            others += [word, *words] if word == "--" else [word]
    chosen = re.split("[-_.]", named.lower())[0] if named else language.of_the_system()
    if chosen not in language.LANGUAGES:
        raise BadInput(Message("flag.bad-language", text=str(named)[:20], known=language.LANGUAGES))
    if chosen != language.ENGLISH and not as_json and (named or _can_show_chinese()):
        language.speak(chosen)
        # Asked for by name, and going to a file in a code page that lacks it.
        for stream in (sys.stdout, sys.stderr) if not _can_show_chinese() else ():
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8")
    return others


def run(arguments: Sequence[str]) -> int:
    try:
        return _run(arguments)
    finally:
        language.speak(language.ENGLISH)


def _run(arguments: Sequence[str]) -> int:
    setting = os.environ.get("PADDLE_FIT_JSON", "").lower()
    terminal = Terminal(as_json="--json" in arguments or setting in ("1", "true", "yes"))
    is_resolve = list(arguments[:1]) == ["resolve"]
    fixed_keys: dict[str, object] = (
        {"build": None, "command": None, "reasons": []} if is_resolve else {}
    )
    try:
        status = _dispatch(_choose_language(arguments, terminal.as_json), terminal)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except PaddleFitError as error:
        terminal.failure(error, fixed_keys)
        return error.exit_status
    except Exception as bug:
        if os.environ.get("PADDLE_FIT_TRACEBACK"):
            raise
        message = Message("report.bug", kind=type(bug).__name__, error=bug)
        terminal.failure(OperationFailed(message), fixed_keys)
        return OperationFailed.exit_status
    if status == INTERRUPTED:
        terminal.failure(OperationFailed(Message("report.interrupted")), fixed_keys)
    return status


def main() -> NoReturn:
    interrupt_on_any_ending_signal()
    # Start-up makes many objects and little garbage; collecting is a tenth of a short run.
    gc.set_threshold(200_000)
    # Dozens of threads parse pages at once, and taking turns often only delays them all.
    sys.setswitchinterval(0.05)
    status = run(sys.argv[1:])
    # Taking the interpreter apart is a tenth of a short run too.
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(status)

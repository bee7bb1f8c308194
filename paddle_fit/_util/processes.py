"""Running other programs so that none outlives us, and ending cleanly on a signal."""

from __future__ import annotations

import atexit
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

SCRIPTS = Path(__file__).parents[1] / "scripts"
_SHELL = "/bin/sh"
_WATCHER = (
    'exec 3<&0 </dev/null; ( (read line <&3 || kill -9 0) >/dev/null 2>&1 & ); exec "$@" 3<&-'
)
"""Leaves a process in the program's group that kills the group when the lifeline breaks."""


class Outcome(NamedTuple):
    status: int | None
    """The exit status; negative for a signal, None when the time ran out."""
    stdout: str
    stderr: str


class Running:
    """A program at work. One that could not be started has its outcome already."""

    def __init__(self, process: subprocess.Popen[bytes] | Outcome) -> None:
        self._process = process

    def outcome(self, timeout: float | None) -> Outcome:
        if isinstance(self._process, Outcome):
            return self._process
        try:
            stdout, stderr = self._process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired as late:
            self.stop()
            return Outcome(None, _text(late.stdout), _text(late.stderr))
        self._process = Outcome(self._process.returncode, _text(stdout), _text(stderr))
        return self._process

    def stop(self) -> None:
        process = self._process
        self._process = Outcome(None, "", "")
        if not isinstance(process, Outcome):
            _stop(process)


def run(
    command: Sequence[str],
    timeout: float | None,
    env: Mapping[str, str | None] | None = None,
    *,
    tethered: bool = False,
) -> Outcome:
    with started(command, env, tethered=tethered) as program:
        return program.outcome(timeout)


@contextmanager
def started(
    command: Sequence[str], env: Mapping[str, str | None] | None = None, *, tethered: bool = False
) -> Iterator[Running]:
    """Start a program with ``env`` added.

    A ``tethered`` one dies with us, even if we are killed.
    """
    variables = {k: v for k, v in {**os.environ, **(env or {})}.items() if v is not None}
    with ExitStack() as tether:
        stdin = subprocess.DEVNULL
        # Windows may see a /bin/sh too, but gives it no group of its own to kill.
        if tethered and sys.platform != "win32" and os.path.exists(_SHELL):
            command = [_SHELL, "-c", _WATCHER, "-", *command]
            stdin = tether.enter_context(_lifeline())
        try:
            process = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=variables,
                start_new_session=True,
            )
        except OSError as error:
            program = Running(Outcome(127, "", f"{command[0]}: {error.strerror}"))
        else:
            program = Running(process)
            if tethered and sys.platform == "win32":
                from paddle_fit._util.windows_jobs import tie_to_this_process

                tie_to_this_process(process.pid)
        atexit.register(program.stop)  # A background thread is not unwound when we end.
        try:
            yield program
        finally:
            program.stop()
            atexit.unregister(program.stop)


def _text(output: bytes | None) -> str:
    return (output or b"").decode(errors="replace").replace("\r\n", "\n")


@contextmanager
def _lifeline() -> Iterator[int]:
    """Yield a pipe that gives a line when the work is done, and ends without one when we die."""
    theirs, ours = os.pipe()
    try:
        yield theirs
        os.write(ours, b"\n")
    finally:
        os.close(theirs)
        os.close(ours)


def _stop(process: subprocess.Popen[bytes]) -> None:
    # Its children too: `pip --python` does its work in one.
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    # A process stuck inside the GPU driver ignores even SIGKILL, so the wait is bounded.
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout=1)


def script(python: str, name: str, *arguments: str) -> list[str]:
    """Return the command that runs one of ``paddle_fit/scripts`` in the given interpreter."""
    # -B: starting Python would write bytecode into whatever is on its path.
    return [python, "-B", str(SCRIPTS / name), *arguments]


def bare_script(name: str, *arguments: str) -> list[str]:
    """Return the command that runs a script in our interpreter, without site-packages."""
    return [sys.executable, "-I", "-S", *script(sys.executable, name, *arguments)[1:]]


_ENDING_SIGNALS = "SIGINT SIGTERM SIGHUP SIGQUIT SIGUSR1 SIGUSR2 SIGALRM SIGXCPU SIGBREAK"


def ending_signals() -> list[int]:
    """Return the signals that would end this process, less any that it was told to ignore."""
    known = (getattr(signal, name, None) for name in _ENDING_SIGNALS.split())
    return [
        number
        for number in known
        if number and signal.getsignal(number) not in (signal.SIG_IGN, None)
    ]


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Put signals off during a short step that is better finished than undone."""
    received: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (ending_signals() if in_main_thread else ())
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in dict.fromkeys(received):
            signal.raise_signal(number)


def interrupt_on_any_ending_signal() -> None:
    """Treat each like Ctrl-C, so that children are stopped and scratch files removed."""
    for number in ending_signals():
        signal.signal(number, signal.default_int_handler)

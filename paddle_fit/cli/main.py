"""The entry point: builds the typer application and turns every error into a message."""

import functools
import gc
import inspect
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, NoReturn, Optional

import typer

from paddle_fit.about import __version__
from paddle_fit.cli import flags
from paddle_fit.cli.flags import CANDIDATES, EVERYTHING, MACHINE, SOURCES
from paddle_fit.console.terminal import Terminal
from paddle_fit.errors import BadInput, OperationFailed, PaddleFitError
from paddle_fit.model.options import Options
from paddle_fit.processes import ending_signals

INTERRUPTED = 130


class Command(NamedTuple):
    words: tuple[str, ...]
    module: str
    shared_flags: tuple[str, ...] = ()


COMMANDS = (
    Command(("detect",), "choosing", MACHINE[:-1]),
    Command(("resolve",), "choosing", EVERYTHING),
    Command(("explain",), "choosing", EVERYTHING),
    Command(("lock",), "projects", EVERYTHING),
    Command(("dockerfile",), "projects", EVERYTHING),
    Command(("install",), "environments", EVERYTHING),
    Command(("link",), "environments", EVERYTHING),
    Command(("doctor",), "environments", EVERYTHING),
    Command(
        ("diagnose",),
        "environments",
        ("gpu", "driver", "python_version", "platform", "glibc", *CANDIDATES, *SOURCES),
    ),
    Command(("inspect",), "database", ("python", "offline")),
    Command(
        ("matrix", "update"),
        "database",
        ("platform", *CANDIDATES, "source", "index_url", "offline"),
    ),
    Command(("matrix", "show"), "database", (*MACHINE, *CANDIDATES, *SOURCES)),
    Command(("matrix", "list"), "database", ("offline",)),
    Command(("matrix", "diff"), "database", ("offline",)),
    Command(("cache", "show"), "database"),
    Command(("cache", "clear"), "database"),
)
_GROUPS = {
    "matrix": "Refresh and read the database of builds.",
    "cache": "Show or clear the cache.",
}
_ROOT_HELP = """Pick the PaddlePaddle GPU build that really runs on a machine,
install or lock it, and prove that it works.

Every flag has a variable: --python-version is PADDLE_FIT_PYTHON_VERSION.

\b
Example:
  paddle-fit install paddleocr
"""


def _adapted(command: Command, terminal: Terminal) -> Callable[..., int]:
    """The command's function, with a signature that typer can read."""
    function = getattr(import_module(f"paddle_fit.cli.{command.module}"), "_".join(command.words))
    own = list(inspect.signature(function).parameters)[2:]

    @functools.wraps(function)
    def call(**given: Any) -> int:
        from paddle_fit.jobs.session import Session

        values = {key: flags.value_of(key, value) for key, value in given.items()}
        terminal.as_json = values["json"]
        session = Session(Options(**{key: values[key] for key in command.shared_flags}), terminal)
        return function(session, terminal, *(values[key] for key in own)) or 0

    parameters = [flags.parameter(key) for key in (*own, *command.shared_flags, "json")]
    del call.__wrapped__
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call


def _application(arguments: Sequence[str], terminal: Terminal) -> typer.Typer:
    # Only the command that is asked for is loaded and built.
    asked = [c for c in COMMANDS if c.words == tuple(arguments[: len(c.words)])]
    settings: dict[str, Any] = {
        "rich_markup_mode": None,
        "context_settings": {"help_option_names": ["-h", "--help"]},
    }
    app = typer.Typer(
        help=_ROOT_HELP, add_completion=not asked, pretty_exceptions_enable=False, **settings
    )

    @app.callback(invoke_without_command=True)
    def root(
        context: typer.Context,
        version: bool = typer.Option(False, "--version", help="Print the version."),
    ) -> None:
        if version:
            terminal.result(f"paddle-fit {__version__}", {"version": __version__})
            raise typer.Exit
        if context.invoked_subcommand is None:
            typer.echo(context.get_help())

    groups: dict[str, typer.Typer] = {}
    for command in asked or COMMANDS:
        *group, name = command.words
        if group and group[0] not in groups:
            groups[group[0]] = typer.Typer(help=_GROUPS[group[0]], **settings)
            app.add_typer(groups[group[0]], name=group[0])
        (groups[group[0]] if group else app).command(name)(_adapted(command, terminal))
    return app


def _as_ours(error: Exception) -> PaddleFitError:
    if isinstance(error, PaddleFitError):
        return error
    # By its method, because typer's versions keep their usage errors in different modules.
    if hasattr(error, "format_message"):
        context = getattr(error, "ctx", None)
        return BadInput(
            error.format_message(),
            f"See `{context.command_path if context else 'paddle-fit'} --help`.",
        )
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return OperationFailed(
            f"{where}{error.strerror or error}.", "Check the free space and the permissions."
        )
    if os.environ.get("PADDLE_FIT_TRACEBACK"):
        raise error
    return OperationFailed(
        f"paddle-fit has a bug: {type(error).__name__}: {error}",
        "Please report it, with the output of the same command under PADDLE_FIT_TRACEBACK=1.",
    )


def run(arguments: Sequence[str]) -> int:
    as_json = "--json" in arguments or os.environ.get("PADDLE_FIT_JSON", "").lower() in (
        "1",
        "true",
        "yes",
    )
    terminal = Terminal(as_json)
    fixed_keys: dict[str, object] = (
        {"build": None, "command": None, "reasons": []}
        if list(arguments[:1]) == ["resolve"]
        else {}
    )
    try:
        status: Optional[int] = _application(arguments, terminal)(
            list(arguments), "paddle-fit", standalone_mode=False
        )
    except (KeyboardInterrupt, typer.Abort):
        status = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as raised:
        error = _as_ours(raised)
        terminal.failure(error, fixed_keys)
        return error.exit_status
    if status == INTERRUPTED:
        terminal.failure(OperationFailed("Interrupted."), fixed_keys)
    return status or 0


def main() -> NoReturn:
    # So that a stopped container, or a dropped ssh session, tidies up as Ctrl-C does.
    for number in ending_signals():
        signal.signal(number, signal.default_int_handler)
    # Start-up makes many objects and little garbage; collecting is a tenth of a short run.
    gc.set_threshold(100_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)

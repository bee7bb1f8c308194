"""The commands as a typer application: help, completion, and errors of usage."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Optional

import typer
from typer.core import TyperCommand, TyperGroup

from paddle_fit.about import __version__
from paddle_fit.cli.commands import COMMANDS, Command
from paddle_fit.cli.flags import FLAGS, names_of, variable
from paddle_fit.console.language import is_translating, translated
from paddle_fit.console.wording import say
from paddle_fit.errors import BadInput
from paddle_fit.model.message import Message, Words

Runner = Callable[[Command, Mapping[str, Any]], int]


TYPERS_PHRASES = (
    "Usage:",
    "Arguments:",
    "Options:",
    "Commands:",
    "[required]",
    "Show this message and exit.",
    "Install completion for the current shell.",
    "Show completion for the current shell, to copy it or customize the installation.",
)
_TYPERS_ERRORS = {
    r"No such option:? (?P<name>\S+) .*(?:Possible options:|Did you mean) (?P<near>[^)?]+).*": "flag.no-such-option-but",
    r"No such option:? (?P<name>\S+)": "flag.no-such-option",
    r"No such command (?P<name>'.*?')\. Did you mean (?P<near>.*)\?": "flag.no-such-command-but",
    r"No such command (?P<name>'.*')\.": "flag.no-such-command",
    r"Option (?P<name>\S+) requires an argument\.": "flag.needs-an-argument",
    r"Option (?P<name>\S+) does not take a value\.": "flag.takes-no-value",
    r"Missing argument (?P<name>.*)\.": "flag.missing-argument",
    r"Missing command\.": "flag.missing-command",
    r"Got unexpected extra argument\S* \((?P<name>.*)\)": "flag.extra-arguments",
}
"""typer translates few of its own words."""


def _with_translated_help(kind: Any) -> Any:
    def get_help(self: Any, context: Any) -> str:
        text: str = kind.get_help(self, context)
        for phrase in TYPERS_PHRASES:
            text = text.replace(phrase, translated(phrase))
        return text

    return type(kind.__name__, (kind,), {"get_help": get_help})


def _usage_error(text: str) -> Words:
    for pattern, id in _TYPERS_ERRORS.items():
        if found := re.fullmatch(pattern, text):
            return Message(id, **found.groupdict())
    return text


def _help(name: str) -> str:
    return say(Message(f"help.{name}"))


def _parameter(key: str) -> inspect.Parameter:
    flag, text = FLAGS[key], _help(f"--{key}")
    kind: Any = Optional[list[str]] if flag.repeatable else Optional[str]
    if flag.positional:
        default = typer.Argument(
            ... if flag.is_required else None, help=text, metavar=flag.metavar, show_default=False
        )
    else:
        default = typer.Option(
            False if flag.metavar is None else None,
            *names_of(key),
            help=say(Message("help.repeatable", text=text)) if flag.repeatable else text,
            metavar=flag.metavar,
            # typer would split a list's variable at spaces, and so "RTX 3090" in two.
            envvar=None if flag.repeatable else variable(key),
            show_envvar=False,
            show_default=False,
        )
    annotation = bool if flag.metavar is None else kind
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _function(command: Command, runner: Runner) -> Callable[..., int]:
    """With a signature that typer can read."""

    def call(**given: Any) -> int:
        return runner(command, given)

    parameters = list(map(_parameter, command.flags))
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call


def _application(
    asked: Optional[Command], runner: Runner, show_version: Callable[[str], None]
) -> typer.Typer:
    settings: dict[str, Any] = {
        "rich_markup_mode": None,
        "cls": _with_translated_help(TyperGroup),
        # Its wrapping counts characters, and breaks only at spaces.
        "context_settings": {
            "help_option_names": ["-h", "--help"],
            **({"terminal_width": 400} if is_translating() else {}),
        },
    }
    app = typer.Typer(
        help=_help("paddle-fit"),
        add_completion=not asked,
        pretty_exceptions_enable=False,
        **settings,
    )

    @app.callback(invoke_without_command=True)
    def root(
        context: typer.Context,
        version: bool = typer.Option(False, "--version", help=_help("--version")),
    ) -> None:
        if version:
            show_version(__version__)
            raise typer.Exit
        if context.invoked_subcommand is None:
            typer.echo(context.get_help())

    groups: dict[str, typer.Typer] = {}
    for command in [asked] if asked else COMMANDS:
        *group, name = command.words
        if group and group[0] not in groups:
            groups[group[0]] = typer.Typer(help=_help(group[0]), **settings)
            app.add_typer(groups[group[0]], name=group[0])
        parent = groups[group[0]] if group else app
        text, kind = _help("-".join(command.words)), _with_translated_help(TyperCommand)
        parent.command(name, help=text, cls=kind)(_function(command, runner))
    return app


def run_with_typer(
    arguments: Sequence[str],
    asked: Optional[Command],
    runner: Runner,
    show_version: Callable[[str], None],
) -> int:
    application = _application(asked, runner, show_version)
    try:
        return int(application(list(arguments), "paddle-fit", standalone_mode=False) or 0)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except Exception as error:
        # By its method, because typer's versions keep their usage errors in different modules.
        if not hasattr(error, "format_message"):
            raise
        path = getattr(getattr(error, "ctx", None), "command_path", "paddle-fit")
        raise BadInput(
            _usage_error(error.format_message()), Message("flag.see-help", command=path)
        ) from None

"""Reading an ordinary command line without typer, whose import is a quarter of a short run.

Anything else goes to typer: help, completion, and every mistake, which it words well.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from paddle_fit.cli.commands import Command
from paddle_fit.cli.flags import FLAGS, names_of, variable

_SWITCH_VALUES = {"": False, "0": False, "false": False, "1": True, "true": True}


def read_plainly(command: Command, arguments: Sequence[str]) -> dict[str, Any] | None:
    """The values as typer would give them; None if it takes typer to tell."""
    keys = {name: key for key in command.flags for name in names_of(key)}
    given: dict[str, Any] = {}
    words, positionals = iter(arguments), []
    for word in words:
        name, has_value, value = word.partition("=") if word[:2] == "--" else (word, "", "")
        if not word.startswith("-") or word == "-":
            positionals.append(word)
        elif (key := keys.get(name, "")) not in FLAGS or (has_value and FLAGS[key].metavar is None):
            return None
        elif FLAGS[key].metavar is None:
            given[key] = True
        elif (found := value if has_value else next(words, None)) is None:
            return None
        else:
            given[key] = [*given.get(key, ()), found] if FLAGS[key].repeatable else found
    for key in (key for key in command.flags if key not in given):
        flag, setting = FLAGS[key], os.environ.get(variable(key), "")
        if flag.positional:
            if flag.is_required and not positionals:
                return None
            given[key] = positionals if flag.repeatable else next(iter(positionals), None)
            positionals = [] if flag.repeatable else positionals[1:]
        elif flag.metavar is not None:
            given[key] = None if flag.repeatable else setting or None
        elif setting in _SWITCH_VALUES:
            given[key] = _SWITCH_VALUES[setting]
        else:
            return None
    return None if positionals else given

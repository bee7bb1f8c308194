"""``lock``: a project's requirements, pinned and hashed for its targets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit.errors import BadInput
from paddle_fit.events import Reporter
from paddle_fit.formats.lockfile import LOCK_NAME, pylock, requirements_lock
from paddle_fit.locking.contents import command_line, lock_for
from paddle_fit.locking.earlier import keeping_pins
from paddle_fit.locking.outputs import require_a_lock_or_nothing, require_not_an_input, write_lock
from paddle_fit.locking.record import Recipe, given_or_recorded
from paddle_fit.model.message import Message
from paddle_fit.model.names import InputNames
from paddle_fit.model.options import Options
from paddle_fit.model.plan import Resolution
from paddle_fit.planning.context import context_for
from paddle_fit.planning.planner import plan
from paddle_fit.planning.requests import read_inputs, request_for


class Locked(NamedTuple):
    resolution: Resolution
    text: str
    path: Path | None


def lock(
    options: Options,
    reporter: Reporter,
    names: InputNames,
    output: Path | None,
    no_hashes: bool = False,
    upgrade: bool = False,
    upgrade_package: Sequence[str] = (),
) -> Locked:
    """With no ``output``, nothing is written."""
    as_pylock = _is_pylock(output)
    names, options = recipe = given_or_recorded(Recipe(names, options), output, reporter)
    context = context_for(options, reporter)
    inputs = read_inputs(context, names)
    require_not_an_input([output] if output else [], inputs, options)
    require_a_lock_or_nothing(output, context)
    request, sources = request_for(context, inputs)
    request = keeping_pins(request, context, output, upgrade, upgrade_package)
    resolution = plan(request, sources)
    place = ["-o", str(output)] if output and output != Path(LOCK_NAME) else []
    command = command_line("lock", names, options, ["--no-hashes"] * no_hashes + place)
    contents = lock_for(resolution, request, sources, recipe, command, output, no_hashes, as_pylock)
    text = pylock(contents) if as_pylock else requirements_lock(contents)
    if output:
        text = write_lock(output, text, resolution.matrix_id)
    return Locked(resolution, text, output)


def _is_pylock(output: Path | None) -> bool:
    if output is None or output.suffix.lower() != ".toml":
        return False
    if not re.fullmatch(r"pylock(\.[^.]+)?\.toml", output.name):
        raise BadInput(Message("lock.pylock-name", name=output.name))
    return True

"""Running the linker, which is a script so that an image can use it without paddle-fit."""

from __future__ import annotations

from collections.abc import Sequence

from paddle_fit.errors import OperationFailed
from paddle_fit.machine.interpreter import Environment
from paddle_fit.model.message import Message
from paddle_fit.processes import run, script
from paddle_fit.text import last_lines


def link(environment: Environment, arguments: Sequence[str]) -> int:
    """Returns how many libraries are linked."""
    if not arguments:
        return 0
    sites = [f"--site={environment.paths[key]}" for key in ("platlib", "purelib")]
    command = script(environment.executable, "link_libraries.py", *sites, *arguments)
    outcome = run(command, 600, tethered=True)
    if outcome.status != 0:
        raise OperationFailed(Message("change.linking-failed", said=last_lines(outcome.stderr, 1)))
    return int(outcome.stdout.split()[-1])

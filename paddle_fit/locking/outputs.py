"""Refusing to write over a file that the user would miss."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from paddle_fit.errors import BadInput
from paddle_fit.files import write_atomically
from paddle_fit.formats.lockreader import read_lock, read_record
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.message import Message
from paddle_fit.model.options import Options
from paddle_fit.model.plan import Plan
from paddle_fit.planning.context import Context


def require_not_an_input(outputs: Iterable[Path], inputs: Inputs, options: Options) -> None:
    read: list[str | Path] = [*inputs.files, *options.target, *filter(None, [options.matrix])]
    for output in filter(Path.is_file, outputs):
        if any(os.path.isfile(each) and output.samefile(each) for each in read):
            raise BadInput(Message("lock.output-is-input", path=output))


def was_written_by(path: Path, command_pattern: str) -> bool:
    """Whether a lock's or a Dockerfile's comments name such a command."""
    text = path.read_bytes().replace(b"\0", b"").decode("ascii", "replace")
    return bool(re.search(rf"(?m)^\W*# .*: paddle-fit {command_pattern}", text))


def is_anothers_file(path: Path) -> bool:
    return path.is_file() and not read_record(path)


def require_a_lock_or_nothing(path: Path | None, context: Context) -> None:
    """Another tool's lock may be replaced, keeping its pins; a list of requirements may not."""
    if path and is_anothers_file(path):
        loose = read_lock(path, context.http, context.group.oldest).unpinned
        if loose:
            raise BadInput(Message("lock.output-is-no-lock", path=path, name=loose[0]))


def warn_of_lost_pins(path: Path, context: Context, plans: Iterable[Plan]) -> None:
    """Another tool's lock may be the only place that names a package."""
    locked = read_lock(path, context.http, context.group.oldest).versions
    kept = {*PROJECTS, *(each.name for plan in plans for each in plan.releases)}
    if lost := [f"{name}=={each}" for name, each in locked.items() if name not in kept]:
        context.reporter.warn(Message("lock.lost-pins", path=path, pins=lost))


def write_lock(path: Path, text: str, matrix_id: str) -> str:
    """A lock that would change only in the snapshot's id stays as it is. Returns its text."""
    with suppress(OSError):
        before = path.read_bytes().decode(errors="replace") if path.is_file() else ""
        if (
            (earlier := re.search(r"(?m)^# matrix: (\w+)$", before))
            and matrix_id
            and before == text.replace(matrix_id, earlier[1])
        ):
            return before
    write_atomically(path, text)
    return text

"""What a lock of ``run --save`` remembers of the project, to tell when that has changed.

``run`` reads more kinds of file than ``lock`` does, and mends lines on which pip would fail. Such a
lock then records the mended lines as its inputs, and has only this record of the files.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from paddle_fit._util.cache import digest
from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.lockfile.reading import read_record
from paddle_fit.lockfile.record import places_of, recorded
from paddle_fit.messages import Message, Words
from paddle_fit.model.inputs import Inputs, UserRequirement, canonical
from paddle_fit.model.options import InputNames, Recipe
from paddle_fit.model.target import markers
from paddle_fit.planning.context import Context

KEY = "declared"
BY_RUN = "paddle-fit run"
"""The origin of a requirement that ``run`` has added."""
_CHOICES = (
    *("paddle", "cuda", "pre", "min_evidence", "system_cuda", "as_of"),
    *("torch_backend", "torch_index", "strict_pins", "override"),
)


def saved_record(lock: Path | None) -> dict[str, Any]:
    """Return the record, which is empty unless ``run --save`` has written the lock."""
    return dict(read_record(lock).get(KEY, {})) if lock and lock.is_file() else {}


def saved_files(lock: Path) -> list[Path]:
    return [lock.parent / name for name in saved_record(lock).get("files", ())]


def record_of_files(paths: Iterable[Path], lock: Path, context: Context) -> dict[str, Any]:
    from paddle_fit.project.declarations import DeclarationReader

    files = [path for path in paths if path.is_file()]
    reader = DeclarationReader(context.http, lambda: [markers(context.group)])
    for path in files:
        reader.add_declaration(path)
    inputs = reader.inputs
    own = (line for line in (*inputs.requirements, *inputs.constraints) if not line.requirement.url)
    text = repr((sorted(str(line.requirement) for line in own), places_of(inputs)))
    names = [Path(os.path.relpath(path, lock.parent)).as_posix() for path in files]
    return {"files": names, "digest": digest(text)[:16], "first": _first_declaration(lock)}


def _first_declaration(lock: Path) -> str:
    """Return the name of the file beside the lock that ``run`` would read first."""
    from paddle_fit.project.declarations import declaration_in

    first = declaration_in(lock.parent)
    return first.name if first else ""


def _current_record(lock: Path, context: Context) -> dict[str, Any]:
    """Return the lock's record as it would be written now."""
    return {**saved_record(lock), **record_of_files(saved_files(lock), lock, context)}


def changes_since_saved(
    lock: Path, context: Context, *, reads_the_files: bool = False
) -> list[Words]:
    """Name the files that have changed, or taken over. An edit is no news to whoever reads them."""
    if not (saved := saved_record(lock)):
        return []
    if (first := _first_declaration(lock)) != saved.get("first"):
        return [Message("lock.changed-since-saved", files=[first or saved["first"]])]
    changed = Message("lock.changed-since-saved", files=saved_files(lock))
    try:
        return [] if reads_the_files or _current_record(lock, context) == saved else [changed]
    except BadInput as error:  # They could be read for this Python when the lock was saved.
        return [changed, error.cause]


def require_unchanged(lock: Path, context: Context, *, reads_the_files: bool = False) -> None:
    if changes := changes_since_saved(lock, context, reads_the_files=reads_the_files):
        raise NothingFits(Message("lock.stale", path=lock), changes, [Message("run.save-again")])


def carried_record(lock: Path, names: InputNames, context: Context) -> dict[str, Any]:
    """Return the keys that ``lock`` keeps, which are none if it is given other requirements."""
    saved = saved_record(lock)
    before = saved and recorded(lock)
    now = {*names.arguments, *names.files}
    if not before or now != {*before.names.arguments, *before.names.files}:
        return {}
    require_unchanged(lock, context, reads_the_files=bool(names.files))
    return {KEY: _current_record(lock, context) if names.files else saved}


def credited_to_run(lines: Iterable[UserRequirement], origin: str) -> tuple[UserRequirement, ...]:
    """Credit ``run`` with its earlier additions, which a lock hands back under another origin."""
    return tuple(line._replace(origin=BY_RUN) if line.origin == origin else line for line in lines)


def with_earlier_choices(given: Recipe, lock: Path) -> Recipe:
    """Add the lock's constraints and flags, but not a --paddle that ``run`` itself has added."""
    names, options = recorded(lock) or given
    if options.paddle == saved_record(lock).get("paddle"):
        options = options._replace(paddle=None)
    options = options._replace(as_of=options.as_of or "now")
    flags = {key: getattr(given.options, key) or getattr(options, key) for key in _CHOICES}
    return Recipe(names._replace(arguments=(), files=()), given.options._replace(**flags))


def with_earlier_additions(
    extra: Sequence[str], lock: Path, declared: Inputs, context: Context
) -> list[str]:
    """Return ``extra``, and what was added before unless a flag or an edit now bounds it."""
    is_edited = changes_since_saved(lock, context)
    bounded = {line.name for line in declared.requirements if line.requirement.specifier}
    outranked = {*map(_name_in, extra), *(bounded if is_edited else ())}
    earlier = saved_record(lock).get("added", ())
    return [*(text for text in earlier if _name_in(text) not in outranked), *extra]


def _name_in(requirement: str) -> str:
    return canonical(re.split(r"[^\w.-]", requirement)[0]) or requirement

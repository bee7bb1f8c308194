"""What a lock that exists already says: its pins, and the inputs that it was made from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.events import Reporter
from paddle_fit.formats.lockreader import read_lock, read_record
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.inputs import Inputs, canonical
from paddle_fit.model.message import Message
from paddle_fit.model.names import InputNames
from paddle_fit.model.plan import Plan
from paddle_fit.model.request import Request
from paddle_fit.planning.context import Context


def _from_here(name: str, lock: Path) -> str:
    """A lock may have been written from its own folder, and be used from another."""
    beside = os.path.join(lock.parent, name)
    return beside if not os.path.exists(name) and os.path.exists(beside) else name


def recorded_names(path: Path) -> InputNames | None:
    """None for a file that paddle-fit did not write."""
    if not (record := read_record(path)):
        return None
    arguments, files, constraints = (
        list(map(str, record.get(key, ()))) for key in InputNames._fields
    )
    return InputNames(
        arguments, *([_from_here(n, path) for n in each] for each in (files, constraints))
    )


def names_or_recorded(
    given: InputNames, path: Path | None, reporter: Reporter, strict: bool = True
) -> InputNames:
    """Locking again with no requirements must not drop the project's."""
    if given.arguments or given.files or not (path and path.is_file() and path.stat().st_size):
        return given
    recorded = recorded_names(path)
    if recorded is None:
        if strict:
            raise BadInput(Message("lock.no-record", path=path))
        return given
    names = recorded._replace(constraints=given.constraints or recorded.constraints)
    if names != given and any(names):
        reporter.notice(Message("lock.recorded-inputs", path=path, words=names.as_words()))
    return names


def keeping_pins(
    request: Request, context: Context, path: Path | None, upgrade: bool, freed: Sequence[str] = ()
) -> Request:
    request = request._replace(fresh=upgrade or bool(freed))
    if upgrade or not (path and path.is_file()):
        return request
    locked, names = read_lock(path, context.http, context.group.oldest), set(map(canonical, freed))
    keeps_paddle = locked.paddle and not names & set(PROJECTS)
    return request._replace(
        preferred={name: version for name, version in locked.versions.items() if name not in names},
        preferred_build=locked.paddle.requirement.url if locked.paddle and keeps_paddle else None,
    )


def read_complete_lock(path: Path, context: Context) -> Inputs:
    locked = read_lock(path, context.http, context.group.oldest)
    locked.require_complete(path)
    return locked.inputs


def beyond_the_lock(plan: Plan, pins: Inputs) -> list[Message]:
    pinned = {each.name for each in pins.requirements}
    return [
        Message("lock.needed-by", name=release.name, parent=via[0])
        if via and via[0]
        else Message("lock.needed", name=release.name)
        for release, via in plan.packages
        if release.name not in pinned
    ]


def require_within_the_lock(plan: Plan, pins: Inputs) -> None:
    if missing := beyond_the_lock(plan, pins):
        raise NothingFits(Message("lock.misfit"), missing, [Message("lock.lock-again")])

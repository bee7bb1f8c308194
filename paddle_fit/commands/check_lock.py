"""``lock --check``: resolve again inside a lock's pins."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from paddle_fit.errors import NothingFits
from paddle_fit.events import Reporter
from paddle_fit.locking.earlier import beyond_the_lock, read_complete_lock
from paddle_fit.locking.record import Recipe, as_its_maker_had_them, given_or_recorded
from paddle_fit.model.message import Message, Words
from paddle_fit.model.names import InputNames
from paddle_fit.model.options import Options
from paddle_fit.planning.context import context_for
from paddle_fit.planning.planner import plan
from paddle_fit.planning.requests import read_inputs, request_for
from paddle_fit.planning.search import require_gpus


class LockCheck(NamedTuple):
    path: Path
    problems: list[Words]


def check_lock(options: Options, reporter: Reporter, names: InputNames, path: Path) -> LockCheck:
    if not path.exists():
        return LockCheck(path, [Message("lock.absent", path=path)])
    names, options = given_or_recorded(Recipe(names, options), path, Reporter(), strict=False)
    context = context_for(as_its_maker_had_them(options, path), reporter)
    pins = read_complete_lock(path, context)
    inputs = read_inputs(context, names)
    as_constraints = (each._replace(origin=path.name) for each in pins.requirements)
    inputs = inputs._replace(
        constraints=(*inputs.constraints, *as_constraints),
        options=(*inputs.options, *pins.options),
        links=pins.links,
    )
    request, sources = request_for(context, inputs)
    require_gpus(context.group, request)
    try:
        answer = plan(request, sources).only
    except NothingFits as refusal:
        return LockCheck(path, [refusal.cause, *refusal.reasons])
    needed = {release.name for release in answer.releases}
    # NVIDIA's wheels do no harm on a machine that has the libraries already.
    unused = [
        Message("lock.unused", name=each.name)
        for each in pins.requirements
        if each.name not in needed and not each.name.startswith("nvidia-")
    ]
    return LockCheck(path, [*beyond_the_lock(answer, pins), *unused])

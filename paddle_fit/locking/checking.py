"""Resolving again inside a lock's pins."""

from __future__ import annotations

from pathlib import Path

from paddle_fit.errors import NothingFits
from paddle_fit.locking.drift import changed_places, changed_settings, outgrown_pins
from paddle_fit.locking.earlier import (
    beyond_the_lock,
    read_complete_lock,
    require_within_the_lock,
    with_policy_of_lock,
)
from paddle_fit.locking.record import as_its_maker_had_them
from paddle_fit.model.message import Message, Words
from paddle_fit.model.names import InputNames, Recipe
from paddle_fit.model.options import Options
from paddle_fit.model.plan import Resolution
from paddle_fit.planning.context import Context
from paddle_fit.planning.planner import plan
from paddle_fit.planning.requests import read_inputs, request_for
from paddle_fit.planning.search import require_gpus


def problems_of(path: Path, context: Context, names: InputNames) -> list[Words]:
    """Whether it has what the inputs need, and no more, and fits the context's machines."""
    options = as_its_maker_had_them(context.options, path, with_inputs=True)
    context = context._replace(options=options)
    pins = read_complete_lock(path, context)
    inputs = read_inputs(context, names)
    if plain := [*changed_places(path, inputs), *outgrown_pins(pins, inputs, context.group)]:
        return [*plain]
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
        return [refusal.cause, *refusal.reasons]
    needed = {release.name for release in answer.releases}
    # NVIDIA's wheels do no harm on a machine that has the libraries already.
    unused = [
        Message("lock.unused", name=each.name)
        for each in pins.requirements
        if each.name not in needed and not each.name.startswith("nvidia-")
    ]
    return [*beyond_the_lock(answer, pins), *unused]


def problems_in_a_project(
    path: Path, context: Context, recipe: Recipe, given: Options
) -> list[Words]:
    """A changed setting is the cause of whatever else would be found."""
    return [*changed_settings(path, recipe, given)] or problems_of(path, context, recipe.names)


def as_installed(path: Path, context: Context) -> Resolution:
    """What ``install --lock`` would put in an empty environment. Raises ``NothingFits``."""
    context = context._replace(options=as_its_maker_had_them(context.options, path))
    pins = read_complete_lock(path, context)
    inputs = pins._replace(overrides=read_inputs(context, InputNames()).overrides)
    request, sources = request_for(context, inputs)
    resolution = plan(with_policy_of_lock(request, path), sources)
    require_within_the_lock(resolution.only, pins)
    return resolution

"""A lock's targets, kept in it so that no command needs their flags or their GPUs again."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from paddle_fit.events import Reporter
from paddle_fit.formats.lockreader import damage_in, read_record
from paddle_fit.formats.profile import target_from_json, target_to_json
from paddle_fit.machine.describe import describe
from paddle_fit.machine.distributions import assumed_system
from paddle_fit.model.message import Message
from paddle_fit.model.names import Recipe
from paddle_fit.model.plan import Plan
from paddle_fit.model.target import Group
from paddle_fit.planning.context import Context, context_for
from paddle_fit.resolver.undeclared import system_needs
from paddle_fit.text import one_line


def targets_as_json(plan: Plan) -> list[dict[str, Any]]:
    """As profiles, without paths and without the libraries that no build asks for."""
    needed = {name for fit in plan.verdicts for name in system_needs(fit.build).libraries}
    rows = []
    for target in plan.group:
        system = target.system
        asked_for = needed | assumed_system(target.platform, system.glibc).sonames
        system = system._replace(
            sonames=frozenset(e for e in system.sonames if e in asked_for or "libpython" in e),
            cuda_libraries={k: v._replace(path="") for k, v in system.cuda_libraries.items()},
            container=False,
        )
        row = target_to_json(target._replace(system=system, notes=(), gpu_problem=""))
        rows.append({"name": target.label, **_without_nulls(row)})
    return rows


def _without_nulls(value: Any) -> Any:
    """TOML has none, and no subclass of ``str``."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return str(value) if isinstance(value, str) else value


def remembered_targets(lock: Path | None) -> Group:
    """Empty for a lock from before they were kept."""
    if not (lock and lock.is_file()):
        return Group()
    rows = read_record(lock).get("targets", ())
    with damage_in(lock):
        return Group(target_from_json(row, one_line(row["name"])) for row in rows)


def context_of_lock(
    given: Recipe, recipe: Recipe, lock: Path | None, reporter: Reporter
) -> Context:
    """With its inputs named, a lock is made anew: for this machine, if this one has a GPU."""
    options, targets = given.options, remembered_targets(lock)
    has_its_profiles = recipe.options.target and all(map(os.path.isfile, recipe.options.target))
    if not targets or options.names_the_gpus or options.platform or has_its_profiles:
        return context_for(recipe.options, reporter)
    if given.names.arguments or given.names.files:
        here = context_for(recipe.options, reporter)
        if here.group.gpus or options.allow_cpu or not targets.gpus:
            return here
    if not recipe.options.names_the_gpus:
        reporter.notice(Message("lock.remembered-targets", path=lock))
    given_here = options._replace(python=None) if recipe.options.python_version else options
    machines = describe(given_here, saved=targets)
    return context_for(recipe.options._replace(python=options.python), reporter, machines)

"""The locks of a project's targets: where they lie, and the plans for them.

Targets that can share one lock form a fleet. The others each get their own.
"""

from __future__ import annotations

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from paddle_fit.errors import BadInput
from paddle_fit.lockfile.earlier import keeping_pins
from paddle_fit.lockfile.reading import read_record
from paddle_fit.lockfile.record import recipe_as_json, recipe_from_json
from paddle_fit.lockfile.writing import LOCK_NAME
from paddle_fit.messages import Message
from paddle_fit.model.build import PROJECTS, Matrix
from paddle_fit.model.dependency import Versions
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import MACHINE_FIELDS, Options, Recipe, Upgrades
from paddle_fit.model.plan import Plan
from paddle_fit.model.problem import Origin, Preference, Problem, prefer
from paddle_fit.model.target import Group
from paddle_fit.planning.agreement import plan_together
from paddle_fit.planning.context import Context, context_for
from paddle_fit.planning.planner import try_plan
from paddle_fit.planning.problems import problem_for, read_inputs
from paddle_fit.planning.sources import Sources

if TYPE_CHECKING:
    from paddle_fit.project.table import Project


class ProjectLock(NamedTuple):
    path: Path
    names: list[str]
    """The names of its targets."""
    given: Recipe
    """What the command line added to the table."""
    no_hashes: bool
    """Whether a flag, and not the table, left out the hashes."""
    differences: list[str]
    """The packages on which the targets could not agree."""


def project_record(lock: ProjectLock, base: Path) -> dict[str, Any]:
    """Return the part of a lock's record from which ``locks_at`` reads this back."""
    return {
        "names": lock.names,
        "output": base.name,
        "no_hashes": lock.no_hashes,
        "differences": lock.differences,
        **recipe_as_json(lock.given),
    }


def _record_in(path: Path) -> dict[str, Any]:
    is_ours = path.is_file() and b"paddle-fit" in path.read_bytes().replace(b"\0", b"")
    return dict(read_record(path).get("project", {})) if is_ours else {}


def path_for(base: Path, name: str) -> Path:
    return base.with_name(f"{base.stem}.{name}{base.suffix}")


def locks_at(base: Path) -> list[ProjectLock]:
    """Return the project's locks. A copy under another name is the user's own file."""
    paths = [
        base,
        *sorted(base.parent.glob(f"{glob.escape(base.stem)}.*{glob.escape(base.suffix)}")),
    ]
    return [
        ProjectLock(
            path,
            record["names"],
            recipe_from_json(record),
            bool(record.get("no_hashes")),
            record.get("differences", []),
        )
        for path in paths
        if (record := _record_in(path)).get("output") == base.name
        and path in (base, *(path_for(base, name) for name in record["names"]))
    ]


def base_path(project: Project | None, output: Path | None) -> Path:
    """Return the name that one lock for all would have. Any of a project's locks stands for all."""
    if not project:
        return output or Path(LOCK_NAME)
    if output:
        return output.with_name(Path(_record_in(output).get("output", output)).name)
    if "output" in project.settings:
        return Path(project.settings["output"])
    return next(filter(locks_at, map(Path, (LOCK_NAME, "pylock.toml"))), Path(LOCK_NAME))


def remembered_flags(given: Recipe, locks: list[ProjectLock]) -> Recipe | None:
    """Return the flags of the last run, unless inputs are named, which starts afresh."""
    return locks[0].given if locks and not (given.names.arguments or given.names.files) else None


class Fleet(NamedTuple):
    """Targets of a project that are to have one lock."""

    names: list[str]
    recipe: Recipe
    context: Context


class FleetPlan(NamedTuple):
    """A fleet with its plan."""

    fleet: Fleet
    problem: Problem
    sources: Sources
    plan: Plan


class EarlierVersions(NamedTuple):
    """The versions that a project has had, which planning keeps where it can."""

    locks: Sequence[ProjectLock] = ()
    other_lock: Path | None = None
    """A lock from before the project had targets."""
    exported: Sequence[Versions] = ()
    upgrades: Upgrades = Upgrades()
    plans: Sequence[FleetPlan] = ()
    """Plans that were just made for the same targets, with more requirements."""

    def lock_of(self, fleet: Fleet) -> Path | None:
        own = (lock.path for lock in self.locks if not set(lock.names).isdisjoint(fleet.names))
        return next(own, self.other_lock)

    def preferences_of(self, fleet: Fleet) -> Iterator[Preference]:
        for part in self.plans:
            if set(fleet.names[:1]) <= set(part.fleet.names):
                for release in part.plan.releases:
                    url = part.plan.file.url if release.name in PROJECTS else None
                    yield Preference(release.name, release.version, Origin.LOCK, url)


@contextmanager
def _naming_the_target(names: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        if not names:
            raise
        message = Message("project.of-target", name=names[0], cause=error.cause)
        raise BadInput(message, error.hint) from None


def fleets_of(
    project: Project, given: Recipe, locks: list[ProjectLock], reporter: Reporter
) -> list[Fleet]:
    """Return a fleet for each of the project's targets, with the flags that its locks remember."""
    fleets: list[Fleet] = []
    for name, recipe in project.recipes(given, remembered_flags(given, locks)).items():
        with _naming_the_target([name]):
            context = context_for(recipe.options, reporter)
        options = recipe.options._replace(
            allow_cpu=recipe.options.allow_cpu or not context.group.gpus
        )
        # One pool of connections serves them all.
        first = fleets[0].context.http if fleets else context.http
        http = first.with_config(context.http.config, offline=context.http.offline)
        context = context._replace(
            options=options, group=context.group.replacing(label=name), http=http
        )
        fleets.append(Fleet([name], recipe._replace(options=options), context))
    return fleets


def without_the_machine(options: Options) -> Options:
    return options._replace(**{key: Options._field_defaults[key] for key in MACHINE_FIELDS})


def as_one_fleet(fleets: Sequence[Fleet]) -> Fleet | None:
    """Return one fleet for all, if they differ only in their GPUs, drivers and distributions."""
    if len(fleets) == 1:
        return fleets[0]
    recipes = [
        Recipe(fleet.recipe.names, without_the_machine(fleet.recipe.options)) for fleet in fleets
    ]
    group = Group(target for fleet in fleets for target in fleet.context.group)
    kinds = {(target.python.abi, target.platform, bool(target.gpus)) for target in group}
    if len(kinds) > 1 or any(recipe != recipes[0] for recipe in recipes):
        return None
    names = [name for fleet in fleets for name in fleet.names]
    return Fleet(names, recipes[0], fleets[0].context._replace(group=group))


def plan_fleets(fleets: Sequence[Fleet], history: EarlierVersions) -> list[FleetPlan]:
    """Return one plan if the fleets can share a lock, and otherwise one for each."""
    exported = () if history.upgrades.everything else history.exported
    if len(fleets) > 1 and (together := as_one_fleet(fleets)):
        ((problem, sources),) = _problems([together], history)
        plan = try_plan(problem.with_preferences(*prefer(Origin.PROJECT, *exported)), sources)
        if plan and (plan.build.is_gpu or not plan.group.gpus):
            return [FleetPlan(together, problem, sources, plan)]
    ordered = sorted(fleets, key=_fewest_choices_first)
    problems = list(_problems(ordered, history))
    plans = plan_together(problems, exported)
    parts = [
        FleetPlan(fleet, *problem, plan) for fleet, problem, plan in zip(ordered, problems, plans)
    ]
    return [part for fleet in fleets for part in parts if part.fleet is fleet]


def _fewest_choices_first(fleet: Fleet) -> tuple[object, ...]:
    """Sort the targets for planning, so that the order of their tables does not matter."""
    group = fleet.context.group
    return not group.gpus, group.python.version, group.platform.is_mac, group.platform, fleet.names


def _problems(
    fleets: Sequence[Fleet], history: EarlierVersions
) -> Iterator[tuple[Problem, Sources]]:
    snapshots: dict[str | None, Matrix] = {}
    for fleet in fleets:
        matrix = fleet.recipe.options.matrix
        with _naming_the_target(fleet.names):
            inputs = read_inputs(fleet.context, fleet.recipe.names)
            problem, sources = problem_for(fleet.context, inputs, snapshot=snapshots.get(matrix))
        snapshots[matrix] = sources.builds.snapshot
        problem = problem.with_preferences(*history.preferences_of(fleet))
        yield keeping_pins(
            problem, sources, fleet.context, history.lock_of(fleet), history.upgrades
        )

"""``why``: who needs a package, and what holds it below its newest release."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from paddle_fit.commands.lock import LockResult, Settings, lock
from paddle_fit.environment.installed import slot_of
from paddle_fit.environment.inventory import Inventory
from paddle_fit.errors import NothingFits
from paddle_fit.index.releases import version_of
from paddle_fit.lockfile.writing import LOCK_NAME
from paddle_fit.messages import Message
from paddle_fit.model.build import PROJECTS, Build, public
from paddle_fit.model.dependency import PADDLE, applies, declared_dependencies
from paddle_fit.model.events import Reporter
from paddle_fit.model.inputs import Inputs, UserRequirement, canonical, parse_requirement
from paddle_fit.model.options import InputNames, Options
from paddle_fit.model.plan import Edge, HeldBack, Plan
from paddle_fit.model.problem import BuildFilter, Problem
from paddle_fit.model.release import allows_python
from paddle_fit.model.target import markers
from paddle_fit.model.urls import Link
from paddle_fit.net.pipconfig import parse_time
from paddle_fit.planning.builds import BuildReader
from paddle_fit.planning.context import context_inside, current_project
from paddle_fit.planning.planner import plan
from paddle_fit.planning.problems import problem_for
from paddle_fit.planning.sources import open_index
from paddle_fit.project.declarations import declaration_in
from paddle_fit.resolver.installed_stack import THE_ENVIRONMENT


class Explanation(NamedTuple):
    targets: Sequence[str]
    name: str
    version: Version
    chain: list[Edge]
    """The shortest, from one of the user's lines."""
    needed_by: Sequence[str]
    upgrade: Version | None
    """The version that an upgrade of this package alone would give, if that is another."""
    hold: list[Message]
    """What keeps it from being newer than that."""


def why(
    package: str, options: Options, reporter: Reporter, names: InputNames, path: Path | None
) -> list[Explanation]:
    """Plan as things stand, and again with the package set free, and compare."""
    name = PADDLE if package.lower() == "paddle" else slot_of(canonical(package))
    has_inputs = any(names) or path or os.path.exists(LOCK_NAME) or current_project(reporter)
    plans: Callable[[Sequence[str]], list[LockResult]] = partial(_in_the_environment, options)
    if has_inputs or declaration_in(Path()):
        plans = partial(_in_the_locks, options, names, path)
    every = plans(())
    named = [
        result
        for result in every
        if path and result.path and result.path.resolve() == path.resolve()
    ]
    standing = named or every
    for locked in (result for result in standing if not result.is_new):
        if any(slot_of(change.name) == name for change in locked.changes):
            raise NothingFits(Message("lock.stale", path=locked.path), (), [Message("lock.renew")])
    present = [locked for locked in standing if name in locked.plan.versions]
    if not present:
        raise NothingFits(Message("why.absent", name=package), (), [Message("why.check-the-name")])
    freed = plans([name])
    return [
        _answer(name, now, next(result for result in freed if {*now.names[:1]} <= {*result.names}))
        for now in present
    ]


def _in_the_locks(
    options: Options, names: InputNames, path: Path | None, freed: Sequence[str]
) -> list[LockResult]:
    settings = Settings(path, upgrade_package=freed, dry_run=True)
    return lock(options, Reporter(), names, settings)


def _in_the_environment(options: Options, freed: Sequence[str]) -> list[LockResult]:
    """Take the packages that no other needs as the ones that the user has asked for."""
    context = context_inside(options._replace(allow_cpu=True), Reporter())
    inventory = Inventory.of(context.environment)
    environment = markers(context.group)
    lines = (declared_dependencies(package.requires, environment) for package in inventory.own)
    needed = {*PROJECTS, *(line.name for needs in lines for line in needs)}
    tops = (package.release.name for package in inventory.own if package.release.name not in needed)
    asked = tuple(UserRequirement(parse_requirement(name), THE_ENVIRONMENT) for name in tops)
    problem, sources = problem_for(context, Inputs(asked))
    keeps_paddle = PADDLE not in freed
    installed = inventory.for_planning(
        Reporter(), frozenset(freed), set(), keep_paddle=keeps_paddle
    )
    problem = problem._replace(installed=installed).with_policy(explains=frozenset(freed))
    return [LockResult(plan(problem, sources), problem, sources)]


def _answer(name: str, now: LockResult, freed: LockResult) -> Explanation:
    release, via = next(
        package for package in now.plan.packages if slot_of(package.release.name) == name
    )
    version = now.plan.versions[name]
    best = freed.plan.versions.get(name, version)
    hold = _hold_on_paddle(freed) if name == PADDLE else _hold(name, best, freed)
    upgrade = best if best != version else None
    return Explanation(
        now.names, release.name, version, _chain(now.plan, name), via, upgrade, [*hold]
    )


def _chain(answer: Plan, name: str) -> list[Edge]:
    chains: dict[str | None, list[Edge]] = {None: []}
    waiting: list[str | None] = [None, PADDLE]
    for key in waiting:
        for line, parent in answer.edges:
            if (parent and parent.release.name) == key and line.name not in chains:
                chains[line.name] = [*chains.get(key, ()), (line, parent)]
                waiting.append(line.name)
    return chains.get(name, [])


def _hold_on_paddle(locked: LockResult) -> Iterator[Message]:
    """Name the builds that were turned down, and what excludes a newer one that would fit."""
    yield from locked.plan.passed_over
    chosen = locked.plan.build
    problem = locked.problem
    turned_down = {fit.build.key for fit in locked.plan.verdicts if not fit.fits}
    unrestricted = BuildFilter(problem.builds.sources, allow_cpu=not chosen.is_gpu)
    newer = (
        fit.build
        for fit in BuildReader(locked.sources).verdicts(problem._replace(builds=unrestricted))
        if fit.fits and fit.build.key not in turned_down
        if fit.build.is_gpu == chosen.is_gpu and fit.build.release > chosen.release
    )
    if newest := next(newer, None):
        cause = _what_excludes(newest, problem)
        yield Message(
            "hold.below", name="Paddle", chosen=chosen.release, newest=newest.release, cause=cause
        )


def _what_excludes(build: Build, problem: Problem) -> Message:
    allowed = problem.builds
    for line in _users_lines(problem, PROJECTS):
        if line.requirement.url or line.hashes or not build.satisfies(line.requirement.specifier):
            return _asked_for(line)
    if not build.satisfies(allowed.paddle):
        return Message("why.flag", specifier=allowed.paddle)
    if not any(allowed.filter([build])):
        return Message("why.cuda", cuda=allowed.cuda or ", ".join(allowed.channels))
    return Message("hold.as-of", day=problem.as_of) if problem.as_of else Message("hold.agrees")


def _hold(name: str, version: Version, locked: LockResult) -> Iterator[Message]:
    warnings = (warning for warning in locked.plan.warnings if isinstance(warning, HeldBack))
    release = next((release for release in locked.plan.releases if release.name == name), None)
    if holds := [warning for warning in warnings if warning.fields["name"] == name]:
        yield from reversed(holds)  # The GPU's comes last, and rules out the nearest release.
    elif release and release.direct:
        yield Message("why.by-address", url=release.links[0].url)
    elif release:
        with open_index(locked.problem._replace(requirements=()), locked.sources) as catalog:
            file = catalog.index.newest_file(name)
        if file and public(version_of(file)) > version:
            yield _why_never_offered(name, file, locked.problem)


def _why_never_offered(name: str, file: Link, problem: Problem) -> Message:
    """Say why the catalog has kept the newest release from the resolver."""
    newest = version_of(file)
    if hashed := next((line for line in _users_lines(problem, [name]) if line.hashes), None):
        return _asked_for(hashed)
    if problem.cutoff and file.uploaded and parse_time(file.uploaded) >= problem.cutoff:
        return Message("why.cutoff", newest=newest, day=problem.cutoff.date())
    if not allows_python(file.requires_python, markers(problem.target)["python_full_version"]):
        return Message("why.other-python", newest=newest, specifier=file.requires_python)
    return Message("why.no-file", newest=newest, platform=problem.target.platform)


def _users_lines(problem: Problem, names: Collection[str]) -> Iterator[UserRequirement]:
    lines = (*problem.overrides, *problem.requirements, *problem.constraints)
    environment = markers(problem.target)
    return (line for line in lines if line.name in names and applies(line.requirement, environment))


def _asked_for(line: UserRequirement) -> Message:
    clause = Message("clash.asked", requirement=line.requirement, origin=line.origin)
    return Message("word.sentence", clause=clause)

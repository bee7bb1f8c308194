"""What would help when there is no plan. Each change is tried before it is suggested."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain, combinations, islice
from time import monotonic
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit._util import facts
from paddle_fit.errors import PaddleFitError
from paddle_fit.machine import drivers
from paddle_fit.machine.describe import assumed_system
from paddle_fit.messages import Message
from paddle_fit.model.build import PADDLE_SOURCE, PROJECTS, PYPI_SOURCE, Build, Evidence, release_of
from paddle_fit.model.dependency import PADDLE, Clash, Dependency, pins_exactly
from paddle_fit.model.fit import Fault, Fit
from paddle_fit.model.inputs import UserRequirement
from paddle_fit.model.plan import MissingExtra, Plan
from paddle_fit.model.problem import DEFAULT_SOURCES, BuildFilter, Problem
from paddle_fit.model.target import Driver, Group, Python, Target
from paddle_fit.model.timeline import series_distance, series_of
from paddle_fit.model.versions import dotted
from paddle_fit.resolver import rules
from paddle_fit.resolver.backtracking import find_pins
from paddle_fit.resolver.catalog import BuildCatalog, Catalog, OfflineCatalog
from paddle_fit.resolver.conflicts import nearest_versions
from paddle_fit.resolver.installed_stack import THE_ENVIRONMENT
from paddle_fit.resolver.provider import Provider
from paddle_fit.resolver.refinements import major_upgrade_warning, refine
from paddle_fit.resolver.solver import Failure, choose
from paddle_fit.stack import TORCH, TORCH_FAMILY, versions_named_in

OpenCatalog = Callable[[Problem], AbstractContextManager[Catalog]]
_SECONDS_FOR_CONFLICTS = 60
"""After this time no more changes to conflicting requirements are tried."""
_MAX_BACKTRACKS = 200
_MOST_TRIALS = 4
"""For each kind of change."""
_MOST_PAIRS = 40
_CURED_BY_COMPILING = {Fault.ARCH, Fault.EVIDENCE, Fault.AVX}
_ON_ANY_SYSTEM = {Fault.ARCH, Fault.EVIDENCE, Fault.CODE, Fault.DEFECT}
"""The faults that no other driver, Python or distribution mends."""


class MachineChange(Message):
    """A suggestion of another driver, Python or system."""


class Trials:
    """Solves changed versions of the problem that failed."""

    def __init__(
        self, failure: Failure, builds: BuildCatalog, catalog: Catalog, open_catalog: OpenCatalog
    ) -> None:
        self.failure = failure
        self._builds = builds
        self.catalog = catalog
        self._open_catalog = open_catalog
        self._deadline = monotonic() + _SECONDS_FOR_CONFLICTS

    def solve(self, problem: Problem, catalog: Catalog | None = None) -> Plan | None:
        if self.failure.clash and monotonic() > self._deadline:
            return None
        if self.failure.is_of_installed_paddle:
            verdicts = [fit._replace(reasons=()) for fit in self.failure.verdicts]
        else:
            verdicts = self._builds.known_verdicts(problem)
        with suppress(PaddleFitError):
            plan = choose(problem, verdicts, catalog or self.catalog, _MAX_BACKTRACKS)
            if isinstance(plan, Plan) and not _loses_its_cuda_extra(plan):
                return plan
        return None

    def fitting(self, problem: Problem) -> list[Fit]:
        return [fit for fit in self._builds.known_verdicts(problem) if fit.fits]

    def solve_with_new_catalog(self, problem: Problem) -> Plan | None:
        """Solve a problem that needs other files, or another index."""
        with self._open_catalog(problem) as catalog:
            return self.solve(problem, catalog)

    def solve_without_paddle(self, problem: Problem) -> dict[str, Version]:
        with suppress(PaddleFitError):
            pins = find_pins(Provider(problem, (), self.catalog), _MAX_BACKTRACKS)
            if not isinstance(pins, Clash):
                releases = (pin.release for pin in pins.values() if pin.release.exists)
                return {release.name: release.version for release in releases}
        return {}

    def best_build(self, **changes: Any) -> Build | None:
        """Return the build that would win with these fields of the problem changed."""
        problem = self.failure.problem._replace(**changes)
        # Without a conflict only Paddle is in question, and the index answers for one Python.
        offline = None if self.failure.clash else OfflineCatalog(problem.target, knows_torch=False)
        if not (plan := self.solve(problem, offline)):
            return None
        # Whoever follows the suggestion is steered around known defects too.
        best = refine(problem, plan, lambda tighter: self.solve(tighter, offline) or self.failure)
        return best.build if isinstance(best, Plan) else None


def _loses_its_cuda_extra(plan: Plan) -> bool:
    """Whether it resolves only by losing an extra such as ``jax[cuda11]``, and with it the GPU."""
    missing = (warning for warning in plan.warnings if isinstance(warning, MissingExtra))
    return any(re.match(r"cu(da|\d)", warning.fields["extra"]) for warning in missing)


# Changes to the flags and the machines.


def for_flags_and_machines(trials: Trials) -> list[Message]:
    problem, verdicts, clash, _ = trials.failure
    by_build: dict[Build, Message] = {}
    for reached, line in islice(chain(_nearest_paddle(trials), _other_flags(trials)), 2):
        by_build.setdefault(reached, line)
    of_flags = list(by_build.values())
    if clash:
        return of_flags
    suggestions = [
        *_split_the_targets(trials),
        *of_flags,
        *_other_machines(trials),
        *_measure_the_wheels(verdicts, problem.target),
    ]
    with_cpu = problem.builds._replace(allow_cpu=True)
    if not problem.builds.allow_cpu and (build := trials.best_build(builds=with_cpu)):
        suggestions.append(Message("advice.cpu", build=build))
    return [*suggestions, *islice(_compile_it(verdicts, problem.target), 1)]


def _compile_it(verdicts: Sequence[Fit], group: Group) -> Iterator[Message]:
    """Suggest building from source, for a build that lacks only what compiling can give it."""
    archs = sorted({gpu.capability.arch for gpu in group.gpus})
    for fit in verdicts:
        cuda = fit.build.cuda
        can_target = cuda and all(drivers.can_target(cuda, arch) for arch in archs)
        if archs and can_target and fit.faults and fit.faults <= _CURED_BY_COMPILING:
            yield Message("advice.from-source", release=fit.build.release, cuda=cuda, archs=archs)


def _nearest_paddle(trials: Trials) -> Iterator[tuple[Build, Message]]:
    """For a pin on a release that cannot be had, try the others from the nearest."""
    problem = trials.failure.problem
    lines = (*problem.requirements, *problem.constraints)
    pins = [line.requirement.specifier for line in lines if line.name in PROJECTS]
    named = versions_named_in(next(filter(None, (problem.builds.paddle, *pins)), SpecifierSet()))
    if not (wanted := max(named, default=None)) or problem.builds.file:
        return
    unpinned = problem._replace(
        requirements=tuple(line for line in problem.requirements if line.name not in PROJECTS),
        constraints=tuple(line for line in problem.constraints if line.name not in PROJECTS),
    ).with_builds(paddle=SpecifierSet())
    releases = {fit.build.release for fit in trials.fitting(unpinned)}
    if wanted in releases and not trials.failure.verdicts:
        return  # That release is there, but a pin and --paddle rule each other out.
    nearest_first = sorted(
        sorted(releases - {wanted}, reverse=True),
        key=lambda release: (
            series_distance(series_of(release), series_of(wanted)),
            release != release_of(str(wanted)),
        ),
    )
    for release in nearest_first[:_MOST_TRIALS]:
        if plan := trials.solve(unpinned.with_paddle(f"=={release}")):
            line = Message("advice.nearest-paddle", release=release, build=plan.build)
            notes = major_upgrade_warning(wanted, release)
            yield plan.build, Message("word.sentences", each=[line, *notes])
            return


def _wider_filters(allowed: BuildFilter) -> Iterator[tuple[Message, BuildFilter]]:
    if allowed.channels:
        sources = DEFAULT_SOURCES if allowed.sources == (PADDLE_SOURCE,) else allowed.sources
        yield Message("advice.no-channel"), allowed._replace(channels=(), sources=sources)
    if allowed.cuda:
        yield Message("advice.no-cuda"), allowed._replace(cuda=None)
    if allowed.paddle:
        yield Message("advice.any-release"), allowed._replace(paddle=SpecifierSet())
    if allowed.min_evidence > Evidence.INFERRED:
        yield Message("advice.any-evidence"), allowed._replace(min_evidence=Evidence.INFERRED)
    for source in (PADDLE_SOURCE, PYPI_SOURCE):
        if source not in allowed.sources:
            more = allowed._replace(sources=(*allowed.sources, source))
            yield Message("advice.add-source", source=source), more
    if allowed.program:
        yield Message("advice.without-code"), allowed._replace(program=None)
    if not allowed.pre:
        yield Message("advice.pre"), allowed._replace(pre=True)


def _other_flags(trials: Trials) -> Iterator[tuple[Build, Message]]:
    allowed = trials.failure.problem.builds
    if allowed.file:
        return
    asked = max((fit.build.release for fit in trials.failure.verdicts), default=None)
    for change, wider in _wider_filters(allowed):
        if build := trials.best_build(builds=wider):
            line = Message("advice.flags", change=change, build=build)
            notes = [] if allowed.program else list(major_upgrade_warning(asked, build.release))
            yield build, Message("word.sentences", each=[line, *notes]) if notes else line


class _TargetChange(NamedTuple):
    label: Message
    fields: dict[str, Any]
    """The fields of a target that it replaces."""


def _other_drivers(group: Group, verdicts: Sequence[Fit]) -> list[_TargetChange]:
    numbering = drivers.numbering(group[0])
    too_new = [fit.build.cuda for fit in verdicts if Fault.DRIVER in fit.faults]
    floors = {drivers.lowest_driver(cuda, numbering) for cuda in too_new if cuda}
    return [
        _TargetChange(Message("rule.driver-from", version=floor), {"driver": Driver(floor)})
        for floor in sorted(filter(None, floors))
    ]


def _other_pythons(group: Group, verdicts: Sequence[Fit]) -> list[_TargetChange]:
    """List Pythons to try: the nearest first, then the newer. From Python 2, the newest first."""
    now = group.python.version
    tags = {file.tag.partition("-")[0] for fit in verdicts for file in fit.build.files}
    minors = [int(tag[3:]) for tag in tags if tag.startswith("cp3") and tag[3:].isdigit()]
    minors.sort(key=lambda minor: (abs(minor - now[1]) if now.major == 3 else 0, -minor))
    pythons = [Python.usual(dotted(f"3.{minor}"), group.platform) for minor in minors]
    return [
        _TargetChange(Message("advice.python", version=python.version), {"python": python})
        for python in pythons
    ]


def _other_systems(group: Group, verdicts: Sequence[Fit]) -> list[_TargetChange]:
    if not any(Fault.SYSTEM in fit.faults for fit in verdicts):
        return []
    return [
        _TargetChange(
            Message("advice.system", glibc=row["glibc"], example=row["source"]),
            {"system": assumed_system(group.platform, dotted(row["glibc"]))},
        )
        for row in reversed(facts.load("distributions.json")["rows"])
    ]


def _other_machines(trials: Trials) -> list[Message]:
    """Suggest the smallest change of each kind that helps, or else the smallest pair."""
    problem, verdicts, _, _ = trials.failure
    group = problem.target
    curable = [fit.build for fit in verdicts if not fit.faults & _ON_ANY_SYSTEM]
    kinds = [kind(group, verdicts) for kind in (_other_drivers, _other_pythons, _other_systems)]

    def first_that_helps(options: Iterable[Sequence[_TargetChange]]) -> Iterator[Message]:
        for changes in options:
            fields = {name: value for change in changes for name, value in change.fields.items()}
            changed = group.replacing(**fields)
            # Most changes help no build, and these few are far quicker to judge than all.
            may_help = any(fit.fits for fit in rules.verdicts(curable, changed, problem.builds))
            if may_help and (build := trials.best_build(target=changed)):
                labels = [change.label for change in changes]
                yield MachineChange("advice.machine", changes=labels, build=build)
                return

    singles = [line for kind in kinds for line in first_that_helps([change] for change in kind)]
    if singles:
        return singles
    position = {change.label: at for kind in kinds for at, change in enumerate(kind)}
    pairs = [[a, b] for one, other in combinations(kinds, 2) for a in one for b in other]
    pairs.sort(key=lambda pair: sum(position[change.label] for change in pair))
    return list(first_that_helps(pairs[:_MOST_PAIRS]))


def _split_the_targets(trials: Trials) -> list[Message]:
    """Name two machines or GPUs that cannot share a build, and group them so that each can."""

    def build_for(*targets: Target) -> Build | None:
        return trials.best_build(target=Group(targets))

    group = trials.failure.problem.target
    members = list(group)
    if len(members) == 1:
        members = [
            group[0]._replace(gpus=(gpu,), label=gpu.name or str(gpu.capability))
            for gpu in group.gpus
        ]
    if len(members) < 2:
        return []
    if hopeless := [member.label for member in members if not build_for(member)]:
        return (
            [Message("advice.hopeless", members=hopeless)] if len(hopeless) < len(members) else []
        )
    parts: list[list[Target]] = []
    for member in members:
        if part := next((part for part in parts if build_for(*part, member)), None):
            part.append(member)
        else:
            parts.append([member])
    if len(parts) == 1:
        return []
    apart = next((pair for pair in combinations(members, 2) if not build_for(*pair)), members)
    return [
        Message("advice.split", members=[member.label for member in apart]),
        *(
            Message(
                "advice.part", members=[member.label for member in part], build=build_for(*part)
            )
            for part in parts
        ),
    ]


def _measure_the_wheels(verdicts: Sequence[Fit], group: Group) -> Iterator[Message]:
    unknown = (fit for fit in verdicts if not fit.build.coverage.evidence)
    if any([reason.fault for reason in fit.reasons] == [Fault.EVIDENCE] for fit in unknown):
        yield Message("advice.measure-unknown")
    doubtful = (
        fit
        for fit in verdicts
        if fit.faults == {Fault.ARCH}
        and fit.build.coverage.evidence is Evidence.INFERRED
        and fit.build.cuda
        and all(drivers.can_target(fit.build.cuda, gpu.capability.arch) for gpu in group.gpus)
    )
    if fit := next(doubtful, None):
        build = fit.build
        yield Message(
            "advice.measure-inferred",
            build=build,
            version=build.version,
            cuda=build.cuda,
            platform=build.platform,
            url=fit.wheel.url,
        )


# Changes to requirements that conflict.


def for_unlisted_pins(clash: Clash, trials: Trials) -> Iterator[Message]:
    """Name the nearest release. A trial would take as long as the user's own next command."""
    # With hashes, the catalog lists only those files.
    hashed = (line.name for line in trials.failure.problem.requirements if line.hashes)
    apart = {PADDLE, *TORCH_FAMILY, *hashed}
    catalog = trials.catalog
    for pin in clash.suspects:
        if pins_exactly(pin.specifier) and pin.name not in apart:
            listed = [
                release.version
                for release in catalog.releases(pin.name, SpecifierSet())
                if release.exists
            ]
            if listed and not any(pin.specifier.filter(listed, prereleases=True)):
                nearest = nearest_versions(listed, pin.specifier)[-1]
                yield Message("advice.nearest-release", name=pin.name, version=nearest)


def for_conflict(clash: Clash, trials: Trials) -> Iterator[Message]:
    for kind in (
        _name_what_is_installed,
        _loosen_the_policy,
        _drop_a_bound,
        _take_an_older_cuda,
        _update_the_driver,
        _take_an_older_python,
        _split_the_environment,
        _override,
    ):
        yield from kind(clash, trials.failure.problem, trials)
    # These are not tried: releases that old often come only as source, which is slow to build.
    for release in clash.too_old:
        yield Message("advice.take-the-old", name=release.name, version=release.version)


def _outcome(plan: Plan, *names: str) -> Message:
    shown = (release for release in plan.releases if release.name in (*names, TORCH))
    versions = [f"{release.name} {release.version}" for release in shown if release.exists]
    return Message("advice.outcome", each=[*versions, plan.build])


def _suspect_names(clash: Clash) -> list[str]:
    return list(dict.fromkeys(line.name for line in clash.suspects))


def _in_an_empty_environment(problem: Problem) -> Problem:
    return problem._replace(installed=None, implied_constraints=())


def _name_what_is_installed(clash: Clash, problem: Problem, trials: Trials) -> Iterator[Message]:
    """Suggest naming an installed framework, which may change only if the user names it."""

    def owner(line: Dependency) -> str:
        return line.name if line.origin == THE_ENVIRONMENT else line.origin.partition(" ")[0]

    implied = problem.implied_constraints
    in_the_way = {owner(line) for line in clash.suspects if line in implied}
    if not in_the_way:
        return
    frameworks = {line.name for line in implied if line.exactly} | in_the_way
    for names in dict.fromkeys((tuple(sorted(in_the_way)), tuple(sorted(frameworks)))):
        named = (UserRequirement(Requirement(name), THE_ENVIRONMENT) for name in names)
        others = (line for line in implied if line.name not in names and owner(line) not in names)
        freed = problem._replace(
            requirements=(*problem.requirements, *named), implied_constraints=tuple(others)
        )
        if plan := trials.solve(freed):
            yield Message("advice.name-it", names=names, outcome=_outcome(plan, *names))
            return


def _loosen_the_policy(clash: Clash, problem: Problem, trials: Trials) -> Iterator[Message]:
    relaxed = problem.with_policy(strict_pins=False)
    if problem.policy.strict_pins and (plan := trials.solve(relaxed)):
        yield Message("advice.not-strict", outcome=_outcome(plan, *_suspect_names(clash)))
    if problem.policy.torch_backend in (None, "auto"):
        return
    if plan := trials.solve_with_new_catalog(problem.with_policy(torch_backend="auto")):
        yield Message("advice.any-backend", outcome=_outcome(plan))


def _drop_a_bound(clash: Clash, problem: Problem, trials: Trials) -> Iterator[Message]:
    def without(bound: Dependency, lines: Iterable[UserRequirement]) -> tuple[UserRequirement, ...]:
        return tuple(
            _unbounded(line) if (line.name, line.origin) == (bound.name, bound.origin) else line
            for line in lines
        )

    bounds = {
        (line.name, line.origin): line
        for line in clash.suspects
        if (line.specifier or line.url)
        and line.name != PADDLE
        and line not in problem.implied_constraints
    }
    for bound in islice(bounds.values(), _MOST_TRIALS):
        loosened = problem._replace(
            requirements=without(bound, problem.requirements),
            constraints=without(bound, problem.constraints),
        )
        if plan := trials.solve(loosened):
            outcome = _outcome(plan, bound.name)
            yield Message(
                "advice.unbounded", requirement=bound.text, origin=bound.origin, outcome=outcome
            )


def _unbounded(line: UserRequirement) -> UserRequirement:
    extras = f"[{','.join(line.requirement.extras)}]" if line.requirement.extras else ""
    return UserRequirement(Requirement(line.name + extras), line.origin)


def _take_an_older_cuda(clash: Clash, problem: Problem, trials: Trials) -> Iterator[Message]:
    """Try ``cupy-cuda12x`` for ``cupy-cuda13x``, and ``jax[cuda12]`` for ``jax[cuda13]``."""
    if not clash.misfits:
        return
    for line in problem.requirements:
        extras = ",".join(sorted(line.requirement.extras))
        text = f"{line.name}[{extras}]" if extras else line.name
        cuda = re.search(r"(?<=[-\[,])cu(?:da)?(1\d)(?!\d)", text)
        if not cuda or line.name not in _suspect_names(clash):
            continue
        text = f"{text[: cuda.start(1)]}{int(cuda[1]) - 1}{text[cuda.end(1) :]}"
        older = UserRequirement(Requirement(text), line.origin)
        requirements = tuple(older if other is line else other for other in problem.requirements)
        if plan := trials.solve(problem._replace(requirements=requirements)):
            outcome = _outcome(plan, older.name)
            yield Message("advice.in-its-place", requirement=text, outcome=outcome)


def _update_the_driver(clash: Clash, problem: Problem, trials: Trials) -> Iterator[Message]:
    if not any(fault is Fault.DRIVER for _, fault in clash.misfits):
        return
    numbering = drivers.numbering(problem.target[0])
    for row in facts.load("cuda.json")["minor_compatibility"]:
        driver = Driver(dotted(row[numbering]))
        updated = Group(
            target
            if drivers.support(target.driver, dotted(str(row["major"])), numbering)
            else target._replace(driver=driver)
            for target in problem.target
        )
        if updated != problem.target and (plan := trials.solve(problem._replace(target=updated))):
            outcome = _outcome(plan, *_suspect_names(clash))
            yield Message("advice.newer-driver", version=driver.version, outcome=outcome)
            return


def _take_an_older_python(clash: Clash, problem: Problem, trials: Trials) -> Iterator[Message]:
    """Suggest an older Python, since the releases for an old driver or GPU may predate this one."""
    if not clash.misfits or clash.too_old:
        return
    group = problem.target
    previous = group.python.version[1] - 1
    for minor in range(previous, previous - _MOST_TRIALS, -1):
        python = Python.usual(dotted(f"3.{minor}"), group.platform)
        older = _in_an_empty_environment(problem)._replace(target=group.replacing(python=python))
        if plan := trials.solve_with_new_catalog(older):
            outcome = _outcome(plan, *_suspect_names(clash))
            yield Message("advice.older-python", version=python.version, outcome=outcome)
            return


def _split_the_environment(clash: Clash, problem: Problem, trials: Trials) -> Iterator[Message]:
    asked = {line.name for line in problem.requirements} - set(PROJECTS)
    for name in [name for name in _suspect_names(clash) if name in asked][:_MOST_TRIALS]:
        own = tuple(line for line in problem.requirements if line.name == name)
        rest = tuple(line for line in problem.requirements if line.name != name)
        alone = _in_an_empty_environment(problem)._replace(requirements=own, overrides=())
        versions = trials.solve_without_paddle(alone)
        if versions and (plan := trials.solve(problem._replace(requirements=rest))):
            shown = (package for package in dict.fromkeys((name, TORCH)) if package in versions)
            pins = [f"{package}=={versions[package]}" for package in shown]
            yield Message("advice.apart", name=name, pins=pins, build=plan.build)
            return


def _override(clash: Clash, problem: Problem, trials: Trials) -> Iterator[Message]:
    def plan_with(text: str) -> Plan | None:
        override = UserRequirement(Requirement(text), "--override")
        return trials.solve(problem._replace(overrides=(*problem.overrides, override)))

    if clash.misfits:
        release, _ = clash.misfits[0]
        text = f"{release.name}=={release.version}"
        plan = plan_with(text) if release.name == TORCH else None
        # What was compiled for another torch would not work on the CPU either.
        if plan and all(departure.declared.name != TORCH for departure in plan.departures):
            yield Message("advice.on-the-cpu", requirement=text)
        return
    if any(line.why for line in clash.disputed):
        return  # To override what no metadata declares is a known way to break.
    contested = {line.name for line in clash.disputed} - {PADDLE}
    lines = (*clash.suspects, *clash.disputed)
    bounds = [line for line in lines if line.name in contested and line.specifier]
    for line in bounds[:_MOST_TRIALS]:
        text = f"{line.name}{line.pinned or line.specifier}"
        if plan := plan_with(text):
            yield Message("advice.override", requirement=text, outcome=_outcome(plan, line.name))
            return

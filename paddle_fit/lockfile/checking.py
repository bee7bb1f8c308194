"""Whether locks still match their inputs and fit their targets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from paddle_fit._util.files import read_text
from paddle_fit._util.user_files import is_intact, unstamped
from paddle_fit.errors import NothingFits
from paddle_fit.lockfile import targets
from paddle_fit.lockfile.earlier import (
    beyond_the_lock,
    on_the_locks_device,
    read_complete_lock,
    require_within_the_lock,
    with_policy_of_lock,
)
from paddle_fit.lockfile.reading import pinned_versions, read_lock, read_record
from paddle_fit.lockfile.record import (
    context_of_lock,
    options_for_pins,
    places_of,
    recipe_as_json,
    recipe_of_lock,
    remembered_targets,
)
from paddle_fit.lockfile.saved import changes_since_saved, saved_record
from paddle_fit.lockfile.targets import Fleet, ProjectLock, as_one_fleet, fleets_of
from paddle_fit.messages import Message, Words
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE, applies
from paddle_fit.model.events import Reporter
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.options import MACHINE_FIELDS, InputNames, Options, Recipe
from paddle_fit.model.plan import Plan, versions_by_name
from paddle_fit.model.target import Group, markers
from paddle_fit.model.urls import as_url, local_path
from paddle_fit.net.download import sha256_of
from paddle_fit.net.pipconfig import PYPI
from paddle_fit.planning.context import Context
from paddle_fit.planning.planner import plan
from paddle_fit.planning.problems import apply_project_python, problem_for, read_inputs
from paddle_fit.resolver.solver import missing_gpu_error

if TYPE_CHECKING:
    from paddle_fit.project.table import Project


class LockCheck(NamedTuple):
    paths: Sequence[Path]
    problems: list[Words]


def check_locks(
    project: Project | None, given: Recipe, path: Path | None, reporter: Reporter
) -> LockCheck:
    """Check the lock at ``path`` or in the usual place, or all of a project's."""
    names, options = given
    if project and project.targets and not options.names_the_gpus:
        return _check_targets(project, given, targets.base_path(project, path), reporter)
    path = path or targets.base_path(project, None)
    if project and (name := project.target_named_in(options)) and not path.exists():
        path = targets.path_for(path, name)
    if not path.exists():
        return LockCheck([path], [Message("lock.absent", path=path)])
    recipe = recipe_of_lock(given, project, path, Reporter(), strict=False)
    context = apply_project_python(context_of_lock(given, recipe, path, reporter), recipe.names)
    changed = _changed_settings(path, recipe, options) if project and not any(names) else []
    return LockCheck([path], changed or _problems_of(path, context, recipe.names))


def require_current(
    project: Project | None, path: Path, target: str | None, options: Options
) -> None:
    """Refuse a lock that no longer matches its inputs: for one target, or else for all."""
    given = Recipe(InputNames(), source_options(options) if remembered_targets(path) else options)
    if project and project.targets:
        base = targets.base_path(project, path)
        problems = _check_targets(project, given, base, Reporter(), only=target).problems
    else:
        problems = check_locks(project, given, path, Reporter()).problems
    if problems:
        renew = Message("run.save-again" if saved_record(path) else "lock.renew")
        advice = [renew, Message("lock.use-as-it-is", path=path)]
        raise NothingFits(Message("lock.stale", path=path), problems, advice)


def source_options(options: Options) -> Options:
    """Return only the options that say where things are looked up."""
    return Options(
        source=options.source,
        index_url=options.index_url,
        matrix=options.matrix,
        offline=options.offline,
        conda_channel=options.conda_channel,
    )


def plan_of_lock(path: Path, context: Context) -> Plan:
    """Return what ``install --lock`` puts in an empty environment. Raises ``NothingFits``."""
    context = context._replace(options=options_for_pins(context.options, path))
    pins = read_complete_lock(path, context)
    inputs = pins._replace(overrides=read_inputs(context, InputNames()).overrides)
    problem, sources = problem_for(context, inputs)
    answer = plan(with_policy_of_lock(problem, pins, path), sources)
    require_within_the_lock(answer, pins)
    return answer


def _check_targets(
    project: Project, given: Recipe, base: Path, reporter: Reporter, only: str | None = None
) -> LockCheck:
    """Check all of a project's locks, or just that of the target ``only`` if it has one."""
    locks = targets.locks_at(base)
    fleets = fleets_of(project, given, locks, reporter)

    def fleets_in(lock: ProjectLock) -> list[Fleet]:
        return [fleet for fleet in fleets if fleet.names[0] in lock.names]

    for lock in locks:
        if only in lock.names:
            own = fleets_in(lock)
            return LockCheck([lock.path], _problems_for_fleets(lock.path, own, given.options))
    locked = {name for lock in locks for name in lock.names}
    problems: list[Words] = [
        Message("project.no-lock-for", name=name) for name in project.targets if name not in locked
    ]
    in_use = []
    for lock in locks:
        gone = [name for name in lock.names if name not in project.targets]
        problems += [Message("project.stale-lock", path=lock.path, name=name) for name in gone]
        if own := fleets_in(lock):
            problems += _problems_for_fleets(lock.path, own, given.options)
            in_use.append((lock, own[0].context))
    return LockCheck([lock.path for lock in locks], problems or list(_disagreements(in_use)))


def _problems_for_fleets(path: Path, fleets: Sequence[Fleet], given: Options) -> list[Words]:
    remembered = remembered_targets(path)
    for fleet in fleets:
        before = [target for target in remembered if target.label in fleet.names]
        now = fleet.context.group
        if list(map(str, before)) != list(map(str, now)):
            return [Message("project.target-changed", path=path, before=before, now=now)]
    together = as_one_fleet(fleets)
    return [
        Message("project.in-lock", path=path, problem=problem)
        for _, recipe, context in ([together] if together else fleets)
        for problem in _changed_settings(path, recipe, given)
        or _problems_of(path, context, recipe.names)
    ]


def _problems_of(path: Path, context: Context, names: InputNames) -> list[Words]:
    """Check that a lock has what the inputs need, and no more, and that it fits the machines."""
    context = context._replace(options=options_for_pins(context.options, path, reads_inputs=True))
    pins = read_complete_lock(path, context)
    if changes := changes_since_saved(path, context):
        return changes
    inputs = read_inputs(context, names)
    obvious: list[Words] = [
        *_moved_folders(pins, inputs),
        *_changed_places(path, inputs),
        *_outgrown_pins(pins, inputs, context.group),
        *_other_hashes(pins, inputs, context.group),
    ]
    if obvious:
        return obvious
    as_constraints = (pin._replace(origin=path.name) for pin in pins.requirements)
    inputs = inputs._replace(
        constraints=(*inputs.constraints, *as_constraints),
        options=(*inputs.options, *pins.options),
        links=pins.links,
    )
    problem, sources = problem_for(context, inputs)
    problem = on_the_locks_device(problem, path)
    if error := missing_gpu_error(problem):
        raise error
    try:
        answer = plan(problem, sources)
    except NothingFits as refusal:
        locked_for = remembered_targets(path)
        python = context.group.python
        if locked_for and locked_for.python.abi != python.abi:
            return [Message("lock.for-another-python", locked=locked_for.python, python=python)]
        return [*_edits(path), refusal.cause, *refusal.reasons]
    needed = {release.name for release in answer.releases}
    # NVIDIA's wheels do no harm on a machine that has the libraries already.
    unused = [
        Message("lock.unused", name=pin.name)
        for pin in pins.requirements
        if pin.name not in needed and not pin.name.startswith("nvidia-")
    ]
    return [*beyond_the_lock(answer, pins), *unused, *_edits(path)]


def _folders_of_wheels(inputs: Inputs) -> set[Path]:
    urls = (as_url(place) for option, place in inputs.options if option == "--find-links")
    return {local_path(url) for url in urls if url.startswith("file:")}


def _moved_folders(pins: Inputs, inputs: Inputs) -> Iterator[Message]:
    """Name those of another checkout. As in pip, one that the inputs name may be absent."""
    for folder in sorted(_folders_of_wheels(pins) - _folders_of_wheels(inputs)):
        if not folder.exists():
            yield Message("lock.folder-is-gone", path=folder)


def _edits(path: Path) -> Iterator[Message]:
    """Report an edit, which may have removed hashes or added a line that nobody has checked."""
    text = read_text(path, Message("lockfile.the-lock"))
    if unstamped(text) != text and not is_intact(text):
        yield Message("lock.edited")


def _other_hashes(pins: Inputs, inputs: Inputs, group: Group) -> Iterator[Message]:
    """Name the pins whose hashes differ from an input's ``--hash``, or from its local file's."""
    locked = {pin.name: pin.hashes for pin in pins.requirements if pin.hashes}
    for line in (*inputs.requirements, *inputs.constraints):
        if line.name in locked and applies(line.requirement, markers(group)):
            url = line.requirement.url or ""
            hashes = line.demanded_hashes
            if url.startswith("file:") and local_path(url).is_file():
                hashes = frozenset([sha256_of(local_path(url))])
            if hashes and hashes.isdisjoint(locked[line.name]):
                yield Message("lock.other-hash", name=line.name, origin=line.origin)


def _changed_settings(path: Path, recipe: Recipe, given: Options) -> list[Words]:
    """Name the project's settings that have changed, which would cause any other problem."""
    before = read_record(path).get("flags")
    now = recipe_as_json(recipe)["flags"]
    # A flag of this very command, such as CI's mirror, is no change to the project.
    return [
        Message("project.setting-changed", key=key.replace("_", "-"))
        for key in Options._fields
        if key not in (*MACHINE_FIELDS, "python") and not getattr(given, key)
        if before and before.get(key) != now.get(key)
    ]


def _changed_places(path: Path, inputs: Inputs) -> Iterator[Message]:
    record = read_record(path)
    if record.get("places") is None:
        return
    # An export for Poetry lists the index that was in force anyway.
    usual = f"--index-url {record['flags'].get('index_url', PYPI).rstrip('/')}"
    before = [place for place in record["places"] if place != usual]
    now = [place for place in places_of(inputs) if place != usual]
    yield from (Message("lock.new-place", place=place) for place in now if place not in before)
    yield from (Message("lock.old-place", place=place) for place in before if place not in now)


def _outgrown_pins(pins: Inputs, inputs: Inputs, group: Group) -> Iterator[Message]:
    """Name the pins that a requirement now forbids, more plainly than a conflict would."""
    locked = pinned_versions(pins)
    exempt = {*PROJECTS, *(override.name for override in inputs.overrides)}
    for line in (*inputs.requirements, *inputs.constraints):
        version = locked.get(line.name)
        specifier = line.requirement.specifier
        is_binding = line.name not in exempt and applies(line.requirement, markers(group))
        if version and is_binding and not specifier.contains(version, prereleases=True):
            wanted = f"{line.name}{specifier}"
            yield Message("lock.outgrown", wanted=wanted, origin=line.origin, version=version)


def _disagreements(locks: Sequence[tuple[ProjectLock, Context]]) -> Iterator[Message]:
    """Name the versions that differ, but did not when the locks were made together."""
    versions = [
        read_lock(lock.path, context.http, context.group.oldest).releases for lock, context in locks
    ]
    for name, found in versions_by_name(versions).items():
        holders = [(lock, own[name]) for (lock, _), own in zip(locks, versions) if name in own]
        if len(found) > 1 and not all(name in lock.differences for lock, _ in holders):
            places = [
                Message("project.version-on", version=version, names=lock.names)
                for lock, version in holders
            ]
            shown = "paddle" if name == PADDLE else name
            yield Message("project.locks-disagree", name=shown, versions=places)

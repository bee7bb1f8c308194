"""``lock``: the requirements, pinned and hashed, for one machine or for a project's targets."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from paddle_fit._util.user_files import UserFile, save
from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.lockfile.contents import LockOutput, command_line, lock_text
from paddle_fit.lockfile.earlier import (
    PinChange,
    changes_since,
    is_a_readable_lock,
    keeping_pins,
    lock_file_at,
    require_not_an_input,
    warn_of_lost_pins,
    with_earlier_snapshot,
)
from paddle_fit.lockfile.reading import read_record
from paddle_fit.lockfile.record import context_of_lock, recipe_of_lock, recorded
from paddle_fit.lockfile.saved import carried_record, credited_to_run
from paddle_fit.lockfile.targets import (
    EarlierVersions,
    Fleet,
    FleetPlan,
    ProjectLock,
    base_path,
    fleets_of,
    locks_at,
    path_for,
    plan_fleets,
    project_record,
    remembered_flags,
)
from paddle_fit.lockfile.writing import LOCK_NAME, is_pylock
from paddle_fit.messages import Message
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import InputNames, Options, Recipe, Upgrades
from paddle_fit.model.pip_command import flags_added
from paddle_fit.model.plan import Plan, differences, versions_by_name
from paddle_fit.model.problem import Problem
from paddle_fit.planning.context import current_project
from paddle_fit.planning.planner import plan
from paddle_fit.planning.problems import apply_project_python, problem_for, read_inputs
from paddle_fit.planning.sources import Sources
from paddle_fit.project.requirements import COMMAND_LINE

if TYPE_CHECKING:
    from paddle_fit.project.table import Project


class Settings(NamedTuple):
    output: Path | None = None
    """None for the usual place."""
    writes: bool = True
    no_hashes: bool = False
    upgrade: bool = False
    upgrade_package: Sequence[str] = ()
    force: bool = False
    dry_run: bool = False
    """Start from the locks that are there, and leave them as they are."""

    @property
    def upgrades(self) -> Upgrades:
        return Upgrades(self.upgrade, self.upgrade_package)

    @property
    def may_replace_anything(self) -> bool:
        return self.force or self.dry_run or not self.writes


class LockResult(NamedTuple):
    plan: Plan
    problem: Problem
    sources: Sources
    text: str = ""
    path: Path | None = None
    changes: Sequence[PinChange] = ()
    is_new: bool = True
    """Whether there was no lock before."""
    names: Sequence[str] = ()
    """The project's targets that it is for."""


def lock(
    options: Options, reporter: Reporter, names: InputNames, settings: Settings
) -> list[LockResult]:
    given = Recipe(names, options)
    project = current_project(reporter)
    if not project:
        given = given._replace(names=_with_this_folder(names, settings, reporter))
        return [_lock_one_machine(given, None, reporter, settings)]
    if settings.writes:
        _require_the_projects_inputs(project, given, settings)
    settings = settings._replace(no_hashes=settings.no_hashes or project.has_no_hashes)
    if project.targets and not options.names_the_gpus:
        locked = _lock_targets(project, given, reporter, settings)
    else:
        project.target_named_in(options)  # A mistyped name is the first thing to hear of.
        output = _output_beside_the_targets(project, reporter, settings)
        locked = [_lock_one_machine(given, project, reporter, settings._replace(output=output))]
    if not settings.dry_run:
        _warn_of_a_stale_export(locked, reporter)
    return locked


def _with_this_folder(names: InputNames, settings: Settings, reporter: Reporter) -> InputNames:
    """Take the folder's requirements for a first lock that names none, and in place of ``.``."""
    is_first = not (settings.writes and (settings.output or Path(LOCK_NAME)).exists())
    is_bare = is_first and not (names.arguments or names.files)
    own = [text for text in names.arguments if re.fullmatch(r"(-e )?\./?(\[.*\])?", text)]
    if not (is_bare or own):
        return names
    from paddle_fit.project.declarations import declaration_in, project_file_in

    if is_bare and (file := declaration_in(Path()) or project_file_in(Path())):
        reporter.notice(Message("run.declared-in", files=[file]))
        return names._replace(files=[str(file)])
    # pip checks the hashes of all packages or of none, and a folder has none.
    is_hashed = not (settings.no_hashes or is_pylock(settings.output))
    if not (own and is_hashed and (file := project_file_in(Path()))):
        return names
    reporter.notice(Message("lock.without-the-project"))
    return names._replace(
        arguments=[text for text in names.arguments if text not in own],
        files=[*names.files, str(file)],
        extras=[*names.extras, *re.findall(r"\w[\w.-]*", own[0].partition("[")[2])],
    )


def _lock_one_machine(
    given: Recipe, project: Project | None, reporter: Reporter, settings: Settings
) -> LockResult:
    path = (settings.output or Path(LOCK_NAME)) if settings.writes else None
    file = lock_file_at(path) if path else None
    earlier = file.path if file and is_a_readable_lock(file) else None
    is_elsewhere = earlier and not project and earlier.resolve().parent != Path.cwd()
    if earlier and is_elsewhere and "project" in read_record(earlier):
        raise BadInput(Message("project.not-from-here", path=earlier))
    is_pylock(path)  # A wrong name is refused before the work, which may take long.
    recipe = recipe_of_lock(given, project, path, reporter, strict=True)
    context = apply_project_python(context_of_lock(given, recipe, earlier, reporter), recipe.names)
    inputs = read_inputs(context, recipe.names)
    if file:
        require_not_an_input([file.path], inputs, recipe.options)
        file.require_replaceable(force=settings.may_replace_anything)
    if of_run := carried_record(earlier, recipe.names, context) if earlier else {}:
        inputs = inputs._replace(requirements=credited_to_run(inputs.requirements, COMMAND_LINE))

    problem, sources = problem_for(context, inputs)
    problem, sources = keeping_pins(problem, sources, context, earlier, settings.upgrades)
    try:
        answer = plan(problem, sources)
    except NothingFits as refusal:
        raise refusal.with_advice(Message("lock.or-save-again")) if of_run else refusal from None

    output = _output(recipe, path, project, settings)._replace(more_keys=of_run)
    part = FleetPlan(Fleet([], recipe, context), problem, sources, answer)
    locked = _result(part, output, file, earlier)
    if file and not settings.dry_run:
        if earlier and not file.is_replaceable:
            warn_of_lost_pins(earlier, context, [answer])
        save({file: locked.text}, force=settings.force)
    return locked


def _output(
    recipe: Recipe, path: Path | None, project: Project | None, settings: Settings
) -> LockOutput:
    flags = ["--no-hashes"] if settings.no_hashes else []
    if path and path != Path(LOCK_NAME):
        flags += ["-o", str(path)]
    # A hash may take a download, which a dry run is spared.
    hashed = not (settings.no_hashes or settings.dry_run)
    is_in_the_project = project and path and path.absolute().parent == Path.cwd()
    root = Path.cwd() if is_in_the_project else None
    return LockOutput(path, command_line("lock", *recipe, flags), hashed, root)


def _result(
    part: FleetPlan, output: LockOutput, file: UserFile | None, earlier: Path | None
) -> LockResult:
    """Return the new text for ``file``, and how it differs from the lock at ``earlier``."""
    fleet, problem, sources, answer = part
    text = lock_text(answer, problem, sources, fleet.recipe, output)
    if file:
        text = with_earlier_snapshot(file, text, answer.matrix_id)
    changes = changes_since(earlier, fleet.context, answer)
    return LockResult(
        answer, problem, sources, text, output.path, changes, not earlier, fleet.names
    )


def _lock_targets(
    project: Project, given: Recipe, reporter: Reporter, settings: Settings
) -> list[LockResult]:
    base = base_path(project, settings.output)
    is_pylock(base)
    is_pylock(path_for(base, "NAME"))  # Each target's lock needs a valid name too.
    locks = locks_at(base)
    ours = [lock.path for lock in locks]
    paths = (base, *(path_for(base, name) for name in project.targets), *ours)
    files = {path: lock_file_at(path) for path in paths}
    for path in ours:  # Before the work, which may take long.
        files[path].require_replaceable(force=settings.may_replace_anything)
    remembered = remembered_flags(given, locks)
    if remembered and locks[0].no_hashes:
        settings = settings._replace(no_hashes=True)
    fleets = fleets_of(project, given, locks, reporter)
    added = project.flags_to_remember(given, remembered)
    if words := flags_added(given, added):
        reporter.notice(Message("lock.recorded-inputs", path=locks[0].path, words=words))
    other_lock = base if base not in ours and is_a_readable_lock(files[base]) else None
    _require_inputs(fleets, other_lock, reporter)

    history = EarlierVersions(locks, other_lock, upgrades=settings.upgrades)
    parts = plan_fleets(fleets, history)

    common = _output(added, base, project, settings)
    no_hashes_by_flag = settings.no_hashes and not project.has_no_hashes
    differing = differences(part.plan for part in parts)
    results = {}
    for part in parts:
        names = part.fleet.names
        path = path_for(base, names[0]) if len(parts) > 1 else base
        require_not_an_input([path], part.sources.inputs, part.fleet.recipe.options)
        if path.is_file() and path not in (base, *ours) and not settings.may_replace_anything:
            raise BadInput(Message("project.in-the-way", path=path, name=names[0]))
        record = project_record(ProjectLock(path, names, added, no_hashes_by_flag, differing), base)
        output = common._replace(path=path, more_keys={"project": record})
        results[files[path]] = _result(part, output, files[path], history.lock_of(part.fleet))
    if not settings.writes:
        return [result._replace(path=None) for result in results.values()]
    if not settings.dry_run:
        if other_lock:
            warn_of_lost_pins(other_lock, fleets[0].context, [part.plan for part in parts])
        _replace_locks([files[path] for path in ours], results, reporter, force=settings.force)
        if other_lock and len(parts) > 1:
            reporter.warn(Message("project.left-behind", path=other_lock))
    return list(results.values())


def _replace_locks(
    old: Sequence[UserFile], new: Mapping[UserFile, LockResult], reporter: Reporter, *, force: bool
) -> None:
    """Write and remove all at once, so that a fault with one target changes no lock."""
    texts = {file: result.text for file, result in new.items()}
    unused = [file for file in old if file not in new]
    save({**texts, **dict.fromkeys(unused)}, force=force)
    for file in unused:
        reporter.notice(Message("project.removed", path=file.path))


def _require_inputs(fleets: Sequence[Fleet], other_lock: Path | None, reporter: Reporter) -> None:
    """Refuse to replace a lock that has requirements if the project lists none."""
    if any(fleet.recipe.names.files or fleet.recipe.names.arguments for fleet in fleets):
        return
    if other_lock and not ((earlier := recorded(other_lock)) and not any(earlier.names)):
        raise BadInput(Message("project.would-drop", path=other_lock))
    reporter.warn(Message("project.only-paddle"))


def _require_the_projects_inputs(project: Project, given: Recipe, settings: Settings) -> None:
    """Refuse inputs on the command line that would drop the project's own from its locks."""
    base = base_path(project, None)
    named = set(map(Path, given.names.files))
    is_the_projects = base_path(project, settings.output).resolve() == base.resolve()
    is_locked = base.is_file() or locks_at(base)
    lost = [file for file in project.files if Path(file) not in named]
    if (named or given.names.arguments) and lost and is_the_projects and is_locked:
        raise BadInput(Message("project.would-lose", files=lost))


def _output_beside_the_targets(project: Project, reporter: Reporter, settings: Settings) -> Path:
    """Return where a lock for one machine goes. It must not replace those of the targets."""
    output = settings.output or base_path(project, None)
    if project.targets:
        base = base_path(project, output)
        paths = [lock.path for lock in locks_at(base)]
        if settings.writes and paths and output in (*paths, base):
            raise BadInput(Message("project.would-replace", paths=paths))
        reporter.notice(Message("project.flags-replace-targets"))
    return output


def _warn_of_a_stale_export(locks: Sequence[LockResult], reporter: Reporter) -> None:
    from paddle_fit.exporters.versions import exported_versions
    from paddle_fit.project.conda import ENVIRONMENT_FILES
    from paddle_fit.project.manifest import PYPROJECT

    now = versions_by_name(locked.plan.versions for locked in locks)
    for path in map(Path, (PYPROJECT, *ENVIRONMENT_FILES)):
        before = versions_by_name(exported_versions(path))
        if any(set(before[name]).isdisjoint(now[name]) for name in before.keys() & now.keys()):
            reporter.warn(Message("project.stale-export", path=path))

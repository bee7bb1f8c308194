"""``lock`` in a project: all its targets in one resolution."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from paddle_fit.commands.lock import Locked, Settings, is_pylock, lock_command, text_of
from paddle_fit.errors import BadInput
from paddle_fit.events import Reporter
from paddle_fit.exporting.earlier import exported_versions
from paddle_fit.formats.pip_command import flags_added
from paddle_fit.locking import project_files
from paddle_fit.locking.contents import lock_for
from paddle_fit.locking.outputs import (
    require_a_lock_or_nothing,
    require_not_an_input,
    warn_of_lost_pins,
    write_lock,
)
from paddle_fit.locking.project_plans import Upgrades, plan_sites, sites_of
from paddle_fit.locking.record import recorded
from paddle_fit.manifests.conda import ENVIRONMENT_FILES
from paddle_fit.manifests.documents import PYPROJECT
from paddle_fit.manifests.table import Project
from paddle_fit.model.message import Message
from paddle_fit.model.names import Recipe
from paddle_fit.model.plan import differences, gathered


def for_one_machine(project: Project, reporter: Reporter, settings: Settings) -> Settings:
    """Such a lock must not take the place of the team's."""
    output = settings.output or project_files.base_path(project, None)
    locks = (
        project_files.locks_at(project_files.base_path(project, output)) if project.targets else []
    )
    if (
        settings.writes
        and locks
        and output in (*(each.path for each in locks), project_files.base_path(project, output))
    ):
        raise BadInput(Message("project.would-replace", paths=[each.path for each in locks]))
    if project.targets:
        reporter.notice(Message("project.flags-replace-targets"))
    return settings._replace(output=output)


def lock_targets(
    project: Project, given: Recipe, reporter: Reporter, settings: Settings
) -> list[Locked]:
    base = project_files.base_path(project, settings.output)
    as_pylock = is_pylock(base) and is_pylock(project_files.path_for(base, "NAME"))
    locks = project_files.locks_at(base)
    remembered = project_files.remembered_flags(given, locks)
    no_hashes = settings.no_hashes or bool(remembered and locks[0].no_hashes)
    sites = sites_of(project.recipes(given, remembered), reporter)
    added = project.beyond_the_table(given, remembered)
    if words := flags_added(given, added):
        reporter.notice(Message("lock.recorded-inputs", path=locks[0].path, words=words))
    other_lock = base if base.is_file() and base not in (each.path for each in locks) else None
    if not any(site.recipe.names.files or site.recipe.names.arguments for site in sites):
        earlier = recorded(other_lock) if other_lock else None
        if other_lock and not (earlier and not any(earlier.names)):
            raise BadInput(Message("project.would-drop", path=other_lock))
        reporter.warn(Message("project.only-paddle"))
    require_a_lock_or_nothing(other_lock, sites[0].context)
    upgrades = Upgrades(settings.upgrade, settings.upgrade_package)
    parts, written = plan_sites(sites, locks, upgrades, other_lock), []
    command = lock_command(
        added._replace(options=added.options._replace(python=None)), base, no_hashes
    )
    by_flag, differing = no_hashes and not project.has_no_hashes, differences(e.plan for e in parts)
    for part in parts:
        (names, recipe, _), request, sources, _ = part
        path = project_files.path_for(base, names[0]) if len(parts) > 1 else base
        require_not_an_input([path], request.inputs, recipe.options)
        if settings.writes and path.is_file() and path not in (base, *(e.path for e in locks)):
            raise BadInput(Message("project.in-the-way", path=path, name=names[0]))
        contents = lock_for(
            part.resolution, request, sources, recipe, command, path, no_hashes, as_pylock
        )
        record = project_files.project_record(names, added, base, by_flag, differing)
        contents = contents._replace(made_from={**contents.made_from, "project": record})
        written.append(Locked(part.resolution, text_of(contents, path, True), path, names))
    if not settings.writes:
        return [each._replace(path=None) for each in written]
    if other_lock:
        warn_of_lost_pins(other_lock, sites[0].context, [each.plan for each in parts])
    # Only now, so that a fault with one target leaves every lock as it was.
    for number, (resolution, text, place, _) in enumerate(written):
        assert place
        written[number] = written[number]._replace(
            text=write_lock(place, text, resolution.matrix_id)
        )
    for stale in sorted(
        {each.path for each in locks} - {each.path for each in written if each.path}
    ):
        stale.unlink()
        reporter.notice(Message("project.removed", path=stale))
    if other_lock and len(parts) > 1:
        reporter.warn(Message("project.left-behind", path=other_lock))
    return written


def require_its_own_inputs(project: Project, given: Recipe, settings: Settings) -> None:
    """Named inputs take the place of the project's, which its locks must not lose."""
    base, named = project_files.base_path(project, None), set(map(Path, given.names.files))
    is_the_projects = project_files.base_path(project, settings.output).resolve() == base.resolve()
    is_locked = base.is_file() or project_files.locks_at(base)
    lost = [each for each in project.files if Path(each) not in named]
    if (named or given.names.arguments) and lost and is_the_projects and is_locked:
        raise BadInput(Message("project.would-lose", files=lost))


def warn_of_a_stale_export(locked: Sequence[Locked], reporter: Reporter) -> None:
    now = gathered(each.resolution.only.versions for each in locked)
    for home in map(Path, (PYPROJECT, *ENVIRONMENT_FILES)):
        before = gathered(exported_versions(home))
        if any(name in now and not {*each} & {*now[name]} for name, each in before.items()):
            reporter.warn(Message("project.stale-export", path=home))

"""``lock --check``: whether the locks still match their inputs, and fit their targets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from paddle_fit.commands.lock import recipe_of_lock
from paddle_fit.events import Reporter
from paddle_fit.formats.lockfile import LOCK_NAME
from paddle_fit.locking import project_files
from paddle_fit.locking.checking import problems_in_a_project, problems_of
from paddle_fit.locking.drift import disagreements
from paddle_fit.locking.project_plans import Site, joined, sites_of
from paddle_fit.locking.remembering import context_of_lock, remembered_targets
from paddle_fit.model.message import Message, Words
from paddle_fit.model.names import InputNames, Recipe
from paddle_fit.model.options import Options
from paddle_fit.planning.project import current_project
from paddle_fit.planning.requests import with_its_python

if TYPE_CHECKING:
    from paddle_fit.manifests.table import Project


class LockCheck(NamedTuple):
    paths: Sequence[Path]
    problems: list[Words]


def check_lock(
    options: Options, reporter: Reporter, names: InputNames, path: Path | None
) -> LockCheck:
    given, project = Recipe(names, options), current_project(reporter)
    if project and project.targets and not options.names_the_gpus:
        return _check_targets(project, given, project_files.base_path(project, path), reporter)
    path = path or (project_files.base_path(project, None) if project else Path(LOCK_NAME))
    if project and (name := project.target_named_in(options)) and not path.exists():
        path = project_files.path_for(path, name)
    if not path.exists():
        return LockCheck([path], [Message("lock.absent", path=path)])
    recipe = recipe_of_lock(given, project, path, Reporter(), strict=False)
    context = with_its_python(context_of_lock(given, recipe, path, reporter), recipe.names)
    if project and not any(names):
        return LockCheck([path], problems_in_a_project(path, context, recipe, options))
    return LockCheck([path], problems_of(path, context, recipe.names))


def _problems(path: Path, sites: Sequence[Site], given: Options) -> Iterator[Words]:
    remembered = remembered_targets(path)
    for site in sites:
        before, now = [e for e in remembered if e.label in site.names], site.context.group
        if list(map(str, before)) != list(map(str, now)):
            yield Message("project.target-changed", path=path, before=before, now=now)
            return
    together = joined(sites)
    for site in [together] if together else sites:
        for problem in problems_in_a_project(path, site.context, site.recipe, given):
            yield Message("project.in-lock", path=path, problem=problem)


def _check_targets(project: Project, given: Recipe, base: Path, reporter: Reporter) -> LockCheck:
    locks = project_files.locks_at(base)
    sites = sites_of(project.recipes(given, project_files.remembered_flags(given, locks)), reporter)
    locked = {name for lock in locks for name in lock.names}
    problems: list[Words] = [
        Message("project.no-lock-for", name=name) for name in project.targets if name not in locked
    ]
    in_use = []
    for lock in locks:
        own = [site for site in sites if site.names[0] in lock.names]
        gone = [name for name in lock.names if name not in project.targets]
        problems += [Message("project.stale-lock", path=lock.path, name=name) for name in gone]
        problems += _problems(lock.path, own, given.options) if own else ()
        in_use += [(lock, site.context) for site in own[:1]]
    problems = problems or list(disagreements(in_use))
    return LockCheck([lock.path for lock in locks], problems)

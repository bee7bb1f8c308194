"""``export``: the answer as the configuration of uv, Poetry or conda."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from paddle_fit.errors import BadInput
from paddle_fit.events import Reporter
from paddle_fit.exporting.answer import Answer
from paddle_fit.exporting.conda import can_share_a_file, write_conda
from paddle_fit.exporting.earlier import exported_versions, files_beside, versions_locked_by
from paddle_fit.exporting.poetry import has_poetrys_export, write_poetry
from paddle_fit.exporting.toml_editing import edited
from paddle_fit.exporting.uv import write_uv
from paddle_fit.exporting.whole_project import paddles_extras, plan_within_the_project
from paddle_fit.files import read_text, write_atomically
from paddle_fit.formats.lockfile import LOCK_NAME
from paddle_fit.locking import project_files
from paddle_fit.locking.project_plans import Part, Site, Upgrades, plan_sites, sites_of
from paddle_fit.locking.remembering import context_of_lock
from paddle_fit.manifests.conda import ENVIRONMENT_FILES, is_environment_file
from paddle_fit.manifests.documents import PYPROJECT, document_at
from paddle_fit.manifests.marks import added_lines, checksum, with_mark
from paddle_fit.manifests.pyproject import has_dependencies
from paddle_fit.manifests.uv_sources import workspace_of
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE, Versions
from paddle_fit.model.inputs import canonical
from paddle_fit.model.message import Message
from paddle_fit.model.names import InputNames, Recipe
from paddle_fit.model.options import Options
from paddle_fit.planning.project import current_project, told
from paddle_fit.planning.requests import with_its_python

UV, POETRY, CONDA = TOOLS = ("uv", "poetry", "conda")
_WHAT = Message("manifest.project-file")
_GENERATED = "# Written by `paddle-fit export` from {}. Make your changes there. ({})"


class File(NamedTuple):
    path: Path
    text: str
    is_changed: bool
    names: Sequence[str] = ()
    """Of its targets, if it is not for all."""


class Export(NamedTuple):
    tool: str
    answer: Answer
    files: list[File]
    is_written: bool


def export(
    options: Options,
    reporter: Reporter,
    names: InputNames,
    format: str | None,
    write: bool = False,
    upgrade: bool = False,
    upgrade_package: Sequence[str] = (),
) -> Export:
    tool = (format or "").strip().lower()
    if tool not in TOOLS:
        raise BadInput(Message("export.unknown-format", known=TOOLS))
    home = _home(tool, names)
    text = read_text(home, _WHAT) if home.exists() else ""
    upgrades = Upgrades(upgrade, upgrade_package)
    freed = {canonical(re.split(r"[^\w.-]", each)[0]) for each in upgrade_package}
    freed |= {PADDLE} if freed & set(PROJECTS) else set()
    earlier = [*exported_versions(home), *(versions_locked_by(tool) if tool != CONDA else ())]
    earlier = [each for each in earlier if not freed & each.keys()]
    parts = _parts(Recipe(names, options), home, upgrades, earlier, reporter)
    choosing = paddles_extras(document_at(home)) if tool != CONDA else set()
    answer = Answer(parts, choosing)
    if answer.extras and (emptied := sorted(choosing - set(answer.extras))):
        reporter.warn(Message("export.emptied-extras", names=emptied, extras=answer.extras))
    files = list(_files(tool, answer, home, text))
    if tool != CONDA and added_lines(text):
        earlier_tool = POETRY if has_poetrys_export(text) else UV
        if earlier_tool != tool:
            reporter.warn(Message("export.takes-its-place", earlier=earlier_tool, tool=tool))
    for file in files if write else ():
        if file.is_changed:
            write_atomically(file.path, _as_it_was_saved(file))
    if write and tool == CONDA:
        _remove_unused(set(files_beside(home)) - {file.path for file in files}, reporter)
    return Export(tool, answer, files, write)


def _is_generated(text: str) -> bool:
    return text.startswith(_GENERATED.partition("{")[0])


def _is_edited(text: str) -> bool:
    heading, _, body = text.partition("\n")
    return f"({checksum(body)})" not in heading


def _remove_unused(paths: Iterable[Path], reporter: Reporter) -> None:
    for path in sorted(paths):
        if not _is_generated(text := read_text(path, _WHAT)):
            continue
        if _is_edited(text):
            reporter.warn(Message("export.edited-and-unused", path=path))
        else:
            path.unlink()
            reporter.notice(Message("project.removed", path=path))


def _home(tool: str, names: InputNames) -> Path:
    if tool == UV and (root := workspace_of(Path())) and root != Path.cwd():
        raise BadInput(Message("export.workspace-member", root=root))
    if tool != CONDA:
        return Path(PYPROJECT)
    named = (each for each in names.files if is_environment_file(each))
    present = (each for each in ENVIRONMENT_FILES if Path(each).exists())
    return Path(next(named, None) or next(present, ENVIRONMENT_FILES[0]))


def _with_its_own_file(recipe: Recipe, home: Path) -> Recipe:
    """What the tool will install besides has to go with the answer."""
    names, files = recipe.names, list(recipe.names.files)
    lists_some = home.exists() and (home.name != PYPROJECT or has_dependencies(document_at(home)))
    if lists_some and not any(Path(each).resolve() == home.resolve() for each in files):
        files.append(str(home))
    is_bare = not (names.arguments or names.files)
    if is_bare and PYPROJECT not in files and not lists_some:
        files += [PYPROJECT] * has_dependencies(document_at(Path(PYPROJECT)))
    return recipe._replace(names=names._replace(files=files))


def _parts(
    given: Recipe, home: Path, upgrades: Upgrades, earlier: Sequence[Versions], reporter: Reporter
) -> list[Part]:
    project = current_project(reporter)
    is_locked_whole = home.name == PYPROJECT
    plan = partial(plan_within_the_project, document_at(home)) if is_locked_whole else plan_sites
    base = project_files.base_path(project, None) if project else Path(LOCK_NAME)
    locks = project_files.locks_at(base)
    if locks and any(upgrades):
        reporter.warn(Message("export.locks-stay", paths=[each.path for each in locks]))
    if project and project.targets and not given.options.names_the_gpus:
        recipes = project.recipes(given, project_files.remembered_flags(given, locks))
        sites = sites_of({k: _with_its_own_file(v, home) for k, v in recipes.items()}, reporter)
        return plan(sites, locks, upgrades, None, earlier)
    recipe = _with_its_own_file(
        told(given, project.under(given), reporter) if project else given, home
    )
    lock = base if base.is_file() and not locks else None
    context = with_its_python(context_of_lock(recipe, recipe, lock, reporter), recipe.names)
    return plan([Site([], recipe, context)], (), upgrades, lock, earlier)


def _files(tool: str, answer: Answer, home: Path, text: str) -> Iterator[File]:
    if tool != CONDA:
        edit = partial(write_uv if tool == UV else write_poetry, answer=answer, folder=home.parent)
        yield File(home, merged := edited(text, edit), merged != text)
    elif can_share_a_file(answer):
        yield File(
            home, merged := write_conda(text, answer, str(home), home.parent), merged != text
        )
    else:
        for part in answer.parts:
            path = project_files.path_for(home, part.site.names[0])
            before = read_text(path, _WHAT) if path.exists() else ""
            source = home.name if text else PYPROJECT
            if before and not _is_generated(before):
                raise BadInput(Message("export.foreign-file", path=path))
            if before and _is_edited(before):
                raise BadInput(Message("export.edited", path=path, home=home))
            body = write_conda(text, Answer([part]), str(home), home.parent)
            merged = f"{with_mark(_GENERATED.format(source, checksum(body)))}\n{body}"
            yield File(path, merged, merged != before, part.site.names)


def _as_it_was_saved(file: File) -> str:
    """With the line endings and the byte order mark that it had."""
    data = file.path.read_bytes() if file.path.exists() else b""
    text = "\ufeff" * data.startswith(b"\xef\xbb\xbf") + file.text
    return text.replace("\n", "\r\n") if b"\r\n" in data else text

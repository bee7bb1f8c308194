"""``export``: the answer as the configuration of uv, Poetry or conda."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from paddle_fit._util.files import read_text
from paddle_fit._util.user_files import UserFile, save
from paddle_fit.errors import BadInput
from paddle_fit.exporters.conda import can_share_a_file, write_conda
from paddle_fit.exporters.pins import ExportedPins
from paddle_fit.exporters.poetry import has_poetry_export, write_poetry
from paddle_fit.exporters.toml_editing import edited
from paddle_fit.exporters.uv import write_uv
from paddle_fit.exporters.versions import (
    exported_facts,
    exported_versions,
    extras_with_paddle,
    files_beside,
    plan_within_the_project,
    versions_locked_by,
)
from paddle_fit.lockfile import targets
from paddle_fit.lockfile.record import context_of_lock, recipe_of_lock
from paddle_fit.lockfile.targets import EarlierVersions, Fleet, FleetPlan, fleets_of, plan_fleets
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import VARIABLE, without_credentials
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE, Versions
from paddle_fit.model.events import Reporter
from paddle_fit.model.inputs import canonical
from paddle_fit.model.options import InputNames, Options, Recipe, Upgrades
from paddle_fit.planning.context import current_project
from paddle_fit.planning.problems import apply_project_python
from paddle_fit.project.conda import ENVIRONMENT_FILES, is_environment_file
from paddle_fit.project.manifest import PYPROJECT, added_lines, checksum, document_at, with_mark
from paddle_fit.project.pyproject import has_dependencies
from paddle_fit.project.uv import workspace_of

UV, POETRY, CONDA = TOOLS = ("uv", "poetry", "conda")
_WHAT = Message("manifest.project-file")
_GENERATED = "# Written by `paddle-fit export` from {}. Make your changes there. ({})"


class File(NamedTuple):
    before: UserFile
    text: str
    names: Sequence[str] = ()
    """The names of its targets, if it is not for all."""

    @property
    def path(self) -> Path:
        return self.before.path

    @property
    def is_changed(self) -> bool:
        return not self.before.holds(self.text)


class Settings(NamedTuple):
    format: str | None
    write: bool = False
    upgrades: Upgrades = Upgrades()
    force: bool = False


class Export(NamedTuple):
    tool: str
    answer: ExportedPins
    files: list[File]
    is_written: bool


def export(options: Options, reporter: Reporter, names: InputNames, settings: Settings) -> Export:
    tool = (settings.format or "").strip().lower()
    if tool not in TOOLS:
        raise BadInput(Message("export.unknown-format", known=TOOLS))
    home = _home(tool, names)
    text = read_text(home, _WHAT) if home.exists() else ""
    # Only marked lines of the user's own file are replaced, whoever else has written to it.
    own_file = UserFile.read(home, lambda _: True)
    beside = files_beside(home) if tool == CONDA else []
    generated = {path: UserFile.read(path, _is_unchanged) for path in beside}

    exported = _earlier_versions(tool, home, settings.upgrades)
    parts = _plan(Recipe(names, options), home, settings.upgrades, exported, reporter)
    choosing = extras_with_paddle(document_at(home)) if tool != CONDA else set()
    answer = ExportedPins(parts, choosing)
    if answer.extras and (emptied := sorted(choosing - set(answer.extras))):
        reporter.warn(Message("export.emptied-extras", names=emptied, extras=answer.extras))
    if tool != CONDA and added_lines(text) and (earlier_tool := _tool_of(home, text)) != tool:
        reporter.warn(Message("export.takes-its-place", earlier=earlier_tool, tool=tool))

    files = list(_files(tool, answer, own_file, generated))
    variables = re.findall(VARIABLE, " ".join(added_lines(files[0].text)))
    if variables and tool != CONDA:
        reporter.warn(Message("export.variables", names=sorted(set(variables)), tool=tool))
    if settings.write:
        ours = [file for file in generated.values() if _is_generated(file.text)]
        _save(files, ours, settings, reporter)
    return Export(tool, answer, files, settings.write)


def _earlier_versions(tool: str, home: Path, upgrades: Upgrades) -> list[Versions]:
    freed = {canonical(re.split(r"[^\w.-]", text)[0]) for text in upgrades.packages}
    freed |= {PADDLE} if freed & set(PROJECTS) else set()
    earlier = [*exported_versions(home), *(versions_locked_by(tool) if tool != CONDA else ())]
    return [versions for versions in earlier if not freed & versions.keys()]


def _is_generated(text: str) -> bool:
    return text.startswith(_GENERATED.partition("{")[0])


def _is_unchanged(text: str) -> bool:
    heading, _, body = text.partition("\n")
    return _is_generated(text) and f"({checksum(body)})" in heading


def _save(
    files: Sequence[File], generated: Iterable[UserFile], settings: Settings, reporter: Reporter
) -> None:
    """Write the files, and remove each generated one that is neither used nor edited."""
    texts: dict[UserFile, str | None] = {file.before: file.text for file in files}
    unused = [file for file in generated if file not in texts]
    texts.update({file: None for file in unused if file.is_replaceable})
    save(texts, force=settings.force)
    for file in unused:
        if file.is_replaceable:
            reporter.notice(Message("project.removed", path=file.path))
        else:
            reporter.warn(Message("export.edited-and-unused", path=file.path))


def _tool_of(home: Path, text: str) -> str:
    if home.name != PYPROJECT:
        return CONDA
    return POETRY if has_poetry_export(text) else UV


def exports_here() -> dict[str, Path]:
    """Return each tool that ``export --write`` has written for, with one of its files."""
    homes = list(map(Path, ENVIRONMENT_FILES))
    paths = [Path(PYPROJECT), *homes, *(path for home in homes for path in files_beside(home))]
    texts = {path: UserFile.read(path).text for path in reversed(paths)}
    return {_tool_of(path, text): path for path, text in texts.items() if added_lines(text)}


def stale_export(tool: str, given: Recipe, upgrades: Upgrades) -> Iterator[Message]:
    """Compare what the files pin, since their layout may differ between releases and mirrors."""
    fresh = export(given.options, Reporter(), given.names, Settings(tool, upgrades=upgrades))
    for file in fresh.files:
        if items := sorted(exported_facts(file.text) ^ exported_facts(file.before.text)):
            yield Message("lock.stale-export", path=file.path, items=items[:8], tool=tool)


def _home(tool: str, names: InputNames) -> Path:
    """Return the tool's own file, which the answer is merged into."""
    if tool == UV and (root := workspace_of(Path())) and root != Path.cwd():
        raise BadInput(Message("export.workspace-member", root=root))
    if tool != CONDA:
        return Path(PYPROJECT)
    named = filter(is_environment_file, names.files)
    present = (name for name in ENVIRONMENT_FILES if Path(name).exists())
    return Path(next(named, None) or next(present, ENVIRONMENT_FILES[0]))


def _with_its_own_file(recipe: Recipe, home: Path) -> Recipe:
    """Add the tool's own file to the inputs, since the tool will install what that lists."""
    names = recipe.names
    files = list(names.files)
    if home.exists() and (home.name != PYPROJECT or has_dependencies(document_at(home))):
        if not any(Path(file).resolve() == home.resolve() for file in files):
            files.append(str(home))
    elif not (names.arguments or files) and has_dependencies(document_at(Path(PYPROJECT))):
        files.append(PYPROJECT)
    return recipe._replace(names=names._replace(files=files))


def _plan(
    given: Recipe, home: Path, upgrades: Upgrades, exported: Sequence[Versions], reporter: Reporter
) -> list[FleetPlan]:
    project = current_project(reporter)
    base = targets.base_path(project, None)
    locks = targets.locks_at(base)
    if locks and any(upgrades):
        reporter.warn(Message("export.locks-stay", paths=[lock.path for lock in locks]))
    if project and project.targets and not given.options.names_the_gpus:
        fleets = [
            fleet._replace(recipe=_with_its_own_file(fleet.recipe, home))
            for fleet in fleets_of(project, given, locks, reporter)
        ]
        history = EarlierVersions(locks, None, exported, upgrades)
    else:
        recipe = recipe_of_lock(given, project, None, reporter, strict=False)
        recipe = _with_its_own_file(recipe, home)
        lock = base if base.is_file() and not locks else None
        context = context_of_lock(recipe, recipe, lock, reporter)
        fleets = [Fleet([], recipe, apply_project_python(context, recipe.names))]
        history = EarlierVersions((), lock, exported, upgrades)
    if home.name == PYPROJECT:  # uv and Poetry lock every extra and group together.
        return plan_within_the_project(document_at(home), fleets, history)
    return plan_fleets(fleets, history)


def _files(
    tool: str, answer: ExportedPins, home: UserFile, present: Mapping[Path, UserFile]
) -> Iterator[File]:
    name = str(home.path)
    folder = home.path.parent
    if tool != CONDA:
        edit = partial(write_uv if tool == UV else write_poetry, answer=answer, folder=folder)
        yield File(home, edited(home.text, edit))
    elif can_share_a_file(answer):
        yield File(home, write_conda(home.text, answer, name, folder))
    else:
        for part in answer.parts:
            path = targets.path_for(home.path, part.fleet.names[0])
            body = without_credentials(write_conda(home.text, ExportedPins([part]), name, folder))
            heading = _GENERATED.format(home.path.name if home.text else PYPROJECT, checksum(body))
            before = present.get(path, UserFile(path, None, "", is_replaceable=True))
            yield File(before, f"{with_mark(heading)}\n{body}", part.fleet.names)

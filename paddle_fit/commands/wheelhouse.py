"""``install --download-only``: a folder that installs on a machine with no network."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from paddle_fit._util import cache_upkeep
from paddle_fit._util.user_files import save
from paddle_fit.commands.install import (
    Installation,
    Settings,
    apply_project_and_lock,
    read_install_inputs,
)
from paddle_fit.environment import fetch
from paddle_fit.environment.building import Builder
from paddle_fit.environment.inventory import Changes, changes_for
from paddle_fit.environment.preparation import Destination, Prepared, prepare
from paddle_fit.errors import BadInput
from paddle_fit.exporters.dockerfile import LINKER_NAME, linker_file_in, linker_text
from paddle_fit.lockfile.contents import command_line
from paddle_fit.lockfile.earlier import (
    lock_file_at,
    require_not_an_input,
    require_within_the_lock,
    with_policy_of_lock,
)
from paddle_fit.lockfile.reading import command_of
from paddle_fit.lockfile.record import record_of
from paddle_fit.lockfile.writing import LOCK_NAME, Lock, requirements_lock
from paddle_fit.messages import Message
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import InputNames, Options, Recipe
from paddle_fit.model.plan import Package, Plan
from paddle_fit.model.urls import Link
from paddle_fit.net.download import Downloaded, sha256_of
from paddle_fit.planning.context import context_for
from paddle_fit.planning.problems import problem_for
from paddle_fit.planning.sources import Sources, build_host


class Wheelhouse(NamedTuple):
    download: Installation
    folder: Path


def wheelhouse(
    options: Options, reporter: Reporter, names: InputNames, settings: Settings, folder: Path
) -> Wheelhouse:
    recipe, settings = apply_project_and_lock(
        Recipe(names, options), settings, reporter, context_for
    )
    context = context_for(recipe.options, reporter)
    inputs = read_install_inputs(context, recipe.names, settings)
    require_not_an_input([folder / LOCK_NAME, folder / LINKER_NAME], inputs, recipe.options)
    lock_file = lock_file_at(folder / LOCK_NAME)
    linker = linker_file_in(folder)
    lock_file.require_replaceable(force=settings.force)
    if lock_file.text and command_of(lock_file.text) != "install" and not settings.force:
        raise BadInput(Message("lock.foreign-lock", path=lock_file.path))

    def checked_changes(plan: Plan) -> Changes:
        if settings.lock_file:
            require_within_the_lock(plan, inputs)
        return changes_for(plan)

    problem, sources = problem_for(context, inputs)
    problem = with_policy_of_lock(problem, inputs, settings.lock_file)
    sources = sources._replace(refresh=settings.upgrade)
    with cache_upkeep.using(sources.http.cache):
        destination = Destination(folder, fetch.as_published, checked_changes)
        prepared = prepare(problem, sources, destination, dry_run=settings.dry_run)
        download = Installation(prepared.plan, prepared.changes, settings.dry_run)
        if prepared.files is None:
            return Wheelhouse(download, folder)
        folder.mkdir(parents=True, exist_ok=True)
        packages = list(
            _gather(prepared, folder, sources, None if settings.force else lock_file.text)
        )

    for name in sorted(inputs.editables):
        reporter.warn(Message("install.editable-in-wheelhouse", name=name))
    plan = prepared.plan
    lock = Lock(
        plan,
        packages,
        _command(recipe, settings, folder),
        record_of(recipe, plan, inputs, lock_file.path),
        index_options=[("--no-index", ""), ("--find-links", ".")],
        by_name=[release.name for release in plan.releases],
    )
    texts = {lock_file: requirements_lock(lock)}
    if plan.link_arguments:
        texts[linker] = linker_text()
    save(texts, force=settings.force)
    return Wheelhouse(download._replace(applied=True), folder)


def _command(recipe: Recipe, settings: Settings, folder: Path) -> list[str]:
    from_lock = ["--lock", str(settings.lock_file)] if settings.lock_file else []
    return command_line("install", *recipe, [*from_lock, "--download-only", str(folder)])


def _require_ours(path: Path, sha256: str, earlier_lock: str) -> None:
    """Refuse to overwrite a wheel of the same name that the user may have built or patched."""
    if path.is_file() and (found := sha256_of(path)) != sha256 and found not in earlier_lock:
        raise BadInput(Message("files.not-ours", path=path))


def _gather(
    prepared: Prepared, folder: Path, sources: Sources, earlier_lock: str | None
) -> Iterator[Package]:
    """Put a wheel of each package in the folder. Sdists are built now, while there is a network."""
    host = build_host(sources.http, prepared.plan.group)
    builder = Builder(host, sources.reporter)
    for release, via in prepared.plan.packages:
        file = (prepared.files or {}).get(release.links[0])
        source = nullcontext(file) if file and release.is_wheel else builder.wheel(release, file)
        with source as wheel:
            if earlier_lock is not None and isinstance(wheel, Downloaded):
                _require_ours(folder / wheel.path.name, wheel.sha256, earlier_lock)
            name = fetch.put_in_folder(wheel, folder).name
        if not release.is_wheel and not name.endswith("-any.whl"):
            sources.reporter.warn(Message("install.compiled-here", filename=name))
        yield Package(release._replace(links=(Link(name, wheel.sha256),)), via)

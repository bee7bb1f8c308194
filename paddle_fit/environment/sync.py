"""The change itself: lay the new packages out, exchange them for the old, and link."""

from __future__ import annotations

import errno
import json
import os
import pkgutil
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from paddle_fit._util.processes import signals_deferred
from paddle_fit.environment import building, staging, variants
from paddle_fit.environment.access import link
from paddle_fit.environment.building import Builder
from paddle_fit.environment.fetch import Fetched, put_in_folder
from paddle_fit.environment.installed import (
    Distribution,
    Layout,
    add_to_info,
    distributions_in,
    read_distribution,
)
from paddle_fit.environment.inventory import Changes, Inventory, in_pips_order
from paddle_fit.environment.placing import place
from paddle_fit.environment.transaction import NEW, OLD, Journal, PackageFiles, Transaction
from paddle_fit.environment.vendors import require_one_paddle
from paddle_fit.errors import OperationFailed
from paddle_fit.index.pip import BuildHost
from paddle_fit.matrix.snapshot import build_to_json
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import without_credentials
from paddle_fit.model.build import PROJECTS, RECEIPT
from paddle_fit.model.dependency import applies
from paddle_fit.model.inputs import canonical
from paddle_fit.model.plan import Plan
from paddle_fit.model.release import Release
from paddle_fit.model.target import markers
from paddle_fit.model.urls import Link
from paddle_fit.planning.sources import Sources
from paddle_fit.wheel.unpacked import Unpacked


class SyncRequest(NamedTuple):
    plan: Plan
    changes: Changes
    files: Mapping[Link, Fetched]
    inventory: Inventory
    """The environment as it was when the plan was made."""
    sources: Sources
    installer: str
    hardlink: bool
    """Whether large libraries may be hard links to the cache."""


def _batches(archives: Sequence[Path]) -> Iterator[list[Path]]:
    """Split where two wheels differ in one file, since pip and uv do not keep a given order."""
    batch: list[Path] = []
    checksums: dict[str, int] = {}
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            own = {entry.filename: entry.CRC for entry in archive.infolist()}
        if any(checksums.get(name, checksum) != checksum for name, checksum in own.items()):
            yield batch
            batch = []
            checksums = {}
        batch.append(path)
        checksums.update(own)
    if batch:
        yield batch


def _lay_out(
    change: SyncRequest, owners: variants.Owners, transaction: Transaction
) -> list[PackageFiles]:
    environment = change.inventory.environment
    host = BuildHost(change.sources.http, environment, lambda: environment)
    builder = Builder(host, change.sources.reporter)
    # A new name each time, in case a killed run's pip is still writing to its own.
    scratch = transaction.folder / os.urandom(4).hex()
    (scratch / "wheels").mkdir(parents=True)
    releases = in_pips_order(change.plan, change.changes.additions)
    releases.sort(key=lambda release: not variants.gives_way(release.name, owners))
    archives = []
    for release in releases:
        wheel = change.files.get(release.links[0])
        if release.name in change.sources.inputs.editables:
            builder.editable(release, environment, scratch / "editables")
            continue
        if wheel is None or not release.is_wheel:
            wheel = builder.unpacked(release, wheel, environment)
        if change.installer == building.AUTO and isinstance(wheel, Unpacked):
            place(wheel, environment, transaction.files(NEW), hardlink=change.hardlink)
        else:
            archives.append(put_in_folder(wheel, scratch / "wheels"))
    roots = [transaction.files(NEW)]
    for batch in _batches(archives):
        roots.append(scratch / str(len(roots)))
        building.install_below(roots[-1], change.installer, batch, environment, host.pip)
    roots.append(scratch / "editables")
    return [package for root in roots for package in staging.adopt(root, transaction)]


def _origin(release: Release, file: Fetched | None) -> dict[str, object]:
    """Return PEP 610's record of a requirement by URL."""
    url, _, fragment = without_credentials(release.links[0].url).partition("#")
    folder = re.search(r"subdirectory=([^&]+)", fragment)
    origin: dict[str, object] = {"subdirectory": folder[1]} if folder else {}
    if vcs := re.fullmatch(r"(\w+)\+(.+)@([^@/]+)", url):
        return {**origin, "url": vcs[2], "vcs_info": {"vcs": vcs[1], "commit_id": vcs[3]}}
    if file:
        return {**origin, "url": url, "archive_info": {"hashes": {"sha256": file.sha256}}}
    return {**origin, "url": url, "dir_info": {}}


def _annotate(
    change: SyncRequest, arriving: Sequence[PackageFiles], transaction: Transaction
) -> None:
    """Check the staged packages, and add the receipt or the PEP 610 record to each."""
    infos = {package.name: transaction.info(NEW, package) for package in arriving}
    if absent := [new.name for new in change.changes.additions if new.name not in infos]:
        raise OperationFailed(Message("change.wrong-package", names=absent))
    for release in change.changes.additions:
        info = infos[release.name]
        file = change.files.get(release.links[0])
        was_built = not (release.is_wheel or release.name in PROJECTS)
        if was_built and (built := read_distribution(info)):
            _require_as_planned(change.plan, release, built)
        if file and release.name in PROJECTS:
            wheel = change.plan.file._replace(sha256=file.sha256)
            build = change.plan.build._replace(files=(wheel,))
            add_to_info(info, RECEIPT, json.dumps({"build": build_to_json(build)}))
        elif release.direct and release.name not in change.sources.inputs.editables:
            add_to_info(info, "direct_url.json", json.dumps(_origin(release, file)))


def _require_as_planned(plan: Plan, release: Release, built: Distribution) -> None:
    """Refuse a built wheel that needs more than its source package said when it was planned."""
    versions = {planned.name: planned.version for planned in plan.releases}
    settled = {*PROJECTS, *(departure.declared.name for departure in plan.departures)}
    for text in built.requires:
        with suppress(InvalidRequirement):
            requirement = Requirement(text)
            name = canonical(requirement.name)
            is_met = name in versions and requirement.specifier.contains(
                versions[name], prereleases=True
            )
            if not (is_met or name in settled) and applies(requirement, markers(plan.group)):
                raise OperationFailed(
                    Message("change.built-differently", name=release.name, requirement=text)
                )


def _require_unchanged(layout: Layout, planned_against: Sequence[Distribution]) -> None:
    if others := set(distributions_in(layout.sites)) ^ set(planned_against):
        names = sorted({package.release.name for package in others})
        raise OperationFailed(Message("change.changed-meanwhile", names=names))


def _import_everything_now() -> None:
    """Import all that we may need, or a late import would mix old and new versions."""
    for name in ("paddle_fit", "charset_normalizer", "packaging", "tomli"):
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            if not re.search(r"__main__|\.(cli|scripts|windows_jobs)\b", module.name):
                with suppress(ImportError):
                    import_module(module.name)


def apply(change: SyncRequest, link_arguments: Sequence[str]) -> int:
    """Make the change. Return how many libraries are linked."""
    environment = change.inventory.environment
    owners = variants.owners_after(change.plan, change.changes, change.inventory.own)
    layout = Layout(environment)
    transaction = Transaction(layout)
    try:
        arriving = _lay_out(change, owners, transaction)
        _annotate(change, arriving, transaction)
        require_one_paddle(arriving, layout)
        staged = transaction.files(NEW)
        arriving, displaced = variants.keep_only(owners, arriving, layout, staged)
        leaving = staging.leaving(layout, change.changes.removals, arriving, staged, displaced)
        _require_unchanged(layout, change.inventory.own)
        if change.changes.removals and Path(environment.prefix).samefile(sys.prefix):
            _import_everything_now()
        with signals_deferred():
            _commit(transaction, Journal(OLD, leaving, arriving, link_arguments))
            try:
                return link(environment, link_arguments)
            finally:
                transaction.close()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OperationFailed(Message("change.disk-full", prefix=environment.prefix)) from None
    finally:
        if not transaction.is_pending:
            transaction.close()


def _commit(transaction: Transaction, journal: Journal) -> None:
    try:
        transaction.commit(journal)
    except OSError as error:
        state = (
            Message("change.completed-next-time")
            if transaction.is_pending
            else Message("change.as-it-was")
        )
        path = Path(error.filename or transaction.folder)
        raise OperationFailed(
            Message("change.cannot-replace", path=path, fault=error.strerror, state=state)
        ) from None

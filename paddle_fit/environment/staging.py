"""Preparing both sides of a change: the new packages laid out, and the old files listed."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from paddle_fit._util.files import at_any_length, is_there
from paddle_fit.environment.installed import Distribution, Layout, distributions_in, files_of
from paddle_fit.environment.placing import launchers_of
from paddle_fit.environment.transaction import NEW, PackageFiles, Transaction, move, with_bytecode
from paddle_fit.errors import OperationFailed
from paddle_fit.messages import Message


def _sites_below(root: Path) -> Iterator[Path]:
    for folder, names, _ in os.walk(root):
        if os.path.basename(folder).lower() in ("site-packages", "dist-packages"):
            names.clear()
            yield Path(folder)


def adopt(root: Path, transaction: Transaction) -> list[PackageFiles]:
    """Take over, by their RECORDs, the packages that an installer has laid out below ``root``."""
    layout = transaction.layout
    staged = transaction.files(NEW)
    packages = []
    for package in distributions_in(list(_sites_below(root))):
        final_site = os.path.join(layout.root, os.path.relpath(package.info.parent, staged))
        site = Path(final_site) if root == staged else layout.sites[0]
        info = os.path.relpath(site / package.info.name, layout.root)
        sources = files_of(package.info) or ()
        targets = files_of(package.info, site / package.info.name) or ()
        files = []
        for source, target in zip(sources, targets):
            name = os.path.normpath(target).removeprefix(os.path.join(layout.root, ""))
            if os.path.isabs(name) or name.startswith(info + os.sep):
                continue
            if root != staged and is_there(source):
                Path(at_any_length(staged / name)).unlink(missing_ok=True)
                move(Path(source), staged / name)
            if is_there(staged / name):
                files.append(name)
        packages.append(PackageFiles(package.release.name, info, files))
        move(package.info, transaction.info(NEW, packages[-1]))
    return packages


def require_file_lists(removals: Sequence[Distribution]) -> None:
    for package in removals:
        if files_of(package.info) is None:
            raise OperationFailed(Message("change.no-file-list", package=package))


def _present(layout: Layout, names: Collection[str]) -> list[str]:
    paths = {name: os.path.join(layout.root, name) for name in with_bytecode(layout.root, names)}
    return sorted(
        name
        for name, path in paths.items()
        if layout.name_of(path) and (os.path.islink(path) or os.path.isfile(at_any_length(path)))
    )


def names_in(layout: Layout, distribution: Distribution) -> set[str]:
    """Return its files by their names in the environment. Not every list has the scripts."""
    scripts = Path(layout.scheme["scripts"])
    launchers = (str(scripts / name) for name in launchers_of(distribution.info))
    return set(
        filter(None, map(layout.name_of, [*(files_of(distribution.info) or ()), *launchers]))
    )


def _module_of(name: str) -> str:
    """Return ``a/b`` for ``a/b.py``, ``a/b.abi3.so`` and ``a/b/__init__.py`` alike."""
    folder, file = os.path.split(name)
    stem = file.partition(".")[0]
    if not file.endswith((".py", ".so", ".pyd")):
        return name
    return folder if stem == "__init__" else os.path.join(folder, stem)


def _still_needed(layout: Layout, shared: set[str], written: set[str], staged: Path) -> set[str]:
    """Return the shared files that can stay for the packages that stay. pip would remove all.

    A file cannot stay if it would hide a new one or stand in its way. Nor can the rest of a
    package folder in which shared files get other contents, or two versions would be mixed.
    """

    def top_level(name: str) -> Path:
        path = layout.root / name
        return next((folder for folder in path.parents if folder.parent in layout.sites), path)

    rewritten = {
        top_level(name)
        for name in _present(layout, shared & written)
        if name in written
        and not filecmp.cmp(
            at_any_length(layout.root / name), at_any_length(staged / name), shallow=False
        )
    }
    modules = set(map(_module_of, written))
    return {
        name
        for name in shared - written
        if top_level(name) not in rewritten
        and _module_of(name) not in modules
        and not is_there(staged / name)
        and written.isdisjoint(map(str, Path(name).parents))
    }


def leaving(
    layout: Layout,
    removals: Sequence[Distribution],
    arriving: Sequence[PackageFiles],
    staged: Path,
    displaced: Collection[str],
) -> list[PackageFiles]:
    """Return the removed packages' files, then those that are overwritten or ``displaced``."""
    written = {name for package in arriving for name in package.files}
    listed = {removal: names_in(layout, removal) for removal in removals}
    staying = [other for other in distributions_in(layout.sites) if other not in removals]
    # Links are listed by the library's package too, but mean nothing without Paddle.
    links = os.path.join("paddle", "libs", "")
    claimed = {name for other in staying if removals for name in names_in(layout, other)}
    shared = {name for names in listed.values() for name in names & claimed if links not in name}
    kept = _still_needed(layout, shared, written, staged)
    packages = []
    for removal, names in listed.items():
        info = layout.name_of(removal.info) or ""
        files = [
            name
            for name in names - kept - (shared & written)
            if not (name + os.sep).startswith(info + os.sep)
        ]
        packages.append(PackageFiles(removal.release.name, info, _present(layout, files)))
    removed = {name for package in packages for name in package.files}
    for name in written:
        if link := layout.link_out(name, removed):
            raise OperationFailed(
                Message("change.link-in-the-way", link=link, target=os.path.realpath(link))
            )
    # A .dist-info that is in the way, and was not taken for a package, has lost its metadata.
    infos = {package.info for package in arriving} - {package.info for package in packages}
    packages += [
        PackageFiles("", info, ()) for info in infos if info and (layout.root / info).exists()
    ]
    loose = set(_present(layout, {*written, *displaced})) - removed
    return [*packages, PackageFiles("", None, sorted(loose))]

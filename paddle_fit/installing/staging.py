"""Both sides of a change, made ready: the new packages laid out, the old ones listed."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from paddle_fit.errors import OperationFailed
from paddle_fit.files import at_any_length, is_there
from paddle_fit.installing.installed import Distribution, distributions_in, files_of
from paddle_fit.installing.layout import Layout
from paddle_fit.installing.transaction import NEW, Package, Transaction, move, with_bytecode
from paddle_fit.model.message import Message


def _sites_below(root: Path) -> Iterator[Path]:
    for folder, names, _ in os.walk(root):
        if os.path.basename(folder).lower() in ("site-packages", "dist-packages"):
            names.clear()
            yield Path(folder)


def adopt(root: Path, layout: Layout, transaction: Transaction) -> list[Package]:
    """Take over, by their RECORDs, the packages that an installer has laid out below ``root``."""
    waiting, packages = transaction.files(NEW), []
    for each in distributions_in(list(_sites_below(root))):
        laid = os.path.join(layout.root, os.path.relpath(each.info.parent, waiting))
        site = Path(laid) if root == waiting else layout.sites[0]
        info = os.path.relpath(site / each.info.name, layout.root)
        sources = files_of(each.info) or ()
        targets = files_of(each.info, site / each.info.name) or ()
        files = []
        for source, target in zip(sources, targets):
            name = os.path.normpath(target).removeprefix(os.path.join(layout.root, ""))
            if os.path.isabs(name) or name.startswith(info + os.sep):
                continue
            if root != waiting and is_there(source):
                Path(at_any_length(waiting / name)).unlink(missing_ok=True)
                move(Path(source), waiting / name)
            if is_there(waiting / name):
                files.append(name)
        packages.append(Package(each.release.name, info, files))
        move(each.info, transaction.info(NEW, packages[-1]))
    return packages


def require_file_lists(removals: Sequence[Distribution]) -> None:
    for each in removals:
        if files_of(each.info) is None:
            raise OperationFailed(Message("change.no-file-list", package=each))


def _present(layout: Layout, names: Collection[str]) -> list[str]:
    paths = {name: os.path.join(layout.root, name) for name in with_bytecode(layout.root, names)}
    return sorted(
        name
        for name, path in paths.items()
        if layout.name_of(path) and (os.path.islink(path) or os.path.isfile(at_any_length(path)))
    )


def leaving(
    layout: Layout, removals: Sequence[Distribution], arriving: Sequence[Package]
) -> list[Package]:
    """The removed packages' files, less those that others share; and whatever is overwritten."""

    def names_in(distribution: Distribution) -> set[str]:
        return set(filter(None, map(layout.name_of, files_of(distribution.info) or ())))

    staying = [each for each in distributions_in(layout.sites) if each not in removals]
    # Links are listed by the library's package too, but mean nothing without Paddle.
    links = os.path.join("paddle", "libs", "")
    shared = {
        name
        for each in (staying if removals else ())
        for name in names_in(each)
        if links not in name
    }
    packages = []
    for each in removals:
        info = layout.name_of(each.info) or ""
        files = [name for name in names_in(each) - shared if not name.startswith(info + os.sep)]
        packages.append(Package(each.release.name, info, _present(layout, files)))
    removed = {name for package in packages for name in package.files}
    written = {name for package in arriving for name in package.files}
    for name in written:
        if link := layout.link_out(name, removed):
            raise OperationFailed(
                Message("change.link-in-the-way", link=link, target=os.path.realpath(link))
            )
    # A .dist-info that is in the way, and was not taken for a package, has lost its metadata.
    infos = {each.info for each in arriving} - {each.info for each in packages}
    packages += [Package("", info, ()) for info in infos if info and (layout.root / info).exists()]
    return [*packages, Package("", None, sorted(set(_present(layout, written)) - removed))]

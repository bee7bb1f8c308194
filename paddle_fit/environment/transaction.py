"""Exchanging packages so that the environment ends whole, old or new, whatever happens.

The new packages are laid out in a folder of the environment. The change is then only renames:
hide the old ``.dist-info`` folders, move the old files out, move the new files in, and show the
new ``.dist-info`` folders. A journal says which side to complete after a kill.

So a package that pip can see is always whole, and recovery touches only those that it could not
see. Whatever pip or anyone else has done in between stays.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from paddle_fit._util.files import at_any_length, is_there, remove_tree, write_atomically
from paddle_fit.environment.installed import Layout, distributions_in, files_of, slot_of

FORMAT = 1
WORK_FOLDER = ".paddle-fit-change"
TRASH_FOLDER = ".paddle-fit-trash"
OLD = "old"
NEW = "new"


class PackageFiles(NamedTuple):
    name: str
    info: str | None
    """Its ``.dist-info``; None for loose files that the new packages overwrite."""
    files: Sequence[str]


class Journal(NamedTuple):
    keep: str
    """The side to complete."""
    old: Sequence[PackageFiles]
    new: Sequence[PackageFiles]
    link_arguments: Sequence[str] = ()


def move(source: Path, target: Path) -> None:
    """Move a file or a folder. The target appears whole or not at all."""
    source = Path(at_any_length(source))
    target = Path(at_any_length(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.rename(source, target)
    except OSError as error:
        # Another disk; or, in a container, a folder from one of the image's layers.
        if error.errno != errno.EXDEV:
            raise
        copy = target.with_name(f".{target.name}.paddle-fit")
        remove_tree(copy)
        if _is_folder(source):
            shutil.copytree(source, copy, symlinks=True)
        else:
            shutil.copy2(source, copy, follow_symlinks=False)
        os.rename(copy, target)
        if _is_folder(source):
            for name in ("METADATA", "PKG-INFO"):  # First, so that pip sees it go at once.
                (source / name).unlink(missing_ok=True)
            shutil.rmtree(source)
        else:
            source.unlink()


def _is_folder(path: Path) -> bool:
    return os.path.isdir(at_any_length(path)) and not path.is_symlink()


def _optional_if_bytecode(path: Path) -> AbstractContextManager[None]:
    """Ignore errors on bytecode, which may be another user's. Python disregards a stale file."""
    return suppress(OSError) if path.parent.name == "__pycache__" else nullcontext()


def _merge(source: Path, target: Path, *, skip_existing: bool) -> None:
    """Move a tree into another. A file that is in the way is an error, unless it is skipped."""
    source = Path(at_any_length(source))
    target = Path(at_any_length(target))
    if not source.exists():
        return
    for entry in list(source.iterdir()):
        place = target / entry.name
        with _optional_if_bytecode(place):
            if not is_there(place):
                move(entry, place)
            elif _is_folder(entry) and place.is_dir():
                _merge(entry, place, skip_existing=skip_existing)
            elif not skip_existing:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(place))


def _holds_only_bytecode(folder: str) -> bool:
    cached = (name for *_, names in os.walk(os.path.join(folder, "__pycache__")) for name in names)
    return os.listdir(folder) == ["__pycache__"] and all(name.endswith(".pyc") for name in cached)


def _remove_empty_folders(root: Path, names: Iterable[str], layout: Layout) -> None:
    """Remove the folders that held these files, or they would import as namespace packages."""
    folders = {os.path.dirname(name) for name in names}
    folders |= {str(parent) for folder in folders for parent in Path(folder).parents}
    for folder in sorted(folders, key=len, reverse=True):
        path = at_any_length(root / folder)
        with suppress(OSError):
            if layout.is_scheme_folder(os.path.normpath(folder)) or os.path.islink(path):
                continue
            if _holds_only_bytecode(path):
                # Bytecode that is another user's cannot be deleted, but its package can be moved.
                move(Path(path), layout.sites[0] / TRASH_FOLDER / os.urandom(8).hex())
            else:
                os.rmdir(path)


def with_bytecode(root: Path, names: Iterable[str]) -> set[str]:
    found = set(names)
    for folder in {os.path.dirname(name) for name in found if name.endswith(".py")}:
        for place in (folder, os.path.join(folder, "__pycache__")):
            with suppress(OSError):
                found.update(
                    os.path.join(place, name)
                    for name in os.listdir(at_any_length(root / place))
                    if name.endswith(".pyc")
                    and os.path.join(folder, f"{name.partition('.')[0]}.py") in found
                )
    return found


def remove_files(root: Path, names: Iterable[str], layout: Layout) -> None:
    names = with_bytecode(root, names)
    for name in names:
        if not _is_folder(root / name) and (root != layout.root or layout.name_of(root / name)):
            with suppress(FileNotFoundError, NotADirectoryError), _optional_if_bytecode(Path(name)):
                os.unlink(at_any_length(root / name))
    _remove_empty_folders(root, names, layout)


class Transaction:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._root = layout.root
        self.folder = layout.sites[0] / WORK_FOLDER
        self._journal = self.folder / "journal"

    @property
    def is_pending(self) -> bool:
        return self._journal.exists()

    def files(self, side: str) -> Path:
        """Return the folder where a side's files wait, laid out as in the environment."""
        return self.folder / side / "files"

    def info(self, side: str, package: PackageFiles) -> Path:
        return self.folder / side / "infos" / str(package.info)

    def _write(self, journal: Journal) -> None:
        write_atomically(
            self._journal, json.dumps({"format": FORMAT, **journal._asdict()}), durable=True
        )

    def _read(self) -> Journal:
        with suppress(KeyError, TypeError, AttributeError):
            stored = json.loads(self._journal.read_bytes())
            old = [PackageFiles(*row) for row in stored[OLD]]
            new = [PackageFiles(*row) for row in stored[NEW]]
            names = (name for package in old + new for name in (*package.files, package.info or ""))
            leads_out = any(os.path.isabs(name) or ".." in name.split(os.sep) for name in names)
            if stored["format"] == FORMAT and not leads_out:
                return Journal(stored["keep"], old, new, stored["link_arguments"])
        raise ValueError("not a journal of this format")

    def _move_out(self, side: str, packages: Sequence[PackageFiles]) -> None:
        for package in packages:
            if package.info and not self.info(side, package).exists():
                move(self._root / package.info, self.info(side, package))
        names = {name for package in packages for name in package.files}
        for name in names:
            held = self.files(side) / name
            if not is_there(held) and is_there(self._root / name):
                with _optional_if_bytecode(held):
                    move(self._root / name, held)
        _remove_empty_folders(self._root, names, self.layout)

    def _show(self, side: str, packages: Iterable[PackageFiles]) -> None:
        for package in packages:
            if package.info and (held := self.info(side, package)).exists():
                remove_tree(self._root / package.info)  # What a copy that was cut off has left.
                move(held, self._root / package.info)

    def commit(self, journal: Journal) -> None:
        """Make the change, or raise and leave all as it was. Call ``close`` afterwards."""
        self._write(journal._replace(keep=OLD))
        try:
            self._move_out(OLD, journal.old)
            self._write(journal._replace(keep=NEW))
            try:
                _merge(self.files(NEW), self._root, skip_existing=False)
                self._show(NEW, journal.new)
            except BaseException:
                self._move_out(NEW, journal.new)
                self._write(journal._replace(keep=OLD))
                raise
        except BaseException:
            self.recover()
            self.close()
            raise

    def recover(self) -> tuple[Journal, list[str]]:
        """Complete the side that the journal names. Raise ``ValueError`` if it is unreadable.

        Return the journal, and the packages that could not be made whole and are gone.
        """
        journal = self._read()
        side = journal.keep
        packages = journal.old if side == OLD else journal.new
        hidden = [
            package for package in packages if not package.info or self.info(side, package).exists()
        ]
        visible = distributions_in(self.layout.sites)
        ours = {package.info for package in packages} - {package.info for package in hidden}
        later = {
            slot_of(other.release.name)
            for other in visible
            if self.layout.name_of(other.info) not in ours
        }
        superseded = [
            package for package in hidden if package.info and slot_of(package.name) in later
        ]
        lost = self._incomplete(
            side, [package for package in hidden if package not in superseded], packages
        )
        kept = [package for package in hidden if package not in superseded and package not in lost]
        dropped = {name for package in (*superseded, *lost) for name in package.files}
        dropped -= {name for package in kept for name in package.files}
        remove_files(self.files(side), dropped, self.layout)
        claimed = {
            self.layout.name_of(file) for other in visible for file in files_of(other.info) or ()
        }
        remove_files(self._root, dropped - claimed, self.layout)
        _merge(self.files(side), self._root, skip_existing=True)
        self._show(side, kept)
        return journal, [package.name for package in lost]

    def _incomplete(
        self, side: str, packages: Iterable[PackageFiles], all_packages: Collection[PackageFiles]
    ) -> list[PackageFiles]:
        """Return those that have lost files. A shared file may have left with another owner."""
        owners = Counter(name for package in all_packages for name in package.files)
        return [
            package
            for package in packages
            if package.info
            and not all(
                is_there(self.files(side) / name) or is_there(self._root / name)
                for name in package.files
                if owners[name] == 1 and not name.endswith(".pyc")
            )
        ]

    def close(self) -> None:
        self._journal.unlink(missing_ok=True)
        trash = self.folder.with_name(TRASH_FOLDER)
        remove_tree(trash)
        remove_tree(self.folder)
        # Windows lets a DLL that is in use be moved, and not removed. A later run does that.
        for folder, _, names in os.walk(at_any_length(self.folder)):
            for name in names:
                with suppress(OSError):
                    move(Path(folder, name), trash / os.urandom(8).hex())
        remove_tree(self.folder)

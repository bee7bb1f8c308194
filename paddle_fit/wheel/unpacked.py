"""Wheels unpacked in the cache, each once, by their hash."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipInfo

from paddle_fit.cache.folder import Cache
from paddle_fit.cache.ownership import DRAFT_PREFIX, MANIFEST, UNPACKED_PREFIX
from paddle_fit.cache.upkeep import discard_folder
from paddle_fit.errors import BadWheel
from paddle_fit.files import at_any_length, remove_tree
from paddle_fit.model.message import Message
from paddle_fit.net.passage import Passage
from paddle_fit.net.ranges import Blob, LocalBlob
from paddle_fit.threads import in_parallel
from paddle_fit.wheel.archive import Archive, inflate_module

SHARED_SIZE = 16_000_000
_BYTES_PER_THREAD = 350_000_000
_NATIVE = (".so", ".dll", ".pyd", ".dylib", ".a", ".lib")


class Member(NamedTuple):
    size: int
    modified: int
    crc: int
    executable: bool


def is_shared(name: str, size: int) -> bool:
    """Large native libraries are nearly all of the bytes, and are not what people edit."""
    return size >= SHARED_SIZE and (name.endswith(_NATIVE) or ".so." in name)


class Unpacked:
    """A wheel's ``Contents``, as files."""

    def __init__(self, folder: Path, name: str, sha256: str, members: dict[str, Member]) -> None:
        self.folder, self.name, self.sha256, self.members = folder, name, sha256, members
        self.sizes = {path: member.size for path, member in members.items()}

    def path_of(self, member: str) -> str:
        return at_any_length(os.path.join(self.folder, "files", member))

    def stream(self, member: str) -> Iterator[bytes]:
        return LocalBlob(Path(self.path_of(member))).stream(0, self.sizes[member])

    def _has_kept(self, name: str, member: Member) -> bool:
        status = os.stat(self.path_of(name))
        if status.st_size != member.size or status.st_mtime_ns == member.modified:
            return status.st_size == member.size
        crc, inflate = 0, inflate_module()  # A copied cache has other times and the same bytes.
        for chunk in self.stream(name):
            crc = inflate.crc32(chunk, crc)
        return bool(crc == member.crc)

    @property
    def is_intact(self) -> bool:
        """An environment shares some of these files, and root can write through to them."""
        with suppress(OSError):
            return all(self._has_kept(name, member) for name, member in self.members.items())
        return False


def _safe_name(wheel: str, name: str) -> str:
    parts = [part for part in name.replace("\\", "/").split("/") if part != "."]
    on_another_drive = ":" in (name if sys.platform == "win32" else parts[0])
    if ".." in parts or not parts[0] or on_another_drive:
        raise BadWheel(wheel, Message("wheel.escapes", name=name))
    return "/".join(filter(None, parts))


def _write(archive: Archive, entry: ZipInfo, path: str) -> Member:
    executable = bool(entry.external_attr >> 16 & 0o111)
    # On Windows, few programs can remove a read-only file.
    guarded = is_shared(entry.filename, entry.file_size) and sys.platform != "win32"
    mode = (0o444 if guarded else 0o666) | (0o111 if executable else 0)
    with open(path, "wb", opener=lambda path, flags: os.open(path, flags, mode)) as stream:
        stream.writelines(archive.stream_entry(entry))
    return Member(entry.file_size, os.stat(path).st_mtime_ns, entry.CRC, executable)


def _draft_name() -> str:
    return DRAFT_PREFIX + os.urandom(8).hex()


class Draft:
    """A wheel being unpacked. Nothing finds it until its hash is known and it is kept."""

    def __init__(self, cache: Cache, name: str) -> None:
        self._name = name
        self._folder = cache.folder("wheels") / _draft_name()
        self._members: dict[str, Member] = {}

    def __enter__(self) -> Draft:
        return self

    def __exit__(self, *_: object) -> None:
        remove_tree(self._folder)

    def unpack(self, blob: Blob) -> None:
        remove_tree(self._folder)
        # A thread of an attempt that failed may still be writing to the old name.
        self._folder = folder = self._folder.with_name(_draft_name())
        archive = Archive(blob, self._name)
        entries = {_safe_name(self._name, entry.filename): entry for entry in archive.entries}
        for parent in {os.path.dirname(name) for name in entries}:
            os.makedirs(at_any_length(folder / "files" / parent), exist_ok=True)
        # The longest jobs get threads of their own; one more takes the rest as they arrive.
        longest = sorted(entries, key=lambda name: -entries[name].file_size)
        threads = 0 if isinstance(blob, Passage) else min(blob.size // _BYTES_PER_THREAD, 3)
        longest = longest[:threads]
        names = list(dict.fromkeys([*longest, *entries]))
        members = in_parallel(
            lambda name: _write(archive, entries[name], at_any_length(folder / "files" / name)),
            names,
            workers=1 + len(longest),
        )
        written = dict(zip(names, members))
        self._members = {name: written[name] for name in entries}

    def keep(self, sha256: str, key: str | None = None) -> Unpacked:
        """``key`` is what it will be looked for by, if that is not its hash."""
        manifest = {"name": self._name, "sha256": sha256, "members": self._members}
        self._folder.mkdir(exist_ok=True)
        (self._folder / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
        folder = self._folder.with_name(_folder_name(key or sha256))
        with suppress(OSError):
            self._folder.rename(folder)
        if self._folder.exists():  # Another run was quicker, or that copy is damaged.
            if theirs := _read(folder):
                return theirs
            discard_folder(folder)
            self._folder.rename(folder)
        return Unpacked(folder, self._name, sha256, self._members)


def _folder_name(key: str) -> str:
    return UNPACKED_PREFIX + key[:24]


def _read(folder: Path) -> Unpacked | None:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        members = {name: Member(*row) for name, row in manifest["members"].items()}
        unpacked = Unpacked(folder, manifest["name"], manifest["sha256"], members)
        return unpacked if unpacked.is_intact else None
    return None


def is_unpacked(cache: Cache, key: str | None) -> bool:
    return bool(key and cache.find("wheels", _folder_name(key)))


def find_unpacked(cache: Cache, key: str | None) -> Unpacked | None:
    folder = cache.find("wheels", _folder_name(key)) if key else None
    if folder is None:
        return None
    with suppress(OSError):
        os.utime(folder)  # The cache drops what was used longest ago.
    return _read(folder)

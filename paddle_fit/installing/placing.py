"""Laying an unpacked wheel out as installed, through pypa/installer."""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from configparser import Error as BadEntryPoints
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry, RecordEntry, parse_record_file
from installer.sources import WheelContentElement, WheelSource
from installer.utils import Scheme, construct_record_file

from paddle_fit.errors import BadWheel
from paddle_fit.files import at_any_length
from paddle_fit.installing.layout import Layout
from paddle_fit.machine.interpreter import Environment
from paddle_fit.model.message import Message
from paddle_fit.threads import in_parallel
from paddle_fit.wheel.unpacked import Unpacked, is_shared

_FICLONE = 0x40049409


class _WheelFile(io.FileIO):
    digest = ""
    """As the wheel's RECORD has it, which pip too takes over unchecked."""
    is_shared = False


def _is_usable(digest: str) -> bool:
    return bool(re.fullmatch(r"sha256=[\w-]{43}", digest))


def _clone(source: _WheelFile, target: str) -> bool:
    """A copy that takes no space until it is changed, on Btrfs, XFS and the like."""
    if sys.platform != "linux":
        return False
    import fcntl

    with open(source.name, "rb") as original, open(target, "wb") as copy, suppress(OSError):
        fcntl.ioctl(copy, _FICLONE, original.fileno())
        return True
    os.unlink(target)
    return False


def _is_as_if_new(source: _WheelFile, folder: str) -> bool:
    """A link has its source's owner and mode, which another umask or a ``chown -R`` has set."""
    file, place = os.stat(source.name), os.stat(folder)
    return file.st_uid == place.st_uid and file.st_mode & 0o444 == place.st_mode & 0o444


def _share(source: _WheelFile, target: str, may_link: bool) -> bool:
    """Returns whether the target is a file of its own."""
    if source.is_shared and _clone(source, target):
        return True
    if source.is_shared and may_link and _is_as_if_new(source, os.path.dirname(target)):
        with suppress(OSError):
            os.link(str(source.name), target)
            return False
    shutil.copyfile(str(source.name), target)
    return True


class _Source(WheelSource):
    def __init__(self, wheel: Unpacked) -> None:
        self._wheel = wheel
        tops = sorted({name.partition("/")[0] for name in wheel.members})
        infos = [top for top in tops if top.endswith(".dist-info")]
        if len(infos) != 1:
            raise BadWheel(wheel.name, Message("change.dist-info-count", count=len(infos)))
        self._info = infos[0]
        # Older wheels spell the name differently in the two folders.
        self._data = next((top for top in tops if top.endswith(".data")), "<none>.data")
        name, _, version = self._info.removesuffix(".dist-info").partition("-")
        super().__init__(name, version)

    @property
    def dist_info_dir(self) -> str:
        return self._info

    @property
    def data_dir(self) -> str:
        return self._data

    @property
    def dist_info_filenames(self) -> list[str]:
        start = f"{self._info}/"
        return [name[len(start) :] for name in self._wheel.members if name.startswith(start)]

    def read_dist_info(self, filename: str) -> str:
        if filename not in self.dist_info_filenames:
            raise BadWheel(self._wheel.name, Message("change.dist-info-lacks", name=filename))
        return Path(self._wheel.path_of(f"{self._info}/{filename}")).read_text("utf-8", "replace")

    def get_contents(self) -> Iterator[WheelContentElement]:
        digests: dict[str, str] = {}
        with suppress(InvalidRecordEntry):  # pip takes a wheel with a sloppy RECORD too.
            lines = filter(None, self.read_dist_info("RECORD").splitlines())
            digests.update(row[:2] for row in parse_record_file(lines))
        for name, member in self._wheel.members.items():
            if "__pycache__/" not in name:
                with _WheelFile(self._wheel.path_of(name)) as file:
                    file.digest = digests.get(name, "")
                    file.is_shared = is_shared(name, member.size)
                    yield (name, "", ""), cast(BinaryIO, file), member.executable


class _Destination(SchemeDictionaryDestination):
    may_link = True
    copies: dict[str, tuple[_WheelFile, bool]]
    """By target. They are made together, since each waits for the disk."""

    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        folder = self.scheme_dict[scheme]
        target = os.path.normpath(os.path.join(folder, path))
        if not target.startswith(os.path.join(folder, "")):
            raise ValueError(Message("change.outside-environment", path=path))
        target = at_any_length(target)
        with suppress(FileNotFoundError):
            os.unlink(target)  # As with pip, the later of two packages with one file wins.
        self.copies.pop(target, None)
        if not isinstance(stream, _WheelFile) or not (
            stream.is_shared or _is_usable(stream.digest)
        ):
            return super().write_to_fs(scheme, path, stream, is_executable)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        self.copies[target] = stream, is_executable
        return RecordEntry.from_elements(path, stream.digest, str(os.path.getsize(stream.name)))

    def copy(self, target: str) -> None:
        source, is_executable = self.copies[target]
        if _share(source, target, self.may_link) and is_executable:
            mode = os.stat(target).st_mode
            os.chmod(target, mode | (mode & 0o444) >> 2)

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        """On Windows the library would record scripts by their present, absolute paths."""

        def prefix(other: Scheme) -> str | None:
            path = os.path.relpath(self.scheme_dict[other], self.scheme_dict[scheme])
            return None if path == "." else f"{path.replace(os.sep, '/')}/"

        with construct_record_file(list(records), prefix) as stream:
            self.write_to_fs(scheme, record_file_path, stream, is_executable=False)


def place(wheel: Unpacked, environment: Environment, root: Path, may_link: bool) -> None:
    """Below ``root``, as the files will lie below the environment's own."""
    layout, source = Layout(environment), _Source(wheel)
    scheme = {
        key: os.path.normpath(root / os.path.relpath(folder, layout.root))
        for key, folder in layout.scheme.items()
    }
    python = f"python{environment.python.version.short}"
    include = ("include", "site", python) if environment.is_virtual else ("include", python)
    scheme["headers"] = os.path.join(scheme["data"], *include, source.distribution)
    windows = environment.platform.is_windows
    destination = _Destination(scheme, environment.executable, "win-amd64" if windows else "posix")
    destination.may_link, destination.copies = may_link, {}
    try:
        installer.install(source, destination, {"INSTALLER": b"paddle-fit\n"})
    except (
        InstallerError,
        InvalidRecordEntry,
        BadEntryPoints,
        ValueError,
        AssertionError,
    ) as fault:
        cause = fault.args[-1] if fault.args else Message("change.bad-entry-point")
        raise BadWheel(
            wheel.name, cause if isinstance(cause, Message) else str(cause).rstrip(".")
        ) from None
    in_parallel(destination.copy, destination.copies, workers=4)

"""Getting every wheel onto this machine, checked, before anything is changed."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, Union

from paddle_fit._util.threads import in_parallel
from paddle_fit.errors import NetworkError, OperationFailed, Unreachable
from paddle_fit.messages import Message, Words
from paddle_fit.model.events import Advance, Reporter, no_progress
from paddle_fit.model.urls import Link, host_of, is_remote, local_path
from paddle_fit.net.download import Download, Downloaded, download
from paddle_fit.net.http import Http, mirror_advice
from paddle_fit.net.ranges import LocalBlob, identify
from paddle_fit.net.transfer import LARGE
from paddle_fit.wheel.unpacked import Draft, Unpacked, find_unpacked, is_unpacked, unpacked_size

_FICLONE = 0x40049409


def _clone_into(source: IO[bytes], target: IO[bytes]) -> bool:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source.fileno())
            return True
    return False


def clone(source: str | Path, target: str | Path) -> bool:
    """Copy by sharing blocks, as Btrfs and XFS can. If that fails, leave no target."""
    with open(source, "rb") as original, open(target, "wb") as copy:
        if _clone_into(original, copy):
            return True
    os.unlink(target)
    return False


def can_clone_in(folder: Path) -> bool:
    with tempfile.TemporaryFile(dir=folder) as source, tempfile.TemporaryFile(dir=folder) as target:
        return _clone_into(source, target)


def copy_file(source: Path, target: Path) -> None:
    if not clone(source, target):
        shutil.copyfile(source, target)


_PARALLEL_LARGE = min(max(os.cpu_count() or 1, 2), 4)
_PARALLEL_SMALL = 6
"""One thread unpacks a wheel, so the largest must not share its core or the network much."""
_PATIENCE_SECONDS = 20
_SLOW_RATE = 500_000
"""At that many bytes a second, Paddle and its libraries take over an hour."""
_UNPACKED_PER_BYTE = 2.6
"""Paddle 2.6 unpacks to 4 times its size, NVIDIA's wheels to under 2."""
_UNLINKED_SHARE = 0.1
"""The part of an install that is not large libraries, and so is copied under ``--hardlink``."""

Fetched = Union[Downloaded, Unpacked]
Fetcher = Callable[[Http, Link, Advance], Fetched]


def is_file(link: Link) -> bool:
    """Return whether the link is to a file. A folder or a repository has no hash."""
    return is_remote(link.url) or (link.url.startswith("file:") and local_path(link.url).is_file())


def unpacked(http: Http, link: Link, advance: Advance = no_progress) -> Fetched:
    """Unpack a wheel as it arrives, and cache only that form. Download an sdist as it is."""
    if not link.filename.endswith(".whl"):
        return download(http, link, advance)
    transfer = Download(http, link)
    with transfer.locked():
        known = is_unpacked(http.cache, transfer.last_hash) or not is_remote(link.url)
        if known and (wheel := find_unpacked(http.cache, transfer.current_hash())):
            return wheel
        with Draft(http.cache, link.filename) as draft:
            file = transfer.fetch(advance, draft.unpack)
            if not file.followed:
                draft.unpack(LocalBlob(file.path))
            wheel = draft.keep(file.sha256)
        transfer.discard()
        return wheel


def _is_cached_unpacked(http: Http, link: Link) -> bool:
    return is_unpacked(http.cache, Download(http, link).last_hash)


def in_any_form(http: Http, link: Link, advance: Advance = no_progress) -> Fetched:
    """Return the unpacked wheel if the cache has that, and otherwise the file."""
    if is_remote(link.url) and _is_cached_unpacked(http, link):
        return unpacked(http, link, advance)
    return download(http, link, advance)


def as_published(http: Http, link: Link, advance: Advance = no_progress) -> Fetched:
    """Return the very file that the index serves."""
    try:
        return download(http, link, advance)
    except Unreachable as error:
        if _is_cached_unpacked(http, link):
            error.add_hint(Message("change.only-unpacked"))
        raise


def _watching_the_pace(advance: Advance, largest: Sequence[Link], reporter: Reporter) -> Advance:
    host = next((host_of(link.url) for link in largest), "")
    advice = mirror_advice(host)
    start = time.monotonic()
    received = 0

    def watch(count: int) -> None:
        nonlocal received, advice
        advance(count)
        received += count
        if advice and (seconds := time.monotonic() - start) > _PATIENCE_SECONDS:
            hint = advice
            advice = None
            if (rate := int(received / seconds)) < _SLOW_RATE:
                reporter.warn(Message("net.slow", host=host, rate=rate, advice=hint))

    return watch


class Downloads:
    """The files to fetch, with their sizes. ``fetcher`` decides in which form they are kept."""

    def __init__(self, http: Http, links: Sequence[Link], fetcher: Fetcher) -> None:
        self._http = http
        self._fetcher = fetcher
        files = list(filter(is_file, links))
        self._sizes = dict(zip(files, in_parallel(self._size, files)))

    def _is_at_hand(self, link: Link) -> bool:
        return Download(self._http, link).is_local_or_cached or (
            self._fetcher is not as_published and _is_cached_unpacked(self._http, link)
        )

    def _size(self, link: Link) -> int:
        """Return the size, or 0 if neither the index nor the server tells it."""
        if link.size or not is_remote(link.url):
            return link.size or local_path(link.url).stat().st_size
        with suppress(NetworkError):
            if not self._is_at_hand(link):
                return identify(self._http.with_fail_fast(), link.url).size
        return 0

    @property
    def bytes_missing(self) -> int:
        return sum(size for link, size in self._sizes.items() if not self._is_at_hand(link))

    def require_space(self, destination: Path, *, hardlink: bool = False) -> None:
        cache = self._http.cache.writable_root
        target = next(
            path for path in (destination, *destination.absolute().parents) if path.exists()
        )
        one_disk = target.stat().st_dev == cache.stat().st_dev
        for_cache = float(self.bytes_missing)
        for_target = 0.0
        for link, size in self._sizes.items():
            known = unpacked_size(self._http.cache, Download(self._http, link).last_hash)
            expected = known or size * _UNPACKED_PER_BYTE
            for_target += size if self._fetcher is as_published else expected
            if self._fetcher is unpacked and not known:
                for_cache += expected
        if self._fetcher is in_any_form:
            for_target *= 2  # pip and uv are given the wheels as files, beside what they lay out.
        elif one_disk and for_target and (hardlink or can_clone_in(cache)):
            for_target *= _UNLINKED_SHARE
        demands = (
            {target: for_cache + for_target} if one_disk else {cache: for_cache, target: for_target}
        )
        for folder, amount in demands.items():
            if (free := shutil.disk_usage(folder).free) < amount:
                raise OperationFailed(
                    Message("change.no-space", needed=int(amount), folder=folder, free=free)
                )

    def fetch(self, label: Words, reporter: Reporter) -> Mapping[Link, Fetched]:
        """Fetch all files, the largest first."""

        def fetch_one(link: Link) -> Fetched:
            return self._fetcher(self._http, link, advance)

        largest_first = sorted(self._sizes, key=lambda link: -self._sizes[link])
        count = sum(size >= LARGE for size in self._sizes.values())
        lanes = [(largest_first[:count], _PARALLEL_LARGE), (largest_first[count:], _PARALLEL_SMALL)]
        missing = [size for link, size in self._sizes.items() if not self._is_at_hand(link)]
        total = sum(missing) if all(missing) else None
        with reporter.progress(label, total) if missing else nullcontext(no_progress) as shown:
            advance = _watching_the_pace(shown, largest_first[:1], reporter)
            large, small = in_parallel(lambda lane: in_parallel(fetch_one, *lane), lanes)
        return dict(zip(largest_first, large + small))


def put_in_folder(wheel: Fetched, folder: Path) -> Path:
    """Write the wheel as a file in the folder, where it appears whole or not at all."""
    target = folder / (wheel.name if isinstance(wheel, Unpacked) else wheel.path.name)
    scratch = folder / f".{target.name}.paddle-fit"
    scratch.unlink(missing_ok=True)
    if isinstance(wheel, Unpacked):
        with zipfile.ZipFile(scratch, "w") as archive:
            for name, member in wheel.members.items():
                entry = zipfile.ZipInfo(name)
                entry.file_size = member.size
                entry.external_attr = (0o100755 if member.executable else 0o100644) << 16
                with archive.open(entry, "w") as stream:
                    stream.writelines(wheel.stream(name))
    elif folder.samefile(wheel.path.parent):
        return target
    else:
        copy_file(wheel.path, scratch)
    os.replace(scratch, target)
    return target

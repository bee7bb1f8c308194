"""Locks between processes. The system releases one when its holder dies."""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.05


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some cluster file systems have no locks; refusing to work there would help nobody.
        return error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
    return True


def _acquire(path: Path) -> int | None:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        if not path.exists():
            raise
        descriptor = os.open(path, os.O_RDONLY)  # Another user made it.
    with suppress(FileNotFoundError):
        # Its last holder may have removed the file after it was opened here.
        if _try_lock(descriptor) and os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None


def _release(path: Path, descriptor: int) -> None:
    if sys.platform == "win32":  # It removes no file that is open, here or in a waiting process.
        os.close(descriptor)
    with suppress(OSError):
        path.unlink()
    if sys.platform != "win32":
        os.close(descriptor)


@contextmanager
def exclusive(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """One holder at a time. Unlike filelock's, the file is gone afterwards."""
    if (descriptor := _acquire(path)) is None:
        on_wait()
        while (descriptor := _acquire(path)) is None:
            time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        _release(path, descriptor)


def is_held(path: Path) -> bool:
    """A lock that a dead process has left is removed on the way."""
    descriptor = _acquire(path)
    if descriptor is not None:
        _release(path, descriptor)
    return descriptor is None

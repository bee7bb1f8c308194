"""Measuring, trimming and clearing the cache, never under a run that is using it."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from paddle_fit.cache.folder import Cache
from paddle_fit.cache.ownership import DRAFT_PREFIX, FINDERS
from paddle_fit.errors import BadInput
from paddle_fit.files import remove_tree
from paddle_fit.locks import exclusive, is_held
from paddle_fit.model.message import Message

SECTIONS = tuple(FINDERS)
DEFAULT_LIMIT = "20GB"
_GATE, _USER = ".paddle-fit-gate", ".paddle-fit-user-"


def size_limit() -> int:
    text = os.environ.get("PADDLE_FIT_CACHE_LIMIT") or DEFAULT_LIMIT
    size = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?([kmgt]?)(i?)b?", text.strip().lower())
    if not size:
        raise BadInput(Message("files.bad-cache-limit", text=text))
    return int(
        float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".find(size[2]) + 1 if size[2] else 0)
    )


def _size(item: Path) -> int:
    total = 0
    for path in item.rglob("*") if item.is_dir() else [item]:
        with suppress(OSError):
            total += 0 if path.is_dir() else path.lstat().st_size
    return total


def sizes(cache: Cache) -> dict[str, int]:
    return {name: sum(map(_size, find(cache.root / name))) for name, find in FINDERS.items()}


def discard_folder(folder: Path) -> None:
    """Renamed first, so that a kill leaves nothing that passes for whole."""
    draft = folder.with_name(DRAFT_PREFIX + os.urandom(8).hex())
    folder.rename(draft)
    remove_tree(draft)


def _remove(items: Iterable[Path]) -> None:
    for item in list(items):
        if item.is_dir():
            discard_folder(item)
        else:
            item.unlink(missing_ok=True)
        if re.fullmatch(r"[0-9a-f]{24}|\.staging-\w+", item.parent.name):
            with suppress(OSError):
                item.parent.rmdir()


def _in_use(root: Path) -> bool:
    return any(map(is_held, root.glob(f"{_USER}*")))


def _trim(wheels: Path, limit: int) -> None:
    """Drop what killed runs left, then the wheels that were used longest ago."""
    _remove(wheels.glob(f"{DRAFT_PREFIX}*"))
    by_folder = groupby(
        FINDERS["wheels"](wheels), lambda p: wheels / p.relative_to(wheels).parts[0]
    )
    entries = sorted(
        ((folder.stat().st_mtime, list(items)) for folder, items in by_folder), reverse=True
    )
    for _, items in entries:
        size = sum(map(_size, items))
        if size > limit:
            _remove(items)
        else:
            limit -= size


@contextmanager
def using(cache: Cache) -> Iterator[None]:
    """Nothing is removed meanwhile. The last run to finish trims the cache to its limit."""
    limit, root = size_limit(), cache.writable_root
    with ExitStack() as use:
        with exclusive(root / _GATE):
            use.enter_context(exclusive(root / f"{_USER}{os.urandom(8).hex()}"))
        yield
    with suppress(OSError), exclusive(root / _GATE):
        if not _in_use(root):
            _trim(root / "wheels", limit)


def clear(cache: Cache, sections: Iterable[str], on_wait: Callable[[], None]) -> int:
    """Returns how many bytes were removed."""
    waiting = False
    while cache.root.is_dir():
        with exclusive(cache.root / _GATE):
            if not _in_use(cache.root):
                items = [item for name in sections for item in FINDERS[name](cache.root / name)]
                freed = sum(map(_size, items))
                _remove(items)
                return freed
        if not waiting:
            on_wait()
        waiting = True
        time.sleep(0.2)
    return 0

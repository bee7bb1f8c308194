"""Measuring, trimming and clearing the cache, without touching a file that is not ours."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from paddle_fit._util.cache import Cache
from paddle_fit._util.files import exclusive, is_held, remove_tree, unless_held
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message

# Telling the files that paddle-fit wrote from others in the cache folder.
#
# PADDLE_FIT_CACHE_DIR may name a folder in which the user has a ``wheels`` or ``metadata`` of
# their own, so a file counts as ours only by both its name and its content.

UNPACKED_PREFIX = "unpacked-"
DRAFT_PREFIX = ".paddle-fit-draft-"
MANIFEST = "paddle-fit-wheel.json"
ENVIRONMENT_RECORD = "paddle-fit-environment.json"
IN_USE = ".paddle-fit-in-use"
"""Every process in one of our environments holds a shared lock on this file."""
CONDA_FOLDER = "paddle-fit-conda-forge"
_SCRATCH = r"\.(?:[0-9a-f]{12,32}\.json|state|\.journal)\.\d+-\d+\.tmp"
"""What ``write_atomically`` leaves when it is killed."""


def _named(folder: Path, pattern: str) -> list[Path]:
    try:
        matching = (path for path in folder.iterdir() if re.fullmatch(pattern, path.name))
        return [path for path in matching if not path.is_symlink()]
    except OSError:
        return []


def _json_in(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None


def _has_keys(value: object, *keys: str) -> bool:
    return isinstance(value, dict) and value.keys() >= set(keys)


def _records(is_ours: Callable[[Any], bool]) -> Callable[[Path], Iterator[Path]]:
    def find(section: Path) -> Iterator[Path]:
        for path in _named(section, r"[0-9a-f]{32}\.json"):
            if is_ours(_json_in(path)):
                yield path
        yield from _named(section, _SCRATCH)

    return find


def _is_metadata(value: Any) -> bool:
    return isinstance(value, list) and [type(field) for field in value[:3]] == [str, str, list]


def _wheels(section: Path) -> Iterator[Path]:
    yield from _named(section, rf"{DRAFT_PREFIX}\w+")
    for folder in _named(section, rf"{UNPACKED_PREFIX}[0-9a-f]{{24}}"):
        if (folder / MANIFEST).exists():
            yield folder
    for folder in _named(section, r"[0-9a-f]{24}"):
        journal = _json_in(folder / ".journal")
        if _has_keys(journal, "validators", "done", "sha256"):
            size = sum(journal["done"].values())
            files = filter(Path.is_file, _named(folder, r"[^.].*"))
            yield from (file for file in files if file.stat().st_size == size)
        yield from _named(folder, rf"\.lock|\.partial|\.journal|{_SCRATCH}")
    for folder in _named(section, r"\.staging-\w{8}"):  # Of release 0.1.
        yield from _named(folder, r".*\.whl")


def _environments(section: Path) -> Iterator[Path]:
    yield from _named(section, rf"{DRAFT_PREFIX}\w+")
    for folder in _named(section, r"[0-9a-f]{12}-[0-9a-f]{8}"):
        if (folder / IN_USE).exists():
            yield folder


def snapshots(section: Path) -> Iterator[Path]:
    for path in _named(section, r"[0-9a-f]{12}\.json"):
        with suppress(OSError), path.open("rb") as stream:
            if re.match(rb'\{"format": \d+, "id": "%b"' % path.stem.encode(), stream.read(60)):
                yield path


def scratch_files(section: Path) -> list[Path]:
    return _named(section, _SCRATCH)


def _matrix(section: Path) -> Iterator[Path]:
    yield from snapshots(section)
    yield from scratch_files(section)
    if _has_keys(_json_in(section / "state"), "current", "base", "reads"):
        yield section / "state"
        yield from (lock for lock in _named(section, "lock") if not lock.stat().st_size)


FINDERS: dict[str, Callable[[Path], Iterator[Path]]] = {
    "wheels": _wheels,
    "environments": _environments,
    "conda": lambda section: iter(_named(section, rf"{CONDA_FOLDER}|{DRAFT_PREFIX}\w+")),
    "starts": _records(lambda value: _has_keys(value, "stamps")),
    "pages": _records(lambda value: _has_keys(value, "until", "links")),
    "metadata": _records(_is_metadata),
    "hosts": _records(lambda value: isinstance(value, bool)),
    "matrix": _matrix,
}


SECTIONS = tuple(FINDERS)
DEFAULT_LIMIT = "20GB"
_GATE = ".paddle-fit-gate"
_USER = ".paddle-fit-user-"


def size_limit() -> int:
    text = os.environ.get("PADDLE_FIT_CACHE_LIMIT") or DEFAULT_LIMIT
    size = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?([kmgt]?)(i?)b?", text.strip().lower())
    if not size:
        raise BadInput(Message("files.bad-cache-limit", text=text))
    return int(
        float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".find(size[2]) + 1 if size[2] else 0)
    )


def size_of(item: Path) -> int:
    """Return its bytes. An environment's are in its record, since adding them up is slow."""
    if _has_keys(record := _json_in(item / ENVIRONMENT_RECORD), "bytes"):
        return int(record["bytes"])
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(item) for name in names)
    total = 0
    for path in inside if item.is_dir() else [str(item)]:
        with suppress(OSError):
            total += os.lstat(path).st_size
    return total


def sizes(cache: Cache) -> dict[str, int]:
    return {name: sum(map(size_of, find(cache.root / name))) for name, find in FINDERS.items()}


def discard_folder(folder: Path) -> None:
    """Rename the folder and then remove it, so that a kill leaves nothing that looks whole."""
    draft = folder.with_name(DRAFT_PREFIX + os.urandom(8).hex())
    folder.rename(draft)
    remove_tree(draft)


def _remove(items: Iterable[Path]) -> int:
    """Return how many bytes were removed. An environment that is in use stays."""
    freed = 0
    for item in list(items):
        size = size_of(item)
        if (item / IN_USE).exists():
            with suppress(PermissionError), unless_held(item / IN_USE) as is_free:
                if is_free:
                    discard_folder(item)
        elif item.is_dir():
            discard_folder(item)
        else:
            item.unlink(missing_ok=True)
        freed += 0 if item.exists() else size
        if re.fullmatch(r"[0-9a-f]{24}|\.staging-\w+", item.parent.name):
            with suppress(OSError):
                item.parent.rmdir()
    return freed


def _in_use(root: Path) -> bool:
    return any(map(is_held, root.glob(f"{_USER}*")))


def _trim(root: Path, limit: int) -> None:
    """Drop what killed runs left, then whatever large thing was used longest ago."""
    environments = _environments(root / "environments")
    _remove(folder for folder in environments if not (folder / ENVIRONMENT_RECORD).exists())
    _remove((root / "wheels").glob(f"{DRAFT_PREFIX}*"))
    large = (
        item for name in ("wheels", "environments", "conda") for item in FINDERS[name](root / name)
    )
    by_folder = groupby(large, lambda item: root.joinpath(*item.relative_to(root).parts[:2]))
    entries = sorted(
        ((folder.stat().st_mtime, list(items)) for folder, items in by_folder), reverse=True
    )
    for _, items in entries:
        size = sum(map(size_of, items))
        if size > limit:
            _remove(items)
        else:
            limit -= size


@contextmanager
def using(cache: Cache) -> Iterator[None]:
    """Keep the cache from being cleared. The last run to finish trims it to its limit."""
    limit = size_limit()
    root = cache.writable_root
    with ExitStack() as use:
        with exclusive(root / _GATE):
            use.enter_context(exclusive(root / f"{_USER}{os.urandom(8).hex()}"))
        yield
    with suppress(OSError), exclusive(root / _GATE):
        if not _in_use(root):
            _trim(root, limit)


def clear(cache: Cache, sections: Iterable[str], on_wait: Callable[[], None]) -> int:
    """Return how many bytes were removed."""
    waiting = False
    while cache.root.is_dir():
        with exclusive(cache.root / _GATE):
            if not _in_use(cache.root):
                return _remove(
                    item for name in sections for item in FINDERS[name](cache.root / name)
                )
        if not waiting:
            on_wait()
        waiting = True
        time.sleep(0.2)
    return 0

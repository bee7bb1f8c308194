"""Telling the files that paddle-fit wrote from others in the cache folder.

PADDLE_FIT_CACHE_DIR may name a folder in which the user has a ``wheels`` or ``metadata`` of
their own, so a file counts as ours only by both its name and its content.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

UNPACKED_PREFIX, DRAFT_PREFIX = "unpacked-", ".paddle-fit-draft-"
MANIFEST = "paddle-fit-wheel.json"
_SCRATCH = r"\.(?:[0-9a-f]{12,32}\.json|state|\.journal)\.\d+-\d+\.tmp"
"""What ``write_atomically`` leaves when it is killed."""


def _named(folder: Path, pattern: str) -> list[Path]:
    try:
        return [p for p in folder.iterdir() if re.fullmatch(pattern, p.name) and not p.is_symlink()]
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
        yield from (p for p in _named(section, r"[0-9a-f]{32}\.json") if is_ours(_json_in(p)))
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
            yield from (
                p for p in _named(folder, r"[^.].*") if p.is_file() and p.stat().st_size == size
            )
        yield from _named(folder, rf"\.lock|\.partial|\.journal|{_SCRATCH}")
    for folder in _named(section, r"\.staging-\w{8}"):  # Of release 0.1.
        yield from _named(folder, r".*\.whl")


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
    "pages": _records(lambda value: _has_keys(value, "until", "links")),
    "metadata": _records(_is_metadata),
    "hosts": _records(lambda value: isinstance(value, bool)),
    "matrix": _matrix,
}

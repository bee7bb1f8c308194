"""Recovering from the journal of release 0.1, which moved old files aside and then ran pip.

It lists absolute paths: ``moved``, each saved under its number, and ``written``. pip may have
gone on after the kill, and so may the user, so after any later work, every whole package stays.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path

from paddle_fit.files import remove_tree
from paddle_fit.installing.installed import Distribution, distributions_in, files_of, slot_of
from paddle_fit.installing.layout import Layout
from paddle_fit.installing.transaction import move, remove_files
from paddle_fit.model.inputs import canonical

UNDO_FOLDER = ".paddle-fit-undo"
_LISTS = ("RECORD", "installed-files.txt")


def _names(layout: Layout, journal: Mapping[str, list[str]], key: str) -> list[str | None]:
    """In this environment, though it be a copy of the one that the journal was written in."""
    site = os.path.join("", os.path.relpath(layout.sites[0], layout.root), "")
    sample = next((path for path in journal["written"] if site in path), None)
    root = sample[: sample.index(site)] if sample else str(layout.root)
    prefixes = (root, os.path.join(os.path.realpath(root), ""))
    return [
        next(
            (layout.name_of(layout.root / path[len(p) :]) for p in prefixes if path.startswith(p)),
            None,
        )
        for path in journal[key]
    ]


def _listed_in(layout: Layout, record: Path, info: str, scratch: Path) -> set[str | None]:
    """The files of a package whose list may be lying under a number."""
    scratch.mkdir(exist_ok=True)
    (scratch / os.path.basename(info)).write_bytes(record.read_bytes())
    listed = files_of(scratch, layout.root / os.path.dirname(info)) or []
    remove_tree(scratch)
    return set(map(layout.name_of, listed))


def _staying(layout: Layout, moved: set[str], written: set[str]) -> dict[Distribution, set[str]]:
    """The whole packages and their files; without the killed pip's, if nothing came after it."""
    whole = {}
    for each in distributions_in(layout.sites):
        files = set(filter(None, map(layout.name_of, files_of(each.info) or ())))
        # pip writes the RECORD early, but marks the package as its own only at the end.
        finished = (each.info / "INSTALLER").exists() or not files & written
        present = (os.path.lexists(layout.root / name) for name in files & (moved | written))
        if files and finished and all(present):
            whole[each] = files
    half_written = [layout.root / name for name in written.difference(*whole.values())]
    killed_at = max(
        (path.lstat().st_mtime for path in half_written if path.is_file()), default=None
    )
    if killed_at is None or any(each.info.stat().st_mtime > killed_at for each in whole):
        return whole
    return {
        each: files
        for each, files in whole.items()
        if layout.name_of(each.info / "METADATA") not in written
    }


def recover(layout: Layout, folder: Path) -> bool:
    """Returns whether the folder now holds nothing of value. ``ValueError`` if it is unreadable."""
    if not (folder / "journal").exists():
        return True  # The change was complete.
    try:
        journal = json.loads((folder / "journal").read_bytes())
        moved, written = (_names(layout, journal, key) for key in ("moved", "written"))
    except (KeyError, TypeError, AttributeError) as fault:
        raise ValueError(fault) from None
    copies = [(name, folder / str(number)) for number, name in enumerate(moved)]
    saved = {name: copy for name, copy in copies if name and os.path.lexists(copy)}
    staying = _staying(layout, set(filter(None, moved)), set(filter(None, written)))
    whole = {slot_of(each.release.name) for each in staying}
    claimed = set().union(*staying.values())
    undone = {
        layout.name_of(file)
        for each in distributions_in(layout.sites)
        if each not in staying and layout.name_of(each.info / "METADATA") in written
        for file in files_of(each.info) or ()
    }
    originals = set(moved) - saved.keys()
    remove_files(layout.root, filter(None, (set(written) | undone) - originals - claimed), layout)
    replaced: set[str | None] = set()
    for name, copy in saved.items():
        info, file = os.path.split(name)
        project = canonical(os.path.basename(info).partition("-")[0])
        if file in _LISTS and info.endswith("-info") and slot_of(project) in whole:
            replaced |= _listed_in(layout, copy, name, folder / "list")
            replaced |= {each for each in saved if each.startswith(info + os.sep)}
    for name, copy in saved.items():
        is_wanted = name not in replaced and not name.endswith(".pyc")
        if is_wanted and not os.path.lexists(layout.root / name):
            move(copy, layout.root / name)
    return not any(name is None and os.path.lexists(copy) for name, copy in copies)

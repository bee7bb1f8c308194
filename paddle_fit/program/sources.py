"""The Python files and notebooks under the paths that the user names."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit.errors import BadInput
from paddle_fit.events import Reporter
from paddle_fit.files import encoding_of, unreadable
from paddle_fit.model.message import Message
from paddle_fit.text import one_line

MAX_SOURCE, MAX_NOTEBOOK = 4_000_000, 200_000_000
_SUFFIXES = (".py", ".pyw", ".ipynb")
_NOT_THE_USERS = ("site-packages", "dist-packages", "node_modules", "__pycache__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_CELL_OF_PYTHON = r"\s*%%(time|timeit|capture|prun|writefile +(-a +)?\S+\.py)\b"


class Piece(NamedTuple):
    """A file, or a notebook's cell."""

    prefix: str
    """What comes before a line number: ``train.py:``."""
    text: str


def _files_in(folder: str, reporter: Reporter) -> Iterator[Path]:
    def warn(error: OSError) -> None:
        reporter.warn(Message("program.unreadable", path=error.filename, fault=error.strerror))

    for place, folders, files in os.walk(folder, onerror=warn):
        is_environment = any(mark in (*files, *folders) for mark in _ENVIRONMENT_MARKS)
        # A project whose own folder is the environment still has its files beside pyvenv.cfg.
        if is_environment and place != folder:
            folders.clear()
            continue
        folders[:] = sorted(e for e in folders if e[0] != "." and e not in _NOT_THE_USERS)
        yield from (Path(place, name) for name in sorted(files) if name.lower().endswith(_SUFFIXES))


def files_under(paths: Sequence[str], reporter: Reporter) -> list[Path]:
    found: list[Path] = []
    for name in map(os.path.expanduser, paths):
        try:
            os.stat(name)
        except OSError as error:
            raise unreadable(Message("program.the-code"), name, error) from None
        inside = list(_files_in(name, reporter)) if os.path.isdir(name) else [Path(name)]
        if not inside:
            raise BadInput(Message("program.no-python", path=name))
        found += inside
    return list(dict.fromkeys(found))


def _cells(text: str) -> Iterator[tuple[int, str]]:
    notebook = json.loads(text)
    cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
    for number, cell in enumerate(cells, 1):
        source = "".join(cell.get("source") or cell.get("input") or "")
        is_python = not source.lstrip().startswith("%%") or re.match(_CELL_OF_PYTHON, source)
        if cell["cell_type"] == "code" and is_python:
            yield number, re.sub(r"\A(\s*)%%.*", r"\1", source)


def pieces_of(path: Path, reporter: Reporter) -> list[Piece]:
    """None of a file that never mentions Paddle, which is what makes a huge folder quick."""
    is_notebook, name = path.suffix.lower() == ".ipynb", one_line(str(path))
    try:
        if not path.is_file():
            return []
        if path.stat().st_size > (limit := MAX_NOTEBOOK if is_notebook else MAX_SOURCE):
            reporter.warn(Message("program.too-large", path=name, limit=limit))
            return []
        data = path.read_bytes()
        if b"paddle" not in data.replace(b"\0", b""):
            return []
        text = data.decode(encoding_of(data) or "latin_1", "replace").lstrip("\ufeff")
        if not is_notebook:
            return [Piece(f"{name}:", text)]
        return [Piece(f"{name}:cell {number}:", source) for number, source in _cells(text)]
    except OSError as error:
        reporter.warn(Message("program.unreadable", path=name, fault=error.strerror))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        reporter.warn(Message("program.not-a-notebook", path=name))
    return []

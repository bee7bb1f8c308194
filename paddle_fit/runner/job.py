"""What is to be run: its code, its project, and what the code itself says of its needs."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from paddle_fit._util.files import read_text
from paddle_fit.errors import BadInput
from paddle_fit.lockfile.writing import LOCK_NAME
from paddle_fit.messages import Message
from paddle_fit.model.program import Program
from paddle_fit.program.bounds import read_program
from paddle_fit.program.flow import Need, expressions_of
from paddle_fit.program.imports import Import, ImportGraph, ParsedSource
from paddle_fit.program.names import providers_of, pythons_with
from paddle_fit.program.sources import is_valid_python, root_of
from paddle_fit.project.declarations import declarations_for
from paddle_fit.runner.launch import is_a_command

_START_A_PROCESS = ("system", "popen", "Popen", "run", "call", "check_call", "check_output")
_GENERICS = ("list", "dict", "tuple", "set", "frozenset", "type")
_SYNTAX_SINCE = {
    "NamedExpr": ">=3.8",
    "Match": ">=3.10",
    "TryStar": ">=3.11",
    "TypeAlias": ">=3.12",
    "TypeVar": ">=3.12",
}


class Job(NamedTuple):
    graph: ImportGraph
    program: Program
    root: Path
    folders: list[Path]
    """From the script's up to the root."""
    declarations: list[Path]
    """The files that list its requirements, the nearest first."""
    inline_script: Path | None
    """The script, if it lists its requirements itself. The project's then do not count."""

    @property
    def home(self) -> Path:
        """The folder in which its lock belongs, and from which its requirements are read."""
        declaring = {path.parent for path in self.declarations}
        for folder in self.folders:
            has_lock = (folder / LOCK_NAME).exists() or any(folder.glob("*lock.toml"))
            if has_lock or folder in declaring:
                return folder
        return self.root

    @property
    def packages(self) -> list[Import]:
        """The imports that an installed package has to serve."""
        wanted = (line for line in self.graph.imports if line.need)
        return [line for line in wanted if pythons_with(line.module) is None]

    @property
    def unknown(self) -> list[Import]:
        """The imports for which the table knows no project."""
        others = (line for line in self.packages if line.top_level != "paddle")
        return [line for line in others if not any(map(providers_of, line.dotted_names))]

    @property
    def pythons(self) -> SpecifierSet:
        """The Pythons that have its syntax, and the standard modules that it needs to start."""
        needed = (line.module for line in self.graph.imports if line.need is Need.CERTAIN)
        bounds = [str(pythons_with(module) or "") for module in needed]
        bounds += (_SYNTAX_SINCE.get(type(node).__name__, "") for node, _ in self._nodes())
        parts = (part for parts in self.graph.parts.values() for part in parts)
        bounds += (bound for part in parts for bound in _bounds_of_annotations(part))
        return SpecifierSet(",".join({*bounds} - {"<3"}))

    @property
    def has_later_syntax(self) -> bool:
        """Whether our own Python cannot parse a file that must run, though a later one may."""
        files = (file for file, need in self.graph.files.items() if need is Need.CERTAIN)
        return sys.version_info < (3, 12) and not all(map(is_valid_python, files))

    @property
    def calls_pip(self) -> bool:
        """Whether it runs pip. Its environment then needs one, or the user's would be changed."""
        calls = (node for node, _ in self._nodes() if isinstance(node, ast.Call))
        started = (call for call in calls if getattr(call.func, "attr", "") in _START_A_PROCESS)
        return any(re.search(r"\bpip3?\b", ast.unparse(call)) for call in started)

    def _nodes(self) -> Iterator[tuple[ast.AST, str]]:
        for statement, place in self.graph.statements():
            yield from ((node, place) for node in (statement, *expressions_of(statement)))

    def names_used(self) -> dict[str, str]:
        """Return dotted names such as ``numpy.float``, each with the place of its first use."""
        needed = [line for line in self.graph.imports if line.need is Need.CERTAIN]
        lines = reversed([*self.packages, *needed])
        found = {name: line.place for line in lines for name in line.dotted_names}
        aliases = {}
        for node, place in self._nodes():
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                aliases.update(
                    {alias.asname or alias.name: prefix + alias.name for alias in node.names}
                )
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                module = aliases.get(getattr(node.value, "id", ""))
                found.setdefault(f"{module}.{node.attr}", place)
        return found


def _bounds_of_annotations(part: ParsedSource) -> Iterator[str]:
    """Yield the Pythons that can evaluate ``list[int]`` and ``int | None`` in a signature."""
    futures = (node for node in part.tree.body if getattr(node, "module", "") == "__future__")
    if any("annotations" in ast.unparse(node) for node in futures):
        return
    for statement, need in part.needs.items():
        if need is Need.CERTAIN and isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
            arguments = (node for node in ast.walk(statement.args) if isinstance(node, ast.arg))
            written = filter(None, (statement.returns, *(node.annotation for node in arguments)))
            for node in (node for annotation in written for node in ast.walk(annotation)):
                if isinstance(node, ast.BitOr):
                    yield ">=3.10"
                elif isinstance(node, ast.Subscript) and ast.unparse(node.value) in _GENERICS:
                    yield ">=3.9"


def _scripts_among(words: Iterable[str]) -> Iterator[Path]:
    """Yield those that a launcher is given: ``train.py``, ``main:app``, or in ``train.sh``."""
    for word in words:
        path = Path(re.sub(r"^([\w.]+):\w+$", lambda m: m[1].replace(".", "/") + ".py", word))
        if path.suffix == ".sh" and os.path.isfile(path):
            text = re.sub(r"(?m)^\s*#.*", "", read_text(path, path.name))
            yield from _scripts_among(re.findall(r"[\w./-]+\.py\b", text))
        elif path.suffix == ".py" and os.path.isfile(path):
            yield path


def _entry_files(words: tuple[str, ...]) -> list[Path]:
    if words[0].startswith("-") or words[0].endswith(".sh") or is_a_command(words[0]):
        return list(islice(_scripts_among(words), 1))
    script = Path(words[0], "__main__.py") if os.path.isdir(words[0]) else Path(words[0])
    if not script.is_file():
        raise BadInput(Message("run.no-script", path=words[0]))
    return [script]


def _has_inline_metadata(script: Path) -> bool:
    is_python = script.suffix == ".py" and b"# /// script" in script.read_bytes()
    return is_python and bool(re.search(r"(?m)^# /// script\s*$", read_text(script, script.name)))


def read_job(words: tuple[str, ...]) -> Job:
    entries = [entry.absolute() for entry in _entry_files(words)]
    start = entries[0].resolve().parent if entries else Path.cwd()
    root = root_of(start)
    graph = ImportGraph(root)
    if module := re.match(r"(?:python3? )?(?:-[uOB]+ )*-m (\S+)", " ".join(words)):
        graph.enter_module(module[1], "-m")
    for entry in entries:
        graph.enter(entry)
    inline = next((entry.resolve() for entry in entries if _has_inline_metadata(entry)), None)
    return Job(
        graph,
        read_program(graph),
        root,
        [folder for folder in (start, *start.parents) if folder.is_relative_to(root)],
        [inline] if inline else declarations_for([start / "_", *graph.files], root),
        inline,
    )

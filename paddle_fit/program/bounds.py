"""From a program's files to the releases that have all the names that it uses."""

from __future__ import annotations

import ast
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from paddle_fit.messages import Message
from paddle_fit.model.events import Reporter
from paddle_fit.model.program import Bound, MissingName, Program
from paddle_fit.program import names
from paddle_fit.program.flow import Need, expressions_of
from paddle_fit.program.imports import ImportGraph
from paddle_fit.program.sources import cannot_read, files_under, mentions_paddle, root_of, trees_of
from paddle_fit.program.uses import DottedName, Use, UseFinder

_MOST_UNKNOWN = 5
_STATIC_INPUTS = {("paddle", "fluid", "data"), ("paddle", "fluid", "layers", "data")}


def _find_uses(
    path: Path, trees: Iterable[tuple[str, ast.Module]], certain: Container[ast.AST] | None = None
) -> UseFinder:
    finder = UseFinder(certain)
    try:
        finder.read(list(trees))
    except RecursionError:
        raise cannot_read(path, Message("program.too-deep")) from None
    return finder


def _uses_in(graph: ImportGraph) -> Iterator[UseFinder]:
    for path in filter(mentions_paddle, graph.parts):
        parts = graph.parts[path]
        certain = {
            node
            for part in parts
            for statement, need in part.needs.items()
            if min(need, graph.files[path]) is Need.CERTAIN
            for node in (statement, *expressions_of(statement))
        }
        yield _find_uses(path, ((part.prefix, part.tree) for part in parts), certain)


def _bound(
    package: str,
    uses_by_file: Iterable[Mapping[Use, str]],
    assigned: set[DottedName],
    *,
    count_ignored: bool = False,
) -> Bound:
    """Return, for each release, the names that the program needs and the release lacks."""
    places: dict[tuple[DottedName, frozenset[Version]], list[str]] = defaultdict(list)
    for uses in uses_by_file:
        in_this_file: dict[tuple[DottedName, frozenset[Version]], str] = {}
        for (path, guarded), place in uses.items():
            if path[0] != package:
                continue
            for length, missing in names.lacking(path, count_ignored=count_ignored):
                if length > guarded and path[:length] not in assigned:
                    in_this_file.setdefault((path[:length], missing), place)
        for key, place in in_this_file.items():
            places[key].append(place)
    commonest_first = sorted(places.items(), key=lambda item: -len(item[1]))
    lacks = [
        (
            MissingName(names.spelled(path), found[0], len(found), frozenset(names.having(path))),
            missing,
        )
        for (path, missing), found in commonest_first
    ]
    return Bound(
        {
            release: tuple(lack for lack, missing in lacks if release in missing)
            for release in names.releases_of(package)
        }
    )


def _unknown(uses: Iterable[tuple[Use, str]], assigned: set[DottedName]) -> tuple[MissingName, ...]:
    """Return the first few names directly under ``paddle`` that no release has."""
    found: dict[DottedName, MissingName] = {}
    for (path, guarded), place in uses:
        start = path[:2]
        is_public = len(start) == 2 and start[0] == "paddle" and not start[1].startswith("_")
        if is_public and guarded < 2 and start not in assigned and not names.having(start):
            found.setdefault(start, MissingName(names.spelled(start), place))
    return tuple(found.values())[:_MOST_UNKNOWN]


def read_code(paths: Sequence[str], reporter: Reporter) -> Program:
    """Read what ``--code`` names: a whole folder, or a file and the modules that it imports."""
    folders = [name for name in paths if os.path.isdir(os.path.expanduser(name))]
    # A folder has no entry file to start from, so every use in it counts as needed.
    files = [
        _find_uses(path, trees_of(path))
        for folder in folders
        for path in filter(mentions_paddle, files_under([folder], reporter))
    ]
    for entry in files_under([name for name in paths if name not in folders], reporter):
        graph = ImportGraph(root_of(entry.absolute().parent))
        graph.enter(entry)
        files += _uses_in(graph)
    return _program_of(files)


def read_program(graph: ImportGraph) -> Program:
    """Read what ``run`` is to start, also for the releases of Paddle that it asks for itself."""
    program = _program_of(_uses_in(graph))
    if not any(line.top_level == "paddleocr" for line in graph.imports):
        program = program._replace(paddleocr=None)  # It is unused, or the project is PaddleOCR.
    lacks = program.paddle.lacks
    for lack, refused in _stated_limits(program, graph):
        narrowed = {**lacks, **{release: (*lacks[release], lack) for release in refused}}
        if Bound(narrowed).allowed:
            lacks = narrowed
    return program._replace(paddle=Bound(lacks))


def _stated_limits(
    program: Program, graph: ImportGraph
) -> Iterator[tuple[MissingName, list[Version]]]:
    """Yield each ``require_version()``, and a need of static graphs, with the releases it bars."""
    releases = names.releases_of("paddle")
    for statement, place in graph.statements():
        for call in expressions_of(statement) if isinstance(statement, ast.Expr) else ():
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("require_version"):
                arguments = " ".join(map(ast.unparse, (*call.args, *call.keywords)))
                if ends := [Version(end) for end in re.findall(r"'(\d[\d.]*\d)'", arguments)]:
                    highest = ends[1] if ends[1:] else max(releases)
                    refused = [release for release in releases if not ends[0] <= release <= highest]
                    yield MissingName(ast.unparse(call), place), refused
    if program.static_graph and not program.wanted.lacks[Version("1.8.5")]:
        lack = MissingName("static graphs by default", program.static_graph)
        yield lack, [release for release in releases if release.major > 1]


def _program_of(files: Iterable[UseFinder]) -> Program:
    finders = [finder for finder in files if finder.mentioned]
    every = [finder.uses for finder in finders]
    needed = [finder.certain_uses for finder in finders]
    uses = [(use, place) for finder in finders for use, place in finder.uses.items()]
    mentioned = {path for finder in finders for path in finder.mentioned}
    assigned = {path for finder in finders for path in finder.assigned}
    static_inputs = (place for use, place in uses if use.path in _STATIC_INPUTS)
    enables_static = ("paddle", "enable_static") in mentioned
    uses_ocr = any(path[0] == "paddleocr" for path in mentioned)
    # PaddleOCR 2 ignores the keywords of 3, so it serves only code that nothing else can run.
    ocr_bounds = (
        _bound("paddleocr", every, assigned, count_ignored=True),
        _bound("paddleocr", every, assigned),
        _bound("paddleocr", needed, assigned),
    )
    ocr = next((bound for bound in ocr_bounds if bound.allowed), ocr_bounds[-1])
    return Program(
        paddle=_bound("paddle", needed, assigned),
        wanted=_bound("paddle", every, assigned),
        paddleocr=ocr if uses_ocr else None,
        files=len(finders),
        static_graph=None if enables_static else next(static_inputs, None),
        unknown=_unknown(uses, assigned),
        names=frozenset(".".join(use.path) for use, _ in uses),
    )

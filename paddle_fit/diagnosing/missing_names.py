"""A name of Paddle or PaddleOCR that a log shows to be missing, and the releases that have it."""

from __future__ import annotations

from collections.abc import Iterator

from paddle_fit.diagnosing.logfacts import Hits, LogFacts, first, groups_of
from paddle_fit.model.build import release_of
from paddle_fit.model.findings import Finding, Reinstall
from paddle_fit.model.message import Message
from paddle_fit.model.program import Bound, Lack
from paddle_fit.program import names
from paddle_fit.program.names import KEYWORDS, RESULT

_CLASS = ("paddleocr", "PaddleOCR")
_COMPILED = ("libpaddle", "core_avx", "core_noavx", "core")
"""These go missing when a library cannot be loaded, which other lines explain."""


def _paths(hits: Hits) -> Iterator[tuple[tuple[str, ...], str, bool]]:
    """Each with its line, and whether it was imported."""
    for hit in hits.get("missing_import", ()):
        yield tuple(".".join(reversed(groups_of(hit))).split(".")), hit.line, True
    for hit in hits.get("missing_attribute", ()):
        owner, name = groups_of(hit)
        start = (_CLASS[0], owner + RESULT) if owner == _CLASS[1] else owner.split(".")
        yield (*start, name), hit.line, False
    for hit in hits.get("unknown_keyword", ()):
        *method, keyword = groups_of(hit)
        called = [_CLASS[1] + RESULT, "ocr"] if method else [_CLASS[1]]
        # The line alone is how people quote it; a whole traceback would name PaddleOCR.
        if "paddle" in hits or not (method or "traceback" in hits):
            yield (_CLASS[0], *called[:-1], called[-1] + KEYWORDS, keyword), hit.line, False


def _finding(path: tuple[str, ...], line: str, seen: LogFacts) -> Finding | None:
    package, name, having = path[0], names.spelled(path), names.having(path)
    every = names.releases_of(package)
    if not having:
        return None
    bound = Bound.of(Lack(name, "", having=frozenset(having)), every)
    project = "paddlepaddle" if package == "paddle" else package
    releases = f"{project}{bound.specifier}"
    if package == "paddleocr":
        is_older = having[-1].major < every[-1].major
        id = "log.older-paddleocr.fix" if is_older else "log.newer-paddleocr.fix"
        fix = Message(id, specifier=bound.specifier)
        message = Message("log.missing-name", name=name, releases=releases)
        return Finding("python-dependency", message, fix, line) if bound.specifier else None
    is_there = seen.paddle and not bound.lacks_in(release_of(seen.paddle))
    if having == every or (is_there and len(path) == 2):
        message = Message("log.hollow-paddle", name=name, releases=releases)
        return Finding("not-installed", message, Message("log.hollow-paddle.fix"), line)
    message = Message("log.missing-name", name=name, releases=releases)
    return Finding("python-dependency", message, Reinstall(paddle=bound.specifier), line)


def missing_names(hits: Hits, seen: LogFacts) -> Iterator[Finding]:
    for path, line, is_imported in _paths(hits):
        if path[0] not in names.PACKAGES or path[-1] in _COMPILED:
            continue
        if finding := _finding(path, line, seen):
            companion = first(hits, "failing_companion")
            needs_older = names.releases_of(path[0])[-1] not in names.having(path)
            if companion and needs_older and isinstance(finding.fix, Reinstall):
                finding = finding._replace(
                    alternative=Message("fix.or-the-companion", name=companion)
                )
            yield finding
        elif is_imported and path[0] == "paddle":
            message = Message("log.other-api", name=names.spelled(path))
            yield Finding("python-dependency", message, Message("log.other-api.fix"), line)

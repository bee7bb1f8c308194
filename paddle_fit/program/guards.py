"""The forms of code that give a use a fallback: ``try``, ``suppress``, a test of the release."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Sequence

IsOurs = Callable[[ast.AST], object]
_PROBE = re.compile(
    r"^(hasattr|getattr|find_spec|dir|TYPE_CHECKING|__version__|full_version)$|compiled_with_(?!cuda)"
    r"|(?i:(paddle|fluid|pd|ocr)\w*_ver|version\w*_(paddle|fluid|pd|ocr))"
)
"""A name in a condition that asks what is installed."""
_INSPECTORS = ("hasattr", "getattr", "dir")
_ABSENCE = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_ANYTHING = {"Exception", "BaseException"}
_BAD_ARGUMENT = {"TypeError", "ValueError"}
_EXITS = ("sys.exit", "exit", "quit", "os._exit")
_SHORT_TRY = 3
"""A longer block that catches everything is a program's last resort, and no fallback."""


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _gives_up(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    call = last.value if isinstance(last, ast.Expr) else None
    return isinstance(last, ast.Raise) or (
        isinstance(call, ast.Call) and ast.unparse(call.func) in _EXITS
    )


def _is_nothing(value: ast.AST | None) -> bool:
    return value is None or ast.unparse(value) in ("None", "''", "[]", "{}", "()")


def _goes_another_way(handler: ast.ExceptHandler, is_ours: IsOurs) -> bool:
    """One that only reports the failure leaves the program without what it wanted."""
    return all(isinstance(each, (ast.Pass, ast.Continue)) for each in handler.body) or any(
        isinstance(node, (ast.Import, ast.ImportFrom))
        or (isinstance(node, (ast.Assign, ast.Return)) and not _is_nothing(node.value))
        or is_ours(node)
        for node in ast.walk(handler)
    )


def _tolerates_absence(caught: set[str], body: Sequence[ast.stmt], has_a_way: bool = True) -> bool:
    nodes = [node for statement in body for node in ast.walk(statement)]
    only_imports = not any(isinstance(each, (ast.Call, ast.FunctionDef)) for each in nodes)
    is_short = sum(isinstance(each, ast.stmt) for each in nodes) <= _SHORT_TRY
    is_probe = has_a_way and is_short and not any(isinstance(e, ast.FunctionDef) for e in body)
    catches_all = bool(caught & _ANYTHING) or (is_probe and bool(caught & _BAD_ARGUMENT))
    return bool(caught & _ABSENCE) or (catches_all and (is_probe or only_imports))


def _caught_by(handler: ast.ExceptHandler) -> set[str]:
    return _names_in(handler.type) if handler.type else _ANYTHING


def has_fallback(node: ast.Try, is_ours: IsOurs) -> bool:
    return any(
        _tolerates_absence(_caught_by(each), node.body, _goes_another_way(each, is_ours))
        and not _gives_up(each)
        for each in node.handlers
    )


def survives_a_bad_keyword(node: ast.Try, is_ours: IsOurs) -> bool:
    return any(
        _caught_by(each) & (_ANYTHING | _BAD_ARGUMENT) and _goes_another_way(each, is_ours)
        for each in node.handlers
    )


def suppresses_absence(node: ast.With) -> bool:
    opened = [
        _names_in(item.context_expr)
        | {getattr(getattr(item.context_expr, "func", None), "attr", "")}
        for item in node.items
    ]
    return any("suppress" in names and _tolerates_absence(names, node.body) for names in opened)


def asks_what_is_installed(test: ast.AST, answers: Collection[str], is_ours: IsOurs) -> bool:
    """``answers`` are the variables that hold the result of such a test."""
    for node in ast.walk(test):
        if isinstance(node, ast.Name) and node.id in answers:
            return True
        word = getattr(node, "attr", None) or getattr(node, "id", None)
        # ``hasattr(self, "x")`` says nothing of the release.
        asks_of_another = word in _INSPECTORS and not any(map(is_ours, ast.walk(test)))
        if word and _PROBE.search(word) and not asks_of_another:
            return True
        called = node.func if isinstance(node, ast.Call) else None
        if "version" in getattr(called, "attr", getattr(called, "id", "")).lower():
            return True
        if word == "version" and is_ours(node):
            return True
    return False

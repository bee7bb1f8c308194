"""The names of Paddle and PaddleOCR that one file cannot run without."""

from __future__ import annotations

import ast
import builtins
import re
from collections import ChainMap
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from paddle_fit.program import names
from paddle_fit.program.names import KEYWORDS, PACKAGES, RESULT

DottedName = tuple[str, ...]
_Resolver = Callable[[ast.AST], object]
"""Returns something true for a node that stands for a name of Paddle's or PaddleOCR's."""
_PROBE = re.compile(
    r"^(hasattr|getattr|find_spec|dir|TYPE_CHECKING|__version__|full_version)$|compiled_with_(?!cuda)"
    r"|(?i:(paddle|fluid|pd|ocr)\w*_ver|version\w*_(paddle|fluid|pd|ocr))"
)
"""A name in a condition that asks what is installed."""
_INSPECTORS = ("hasattr", "getattr", "dir")
_MISSING_NAME_ERRORS = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_ANY_ERROR = {"Exception", "BaseException"}
_BAD_ARGUMENT_ERRORS = {"TypeError", "ValueError"}
_EXITS = ("sys.exit", "exit", "quit", "os._exit")
_SHORT_TRY = 3
"""A longer block that catches everything is a program's last resort, and no fallback."""


def _names_in(node: ast.AST) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}


def last_name(node: ast.AST) -> str:
    """Return ``b`` for both ``b`` and ``a.b``, and an empty string for any other node."""
    return getattr(node, "attr", getattr(node, "id", ""))


def called_name(node: ast.AST) -> str:
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def _gives_up(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    call = last.value if isinstance(last, ast.Expr) else None
    return isinstance(last, ast.Raise) or (
        isinstance(call, ast.Call) and ast.unparse(call.func) in _EXITS
    )


def _is_empty_value(value: ast.AST | None) -> bool:
    return value is None or ast.unparse(value) in ("None", "''", "[]", "{}", "()")


def _has_alternative(handler: ast.ExceptHandler, is_paddles: _Resolver) -> bool:
    """Whether the handler does the job another way, rather than only report the failure."""
    return all(
        isinstance(statement, (ast.Pass, ast.Continue)) for statement in handler.body
    ) or any(
        isinstance(node, (ast.Import, ast.ImportFrom))
        or (isinstance(node, (ast.Assign, ast.Return)) and not _is_empty_value(node.value))
        or is_paddles(node)
        for node in ast.walk(handler)
    )


def _tolerates_absence(
    caught: set[str], body: Sequence[ast.stmt], *, has_alternative: bool
) -> bool:
    """Whether catching these errors around this block is meant to allow for a missing name."""
    if caught & _MISSING_NAME_ERRORS:
        return True
    nodes = [node for statement in body for node in ast.walk(statement)]
    is_short = sum(isinstance(node, ast.stmt) for node in nodes) <= _SHORT_TRY
    defines_function = any(isinstance(statement, ast.FunctionDef) for statement in body)
    if has_alternative and is_short and not defines_function:
        return bool(caught & (_ANY_ERROR | _BAD_ARGUMENT_ERRORS))
    only_imports = not any(isinstance(node, (ast.Call, ast.FunctionDef)) for node in nodes)
    return only_imports and bool(caught & _ANY_ERROR)


def _caught_by(handler: ast.ExceptHandler) -> set[str]:
    return _names_in(handler.type) if handler.type else _ANY_ERROR


def has_fallback(node: ast.Try, is_paddles: _Resolver) -> bool:
    return any(
        _tolerates_absence(
            _caught_by(handler), node.body, has_alternative=_has_alternative(handler, is_paddles)
        )
        and not _gives_up(handler)
        for handler in node.handlers
    )


def _survives_bad_keyword(node: ast.Try, is_paddles: _Resolver) -> bool:
    return any(
        _caught_by(handler) & (_ANY_ERROR | _BAD_ARGUMENT_ERRORS)
        and _has_alternative(handler, is_paddles)
        for handler in node.handlers
    )


def suppresses_absence(node: ast.With) -> bool:
    for item in node.items:
        words = {*_names_in(item.context_expr), called_name(item.context_expr)}
        if "suppress" in words and _tolerates_absence(words, node.body, has_alternative=True):
            return True
    return False


def _asks_what_is_installed(
    test: ast.AST, probe_variables: Collection[str], is_paddles: _Resolver
) -> bool:
    """Whether the condition tests Paddle's version or names, or a variable from such a test."""
    is_about_others = not any(map(is_paddles, ast.walk(test)))
    for node in ast.walk(test):
        if isinstance(node, ast.Name) and node.id in probe_variables:
            return True
        word = last_name(node)
        # ``hasattr(self, "x")`` and ``numpy.__version__`` say nothing of the release.
        if is_about_others and (word in _INSPECTORS or "attr='__version__'" in ast.dump(node)):
            continue
        if _PROBE.search(word):
            return True
        if "version" in called_name(node).lower() or (word == "version" and is_paddles(node)):
            return True
    return False


class Use(NamedTuple):
    path: DottedName
    guarded: int = 0
    """So many of its first names may be missing: the program has a fallback for that."""


class UseFinder(ast.NodeVisitor):
    """Follows names through the imports and assignments of one file."""

    def __init__(self, certain: Container[ast.AST] | None = None) -> None:
        """``certain`` are the nodes that are sure to run. Without them, all count as sure."""
        self._certain = certain
        self.uses: dict[Use, str] = {}
        """Each unguarded use, with the first place where it occurs."""
        self.certain_uses: dict[Use, str] = {}
        self.mentioned: set[DottedName] = set()
        """Every name that is used, guarded or not."""
        self.assigned: set[DottedName] = set()
        """What the program itself puts into a module."""
        self._aliases: ChainMap[str, Use | None] = ChainMap()
        self._starred: list[Use | None] = []
        """The modules of ``import *``. None is one that is not Paddle's."""
        self._factories: dict[str, Use | None] = {}
        """What the program's own functions return."""
        self._probe_variables: set[str] = set()
        self._dictionaries: dict[str, list[tuple[str, ast.AST]]] = {}
        self._guard_depth = 0
        """How many enclosing ``try`` or ``if`` statements allow for a missing name."""
        self._prefix = ""
        self._function = ""
        self._import_only_guards = 0
        """How many of the enclosing guards would not catch a refused keyword."""
        self._deferred: list[tuple[ast.AST, ChainMap[str, Use | None], int, str]] = []
        """The functions that are yet to be read, each with its aliases, guard depth and prefix."""

    def read(self, trees: Sequence[tuple[str, ast.Module]]) -> None:
        """Read the file, or all its cells, each with what comes before a line number in it."""
        self._read_once(trees)
        # Code may use the ``self.ocr`` that a later method makes, or what a function returns.
        attributes = {name: use for name, use in self._aliases.maps[-1].items() if "." in name}
        if attributes or self._factories:
            self._aliases = ChainMap(attributes)
            self._starred = []
            self._guard_depth = 0
            self._read_once(trees)

    def _read_once(self, trees: Sequence[tuple[str, ast.Module]]) -> None:
        for prefix, tree in trees:
            self._prefix = prefix
            self._block(tree.body)
        # A function's body sees the names that are bound after it, so it is read last.
        while self._deferred:
            node, self._aliases, self._guard_depth, self._prefix = self._deferred.pop(0)
            self._function = getattr(node, "name", "")
            self.generic_visit(node)

    @contextmanager
    def _guarded(self, *, applies: bool) -> Iterator[None]:
        self._guard_depth += applies
        yield
        self._guard_depth -= applies

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        before = self._guard_depth
        for statement in statements:
            self.visit(statement)
            # What follows is the other branch.
            if isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Return):
                self._guard_depth += self._is_probe(statement.test)
        self._guard_depth = before

    def generic_visit(self, node: ast.AST) -> None:
        for _, value in ast.iter_fields(node):
            children = value if isinstance(value, list) else [value]
            if children and isinstance(children[0], ast.stmt):
                self._block(children)
                continue
            for child in children:
                if isinstance(child, ast.AST):
                    self.visit(child)

    def _note(self, use: Use, node: ast.AST) -> None:
        self.mentioned.add(use.path)
        is_keyword = any(name.endswith(KEYWORDS) for name in use.path)
        if self._guard_depth == (self._import_only_guards if is_keyword else 0):
            place = f"{self._prefix}{getattr(node, 'lineno', 1)}"
            self.uses.setdefault(use, place)
            if self._certain is None or node in self._certain:
                self.certain_uses.setdefault(use, place)

    def _bind(self, name: str, use: Use | None) -> None:
        if self._guard_depth:
            if not use:
                return  # ``fluid = None`` as the fallback leaves the uses of the real one.
            earlier = self._aliases.get(name)
            depends_on_release = earlier and earlier.path != use.path
            use = None if depends_on_release else Use(use.path, guarded=len(use.path))
        scope = self._aliases.maps[-1] if "." in name else self._aliases.maps[0]
        scope[name] = use

    def _import(self, name: str, path: DottedName, bound: DottedName, node: ast.AST) -> None:
        is_paddles = path[0] in PACKAGES
        if is_paddles:
            self._note(Use(path), node)
        self._bind(name, Use(bound) if is_paddles else None)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            path = tuple(alias.name.split("."))
            self._import(alias.asname or path[0], path, path if alias.asname else path[:1], node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = ("",) if node.level else tuple((node.module or "").split("."))
        for alias in node.names:
            path = module if alias.name == "*" else (*module, alias.name)
            self._import(alias.asname or alias.name, path, path, node)
            if alias.name == "*":
                is_certain = path[0] in PACKAGES and not self._guard_depth
                self._starred.append(Use(path) if is_certain else None)

    def _from_star_import(self, name: str) -> Use | None:
        """Return None if a module that is unknown here may have brought the name."""
        if name in self._aliases or hasattr(builtins, name) or None in self._starred:
            return None
        paths = [(*module.path, name) for module in self._starred if module]
        likeliest = max(paths, key=lambda path: len(names.having(path)), default=None)
        return Use(likeliest) if likeliest and names.having(likeliest) else None

    def _resolve(self, node: ast.AST) -> Use | None:
        if isinstance(node, ast.Name):
            return self._aliases.get(node.id) or self._from_star_import(node.id)
        if isinstance(node, ast.Attribute):
            owner = node.value.id if isinstance(node.value, ast.Name) else None
            if owner and (held := self._aliases.get(f"{owner}.{node.attr}")):
                return held
            base = self._resolve(node.value)
            return base and base._replace(path=(*base.path, node.attr))
        if isinstance(node, ast.Call):
            first = node.args[0] if node.args else None
            is_import = called_name(node) == "import_module"
            if is_import and isinstance(first, ast.Constant) and isinstance(first.value, str):
                path = tuple(first.value.split("."))
                return Use(path) if path[0] in PACKAGES else None
            called = self._resolve(node.func)
            if called and called.path[0] == "paddleocr":
                return called._replace(path=(*called.path[:-1], called.path[-1] + RESULT))
            if self._factories and isinstance(node.func, (ast.Name, ast.Attribute)):
                return self._factories.get(ast.unparse(node.func).removeprefix("self."))
        return None

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._bind(node.id, None)
        elif self._starred and (use := self._from_star_import(node.id)):
            self._note(use, node)

    def visit_Return(self, node: ast.Return) -> None:
        self.generic_visit(node)
        use = node.value and self._resolve(node.value)
        if use and use.path[-1].endswith(RESULT):
            is_one_kind = self._factories.get(self._function, use) == use
            self._factories[self._function] = use if is_one_kind else None

    def visit_Constant(self, node: ast.Constant) -> None:
        pass

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if use := self._resolve(node):
            if isinstance(node.ctx, ast.Store):
                self.assigned.add(use.path)
            else:
                self._note(use, node)
        inner = node.value
        while isinstance(inner, ast.Attribute):
            inner = inner.value
        self.visit(inner)

    def _keywords_of(self, node: ast.AST) -> list[tuple[str, ast.AST]]:
        """Return a call's keywords, or the keys of a dictionary that ``**`` may pass to one."""
        if isinstance(node, ast.Dict):
            return [(str(key.value), key) for key in node.keys if isinstance(key, ast.Constant)]
        if isinstance(node, (ast.Name, ast.Attribute)):
            return self._dictionaries.get(ast.unparse(node), [])
        found: list[tuple[str, ast.AST]] = []
        if isinstance(node, ast.Call):
            for keyword in node.keywords:
                found += (
                    [(keyword.arg, keyword)] if keyword.arg else self._keywords_of(keyword.value)
                )
        return found

    def visit_Call(self, node: ast.Call) -> None:
        if use := self._resolve(node):
            self._note(use, node)
        if (called := self._resolve(node.func)) and called.path[0] == "paddleocr":
            for keyword, where in self._keywords_of(node):
                path = (*called.path[:-1], called.path[-1] + KEYWORDS, keyword)
                self._note(called._replace(path=path), where)
        self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        if node.value is None:
            return
        self.visit(node.value)
        use = self._resolve(node.value)
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        for target in targets:
            is_variable = isinstance(target, (ast.Name, ast.Attribute))
            if use and is_variable and not self._is_inside_paddle(target):
                self._bind(ast.unparse(target), use)
            else:
                self.visit(target)
            if is_variable:
                self._track_value(target, node.value)

    def _is_inside_paddle(self, target: ast.AST) -> bool:
        return isinstance(target, ast.Attribute) and bool(self._resolve(target.value))

    def _track_value(self, target: ast.AST, value: ast.AST) -> None:
        """Remember a variable that holds keywords, or the result of asking what is installed."""
        is_dict = isinstance(value, ast.Dict) or (
            isinstance(value, ast.Call) and getattr(value.func, "id", "") == "dict"
        )
        if is_dict or self._dictionaries:
            is_certain = is_dict and not self._guard_depth
            self._dictionaries[ast.unparse(target)] = self._keywords_of(value) if is_certain else []
        is_set_by_a_try = self._guard_depth and isinstance(value, ast.Constant)
        if isinstance(target, ast.Name) and (is_set_by_a_try or self._is_probe(value)):
            self._probe_variables.add(target.id)

    visit_AnnAssign = visit_Assign

    def _is_probe(self, test: ast.AST) -> bool:
        return _asks_what_is_installed(test, self._probe_variables, self._resolve)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        is_off = isinstance(node.test, ast.Constant) and not (node.test.value or node.orelse)
        with self._guarded(applies=is_off or self._is_probe(node.test)):
            self.generic_visit(node)

    visit_IfExp = visit_If

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        with self._guarded(applies=self._is_probe(node.values[0])):
            self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> None:
        is_optional = has_fallback(node, self._resolve)
        is_import_only = is_optional and not _survives_bad_keyword(node, self._resolve)
        with self._guarded(applies=is_optional):
            self._import_only_guards += is_import_only
            self._block([*node.body, *node.orelse])
            self._import_only_guards -= is_import_only
            for handler in node.handlers:
                self.generic_visit(handler)
        self._block(node.finalbody)

    def visit_With(self, node: ast.With) -> None:
        with self._guarded(applies=suppresses_absence(node)):
            self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        arguments = [
            argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)
        ]
        inner = self._aliases.new_child(dict.fromkeys(arguments))
        self._deferred.append((node, inner, self._guard_depth, self._prefix))
        if not isinstance(node, ast.Lambda):
            self._bind(node.name, None)

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        """Read a class, whose methods do not see the names that its body binds."""
        outer = self._aliases
        waiting = len(self._deferred)
        self._aliases = outer.new_child()
        self.generic_visit(node)
        for _, scope, _, _ in self._deferred[waiting:]:
            scope.maps[:] = [layer for layer in scope.maps if layer is not self._aliases.maps[0]]
        self._aliases = outer
        self._bind(node.name, None)

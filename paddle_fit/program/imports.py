"""Following imports from an entry file through the project's own modules."""

from __future__ import annotations

import ast
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from paddle_fit.program.flow import Need, expressions_of, is_main_guard, needs_in
from paddle_fit.program.names import providers_of, pythons_with
from paddle_fit.program.sources import is_environment, trees_of
from paddle_fit.program.uses import called_name, last_name

_MOST_FOLDERS = 5000
_CHANGES_PATH = r"\b(sys\.)?path\.(insert|append|extend)\(|\bsys\.path\b.*=|addsitedir\("
_GOES_UP = r"dirname|pardir|\.parent\b|\.\.|split\("


class Import(NamedTuple):
    module: str
    names: tuple[str, ...]
    """Those after ``from ... import``."""
    place: str
    need: Need
    is_lazy: bool = False
    """Whether an imported module puts it off, which is how libraries mark an optional feature."""

    @property
    def top_level(self) -> str:
        return self.module.partition(".")[0]

    @property
    def dotted_names(self) -> list[str]:
        return [*(f"{self.module}.{name}" for name in self.names), self.module]


class ParsedSource(NamedTuple):
    """A file, or a notebook's cell."""

    prefix: str
    tree: ast.Module
    needs: dict[ast.stmt, Need]
    path_helpers: dict[str, str]
    """Its functions that put their argument on ``sys.path``, each with its source."""


def _path_helpers(tree: ast.Module) -> dict[str, str]:
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    texts = {node.name: ast.unparse(node) for node in functions if "path" in node.name.lower()}
    return {name: text for name, text in texts.items() if re.search(_CHANGES_PATH, text)}


def _imports_in(statement: ast.stmt) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each module, with its leading dots, and the names that are taken from it."""
    if isinstance(statement, ast.Import):
        yield from ((alias.name, ()) for alias in statement.names)
    elif isinstance(statement, ast.ImportFrom):
        names = tuple(alias.name for alias in statement.names if alias.name != "*")
        yield "." * statement.level + (statement.module or ""), names
    calls = (node for node in expressions_of(statement) if isinstance(node, ast.Call) and node.args)
    for node in calls:
        is_import = called_name(node) in ("import_module", "__import__")
        if is_import and isinstance(node.args[0], ast.Constant):
            yield str(node.args[0].value), ()


def _with_its_variables(statement: ast.stmt, part: ParsedSource) -> list[ast.AST]:
    """Return the statement, after the values that are given to the variables in it."""
    found: list[ast.AST] = [statement]
    for other in reversed([other for other in part.needs if other.lineno < statement.lineno]):
        names = {node.id for tree in found for node in ast.walk(tree) if isinstance(node, ast.Name)}
        if isinstance(other, ast.Assign) and ast.unparse(other.targets[0]) in names:
            found.insert(0, other.value)
        elif isinstance(other, ast.For) and ast.unparse(other.target) in names:
            found.insert(0, other.iter)
    return found


def _folders_added(statement: ast.stmt, part: ParsedSource, file: Path) -> list[Path]:
    """Return the folders that a change to ``sys.path`` may mean, the likeliest first.

    Nothing is run, so its strings are joined to each folder that its steps upwards may reach.
    """
    text = " ".join(map(ast.unparse, _with_its_variables(statement, part)))
    strings = [string.replace("\\\\", "/") for string in re.findall(r"'([^'\0]*)'", text)]
    steps = len(re.findall(_GOES_UP, text))
    steps += sum(int(count) + 1 for count in re.findall(r"(?:\* |parents\[)(\d)", text))
    bases = [*reversed([*file.parents][:steps]), Path.cwd(), file.parent]
    inner = [string.strip("/") for string in strings if string.strip("./")]
    endings = [os.path.join("", *inner), *inner, *strings, ""]
    folders = (os.path.normpath(base / ending) for ending in endings for base in bases)
    return [Path(folder) for folder in dict.fromkeys(folders) if os.path.isdir(folder)]


def _source_of(folder: Path, name: str) -> Path | None:
    """Return the file of a module or a regular package."""
    candidates = (folder / name / "__init__.py", folder / f"{name}.py", folder / f"{name}.pyx")
    compiled = (path for kind in ("so", "pyd") for path in folder.glob(f"{name}.*{kind}"))
    return next(filter(os.path.isfile, candidates), None) or next(compiled, None)


def _needs_compiling(package: Path) -> bool:
    compiled = (path for kind in ("so", "pyd") for path in package.rglob(f"*.{kind}"))
    return any(package.rglob("*.pyx")) and not any(compiled)


def _files_of(folder: Path, module: Sequence[str], names: Sequence[str]) -> list[Path]:
    """Return the files that importing these names of the module runs."""
    places = [(folder.joinpath(*module[:depth]), name) for depth, name in enumerate(module)]
    places += [(folder.joinpath(*module), name) for name in names]
    return [file for place in places if (file := _source_of(*place))]


class ImportGraph:
    """The files that a program may import, and the modules that it takes from elsewhere."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.files: dict[Path, Need] = {}
        self.parts: dict[Path, list[ParsedSource]] = {}
        given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        self.path = [Path(name).absolute() for name in given if name]
        self.off_the_path: list[Path] = []
        """Folders with modules that it imports, which Python would not search by itself."""
        self._entries: list[Path] = []
        self._waiting: deque[Path] = deque()
        self._unfound: list[Import] = []

    @property
    def imports(self) -> list[Import]:
        """The modules that the project does not hold, in the order of their first import."""
        return list(dict.fromkeys(self._unfound))

    def statements(self) -> Iterator[tuple[ast.stmt, str]]:
        """Yield each statement that has no fallback, with its place."""
        for part in chain.from_iterable(self.parts.values()):
            for statement, need in part.needs.items():
                if need is not Need.OPTIONAL:
                    yield statement, f"{part.prefix}{statement.lineno}"

    def enter(self, file: Path) -> None:
        self.path.insert(0, file.resolve().parent)
        self._entries.append(file)
        self._reach(file, Need.CERTAIN)
        self._follow_all()

    def enter_module(self, module: str, place: str) -> None:
        """Start as ``python -m`` does."""
        self.path.insert(0, Path.cwd())
        self._entries += _files_of(Path.cwd(), module.split("."), ["__main__"])[-1:]
        line = Import(module, ("__main__",), place, Need.CERTAIN)
        if not (self._find(line, self.path) or self._find_off_the_path(line)):
            self._unfound.append(line._replace(names=()))
        self._follow_all()

    def _reach(self, file: Path, need: Need) -> None:
        if self.files.get(file, -1) < need:
            self.files[file] = need
            if file.suffix not in (".so", ".pyd", ".pyx"):
                self._waiting.append(file)

    def _follow_all(self) -> None:
        """Follow the waiting files. They may change the path, so retry what was not found."""
        while self._waiting:
            while self._waiting:
                self._follow(self._waiting.popleft())
            self._unfound = [
                line
                for line in self._unfound
                if not (self._find(line, self.path) or self._find_off_the_path(line))
            ]

    def _read(self, file: Path) -> Iterator[ParsedSource]:
        for prefix, tree in trees_of(file):
            if file not in self._entries:
                tree.body = [node for node in tree.body if not is_main_guard(node)]
            yield ParsedSource(prefix, tree, needs_in(tree), _path_helpers(tree))

    def _follow(self, file: Path) -> None:
        if file not in self.parts:
            self.parts[file] = list(self._read(file))
        for part in self.parts[file]:
            for statement, own_need in part.needs.items():
                self._note_path_change(statement, part, file)
                need = min(own_need, self.files[file])
                is_lazy = own_need < Need.CERTAIN and file not in self._entries
                for module, names in _imports_in(statement):
                    place = f"{part.prefix}{statement.lineno}"
                    self._import(Import(module, names, place, need, is_lazy), file)

    def _note_path_change(self, statement: ast.stmt, part: ParsedSource, file: Path) -> None:
        if not isinstance(statement, (ast.Expr, ast.Assign, ast.AugAssign)):
            return
        words = set(map(last_name, expressions_of(statement)))
        called = [text for name, text in part.path_helpers.items() if name in words]
        if called or words & {"path", "addsitedir"}:
            text = " ".join([ast.unparse(statement), *called])
            if re.search(_CHANGES_PATH, text):
                added = _folders_added(statement, part, file.absolute())
                named = added[:1] if "insert" in text else []
                self.path = list(dict.fromkeys([*named, *self.path, *added]))

    def _import(self, line: Import, importer: Path) -> None:
        relative = line.module.lstrip(".")
        if levels := len(line.module) - len(relative):
            folder = Path(os.path.abspath(importer.joinpath(*[os.pardir] * levels)))
            parts = relative.split(".") if relative else []
            names = line.names if parts else ("__init__", *line.names)
            for file in _files_of(folder, parts, names):
                self._reach(file, line.need)
        elif re.fullmatch(r"\w+(\.\w+)*", relative) and not self._find(line, self.path):
            self._unfound.append(line)

    def _find(self, line: Import, folders: Sequence[Path]) -> Path | None:
        """Follow the import into the first of these folders that has it, and return that one."""
        parts = line.module.split(".")
        regular = [folder for folder in folders if _source_of(folder, parts[0])]
        # A folder with no __init__.py is a package too, but gives way to any other of its name.
        is_known = providers_of(line.module) or pythons_with(line.module) is not None
        plain = [folder for folder in folders if os.path.isdir(folder / parts[0])]
        for folder in regular or plain:
            files = _files_of(folder, parts, line.names)
            if files or not (is_known or parts[0] == "paddle" or parts[1:] or line.names):
                for file in files:
                    self._reach(file, line.need)
                return folder
        return None

    def _find_off_the_path(self, line: Import) -> bool:
        """Look elsewhere in the project, which its author had installed or on an editor's path."""
        top = line.top_level
        if top == "paddle" or pythons_with(top) is not None:
            return False
        above = [*(self._entries[0].resolve().parents if self._entries else ()), self._root]
        inside = [folder for folder in above if folder.is_relative_to(self._root)]
        folders = [*inside, *(folder / "src" for folder in inside)]
        if providers_of(line.module):
            # The published package serves if the checkout is yet to be compiled.
            folders = [folder for folder in folders if not _needs_compiling(folder / top)]
        elif not self._find(line, folders):
            folders = self._folders_by_name.get(top, [])
            if len(folders) > 1:  # Only the running program can tell which it means.
                return bool(self._find(line._replace(need=min(line.need, Need.POSSIBLE)), folders))
        if (folder := self._find(line, folders)) and folder not in self.off_the_path:
            self.off_the_path.append(folder)
        return bool(folder)

    @cached_property
    def _folders_by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for folder, folders, files in islice(os.walk(self._root), _MOST_FOLDERS):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            if is_environment(folders, files):
                folders.clear()
            for name in (*folders, *(name[:-3] for name in files if name.endswith(".py"))):
                found.setdefault(name, []).append(Path(folder))
        return found

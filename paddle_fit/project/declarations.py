"""Finding what a program's project declares, wherever people declare it."""

from __future__ import annotations

import ast
import configparser
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from paddle_fit._util import facts
from paddle_fit._util.files import malformed_as, read_text
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.model.inputs import Inputs, canonical
from paddle_fit.model.urls import as_url, local_path
from paddle_fit.program.names import pythons_with
from paddle_fit.project.manifest import document_at, parse_toml
from paddle_fit.project.pyproject import has_dependencies, has_poetry_dependencies, needs_a_build
from paddle_fit.project.requirements import Location, Reader

_WHAT = Message("manifest.project-file")
_PLACES = (
    r"pyproject\.toml",
    r"requirements\.txt",
    r"requ?ire?ments?([-_](?!dev|test|doc|lint|build)\w+)?\.(txt|in)",
    r"requirements/(base|common|core|main|prod|production|requirements|runtime)\.txt",
    r"setup\.cfg",
    r"setup\.py",
    r"pipfile",
    r"environment\.ya?ml",
    r"requirements\.lock",
)
"""In one folder, the first of these that declares anything is taken."""
_BUILT_BY_CONDA = r"/work/?(\S*\.whl)?$|/(conda-bld|croot|feedstock_root)/"
"""Where conda built a package, which `pip freeze` then gives in place of its version."""
_OTHER_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")


def _of_setup_py(path: Path) -> list[str]:
    """Return ``install_requires`` where it is written out. Running the file would write to disk."""
    from paddle_fit.program.sources import trees_of

    (tree,) = (tree for _, tree in trees_of(path))
    nodes = list(ast.walk(tree))
    given: list[ast.AST] = [
        node for node in nodes if getattr(node, "arg", "") == "install_requires"
    ]
    parts = (part for value in given for part in ast.walk(value))
    if names := "|".join(part.id for part in parts if isinstance(part, ast.Name)):
        fills_it = rf"({names})( \+?= \[|\.append\(|\.extend\(\[)"
        given += [
            statement for statement in tree.body if re.match(fills_it, ast.unparse(statement))
        ]
    items: list[ast.expr] = []
    for node in (node for value in given for node in ast.walk(value)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".append"):
            items += node.args
        items += getattr(node, "elts", ())
    return [str(item.value) for item in items if isinstance(item, ast.Constant)]


def _of_setup_cfg(path: Path) -> list[str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(read_text(path, _WHAT))
    except configparser.Error as fault:
        raise ValueError(fault) from None
    text = parser.get("options", "install_requires", fallback="")
    return [line for line in text.splitlines() if line and not line.startswith("file:")]


def _lines_in(path: Path) -> list[str] | None:
    """Return the requirements of a file that ``Reader`` does not read, and None for any other."""
    readers = {"setup.py": _of_setup_py, "setup.cfg": _of_setup_cfg}
    read = readers.get(path.name.lower())
    with malformed_as(Message("run.unreadable-declaration", path=path), Message("run.mend-it")):
        return list(read(path)) if read else None


def _declares(path: Path) -> bool:
    if path.suffix == ".lock":  # One of ours is used as a lock, and Rye's as a list of pins.
        return "paddle-fit" not in read_text(path, _WHAT)
    if path.suffix != ".toml":
        return _lines_in(path) != []
    document = document_at(path)
    by_poetry = has_poetry_dependencies(document)
    return by_poetry or bool(document.table("project").values.get("dependencies"))


def declaration_in(folder: Path, *, besides: Iterable[Path] = ()) -> Path | None:
    paths = sorted({*folder.glob("*"), *folder.glob("requirements/*")}.difference(besides))
    for place in _PLACES:
        for path in paths:
            name = path.relative_to(folder).as_posix().lower()
            if re.fullmatch(place, name) and path.is_file() and _declares(path):
                return path
    return None


def projects_named_in(folders: Iterable[Path]) -> set[str]:
    """Return what any declaration or a README's ``pip install`` names, in use or not."""
    lines: list[str] = []
    for path in (path for folder in folders for path in folder.glob("*") if path.is_file()):
        name = path.name.lower()
        with suppress(BadInput):  # These files may have nothing to do with the program.
            if name.startswith("readme"):
                commands = re.findall(r"pip3? install ([^`#\n]+)", read_text(path, _WHAT))
                lines += " ".join(commands).split()
            elif re.fullmatch(r"requ.*\.(txt|in)|setup\.(py|cfg)", name):
                listed = _lines_in(path)
                lines += read_text(path, _WHAT).splitlines() if listed is None else listed
    found = (re.match(r"""["'\s]*(\w[\w.-]*)\s*([\[<>=~!;#"']|$)""", line) for line in lines)
    return {canonical(name[1]) for name in found if name}


def project_file_in(folder: Path) -> Path | None:
    """Return the file that makes the folder a project that pip can install."""
    for file in (folder / "pyproject.toml", folder / "setup.py"):
        if file.is_file() and (needs_a_build(file) or has_dependencies(document_at(file))):
            return file
    return None


def _pins_in(lock: Path) -> Iterator[str]:
    """Yield another tool's pins. A package with several versions has one for each Python."""
    text = read_text(lock, _WHAT)
    with malformed_as(Message("run.unreadable-declaration", path=lock), Message("run.mend-it")):
        if lock.name == "Pipfile.lock":
            entries = json.loads(text)["default"].items()
            yield from (name + entry["version"] for name, entry in entries if "version" in entry)
            return
        packages = parse_toml(text, str(lock)).get("package", ())
        names = [package["name"] for package in packages]
        for package in packages:
            if "version" in package and names.count(package["name"]) == 1:
                yield f"{package['name']}=={package['version']}"


def declarations_for(files: Iterable[Path], root: Path) -> list[Path]:
    """Return the nearest declaration at or above each of the program's files."""
    found: dict[Path, Path | None] = {}
    for folder in dict.fromkeys(file.resolve().parent for file in files):
        for above in (folder, *folder.parents):
            if above.is_relative_to(root) and above not in found:
                found[above] = declaration_in(above)
            if found.get(above):
                break
    return list(filter(None, found.values()))


class Declarations(NamedTuple):
    inputs: Inputs
    notes: list[Message]
    """How it differs from what pip would make of the same files."""
    python: str
    """The Python that a line asks for, as people do though pip cannot follow it."""


class DeclarationReader(Reader):
    """Also reads the lines that are common in public projects, and that pip would fail on."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._notes: list[Message] = []
        self._python = ""

    @property
    def declared(self) -> Declarations:
        return Declarations(self.inputs, self._notes, self._python)

    def add_flag(self, text: str, flag: str) -> None:
        super()._add(text, Location(flag, flag))

    def add_declaration(self, path: Path) -> None:
        name = os.path.relpath(path)
        if (lines := _lines_in(path)) is None:
            self.add_file(name)
        else:
            self._files.append(path)
            self._notes.append(Message("run.read-not-run", file=name))
            for line in lines:
                self._add(line, Location(name, name))
        for lock in filter(Path.is_file, map(path.with_name, _OTHER_LOCKS)):
            self._files.append(lock)
            self._notes.append(Message("run.pins-from", file=lock.name))
            for pin in _pins_in(lock):
                self._add(pin, Location(lock.name, lock.name, constraint=True))

    def _add_condas_line(self, name: str, version: str, build: str, location: Location) -> None:
        """Add a line of ``conda list``. conda's own are constraints, as PyPI's name may differ."""
        if build.startswith("py"):
            super()._add(f"{name}=={version}", location._replace(constraint=build != "pypi_0"))

    def _add(self, text: str, location: Location, **details: Any) -> None:
        name, rest = re.findall(r"^\s*([\w.-]*)\s*(.*)", text)[0]
        misnomers = facts.load("constraints.json")["misnomers"]
        where = {"line": text.strip(), "where": location.where}
        if location.constraint:
            super()._add(text, location, **details)
        elif re.fullmatch(r"\./?(\[.*\])?", text.strip()):
            # Installing the project would write into it, and its modules are found in place.
            if own := declaration_in(Path.cwd(), besides=[path.absolute() for path in self._files]):
                self.add_declaration(own)
            self._notes.append(Message("run.used-in-place", **where))
        elif name.lower() == "python":
            self._python = rest
            self._notes.append(Message("run.names-python", **where))
        elif pythons_with(name) == "":
            self._notes.append(Message("run.standard-module", **where))
        elif meant := misnomers.get(canonical(name)):
            self._notes.append(Message("run.misnomer", project=meant["project"], **where))
            super()._add(meant["project"], location)
        elif conda := re.fullmatch(r"=([\w.]+)(?:=(\S+))?", rest):
            self._add_condas_line(name, conda[1], conda[2] or "pypi_0", location)
        elif _is_on_another_disk(text):
            is_from_conda = bool(name and re.search(_BUILT_BY_CONDA, rest))
            note = "run.authors-file" if is_from_conda else "run.absent-file"
            self._notes.append(Message(note, name=name or text.strip(), where=location.where))
            if is_from_conda:
                super()._add(name, location)
        else:
            super()._add(text, location, **details)


def _is_on_another_disk(requirement: str) -> bool:
    place = re.match(
        r"(?:[\w.\[\]-]+ *@ *)?(file:\S+|(?:/|[A-Za-z]:[\\/])\S+)", requirement.strip()
    )
    return bool(place and not local_path(as_url(place[1])).exists())

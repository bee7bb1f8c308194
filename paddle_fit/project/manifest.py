"""What every kind of project file shares: its tables, and the lines that ``export`` has marked."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote
from zlib import crc32

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from paddle_fit._util.files import read_text
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import without_credentials
from paddle_fit.messages.text import one_line
from paddle_fit.model.inputs import Index, Routes, canonical

REPLACED = "# paddle-fit replaces: "
TO_BE_MARKED = "# paddle-fit:new"
_MARKED_LINE = r"(?m)^[ \t]*(\S.*?)[ \t]+# paddle-fit:([0-9a-f]{4})[ \t]*(?:\n|\Z)"


def checksum(text: str) -> str:
    """Return a checksum that an edit changes, and a formatter's spaces and quotes do not."""
    content = re.sub(r"""[\s,'"]""", "", text)
    return f"{crc32(content.encode()) & 0xFFFF:04x}"


def with_mark(line: str) -> str:
    return f"{line}  # paddle-fit:{checksum(line)}"


def _is_unedited(found: re.Match[str]) -> bool:
    return checksum(found[1]) == found[2]


def text_before_export(text: str, *, keep_numbers: bool = False) -> str:
    """Return the file as it was before any export. With ``keep_numbers``, no line moves."""
    blank = "\n" if keep_numbers else ""
    kept = re.sub(_MARKED_LINE, lambda line: blank if _is_unedited(line) else line[0], text)
    return re.sub(rf"(?m)^([ \t]*){REPLACED}", r"\1", kept)


def added_lines(text: str) -> list[str]:
    """Return the lines that an export has added and the user has not edited."""
    return [found[1] for found in re.finditer(_MARKED_LINE, text) if _is_unedited(found)]


def mark_changes(before: str, after: str) -> str:
    """Return ``after`` with its changes marked, so that ``text_before_export`` can undo them."""
    from difflib import SequenceMatcher

    old = before.split("\n")
    new = after.split("\n")
    lines = []
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    for kind, start, end, first, last in matcher.get_opcodes():
        if kind == "equal":
            lines += old[start:end]
            continue
        lines += [re.sub(r"^([ \t]*)(?=\S)", rf"\1{REPLACED}", line) for line in old[start:end]]
        lines += [
            with_mark(line.removesuffix(TO_BE_MARKED).rstrip())
            for line in new[first:last]
            if line.strip()
        ]
    return "\n".join(lines)


T = TypeVar("T")
_KINDS = {
    str: Message("manifest.a-string"),
    bool: Message("manifest.a-boolean"),
    list: Message("manifest.a-list"),
    dict: Message("manifest.a-table"),
}


class Table(NamedTuple):
    """A table of a document. A value of the wrong kind is an error that names its key."""

    values: Mapping[str, Any]
    file: str
    path: str = ""

    def name(self, key: str) -> str:
        return one_line(f"{self.path}.{key}".lstrip("."), 100)

    def fault(self, key: str, expected: Message) -> BadInput:
        value = one_line(without_credentials(repr(self.values.get(key))), 80)
        return BadInput(
            Message(
                "manifest.bad-value",
                file=self.file,
                key=self.name(key),
                value=value,
                expected=expected,
            )
        )

    def refusal(self, key: str) -> BadInput:
        return BadInput(Message("manifest.unsupported", file=self.file, key=self.name(key)))

    def get(self, key: str, default: T) -> T:
        """Return the key's value, which must have the type of the default."""
        value = self.values.get(key, default)
        if not isinstance(value, type(default)):
            raise self.fault(key, _KINDS[type(default)])
        return value

    def table(self, *keys: str) -> Table:
        found = self
        for key in keys:
            found = Table(found.get(key, {}), self.file, found.name(key))
        return found

    def strings(self, key: str) -> list[str]:
        values = self.values.get(key, [])
        if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
            raise self.fault(key, Message("manifest.strings"))
        return values

    def tables(self, key: str) -> list[Table]:
        """Return the key's list of tables. A single table counts as a list of one."""
        values = self.values.get(key, [])
        values = values if isinstance(values, list) else [values]
        if not all(isinstance(value, dict) for value in values):
            raise self.fault(key, Message("manifest.a-table"))
        return [Table(value, self.file, self.name(key)) for value in values]

    def refuse_others(self, known: Collection[str]) -> None:
        for key in self.values.keys() - set(known):
            raise self.refusal(key)

    @contextmanager
    def parsing(self, key: str) -> Iterator[None]:
        """Report a library's error in parsing the key's value as bad input."""
        try:
            yield
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as fault:
            cause = one_line(without_credentials(str(fault).partition("\n")[0]), 200)
            raise BadInput(
                Message("manifest.invalid", file=self.file, key=self.name(key), cause=cause)
            ) from None


class Selection(NamedTuple):
    """The extras and groups to take of a project, and the target's marker values."""

    extras: frozenset[str]
    groups: frozenset[str]
    markers: Mapping[str, str]

    def with_only(self, extras: Iterable[str]) -> Selection:
        """Return the selection for another project, which is required with these extras."""
        return Selection(frozenset(map(canonical, extras)), frozenset(), self.markers)

    def meets(self, marker: str) -> bool:
        """Evaluate a marker. As in uv and Poetry, ``extra`` stands for all chosen extras."""
        from poetry.core.version.markers import parse_marker

        return parse_marker(marker).validate({**self.markers, "extra": self.extras})


class Entry(NamedTuple):
    text: str
    editable: bool = False


@dataclass
class Manifest:
    """What a project file asks for, in pip's terms."""

    folder: Path
    requirements: list[Entry] = field(default_factory=list)
    constraints: list[Entry] = field(default_factory=list)
    overrides: list[Entry] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """Lines in the syntax of a requirements file that lies in ``folder``."""
    options: list[tuple[str, str]] = field(default_factory=list)
    routes: Routes = field(default_factory=Routes)
    extras: set[str] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)
    """Like ``extras``, all that the project has, chosen or not."""
    warnings: list[Message] = field(default_factory=list)
    local_projects: set[tuple[str, frozenset[str]]] = field(default_factory=set)
    """Those that were read for it, each with its extras. They may require one another."""

    def pin_to(self, name: str, index: Index) -> None:
        self.routes = self.routes.joined(Routes(pinned=((name, index),)))


def requirement_in(text: str) -> Requirement | None:
    """Parse a requirement. Return None for a bare path, or a mistake that is reported later."""
    try:
        return Requirement(text)
    except (InvalidRequirement, RecursionError):
        return None


def admits_python(allows: Callable[[str], bool], version: str) -> bool:
    """Return whether the version is allowed. A described 3.12.0 stands for any 3.12.x."""
    micros = range(40) if version.endswith(".0") else ()
    return any(map(allows, [version, *(f"{version[:-1]}{micro}" for micro in micros)]))


def check_python(
    table: Table, key: str, allows: Callable[[str], bool], selection: Selection
) -> None:
    full = selection.markers["python_full_version"]
    short = selection.markers["python_version"]
    with table.parsing(key):
        is_allowed = admits_python(allows, full)
    if not is_allowed:
        required = one_line(str(table.values[key]), 80)
        python = short if full.endswith(".0") else full
        raise BadInput(
            Message("manifest.other-python", file=table.file, required=required, python=python)
        )


def check_requires_python(table: Table, selection: Selection) -> None:
    if text := table.get("requires-python", ""):
        check_python(
            table, "requires-python", lambda python: SpecifierSet(text).contains(python), selection
        )


PYPROJECT = "pyproject.toml"


def parse_toml(text: str, name: str) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as fault:
        raise BadInput(Message("inputs.invalid-toml", name=name, fault=str(fault))) from None


def users_document(text: str, name: str) -> Table:
    try:
        return Table(parse_toml(text_before_export(text, keep_numbers=True), name), name)
    except BadInput as error:
        parse_toml(text, name)
        raise BadInput(Message("manifest.among-exported", file=name, cause=error.cause)) from None


def document_at(path: Path) -> Table:
    """Read a TOML file without the exported lines. A missing file gives an empty table."""
    text = read_text(path, Message("manifest.project-file")) if path.is_file() else ""
    return users_document(text, str(path))


def with_credentials(url: str, prefix: str, name: str) -> str:
    """Add the user name and password from the tool's variables for the named index."""
    stem = f"{prefix}_{re.sub('[^A-Z0-9]', '_', name.upper())}"
    user, password = (os.environ.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if not (name and user) or "@" in url:
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)

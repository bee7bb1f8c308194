"""Requirements as pip reads them, with the file and line in every error."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement

from paddle_fit.errors import BadInput
from paddle_fit.files import MAX_TEXT_FILE, decode, read_bytes
from paddle_fit.index import pyproject
from paddle_fit.index.lines import (
    Line,
    Option,
    decode_requirements,
    heeded_options,
    logical_lines,
    parse_line,
    words_of,
)
from paddle_fit.index.locations import absolute_url, parse_entry
from paddle_fit.model.inputs import Inputs, UserRequirement, canonical
from paddle_fit.model.message import Message, Words
from paddle_fit.model.urls import as_url, inert_with_fragment, is_remote, local_path
from paddle_fit.net.http import Http
from paddle_fit.text import one_line, without_credentials

MAX_INCLUDE_DEPTH = 100
MAX_REQUIREMENTS = 10_000
COMMAND_LINE = "the command line"
Markers = Callable[[], Sequence[Mapping[str, str]]]
"""Gives the marker environment of each target. Called only if a line depends on it."""


class _Place(NamedTuple):
    where: Words
    """For messages: ``requirements.txt, line 3``."""
    origin: str
    constraint: bool = False

    def fault(self, cause: Words, hint: Words = "") -> BadInput:
        return BadInput(Message("inputs.bad-line", where=self.where, cause=cause), hint)


def sha256_hashes(given: Sequence[str]) -> frozenset[str]:
    """Of ``algorithm:digest`` values. Having only others must not pass for having none."""
    found = frozenset(
        value[7:].lower() for value in given if re.fullmatch(r"(?i)sha256:[0-9a-f]{64}", value)
    )
    if given and not found:
        others = sorted({value[:6] for value in given} & {"sha384", "sha512"})
        raise ValueError(
            Message("inputs.other-hash", algorithm=others[0])
            if others
            else Message("inputs.no-valid-hash")
        )
    return found


def _is_file_url(location: str) -> bool:
    return location[:5].lower() == "file:"


def _path_of(name: str) -> Path:
    return local_path(name) if _is_file_url(name) else Path(name)


def _beside(base: str, location: str) -> str:
    if is_remote(base) or _is_file_url(base):
        return urljoin(base, location)
    if is_remote(location) or _is_file_url(location):
        return location
    return os.path.normpath(os.path.join(os.path.dirname(base), location))


def _last_uses(options: Sequence[Option]) -> list[Option]:
    """A repeated option overwrites all that its earlier use did, so only the last one counts."""
    return list(dict.fromkeys(reversed(options)))[::-1]


class Reader:
    def __init__(self, http: Http, markers: Markers | None = None) -> None:
        self._http, self._markers = http, markers
        self._wanted: dict[bool, list[UserRequirement]] = {False: [], True: []}
        self._options: list[Option] = []
        self._options_of: dict[tuple[str, bool], list[Option]] = {}
        self._files = list(http.config.files)
        self._warnings: list[Message] = []

    @property
    def inputs(self) -> Inputs:
        return Inputs(
            tuple(self._wanted[False]),
            tuple(self._wanted[True]),
            tuple(_last_uses(self._options)),
            files=tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in self._files)),
            warnings=tuple(dict.fromkeys(self._warnings)),
        )

    def add_argument(self, text: str) -> None:
        if text.endswith((".txt", ".in", ".toml", ".lock")) and os.path.isfile(text):
            raise BadInput(Message("inputs.file-as-argument", text=text))
        place = _Place(Message("inputs.command-line"), COMMAND_LINE)
        self._add(text.removeprefix("-e "), place, editable=text.startswith("-e "))

    def add_override(self, text: str) -> None:
        if text.endswith((".txt", ".in")) and os.path.isfile(text):
            raise BadInput(Message("inputs.file-as-override", text=text))
        self._add(text, _Place("--override", "--override"))

    def add_file(self, name: str, constraint: bool = False) -> None:
        self._options += self._read(name, constraint, ())

    def _read(self, name: str, constraint: bool, including: Sequence[str]) -> list[Option]:
        """Returns the file's options, which take effect again each time that it is included."""
        is_url = is_remote(name) or _is_file_url(name)
        identity = name if is_url else os.path.abspath(name)
        if identity in including or len(including) > MAX_INCLUDE_DEPTH:
            chain = " -> ".join(os.path.basename(each) for each in (*including[-20:], identity))
            raise BadInput(Message("inputs.endless-includes", chain=chain))
        if (identity, constraint) in self._options_of:
            return self._options_of[identity, constraint]
        shown = one_line(without_credentials(name if is_url else os.path.normpath(name)))
        if re.fullmatch(r"pylock(\.[^.]+)?\.toml(\[.*\])?", os.path.basename(name)):
            raise BadInput(Message("inputs.lock-as-requirements", shown=shown))
        data, options = self._content(name), []
        if name.lower().endswith(".toml"):
            self._add_project(decode(data, shown), shown, constraint)
        else:
            text = decode_requirements(data, shown)
            origin = f"{'-c' if constraint else '-r'} {shown}"
            for number, line in logical_lines(text):
                place = _Place(
                    Message("inputs.line", file=shown, number=number), origin, constraint
                )
                options += self._add_line(line, name, place, (*including, identity))
        return self._options_of.setdefault((identity, constraint), _last_uses(options))

    def _content(self, name: str) -> bytes:
        if is_remote(name):
            return self._http.body(self._http.open(name), MAX_TEXT_FILE)
        path = _path_of(name)
        data = read_bytes(path, Message("files.requirements-file"), MAX_TEXT_FILE)
        self._files.append(path)
        return data

    def _add_line(
        self, text: str, file: str, place: _Place, including: Sequence[str]
    ) -> list[Option]:
        try:
            line = parse_line(text)
            heeded = heeded_options(line)
            hashes = sha256_hashes([value for option, value in heeded if option == "--hash"])
        except ValueError as fault:
            raise place.fault(words_of(fault)) from None
        self._warn_of_skipped(line, heeded, place)
        configured = any(option == "--config-settings" for option, _ in heeded)
        if line.requirement:
            self._add(line.requirement, place, hashes=hashes, configured=configured)
        options: list[Option] = []
        for option, value in heeded:
            if option in ("--requirement", "--constraint"):
                included = self._included(file, value, place)
                options += self._read(included, option == "--constraint", including)
            elif option == "--editable":
                self._add(value, place, editable=True, configured=configured)
            elif option == "--find-links":
                options.append((option, self._find_links(file, value)))
            elif option not in ("--hash", "--config-settings", "--use-feature"):
                options.append((option, value))
        return options

    def _warn_of_skipped(self, line: Line, heeded: Iterable[Option], place: _Place) -> None:
        skipped = sorted({option for option, _ in set(line.options).difference(heeded)})
        skipped += [repr(one_line(without_credentials(word), 60)) for word in line.stray[:3]]
        if skipped:
            self._warnings.append(
                Message("inputs.skipped-options", where=place.where, skipped=skipped)
            )

    def _included(self, file: str, value: str, place: _Place) -> str:
        try:
            included = _beside(file, value)
            if is_remote(included):
                return included
            found = os.path.exists(_path_of(included))
        except ValueError:
            raise place.fault(Message("inputs.invalid-url")) from None
        if is_remote(file):
            raise place.fault(Message("inputs.local-include"))
        if not found:
            raise place.fault(Message("inputs.no-included-file", path=one_line(included)))
        return included

    def _find_links(self, file: str, value: str) -> str:
        """pip looks beside the file first, then in the working directory."""
        beside = os.path.join(os.path.dirname(file), value)
        place = as_url(beside) if os.path.exists(beside) else value
        if not is_remote(place):
            self._note_file(as_url(place))
        return place

    def _note_file(self, url: str) -> None:
        with suppress(ValueError):
            if _is_file_url(url) and os.path.isfile(local_path(url)):
                self._files.append(local_path(url))

    def _add_project(self, text: str, shown: str, constraint: bool) -> None:
        document = parse_toml(text, shown)
        for entry in pyproject.dependencies(document, shown):
            line = text.count("\n", 0, max(text.find(entry), 0)) + 1
            self._add(
                entry, _Place(Message("inputs.line", file=shown, number=line), shown, constraint)
            )
        targets = self._markers or list
        self._warnings += pyproject.caveats(
            document, shown, lambda: [target["python_full_version"] for target in targets()]
        )

    def _add(
        self,
        text: str,
        place: _Place,
        *,
        hashes: frozenset[str] = frozenset(),
        editable: bool = False,
        configured: bool = False,
    ) -> None:
        if len(self._wanted[place.constraint]) >= MAX_REQUIREMENTS:
            raise place.fault(
                Message("inputs.too-many", limit=MAX_REQUIREMENTS), Message("inputs.check-the-file")
            )
        if editable and place.constraint:
            raise place.fault(Message("inputs.editable-constraint"), Message("inputs.move-it"))
        try:
            requirement = self._requirement(text.strip(), editable)
        except (ValueError, RecursionError) as fault:
            raise place.fault(
                Message(
                    "inputs.invalid-requirement",
                    text=one_line(without_credentials(text), 200),
                    fault=words_of(fault),
                ),
                Message("inputs.write-as-pip-expects"),
            ) from None
        if requirement is None:
            return
        if place.constraint and requirement.extras:
            self._warnings.append(Message("inputs.constraint-extras", where=place.where))
        self._wanted[place.constraint].append(
            UserRequirement(requirement, place.origin, hashes, editable, configured)
        )

    def _requirement(self, text: str, editable: bool) -> Requirement | None:
        """None for a bare path or URL that no target needs: it is not even looked at."""
        entry = parse_entry(text, editable)
        if entry.url and entry.marker and not self._may_apply(Marker(entry.marker)):
            return None
        if _is_file_url(entry.url) and not os.path.exists(local_path(entry.url)):
            raise InvalidRequirement(Message("inputs.no-such-path"))
        if entry.named or not entry.url:
            requirement = Requirement(entry.text() if entry.named else text)
        else:
            from paddle_fit.index.sdist import source_tree_metadata

            name = canonical(source_tree_metadata(self._http, entry.url)[0].name)
            requirement = Requirement(entry.text(name))
        if url := requirement.url:
            url = self._http.adopt(url) if is_remote(url) else absolute_url(url)
            requirement.url = inert_with_fragment(url)
            self._note_file(url)
        return requirement

    def _may_apply(self, marker: Marker) -> bool:
        return self._markers is None or any(
            marker.evaluate({**target, "extra": ""}) for target in self._markers()
        )


def parse_toml(text: str, name: str) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as fault:
        raise BadInput(Message("inputs.invalid-toml", name=name, fault=str(fault))) from None


def read_inputs(
    http: Http,
    arguments: Sequence[str],
    files: Sequence[str] = (),
    constraints: Sequence[str] = (),
    markers: Markers | None = None,
    overrides: Sequence[str] = (),
) -> Inputs:
    http.config.require_supported()
    reader = Reader(http, markers)
    # In pip's order, which decides whose -i wins.
    for name in (*http.config.constraints, *constraints):
        reader.add_file(name, constraint=True)
    for argument in arguments:
        reader.add_argument(argument)
    for name in files:
        reader.add_file(name)
    overriding = Reader(http, markers)
    for text in overrides:
        overriding.add_override(text)
    return reader.inputs._replace(overrides=overriding.inputs.requirements)

"""Requirements as pip reads them, with the file and line in every error."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

from packaging.markers import Marker, default_environment
from packaging.requirements import InvalidRequirement, Requirement

from paddle_fit._util.files import MAX_TEXT_FILE, decode, read_bytes
from paddle_fit.errors import BadInput, words_of
from paddle_fit.index.pip import BuildHost, Pip
from paddle_fit.messages import Message, Words
from paddle_fit.messages.credentials import expand_variables, split_userinfo, without_credentials
from paddle_fit.messages.text import one_line
from paddle_fit.model.inputs import Inputs, Routes, UserRequirement, canonical
from paddle_fit.model.options import InputNames
from paddle_fit.model.urls import as_url, inert_with_fragment, is_remote, local_path
from paddle_fit.net.http import Http
from paddle_fit.project.manifest import Manifest, Selection
from paddle_fit.project.requirement_syntax import (
    Line,
    Option,
    absolute_url,
    decode_requirements,
    effective_options,
    logical_lines,
    parse_line,
    parse_requirement_text,
)

MAX_INCLUDE_DEPTH = 100
MAX_REQUIREMENTS = 10_000
_PROJECT_FILES = (".toml", ".py", ".yml", ".yaml", "pipfile", "setup.cfg")
_OTHER_TOOLS_FILES = ("pipfile.lock", "uv.lock", "poetry.lock", "pdm.lock")
COMMAND_LINE = "the command line"
Markers = Callable[[], Sequence[Mapping[str, str]]]
"""Gives the marker environment of each target. Called only if a line depends on it."""


class Location(NamedTuple):
    """Where a requirement is written."""

    where: Words
    """For messages: ``requirements.txt, line 3``."""
    origin: str
    constraint: bool = False
    file: str = ""
    including: tuple[str, ...] = ()
    """The files that are being read, from the outermost to this one."""
    has_sources: bool = False
    """Whether the project's ``[tool.uv.sources]`` have been applied already."""

    def fault(self, cause: Words, hint: Words = "") -> BadInput:
        return BadInput(Message("inputs.bad-line", where=self.where, cause=cause), hint)


def sha256_hashes(given: Sequence[str]) -> frozenset[str]:
    """Return the SHA-256 digests among ``algorithm:digest`` values, and refuse only others."""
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


def _is_file_url(text: str) -> bool:
    return text[:5].lower() == "file:"


def _path_of(name: str) -> Path:
    return local_path(name) if _is_file_url(name) else Path(name)


def _beside(base: str, reference: str) -> str:
    """Resolve a path or URL that is written in the file ``base``."""
    if is_remote(base) or _is_file_url(base):
        return urljoin(base, reference)
    if is_remote(reference) or _is_file_url(reference):
        return reference
    return os.path.normpath(os.path.join(os.path.dirname(base), reference))


def _included_file(reference: str, location: Location) -> str:
    """Return the path or URL that a line's ``-r`` or ``-c`` means."""
    try:
        included = _beside(location.file, reference)
        if is_remote(included):
            return included
        found = os.path.exists(_path_of(included))
    except ValueError:
        raise location.fault(Message("inputs.invalid-url")) from None
    if is_remote(location.file):
        raise location.fault(Message("inputs.local-include"))
    if not found:
        raise location.fault(Message("inputs.no-included-file", path=one_line(included)))
    return included


def _last_uses(options: Sequence[Option]) -> list[Option]:
    """Keep only the last use of each option, which overwrites what the earlier ones did."""
    return list(dict.fromkeys(reversed(options)))[::-1]


class Reader:
    """Collects arguments, requirements files and project files into one ``Inputs``."""

    def __init__(
        self,
        http: Http,
        markers: Markers | None = None,
        parts: InputNames | None = None,
        host: BuildHost | None = None,
    ) -> None:
        """``parts`` names the extras and groups to take of any project."""
        self._http = http
        self._markers = markers
        self._parts = parts or InputNames()
        self._host = host
        self._manifests: list[Manifest] = []
        self._overrides: list[UserRequirement] = []
        self._requirements: list[UserRequirement] = []
        self._constraints: list[UserRequirement] = []
        self._options: list[Option] = []
        self._options_of_file: dict[tuple[str, bool], list[Option]] = {}
        self._files = list(http.config.files)
        self._warnings: list[Message] = []

    @property
    def inputs(self) -> Inputs:
        return Inputs(
            tuple(self._requirements),
            tuple(self._constraints),
            tuple(_last_uses(self._options)),
            files=tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in self._files)),
            warnings=tuple(dict.fromkeys(self._warnings)),
            overrides=tuple(self._overrides),
            routes=reduce(
                Routes.joined, (manifest.routes for manifest in self._manifests), Routes()
            ),
        )

    def add_argument(self, text: str) -> None:
        looks_like_a_list = text.lower().endswith((".txt", ".in", ".lock", *_PROJECT_FILES))
        if looks_like_a_list and os.path.isfile(text):
            raise BadInput(Message("inputs.file-as-argument", text=text))
        location = Location(Message("inputs.command-line"), COMMAND_LINE)
        self._add(text.removeprefix("-e "), location, editable=text.startswith("-e "))

    def add_override(self, text: str) -> None:
        if text.endswith((".txt", ".in")) and os.path.isfile(text):
            raise BadInput(Message("inputs.file-as-override", text=text))
        self._add_override(text, Location("--override", "--override"))

    def _add_override(self, text: str, location: Location) -> None:
        """Add an override, in place of those that other origins have for the package."""
        if requirement := self._parsed(text, location, editable=False):
            entry = UserRequirement(requirement, location.origin)
            others = [
                other
                for other in self._overrides
                if other.name != entry.name or other.origin == entry.origin
            ]
            self._overrides = [*others, entry]

    def add_file(self, name: str, *, constraint: bool = False) -> None:
        self._read(expand_variables(name), (), constraint=constraint)

    def _read(self, name: str, including: Sequence[str], *, constraint: bool) -> None:
        """Read a file once. Its options apply again each time that it is included."""
        is_url = is_remote(name) or _is_file_url(name)
        identity = name if is_url else os.path.abspath(name)
        if identity in including or len(including) > MAX_INCLUDE_DEPTH:
            chain = " -> ".join(map(os.path.basename, (*including[-20:], identity)))
            raise BadInput(Message("inputs.endless-includes", chain=chain))
        if (identity, constraint) in self._options_of_file:
            self._options += self._options_of_file[identity, constraint]
            return
        address = self._http.adopt(name) if is_url else os.path.normpath(name)
        shown = one_line(without_credentials(address))
        if re.fullmatch(r"pylock(\.[^.]+)?\.toml(\[.*\])?", os.path.basename(name)):
            raise BadInput(Message("inputs.lock-as-requirements", shown=shown))
        if os.path.basename(name).lower() in _OTHER_TOOLS_FILES:
            raise BadInput(Message("manifest.other-tool", file=shown))
        data = self._content(name)
        first_option = len(self._options)
        location = Location(shown, shown, constraint, name, (*including, identity))
        if name.lower().endswith(_PROJECT_FILES):
            self._add_project(decode(data, shown), location)
        else:
            origin = f"{'-c' if constraint else '-r'} {shown}"
            for number, line in logical_lines(decode_requirements(data, shown)):
                where = Message("inputs.line", file=shown, number=number)
                self._add_line(line, location._replace(where=where, origin=origin))
        self._options_of_file[identity, constraint] = _last_uses(self._options[first_option:])

    def _content(self, name: str) -> bytes:
        if is_remote(name):
            return self._http.body(self._http.open(split_userinfo(name)[0]), MAX_TEXT_FILE)
        path = _path_of(name)
        data = read_bytes(path, Message("files.requirements-file"), MAX_TEXT_FILE)
        self._files.append(path)
        return data

    def _add_line(self, text: str, location: Location) -> None:
        try:
            line = parse_line(text)
            effective = effective_options(line)
            hashes = sha256_hashes([value for option, value in effective if option == "--hash"])
        except ValueError as fault:
            raise location.fault(words_of(fault)) from None
        self._warn_of_skipped(line, effective, location)
        has_config_settings = any(option == "--config-settings" for option, _ in effective)
        if line.requirement:
            self._add(
                line.requirement, location, hashes=hashes, has_config_settings=has_config_settings
            )
        for option, value in effective:
            if option in ("--requirement", "--constraint"):
                included = _included_file(value, location)
                self._read(included, location.including, constraint=option == "--constraint")
            elif option == "--editable":
                self._add(value, location, editable=True, has_config_settings=has_config_settings)
            elif option == "--find-links":
                self._add_option(option, self._find_links(location.file, value))
            elif option not in ("--hash", "--config-settings", "--use-feature"):
                self._add_option(option, value)

    def _add_option(self, option: str, value: str) -> None:
        self._options.append((option, value))
        if is_remote(value):  # Its password then serves the whole run, and no message shows it.
            self._http.adopt(value)

    def _warn_of_skipped(self, line: Line, effective: Iterable[Option], location: Location) -> None:
        skipped = sorted({option for option, _ in set(line.options).difference(effective)})
        if any("@" in word for word in line.stray):  # They may be the rest of a password.
            raise location.fault(Message("inputs.blank-in-address"))
        skipped += [repr(one_line(without_credentials(word), 60)) for word in line.stray[:3]]
        if skipped:
            self._warnings.append(
                Message("inputs.skipped-options", where=location.where, skipped=skipped)
            )

    def _find_links(self, file: str, value: str) -> str:
        """Resolve ``--find-links`` as pip does: beside the file, else the working directory."""
        beside = os.path.join(os.path.dirname(file), value)
        url = as_url(beside) if os.path.exists(beside) else value
        if not is_remote(url):
            self._note_file(as_url(url))
        return url

    def _note_file(self, url: str) -> None:
        with suppress(ValueError):
            if _is_file_url(url) and os.path.isfile(local_path(url)):
                self._files.append(local_path(url))

    def _selection(self) -> Selection:
        extras = frozenset(map(canonical, self._parts.extras))
        groups = frozenset(map(canonical, self._parts.groups))
        here = {key: str(value) for key, value in default_environment().items()}
        return Selection(extras, groups, self._markers()[0] if self._markers else here)

    def _add_project(self, text: str, location: Location) -> None:
        from paddle_fit.project import conda, pipfile, pyproject

        name = location.file
        shown = location.origin
        folder = Path() if is_remote(name) else _path_of(name).parent
        selection = self._selection()
        if not is_remote(name) and pyproject.needs_a_build(_path_of(name)):
            metadata, _ = self._pip.read_metadata(as_url(str(folder)))
            manifest = pyproject.read_built(metadata, shown, folder, selection)
        elif name.lower().endswith("pipfile"):
            manifest = pipfile.read_pipfile(text, shown, folder, selection)
        elif conda.is_environment_file(name):
            manifest = conda.read_environment(text, shown, folder, selection)
        elif name.lower().endswith(".py"):
            manifest = pyproject.read_script(text, shown, folder, selection)
        else:
            manifest = pyproject.read_project(text, shown, folder, selection)

        def location_of(entry: str) -> Location:
            found = re.search(rf"(?i)(?<![\w.-]){re.escape(entry.partition(' ')[0])}", text)
            if not found:
                return location
            number = text.count("\n", 0, found.start()) + 1
            return location._replace(where=Message("inputs.line", file=shown, number=number))

        self._add_manifest(manifest, location_of)

    def _add_manifest(self, manifest: Manifest, location_of: Callable[[str], Location]) -> None:
        self._manifests.append(manifest)
        self._warnings += manifest.warnings
        for option, value in manifest.options:
            self._add_option(option, value)
        for url in filter(is_remote, manifest.routes.urls):
            self._http.adopt(url)
        for text, editable in manifest.requirements:
            self._add(text, location_of(text)._replace(has_sources=True), editable=editable)
        for text, _ in manifest.constraints:
            without_extras = re.sub(r"^([\w.-]+)\[.*?\]", r"\1", text)
            self._add(without_extras, location_of(text)._replace(constraint=True))
        for text, _ in manifest.overrides:
            self._add_override(text, location_of(text))
        for text in manifest.lines:
            for _, line in logical_lines(text):
                self._add_line(line, location_of(text))

    def _add_sources_of(self, requirement: Requirement, location: Location) -> None:
        """Add what a required local project takes from ``[tool.uv.sources]``."""
        url = requirement.url or ""
        is_project = _is_file_url(url) and (local_path(url) / "pyproject.toml").is_file()
        if is_project and (not requirement.marker or self._may_apply(requirement.marker)):
            from paddle_fit.project.uv import local_requirements

            folder = local_path(url)
            manifest = Manifest(folder)
            selection = self._selection().with_only(requirement.extras)
            manifest.requirements = local_requirements(folder, selection, manifest)
            self._add_manifest(manifest, lambda _: location)

    def require_known_parts(self) -> None:
        """Refuse an extra or a group that none of the projects has."""
        if (self._parts.extras or self._parts.groups) and not self._manifests:
            raise BadInput(Message("manifest.parts-alone"))
        extras = {extra for manifest in self._manifests for extra in manifest.extras}
        groups = {group for manifest in self._manifests for group in manifest.groups}
        for message_id, asked, known in (
            ("manifest.no-such-extra", self._parts.extras, extras),
            ("manifest.no-such-group", self._parts.groups, groups),
        ):
            for name in asked:
                if canonical(name) not in known:
                    listed = ", ".join(sorted(known)) or Message("word.none")
                    raise BadInput(Message(message_id, name=one_line(name, 60), known=listed))

    def _add(
        self,
        text: str,
        location: Location,
        *,
        hashes: frozenset[str] = frozenset(),
        editable: bool = False,
        has_config_settings: bool = False,
    ) -> None:
        entries = self._constraints if location.constraint else self._requirements
        if len(entries) >= MAX_REQUIREMENTS:
            too_many = Message("inputs.too-many", limit=MAX_REQUIREMENTS)
            raise location.fault(too_many, Message("inputs.check-the-file"))
        if editable and location.constraint:
            raise location.fault(Message("inputs.editable-constraint"), Message("inputs.move-it"))
        if (requirement := self._parsed(text, location, editable=editable)) is None:
            return
        if location.constraint and requirement.extras:
            self._warnings.append(Message("inputs.constraint-extras", where=location.where))
        entries.append(
            UserRequirement(requirement, location.origin, hashes, editable, has_config_settings)
        )
        if requirement.url and self._markers and not (location.constraint or location.has_sources):
            self._add_sources_of(requirement, location)

    def _parsed(self, text: str, location: Location, *, editable: bool) -> Requirement | None:
        try:
            return self._requirement(expand_variables(text.strip()), editable=editable)
        except (ValueError, RecursionError) as fault:
            raise location.fault(
                Message(
                    "inputs.invalid-requirement",
                    text=one_line(without_credentials(text), 200),
                    fault=words_of(fault),
                ),
                Message("inputs.write-as-pip-expects"),
            ) from None

    def _requirement(self, text: str, *, editable: bool) -> Requirement | None:
        """Parse one. A bare path or URL that no target needs gives None, and is not opened."""
        # From here on, only ``Http`` knows the password.
        text = re.sub(
            r"\b[\w+]{1,12}://.*", lambda found: self._http.adopt(found[0]), text, count=1
        )
        entry = parse_requirement_text(text, editable=editable)
        if entry.url and entry.marker and not self._may_apply(Marker(entry.marker)):
            return None
        if _is_file_url(entry.url) and not os.path.exists(local_path(entry.url)):
            raise InvalidRequirement(Message("inputs.no-such-path"))
        if entry.named or not entry.url:
            requirement = Requirement(entry.text() if entry.named else text)
        else:
            name = canonical(self._pip.read_metadata(entry.url)[0].name)
            requirement = Requirement(entry.text(name))
        if url := requirement.url:
            url = absolute_url(url)
            requirement.url = inert_with_fragment(url)
            self._note_file(url)
        return requirement

    @property
    def _pip(self) -> Pip:
        config = self._http.config.with_options(self._options)
        python = self._host.interpreter.executable if self._host else config.python
        return Pip(self._http.with_config(config), python)

    def _may_apply(self, marker: Marker) -> bool:
        return self._markers is None or any(
            marker.evaluate({**target, "extra": ""}) for target in self._markers()
        )


def read_inputs(
    http: Http,
    names: InputNames,
    markers: Markers | None = None,
    overrides: Sequence[str] = (),
    host: BuildHost | None = None,
) -> Inputs:
    http.config.require_supported()
    reader = Reader(http, markers, names, host)
    # In pip's order, which decides whose -i wins.
    for name in (*http.config.constraints, *names.constraints):
        reader.add_file(name, constraint=True)
    for argument in names.arguments:
        reader.add_argument(argument)
    for name in names.files:
        reader.add_file(name)
    for text in overrides:
        reader.add_override(text)
    reader.require_known_parts()
    return reader.inputs

"""Reading back a ``requirements.lock`` or a ``pylock.toml`` (PEP 751)."""

from __future__ import annotations

import json
import re
import shlex
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from paddle_fit._util.files import malformed_as, read_text, require_known_format
from paddle_fit.errors import BadInput
from paddle_fit.lockfile.writing import FORMAT, NO_DEPS_NOTICE, RECORD_PREFIX
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import expand_variables
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE, as_released, pins_exactly
from paddle_fit.model.inputs import Inputs, UserRequirement
from paddle_fit.model.options import InputNames, Options
from paddle_fit.model.target import Group, Target, markers, tags_of
from paddle_fit.model.urls import Link, address_on_pypi, as_url, filename_of, inert
from paddle_fit.net.http import Http
from paddle_fit.project.manifest import parse_toml
from paddle_fit.project.requirements import Reader, sha256_hashes

if TYPE_CHECKING:
    from packaging import pylock


def _address(lock: Path, url: str | None, path: str | None) -> str:
    return inert(expand_variables(url) if url else as_url(str(lock.parent / str(path))))


def _links(package: pylock.Package, lock: Path, target: Target) -> list[Link]:
    """Return the package's files, with the one that suits the target best first."""
    tags = tags_of(target)
    files: list[Any] = [*(package.wheels or ()), package.sdist, package.archive]
    links = [
        Link(
            _address(lock, file.url, file.path),
            min(sha256_hashes([f"{kind}:{value}" for kind, value in file.hashes.items()])),
            file.size or None,
        )
        for file in filter(None, files)
    ]

    def unsuitability(link: Link) -> tuple[bool, tuple[int, int]]:
        is_wheel = link.filename.endswith(".whl")
        rank = tags.rank("-".join(link.filename[:-4].split("-")[-3:])) if is_wheel else None
        return rank is None, rank or (0, 0)

    return sorted(links, key=unsuitability)


def _is_left_to_the_index(package: pylock.Package, link: Link) -> bool:
    """Whether the author had the file from a mirror, so that it is looked up on pip's index."""
    return not package.archive and link.url == address_on_pypi(package.name, link.filename)


def _location(package: pylock.Package, links: list[Link], lock: Path) -> str:
    if tree := package.directory:
        return f" @ {_address(lock, None, str(Path(tree.path, tree.subdirectory or '')))}"
    source = package.vcs or package.archive
    folder = f"#subdirectory={inert(source.subdirectory)}" if source and source.subdirectory else ""
    if vcs := package.vcs:
        return f" @ {vcs.type}+{_address(lock, vcs.url, vcs.path)}@{vcs.commit_id}{folder}"
    is_paddle = package.name in PROJECTS and not _is_left_to_the_index(package, links[0])
    if package.archive or is_paddle or not package.version:
        return f" @ {links[0].url}{folder}"
    return f"=={package.version}"


def pylock_inputs(document: dict[str, Any], path: Path, target: Target) -> Inputs:
    from packaging import pylock

    try:
        lock = pylock.Pylock.from_dict(document)
    except pylock.PylockUnsupportedVersionError:
        raise BadInput(
            Message("lockfile.newer-pylock", path=path, version=document["lock-version"])
        ) from None
    except pylock.PylockValidationError as fault:
        raise ValueError(fault) from None
    environment: dict[str, Any] = {
        **markers(target),
        "extras": frozenset(),
        "dependency_groups": frozenset(lock.default_groups or ()),
    }
    wanted = []
    links: list[Link] = []
    for package in lock.packages:
        if not package.marker or package.marker.evaluate(environment, "lock_file"):
            found = _links(package, path, target)
            requirement = Requirement(package.name + _location(package, found, path))
            # Paddle's hash must be that of its one file: it tells the builds apart.
            files = found[:1] if requirement.url else found
            hashes = frozenset(link.sha256 for link in files if link.sha256)
            editable = bool(package.directory and package.directory.editable)
            wanted.append(UserRequirement(requirement, path.name, hashes, editable))
            links += (link for link in found if not _is_left_to_the_index(package, link))
    return Inputs(tuple(wanted), links=tuple(links))


MERGE_CONFLICT = r"(?m)^<{7} "
UNCHECKED = "unchecked"
"""A record's ``stack`` if nobody has checked its GPU packages."""
_HINT = Message("lockfile.write-again")


def damage_in(path: Path) -> AbstractContextManager[None]:
    return malformed_as(Message("lockfile.damaged", path=path), _HINT)


def pinned_versions(inputs: Inputs) -> dict[str, Version]:
    versions = {
        pin.name: Version(clause.version)
        for pin in inputs.requirements
        for clause in pin.requirement.specifier
        if clause.operator == "==" and "*" not in clause.version
    }
    for pin in inputs.requirements:
        if pin.name not in PROJECTS and (version := version_in_url(pin)):
            versions[pin.name] = version
    return versions


def version_in_url(pin: UserRequirement) -> Version | None:
    with suppress(ValueError):
        return parse_wheel_filename(filename_of(pin.requirement.url or ""))[1]
    return None


class ParsedLock(NamedTuple):
    inputs: Inputs
    systems: set[str]
    """Its targets' Python and platform, as its header has them: ``Python 3.12, linux``."""

    def is_for(self, group: Group) -> bool:
        """Whether it has this system's hashes. Another tool's lock has those of every system."""
        return self.systems <= {f"{group.python}, {group.platform}"}

    @property
    def paddle(self) -> UserRequirement | None:
        return next((pin for pin in self.inputs.requirements if pin.name in PROJECTS), None)

    @property
    def versions(self) -> dict[str, Version]:
        return pinned_versions(self.inputs)

    @property
    def releases(self) -> dict[str, Version]:
        """The versions as ``Plan.versions`` gives them."""
        found: dict[str, Version] = {}
        for name, version in self.versions.items():
            found.update(as_released(name, version))
        if paddle := self.paddle and version_in_url(self.paddle):
            found.update(as_released(PADDLE, paddle))
        return found

    def require_complete(self, path: Path) -> None:
        loose = [
            line.name
            for line in self.inputs.requirements
            if not (line.requirement.url or pins_exactly(line.requirement.specifier))
        ]
        if loose or not self.paddle:
            raise BadInput(
                Message("lockfile.not-a-lock", path=path, name=loose[0] if loose else "Paddle"),
                _HINT,
            )


def upgrade_record(record: dict[str, Any], text: str) -> dict[str, Any]:
    """Return a lock's record in today's form, whichever release wrote it.

    Release 0.1 did not check the GPU packages, and had its flags only in the header's command.
    It recorded neither ``places`` nor ``folder``, which are None then.
    """
    if "stack" in record:
        return {"flags": {}, "places": [], "folder": ".", **record}
    flags = _flags_in_the_header(text)
    return {"flags": flags, **record, "stack": UNCHECKED, "places": None, "folder": None}


def _flags_in_the_header(text: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    line = re.search(r"(?m)^\W*# command: (paddle-fit .*)", text)
    with suppress(ValueError):
        words = shlex.split(line[1]) if line else []
        for word, value in zip(words, [*words[1:], ""]):
            key = word.removeprefix("--").replace("-", "_")
            if word.startswith("--") and key in Options._fields:
                default = Options._field_defaults[key]
                found[key] = default is False or (
                    [*found.get(key, ()), value] if default == () else value
                )
    return found


def _require_well_formed(record: dict[str, Any]) -> None:
    kinds: dict[type, type] = {bool: bool, tuple: list, type(None): str}
    lists = (*InputNames._fields, "overrides", "places", "names", "differences")
    expected: dict[str, type] = dict.fromkeys(lists, list)
    expected.update(folder=str, output=str)
    expected.update({key: kinds[type(usual)] for key, usual in Options._field_defaults.items()})
    for key, value in (*record.items(), *record["flags"].items()):
        items = value if isinstance(value, list) else ()
        holds_text = all(isinstance(item, str) for item in items)
        if key in expected and not (isinstance(value, expected[key]) and holds_text):
            raise ValueError(key)


def _opened(path: Path) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return paddle-fit's own record, and the whole document if it is a ``pylock.toml``."""
    text = read_text(path, Message("lockfile.the-lock"))
    if re.search(MERGE_CONFLICT, text):
        raise BadInput(Message("lockfile.merge-conflict", path=path))
    with damage_in(path):
        if path.suffix.lower() == ".toml":
            document = parse_toml(text, str(path))
            record = document.get("tool", {}).get("paddle-fit", {})
        else:
            line = re.search(rf"(?mi)^\s*{RECORD_PREFIX}(.*)", text)
            document = None
            record = json.loads(line[1]) if line else {}
        require_known_format(record.get("format", FORMAT), FORMAT, path, Message("lockfile.lock"))
        if record:
            _require_well_formed({"flags": {}, **record})
            record = upgrade_record(record, text)
        if "project" in record:
            _require_well_formed({"names": None, "output": None, **record["project"]})
    return record, document


def command_of(text: str) -> str:
    """Return the command that wrote a lock: ``lock``, ``dockerfile`` or ``install``."""
    found = re.search(r"(?m)^# command: paddle-fit (\w+)", text)
    return found[1] if found else ""


def read_record(path: Path) -> dict[str, Any]:
    """Return how a lock was made, or nothing for a file that paddle-fit did not write."""
    return _opened(path)[0]


def _adopted(inputs: Inputs, http: Http) -> Inputs:
    """Hand the passwords in the addresses to ``http``, and return the inputs without them."""
    for requirement in (pin.requirement for pin in inputs.requirements):
        requirement.url = requirement.url and http.adopt(requirement.url)
    links = (link._replace(url=http.adopt(link.url)) for link in inputs.links)
    return inputs._replace(links=tuple(links))


def read_lock(path: Path, http: Http, target: Target) -> ParsedLock:
    text = read_text(path, Message("lockfile.the-lock"))
    systems = set(re.findall(r"(?m)^# target: (?:.*[,:] )?(\w+ \d\.\d+t?, [\w-]+)", text))
    if (document := _opened(path)[1]) is not None:
        with damage_in(path):
            return ParsedLock(_adopted(pylock_inputs(document, path, target), http), systems)
    reader = Reader(http)
    reader.add_file(str(path))
    notice = Requirement(NO_DEPS_NOTICE)
    pins = (pin for pin in reader.inputs.requirements if pin.requirement != notice)
    return ParsedLock(reader.inputs._replace(requirements=tuple(pins)), systems)

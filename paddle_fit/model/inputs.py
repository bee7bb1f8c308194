"""What the user asks for, from arguments, requirements files, ``pyproject.toml`` or a lock."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from paddle_fit.messages import Words
from paddle_fit.model.urls import Link


class Index(NamedTuple):
    url: str
    is_flat: bool = False
    """One page or folder for all packages, as with --find-links."""


class Routes(NamedTuple):
    pinned: tuple[tuple[str, Index], ...] = ()
    """A package, and the only index that it may come from."""
    first: tuple[Index, ...] = ()
    """The first of these that has a package supplies it, ahead of pip's own."""
    last: tuple[Index, ...] = ()
    """For a package that pip's own lack."""

    @property
    def urls(self) -> list[str]:
        return [index.url for index in (*dict(self.pinned).values(), *self.first, *self.last)]

    def joined(self, other: Routes) -> Routes:
        return Routes(self.pinned + other.pinned, self.first + other.first, self.last + other.last)


ALL = ":all:"
NONE = ":none:"


class FormatControl(NamedTuple):
    """The projects named by two options that undo each other, such as --only-binary/--no-binary."""

    yes: frozenset[str] = frozenset()
    no: frozenset[str] = frozenset()

    def after(self, value: str, *, side: bool) -> FormatControl:
        """Apply one more use of an option: the first of the two if ``side`` is true."""
        named, opposed = (self.yes, self.no) if side else (self.no, self.yes)
        words = value.split(",")
        for position, word in enumerate(words):
            if word == ALL:
                named = frozenset([ALL])
                opposed = frozenset()
                if NONE not in words[position:]:
                    break
            elif word == NONE:
                named = frozenset()
            else:
                name = canonicalize_name(word)
                named = named | {name}
                opposed = opposed - {name}
        return FormatControl(named, opposed) if side else FormatControl(opposed, named)

    def side_of(self, name: str) -> bool | None:
        """Return which option covers the project, or None. Its name outranks ``:all:``."""
        for word in (name, ALL):
            if word in self.yes or word in self.no:
                return word in self.yes
        return None


@cache
def parse_requirement(text: str) -> Requirement:
    """Parse a requirement once. Callers share the result, and must not change it."""
    return Requirement(text)


@cache
def canonical(name: str) -> str:
    return canonicalize_name(name)


class UserRequirement(NamedTuple):
    requirement: Requirement
    origin: str
    """For the lock's ``# via``: ``-r requirements.txt``."""
    hashes: frozenset[str] = frozenset()
    editable: bool = False
    has_config_settings: bool = False
    """pip would pass --config-settings to its build."""

    @property
    def name(self) -> str:
        return canonical(self.requirement.name)

    @property
    def demanded_hashes(self) -> frozenset[str]:
        """The hash in its URL, which pip checks too, or else those of ``--hash``."""
        in_url = re.search(r"[#&]sha256=([0-9a-fA-F]+)", self.requirement.url or "")
        return frozenset([in_url[1].lower()]) if in_url else self.hashes


class Inputs(NamedTuple):
    requirements: tuple[UserRequirement, ...] = ()
    constraints: tuple[UserRequirement, ...] = ()
    options: tuple[tuple[str, str], ...] = ()
    """pip's options in the order in which they take effect: ``("--index-url", URL)``."""
    links: tuple[Link, ...] = ()
    """Files that a ``pylock.toml`` names outright."""
    files: tuple[Path, ...] = ()
    """Every local file that was read or is required, however deeply included, as a real path."""
    warnings: tuple[Words, ...] = ()
    overrides: tuple[UserRequirement, ...] = ()
    routes: Routes = Routes()

    @property
    def names_a_source_tree(self) -> bool:
        """Whether something is required by an address that is not a wheel's."""
        urls = (line.requirement.url for line in self.requirements)
        return any(url and ".whl" not in url for url in urls)

    @property
    def editables(self) -> frozenset[str]:
        return frozenset(entry.name for entry in self.requirements if entry.editable)

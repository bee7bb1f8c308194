"""What the user asks for, from arguments, requirements files, ``pyproject.toml`` or a lock."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from paddle_fit.model.link import Link
from paddle_fit.model.message import Words
from paddle_fit.model.routes import Routes


@cache
def parse_requirement(text: str) -> Requirement:
    """Shared between callers, who must not change the result."""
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
        """With the one in its URL, which pip checks too."""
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
    def editables(self) -> frozenset[str]:
        return frozenset(each.name for each in self.requirements if each.editable)

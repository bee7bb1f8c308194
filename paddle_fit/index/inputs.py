"""What the user asks for, from arguments, requirements files, ``pyproject.toml`` or a lock."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from paddle_fit.net.link import Link
from paddle_fit.net.pipconfig import PipConfig


@cache
def parse_requirement(text: str) -> Requirement:
    """Shared between callers, who must not change the result."""
    return Requirement(text)


@cache
def canonical(name: str) -> str:
    return canonicalize_name(name)


class Wanted(NamedTuple):
    requirement: Requirement
    origin: str
    """For the lock's ``# via``: ``-r requirements.txt``."""
    hashes: frozenset[str] = frozenset()
    editable: bool = False

    @property
    def name(self) -> str:
        return canonical(self.requirement.name)


class Inputs(NamedTuple):
    requirements: tuple[Wanted, ...] = ()
    constraints: tuple[Wanted, ...] = ()
    options: tuple[tuple[str, str], ...] = ()
    """pip's options as the files give them: ``("--index-url", URL)``."""
    links: tuple[Link, ...] = ()
    """Files that a ``pylock.toml`` names outright."""

    def configured(self, config: PipConfig) -> PipConfig:
        for option, value in self.options:
            field = option[2:].replace("-", "_")
            if field == "index_url":
                config = config._replace(index_url=value)
            elif field in ("no_index", "pre", "prefer_binary", "require_hashes"):
                config = config._replace(**{field: True})  # type: ignore[arg-type]
            else:
                field = {
                    "extra_index_url": "extra_index_urls",
                    "trusted_host": "trusted_hosts",
                }.get(field, field)
                values = value.split(",") if field.endswith("binary") else [value]
                config = config._replace(**{field: (*getattr(config, field), *values)})  # type: ignore[arg-type]
        return config

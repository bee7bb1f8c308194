"""The requirements and candidates that resolvelib works with."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from paddle_fit.model.build import GPU_PROJECT, PROJECTS
from paddle_fit.model.inputs import canonical, parse_requirement
from paddle_fit.model.release import Release
from paddle_fit.model.urls import inert_with_fragment
from paddle_fit.resolver.rules import Fit
from paddle_fit.resolver.undeclared import Undeclared

PADDLE = GPU_PROJECT
"""Both of Paddle's projects resolve under this one name, so they can never be chosen together."""
UNUSABLE = "<unusable>"


def _key(name: str, extras: frozenset[str]) -> str:
    return f"{name}[{','.join(sorted(extras))}]" if extras else name


class Dependency(NamedTuple):
    name: str
    text: str
    specifier: SpecifierSet = SpecifierSet()
    extras: frozenset[str] = frozenset()
    url: str | None = None
    why: str = ""
    """Set for a requirement that no metadata declares."""
    origin: str = ""
    """Set for one of the user's own."""
    exactly: Release | None = None
    """Ties ``name[extra]`` to the very release that ``name`` gets."""

    @property
    def key(self) -> str:
        return _key(self.name, self.extras)

    @classmethod
    def of(cls, requirement: Requirement, why: str = "", origin: str = "") -> Dependency:
        name, extras = canonical(requirement.name), frozenset(map(canonical, requirement.extras))
        url = requirement.url and inert_with_fragment(requirement.url)
        text = _key(name, extras) + (f" @ {url}" if url else str(requirement.specifier))
        if name in PROJECTS:
            return cls(PADDLE, text, requirement.specifier, why=why, origin=origin)
        return cls(name, text, requirement.specifier, extras, url, why, origin)


class Candidate:
    """A candidate: a package's release with some extras, or a build of Paddle."""

    def __init__(
        self, release: Release, extras: frozenset[str] = frozenset(), fit: Fit | None = None
    ) -> None:
        self.release, self.extras, self.fit = release, extras, fit
        self.key = _key(release.name, extras)
        self.identity = (self.key, release.version, release.links[:1], fit and fit.build.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Candidate) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __str__(self) -> str:
        if self.fit:
            return str(self.fit.build)
        return f"{self.key} {self.release.version}" if self.release.is_real else self.key


def applies(
    requirement: Requirement, markers: Mapping[str, str], extras: Collection[str] = ()
) -> bool:
    marker = requirement.marker
    try:
        return marker is None or any(
            marker.evaluate({**markers, "extra": e}) for e in extras or [""]
        )
    except (UndefinedComparison, UndefinedEnvironmentName, ValueError, KeyError):
        return False


def declared_needs(
    requires: Iterable[str], markers: Mapping[str, str], extras: Collection[str] = ()
) -> Iterator[Dependency]:
    for text in requires:
        # Most lines of a large package's metadata are for extras; parsing them is slow.
        if extras or "extra ==" not in text or " or " in text:
            requirement = parse_requirement(text)
            if applies(requirement, markers, extras):
                yield Dependency.of(requirement)


def undeclared_needs(entries: Iterable[Undeclared]) -> list[Dependency]:
    return [Dependency.of(parse_requirement(entry.requirement), why=entry.why) for entry in entries]

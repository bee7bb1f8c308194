"""The requirements and candidates that resolvelib works with."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.messages import Message
from paddle_fit.model.build import GPU_PROJECT, PROJECTS, parse_version, public, release_of
from paddle_fit.model.fit import Fault, Fit
from paddle_fit.model.inputs import UserRequirement, canonical, parse_requirement
from paddle_fit.model.release import Release
from paddle_fit.model.urls import inert_with_fragment

PADDLE = GPU_PROJECT
"""Both of Paddle's projects resolve under this one name, so they can never be chosen together."""
UNUSABLE = "<unusable>"
OWNER = "<owner of>"
EITHER = "<either>"
BACKEND = "<torch backend>"
"""These three stand for a choice that all must agree on, and for no package."""
Versions = Mapping[str, Version]


def _key(name: str, extras: frozenset[str]) -> str:
    return f"{name}[{','.join(sorted(extras))}]" if extras else name


class Dependency(NamedTuple):
    name: str
    text: str
    specifier: SpecifierSet = SpecifierSet()
    extras: frozenset[str] = frozenset()
    url: str | None = None
    why: Message | None = None
    """Set for a requirement that no metadata declares, and for what makes a release unusable."""
    origin: str = ""
    """Set for one of the user's own."""
    exactly: Release | None = None
    """Ties ``name[extra]`` to the very release that ``name`` gets."""
    pinned: SpecifierSet | None = None
    """The pin as it was declared, where ``specifier`` is the range that it is relaxed to."""
    options: tuple[str, ...] = ()
    """Set for a choice: those that will do, best first."""
    is_inherited: bool = False
    """It is that of the one torch that the package allows, and only serves to reject it early."""

    @property
    def key(self) -> str:
        return _key(self.name, self.extras)

    @classmethod
    def unusable(cls, why: Message) -> Dependency:
        """Return a requirement that nothing meets, which makes the resolver reject its owner."""
        return cls(UNUSABLE, "", why=why)

    @classmethod
    def of(
        cls, requirement: Requirement, why: Message | None = None, origin: str = ""
    ) -> Dependency:
        name = canonical(requirement.name)
        extras = frozenset(map(canonical, requirement.extras))
        url = requirement.url and inert_with_fragment(requirement.url)
        text = _key(name, extras) + (f" @ {url}" if url else str(requirement.specifier))
        if name in PROJECTS:
            return cls(PADDLE, text, requirement.specifier, why=why, origin=origin)
        return cls(name, text, requirement.specifier, extras, url, why, origin)


class Candidate:
    """A package's release with some extras, a build of Paddle, or one option of a choice."""

    def __init__(
        self,
        release: Release,
        extras: frozenset[str] = frozenset(),
        fit: Fit | None = None,
        option: str | None = None,
    ) -> None:
        self.release = release
        self.extras = extras
        self.fit = fit
        self.option = option
        self.key = _key(release.name, extras)
        self.identity = (
            self.key,
            release.version,
            release.links[:1],
            fit.build.key if fit else option,
        )

    @classmethod
    def of(cls, fit: Fit) -> Candidate:
        return cls(Release(PADDLE, parse_version(fit.build.version), (fit.wheel.link,)), fit=fit)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Candidate) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __str__(self) -> str:
        if self.fit:
            return str(self.fit.build)
        return f"{self.key} {self.release.version}" if self.release.exists else self.key


class Clash(NamedTuple):
    """Why requirements do not resolve."""

    causes: tuple[Message, ...]
    suspects: tuple[Dependency, ...] = ()
    """The user's own requirements and constraints that lead to it, and the environment's."""
    disputed: tuple[Dependency, ...] = ()
    """The requirements of packages that could not all be met."""
    misfits: tuple[tuple[Release, Fault], ...] = ()
    """Releases that the machines ruled out."""
    too_old: tuple[Release, ...] = ()
    """For each package that was kept from going back by years, the release where it stopped."""


def applies(
    requirement: Requirement, markers: Mapping[str, str], extras: Collection[str] = ()
) -> bool:
    marker = requirement.marker
    try:
        return marker is None or any(
            marker.evaluate({**markers, "extra": extra}) for extra in extras or [""]
        )
    except (UndefinedComparison, UndefinedEnvironmentName, ValueError, KeyError):
        return False


def declared_dependencies(
    requires: Iterable[str], markers: Mapping[str, str], extras: Collection[str] = ()
) -> Iterator[Dependency]:
    for text in requires:
        # Most lines of a large package's metadata are for extras; parsing them is slow.
        if extras or "extra ==" not in text or " or " in text:
            requirement = parse_requirement(text)
            if applies(requirement, markers, extras):
                yield Dependency.of(requirement)


def users_dependencies(
    entries: Iterable[UserRequirement], markers: Mapping[str, str]
) -> list[Dependency]:
    return [
        Dependency.of(entry.requirement, origin=entry.origin)
        for entry in entries
        if applies(entry.requirement, markers)
    ]


def as_released(name: str, version: Version) -> Versions:
    """Return the pin without what only names a variant: ``+cu126``, or Paddle's ``.post118``."""
    if name in PROJECTS:
        return {PADDLE: release_of(str(version))}
    return {name: public(version)}


def pins_on(versions: Versions) -> list[Dependency]:
    """Return a pin for each version but Paddle's, whose builds are filtered instead."""
    return [
        Dependency(name, f"{name}=={version}", SpecifierSet(f"=={version}"))
        for name, version in versions.items()
        if name != PADDLE
    ]


def pins_exactly(specifier: SpecifierSet) -> bool:
    return any(
        clause.operator in ("==", "===") and "*" not in clause.version for clause in specifier
    )

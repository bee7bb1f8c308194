"""The versions on which several targets' plans might agree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from packaging.requirements import InvalidRequirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.errors import BadInput
from paddle_fit.model.build import parse_version
from paddle_fit.model.dependency import (
    PADDLE,
    Candidate,
    Dependency,
    Versions,
    declared_dependencies,
)
from paddle_fit.model.plan import Plan, differences, gathered
from paddle_fit.model.release import Release
from paddle_fit.model.tags import markers
from paddle_fit.resolver.catalog import Catalog
from paddle_fit.stack.libraries import is_nvidias

MOST_TRIES = 4
"""Older versions of a package that differs."""
MOST_STEPS_BACK = 10
"""Of a package that stands in the way of another's version."""


def _allows(dependency: Dependency, version: Version) -> bool:
    return (dependency.pinned or dependency.specifier).contains(version, prereleases=True)


class Offers:
    def __init__(
        self, plans: Sequence[Plan], catalogs: Sequence[Catalog], earlier: Sequence[Versions]
    ) -> None:
        self._plans, self._catalogs, self._earlier = plans, catalogs, gathered(earlier)
        self._versions = [each.versions for each in plans]
        self.differing = differences(plans)

    def moves(self, number: int, pins: Versions) -> Versions:
        """Those that change one plan."""
        return {k: v for k, v in pins.items() if self._versions[number].get(k, v) != v}

    def _held(self, name: str) -> dict[int, Version]:
        return {number: each[name] for number, each in enumerate(self._versions) if name in each}

    def _releases(self, number: int, name: str, specifier: SpecifierSet) -> Iterator[Release]:
        """Those that the target could install as easily as the one that it has."""
        present = next(each for each in self._plans[number].releases if each.name == name)
        listed = self._catalogs[number].releases(name, specifier)
        return (e for e in listed if e.is_wheel >= present.is_wheel and e.version in specifier)

    def _open_to(self, number: int, name: str, within: str) -> Iterator[Version]:
        """The versions that a plan could take with no other package changing its own."""
        plan, specifier = self._plans[number], SpecifierSet(within, prereleases=True)
        edges = [each for each, _ in plan.edges if each.name == name]
        if name == PADDLE:
            fitting = (fit.build for fit in plan.verdicts if fit.fits)
            alike = {build.release for build in fitting if build.is_gpu == plan.build.is_gpu}
            return specifier.filter(sorted(alike, reverse=True))
        if any(each.url for each in edges):
            return specifier.filter([self._versions[number][name]])
        return (
            parse_version(release.version.public)
            for release in self._releases(number, name, specifier)
            if all(_allows(each, release.version) for each in edges)
        )

    def _is_common(self, name: str, version: Version) -> bool:
        return all(version in self._open_to(n, name, f"=={version}") for n in self._held(name))

    def versions_of(self, name: str) -> Iterator[Version]:
        """What was locked; else the newest that is no newer than anyone's; else anyone's."""
        held = self._held(name)
        behind, lowest = min(held.items(), key=lambda each: each[1])
        is_common = partial(self._is_common, name)
        locked = (each for each in self._earlier.get(name, ()) if each in held.values())
        yield from filter(is_common, (*locked, lowest))
        below = (e for e in self._open_to(behind, name, f"<{lowest}") if not e.is_prerelease)
        yield from islice(filter(is_common, below), MOST_TRIES)
        yield from filter(is_common, held.values())

    def _to_be_had(self, name: str, relation: str) -> Iterator[Version]:
        """Up to the lowest one held: what every target could install, whatever its plan needs."""
        held = self._held(name)
        within = SpecifierSet(f"{relation}{min(held.values())}")
        for release in self._releases(min(held), name, within):
            version = parse_version(release.version.public)
            exactly = SpecifierSet(f"=={version}")
            is_usual = not (version.is_prerelease or release.links[0].yanked)
            if is_usual and all(any(self._releases(number, name, exactly)) for number in held):
                yield version

    def _would_allow(self, parent: Candidate, older: Version, name: str, version: Version) -> bool:
        for number in self._held(parent.release.name):
            within = SpecifierSet(f"=={older}")
            release = next(self._releases(number, parent.release.name, within))
            try:
                metadata = self._catalogs[number].metadata(release, may_build=False)
                needs = metadata and list(
                    declared_dependencies(
                        metadata.requires, markers(self._plans[number].group), parent.extras
                    )
                )
            except (BadInput, InvalidRequirement):
                return False
            if needs is None or not all(_allows(e, version) for e in needs if e.name == name):
                return False
        return True

    def _way_for(self, name: str, version: Version, pins: Versions) -> Versions | None:
        """The pins, with this one and an older version of each package that forbids it."""
        pins = {**pins, name: version}
        for dependency, parent in (edge for plan in self._plans for edge in plan.edges):
            if dependency.name != name or (_allows(dependency, version) and not dependency.url):
                continue
            if parent is None or parent.fit or dependency.url:
                return None
            if (above := parent.release.name) in pins:
                continue
            older = islice(self._to_be_had(above, "<"), MOST_STEPS_BACK)
            allowing = (each for each in older if self._would_allow(parent, each, name, version))
            ways = (self._way_for(above, each, pins) for each in islice(allowing, MOST_TRIES))
            if not (way := next(filter(None, ways), None)):
                return None
            pins = way
        return pins

    def ways_for(self, name: str) -> Iterator[Versions]:
        """What the user or Paddle asks stays, and NVIDIA's libraries go with their frameworks."""
        if name != PADDLE and not is_nvidias(name):
            versions = islice(self._to_be_had(name, "<="), MOST_TRIES)
            yield from filter(None, (self._way_for(name, version, {}) for version in versions))

    def above(self, number: int, names: Sequence[str]) -> Versions:
        """Paddle, and the packages that lead to these in one plan and on which all agree."""
        found, waiting = set(names), list(names)
        while waiting:
            name = waiting.pop()
            parents = {e.release.name for d, e in self._plans[number].edges if e and d.name == name}
            waiting += parents - found
            found |= parents
        agreeing = found.difference(names, self.differing) | {PADDLE}
        return {name: self._versions[number][name] for name in sorted(agreeing)}

"""A catalog for when no index is asked: rule 6 over what the matrix and the data files know."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from paddle_fit.model.dependency import Dependency
from paddle_fit.model.release import Metadata, Release
from paddle_fit.resolver.undeclared import package_rules

_NEWEST = 999_999_999


def _around(text: str) -> list[Version]:
    """A version, one just above it and one just below."""
    with suppress(InvalidVersion):
        version = Version(text.removesuffix(".*"))
        numbers = list(version.release)
        above = [*numbers, 0, 0, 0, 1]
        while numbers and not numbers[-1]:
            numbers.pop()
        below = [*numbers[:-1], numbers[-1] - 1, _NEWEST] if numbers else [0]
        return [version, *(Version(".".join(map(str, each))) for each in (above, below))]
    return []


class StandIns:
    """Assumes that every version exists. One from each range that matters stands for the rest."""

    def releases(self, name: str, specifier: SpecifierSet) -> Sequence[Release]:
        bounds = [clause.version for clause in specifier]
        bounds += [
            rule[edge] for rule in package_rules(name) for edge in ("from", "below") if edge in rule
        ]
        versions = {Version(str(_NEWEST)), *(v for bound in bounds for v in _around(bound))}
        return [Release(name, version) for version in sorted(versions, reverse=True)]

    def direct(self, name: str, url: str) -> Release:
        return Release(name, Version(str(_NEWEST)), direct=True)

    def metadata(self, release: Release, may_build: bool = True) -> Metadata:
        return Metadata(release.name, str(release.version))

    def expect(self, dependency: Dependency) -> None:
        pass

    def expect_older_than(self, release: Release) -> None:
        pass

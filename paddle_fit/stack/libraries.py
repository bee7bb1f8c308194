"""NVIDIA's library wheels: their files, their ABI and their oldest GPU, from ``stack.json``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from paddle_fit import facts
from paddle_fit.model.build import parse_version

TOOLKIT = "cuda-toolkit"
"""It holds no files: each of its extras pins one library."""


class Series(NamedTuple):
    """A run of releases that have the same library files and the same oldest GPU."""

    first: Version
    last: Version
    files: frozenset[str]
    lowest_arch: int | None
    measured: tuple[str, ...]

    @property
    def sonames(self) -> set[str]:
        return {path.rpartition("/")[2] for path in self.files}


def is_nvidias(name: str) -> bool:
    """A part of CUDA, which serves a framework and is none itself."""
    return name.startswith(("nvidia-", "cuda-"))


@cache
def series_of(name: str) -> list[Series]:
    rows = facts.load("stack.json")["libraries"] if name.startswith("nvidia-") else ()
    return [
        Series(
            parse_version(row["from"]),
            parse_version(row["to"]),
            frozenset(row["files"]),
            row.get("lowest_arch"),
            tuple(row.get("measured", ())),
        )
        for row in rows
        if row["project"] == name
    ]


@cache
def series_at(name: str, version: Version) -> Series | None:
    """A release that was not measured is taken to be like the nearest one of its major."""
    alike = [
        each for each in series_of(name) if each.first.major <= version.major <= each.last.major
    ]
    return next(
        (each for each in reversed(alike) if each.first <= version), next(iter(alike), None)
    )


def versions_named_in(specifier: SpecifierSet) -> list[Version]:
    versions = []
    for clause in specifier:
        with suppress(InvalidVersion):
            versions.append(parse_version(clause.version.removesuffix(".*")))
    return versions


def abi_limit(name: str, version: Version, serves: Callable[[Series, Series], bool]) -> str | None:
    """The first later version that cannot take its place. None if it is no known library."""
    if name != TOOLKIT and not series_of(name):
        return None
    own = series_at(name, version)
    for later in series_of(name):
        is_later = later.first > version and later.first.major == version.major
        if own and is_later and not serves(own, later):
            return str(later.first)
    return str(version.major + 1)


def has_its_sonames(own: Series, later: Series) -> bool:
    """Enough for Paddle, which opens a library by name when it first needs it."""
    return own.sonames <= later.sonames


def has_its_files(own: Series, later: Series, linked: Collection[str] | None = None) -> bool:
    """A package that links a library looks for it in one folder. ``linked`` are its sonames."""
    needed = {path for path in own.files if linked is None or path.rpartition("/")[2] in linked}
    return needed <= later.files


@cache
def _contested() -> frozenset[str]:
    rows = facts.load("stack.json")["libraries"]
    owners = Counter(path for _, path in {(r["project"], p) for r in rows for p in r["files"]})
    return frozenset(path for path, count in owners.items() if count > 1)


@cache
def shared_files(name: str, version: Version) -> frozenset[str]:
    """Its library files that the wheel for another CUDA major writes too."""
    series = series_at(name, version)
    return series.files & _contested() if series else frozenset()


@cache
def shared_by_all(name: str, specifier: SpecifierSet) -> frozenset[str]:
    """Those that it has, whichever version the specifier takes."""
    if not series_of(name):
        return frozenset()
    edges = [version for each in series_of(name) for version in (each.first, each.last)]
    allowed = specifier.filter([*edges, *versions_named_in(specifier)], prereleases=True)
    each = [shared_files(name, version) for version in allowed]
    return frozenset.intersection(*each) if each else frozenset()


def successors(name: str, specifier: SpecifierSet) -> list[str]:
    """The projects for later CUDA majors that bring the same library files."""
    files, rows = shared_by_all(name, specifier), facts.load("stack.json")["libraries"]
    later = (row for row in rows if files and row["project"] > name)
    return sorted({row["project"] for row in later if not files.isdisjoint(row["files"])})


def overwritten(versions: Mapping[str, Version]) -> Iterator[tuple[str, list[str]]]:
    """Each library file that several of these packages write, with their names."""
    owners: dict[str, list[str]] = {}
    for name, version in sorted(versions.items()):
        for path in shared_files(name, version):
            owners.setdefault(path, []).append(name)
    return ((path, names) for path, names in sorted(owners.items()) if len(names) > 1)

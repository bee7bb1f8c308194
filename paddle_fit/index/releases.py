"""The files that an index lists, grouped into releases, from the newest or from a given day."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from datetime import date
from functools import cache, lru_cache
from heapq import merge
from itertools import count, groupby
from typing import Any, NamedTuple, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import InvalidVersion, Version

from paddle_fit._util.threads import Task
from paddle_fit.model.build import parse_version
from paddle_fit.model.inputs import canonical
from paddle_fit.model.release import Metadata, Release
from paddle_fit.model.target import Tags
from paddle_fit.model.timeline import current_on
from paddle_fit.model.urls import Link

LinksByProject = dict[str, list[Link]]
_SDIST = re.compile(r"(?i)(.+)-(\d[^-]*)\.(?:tar\.gz|tgz|tar\.bz2|tbz|tar\.xz|txz|tar|zip)")
_LOWEST = Version("0.dev0")
T = TypeVar("T")


class Filename(NamedTuple):
    project: str
    version: Version
    tag: str | None = None
    build: int = -1


@cache
def _split_stem(stem: str) -> tuple[str, Version, int]:
    """Parse a wheel's name up to its tags, which are slow to parse and are ranked as text."""
    project, version, build, _ = parse_wheel_filename(f"{stem}-py3-none-any.whl")
    return project, version, build[0] if build else -1


@cache
def parse_filename(filename: str) -> Filename | None:
    with suppress(ValueError):
        if filename.endswith(".whl"):
            stem, *tag = filename[:-4].rsplit("-", 3)
            project, version, build = _split_stem(stem)
            return Filename(project, version, "-".join(tag), build)
        # parse_sdist_filename knows only .tar.gz and .zip.
        if sdist := _SDIST.fullmatch(filename):
            return Filename(canonical(sdist[1]), parse_version(sdist[2]))
    return None


def project_of(link: Link) -> str | None:
    file = parse_filename(link.filename)
    return file.project if file else None


@lru_cache(maxsize=1 << 14)
def version_of(link: Link) -> Version:
    """Return a file's version quickly, for sorting. Only ``parse_filename`` validates the name."""
    name = link.filename
    sdist = None if name.endswith(".whl") else _SDIST.fullmatch(name)
    try:
        return parse_version(sdist[2] if sdist else f"{name}-".split("-", 2)[1])
    except InvalidVersion:
        return _LOWEST


def newest_first(links: Iterable[Link]) -> list[Link]:
    return sorted(links, key=version_of, reverse=True)


def by_project(links: Iterable[Link]) -> LinksByProject:
    """Group the links by project, each group newest first."""
    grouped: LinksByProject = {}
    for link in newest_first(links):
        if file := parse_filename(link.filename):
            grouped.setdefault(file.project, []).append(link)
    return grouped


def filename_filter(tags: Collection[Tags]) -> Callable[[str], bool]:
    """Return a quick test of whether a file is an sdist, or a wheel for one of these systems."""

    @cache
    def suits(ending: str) -> bool:
        tag = ending[:-4].split("-")[-3:]
        return len(tag) == 3 and any(system.rank("-".join(tag)) for system in tags)

    def may_suit(filename: str) -> bool:
        if filename.endswith(".whl"):
            return suits(filename.split("-", 2)[-1])
        return _SDIST.fullmatch(filename) is not None

    return may_suit


class Once:
    """Runs a call once for each key, however many threads ask, and remembers the outcome."""

    def __init__(self) -> None:
        self._tasks: dict[object, Task[Any]] = {}
        self._lock = threading.Lock()

    def __call__(self, key: object, call: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._tasks:
                self._tasks[key] = Task(call)
            task: Task[T] = self._tasks[key]
        return task.result()


class SharedIndexCache:
    """The pages and metadata that the catalogs of several targets read once for all."""

    def __init__(self, widest_tags: Sequence[Tags]) -> None:
        tags_by_key = {tags.key: tags for tags in widest_tags}
        self.keys = sorted(tags_by_key)
        self.may_suit = filename_filter(tags_by_key.values())
        self.once = Once()


class FilesByVersion:
    """The files of several pages, each newest first, grouped only as far down as anyone reads."""

    def __init__(self, pages: Sequence[Sequence[Link]]) -> None:
        self._unread = groupby(merge(*pages, key=version_of, reverse=True), version_of)
        self._read: list[tuple[Version, list[Link]]] = []
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[tuple[Version, list[Link]]]:
        for position in count():
            if position == len(self._read):
                with self._lock:
                    if following := next(self._unread, None):
                        self._read.append((following[0], list(following[1])))
                if position == len(self._read):
                    return
            yield self._read[position]


class Releases:
    """A project's releases, newest first, but for those that are not ``is_preferred``.

    A release is made from its files only when it is first reached.
    """

    def __init__(
        self,
        versions: FilesByVersion,
        make: Callable[[list[Link]], Release | None],
        is_preferred: Callable[[Release], bool],
    ) -> None:
        self._versions = versions
        self._make = make
        self._is_preferred = is_preferred
        self._made: dict[int, Release | None] = {}
        self._specifier = SpecifierSet()

    def within(self, specifier: SpecifierSet) -> Releases:
        narrowed = copy(self)
        narrowed._specifier = specifier
        return narrowed

    def __iter__(self) -> Iterator[Release]:
        postponed = []
        for position, (version, links) in enumerate(self._versions):
            if self._specifier and not self._specifier.contains(version, prereleases=True):
                continue
            if position not in self._made:
                self._made[position] = self._make(links)
            release = self._made[position]
            if release and self._is_preferred(release):
                yield release
            elif release:
                postponed.append(release)
        yield from postponed


def upload_day(release: Release) -> date | None:
    with suppress(ValueError, IndexError):
        return date.fromisoformat((release.links[0].uploaded or "")[:10])
    return None


def _nearest_version(wanted: Version, versions: Sequence[Version]) -> Version:
    """Among those that begin most like it, return the next later one, or else the latest."""
    for length in (2, 1, 0):
        prefix = wanted.release[:length]
        if alike := [other for other in versions if other.release[:length] == prefix]:
            break
    return min((other for other in alike if other >= wanted), default=max(alike))


def nearest_first(releases: Sequence[Release], home: date | Version) -> list[Release]:
    """Start from the release of that day, or nearest to that version, and go both ways.

    If the package has compiled wheels, its source releases come last: they need a compiler.
    """
    releases = sorted(releases, key=lambda release: release.version, reverse=True)
    finals = [
        release for release in releases if not (release.version.is_prerelease or release.is_yanked)
    ]
    is_compiled = any(
        release.is_wheel and not release.links[0].filename.endswith("-any.whl")
        for release in releases
    )
    # What is compiled against a package cannot be rebuilt before its final release.
    dated = finals if is_compiled else [release for release in releases if not release.is_yanked]
    days = {release.version: day for release in dated if (day := upload_day(release))}
    if isinstance(home, Version) and finals:
        start = _nearest_version(home, [release.version for release in finals])
    elif isinstance(home, date) and days:
        start = current_on(home, days)
    else:
        start = releases[0].version if releases else Version("0")

    def distance(release: Release) -> int:
        day = upload_day(release)
        return abs(day - days[start]).days if day and start in days else 0

    earlier = [release for release in releases if release.version <= start]
    later = [release for release in reversed(releases) if release.version > start]
    ordered = list(merge(earlier, later, key=distance))
    return sorted(ordered, key=lambda release: is_compiled and not release.is_wheel)


def as_pip_read_it(metadata: Metadata) -> Metadata:
    """Mend bounds such as ``>=1.8.*`` and ``>dev``, which pip accepted before 24.1."""

    def mended(line: str) -> str:
        line = re.sub(r"([<>~]=?\s*\d[\d.]*?)\.?\*", r"\1", line)
        line = re.sub(r"([=!]=\s*[\d.]*\d)\*", r"\1.*", line)
        return re.sub(r">=?\s*dev\b", ">=0", line)

    return metadata._replace(requires=tuple(map(mended, metadata.requires)))

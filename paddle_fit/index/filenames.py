"""What the name of a listed file says."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from packaging.utils import parse_wheel_filename
from packaging.version import InvalidVersion, Version

from paddle_fit.model.build import parse_version
from paddle_fit.model.inputs import canonical
from paddle_fit.model.link import Link
from paddle_fit.model.tags import Tags

ByProject = dict[str, list[Link]]
_SDIST = re.compile(r"(?i)(.+)-(\d[^-]*)\.(?:tar\.gz|tgz|tar\.bz2|tbz|tar\.xz|txz|tar|zip)")
_LOWEST = Version("0.dev0")


class Filename(NamedTuple):
    project: str
    version: Version
    tag: str | None = None
    build: int = -1


@cache
def _split_stem(stem: str) -> tuple[str, Version, int]:
    """A release's wheels share it, and their tags, which are slow to parse, are ranked as text."""
    project, version, build, _ = parse_wheel_filename(f"{stem}-py3-none-any.whl")
    return project, version, build[0] if build else -1


@cache
def split(filename: str) -> Filename | None:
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
    file = split(link.filename)
    return file.project if file else None


@lru_cache(maxsize=1 << 14)
def version_of(link: Link) -> Version:
    """It is quick, and leaves it to ``split`` to find a name that is invalid."""
    name = link.filename
    sdist = None if name.endswith(".whl") else _SDIST.fullmatch(name)
    try:
        return parse_version(sdist[2] if sdist else f"{name}-".split("-", 2)[1])
    except InvalidVersion:
        return _LOWEST


def newest_first(links: Iterable[Link]) -> list[Link]:
    return sorted(links, key=version_of, reverse=True)


def by_project(links: Iterable[Link]) -> ByProject:
    """Each newest first. So a folder is gone through once, and not once for each project."""
    grouped: ByProject = {}
    for link in newest_first(links):
        if file := split(link.filename):
            grouped.setdefault(file.project, []).append(link)
    return grouped


def suiting(tags: Collection[Tags]) -> Callable[[str], bool]:
    """A test for an sdist, or a wheel for one of these. It runs for every file on a page."""

    @cache
    def suits(ending: str) -> bool:
        tag = ending[:-4].split("-")[-3:]
        return len(tag) == 3 and any(each.rank("-".join(tag)) for each in tags)

    def may_suit(filename: str) -> bool:
        if filename.endswith(".whl"):
            return suits(filename.split("-", 2)[-1])
        return _SDIST.fullmatch(filename) is not None

    return may_suit

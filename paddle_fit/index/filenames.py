"""What the name of a listed file says."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from packaging.utils import parse_wheel_filename
from packaging.version import InvalidVersion, Version

from paddle_fit.model.build import parse_version
from paddle_fit.model.inputs import canonical
from paddle_fit.model.link import Link

ByProject = dict[str, list[Link]]
_SDIST = re.compile(r"(?i)(.+)-(\d[^-]*)\.(?:tar\.gz|tgz|tar\.bz2|tbz|tar\.xz|txz|tar|zip)")


class Filename(NamedTuple):
    project: str
    version: Version
    tag: str | None = None
    build: int = -1


@cache
def split(filename: str) -> Filename | None:
    with suppress(ValueError):
        if filename.endswith(".whl"):
            project, version, build, _ = parse_wheel_filename(filename)
            tag = "-".join(filename[:-4].rsplit("-", 3)[1:])
            return Filename(project, version, tag, build[0] if build else -1)
        # parse_sdist_filename knows only .tar.gz and .zip.
        if sdist := _SDIST.fullmatch(filename):
            return Filename(canonical(sdist[1]), parse_version(sdist[2]))
    return None


def project_of(link: Link) -> str | None:
    file = split(link.filename)
    return file.project if file else None


def by_project(links: Iterable[Link]) -> ByProject:
    """So that a folder is gone through once, and not once for each project."""
    grouped: ByProject = {}
    for link in links:
        if file := split(link.filename):
            grouped.setdefault(file.project, []).append(link)
    return grouped


def by_version(links: Iterable[Link]) -> list[tuple[Version, list[Link]]]:
    """Newest first. It is quick, and leaves it to ``split`` to find a name that is invalid."""
    by_text: dict[str, list[Link]] = {}
    for link in links:
        name = link.filename
        sdist = None if name.endswith(".whl") else _SDIST.fullmatch(name)
        by_text.setdefault(sdist[2] if sdist else f"{name}-".split("-")[1], []).append(link)
    grouped: dict[Version, list[Link]] = {}
    for text, found in by_text.items():
        with suppress(InvalidVersion):
            grouped.setdefault(parse_version(text), []).extend(found)
    return sorted(grouped.items(), key=lambda each: each[0], reverse=True)


def is_an_sdist(filename: str) -> bool:
    return _SDIST.fullmatch(filename) is not None

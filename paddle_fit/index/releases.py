"""A project's releases. Most are never looked at, so each is made when its turn comes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from heapq import merge
from itertools import count, groupby

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.index.filenames import version_of
from paddle_fit.model.link import Link
from paddle_fit.model.release import Release


class FilesByVersion:
    """The files of several pages, each newest first, grouped only as far down as anyone reads."""

    def __init__(self, pages: Sequence[Sequence[Link]]) -> None:
        self._unread = groupby(merge(*pages, key=version_of, reverse=True), version_of)
        self._read: list[tuple[Version, list[Link]]] = []
        self._guard = threading.Lock()

    def __iter__(self) -> Iterator[tuple[Version, list[Link]]]:
        for position in count():
            if position == len(self._read):
                with self._guard:
                    if following := next(self._unread, None):
                        self._read.append((following[0], list(following[1])))
                if position == len(self._read):
                    return
            yield self._read[position]


class Releases:
    """Best first."""

    def __init__(
        self,
        versions: FilesByVersion,
        make: Callable[[list[Link]], Release | None],
        is_ready: Callable[[Release], bool],
    ) -> None:
        self._versions, self._make, self._is_ready = versions, make, is_ready
        self._made: dict[int, tuple[Release, bool] | None] = {}
        self._specifier: SpecifierSet | None = None

    def within(self, specifier: SpecifierSet) -> Releases:
        if not specifier:
            return self
        narrowed = copy(self)
        narrowed._specifier = specifier
        return narrowed

    def __iter__(self) -> Iterator[Release]:
        last, specifier = [], self._specifier
        for position, (version, links) in enumerate(self._versions):
            if specifier is not None and not specifier.contains(version, prereleases=True):
                continue
            if position not in self._made:
                release = self._make(links)
                self._made[position] = release and (release, self._is_ready(release))
            if (made := self._made[position]) and made[1]:
                yield made[0]
            elif made:
                last.append(made[0])
        yield from last

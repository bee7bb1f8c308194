"""Guesses at what a target will need, so that it arrives while another target is resolved."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

from packaging.version import Version

from paddle_fit.index.prefetch import PrefetchingCatalog
from paddle_fit.model.build import Matrix
from paddle_fit.model.dependency import PADDLE, Candidate, Versions, pins_on
from paddle_fit.model.fit import Fit
from paddle_fit.model.request import Request
from paddle_fit.planning.selection import narrowed
from paddle_fit.resolver.declared import of_paddle
from paddle_fit.resolver.verdicts import by_release


class Foresight:
    """For the one group of a request. All of it is done in the background."""

    def __init__(self, request: Request, matrix: Matrix, catalog: PrefetchingCatalog) -> None:
        self._request, self._matrix, self._catalog = request, matrix, catalog
        (self._group,) = request.groups

    def _fits(self, release: Version | None = None) -> Iterator[Fit]:
        builds = (each for each in self._matrix if release in (None, each.release))
        selection = narrowed(self._request, self._group, self._matrix)
        fits = chain.from_iterable(by_release(builds, self._group, selection))
        return (fit for fit in fits if fit.fits)

    def expect_to_follow(self, leader: Foresight) -> None:
        """Before the leader is resolved. Its best build is seldom given up."""

        def follow() -> None:
            for fit in islice(leader._fits(), 1):
                self._explore_paddle(fit.build.release)

        if not leader._request.preferred_build:
            self._catalog.in_background(leader, follow)

    def expect(self, versions: Versions) -> None:
        """All at once, where the resolver would ask for them in turn."""
        self._catalog.in_background(frozenset(versions.items()), partial(self._explore, versions))

    def _explore(self, versions: Versions) -> None:
        for each in pins_on(versions):
            if self._group.gpus or not each.name.startswith("nvidia-"):
                self._catalog.expect(each)
        if PADDLE in versions:
            self._explore_paddle(versions[PADDLE])

    def _explore_paddle(self, release: Version) -> None:
        for fit in islice(self._fits(release), 1):
            needs = of_paddle(Candidate.of(fit), fit, self._request, self._group, self._catalog)
            for each in needs:
                self._catalog.expect(each)

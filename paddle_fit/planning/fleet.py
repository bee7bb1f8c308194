"""One resolution for several targets: each gets its own plan, with the same versions if it can."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.errors import NothingFits
from paddle_fit.index.prefetch import PrefetchingCatalog
from paddle_fit.index.shelf import Shelf
from paddle_fit.model.build import parse_version
from paddle_fit.model.dependency import PADDLE, Versions, pins_on
from paddle_fit.model.plan import Plan, differences, gathered
from paddle_fit.model.request import Request
from paddle_fit.model.tags import widest_tags
from paddle_fit.planning.foresight import Foresight
from paddle_fit.planning.planner import plan_among
from paddle_fit.planning.sources import Sources, open_index

_MOST_TRIES = 4
"""Versions of one package."""


class Member(NamedTuple):
    request: Request
    """For one group."""
    sources: Sources


def _pinned(request: Request, pins: Versions) -> Request:
    selection = request.selection
    if PADDLE in pins:
        selection = selection._replace(paddle=selection.paddle & SpecifierSet(f"=={pins[PADDLE]}"))
    return request._replace(
        selection=selection, kept=(*request.kept, *pins_on(pins)), explains=False
    )


def _is_no_worse(new: Plan, old: Plan) -> bool:
    """Agreement is not worth the GPU, a known defect, or a compiler."""
    had_wheels = {each.name for each in old.releases if each.is_wheel}
    return (
        new.build.is_gpu >= old.build.is_gpu
        and set(new.defects) <= set(old.defects)
        and all(each.is_wheel for each in new.releases if each.name in had_wheels)
    )


class _Fleet:
    def __init__(self, members: Sequence[Member], earlier: Sequence[Versions]) -> None:
        self._members = members
        self._earlier = [*(each.request.preferred for each in members), *earlier]
        self._catalogs: list[PrefetchingCatalog] = []
        self._foresights: list[Foresight] = []
        self._agreed: dict[str, Version] = {}
        self.plans: list[Plan] = []
        self._versions: list[Versions] = []
        """Of each plan."""

    def _request_of(self, number: int) -> Request:
        """A later plan left an earlier one's version only where it had to, so it leads."""
        shared = gathered([*reversed(self._versions), *self._earlier])
        return self._members[number].request._replace(shared=shared)

    def is_last_try(self) -> bool:
        is_offline = self._members[0].sources.http.offline
        return is_offline or not any(each.index.reused_a_page for each in self._catalogs)

    def plan_each(self, stack: ExitStack) -> None:
        shelf = Shelf([widest_tags(each.request.groups[0].oldest) for each in self._members])
        for request, sources in self._members:
            (group,) = request.groups
            likely = request._replace(shared=gathered(self._earlier))
            index = open_index(sources.http, likely, group, sources.reporter, shelf)
            self._catalogs.append(stack.enter_context(index))
            self._foresights.append(Foresight(request, sources.builds.matrix, self._catalogs[-1]))
        for later in self._foresights[1:]:
            later.expect_to_follow(self._foresights[0])
        for number, ((_, sources), catalog) in enumerate(zip(self._members, self._catalogs)):
            request = self._request_of(number)
            self.plans.append(
                plan_among(catalog, request.groups[0], request, sources, self.is_last_try)
            )
            self._versions.append(self.plans[-1].versions)
            for later in () if number else self._foresights[1:]:
                later.expect(self._versions[0])

    def _open_to(self, number: int, name: str, within: str) -> Iterator[Version]:
        """The versions that a plan could take with no other package changing its own."""
        plan, specifier = self.plans[number], SpecifierSet(within, prereleases=True)
        edges = [each for each, _ in plan.edges if each.name == name]
        if name == PADDLE:
            fitting = (fit.build for fit in plan.verdicts if fit.fits)
            alike = {build.release for build in fitting if build.is_gpu == plan.build.is_gpu}
            return specifier.filter(sorted(alike, reverse=True))
        if any(each.url for each in edges):
            return specifier.filter([self._versions[number][name]])
        present = next(each for each in plan.releases if each.name == name)
        return (
            parse_version(release.version.public)
            for release in self._catalogs[number].releases(name, specifier)
            if release.is_wheel >= present.is_wheel
            and specifier.contains(release.version)
            and all((e.pinned or e.specifier).contains(release.version, True) for e in edges)
        )

    def _candidates(self, name: str) -> Iterator[Version]:
        """What was locked; else the newest that is no newer than anyone's; else anyone's."""
        held = {number: each[name] for number, each in enumerate(self._versions) if name in each}
        behind, lowest = min(held.items(), key=lambda each: each[1])

        def is_common(version: Version) -> bool:
            return all(version in self._open_to(number, name, f"=={version}") for number in held)

        locked = (v for v in gathered(self._earlier).get(name, ()) if v in held.values())
        yield from filter(is_common, (*locked, lowest))
        below = (v for v in self._open_to(behind, name, f"<{lowest}") if not v.is_prerelease)
        yield from islice(filter(is_common, below), _MOST_TRIES)
        yield from filter(is_common, held.values())

    def _proposals(self) -> Iterator[Versions]:
        """Paddle goes first; then all the others at once, and then each alone."""
        names = differences(self.plans)
        if PADDLE in names:
            yield from ({PADDLE: version} for version in self._candidates(PADDLE))
        others = [name for name in names if name != PADDLE]
        yield {name: version for name in others for version in islice(self._candidates(name), 1)}
        yield from ({name: version} for name in others for version in self._candidates(name))

    def _planned_again(self, number: int, pins: Versions) -> Plan:
        old, moving = self.plans[number], {*differences(self.plans), *pins}
        # Another Paddle has other defects to avoid, and a file by URL may no longer be asked for.
        staying = (
            each for each in old.releases if not (each.direct or {each.name, PADDLE} & moving)
        )
        request = _pinned(self._request_of(number), pins)
        request = request._replace(settled={each.name: each for each in staying})
        new = plan_among(self._catalogs[number], old.group, request, self._members[number].sources)
        # Asked to keep its versions, the resolver does not see that they were held back.
        versions = new.versions
        held_back = (
            each
            for each in old.warnings
            if each.id == "caution.held-back"
            and versions.get(each.fields["name"]) == self._versions[number][each.fields["name"]]
        )
        return new._replace(warnings=tuple(dict.fromkeys((*new.warnings, *held_back))))

    def _agrees_on(self, pins: Versions) -> bool:
        agreed, plans = {**self._agreed, **pins}, list(self.plans)
        moves = [{k: v for k, v in pins.items() if e.get(k, v) != v} for e in self._versions]
        for foresight, moving in zip(self._foresights, moves):
            foresight.expect(moving)
        for number, old in enumerate(self.plans):
            if moves[number]:
                try:
                    plans[number] = self._planned_again(number, agreed)
                except NothingFits:
                    return False
                if not _is_no_worse(plans[number], old):
                    return False
        self._agreed, self.plans, self._versions = agreed, plans, [e.versions for e in plans]
        return True

    def settle(self) -> None:
        """A package's turn may open versions of those that it requires."""
        tried: set[object] = set()

        def attempt(pins: Versions) -> bool:
            key = frozenset(pins.items())
            is_new = key not in tried
            tried.add(key)
            return is_new and self._agrees_on(pins)

        while any(map(attempt, filter(None, self._proposals()))):
            continue


def plan_together(members: Sequence[Member], earlier: Sequence[Versions] = ()) -> list[Plan]:
    """``earlier`` are versions that the project has had, to keep where they still suit."""
    fleet = _Fleet(members, earlier)
    with ExitStack() as stack:
        try:
            fleet.plan_each(stack)
        except NothingFits:
            if fleet.is_last_try():
                raise
        else:
            fleet.settle()
            return fleet.plans
    # What is missing may have been published in the last few minutes.
    afresh = [each._replace(request=each.request._replace(fresh=True)) for each in members]
    return plan_together(afresh, earlier)

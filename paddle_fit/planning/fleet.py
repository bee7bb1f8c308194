"""One resolution for several targets: each gets its own plan, with the same versions if it can."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from paddle_fit.errors import NothingFits
from paddle_fit.index.prefetch import PrefetchingCatalog
from paddle_fit.index.shelf import Shelf
from paddle_fit.model.dependency import PADDLE, Versions, pins_on
from paddle_fit.model.fit import Fault, Fit
from paddle_fit.model.plan import Plan, gathered
from paddle_fit.model.request import Request
from paddle_fit.model.tags import widest_tags
from paddle_fit.planning.foresight import Foresight
from paddle_fit.planning.offers import Offers
from paddle_fit.planning.planner import plan_among
from paddle_fit.planning.sources import Sources, open_index
from paddle_fit.resolver import defects

_HELD_BACK = ("caution.held-back", "caution.kept-back")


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


def _preferring(request: Request, wishes: Versions) -> Request:
    return request._replace(
        shared={**request.shared, **{k: (v, *request.shared[k]) for k, v in wishes.items()}},
        preferred={k: v for k, v in request.preferred.items() if k not in wishes},
    )


def _is_no_worse(new: Plan, old: Plan) -> bool:
    """Agreement is not worth the GPU, a known defect, or a compiler."""
    had_wheels = {each.name for each in old.releases if each.is_wheel}
    return (
        new.build.is_gpu >= old.build.is_gpu
        and set(new.defects) <= set(old.defects)
        and all(each.is_wheel for each in new.releases if each.name in had_wheels)
    )


def _with_what_was_passed_over(new: Plan, old: Plan) -> Plan:
    """Told which versions to take, the resolver does not look at the newer ones again."""
    now, before, told = new.versions, old.versions, {e.fields.get("name") for e in new.warnings}
    names = {name for name in now if now[name] == before.get(name)} - told
    held_back = (e for e in old.warnings if e.id in _HELD_BACK and e.fields["name"] in names)
    judged = {fit.build.key for fit in new.verdicts}
    others = (fit for fit in old.verdicts if fit.build.key not in judged)
    return new._replace(
        warnings=(*new.warnings, *held_back),
        verdicts=(*new.verdicts, *others),
        passed_over=old.passed_over if new.build.key == old.build.key else new.passed_over,
    )


def _with_defects_noted(plan: Plan) -> Plan:
    """A target that followed the others has not tried its newer builds."""
    versions = plan.versions

    def judged(fit: Fit) -> Fit:
        is_newer = fit.fits and fit.build.release > plan.build.release
        for each in defects.found_in(fit.build, versions) if is_newer else ():
            if each.is_paddles and defects.matters(each, versions):
                return fit.rejected(Fault.DEFECT, each.symptom)
        return fit

    return plan._replace(verdicts=tuple(map(judged, plan.verdicts)))


class _Fleet:
    def __init__(self, members: Sequence[Member], earlier: Sequence[Versions]) -> None:
        self._members = members
        self._earlier = [*(each.request.preferred for each in members), *earlier]
        self._catalogs: list[PrefetchingCatalog] = []
        self._foresights: list[Foresight] = []
        self._agreed: Versions = {}
        self._tried: list[Versions] = []
        self.plans: list[Plan] = []

    def _request_of(self, number: int) -> Request:
        """A later plan left an earlier one's version only where it had to, so it leads."""
        shared = gathered([*(each.versions for each in reversed(self.plans)), *self._earlier])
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
            for later in () if number else self._foresights[1:]:
                later.expect(self.plans[0].versions)

    @cached_property
    def _offers(self) -> Offers:
        return Offers(self.plans, self._catalogs, self._earlier)

    def _planned_again(self, number: int, pins: Versions, wishes: Versions) -> Plan:
        old, moving = self.plans[number], {*self._offers.differing, *pins, *wishes}
        # Otherwise, a pin that cannot be met sends the resolver back through years of releases.
        held = {} if PADDLE in pins else self._offers.above(number, list(pins))
        request = _pinned(self._request_of(number), {**self._agreed, **held, **pins})
        # Another Paddle has other defects to avoid, and a file by URL may no longer be asked for.
        staying = (e for e in old.releases if not (e.direct or {e.name, PADDLE} & moving))
        request = _preferring(request, wishes)._replace(settled={e.name: e for e in staying})
        new = plan_among(self._catalogs[number], old.group, request, self._members[number].sources)
        return _with_what_was_passed_over(new, old)

    def _plans_for(self, pins: Versions, wishes: Versions) -> list[Plan] | None:
        """None if they cannot be had, or would be worse."""
        plans = list(self.plans)
        moves = [self._offers.moves(number, {**wishes, **pins}) for number in range(len(plans))]
        for foresight, moving in zip(self._foresights, moves):
            foresight.expect(moving)
        for number, old in enumerate(self.plans):
            if moves[number]:
                try:
                    plans[number] = self._planned_again(number, pins, wishes)
                except NothingFits:
                    return None
                if not _is_no_worse(plans[number], old):
                    return None
        return plans

    def _agrees_on(self, pins: Versions, plans: list[Plan] | None = None) -> bool:
        if not plans and pins and pins not in self._tried:
            self._tried.append(pins)
            plans = self._plans_for(pins, {})
        if plans:
            self._agreed, self.plans = {**self._agreed, **pins}, plans
            del self._offers
        return bool(plans)

    def _agrees_on_one(self, name: str) -> bool:
        versions = self._offers.versions_of(name) if name in self._offers.differing else ()
        return any(self._agrees_on({name: version}) for version in versions)

    def _agrees_on_most(self) -> bool:
        """All at once, as wishes: as pins, one that cannot be met would hide that the rest can."""
        names = (name for name in self._offers.differing if name != PADDLE)
        wishes = {name: e for name in names for e in islice(self._offers.versions_of(name), 1)}
        if not (wishes and (plans := self._plans_for({}, wishes))):
            return False
        reached = gathered(each.versions for each in plans)
        met = {name: e for name, e in wishes.items() if reached.get(name, (e,)) == (e,)}
        # A wish that only some could meet must not leave those behind for nothing.
        return self._agrees_on(met, plans if met == wishes else None)

    def _agrees_by_making_way(self, name: str) -> bool:
        is_locked = all(
            plan.versions.get(name) in (None, member.request.preferred.get(name))
            for plan, member in zip(self.plans, self._members)
        )
        return not is_locked and any(map(self._agrees_on, self._offers.ways_for(name)))

    def settle(self) -> None:
        """Paddle goes first. A package's turn may open versions of those that it requires."""
        while (
            self._agrees_on_one(PADDLE)
            or self._agrees_on_most()
            or sum(map(self._agrees_on_one, self._offers.differing))
            or any(map(self._agrees_by_making_way, self._offers.differing))
        ):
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
            return list(map(_with_defects_noted, fleet.plans))
    # What is missing may have been published in the last few minutes.
    afresh = [each._replace(request=each.request._replace(fresh=True)) for each in members]
    return plan_together(afresh, earlier)

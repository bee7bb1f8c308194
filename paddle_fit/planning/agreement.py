"""One resolution for several targets: each gets its own plan, with the same versions if it can."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice

from paddle_fit.errors import NothingFits
from paddle_fit.model.dependency import PADDLE, Versions
from paddle_fit.model.plan import Plan, differences, gathered
from paddle_fit.planning.comparing import is_no_worse, with_what_agreement_cost
from paddle_fit.planning.fleet import Fleet, Member
from paddle_fit.planning.offers import Offers, leading_to


class _Agreement:
    def __init__(self, fleet: Fleet, plans: list[Plan], agreed: Versions) -> None:
        self._fleet, self._agreed = fleet, agreed
        self._tried: list[Versions] = []
        self._former: list[Plan] = []
        self.plans, self._offers = plans, Offers(plans, fleet.catalogs, fleet.earlier)

    def _plans_for(self, pins: Versions, wishes: Sequence[Versions] = ()) -> list[Plan] | None:
        """With each plan's own wishes. None if they cannot be had, or would be worse."""
        plans, wishes = list(self.plans), wishes or [{}] * len(self.plans)
        moves = [self._offers.moves(n, {**own, **pins}) for n, own in enumerate(wishes)]
        for foresight, moving in zip(self._fleet.foresights, moves):
            foresight.expect(moving)
        for number, old in ((n, plan) for n, plan in enumerate(self.plans) if moves[n]):
            asked = {*wishes[number], *pins}
            # Otherwise, a pin that cannot be met sends the resolver back through years of releases.
            above = set() if PADDLE in pins else {PADDLE, *leading_to(asked, [old])} - asked
            held = {name: version for name, version in old.versions.items() if name in above}
            try:
                plans[number] = self._fleet.planned_again(
                    number, self.plans, {**self._agreed, **held, **pins}, wishes[number], asked
                )
            except NothingFits:
                return None
            if not is_no_worse(plans[number], old, self.plans):
                return None
        return plans

    def _agrees_on(self, pins: Versions, plans: list[Plan] | None = None) -> bool:
        if not plans and pins and pins not in self._tried:
            self._tried.append(pins)
            plans = self._plans_for(pins)
        if plans:
            self._former += [old for old, new in zip(self.plans, plans) if old is not new]
            self._agreed, self.plans = {**self._agreed, **pins}, plans
            self._offers = Offers(plans, self._fleet.catalogs, self._fleet.earlier)
        return bool(plans)

    def _agrees_on_one(self, name: str) -> bool:
        versions = self._offers.versions_of(name) if name in self._offers.differing else ()
        return any(self._agrees_on({name: version}) for version in versions)

    def _agrees_on_most(self) -> bool:
        """All at once, as wishes: as pins, one that cannot be met would hide that the rest can."""
        names = (name for name in self._offers.differing if name != PADDLE)
        wishes = {name: e for name in names for e in islice(self._offers.versions_of(name), 1)}
        if not (wishes and (plans := self._plans_for({}, [wishes] * len(self.plans)))):
            return False
        reached = gathered(each.versions for each in plans)
        met = {name: e for name, e in wishes.items() if reached.get(name, (e,)) == (e,)}
        # A wish that only some could meet must not leave those behind for nothing.
        return self._agrees_on(met, plans if met == wishes else None)

    def _is_locked(self, name: str) -> bool:
        return all(
            plan.versions.get(name) in (None, member.request.preferred.get(name))
            for plan, member in zip(self.plans, self._fleet.members)
        )

    def _agrees_by_making_way(self, name: str) -> bool:
        return not self._is_locked(name) and any(map(self._agrees_on, self._offers.ways_for(name)))

    def _comes_closer(self) -> bool:
        """Where one target cannot agree, the others still may among themselves."""

        def count(plans: Sequence[Plan]) -> int:
            return sum(len(each) - 1 for each in gathered(e.versions for e in plans).values())

        wishes = [self._offers.next_lower(number) for number in range(len(self.plans))]
        plans = self._plans_for({}, wishes) if any(wishes) else None
        return bool(plans and count(plans) < count(self.plans) and self._agrees_on({}, plans))

    def reach(self) -> _Agreement:
        """Paddle goes first. A package's turn may open versions of those that it requires."""
        while (
            self._agrees_on_one(PADDLE)
            or self._agrees_on_most()
            or sum(map(self._agrees_on_one, self._offers.differing))
            or any(map(self._agrees_by_making_way, self._offers.differing))
            or self._comes_closer()
        ):
            continue
        return self

    def without_old_bounds(self, kept: Versions) -> list[Plan]:
        """A release that was given up may have held others back. Then all is planned afresh."""
        freed = {e for e in self._offers.freed_since(self._former) if not self._is_locked(e)}
        causes = leading_to(freed, self._former) - freed
        pins = {**{name: e for name, e in self._agreed.items() if name in causes}, **kept}
        if pins == kept:
            return self.plans
        try:
            afresh = _Agreement(self._fleet, self._fleet.first_plans(pins), pins).reach()
        except NothingFits:
            return self.plans
        plans = afresh.without_old_bounds(pins)
        is_better = len(differences(plans)) <= len(self._offers.differing) and all(
            is_no_worse(new, old, self.plans) for new, old in zip(plans, self.plans)
        )
        return plans if is_better else self.plans


def plan_together(members: Sequence[Member], earlier: Sequence[Versions] = ()) -> list[Plan]:
    """``earlier`` are versions that the project has had, to keep where they still suit."""
    with ExitStack() as stack:
        fleet = Fleet(members, earlier, stack)
        try:
            first = fleet.first_plans({})
        except NothingFits:
            if fleet.is_last_try():
                raise
        else:
            plans = _Agreement(fleet, first, {}).reach().without_old_bounds({})
            return list(map(with_what_agreement_cost, plans, first, (e.named for e in members)))
    # What is missing may have been published in the last few minutes.
    afresh = [each._replace(request=each.request._replace(fresh=True)) for each in members]
    return plan_together(afresh, earlier)

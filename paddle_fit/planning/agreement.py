"""Planning a project's targets together: each gets its own plan, with equal versions if it can.

Each target is planned once, preferring what the targets before it chose. Then the packages that
still differ are pinned to a common version, and the targets that must move are planned again. A
pin is given up if it leaves any target worse off.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from itertools import islice

from paddle_fit.index.releases import SharedIndexCache
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE, Versions, pins_on
from paddle_fit.model.fit import Fault, Fit
from paddle_fit.model.plan import HeldBack, Plan, differences, versions_by_name
from paddle_fit.model.problem import Origin, Problem, prefer
from paddle_fit.model.target import widest_tags
from paddle_fit.planning.common_versions import CommonVersions, with_dependents
from paddle_fit.planning.planner import Planner
from paddle_fit.planning.sources import Sources
from paddle_fit.resolver import defects
from paddle_fit.resolver.solver import Failure


def plan_together(
    problems: Sequence[tuple[Problem, Sources]], exported: Sequence[Versions] = ()
) -> list[Plan]:
    """Return a plan for each problem. ``exported`` versions are kept where they still suit."""
    earlier = [*(problem.versions_in_use for problem, _ in problems), *exported]
    shared_index = SharedIndexCache([widest_tags(problem.target.oldest) for problem, _ in problems])
    with ExitStack() as stack:
        planners = [
            stack.enter_context(
                Planner(
                    problem.with_preferences(*prefer(Origin.PROJECT, *earlier)),
                    sources,
                    shared_index,
                )
            )
            for problem, sources in problems
        ]
        targets = _Targets([problem for problem, _ in problems], planners, earlier)
        first = targets.first_plans({})
        if not isinstance(first, Failure):
            plans = _Agreement(targets, first, {}).reach().without_stale_bounds({})
            return list(map(_with_cost_of_agreeing, plans, first, targets.problems))
        if not any(planner.used_cached_pages for planner in planners):
            target = first.problem.target
            failed = next(planner for planner in planners if planner.problem.target == target)
            raise failed.explain(first)
    refreshed = [(problem, sources._replace(refresh=True)) for problem, sources in problems]
    return plan_together(refreshed, exported)


def _named_in(problem: Problem) -> set[str]:
    return {line.name for line in problem.requirements} - {PADDLE}


def _pinned(problem: Problem, pins: Versions) -> Problem:
    if PADDLE in pins:
        problem = problem.with_paddle(f"=={pins[PADDLE]}")
    return problem.with_constraints(*pins_on(pins))


def _without(versions: Versions, names: Collection[str]) -> Versions:
    return {name: version for name, version in versions.items() if name not in names}


def _moves(plan: Plan, wanted: Versions) -> Versions:
    """Return those of the wanted versions that would change the plan."""
    chosen = plan.versions
    return {
        name: version for name, version in wanted.items() if chosen.get(name, version) != version
    }


class _Targets:
    """Plans each target, with pins that all must meet and preferences for the others' versions."""

    def __init__(
        self, problems: Sequence[Problem], planners: Sequence[Planner], earlier: Sequence[Versions]
    ) -> None:
        self.problems = problems
        self.planners = planners
        self._earlier = earlier
        for follower in planners[1:]:
            follower.prefetch_paddle_of(planners[0])

    def common_versions(self, plans: Sequence[Plan]) -> CommonVersions:
        catalogs = [planner.catalog for planner in self.planners]
        return CommonVersions(plans, catalogs, self._earlier)

    def first_plans(self, pins: Versions) -> list[Plan] | Failure:
        plans: list[Plan] = []
        for problem, planner in zip(self.problems, self.planners):
            plan = self._following(plans, _pinned(problem, pins), planner)
            if isinstance(plan, Failure):
                return plan
            plans.append(plan)
            if len(plans) == 1:
                for follower in self.planners[1:]:
                    follower.prefetch(plan.versions)
        return plans

    def _following(
        self, ahead: Sequence[Plan], problem: Problem, planner: Planner
    ) -> Plan | Failure:
        # What the user names is chosen as if alone, so that it is known what agreeing costs.
        # A later plan left an earlier one's version only where it had to, so it goes first.
        theirs = (_without(plan.versions, _named_in(problem)) for plan in reversed(ahead))
        preferences = prefer(Origin.PROJECT, *theirs, *self._earlier)
        plan = planner.solve(problem.with_preferences(*preferences))
        if isinstance(plan, Failure) or not preferences:
            return plan
        accepted = {*_undesirable_packages(ahead), *problem.versions_in_use}
        if _undesirable_packages([plan]) - accepted:
            alone = planner.solve(problem)
            if isinstance(alone, Plan) and not _is_no_worse(plan, alone, ahead):
                return alone
        return plan

    def plan_again(
        self,
        number: int,
        plans: Sequence[Plan],
        pins: Versions,
        preferred: Versions,
        moving: Collection[str],
    ) -> Plan | None:
        """Plan one target with new pins and preferences. What is not ``moving`` may stay."""
        old = plans[number]
        problem = _pinned(self.problems[number], pins)
        # Another Paddle has other defects to avoid, so then nothing is held in place.
        staying = {} if PADDLE in moving else _without(old.versions, moving)
        others = (plan.versions for plan in reversed(plans))
        preferences = (
            *prefer(Origin.PROJECT, staying),
            *(locked for locked in problem.preferences if locked.name not in preferred),
            *prefer(Origin.PROJECT, preferred, old.versions, *others, *self._earlier),
        )
        new = self.planners[number].solve(problem._replace(preferences=preferences))
        return _with_earlier_reasons(new, old) if isinstance(new, Plan) else None


class _Agreement:
    """The plans so far, and the pins on which they agree."""

    def __init__(self, targets: _Targets, plans: list[Plan], agreed: Versions) -> None:
        self._targets = targets
        self._plans = plans
        self._agreed = agreed
        self._common = targets.common_versions(plans)
        self._tried: list[Versions] = []
        self._replaced: list[Plan] = []

    def reach(self) -> _Agreement:
        """Start with Paddle. Agreeing on a package may open versions of those that it requires."""
        while (
            self._agree_on(PADDLE)
            or self._agree_on_all_at_once()
            or sum(map(self._agree_on, self._common.differing))
            or any(map(self._agree_by_older_dependents, self._common.differing))
            or self._agree_in_part()
        ):
            continue
        return self

    def without_stale_bounds(self, kept: Versions) -> list[Plan]:
        """Return the plans, made afresh if a release that was given up has held others back."""
        held_back = self._common.held_back_by(self._replaced)
        freed = {name for name in held_back if not self._is_locked(name)}
        causes = with_dependents(freed, self._replaced) - freed
        pins = {**{name: v for name, v in self._agreed.items() if name in causes}, **kept}
        if pins == kept or isinstance(first := self._targets.first_plans(pins), Failure):
            return self._plans
        plans = _Agreement(self._targets, first, pins).reach().without_stale_bounds(pins)
        is_better = len(differences(plans)) <= len(self._common.differing) and all(
            _is_no_worse(new, old, self._plans) for new, old in zip(plans, self._plans)
        )
        return plans if is_better else self._plans

    def _agree_on(self, name: str) -> bool:
        versions = self._common.versions_of(name) if name in self._common.differing else ()
        return any(self._try_pins({name: version}) for version in versions)

    def _agree_on_all_at_once(self) -> bool:
        """Prefer a common version of every package. As pins, one failure would hide the rest."""
        preferred = {
            name: version
            for name in self._common.differing
            if name != PADDLE
            for version in islice(self._common.versions_of(name), 1)
        }
        if not (preferred and (plans := self._plans_for({}, [preferred] * len(self._plans)))):
            return False
        reached = versions_by_name(plan.versions for plan in plans)
        met = {
            name: version
            for name, version in preferred.items()
            if reached.get(name, [version]) == [version]
        }
        # A preference that only some could meet must not leave those behind for nothing.
        return self._accept(plans, met) if met == preferred else self._try_pins(met)

    def _agree_by_older_dependents(self, name: str) -> bool:
        pins = self._common.with_older_dependents(name)
        return not self._is_locked(name) and any(map(self._try_pins, pins))

    def _agree_in_part(self) -> bool:
        """Let the other targets agree among themselves where one cannot."""

        def spread(plans: Sequence[Plan]) -> int:
            found = versions_by_name(plan.versions for plan in plans)
            return sum(len(versions) - 1 for versions in found.values())

        preferred = [self._common.second_newest(number) for number in range(len(self._plans))]
        plans = self._plans_for({}, preferred) if any(preferred) else None
        return bool(plans and spread(plans) < spread(self._plans) and self._accept(plans, {}))

    def _is_locked(self, name: str) -> bool:
        return all(
            plan.versions.get(name) in (None, problem.versions_in_use.get(name))
            for plan, problem in zip(self._plans, self._targets.problems)
        )

    def _try_pins(self, pins: Versions) -> bool:
        if not pins or pins in self._tried:
            return False
        self._tried.append(pins)
        plans = self._plans_for(pins, [{}] * len(self._plans))
        return bool(plans and self._accept(plans, pins))

    def _accept(self, plans: list[Plan], pins: Versions) -> bool:
        self._replaced += [old for old, new in zip(self._plans, plans) if old is not new]
        self._agreed = {**self._agreed, **pins}
        self._plans = plans
        self._common = self._targets.common_versions(plans)
        return True

    def _plans_for(self, pins: Versions, preferred: Sequence[Versions]) -> list[Plan] | None:
        """Return the plans with these pins and preferences, unless one would be worse."""
        plans = list(self._plans)
        moves = [_moves(plan, {**own, **pins}) for plan, own in zip(plans, preferred)]
        for planner, moving in zip(self._targets.planners, moves):
            planner.prefetch(moving)
        for number, old in enumerate(self._plans):
            if not moves[number]:
                continue
            asked = {*preferred[number], *pins}
            # Otherwise, a pin that cannot be met sends the resolver back through years of releases.
            above = set() if PADDLE in pins else {PADDLE, *with_dependents(asked, [old])} - asked
            held = {name: version for name, version in old.versions.items() if name in above}
            every_pin = {**self._agreed, **held, **pins}
            new = self._targets.plan_again(number, self._plans, every_pin, preferred[number], asked)
            if new is None or not _is_no_worse(new, old, self._plans):
                return None
            plans[number] = new
        return plans


def _undesirable_packages(plans: Iterable[Plan]) -> set[str]:
    """Return the packages that have to be built, were yanked, or are pre-releases."""
    return {
        release.name
        for plan in plans
        for release in plan.releases
        if release.name not in PROJECTS
        and (not release.is_wheel or release.is_yanked or release.version.is_prerelease)
    }


def _is_no_worse(new: Plan, old: Plan, others: Iterable[Plan]) -> bool:
    # A package that is new to this target may be a burden if it is one to the others too.
    accepted = _undesirable_packages([old]) | _undesirable_packages(others).difference(old.versions)
    return (
        new.build.is_gpu >= old.build.is_gpu
        and set(new.defects) <= set(old.defects)
        and _undesirable_packages([new]) <= accepted
    )


def _held_back_in(plan: Plan) -> list[HeldBack]:
    return [warning for warning in plan.warnings if isinstance(warning, HeldBack)]


def _with_earlier_reasons(new: Plan, old: Plan) -> Plan:
    """Keep why newer versions were passed over, since the resolver did not look at them again."""
    before = old.versions
    unchanged = {name for name, version in new.versions.items() if version == before.get(name)}
    unexplained = unchanged - {warning.fields["name"] for warning in _held_back_in(new)}
    held_back = (warning for warning in _held_back_in(old) if warning.fields["name"] in unexplained)
    judged = {fit.build.key for fit in new.verdicts}
    return new._replace(
        warnings=(*new.warnings, *held_back),
        verdicts=(*new.verdicts, *(fit for fit in old.verdicts if fit.build.key not in judged)),
        passed_over=old.passed_over if new.build.key == old.build.key else new.passed_over,
    )


def _with_cost_of_agreeing(plan: Plan, first: Plan, problem: Problem) -> Plan:
    """Warn of each framework, and each package that the user names, that went back to agree."""
    versions = plan.versions
    alone = first.versions
    notable = {*_named_in(problem), *problem.policy.explains, *plan.frameworks} - {PADDLE}
    went_back = {
        name: HeldBack("project.held-to-agree", name=name, chosen=version, alone=alone[name])
        for name, version in versions.items()
        if name in notable and version < alone.get(name, version)
    }
    outdated = [warning for warning in _held_back_in(plan) if warning.fields["name"] in went_back]
    warnings = (warning for warning in plan.warnings if warning not in outdated)

    def with_its_defect(fit: Fit) -> Fit:
        # A target that followed the others has not tried its newer builds.
        if fit.fits and fit.build.release > plan.build.release:
            for defect in defects.found_in(fit.build, versions, plan.group.gpus, plan.program):
                if defect.is_paddles:
                    return fit.rejected(Fault.DEFECT, defect.symptom)
        return fit

    verdicts = tuple(map(with_its_defect, plan.verdicts))
    return plan._replace(warnings=(*warnings, *went_back.values()), verdicts=verdicts)

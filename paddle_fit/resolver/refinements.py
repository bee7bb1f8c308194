"""The inner loop: solve, let a refinement tighten the problem, and solve again until none does.

A known defect is no requirement, and neither is an installed package that nobody asked for. They
are looked for in the plan, so that a pin or an old lock still resolves.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from packaging.version import Version

from paddle_fit.messages import Message
from paddle_fit.model.fit import Defect
from paddle_fit.model.plan import Plan
from paddle_fit.model.problem import Origin, Problem
from paddle_fit.resolver import defects
from paddle_fit.resolver.installed_stack import (
    broken_dependents,
    is_met_now,
    may_repair,
    protect_environment,
)
from paddle_fit.resolver.rules import describe_missing
from paddle_fit.resolver.solver import Failure, Solver


class Refinement(NamedTuple):
    subject: Hashable
    """What is wrong with the plan. Each subject is tried once."""
    problem: Problem
    """The problem with whatever should mend that."""
    is_required: bool = False
    """Whether the plan is unacceptable as it is."""
    is_worth: Callable[[Plan], bool] = lambda _: True
    """Whether the new plan is better than the old one."""


def solve_and_refine(problem: Problem, solver: Solver) -> Plan | Failure:
    problem = protect_environment(problem)
    plan = solver.solve(problem)
    if isinstance(plan, Failure) and problem.builds.allow_cpu and plan.clash and plan.clash.misfits:
        # Whoever takes Paddle without a GPU will take torch so too.
        problem = problem.with_policy(refuses_misfits=False)
        plan = solver.solve(problem)
    return plan if isinstance(plan, Failure) else refine(problem, plan, solver.solve)


def refine(
    problem: Problem, plan: Plan, solve: Callable[[Problem], Plan | Failure]
) -> Plan | Failure:
    tried: set[Hashable] = set()
    last_acceptable = None
    while refinement := _next_refinement(problem, plan, tried):
        tried.add(refinement.subject)
        if not refinement.is_required:
            last_acceptable = (problem, plan, set(tried))
        outcome = solve(refinement.problem)
        if isinstance(outcome, Plan) and refinement.is_worth(outcome):
            problem = refinement.problem
            plan = outcome
        elif isinstance(outcome, Failure) and refinement.is_required:
            if last_acceptable is None:
                return outcome
            # An optional refinement has led here, so it is undone.
            problem, plan, tried = last_acceptable
    return _with_warnings(plan, problem)


def _next_refinement(problem: Problem, plan: Plan, tried: set[Hashable]) -> Refinement | None:
    refinements = chain(_keep_dependents_working(problem, plan), _avoid_defects(problem, plan))
    untried = [refinement for refinement in refinements if refinement.subject not in tried]
    return max(untried, key=lambda refinement: refinement.is_required, default=None)


def _requiring(problem: Problem, name: str) -> Problem:
    installed = problem.installed
    assert installed
    return problem._replace(installed=installed._replace(required=(*installed.required, name)))


def _keep_dependents_working(problem: Problem, plan: Plan) -> Iterator[Refinement]:
    """Add to the problem each installed package that the plan would break."""
    if (installed := problem.installed) is None:
        return
    for release, unmet in broken_dependents(plan, installed):
        is_required = any(need.why or is_met_now(need, release, installed) for need in unmet)
        yield Refinement((release.name, *unmet), _requiring(problem, release.name), is_required)


def _avoid_defects(problem: Problem, plan: Plan) -> Iterator[Refinement]:
    for defect in _defects_in(plan, problem):
        if not _is_kept_by_the_lock(defect, plan, problem):
            is_worth = partial(_is_worth_avoiding, defect, problem, plan)
            yield Refinement(defect, _without(defect, problem), is_worth=is_worth)


def _versions_after(plan: Plan, problem: Problem) -> dict[str, Version]:
    """Return the version of everything that will be installed, in the plan or not."""
    present = problem.installed.packages.values() if problem.installed else ()
    return {release.name: release.version for release in (*present, *plan.releases)}


def _defects_in(plan: Plan, problem: Problem) -> list[Defect]:
    return defects.found_in(
        plan.build, _versions_after(plan, problem), plan.group.gpus, plan.program
    )


def _is_kept_by_the_lock(defect: Defect, plan: Plan, problem: Problem) -> bool:
    """Whether the defect's culprit is locked, and breaks nothing in the lock, and so stays."""
    versions = _versions_after(plan, problem)
    if defects.matters(defect, versions):
        return False
    if not defect.is_paddles:
        return problem.versions_in_use.get(defect.culprit) == versions[defect.culprit]
    in_use = problem.paddle_in_use
    return bool(in_use and in_use.origin is Origin.LOCK and in_use.matches(plan.paddle))


def _without(defect: Defect, problem: Problem) -> Problem:
    if defect.is_paddles:
        return problem.with_builds(avoided_defects=(*problem.builds.avoided_defects, defect))
    constraint = defects.constraint_against(defect)
    problem = problem.with_constraints(constraint)
    installed = problem.installed
    if installed and may_repair(problem, installed):
        culprit = installed.packages.get(defect.culprit)
        if culprit and not constraint.specifier.contains(culprit.version, prereleases=True):
            return _requiring(problem, defect.culprit)
    return problem


def _is_worth_avoiding(defect: Defect, problem: Problem, before: Plan, after: Plan) -> bool:
    """Whether the new plan avoids the defect at an acceptable price.

    It must not cost the GPU, a companion's major version, or a Paddle that is not at fault. A
    defect that breaks nothing here is not worth another major version of anything else.
    """
    old = _versions_after(before, problem)
    new = _versions_after(after, problem)
    involved = {name for name, _ in defect.beside}
    if defects.matters(defect, old):
        protected = ({line.name for line in problem.requirements} | involved) - {defect.culprit}
    else:
        protected = old.keys() - involved
    return (
        before.build.is_gpu == after.build.is_gpu
        and (defect.is_paddles or before.build.key == after.build.key)
        and all(old[name].major == new[name].major for name in protected & old.keys() & new.keys())
        and defect not in _defects_in(after, problem)
    )


def _with_warnings(plan: Plan, problem: Problem) -> Plan:
    """Add what no refinement could mend, and what the user's code should expect."""
    remaining = _defects_in(plan, problem)
    warnings = [*plan.warnings]
    warnings += (_defect_warning(defect, plan, problem) for defect in remaining)
    warnings += _code_warnings(plan, problem)
    if problem.installed:
        for (name, version, *_), unmet in broken_dependents(plan, problem.installed):
            texts = [need.text for need in unmet]
            warnings.append(
                Message("caution.broken-bystander", name=name, version=version, unmet=texts)
            )
    versions = _versions_after(plan, problem)
    serious = tuple(defect for defect in remaining if defects.matters(defect, versions))
    return plan._replace(warnings=tuple(warnings), defects=serious)


def _defect_warning(defect: Defect, plan: Plan, problem: Problem) -> Message:
    name = plan.build.project if defect.is_paddles else defect.culprit
    if not defect.works:
        remedy = Message("defect.no-way-out")
    elif _is_kept_by_the_lock(defect, plan, problem):
        remedy = Message("defect.avoided-by-upgrade", requirement=name + defect.works, name=name)
    else:
        remedy = Message("defect.avoided-by", requirement=name + defect.works)
    return Message("defect.remains", build=plan.build, symptom=defect.symptom, way_out=remedy)


def major_upgrade_warning(old: Version | None, new: Version) -> Iterator[Message]:
    if old and old.major in (1, 2) and new.major > old.major:
        yield Message("program.may-break", new=new, major=old.major)


def _code_warnings(plan: Plan, problem: Problem) -> Iterator[Message]:
    program = plan.program
    release = plan.build.release
    if program is None:
        yield from major_upgrade_warning(problem.previous_paddle, release)
        return
    if (like := program.paddle.judged_as(release)).base_version != release.base_version:
        yield Message("program.unread-release", release=release, like=like)
    if lacks := program.wanted.lacks_in(release):
        yield Message("program.may-lack", release=release, lacks=describe_missing(lacks))
    if program.static_graph and release.major >= 2:
        yield Message("program.static-graph", place=program.static_graph, release=release)
    if (bound := program.paddleocr) and "paddleocr" not in plan.versions:
        present = problem.installed and problem.installed.packages.get("paddleocr")
        if not present or bound.lacks_in(present.version):
            yield Message("program.ocr-not-asked-for", specifier=bound.specifier)

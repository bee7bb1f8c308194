"""The best build whose requirements resolve with the user's (rule 6)."""

from __future__ import annotations

from collections.abc import Sequence

from paddle_fit.model.dependency import Dependency
from paddle_fit.model.fit import Fault, Fit
from paddle_fit.model.message import Message
from paddle_fit.model.request import Request
from paddle_fit.model.target import Group
from paddle_fit.resolver.catalog import Catalog
from paddle_fit.resolver.provider import Provider
from paddle_fit.resolver.solve import DeadEnd, Solution, solve


class NoChoice(Exception):
    def __init__(self, verdicts: Sequence[Fit], clashes: Sequence[Message] | None = None) -> None:
        self.verdicts = tuple(verdicts)
        self.clashes = clashes
        """None if no build fits the machines, whatever the requirements."""


def choose(
    verdicts: Sequence[Fit],
    group: Group,
    request: Request,
    catalog: Catalog,
    bystanders: Sequence[Dependency] = (),
) -> Solution:
    """``bystanders`` are installed packages that must go on working."""

    def solve_among(builds: Sequence[Fit]) -> Solution:
        return solve(Provider(builds, group, request, catalog, bystanders))

    fits = [fit for fit in verdicts if fit.fits]
    if not fits:
        raise NoChoice(verdicts)
    fits.sort(key=lambda fit: request.preferred_build not in (fit.wheel.url, fit.build.version))
    dead_ends: dict[Fit, list[Message]] = {}
    try:
        solution: Solution | None = solve_among(fits)
    except DeadEnd as dead_end:
        solution, dead_ends = None, dict.fromkeys(fits, dead_end.causes)
    # Each better build is tried alone: that gives its reason, and resolvelib's jumps can skip one.
    for fit in fits[: fits.index(solution.fit)] if solution else fits[:1]:
        try:
            solution = solve_among([fit])
            break
        except DeadEnd as dead_end:
            dead_ends[fit] = dead_end.causes
    judged = tuple(
        fit.rejected(
            Fault.REQUIREMENTS,
            Message("rule.requirements", causes=Message("word.sentences", each=dead_ends[fit])),
        )
        if dead_ends and fit in dead_ends and not (solution and fit == solution.fit)
        else fit
        for fit in verdicts
    )
    if solution is None:
        raise NoChoice(judged, dead_ends[fits[0]])
    return solution._replace(verdicts=judged)

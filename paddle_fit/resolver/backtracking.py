"""One run of resolvelib, with a limit on backtracking and corrections to how it steps back.

The corrections extend private methods. Should those be renamed, resolving slows down and
explains less.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from resolvelib import BaseReporter, RequirementsConflicted, ResolutionImpossible, ResolutionTooDeep
from resolvelib.resolvers import Criterion, RequirementInformation, Resolution

from paddle_fit.errors import NothingFits
from paddle_fit.messages import Message
from paddle_fit.model.dependency import PADDLE, Candidate, Clash, Dependency
from paddle_fit.resolver.conflicts import describe_conflict, unbuildable_error
from paddle_fit.resolver.gpu_packages import is_years_older
from paddle_fit.resolver.provider import Pins, Provider

if TYPE_CHECKING:
    from paddle_fit.resolver.provider import Cause

MAX_BACKTRACKS = 2000
MAX_FAILED_BUILDS = 3


def find_pins(provider: Provider, max_backtracks: int | None = None) -> Pins | Clash:
    """Return a candidate for every requirement, or the conflict. Raises if it has to give up.

    Paddle is left out if the provider has no builds.
    """
    paddle = [Dependency(PADDLE, "Paddle")] if provider.builds else []
    roots = [*paddle, *provider.roots]
    for root in provider.roots:
        provider.catalog.expect(root)
    counter = _BacktrackCounter(max_backtracks or MAX_BACKTRACKS)
    while True:
        resolution = _Resolution(provider, roots, counter)
        try:
            pins = resolution.resolve(roots, max_rounds=200_000).mapping
        except ResolutionImpossible as impossible:
            return describe_conflict(provider, list(impossible.causes))
        except ResolutionTooDeep:
            raise _gave_up(provider, counter) from None
        except _Unbuildable as unbuildable:
            lineage = resolution.lineage(unbuildable.candidate)
            fallback = next(filter(provider.is_fallback, reversed(lineage)), None)
            if fallback is None:
                raise unbuildable_error(provider, lineage) from None
            # Older releases are no likelier to build, so the conflict of the newer ones stands.
            provider.floors[fallback.release.name] = (fallback, unbuildable.candidate)
        else:
            return _reachable(provider, roots, pins)


def _reachable(provider: Provider, roots: Sequence[Dependency], pins: Pins) -> Pins:
    """Drop the pins that only a version which was given up had asked for."""
    reached = set()
    waiting = [root.key for root in roots]
    while waiting:
        if (key := waiting.pop()) not in reached:
            reached.add(key)
            waiting += [dependency.key for dependency in provider.get_dependencies(pins[key])]
    return {key: pin for key, pin in pins.items() if key in reached}


def _gave_up(provider: Provider, counter: _BacktrackCounter) -> NothingFits:
    names = [key for key in counter.conflicts if not key.startswith("<")]
    names.sort(key=lambda name: (-counter.conflicts[name], name))
    reasons = [Message("clash.gave-up-over", names=names[:3]), *provider.build_errors()]
    reasons += [
        Message(
            "clash.will-not-run", name=release.name, versions=release.version, reason=why[0].message
        )
        for release, why in islice(provider.gpu_filter.misfits.items(), 1)
    ]
    message = Message("clash.gave-up", steps=counter.limit)
    return NothingFits(message, reasons, [Message("clash.narrow-them")])


class _BacktrackCounter(BaseReporter[Dependency, Candidate, str]):
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.conflicts: Counter[str] = Counter()
        self._backtracks = 0

    def rejecting_candidate(
        self, criterion: Criterion[Dependency, Candidate], candidate: Candidate
    ) -> None:
        self.conflicts[candidate.key] += 1

    def resolving_conflicts(self, causes: Sequence[Cause]) -> None:  # type: ignore[override,unused-ignore]
        self._backtracks += 1
        self.conflicts.update(cause.requirement.key for cause in causes)
        if self._backtracks > self.limit:
            raise ResolutionTooDeep(self._backtracks)


class _Unbuildable(Exception):
    """A release failed to build, and no other release of its package is worth trying."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate = candidate


class _Resolution(Resolution[Dependency, Candidate, str]):
    def __init__(
        self, provider: Provider, roots: Sequence[Dependency], reporter: _BacktrackCounter
    ) -> None:
        super().__init__(provider, reporter)
        self._checked: dict[str, tuple[Criterion[Dependency, Candidate], Candidate]] = {}
        self._provider = provider
        self._roots = roots
        self._lines: dict[Candidate | None, dict[str, list[Dependency]]] = {}

    def _get_updated_criteria(
        self, candidate: Candidate
    ) -> dict[str, Criterion[Dependency, Candidate]]:
        """Stop at a failed build. It is no conflict, so the packages above it must not go back."""
        self._provider.get_dependencies(candidate)
        has_failed = candidate.release in self._provider.failed_builds
        if has_failed and not self._has_a_successor(candidate):
            raise _Unbuildable(candidate)
        try:
            return super()._get_updated_criteria(candidate)
        except RequirementsConflicted as conflict:
            self._provider.rejections[candidate.release] = list(conflict.criterion.information)
            raise

    def _has_a_successor(self, unbuildable: Candidate) -> bool:
        name = unbuildable.release.name
        failed = [release for release in self._provider.failed_builds if release.name == name]
        allowed = (
            candidate.release for candidate in self.state.criteria[unbuildable.key].candidates
        )
        successor = next((release for release in allowed if release not in failed), None)
        return (
            successor is not None
            and len(failed) < MAX_FAILED_BUILDS
            and not is_years_older(successor, unbuildable.release, len(failed))
        )

    def _add_to_criteria(
        self,
        criteria: dict[str, Criterion[Dependency, Candidate]],
        requirement: Dependency,
        parent: Candidate | None,
    ) -> None:
        """Add all lines on one package at once. resolvelib would look for matches after each."""
        lines = self._lines_of(parent).get(requirement.key) or [requirement]
        if requirement is not lines[0]:
            return
        *earlier, last = lines
        if earlier:
            known = criteria.get(requirement.key) or Criterion((), [], [])
            added = (RequirementInformation(line, parent) for line in earlier)
            criteria[requirement.key] = Criterion(
                known.candidates, [*known.information, *added], known.incompatibilities
            )
        super()._add_to_criteria(criteria, last, parent)

    def _lines_of(self, parent: Candidate | None) -> dict[str, list[Dependency]]:
        """Return the requirements of a candidate, or of the user, by package."""
        if parent not in self._lines:
            lines = self._lines[parent] = {}
            for line in self._provider.get_dependencies(parent) if parent else self._roots:
                lines.setdefault(line.key, []).append(line)
        return self._lines[parent]

    def lineage(self, candidate: Candidate) -> list[Candidate]:
        """Return the candidate, a pin that needs it, and so on up to one that the user needs."""
        found = [candidate]
        while True:
            needers = list(self.state.criteria[found[-1].key].iter_parent())
            parents = [parent for parent in needers if parent and parent not in found]
            if None in needers or not parents:
                return found
            found.append(parents[0])

    def _is_current_pin_satisfying(
        self, name: str, criterion: Criterion[Dependency, Candidate]
    ) -> bool:
        """Remember the answer, which resolvelib asks for twice a round for every pin.

        For 1,000 packages that is most of the time. resolvelib replaces a criterion rather than
        change it, so an answer holds while the pin and the criterion are the same objects.
        """
        pin = self._states[-1].mapping.get(name)
        if pin is None:
            return False
        checked = self._checked.get(name)
        if checked and checked[0] is criterion and checked[1] is pin:
            return True
        if satisfying := super()._is_current_pin_satisfying(name, criterion):
            self._checked[name] = criterion, pin
        return satisfying

    def _backjump(self, causes: list[Cause]) -> bool:
        """Step back to a pin that may be at fault, also one further up.

        resolvelib jumps over every pin that does not name a conflicting package itself. But when
        the packages in between have no release left, the one to change is above them.
        """
        pins = dict(self.state.mapping)
        try:
            has_jumped = super()._backjump([*causes, *self._causes_further_up(causes)])
        except ResolutionImpossible:
            raise ResolutionImpossible(causes) from None
        for key in pins.keys() - self.state.mapping.keys() if has_jumped else ():
            self._provider.rejections[pins[key].release] = causes
        return has_jumped

    def _causes_further_up(self, causes: Sequence[Cause]) -> Iterator[Cause]:
        seen = set()
        waiting = list(causes)
        while waiting:
            parent = waiting.pop().parent
            if parent and parent.key not in seen and self._is_the_last_of_its_package(parent):
                seen.add(parent.key)
                requirers = self.state.criteria[parent.key].information
                waiting += requirers
                yield from requirers

    def _is_the_last_of_its_package(self, candidate: Candidate) -> bool:
        """Whether no other release is left. If it is not pinned, all have just been rejected."""
        criterion = self.state.criteria.get(candidate.key)
        return criterion is not None and (
            candidate != self.state.mapping.get(candidate.key)
            or all(other == candidate for other in criterion.candidates)
        )

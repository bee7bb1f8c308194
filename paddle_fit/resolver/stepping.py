"""Two corrections to how resolvelib steps forward and back.

Both extend private methods. Should those be renamed, resolving slows down and gives up more often.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from resolvelib import BaseReporter, ResolutionImpossible
from resolvelib.resolvers import Resolution

from paddle_fit.model.dependency import Candidate, Dependency
from paddle_fit.resolver.provider import Provider

if TYPE_CHECKING:
    from resolvelib.resolvers import Criterion

    from paddle_fit.resolver.provider import Cause


class Stepping(Resolution[Dependency, Candidate, str]):
    def __init__(
        self, provider: Provider, reporter: BaseReporter[Dependency, Candidate, str]
    ) -> None:
        super().__init__(provider, reporter)
        self._checked: dict[str, tuple[Criterion[Dependency, Candidate], Candidate]] = {}

    def _is_current_pin_satisfying(
        self, name: str, criterion: Criterion[Dependency, Candidate]
    ) -> bool:
        """resolvelib checks every pin twice a round, which for 1,000 packages is most of the time.

        It replaces a criterion rather than change it, so a check holds while both are the same
        objects.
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
        """resolvelib jumps over every pin that does not name a clashing package itself.

        When the packages in between have no release left, the one to change is further up.
        """
        try:
            return super()._backjump([*causes, *self._causes_further_up(causes)])
        except ResolutionImpossible:
            raise ResolutionImpossible(causes) from None

    def _causes_further_up(self, causes: Sequence[Cause]) -> Iterator[Cause]:
        seen, waiting = set(), list(causes)
        while waiting:
            parent = waiting.pop().parent
            if parent and parent.key not in seen and self._is_the_last_of_its_package(parent):
                seen.add(parent.key)
                requirers = self.state.criteria[parent.key].information
                waiting += requirers
                yield from requirers

    def _is_the_last_of_its_package(self, candidate: Candidate) -> bool:
        """One that is not pinned has just been rejected, along with all the others."""
        criterion = self.state.criteria.get(candidate.key)
        return criterion is not None and (
            candidate != self.state.mapping.get(candidate.key)
            or all(each == candidate for each in criterion.candidates)
        )

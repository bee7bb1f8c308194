"""``--override``: the user's word in place of whatever anyone says of a package, as in uv."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from paddle_fit.model.dependency import Dependency, users_dependencies
from paddle_fit.model.inputs import UserRequirement


class Overrides:
    def __init__(self, entries: Iterable[UserRequirement], markers: Mapping[str, str]) -> None:
        entries = list(entries)
        self.names = {Dependency.of(each.requirement).name for each in entries}
        self.in_force = users_dependencies(entries, markers)

    def applied_to(self, dependencies: Iterable[Dependency]) -> Iterator[Dependency]:
        """An override whose marker is false drops the requirement."""
        for dependency in dependencies:
            if dependency.name not in self.names or dependency.exactly:
                yield dependency
                continue
            for each in self.in_force:
                if each.name == dependency.name:
                    yield each._replace(extras=each.extras | dependency.extras)

"""What ``run`` changes in what a project declares, each with its reason."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.lockfile.saved import BY_RUN
from paddle_fit.messages import Message
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE, Dependency
from paddle_fit.model.inputs import UserRequirement, canonical, parse_requirement
from paddle_fit.model.problem import Problem
from paddle_fit.program.flow import Need
from paddle_fit.program.imports import Import
from paddle_fit.program.names import bound_that_keeps, is_large, providers_of
from paddle_fit.stack import versions_named_in

WITH = "--with"


class Amendment(NamedTuple):
    reason: Message
    name: str = ""
    """The package that it is about."""
    adds: str = ""
    """The module for which the package is added."""
    bound: str = ""
    """A specifier, which holds if the package is installed at all."""
    start: date | Version | None = None
    unpins: bool = False
    drops: bool = False
    origin: str = ""
    """If set, only the line from there is unpinned or dropped."""
    library: str = ""

    def is_served_in(self, packages: Collection[str]) -> bool:
        """Whether another package has the module, as each of OpenCV's four has ``cv2``."""
        return any(other in packages for other in providers_of(self.adds) if other != self.name)

    def is_met_by(self, versions: Mapping[str, Version]) -> bool:
        if self.name not in versions:
            return not self.adds or self.is_served_in(versions)
        return SpecifierSet(self.bound).contains(versions[self.name], prereleases=True)


def _name_of(line: UserRequirement) -> str:
    return PADDLE if line.name in PROJECTS else line.name


def _lines(lines: Iterable[UserRequirement], change: Amendment) -> Iterator[UserRequirement]:
    for line in lines:
        is_meant = _name_of(line) == change.name and change.origin in ("", line.origin)
        if line.origin == WITH or not (is_meant and (change.unpins or change.drops)):
            yield line
        elif change.unpins:
            old = line.requirement
            extras = f"[{','.join(old.extras)}]" if old.extras else ""
            marker = f"; {old.marker}" if old.marker else ""
            yield UserRequirement(parse_requirement(old.name + extras + marker), line.origin)


def amended(problem: Problem, amendments: Sequence[Amendment]) -> Problem:
    for change in amendments:
        requirements = list(_lines(problem.requirements, change))
        constraints = list(_lines(problem.constraints, change))
        if change.adds:
            requirements.append(UserRequirement(parse_requirement(change.name), BY_RUN))
        if change.bound and change.name == PADDLE:
            problem = problem.with_paddle(change.bound)
        elif change.bound and change.name != "python":
            bound = parse_requirement(change.name + change.bound)
            constraints.append(UserRequirement(bound, BY_RUN))
        starts = {change.name: change.start} if change.start else {}
        problem = problem._replace(
            requirements=tuple(requirements),
            constraints=tuple(constraints),
            starting_points={**problem.starting_points, **starts},
        )
    return problem


def concession(line: Dependency) -> Amendment | None:
    """Give up the version of a line that cannot be met, and then the line. Never a flag's."""
    if line.origin.startswith("--") or line.url or (line.name == PADDLE and not line.specifier):
        return None
    if not line.specifier:
        reason = Message("run.left-out", name=line.name, origin=line.origin)
        return Amendment(reason, line.name, drops=True, origin=line.origin)
    reason = Message("run.pin-moves", requirement=line.text, origin=line.origin)
    start = max(versions_named_in(line.specifier), default=None)
    return Amendment(reason, line.name, start=start, unpins=True, origin=line.origin)


def for_imports(
    imports: Iterable[Import],
    declared: Collection[str],
    named: Collection[str],
    *,
    has_declaration: bool,
) -> Iterator[Amendment]:
    """Supply what the program imports and nobody declares.

    An import that may never run brings no large package. Nor does a lazy one bring any, if the
    author has listed the requirements and left it out. A module that the table lacks is taken
    for the project of that name only if the author has ``named`` that project somewhere.
    """
    present = set(declared)
    for line in sorted(imports, key=lambda line: -line.need):
        for module in line.dotted_names:
            namesake = canonical(module.partition(".")[0])
            projects = providers_of(module) or ([namesake] if namesake in named else [])
            if not (line.need and projects and present.isdisjoint(projects)):
                continue
            is_extra = is_large(projects[0]) or (line.is_lazy and has_declaration)
            if line.need is Need.CERTAIN or not is_extra:
                present.add(projects[0])
                reason = Message(
                    "run.imported", name=projects[0], module=line.module, place=line.place
                )
                yield Amendment(reason, projects[0], adds=module)


def for_removed_name(name: str, user: object) -> Amendment | None:
    """Return the bound that keeps a name such as ``numpy.float``, if a release has removed it."""
    if not (kept := bound_that_keeps(name)):
        return None
    reason = Message("run.removed-name", requirement="".join(kept), name=name, user=user)
    return Amendment(reason, kept[0], bound=kept[1])

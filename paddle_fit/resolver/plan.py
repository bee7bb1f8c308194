"""The answer: a build, what goes with it, and what is left to say."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from packaging.version import Version

from paddle_fit.errors import NothingFits
from paddle_fit.model.build import Build, WheelFile, parse_version
from paddle_fit.model.dependency import PADDLE, Dependency
from paddle_fit.model.inputs import parse_requirement
from paddle_fit.model.release import Catalog
from paddle_fit.model.tags import markers
from paddle_fit.model.target import Target
from paddle_fit.resolver import undeclared
from paddle_fit.resolver.cuda_supply import Supply, remaining_step
from paddle_fit.resolver.provider import Provider, Request
from paddle_fit.resolver.rules import Fault, Fit, cautions
from paddle_fit.resolver.selection import satisfies
from paddle_fit.resolver.solve import DeadEnd, Package, Solution, solve
from paddle_fit.text import listing


class Plan(NamedTuple):
    targets: tuple[Target, ...]
    solution: Solution
    verdicts: tuple[Fit, ...]
    """Every candidate, best first."""
    matrix_id: str = ""

    @property
    def fit(self) -> Fit:
        return self.solution.fit

    @property
    def build(self) -> Build:
        return self.fit.build

    @property
    def file(self) -> WheelFile:
        return self.fit.wheel

    @property
    def packages(self) -> tuple[Package, ...]:
        return self.solution.packages

    @property
    def reasons(self) -> list[str]:
        """Why the candidates that rank higher did not win."""
        ahead = self.verdicts[: self.verdicts.index(self.fit)]
        rejected = [fit for fit in ahead if not fit.fits]
        newer = [fit for fit in rejected if fit.build.release != self.build.release]
        return summarise(newer or rejected)

    @property
    def notes(self) -> list[object]:
        return list(dict.fromkeys(note for target in self.targets for note in target.notes))

    @property
    def next_steps(self) -> list[str]:
        """What pip alone leaves undone; supplying CUDA comes first."""
        supplying = self.fit.supply and remaining_step(self.build, self.fit.supply)
        return [*filter(None, [supplying]), *(caveat.text for caveat in self.cures)]

    @property
    def cures(self) -> list[undeclared.Caveat]:
        return [caveat for caveat in undeclared.caveats(self.build) if caveat.cure]

    @property
    def link_arguments(self) -> list[str]:
        """For ``scripts/link_libraries.py``: the cure for zlib, and the packages to link."""
        cures = {caveat.cure for caveat in self.cures}
        supplied = self.fit.supply in (Supply.WHEELS, Supply.NCCL_WHEEL) or "links" in cures
        return ["--zlib"] * ("zlib" in cures) + self.nvidia_packages * supplied

    @property
    def nvidia_packages(self) -> list[str]:
        """Paddle's own and theirs, but not torch's for another CUDA."""
        reached = {self.build.project}
        for _ in range(3):
            reached |= {
                r.name
                for r, via in self.packages
                if reached & set(via) and r.name.startswith(("nvidia-", "cuda-toolkit"))
            }
        return sorted(name for name in reached if name.startswith("nvidia-"))

    def served_from(self, url: str) -> Plan:
        """The same file from a mirror."""
        fit = self.fit._replace(file=self.file._replace(url=url))
        packages = tuple(
            Package(release._replace(links=(fit.wheel.link,)), via)
            if release.name == self.build.project
            else Package(release, via)
            for release, via in self.packages
        )
        verdicts = tuple(fit if each == self.fit else each for each in self.verdicts)
        return self._replace(
            solution=self.solution._replace(fit=fit, packages=packages), verdicts=verdicts
        )

    @property
    def needs_no_deps(self) -> bool:
        """A package names Paddle in a way that pip would not take this build for."""
        version = parse_version(self.build.version)
        return any(
            need.name == PADDLE
            and parent
            and not need.why
            and (
                re.split(r"[^\w-]", need.text)[0] != self.build.project
                or not need.specifier.contains(version, prereleases=True)
            )
            for need, parent in self.solution.edges
        )

    @property
    def warnings(self) -> list[str]:
        found = [
            *cautions(self.fit, self.targets),
            *self.solution.warnings,
            *_overwrites(self.packages),
        ]
        return list(dict.fromkeys(found))


def _overwrites(packages: Sequence[Package]) -> Iterator[str]:
    """NVIDIA's wheels for different CUDA majors put these libraries at the same path."""
    owners: dict[tuple[str, int], list[str]] = {}
    for release, _ in packages:
        if found := re.fullmatch(r"nvidia-(cudnn|nccl|cusparselt)-cu\d+", release.name):
            owners.setdefault((found[1], release.version.major), []).append(release.name)
    for names in owners.values():
        if len(names) > 1:
            yield (
                f"{listing(names)} install the same library file, so whichever comes last wins. "
                "Choose builds for one CUDA major, or use two environments."
            )


def _solve(
    fits: Sequence[Fit], targets: Sequence[Target], request: Request, catalog: Catalog
) -> Solution:
    with_nccl = any(len(target.gpus) > 1 for target in targets)
    return solve(Provider(fits, request, catalog, markers(targets[0]), with_nccl), request.needs)


class Refusal(NothingFits):
    """Nothing fits; ``verdicts`` holds every candidate."""

    def __init__(self, message: str, reasons: Sequence[str], verdicts: Sequence[Fit]) -> None:
        super().__init__(message, reasons)
        self.verdicts = tuple(verdicts)


def choose(
    verdicts: Sequence[Fit], targets: Sequence[Target], request: Request, catalog: Catalog
) -> Plan:
    """The best build that passes rule 6 too."""
    fits = [fit for fit in verdicts if fit.fits]
    machine = "; ".join(map(str, targets))
    if not fits:
        raise Refusal(f"No build fits {machine}.", summarise(verdicts), verdicts)
    fits.sort(key=lambda fit: request.preferred_build not in (fit.wheel.url, fit.build.version))
    dead_ends: dict[Fit, list[str]] = {}
    try:
        solution: Solution | None = _solve(fits, targets, request, catalog)
    except DeadEnd as dead_end:
        solution, dead_ends = None, dict.fromkeys(fits, dead_end.causes)
    # Each better build is tried alone: that gives its reason, and resolvelib's jumps can skip one.
    for fit in fits[: fits.index(solution.fit)] if solution else fits[:1]:
        try:
            solution = _solve([fit], targets, request, catalog)
            break
        except DeadEnd as dead_end:
            dead_ends[fit] = dead_end.causes
    judged = tuple(
        fit.rejected(
            Fault.REQUIREMENTS,
            f"has requirements that do not resolve: {' '.join(dead_ends[fit]).rstrip('.')}",
        )
        if fit in dead_ends and not (solution and fit == solution.fit)
        else fit
        for fit in verdicts
    )
    if solution is None:
        raise Refusal(
            f"The requirements do not resolve with any build that fits {machine}.",
            dead_ends[fits[0]],
            judged,
        )
    return Plan(tuple(targets), solution, judged)


def _span(releases: Sequence[Version]) -> str:
    return str(releases[0]) if len(releases) == 1 else f"{releases[-1]} to {releases[0]}"


def _nearest_miss(fits: Iterable[Fit]) -> Fit:
    return min(fits, key=lambda fit: (len(fit.reasons), fit.reasons[0].fault is Fault.PYTHON))


def summarise(rejected: Sequence[Fit], most: int = 4) -> list[str]:
    """A line for each run of releases whose nearest miss fails for the same reason."""
    by_release = groupby(rejected, lambda fit: (fit.build.is_gpu, fit.build.release))
    nearest = [_nearest_miss(fits) for _, fits in by_release]
    lines = []
    for _, run in groupby(
        nearest, lambda fit: fit.reasons[0].fault is Fault.REQUIREMENTS or fit.reasons[0]
    ):
        first, *others = run
        name = _span([fit.build.release for fit in (first, *others)])
        if first.reasons[0].fault is not Fault.PYTHON and all(
            fit.build.variant == first.build.variant for fit in others
        ):
            name = f"{name if others else first.build.version} ({first.build.variant})"
        reasons = first.reasons[:1] if others else first.reasons
        lines.append(f"Paddle {name} {'; '.join(reason.message for reason in reasons)}.")
    if len(lines) > most:
        lines[most:] = ["`paddle-fit explain` lists the rest."]
    return lines


def steering(plan: Plan) -> list[Dependency]:
    """What pip must be told besides the user's requirements, since no metadata says it."""
    needs = [need for need, _ in plan.solution.edges if need.why and need.name != PADDLE]
    for release, _ in plan.packages:
        # A package that a rule kept back would otherwise be taken at its newest.
        ahead = [
            r
            for r in undeclared.package_rules(release.name)
            if release.version.release < parse_version(r["from"]).release and "extra" not in r
        ]
        if unmet := [rule for rule in ahead if not _is_met(rule["requires"], plan)]:
            bound = min(parse_version(rule["from"]) for rule in unmet)
            needs.append(
                Dependency(
                    release.name,
                    f"{release.name}<{bound}",
                    why=f"later versions need {unmet[0]['requires']}",
                )
            )
    return list({need.text: need for need in needs}.values())


def _is_met(requirement: str, plan: Plan) -> bool:
    need = Dependency.of(parse_requirement(requirement))
    if need.name == PADDLE:
        return satisfies(plan.build, need.specifier)
    return all(
        need.specifier.contains(r.version, prereleases=True)
        for r, _ in plan.packages
        if r.name == need.name
    )

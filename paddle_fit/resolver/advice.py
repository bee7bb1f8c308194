"""When nothing fits: the smallest change that would, found by resolving again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

from packaging.specifiers import SpecifierSet

from paddle_fit import facts
from paddle_fit.machine import drivers
from paddle_fit.machine.distributions import assumed_system
from paddle_fit.model.build import PADDLE_SOURCE, PYPI_SOURCE, Build
from paddle_fit.model.evidence import Evidence
from paddle_fit.model.target import Driver, Python, Target
from paddle_fit.model.versions import dotted
from paddle_fit.resolver.rules import Fault, Fit
from paddle_fit.resolver.selection import Selection
from paddle_fit.text import listing

Attempt = Callable[[Sequence[Target], Selection], "Build | None"]
Change = tuple[str, dict[str, Any]]
"""Its description, and the fields of a target that it replaces."""


def _selection_changes(selection: Selection) -> Iterator[tuple[str, Selection]]:
    if selection.only_file:
        return
    variant = next((c.version for c in selection.paddle if ".post" in c.version), None)
    if variant:
        release = variant.partition(".post")[0]
        yield f"With --paddle {release}", selection._replace(paddle=SpecifierSet(f"=={release}"))
    if selection.cuda:
        yield "Without --cuda", selection._replace(cuda=None)
    if selection.paddle:
        yield "With another release (no --paddle)", selection._replace(paddle=SpecifierSet())
    if selection.min_evidence > Evidence.INFERRED:
        yield "Without --min-evidence", selection._replace(min_evidence=Evidence.INFERRED)
    for source in (PADDLE_SOURCE, PYPI_SOURCE):
        if source not in selection.sources:
            yield (
                f"With --source {source} added",
                selection._replace(sources=(*selection.sources, source)),
            )
    if not selection.pre:
        yield "With --pre", selection._replace(pre=True)


def _drivers(targets: Sequence[Target], verdicts: Sequence[Fit]) -> list[Change]:
    system = drivers.numbering(targets[0])
    short = [f.build.cuda for f in verdicts if any(r.fault is Fault.DRIVER for r in f.reasons)]
    floors = {drivers.lowest_driver(cuda, system) for cuda in short if cuda}
    return [
        (f"driver {floor} or later", {"driver": Driver(floor)})
        for floor in sorted(filter(None, floors))
    ]


def _pythons(targets: Sequence[Target], verdicts: Sequence[Fit]) -> list[Change]:
    """The nearest first, and of two equally near the newer. From Python 2, the newest."""
    now, platform = targets[0].python.version, targets[0].platform
    tags = {file.tag.partition("-")[0] for fit in verdicts for file in fit.build.files}
    minors = [int(tag[3:]) for tag in tags if tag.startswith("cp3") and tag[3:].isdigit()]
    minors.sort(key=lambda minor: (abs(minor - now[1]) if now.major == 3 else 0, -minor))
    return [
        (f"Python 3.{minor}", {"python": Python.usual(dotted(f"3.{minor}"), platform)})
        for minor in minors
    ]


def _systems(targets: Sequence[Target], verdicts: Sequence[Fit]) -> list[Change]:
    if not any(reason.fault is Fault.SYSTEM for fit in verdicts for reason in fit.reasons):
        return []
    return [
        (
            f"a system or container with glibc {row['glibc']} ({row['source']})",
            {"system": assumed_system(targets[0].platform, dotted(row["glibc"]))},
        )
        for row in reversed(facts.load("distributions.json")["rows"])
    ]


def _machine_advice(
    targets: Sequence[Target], selection: Selection, verdicts: Sequence[Fit], attempt: Attempt
) -> list[str]:
    kinds = [each(targets, verdicts) for each in (_drivers, _pythons, _systems)]

    def first_that_works(options: Sequence[Sequence[Change]]) -> Iterator[str]:
        for changes in options:
            changed = list(targets)
            for _, change in changes:
                changed = [target._replace(**change) for target in changed]
            if build := attempt(changed, selection):
                yield f"With {listing(label for label, _ in changes)}: {build}."
                return

    singles = [line for kind in kinds for line in first_that_works([[change] for change in kind])]
    if singles:
        return singles
    pairs = [[a, b] for one, other in combinations(kinds, 2) for a in one for b in other]
    return list(first_that_works(_smallest_first(pairs, kinds)))


def _smallest_first(pairs: list[list[Change]], kinds: list[list[Change]]) -> list[list[Change]]:
    position = {change[0]: at for kind in kinds for at, change in enumerate(kind)}
    return sorted(pairs, key=lambda pair: sum(position[label] for label, _ in pair))[:40]


def _fleet_advice(targets: Sequence[Target], selection: Selection, attempt: Attempt) -> list[str]:
    """Name two members that cannot share a build, and group them so that each group can."""
    members = list(targets)
    if len(members) == 1:
        members = [
            members[0]._replace(gpus=(gpu,), label=str(gpu))
            for gpu in dict.fromkeys(members[0].gpus)
        ]
    if len(members) < 2:
        return []
    if hopeless := [member.label for member in members if not attempt([member], selection)]:
        return (
            [f"No build fits {listing(hopeless)} even alone."]
            if len(hopeless) < len(members)
            else []
        )
    groups: list[list[Target]] = []
    for member in members:
        home = next((group for group in groups if attempt([*group, member], selection)), None)
        if home is None:
            groups.append([member])
        else:
            home.append(member)
    if len(groups) == 1:
        return []
    clash = next(
        (pair for pair in combinations(members, 2) if not attempt(pair, selection)), members
    )
    return [
        f"{listing(member.label for member in clash)} cannot share a build. "
        "Split them, with one lock or environment for each group:",
        *(f"  {listing(m.label for m in group)}: {attempt(group, selection)}" for group in groups),
    ]


def source_build_flags(targets: Sequence[Target]) -> str:
    archs = " ".join(map(str, sorted({gpu.capability.arch for t in targets for gpu in t.gpus})))
    return f'cmake .. -DWITH_GPU=ON -DCUDA_ARCH_NAME=Manual -DCUDA_ARCH_BIN="{archs}"'


def advise(
    targets: Sequence[Target], selection: Selection, verdicts: Sequence[Fit], attempt: Attempt
) -> list[str]:
    """``attempt`` resolves again, and gives the build that would win."""
    faults = {reason.fault for fit in verdicts for reason in fit.reasons}
    lines: list[str] = []
    for label, changed in _selection_changes(selection):
        if len(lines) < 2 and (build := attempt(targets, changed)):
            lines.append(f"{label}: {build}.")
    if Fault.REQUIREMENTS in faults:
        return [
            *lines,
            "Loosen one of the requirements above, or give it an environment of its own.",
        ]
    lines = _fleet_advice(targets, selection, attempt) + lines
    lines += _machine_advice(targets, selection, verdicts, attempt)
    if any(
        [reason.fault for reason in fit.reasons] == [Fault.EVIDENCE]
        and not fit.build.coverage.evidence
        for fit in verdicts
    ):
        lines.append(
            "A build of unknown architectures might fit: `paddle-fit matrix update --measure`, "
            "with the same --source, finds out."
        )
    if not selection.allow_cpu and (build := attempt(targets, selection._replace(allow_cpu=True))):
        lines.append(f"With --allow-cpu, and no GPU: {build}.")
    return [*lines, f"Or build Paddle from source: {source_build_flags(targets)}"]

"""GPU generations against releases and CUDA versions, as rows of text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from paddle_fit.console.wording import say
from paddle_fit.machine.gpu_names import generation
from paddle_fit.model.build import Build
from paddle_fit.model.evidence import Evidence
from paddle_fit.model.message import Message
from paddle_fit.model.versions import Capability

USUAL_COLUMNS = tuple(map(Capability.from_arch, (35, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120)))
LEGEND = Message("report.legend")
_MARKS = {
    Evidence.MEASURED: "M",
    Evidence.DECLARED: "D",
    Evidence.REPORTED: "R",
    Evidence.INFERRED: "i",
}


class Grid(NamedTuple):
    columns: list[Capability]
    rows: list[list[str]]
    """Releases, variant, source, then a mark for each column."""

    @property
    def generations(self) -> list[str]:
        return [generation(capability) for capability in self.columns]


def _marks(build: Build, columns: Sequence[Capability]) -> tuple[str, ...]:
    coverage = build.coverage
    if not coverage.evidence:
        return ("?",) * len(columns)
    absent = "-" if coverage.evidence is Evidence.INFERRED else "."
    return tuple(
        _MARKS[coverage.evidence] if coverage.runs_on(column) else absent for column in columns
    )


def grid(builds: Iterable[Build], also: Iterable[Capability] = ()) -> Grid:
    """Patch releases that are alike share a row."""
    columns = sorted({*USUAL_COLUMNS, *also})
    cells = {
        (
            build.release.release[:2],
            build.cuda or (),
            build.variant,
            build.source,
            build.release,
            _marks(build, columns),
        )
        for build in builds
        if build.is_gpu
    }
    rows = []
    for (_, variant, source, marks), run in groupby(
        sorted(cells, reverse=True), lambda c: (c[0], c[2], c[3], c[5])
    ):
        releases = [cell[4] for cell in run]
        span = f"{releases[-1]}-{releases[0]}" if len(releases) > 1 else str(releases[0])
        rows.append([span, variant.removeprefix("CUDA "), source, *marks])
    return Grid(columns, rows)


def headings() -> list[str]:
    return say(Message("report.grid-columns")).split("|")


def markdown(table: Grid) -> str:
    heads = [f"{name} {column}" for name, column in zip(table.generations, table.columns)]
    lines = [[*headings(), *heads], ["---"] * 3 + [":-:"] * len(heads), *table.rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)

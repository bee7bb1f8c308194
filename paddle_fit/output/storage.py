"""The results of ``matrix``, ``inspect`` and ``cache``."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from paddle_fit.machine.gpu_names import generation
from paddle_fit.messages import Message, say
from paddle_fit.messages.text import byte_size
from paddle_fit.model.build import Build, Difference, Evidence
from paddle_fit.model.versions import Capability, optional_text
from paddle_fit.output.plans import build_data
from paddle_fit.output.report import Report, lines, table, width_of

if TYPE_CHECKING:
    from paddle_fit.commands.cache import Usage
    from paddle_fit.commands.matrix import Overview, Snapshots, Update
    from paddle_fit.wheel.inspection import Inspection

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
    """Return the GPU builds, newest first. Patch releases that are alike share a row."""
    columns = sorted({*USUAL_COLUMNS, *also})

    def series(build: Build) -> tuple[int, ...]:
        return build.release.release[:2]

    def cells(build: Build) -> list[str]:
        return [build.variant.removeprefix("CUDA "), build.source, *_marks(build, columns)]

    def order(build: Build) -> tuple[object, ...]:
        name = (build.variant, build.source, build.release)
        return series(build), build.cuda or (), *name, _marks(build, columns)

    newest_first = sorted((build for build in builds if build.is_gpu), key=order, reverse=True)
    rows = []
    for (_, row), alike in groupby(newest_first, lambda build: (series(build), cells(build))):
        releases = list(dict.fromkeys(build.release for build in alike))
        span = f"{releases[-1]}-{releases[0]}" if len(releases) > 1 else str(releases[0])
        rows.append([span, *row])
    return Grid(columns, rows)


def headings() -> list[str]:
    return say(Message("report.grid-columns")).split("|")


def grid_as_markdown(table: Grid) -> str:
    heads = [f"{name} {column}" for name, column in zip(table.generations, table.columns)]
    lines = [[*headings(), *heads], ["---"] * 3 + [":-:"] * len(heads), *table.rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _difference_data(found: Difference) -> dict[str, Any]:
    return {
        "added": [build_data(build) for build in found.added],
        "removed": [build_data(build) for build in found.removed],
        "changed": [{**build_data(build), "fields": fields} for build, fields in found.changed],
    }


def _counts(found: Difference) -> Message:
    added = len(found.added)
    removed = len(found.removed)
    changed = len(found.changed)
    return Message("report.counts", added=added, removed=removed, changed=changed)


def matrix_update(done: Update) -> Report:
    id = done.matrix.id
    count = len(done.matrix)
    text = Message("report.updated", id=id, count=count, counts=_counts(done.difference))
    return Report(text, {"id": id, "builds": count, **_difference_data(done.difference)})


def matrix_diff(found: Difference) -> Report:
    def label(build: Build) -> str:
        return f"{build}, {build.platform}, {build.origin}"

    def detail(build: Build, field: str) -> str:
        kernels = Message(
            "report.archs-by", archs=build.coverage.archs, evidence=build.coverage.evidence
        )
        return say(Message("report.archs-now", archs=kernels)) if field == "coverage" else field

    text = lines(
        *(f"+ {label(build)}" for build in found.added),
        *(f"- {label(build)}" for build in found.removed),
        *(
            f"~ {label(build)}: {', '.join(detail(build, field) for field in fields)}"
            for build, fields in found.changed
        ),
        _counts(found),
    )
    return Report(text, _difference_data(found))


def _grid_text(drawn: Grid, own: Sequence[Capability]) -> tuple[str, range]:
    """Return the table, and the span of characters in which the user's first GPU stands."""
    names = drawn.generations
    generations = [name[:3] if name != before else "" for name, before in zip(names, ["", *names])]
    rows = [[*headings(), *map(str, drawn.columns)], *map(list, drawn.rows)]
    for capability in own:
        at = 3 + drawn.columns.index(capability)
        for row in rows:
            row[at] = f"[{row[at]}]"
    text = table([["", "", "", *generations], *rows])
    header = text.split("\n")[1]
    start, stop = (width_of(header.partition(bracket)[0]) for bracket in "[]")
    return text, range(start, stop + 1) if own else range(0)


def matrix_show(shown: Overview, *, markdown: bool = False) -> Report:
    own = sorted({gpu.capability for gpu in shown.group.gpus})
    platform = str(shown.group.platform)
    drawn = grid(shown.builds, own)
    text, highlight = (grid_as_markdown(drawn), range(0)) if markdown else _grid_text(drawn, own)
    data = {
        "id": shown.matrix_id,
        "platform": platform,
        "builds": list(map(build_data, shown.builds)),
    }
    remark = Message("report.grid", id=shown.matrix_id, platform=platform, legend=LEGEND)
    return Report(text, data, [remark], highlight=highlight)


def matrix_list(found: Snapshots) -> Report:
    rows = []
    data = []
    for entry in found.entries:
        roles = {"current": entry.id == found.current, "bundled": entry.id == found.bundled}
        names = {"current": Message("word.current"), "bundled": Message("word.bundled")}
        labels = Message("word.commas", each=[names[role] for role in roles if roles[role]])
        rows.append([entry.id, entry.created, labels, entry.path])
        data.append({"id": entry.id, "created": entry.created, "path": str(entry.path), **roles})
    return Report(table(rows), {"snapshots": data})


def cache_show(usage: Usage) -> Report:
    rows: list[Sequence[object]] = [
        [Message("report.folder"), usage.folder],
        *([name, byte_size(size)] for name, size in usage.sizes.items()),
        [Message("report.limit"), byte_size(usage.limit)],
    ]
    return Report(
        table(rows), {"path": str(usage.folder), "bytes": usage.sizes, "limit": usage.limit}
    )


def cache_clear(freed: int) -> Report:
    return Report(Message("report.freed", size=freed), {"freed": freed})


def _kernels(found: Inspection) -> Message:
    coverage = found.coverage
    if coverage.evidence:
        return Message("report.archs-by", archs=coverage.archs, evidence=coverage.evidence)
    if found.cpu_only or found.needs:
        return Message("report.no-gpu-code")
    return Message("report.undeclared")


def _text(found: Inspection) -> str:
    coverage = found.coverage
    needs = found.needs
    unstated = Message("report.not-stated")
    rows: list[list[object]] = [
        [Message("report.package"), f"{found.metadata.name} {found.metadata.version}"],
        ["CUDA", found.cuda or unstated],
        ["cuDNN", found.cudnn or unstated],
        ["SASS", _kernels(found)],
    ]
    if coverage.specific:
        rows.append([Message("report.exact-gpu"), Message("word.archs", archs=coverage.specific)])
    if needs:
        rows.append(["PTX", Message("word.archs", archs=coverage.ptx)])
        for name, archs in found.parts:
            rows.append(
                [Message("report.narrower"), Message("report.part", name=name, archs=archs)]
            )
        if needs.glibc and needs.glibc_below:
            rows.append(
                ["glibc", Message("report.between", first=needs.glibc, limit=needs.glibc_below)]
            )
        elif needs.glibc:
            rows.append(["glibc", Message("report.or-later", version=needs.glibc)])
        if needs.glibcxx:
            rows.append(["GLIBCXX", Message("report.or-later", version=needs.glibcxx)])
        rows.append([Message("report.links-to"), " ".join(needs.libraries)])
    return table(
        rows + [[Message("report.requires"), required] for required in found.metadata.requires]
    )


def inspect(found: Inspection) -> Report:
    unmeasured: dict[str, Any] = dict.fromkeys(("glibc", "glibc_below", "glibcxx", "libraries"))
    data = {
        "name": found.metadata.name,
        "version": found.metadata.version,
        "archs": list(found.coverage.archs),
        "arch_specific": list(found.coverage.specific),
        "ptx": list(found.coverage.ptx),
        "cuda": optional_text(found.cuda),
        "cudnn": optional_text(found.cudnn),
        "evidence": found.coverage.evidence.label,
        "parts": {name: list(archs) for name, archs in found.parts},
        "requires": list(found.metadata.requires),
        **(found.needs.to_json() if found.needs else unmeasured),
    }
    return Report(_text(found), data)

"""``matrix`` and ``cache``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from paddle_fit.console import grid
from paddle_fit.console.report import Report, lines, table, width_of
from paddle_fit.console.reports.plans import build_data
from paddle_fit.console.wording import say
from paddle_fit.model.build import Build, Difference
from paddle_fit.model.message import Message
from paddle_fit.model.versions import Capability
from paddle_fit.text import byte_size

if TYPE_CHECKING:
    from paddle_fit.commands.cache import Usage
    from paddle_fit.commands.matrix import Overview, Snapshots, Update


def _difference_data(found: Difference) -> dict[str, Any]:
    return {
        "added": [build_data(each) for each in found.added],
        "removed": [build_data(each) for each in found.removed],
        "changed": [{**build_data(each), "fields": fields} for each, fields in found.changed],
    }


def _counts(found: Difference) -> Message:
    added, removed, changed = len(found.added), len(found.removed), len(found.changed)
    return Message("report.counts", added=added, removed=removed, changed=changed)


def matrix_update(done: Update) -> Report:
    id, count = done.matrix.id, len(done.matrix)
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
            f"~ {label(b)}: {', '.join(detail(b, f) for f in fields)}"
            for b, fields in found.changed
        ),
        _counts(found),
    )
    return Report(text, _difference_data(found))


def _grid_text(drawn: grid.Grid, own: Sequence[Capability]) -> tuple[str, range]:
    """The table, and the span of characters in which the first of the user's GPUs stands."""
    names = drawn.generations
    generations = [name[:3] if name != before else "" for name, before in zip(names, ["", *names])]
    rows = [[*grid.headings(), *map(str, drawn.columns)], *map(list, drawn.rows)]
    for capability in own:
        at = 3 + drawn.columns.index(capability)
        for row in rows:
            row[at] = f"[{row[at]}]"
    text = table([["", "", "", *generations], *rows])
    header = text.split("\n")[1]
    start, stop = (width_of(header.partition(bracket)[0]) for bracket in "[]")
    return text, range(start, stop + 1) if own else range(0)


def matrix_show(shown: Overview, markdown: bool = False) -> Report:
    own, platform = sorted({gpu.capability for gpu in shown.group.gpus}), str(shown.group.platform)
    drawn = grid.grid(shown.builds, own)
    text, highlight = (grid.markdown(drawn), range(0)) if markdown else _grid_text(drawn, own)
    data = {
        "id": shown.matrix_id,
        "platform": platform,
        "builds": list(map(build_data, shown.builds)),
    }
    remark = Message("report.grid", id=shown.matrix_id, platform=platform, legend=grid.LEGEND)
    return Report(text, data, [remark], highlight=highlight)


def matrix_list(found: Snapshots) -> Report:
    roles = {"current": found.current, "bundled": found.bundled}
    entries = [
        {
            "id": e.id,
            "created": e.created,
            "path": str(e.path),
            **{r: e.id == id for r, id in roles.items()},
        }
        for e in found.entries
    ]
    names = {"current": Message("word.current"), "bundled": Message("word.bundled")}
    rows = [
        [
            e["id"],
            e["created"],
            Message("word.commas", each=[names[r] for r in roles if e[r]]),
            e["path"],
        ]
        for e in entries
    ]
    return Report(table(rows), {"snapshots": entries})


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

"""The matrix, its changes, and one wheel's facts, in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from paddle_fit.console.grid import Grid
from paddle_fit.console.terminal import table
from paddle_fit.model.build import Build, Difference
from paddle_fit.model.versions import Capability, arch_list

if TYPE_CHECKING:
    from paddle_fit.wheel.inspection import Inspection


def grid_text(grid: Grid, own: Sequence[Capability]) -> tuple[str, range]:
    """The table, and the span of characters in which the first of the user's GPUs stands."""
    names = grid.generations
    heads = [
        [
            "",
            "",
            "",
            *(name[:3] if name != before else "" for name, before in zip(names, ["", *names])),
        ],
        ["Paddle", "CUDA", "source", *map(str, grid.columns)],
    ]
    rows = [list(row) for row in (*heads, *grid.rows)]
    for capability in own:
        for row in rows[1:]:
            at = 3 + grid.columns.index(capability)
            row[at] = f"[{row[at]}]"
    text = table(rows)
    header = text.split("\n")[1]
    return text, range(header.find("["), header.find("]") + 1) if own else range(0)


def _label(build: Build) -> str:
    return f"{build}, {build.platform}, {build.origin}"


def changes(difference: Difference) -> str:
    def detail(build: Build, field: str) -> str:
        coverage = build.coverage
        return (
            f"archs {arch_list(coverage.archs)} ({coverage.evidence.label})"
            if field == "coverage"
            else field
        )

    lines = [f"+ {_label(build)}" for build in difference.added]
    lines += [f"- {_label(build)}" for build in difference.removed]
    lines += [
        f"~ {_label(b)}: {', '.join(detail(b, f) for f in fields)}"
        for b, fields in difference.changed
    ]
    return "\n".join([*lines, counts(difference)])


def counts(difference: Difference) -> str:
    return (
        f"{len(difference.added)} added, {len(difference.removed)} removed, "
        f"{len(difference.changed)} changed."
    )


def wheel(found: Inspection) -> str:
    coverage, needs = found.coverage, found.needs
    if coverage.evidence:
        kernels = f"{arch_list(coverage.archs)} ({coverage.evidence.label})"
    elif found.cpu_only or needs:
        kernels = "none: it has no GPU code"
    else:
        kernels = "not declared; measure it without --quick"
    rows = [
        ["Package", f"{found.metadata.name} {found.metadata.version}"],
        ["CUDA", str(found.cuda or "not stated")],
        ["cuDNN", str(found.cudnn or "not stated")],
        ["SASS", kernels],
    ]
    if coverage.specific:
        rows.append(["Exact GPU only", arch_list(coverage.specific)])
    if needs:
        rows.append(["PTX", arch_list(coverage.ptx)])
        rows += [["Narrower part", f"{name}: {arch_list(archs)}"] for name, archs in found.parts]
        ceiling = f", and below {needs.glibc_below}" if needs.glibc_below else ""
        rows += [["glibc", f"{needs.glibc} or later{ceiling}"]] * bool(needs.glibc)
        rows += [["GLIBCXX", f"{needs.glibcxx} or later"]] * bool(needs.glibcxx)
        rows.append(["Links to", " ".join(needs.libraries)])
    return table(rows + [["Requires", requirement] for requirement in found.metadata.requires])

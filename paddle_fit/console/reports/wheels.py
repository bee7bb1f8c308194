"""``inspect``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from paddle_fit.console.report import Report, table
from paddle_fit.model.message import Message
from paddle_fit.model.versions import optional_text

if TYPE_CHECKING:
    from paddle_fit.wheel.inspection import Inspection


def _kernels(found: Inspection) -> Message:
    coverage = found.coverage
    if coverage.evidence:
        return Message("report.archs-by", archs=coverage.archs, evidence=coverage.evidence)
    return (
        Message("report.no-gpu-code")
        if found.cpu_only or found.needs
        else Message("report.undeclared")
    )


def _text(found: Inspection) -> str:
    coverage, needs, unstated = found.coverage, found.needs, Message("report.not-stated")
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
    return table(rows + [[Message("report.requires"), each] for each in found.metadata.requires])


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

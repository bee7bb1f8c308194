"""Known defects as findings, and other releases to offer when the check fails."""

from __future__ import annotations

from collections.abc import Mapping

from packaging.version import Version

from paddle_fit.installing.stages import Check, Failure
from paddle_fit.model.build import Build
from paddle_fit.model.defect import Defect
from paddle_fit.model.findings import Finding, Fix, Reinstall
from paddle_fit.model.message import Message, Words
from paddle_fit.resolver import defects


def finding_for(defect: Defect, build: Build, evidence: Words) -> Finding:
    fix: Fix = Message("defect.no-way-out")
    if defect.is_paddles:
        fix = Reinstall(paddle=defect.works or f"!={build.release}")
    elif defect.works:
        fix = Reinstall((defect.culprit + defect.works,))
    return Finding(
        defect.cause, Message("defect.has", build=build, symptom=defect.symptom), fix, evidence
    )


def explains(defect: Defect, failure: Failure) -> bool:
    """PaddleOCR's detector is PaddleX's, so the one's defect is the other's."""
    kinds = {stage.partition(":")[0] for stage in (defect.stage or "", failure.stage)}
    return len(kinds) == 1 and (defect.error or "")[:40] in failure.output


def unshown(build: Build, versions: Mapping[str, Version], check: Check) -> list[Defect]:
    """Those that the check neither ran into nor showed to be absent."""
    return [
        each
        for each in defects.found_in(build, versions)
        if each.stage not in check.programs and not any(explains(each, f) for f in check.failures)
    ]


def another_release(build: Build, versions: Mapping[str, Version]) -> Version | None:
    """The nearest that has passed the check beside these companions."""
    passing = defects.known_to_pass(versions)
    others = [each for each in passing if each != build.release]
    earlier = [each for each in others if each < build.release]
    return max(earlier) if earlier else min(others, default=None)

"""Results as the JSON that the commands print and the API returns. Keys are never removed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from paddle_fit.console.wording import say
from paddle_fit.model.urls import filename_of
from paddle_fit.model.versions import optional_text

if TYPE_CHECKING:
    from paddle_fit.diagnosing.logs import Diagnosis
    from paddle_fit.model.build import Build, Difference, WheelFile
    from paddle_fit.model.findings import Finding
    from paddle_fit.resolver.plan import Plan
    from paddle_fit.resolver.rules import Fit
    from paddle_fit.wheel.inspection import Inspection


def build(chosen: Build, file: WheelFile | None = None) -> dict[str, Any]:
    return {
        "project": chosen.project,
        "release": str(chosen.release),
        "version": chosen.version,
        "cuda": optional_text(chosen.cuda),
        "cudnn": optional_text(chosen.cudnn),
        "platform": chosen.platform,
        "flavour": list(chosen.flavour),
        "source": chosen.source,
        "origin": chosen.origin,
        "fetched": chosen.fetched,
        "archs": list(chosen.coverage.archs),
        "evidence": chosen.coverage.evidence.label,
        "basis": chosen.coverage.basis,
        "filename": file and filename_of(file.url),
        "url": file and file.url,
        "sha256": file and file.sha256,
    }


def plan(chosen: Plan, other_warnings: Sequence[object]) -> dict[str, Any]:
    return {
        "build": build(chosen.build, chosen.file),
        "warnings": list(map(say, [*chosen.warnings, *other_warnings])),
        "reasons": chosen.reasons,
        "next_steps": chosen.next_steps,
        "targets": [str(target) for target in chosen.targets],
        "notes": list(map(say, chosen.notes)),
        "matrix": chosen.matrix_id,
    }


def resolution(
    chosen: Plan, command: Sequence[str], other_warnings: Sequence[object]
) -> dict[str, Any]:
    return {**plan(chosen, other_warnings), "command": list(command)}


def candidate(fit: Fit) -> dict[str, Any]:
    reasons = [{"rule": reason.fault.value, "message": reason.message} for reason in fit.reasons]
    return {**build(fit.build, fit.file), "fits": fit.fits, "reasons": reasons}


def inspection(found: Inspection) -> dict[str, Any]:
    needs = (
        found.needs.to_json()
        if found.needs
        else dict.fromkeys(("glibc", "glibc_below", "glibcxx", "libraries"))
    )
    return {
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
        **needs,
    }


def findings(found: Sequence[Finding]) -> dict[str, Any]:
    return {"findings": [finding._asdict() for finding in found]}


def diagnosis(found: Diagnosis) -> dict[str, Any]:
    seen = found.facts
    facts = {
        "gpus": [str(gpu.capability) for gpu in seen.gpus],
        "driver": optional_text(seen.driver.version),
        "driver_cuda": optional_text(seen.driver.cuda),
        "runtime_cuda": optional_text(seen.runtime),
        "python": optional_text(seen.python),
        "platform": seen.platform,
        "paddle": seen.paddle,
    }
    return {**findings(found.findings), "facts": facts, "missing": seen.missing}


def difference(found: Difference) -> dict[str, Any]:
    return {
        "added": [build(each) for each in found.added],
        "removed": [build(each) for each in found.removed],
        "changed": [{**build(each), "fields": fields} for each, fields in found.changed],
    }


def check(done: Any) -> dict[str, Any]:
    return {
        "passed": done.passed,
        "gpu_tested": any(device != "cpu" for device in done.devices),
        "devices": done.devices,
        "cudnn": done.cudnn and str(done.cudnn),
        "imported": done.imported,
        "failures": [say(failure.message) for failure in done.failures],
    }

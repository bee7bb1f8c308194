"""``resolve`` and ``explain``, and what every command says of its plan."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from paddle_fit.errors import NothingFits
from paddle_fit.messages import Message, say
from paddle_fit.model.build import INSTALLED_SOURCE
from paddle_fit.model.fit import Supply
from paddle_fit.model.urls import filename_of
from paddle_fit.model.versions import optional_text
from paddle_fit.output.report import Report, as_sentences, table

if TYPE_CHECKING:
    from paddle_fit.commands.resolve import Resolved
    from paddle_fit.model.build import Build, WheelFile
    from paddle_fit.model.dependency import Dependency
    from paddle_fit.model.fit import Fit
    from paddle_fit.model.plan import Plan
    from paddle_fit.model.program import Program
    from paddle_fit.resolver.explanation import Refusal


def build_data(build: Build, file: WheelFile | None = None) -> dict[str, Any]:
    return {
        "project": build.project,
        "release": str(build.release),
        "version": build.version,
        "cuda": optional_text(build.cuda),
        "cudnn": optional_text(build.cudnn),
        "platform": str(build.platform),
        "flavour": list(build.flavour),
        "source": build.source,
        "origin": build.origin,
        "fetched": build.fetched,
        "archs": list(build.coverage.archs),
        "evidence": build.coverage.evidence.label,
        "basis": build.coverage.basis,
        "filename": file and filename_of(file.url),
        "url": file and file.url,
        "sha256": file and file.sha256,
    }


def _gpu_packages(plan: Plan) -> list[Build]:
    return [fit.build for fit in plan.frameworks.values() if fit is not plan.paddle]


def _code_data(program: Program) -> dict[str, Any]:
    return {
        name: {
            "specifier": bound.specifier,
            "because": [
                {"release": str(release), "lacks": lack.name, "used_at": lack.place}
                for release, lack in bound.edges
            ],
        }
        for name, bound in program.bounds.items()
    }


def plan_data(plan: Plan) -> dict[str, Any]:
    return {
        "build": build_data(plan.build, plan.file),
        "warnings": as_sentences(plan.warnings),
        "reasons": as_sentences(plan.passed_over),
        "next_steps": as_sentences(plan.next_steps),
        "targets": as_sentences(plan.group),
        "notes": as_sentences(plan.group.notes),
        "matrix": plan.matrix_id,
        "gpu_packages": [
            {
                "project": build.project,
                "version": build.version,
                "cuda": optional_text(build.cuda),
                "archs": list(build.coverage.archs),
                "evidence": build.coverage.evidence.label,
            }
            for build in _gpu_packages(plan)
        ],
        "guessed_requirements": list(plan.guessed_requirements),
        "no_deps": plan.needs_no_deps,
        "code": plan.program and _code_data(plan.program),
    }


def describe_plan(
    plan: Plan, steps: Sequence[Message], bounds: Sequence[Dependency] = ()
) -> list[Message]:
    """Say what was chosen, on what evidence, why nothing newer, and what is left to do."""
    build = plan.build
    coverage = build.coverage
    remarks = []
    for notes, targets in groupby(plan.group, lambda target: target.notes):
        remarks += [Message("report.target", target=target) for target in targets]
        remarks += [Message("word.indented", line=note) for note in notes]
    remarks += plan.program.describe_bounds() if plan.program else ()
    if build.source == INSTALLED_SOURCE:
        remarks.append(Message("report.kept", build=build))
    elif build.fetched:
        remarks.append(Message("report.chosen", build=build, source=build.source))
    else:
        remarks.append(Message("report.chosen-unconfirmed", build=build, source=build.source))
    if build.is_gpu and coverage.evidence:
        remarks.append(Message("report.kernels", archs=coverage.archs, evidence=coverage.evidence))
    for other in _gpu_packages(plan):
        remarks.append(Message("report.beside", build=other))
        if found := other.coverage.evidence:
            remarks.append(Message("report.kernels", archs=other.coverage.archs, evidence=found))
    for bound in bounds:
        remarks.append(Message("report.adds", requirement=bound.text, why=bound.why))
    if plan.passed_over:
        remarks.append(Message("report.passed-over", reasons=plan.passed_over))
    remarks += [Message("report.next", step=step) for step in steps]
    return remarks + [Message("report.warning", warning=warning) for warning in plan.warnings]


def resolve(result: Resolved) -> Report:
    plan = result.plan
    # Linking the wheels is the cure for the rest too.
    steps = plan.next_steps[:1] if plan.supply is Supply.WHEELS else plan.next_steps
    remarks = describe_plan(plan, steps, plan.undeclared_bounds)
    first, *others = (list(command.words) for command in result.commands)
    text = "\n".join(map(str, result.commands))
    return Report(text, {**plan_data(plan), "command": first, "then": others}, remarks)


def _candidate_data(fit: Fit) -> dict[str, Any]:
    reasons = [
        {"rule": reason.fault.value, "message": say(reason.message)} for reason in fit.reasons
    ]
    return {**build_data(fit.build, fit.file), "fits": fit.fits, "reasons": reasons}


def _candidates(verdicts: Sequence[Fit], chosen: Fit | None) -> str:
    def verdict(fit: Fit) -> Message:
        if fit == chosen:
            return Message("report.verdict-chosen")
        if fit.fits:
            return Message("report.verdict-lower")
        return Message("word.clauses", each=[reason.message for reason in fit.reasons])

    def row(fit: Fit) -> list[object]:
        build = fit.build
        return [build.version, build.variant, build.source, build.coverage.evidence, verdict(fit)]

    return table([say(Message("report.candidate-columns")).split("|"), *map(row, verdicts)])


def explain(result: Plan | Refusal) -> Report:
    candidates = {"candidates": [_candidate_data(fit) for fit in result.verdicts]}
    if isinstance(result, NothingFits):
        data = {"build": None, "reasons": result.reasons, "suggestions": result.suggestions}
        text = _candidates(result.verdicts, chosen=None)
        return Report(text, {**data, **candidates}, [result.message, *result.suggestions], status=1)
    remarks = describe_plan(result, result.next_steps)
    if result.build.is_gpu and (basis := result.build.coverage.basis):
        remarks.append(Message("caution.basis", basis=basis))
    text = _candidates(result.verdicts, chosen=result.paddle)
    return Report(text, {**plan_data(result), **candidates}, remarks)

"""``doctor`` and ``diagnose``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import IO, NamedTuple

from paddle_fit.console.wording import say
from paddle_fit.diagnosing.examination import (
    LIBRARY_CAUSES,
    Patient,
    blames_a_library,
    check_findings,
    system_as_paddle_sees_it,
)
from paddle_fit.diagnosing.logs import LINK, REINSTALL, Diagnosis, diagnose_log, target_of
from paddle_fit.errors import NothingFits
from paddle_fit.formats import shell
from paddle_fit.formats.pip_command import flags, pip_command
from paddle_fit.installing.access import was_cut_off
from paddle_fit.installing.check import Check, check_installation
from paddle_fit.installing.installed import Distribution, InstalledPaddle, distributions
from paddle_fit.jobs.environment_plan import local_targets
from paddle_fit.jobs.planning import Planner, selection_for
from paddle_fit.jobs.session import Session
from paddle_fit.machine.describe import overridden, platform_of, python_named
from paddle_fit.model.build import PROJECTS, Build
from paddle_fit.model.findings import Finding
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.platform import LINUX
from paddle_fit.model.target import System, Target
from paddle_fit.resolver import undeclared
from paddle_fit.resolver.cuda_supply import Supply, remaining_step, supply_for
from paddle_fit.resolver.provider import Request
from paddle_fit.resolver.stand_ins import StandIns
from paddle_fit.text import listing


class Examination(NamedTuple):
    findings: list[Finding]
    targets: Sequence[Target]
    held: Sequence[Distribution]
    build: Build | None = None
    check: Check | None = None
    blames_a_library: bool = False


def _library_fix(session: Session, build: Build, finding: Finding) -> str | list[str]:
    """`link`, unless it is known that it would leave the finding as it is."""
    options, paddle = session.options, InstalledPaddle(distributions(session.environment))
    words = flags(options._replace(paddle=None, cuda=None, min_evidence=None, system_cuda=False))
    if finding.cause in (*LIBRARY_CAUSES, "nccl"):
        supply = supply_for(build, System(), system_cuda=False)
        if supply in (Supply.CONDA, None):
            return remaining_step(build, supply or Supply.USER) or ""
        if finding.cause != "nccl" and paddle.receipt().get("failed_with_wheels"):
            return (
                "NVIDIA's wheels are linked already, and did not cure this. Try another release "
                "(`paddle-fit install --paddle VERSION`); `paddle-fit doctor --report` gathers the "
                "facts for a bug report."
            )
    if paddle.distribution and not session.environment.holds(paddle.distribution.info):
        return ["paddle-fit", "doctor", "--fix", *words]
    return ["paddle-fit", "link", *words]


def with_commands(
    session: Session, findings: Sequence[Finding], build: Build | None = None
) -> list[Finding]:
    def fix_for(finding: Finding) -> str:
        fix: str | list[str] = finding.fix
        if fix == REINSTALL:
            fix = ["paddle-fit", "install", *flags(session.options)]
        elif fix == LINK and build:
            fix = _library_fix(session, build, finding)
        style = shell.shell_for(session.environment.platform)
        return fix if isinstance(fix, str) else shell.join(fix, style)

    return [finding._replace(fix=fix_for(finding)) for finding in findings]


def no_gpu_finding(target: Target) -> Finding:
    return Finding(
        "no-gpu-visible",
        "A GPU build is installed, but it sees no GPU.",
        "Mend that; or, to check for another machine's GPU, pass --gpu and --driver.",
        say(target.gpu_problem) or "the driver shows a GPU, but CUDA does not",
    )


def examine(session: Session) -> Examination:
    environment, targets = session.environment, local_targets(session)
    held = distributions(environment)
    paddle = InstalledPaddle(held)
    if was_cut_off(environment):
        message = f"An install in {environment.prefix} was cut off, or is running now."
        finding = Finding("interrupted-install", message, REINSTALL, "its journal")
        return Examination(with_commands(session, [finding]), targets, list(held.values()))
    if not paddle.distribution or paddle.damage:
        cause = "cpu-build-installed" if paddle.damage else "not-installed"
        message = f"In {environment.prefix}, {paddle.damage or 'Paddle is not installed'}."
        finding = Finding(cause, message, REINSTALL, "the installed packages")
        return Examination(with_commands(session, [finding]), targets, list(held.values()))
    build = paddle.measure(environment, session.reporter)
    system = system_as_paddle_sees_it(environment, paddle.site, build)
    targets = tuple(
        target._replace(system=system._replace(wsl=target.system.wsl)) for target in targets
    )
    findings = Patient(environment, held, build, targets).findings()
    if not build.is_gpu and targets[0].gpus:
        message = (
            f"The CPU build is installed, so {listing(dict.fromkeys(targets[0].gpus))} is not used."
        )
        findings.insert(
            0, Finding("cpu-build-installed", message, REINSTALL, str(paddle.distribution))
        )
    session.reporter.notice("Computing known values with Paddle")
    check = check_installation(
        environment.executable, build.is_gpu, sorted(held.keys() & set(undeclared.companions()))
    )
    findings += check_findings(check, build, findings)
    blind = not targets[0].gpus or ("cpu" in check.devices and not check.gpu_count)
    if build.is_gpu and blind and not session.options.names_the_gpus:
        findings.append(no_gpu_finding(targets[0]))
    return Examination(
        with_commands(session, findings, build),
        targets,
        list(held.values()),
        build,
        check,
        blames_a_library(findings),
    )


def _log_target(session: Session, diagnosis: Diagnosis) -> Target:
    options, seen = session.options, diagnosis.facts
    target = target_of(seen._replace(platform=platform_of(options, seen.platform or LINUX)))
    if options.python_version:
        target = target._replace(python=python_named(options.python_version, target.platform))
    return overridden(target, options)


def _reinstall_advice(session: Session, target: Target) -> str:
    if not target.gpus:
        return (
            "Run `paddle-fit install` on that machine, or pass --gpu here: the log does not show "
            "the GPU."
        )
    try:
        plan = Planner(
            session, [target], selection_for(session, Inputs()), Request(), StandIns()
        ).plan()
    except NothingFits as refusal:
        return "\n".join([refusal.message, *refusal.suggestions])
    style = shell.shell_for(target.platform, env={})
    lines = [
        shell.join(["python", "-m", "pip", "uninstall", "-y", *PROJECTS], style),
        shell.join(pip_command(plan), style),
        f"That is {plan.build} ({plan.build.coverage.evidence.label} evidence), for {target}.",
    ]
    assert plan.fit.supply
    return "\n".join(filter(None, [*lines, remaining_step(plan.build, plan.fit.supply)]))


def diagnose(session: Session, log: IO[bytes]) -> Diagnosis:
    diagnosis = diagnose_log(log, session.matrix)
    fixes = {finding.fix for finding in diagnosis.findings}
    advice = {}
    if fixes & {REINSTALL, LINK}:
        target = _log_target(session, diagnosis)
        advice[REINSTALL] = _reinstall_advice(session, target)
        advice[LINK] = (
            "Run `paddle-fit link --force` on that machine: it supplies the libraries that the "
            "installed build needs."
        )
        if target.gpus:
            advice[LINK] += f" Or replace the build:\n{advice[REINSTALL]}"
    return diagnosis._replace(
        findings=[f._replace(fix=advice.get(f.fix, f.fix)) for f in diagnosis.findings]
    )

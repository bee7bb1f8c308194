"""``install``, ``link``, ``doctor`` and ``diagnose``."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import Any

from paddle_fit.console import health, plans
from paddle_fit.console.terminal import Terminal
from paddle_fit.diagnosing.examination import LIBRARY_CAUSES, check_findings
from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.files import unreadable
from paddle_fit.formats.dockerfile import LINKER_NAME, LOCK_NAME
from paddle_fit.installing.changes import Changes
from paddle_fit.jobs import doctoring, documents, installing
from paddle_fit.jobs.installing import Approval, Installation, InstallSettings
from paddle_fit.jobs.locking import LockSettings
from paddle_fit.jobs.session import Session
from paddle_fit.jobs.wheelhouse import make_wheelhouse
from paddle_fit.resolver.cuda_supply import Supply
from paddle_fit.resolver.plan import Plan
from paddle_fit.text import byte_size, listing


def _approval(
    terminal: Terminal, place: str, yes: bool, dry_run: bool = False, explain: bool = True
) -> Approval:
    def approve(plan: Plan, changes: Changes, download: int) -> bool:
        if changes.additions:
            if explain:
                plans.tell(
                    terminal,
                    plan,
                    plan.next_steps[:1] if plan.fit.supply in (Supply.CONDA, Supply.USER) else [],
                )
            terminal.notice(
                "\n".join(
                    [
                        f"Changes in {place}:",
                        *(f"  {line}" for line in changes.lines()),
                        f"To download: {byte_size(download)}",
                    ]
                )
            )
        return not dry_run and (yes or not changes.additions or terminal.confirm("Go on?"))

    return approve


def _document(terminal: Terminal, done: Installation) -> dict[str, Any]:
    return {
        **documents.plan(done.plan, terminal.warnings),
        "changes": done.changes.lines(),
        "applied": done.applied,
        "linked": done.linked,
        "check": done.check and documents.check(done.check),
    }


def _linked_lines(done: Installation) -> list[str]:
    lines = [f"Linked {done.linked} CUDA libraries into paddle/libs."] if done.linked else []
    if "--zlib" in done.plan.link_arguments:
        lines.append("zlib now loads before Paddle, which cures the inflateReset2 crash.")
    return lines


def _not_applied(terminal: Terminal, done: Installation, dry_run: bool) -> int:
    text = "Nothing was changed." if done.changes.additions else "Nothing to do."
    terminal.result(text, _document(terminal, done))
    return 0 if dry_run else 1


def install(
    session: Session,
    terminal: Terminal,
    requirements: list[str],
    files: list[str],
    constraints: list[str],
    lock_file: str | None,
    yes: bool,
    dry_run: bool,
    upgrade: bool,
    installer: str | None,
    download_only: str | None,
    break_system_packages: bool,
    copy: bool,
    require_hashes: bool,
) -> int:
    """Install the build that fits, supply its CUDA libraries, and prove that it works.

    \b
    Example:
      paddle-fit install paddleocr
    """
    if lock_file and (requirements or files or upgrade):
        raise BadInput(
            "--lock installs exactly the lock.",
            "Leave out the other requirements and --upgrade, or lock again.",
        )
    locked = (
        installing.read_lock_inputs(session, Path(lock_file), constraints) if lock_file else None
    )
    inputs = locked.inputs if locked else session.read_inputs(requirements, files, constraints)
    if require_hashes:
        session.http.reconfigure(session.http.config._replace(require_hashes=True))
    approve = _approval(terminal, download_only or session.environment.prefix, yes, dry_run)
    if download_only:
        done = make_wheelhouse(
            session,
            inputs,
            LockSettings(requirements, files, constraints),
            Path(download_only),
            approve,
            locked,
        )
    else:
        settings = InstallSettings(installer, dry_run, upgrade, break_system_packages, copy=copy)
        done = installing.install(session, inputs, settings, approve, locked)
    if not done.applied:
        return _not_applied(terminal, done, dry_run)
    if download_only:
        link = (
            f"\n  python {LINKER_NAME} {' '.join(done.plan.link_arguments)}"
            if done.plan.link_arguments
            else ""
        )
        text = (
            f"{download_only} holds {len(done.changes.additions)} wheels. In that folder on the "
            "other machine, run\n"
            f"  paddle-fit install --offline --lock {LOCK_NAME}\nor, without paddle-fit,\n"
            f"  python -m pip install --no-deps -r {LOCK_NAME}{link}"
        )
        terminal.result(text, _document(terminal, done))
        return 0
    return _report_installation(session, terminal, done)


def _report_installation(session: Session, terminal: Terminal, done: Installation) -> int:
    build, check = done.plan.build, done.check
    if check is None:
        terminal.result(
            f"Nothing to do: {build} is installed, and has passed its check.",
            _document(terminal, done),
        )
        return 0
    findings = check_findings(check, build)
    if build.is_gpu and check.passed and not check.gpu_count and not session.options.names_the_gpus:
        findings.append(doctoring.no_gpu_finding(done.plan.targets[0]))
    findings = doctoring.with_commands(session, findings, build)
    lines = [
        f"Installed {build}."
        if done.changes.additions
        else f"Nothing to install: {build} is there."
    ]
    lines += [
        *_linked_lines(done),
        health.check_text(check, build.is_gpu),
        health.findings_text(findings),
    ]
    terminal.result("\n".join(lines), {**_document(terminal, done), **documents.findings(findings)})
    return int(bool(findings or check.failures))


def link(
    session: Session,
    terminal: Terminal,
    link_from: list[str],
    yes: bool,
    dry_run: bool,
    installer: str | None,
    break_system_packages: bool,
    force: bool,
) -> int:
    """Make an installed Paddle load the right libraries: NVIDIA's from PyPI, the system's zlib.

    \b
    Example:
      paddle-fit link --python .venv
    """
    for folder in link_from:
        if not Path(folder).is_dir():
            raise BadInput(
                f"--from {folder} is not a folder.", "Name the folder that holds the libraries."
            )
    if link_from:
        session.options = session.options._replace(system_cuda=True)
    settings = InstallSettings(
        installer, dry_run, False, break_system_packages, True, link_from, force_wheels=force
    )
    approve = _approval(terminal, session.environment.prefix, yes, dry_run, explain=False)
    done = installing.install(session, session.read_inputs(), settings, approve)
    if not done.applied:
        return _not_applied(terminal, done, dry_run)
    build, check = done.plan.build, done.check
    assert check is not None
    findings = [f for f in check_findings(check, build) if f.cause in LIBRARY_CAUSES]
    lacking = done.plan.fit.supply is Supply.CONDA and not check.cudnn
    findings = [] if lacking else doctoring.with_commands(session, findings, build)
    lines = [*_linked_lines(done), *(done.plan.next_steps[:1] if lacking else ())]
    lines = lines or [f"{build} needs no linking here."] * (not findings)
    lines += [health.check_text(check, build.is_gpu), health.findings_text(findings)]
    terminal.result("\n".join(lines), {**_document(terminal, done), **documents.findings(findings)})
    # An incomplete --from folder is still linked, and the next one may complete it.
    return int(lacking or bool(findings and not link_from))


def doctor(
    session: Session,
    terminal: Terminal,
    fix: bool,
    report: bool,
    yes: bool,
    installer: str | None,
    break_system_packages: bool,
) -> int:
    """Check an installed environment, even one where `import paddle` crashes.

    \b
    Example:
      paddle-fit doctor --fix
    """
    found = doctoring.examine(session)
    before = found.findings
    if fix and any(finding.cause != "no-gpu-visible" for finding in before):
        terminal.notice(health.findings_text(before))
        settings = InstallSettings(
            installer,
            break_system_packages=break_system_packages,
            force_wheels=found.blames_a_library and not session.options.system_cuda,
        )
        approve = _approval(terminal, session.environment.prefix, yes)
        try:
            installing.install(session, session.read_inputs(), settings, approve)
        except NothingFits as refusal:
            terminal.notice(
                "\n  ".join(
                    [f"Cannot fix that. {refusal.message}", *refusal.reasons, *refusal.suggestions]
                )
            )
        else:
            found = doctoring.examine(session)
    document = {
        **documents.findings(found.findings),
        "build": found.build and documents.build(found.build),
        "libraries": {
            name: each.path for name, each in found.targets[0].system.cuda_libraries.items()
        },
        "check": found.check and documents.check(found.check),
        "fixed": sorted({f.cause for f in before} - {f.cause for f in found.findings}),
        "report": health.report(found) if report else None,
    }
    terminal.result(health.report(found) if report else health.examination_text(found), document)
    return int(bool(found.findings))


def diagnose(session: Session, terminal: Terminal, log: str) -> int:
    """Find the cause in a log or an issue thread, and the fix for that machine.

    \b
    Example:
      python train.py 2>&1 | paddle-fit diagnose -
    """
    session.options = session.options._replace(offline=True)
    try:
        stream = sys.stdin.buffer if log == "-" else Path(log).open("rb")  # noqa: SIM115
    except OSError as error:
        raise unreadable("the log", log, error) from None
    with stream:
        if isinstance(stream, io.BufferedReader) and not stream.peek(1):
            terminal.warn("The log is empty. Paddle writes to standard error: add 2>&1.")
        found = doctoring.diagnose(session, stream)
    text = (
        health.findings_text(found.findings)
        or "No installation problem was recognised in this log."
    )
    if found.findings and found.facts.missing:
        text += f"\nThe log does not show {listing(found.facts.missing, 'or')}."
    terminal.result(text, documents.diagnosis(found))
    return int(bool(found.findings))

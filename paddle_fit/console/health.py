"""Findings, checks and bug reports in words."""

from __future__ import annotations

import getpass
import os
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from paddle_fit.about import __version__
from paddle_fit.console.plans import machine
from paddle_fit.console.wording import say
from paddle_fit.model.findings import Finding
from paddle_fit.model.versions import arch_list
from paddle_fit.text import listing

if TYPE_CHECKING:
    from paddle_fit.installing.check import Check
    from paddle_fit.jobs.doctoring import Examination


def findings_text(findings: Sequence[Finding]) -> str:
    blocks = []
    for number, finding in enumerate(findings, 1):
        evidence = f"\n   Evidence: {finding.evidence}" if finding.evidence else ""
        fix = finding.fix.replace("\n", "\n        ")
        blocks.append(f"{number}. [{finding.cause}] {finding.message}{evidence}\n   Fix: {fix}")
    return "\n".join(blocks)


def check_text(check: Check, gpu_build: bool) -> str:
    if check.needs_driver:
        return (
            "Nothing was checked, for want of a driver. Run `paddle-fit doctor` on the GPU machine."
        )
    if not check.passed:
        return "\n".join(
            ["The check FAILED.", *(f"  {say(failure.message)}" for failure in check.failures[:4])]
        )
    lines = [f"Checked: known values come out right on {listing(check.devices)}."]
    if check.cudnn:
        lines.append(f"cuDNN {check.cudnn} loads.")
    if check.imported:
        lines.append(f"Imported: {listing(check.imported)}.")
    if gpu_build and not check.gpu_count:
        lines.append(
            "The GPU was NOT tested: Paddle sees none here. Run `paddle-fit doctor` on the GPU "
            "machine."
        )
    return "\n".join(lines)


def examination_text(found: Examination) -> str:
    blocks = [findings_text(found.findings) or "No problem found."]
    if found.build:
        coverage, libraries = found.build.coverage, found.targets[0].system.cuda_libraries
        blocks.append(
            f"Installed: {found.build}; kernels for {arch_list(coverage.archs)} "
            f"({coverage.evidence.label})."
        )
        blocks += [
            f"  {name} {each.version or ''}: {each.path}"
            for name, each in libraries.items()
            if name in ("cublas", "cudnn", "nccl")
        ]
        if found.check:
            blocks.append(check_text(found.check, found.build.is_gpu))
    return "\n".join(blocks)


def anonymous(text: str) -> str:
    """Without the home folder, the user's name or the host's."""
    home = os.path.expanduser("~")
    if len(home) > 1:
        text = re.sub(rf"{re.escape(home)}(?![\w.-])", "~", text)
    text = re.sub(r"(?i)([/\\](?:home|users)[/\\]+)[^/\\\n]+", r"\1<user>", text)
    host = socket.gethostname()
    names = {host: "<host>", host.partition(".")[0]: "<host>"}
    with suppress(OSError, KeyError):
        names[getpass.getuser()] = "<user>"
    for name, mask in names.items():
        if name:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", mask, text)
    return text


def report(found: Examination) -> str:
    related = ("paddle", "nvidia-", "torch", "numpy", "protobuf", "setuptools", "opencv")
    sections = {
        "Findings": examination_text(found),
        "Machine": "\n\n".join(map(machine, found.targets)),
        "Packages": "\n".join(
            sorted(str(each) for each in found.held if each.release.name.startswith(related))
        ),
    }
    fenced = [
        f"#### {title}\n\n```text\n{body.replace('```', '` ` `')}\n```"
        for title, body in sections.items()
    ]
    return anonymous("\n\n".join([f"### paddle-fit {__version__} doctor report", *fenced]))

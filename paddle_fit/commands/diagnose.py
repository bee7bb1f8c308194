"""``diagnose``: the cause in a log, and the fix for the machine that it shows."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import IO

from paddle_fit.diagnosing.logfacts import LogFacts
from paddle_fit.diagnosing.logs import Diagnosis, diagnose_log, target_of
from paddle_fit.errors import NothingFits
from paddle_fit.events import Reporter
from paddle_fit.files import unreadable
from paddle_fit.formats.pip_command import pip_commands
from paddle_fit.machine.describe import overridden, platform_of, python_named
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.findings import Fix, Remedy
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.message import Message
from paddle_fit.model.options import Options
from paddle_fit.model.platform import LINUX
from paddle_fit.model.request import Request
from paddle_fit.model.shell import Command
from paddle_fit.model.target import Group, Target
from paddle_fit.planning.context import connect
from paddle_fit.planning.planner import plan
from paddle_fit.planning.selection import selection_for
from paddle_fit.planning.sources import Sources, open_sources


def diagnose(options: Options, reporter: Reporter, log: IO[bytes]) -> Diagnosis:
    options = options._replace(offline=True)
    sources = open_sources(options, connect(options), reporter)
    diagnosis = diagnose_log(log, sources.builds.matrix)
    if not any(isinstance(finding.fix, Remedy) for finding in diagnosis.findings):
        return diagnosis
    target = _target_in(diagnosis.facts, options)
    reinstall = _reinstalling(target, options, sources)
    fixes: dict[Fix, Fix] = {
        Remedy.REINSTALL: reinstall,
        Remedy.LINK: Message("fix.link-or", reinstall=reinstall)
        if target.gpus
        else Message("fix.link"),
    }
    findings = [each._replace(fix=fixes.get(each.fix, each.fix)) for each in diagnosis.findings]
    return diagnosis._replace(findings=findings)


def diagnose_file(options: Options, reporter: Reporter, name: str) -> Diagnosis:
    """``-`` is standard input."""
    try:
        stream = sys.stdin.buffer if name == "-" else Path(name).open("rb")  # noqa: SIM115
    except OSError as error:
        raise unreadable(Message("finding.the-log"), name, error) from None
    with stream:
        if isinstance(stream, io.BufferedReader) and not stream.peek(1):
            reporter.warn(Message("finding.empty-log"))
        return diagnose(options, reporter, stream)


def _target_in(seen: LogFacts, options: Options) -> Target:
    target = target_of(seen._replace(platform=platform_of(options, seen.platform or LINUX)))
    if options.python_version:
        target = target._replace(python=python_named(options.python_version, target.platform))
    return overridden(target, options)


def _reinstalling(target: Target, options: Options, sources: Sources) -> Message:
    if not target.gpus:
        return Message("fix.install-there")
    request = Request((Group([target]),), selection_for(options, Inputs(), sources))
    try:
        answer = plan(request, sources).only
    except NothingFits as refusal:
        return Message("word.lines", each=[refusal.cause, *refusal.suggestions])
    shell, build = target.platform.shell, answer.build
    lines = [
        Command(("python", "-m", "pip", "uninstall", "-y", *PROJECTS), shell),
        *(Command(tuple(words), shell) for words in pip_commands(answer)),
        Message("fix.that-is", build=build, evidence=build.coverage.evidence, target=target),
        answer.supply_step,
    ]
    return Message("word.lines", each=list(filter(None, lines)))

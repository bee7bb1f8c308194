"""``diagnose``: the cause in a log, and the fix for the machine that it shows."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import IO

from paddle_fit._util.files import unreadable
from paddle_fit.diagnosis.log_fixes import Adviser
from paddle_fit.diagnosis.logs import Diagnosis, diagnose_log
from paddle_fit.machine.describe import parse_python, platform_of
from paddle_fit.messages import Message
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import Options
from paddle_fit.model.platform import LINUX
from paddle_fit.planning.context import connect
from paddle_fit.planning.sources import open_sources


def diagnose(options: Options, reporter: Reporter, log: IO[bytes]) -> Diagnosis:
    sources = open_sources(options, connect(options._replace(offline=True)), reporter)
    platform = platform_of(options, LINUX) if options.platform else None
    findings, seen, _ = diagnose_log(log, sources.builds.matrix, platform)
    findings = [*map(Adviser(seen, options, sources).with_commands, findings)]
    wanted = seen.failure.wanted
    if wanted and wanted.name and findings and findings[0].evidence == wanted.line:
        from paddle_fit.diagnosis.wheel_search import wheels_of

        python = seen.python
        if options.python_version:
            python = parse_python(options.python_version, LINUX).version
        wheels = wheels_of(wanted, python, seen.platform, connect(options))
        fix = Message("word.lines", each=[*wheels, findings[0].fix])
        findings[0] = findings[0]._replace(fix=fix)
    return Diagnosis(findings, seen, seen.missing(options))


def diagnose_file(options: Options, reporter: Reporter, name: str) -> Diagnosis:
    """Diagnose the log in this file, or on standard input if its name is ``-``."""
    try:
        stream = sys.stdin.buffer if name == "-" else Path(name).open("rb")  # noqa: SIM115
    except OSError as error:
        raise unreadable(Message("finding.the-log"), name, error) from None
    with stream:
        if isinstance(stream, io.BufferedReader) and not stream.peek(1):
            reporter.warn(Message("finding.empty-log"))
        return diagnose(options, reporter, stream)

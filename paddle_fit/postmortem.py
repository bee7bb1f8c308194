"""Tells why a program that ``run`` started has died, if its environment is the cause.

``scripts/run_hook.py`` starts this with the traceback on standard input.
"""

from __future__ import annotations

import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from paddle_fit import messages
from paddle_fit.diagnosis.logs import diagnose_log
from paddle_fit.environment.inventory import Inventory
from paddle_fit.machine.interpreter import probe_environment
from paddle_fit.messages import Message
from paddle_fit.model.findings import Finding, Reinstall, Remedy
from paddle_fit.model.options import Options
from paddle_fit.model.pip_command import flags
from paddle_fit.model.platform import Command, shell_for
from paddle_fit.output.terminal import Terminal
from paddle_fit.runner.repairs import certain_repair
from paddle_fit.runner.request import Request
from paddle_fit.runner.store import record_in


def _findings(traceback: str, python: str, request: Request) -> list[Finding]:
    environment = probe_environment(python)
    shell = shell_for(environment.platform)
    locked_by = (record_in(Path(environment.prefix)) or {}).get("locked_by")

    def cure(requirements: Sequence[str], *more: str) -> Command | Message:
        """Return how to start the program with these requirements and flags added."""
        if locked_by == "lock":
            command = Command(("paddle-fit", "lock", *more), shell)
            declare = Message("run.declare-and-lock", requirements=requirements, command=command)
            return declare if requirements else command
        given = ["--save"] if locked_by else []
        given += ["--env", request.env] if request.env else []
        given += [word for text in (*request.extra, *requirements) for word in ("--with", text)]
        words = ("paddle-fit", "run", *flags(request.options), *given, *more, *request.words)
        return Command(words, shell)

    def with_cure(finding: Finding) -> Finding:
        fix = finding.fix
        if finding.cause == "cpu-build-installed":  # `run` takes one only if it has no GPU to use.
            fix = Message("run.asks-for-a-gpu")
        elif isinstance(fix, Reinstall):
            fix = cure(fix.packages, *(("--paddle", fix.paddle) if fix.paddle else ()))
        elif isinstance(fix, Remedy):
            fix = Command(("paddle-fit", "doctor", "--fix", "--python", python), shell)
        return finding._replace(fix=fix)

    repair = certain_repair(traceback, Inventory.of(environment).versions)
    if repair and repair.name:
        fix = cure([repair.name + repair.bound])
        if repair.name == "python":
            fix = cure((), "--python-version", f"3.{Version(repair.bound[1:]).minor - 1}")
        return [Finding("python-dependency", repair.reason, fix)]
    diagnosis = diagnose_log(io.BytesIO(traceback.encode()), platform=environment.platform)
    return list(map(with_cure, diagnosis.findings))


def main() -> None:
    language, python, command = sys.argv[1:]
    messages.speak(language)
    traceback = sys.stdin.buffer.read().decode(errors="replace")
    words, options, *more = json.loads(command)
    if findings := _findings(traceback, python, Request(words, Options(*options), *more)):
        terminal = Terminal(as_json=False)
        terminal.notice(Message("run.died"))
        terminal.show_findings(findings)


if __name__ == "__main__":
    main()

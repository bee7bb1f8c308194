"""Tells why a program that ``run`` started has died, if its environment is the cause.

``scripts/run_hook.py`` starts this with the traceback on standard input.
"""

from __future__ import annotations

import io
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from paddle_fit import messages
from paddle_fit.diagnosis.logs import diagnose_log
from paddle_fit.environment.inventory import Inventory
from paddle_fit.machine.interpreter import Environment, probe_environment
from paddle_fit.messages import Message, say
from paddle_fit.model.findings import Finding, Fix, Reinstall, Remedy
from paddle_fit.model.options import Options
from paddle_fit.model.pip_command import flags
from paddle_fit.model.platform import Command, shell_for
from paddle_fit.output.terminal import Terminal
from paddle_fit.runner.repairs import certain_repair
from paddle_fit.runner.request import Request
from paddle_fit.runner.store import record_in


class _Cures:
    """Words each fix for an environment that ``run`` keeps, where pip is not the way."""

    def __init__(self, environment: Environment, request: Request) -> None:
        self._python = environment.executable
        self._shell = shell_for(environment.platform)
        self._request = request
        self._locked_by = (record_in(Path(environment.prefix)) or {}).get("locked_by")

    def adding(self, requirements: Sequence[str], *more: str) -> Fix:
        """Return how to start the program with these requirements and flags added."""
        request = self._request
        if self._locked_by == "lock":
            return Message("run.lock-with", additions=Command((*requirements, *more), self._shell))
        given = ["--save"] if self._locked_by else []
        given += ["--env", request.env] if request.env else []
        given += [word for text in (*request.extra, *requirements) for word in ("--with", text)]
        words = ("paddle-fit", "run", *flags(request.options), *given, *more, *request.words)
        return Command(words, self._shell)

    def for_finding(self, finding: Finding) -> Fix:
        fix = finding.fix
        if finding.cause == "cpu-build-installed":  # `run` takes one only if it has no GPU to use.
            return Message("run.asks-for-a-gpu")
        if isinstance(fix, Reinstall):
            return self.adding(fix.packages, *(("--paddle", fix.paddle) if fix.paddle else ()))
        if isinstance(fix, Remedy):
            return Command(("paddle-fit", "doctor", "--fix", "--python", self._python), self._shell)
        if by_pip := re.fullmatch(r'python -m pip install "([^"]+)"', say(fix)):
            return self.adding([by_pip[1]])
        if "pip install" in say(fix):
            return Message("run.not-with-pip", fix=fix, instead=self.adding(["PACKAGE"]))
        return fix


def _findings(traceback: str, python: str, request: Request) -> list[Finding]:
    environment = probe_environment(python)
    cures = _Cures(environment, request)
    repair = certain_repair(traceback, Inventory.of(environment).versions)
    if repair and repair.name:
        fix = cures.adding([repair.name + repair.bound])
        if repair.name == "python":
            fix = cures.adding((), "--python-version", f"3.{Version(repair.bound[1:]).minor - 1}")
        return [Finding("python-dependency", repair.reason, fix)]
    diagnosis = diagnose_log(io.BytesIO(traceback.encode()), platform=environment.platform)
    return [finding._replace(fix=cures.for_finding(finding)) for finding in diagnosis.findings]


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

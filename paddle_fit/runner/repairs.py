"""Importing a program's packages in another process, and the repairs that a failure suggests."""

from __future__ import annotations

import io
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from paddle_fit._util.processes import SCRIPTS, run
from paddle_fit.diagnosis.log_failure import read_failure
from paddle_fit.diagnosis.logs import diagnose_log
from paddle_fit.environment.installed import Distribution, files_of, slot_of
from paddle_fit.environment.libraries import suppliable
from paddle_fit.errors import BuildFailed
from paddle_fit.index.releases import upload_day
from paddle_fit.lockfile.saved import BY_RUN
from paddle_fit.messages import Message
from paddle_fit.messages.text import last_lines
from paddle_fit.model.build import CPU_PROJECT
from paddle_fit.model.findings import Reinstall
from paddle_fit.model.inputs import canonical, parse_requirement
from paddle_fit.model.plan import Plan
from paddle_fit.model.release import Release
from paddle_fit.program.imports import Import
from paddle_fit.program.names import providers_of
from paddle_fit.runner.amendments import Amendment, for_removed_name
from paddle_fit.runner.era import YEAR

_PROBE_SECONDS = 600
_SAME_TIME = YEAR / 4
_NO_CONNECTION = r"ConnectionError|URLError|gaierror|ConnectTimeout|Max retries"


class ImportFailure(NamedTuple):
    line: Import
    traceback: str

    @classmethod
    def absent(cls, line: Import) -> ImportFailure:
        return cls(line, f"ModuleNotFoundError: No module named {line.top_level!r}")

    @property
    def is_absent(self) -> bool:
        """Whether the module itself is missing, and not something that it needs."""
        return self.error == self.absent(self.line).error

    @property
    def error(self) -> str:
        errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", self.traceback)
        return last_lines(errors[-1] if errors else self.traceback, 1)


def try_imports(python: str, imports: Sequence[Import]) -> list[ImportFailure]:
    """Import each, in the program's order. None of the user's own code is run."""
    with tempfile.TemporaryDirectory(prefix="paddle-fit-") as folder:
        request = Path(folder, "imports.json")
        request.write_text(json.dumps([(line.module, line.names) for line in imports]))
        # Without -B: the bytecode that this writes speeds up the check and the first start.
        command = [python, str(SCRIPTS / "probe_imports.py"), str(request)]
        variables = {"PYTHONDONTWRITEBYTECODE": None, "PYTHONPATH": None}
        outcome = run(command, _PROBE_SECONDS, variables, tethered=True)
    reports = [
        json.loads(text) for text in re.findall(r"(?m)^paddle-fit-import (.*)", outcome.stdout)
    ]
    if len(reports) < len(imports):
        reports.append(f"{outcome.stderr[-4000:]}\nSystemError: exit status {outcome.status}")
    return [ImportFailure(line, report) for line, report in zip(imports, reports) if report]


def missing_name(traceback: str) -> str:
    """Return the dotted name whose absence ended the program, if that is what did."""
    last = traceback.rpartition("Traceback (most")[2]
    return next(filter(None, (error.name for error in read_failure(last).errors)), "")


def certain_repair(traceback: str, installed: Mapping[str, object]) -> Amendment | None:
    """Return the cure where the error itself names it: a package, a bound or a library."""
    name = missing_name(traceback)
    projects = providers_of(name)
    users = (package for package in _packages_in(traceback, installed) if package not in projects)
    user = next(users, Message("run.the-program"))
    if "No module named" in traceback and projects and installed.keys().isdisjoint(projects):
        reason = Message("run.needed-by", name=projects[0], module=name, user=user)
        return Amendment(reason, projects[0], adds=name)
    if removed := for_removed_name(name, user):
        return removed
    for library in re.findall(r"(lib[\w.+-]+): cannot open shared object", traceback):
        if library in suppliable():
            return Amendment(Message("run.loads", library=library, user=user), library=library)
    return None


def _package_of(module: str, installed: Mapping[str, object]) -> str | None:
    candidates = (*providers_of(module), canonical(module.partition(".")[0]))
    return next((name for name in candidates if name in installed), None)


def _packages_in(traceback: str, installed: Mapping[str, object]) -> list[str]:
    """Return the installed packages that the error passed through, the innermost first."""
    paths = re.findall(r'site-packages[/\\]([^"]+)\.py"', traceback)
    packages = (_package_of(re.sub(r"[/\\]", ".", path), installed) for path in reversed(paths))
    return list(dict.fromkeys(filter(None, packages)))


def _diagnosed_bounds(failure: ImportFailure) -> Iterator[Amendment]:
    """Yield the bounds that ``diagnose`` would advise for this traceback."""
    for finding in diagnose_log(io.BytesIO(failure.traceback.encode(errors="replace"))).findings:
        fix = finding.fix if isinstance(finding.fix, Reinstall) else Reinstall()
        for text in [CPU_PROJECT + fix.paddle] if fix.paddle else fix.packages:
            if (asked := parse_requirement(text)).specifier:
                reason = Message("run.cures", requirement=text, error=failure.error)
                yield Amendment(reason, slot_of(canonical(asked.name)), bound=str(asked.specifier))


def _moves_in_time(
    failure: ImportFailure, releases: Mapping[str, Release], day: date
) -> Iterator[Amendment]:
    """Suppose that two packages of different times have met: move one to the other's, or beyond."""
    owner = _package_of(missing_name(failure.traceback), releases)
    if "No module named" in failure.error and not owner:
        return
    names = [*filter(None, [owner]), *_packages_in(failure.traceback, releases)]
    shifts = [0 * YEAR, -YEAR, YEAR, -3 * YEAR]
    if re.search(_NO_CONNECTION, failure.error):
        # The network's libraries are not at fault. Later releases tend to download only when asked.
        names = [*filter(None, [_package_of(failure.line.module, releases)])]
        shifts = [YEAR]
    parties = [releases[name] for name in dict.fromkeys(names)][:2]
    days = [*(upload_day(release) or day for release in parties), day]
    for shift in shifts:
        for position, release in enumerate(parties):
            start = days[1 - position] + shift
            is_far = abs(start - days[position]) > _SAME_TIME
            if is_far and not release.name.startswith("paddlepaddle"):
                reason = Message(
                    "run.moves", name=release.name, version=release.version, error=failure.error
                )
                side = "<" if start < days[position] else ">"
                yield Amendment(
                    reason, release.name, bound=f"{side}{release.version.public}", start=start
                )


def for_failed_imports(
    failures: Sequence[ImportFailure], plan: Plan, day: date
) -> Iterator[list[Amendment]]:
    """Yield the sets of changes that may cure these failures, the likeliest first."""
    releases = {release.name: release for release in plan.releases}
    sure = filter(None, (certain_repair(failure.traceback, releases) for failure in failures))
    if distinct := {(change.name, change.library): change for change in sure}:
        yield list(distinct.values())
    yield from ([change] for change in _diagnosed_bounds(failures[0]))
    yield from ([change] for change in _moves_in_time(failures[0], releases, day))


def for_failed_build(
    failure: BuildFailed, earlier: Sequence[Amendment]
) -> Iterator[list[Amendment]]:
    """Take a neighbouring release. If that fails too, see whether the program starts without it."""
    name = failure.name
    fields = {"name": name, "version": failure.version}
    if not any(change.name == name and change.bound.startswith("!=") for change in earlier):
        reason = Message("run.does-not-build", **fields)
        bound = f"!={failure.version}"
        yield [Amendment(reason, name, bound=bound, start=Version(failure.version), unpins=True)]
    yield [Amendment(Message("run.never-builds", **fields), name, drops=True)]


def for_duplicates(
    installed: Sequence[Distribution], changes: Sequence[Amendment]
) -> Iterator[Amendment]:
    """Take back an added package if one that the project asks for has written the same module."""
    added = {change.name: change.adds for change in changes if change.adds}
    files = {package.release.name: set(files_of(package.info) or ()) for package in installed}
    for name, module in added.items():
        marks = tuple(
            os.sep + module.partition(".")[0] + end for end in (".py", os.sep + "__init__.py")
        )
        own = {file for file in files.get(name, ()) if file.endswith(marks)}
        others = (other for other in files if other not in (*added, *providers_of(module)))
        if owner := next((other for other in others if own & files[other]), None):
            reason = Message("run.provided-by", name=owner, module=module, other=name)
            yield Amendment(reason, name, drops=True, origin=BY_RUN)

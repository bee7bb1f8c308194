"""Proving an installation by computing known values. ``run_check()`` passes on broken ones."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from paddle_fit.model.message import Message, Words
from paddle_fit.model.versions import Dotted, dotted
from paddle_fit.processes import Outcome, run, script
from paddle_fit.text import last_lines

CHECK_SECONDS = 180
DRIVER_LIBRARY = "libcuda.so.1"
_ABSENCE = r"cannot open shared object|version `[\w.]+' not found|No module named"
_DESCRIPTIONS = {
    "import": Message("check.import-stage"),
    "cpu": Message("check.cpu-stage"),
    "gpu": Message("check.gpu-stage"),
    "cudnn": Message("check.cudnn-stage"),
    "zlib": Message("check.zlib-stage"),
}


@dataclass(frozen=True)
class Failure:
    stage: str
    message: Words
    output: str = ""
    wrong_values: bool = False
    crashed: bool = False


@dataclass(frozen=True)
class Pairing:
    """How another framework fares in one process with Paddle."""

    module: str
    orders: tuple[str, ...]
    """Those of ``paddle`` and the module that may be imported first."""
    devices: tuple[str, ...] = ()
    """Where it computed."""


@dataclass
class Check:
    failures: list[Failure] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    """Where values were computed."""
    imported: list[str] = field(default_factory=list)
    cudnn: Dotted | None = None
    gpu_count: int = 0
    needs_driver: bool = False
    """Paddle cannot be imported here for want of the driver alone, so nothing was checked."""
    pairings: list[Pairing] = field(default_factory=list)
    others_devices: list[str] = field(default_factory=list)
    others_lack_gpu: bool = False
    """A framework other than Paddle is built for GPUs, and sees none."""

    @property
    def crashed(self) -> bool:
        return any(failure.crashed for failure in self.failures)

    @property
    def passed(self) -> bool:
        return not self.failures and not self.needs_driver


def _describe(stage: str) -> Words:
    if stage.startswith("compute:"):
        return Message("check.compute-stage", module=stage.partition(":")[2])
    return _DESCRIPTIONS.get(stage) or stage.replace("module:", "import ")


def _cudnn_version(number: int) -> Dotted:
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return dotted(f"{major}.{rest // 100}.{rest % 100}")


def _absorb(check: Check, outcome: Outcome, first_stage: str) -> str | None:
    """Add one process's events to the check. Returns the stage in which it died, if it did."""
    stage: str | None = first_stage
    for line in re.findall(r"^paddle-fit-check (\{.*\})$", outcome.stdout, re.MULTILINE):
        event = json.loads(line)
        if "start" in event or "end" in event:
            stage = event.get("start")
        elif "failed" in event:
            message = Message(
                "check.stage-failed",
                stage=_describe(event["failed"]),
                error=_error_line(event["detail"]),
            )
            check.failures.append(
                Failure(event["failed"], message, f"{outcome.stderr}\n{event['detail']}")
            )
            stage = None
        elif "test" in event:
            devices = check.others_devices if "compute:" in (stage or "") else check.devices
            if event["device"] not in devices:
                devices.append(event["device"])
            if not event["ok"]:
                message = Message(
                    "check.wrong-values",
                    device=event["device"],
                    test=event["test"],
                    detail=event["detail"],
                )
                check.failures.append(
                    Failure(stage or "", message, outcome.stderr, wrong_values=True)
                )
        elif "gpus" in event:
            check.gpu_count = event["gpus"]
        elif "sees" in event:
            check.others_lack_gpu = event["wants_gpu"] and not event["sees"]
        elif "cudnn" in event:
            if event["cudnn"] and event["cudnn"] > 0:
                check.cudnn = _cudnn_version(event["cudnn"])
            else:
                check.failures.append(Failure("cudnn", Message("check.no-cudnn"), outcome.stderr))
    if stage:
        check.failures.append(
            Failure(
                stage,
                _death(_describe(stage), outcome),
                outcome.stderr + _signal_name(outcome),
                crashed=True,
            )
        )
    return stage


def _error_line(traceback: str) -> str:
    errors = re.findall(r"^[\w.]*(?:Error|Exception|error)\b.*", traceback, re.MULTILINE)
    return last_lines(errors[0] if errors else traceback, 1)


def _signal_name(outcome: Outcome) -> str:
    illegal_instruction = (-4, 0xC000001D)  # SIGILL, and Windows's status for it.
    return "\nIllegal instruction" if outcome.status in illegal_instruction else ""


def _death(stage: Words, outcome: Outcome) -> Message:
    if outcome.status is None:
        return Message("check.timed-out", stage=stage, seconds=CHECK_SECONDS)
    if outcome.status < 0:
        return Message("check.killed", stage=stage, signal=-outcome.status)
    return Message("check.crashed", stage=stage, status=outcome.status)


def run_stages(
    check: Check, python: str, stages: Sequence[str], env: Mapping[str, str] | None = None
) -> str | None:
    with tempfile.TemporaryDirectory(prefix="paddle-fit-") as home:
        command = script(python, "check_paddle.py", home, *stages)
        return _absorb(check, run(command, CHECK_SECONDS, env, tethered=True), stages[0])


def _with_stand_in_driver(python: str) -> Check:
    """The loader names only the first library that it misses. An empty driver shows the next."""
    from paddle_fit.scripts.link_libraries import loader_library

    trial = Check()
    with tempfile.TemporaryDirectory(prefix="paddle-fit-") as folder:
        Path(folder, DRIVER_LIBRARY).write_bytes(loader_library([]))
        search = ":".join(filter(None, (os.environ.get("LD_LIBRARY_PATH"), folder)))
        run_stages(trial, python, ["import"], {"LD_LIBRARY_PATH": search})
    failures = [f for f in trial.failures if re.search(_ABSENCE, f.output) and not _lacks_driver(f)]
    return Check(failures, needs_driver=not failures)


def _lacks_driver(failure: Failure) -> bool:
    return failure.stage == "import" and f"{DRIVER_LIBRARY}: " in failure.output


def check_installation(
    python: str, gpu_build: bool, modules: Sequence[str] = (), driver_optional: bool = False
) -> Check:
    """``driver_optional`` is for installing on behalf of another machine, as in an image."""
    check = Check()
    stages = ["cpu", *(["gpu", "cudnn"] if gpu_build else []), "zlib"]
    while stages:
        died_in = run_stages(check, python, ["import", *stages])
        if driver_optional and any(map(_lacks_driver, check.failures)):
            return _with_stand_in_driver(python)
        if any(failure.stage == "import" for failure in check.failures):
            return check
        stages = stages[stages.index(died_in) + 1 :] if died_in else []
    for module in modules:
        # Each in a fresh process, as a user would: the order of imports can decide.
        before = len(check.failures)
        run_stages(check, python, [f"module:{module}"])
        if len(check.failures) == before:
            check.imported.append(module)
    return check

"""An installed environment as findings. Nothing here needs ``import paddle`` to work."""

from __future__ import annotations

import io
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit.diagnosing.logs import LINK, REINSTALL, diagnose_log
from paddle_fit.formats import shell
from paddle_fit.installing.changes import needs_of_installed
from paddle_fit.installing.check import Check, Failure
from paddle_fit.installing.installed import Distribution
from paddle_fit.machine.interpreter import Environment
from paddle_fit.machine.system import detect_system, with_libraries_tried
from paddle_fit.model.build import Build
from paddle_fit.model.dependency import PADDLE, Dependency, declared_needs, undeclared_needs
from paddle_fit.model.findings import CAUSE_OF_FAULT, Finding
from paddle_fit.model.tags import markers
from paddle_fit.model.target import System, Target
from paddle_fit.resolver import cuda_supply, undeclared
from paddle_fit.resolver.cuda_supply import Supply
from paddle_fit.resolver.rules import judge
from paddle_fit.resolver.selection import satisfies
from paddle_fit.text import byte_size
from paddle_fit.wheel.archive import LINK_MANIFEST

MIN_SHARED_MEMORY = 1 << 30
LIBRARY_CAUSES = ("cudnn-missing", "cudnn-mismatch", "cuda-library-missing")
_LIBRARY_ERROR = r"(CUDNN|CUBLAS)_STATUS_(?!ALLOC_FAILED)"
_NAMES = {"cudart": "the CUDA runtime", "cublas": "cuBLAS", "cudnn": "cuDNN"}


def system_as_paddle_sees_it(environment: Environment, site: Path, build: Build) -> System:
    """With ``paddle/libs``, and NVIDIA's wheels where the build looks in them, on the path."""
    own, env = [str(site / "paddle/libs")], dict(os.environ)
    if build.release.major >= 3:
        own += map(str, sorted((*site.glob("nvidia/*/lib"), *site.glob("nvidia/*/bin"))))
    if (site / LINK_MANIFEST).exists() or build.release.major >= 3:
        env["LD_LIBRARY_PATH"] = ":".join([*own, env.get("LD_LIBRARY_PATH", "")])
    return with_libraries_tried(detect_system(environment, env, own))


class Patient(NamedTuple):
    environment: Environment
    held: Mapping[str, Distribution]
    build: Build
    targets: Sequence[Target]
    """Their ``system`` is the one that Paddle sees."""

    def rule_findings(self) -> list[Finding]:
        reasons = judge(self.build, self.targets).reasons
        return [
            Finding(cause, f"{self.build} {reason.message}.", REINSTALL, "its installed binaries")
            for fault, cause in CAUSE_OF_FAULT.items()
            for reason in reasons
            if reason.fault is fault
        ]

    def linked_runtime_findings(self) -> Iterator[Finding]:
        system = self.targets[0].system
        for name in (
            self.build.needs.libraries
            if self.build.needs and not self.build.platform.is_windows
            else ()
        ):
            if (
                cuda_supply.is_cuda_library(name)
                and name not in system.sonames
                and not name.startswith("libcuda.")
            ):
                message = (
                    f"{self.build} cannot be imported without {name}, which the loader does not "
                    "find."
                )
                yield Finding("cuda-library-missing", message, LINK, "its installed binaries")

    def library_findings(self) -> Iterator[Finding]:
        system = self.targets[0].system
        if cuda_supply.supply_for(self.build, system, system_cuda=False) is Supply.DECLARED:
            return
        needed = cuda_supply.libraries_needed(self.build)
        # The runtime is compiled in, or linked by name and looked for above.
        for name in reversed(
            [each for each in cuda_supply.unmet(self.build, system) if each != "cudart"]
        ):
            library = system.cuda_libraries.get(name)
            if library and name == "cudnn":
                cause = "cudnn-mismatch"
            else:
                cause = "cudnn-missing" if name == "cudnn" else "cuda-library-missing"
            state = f"is version {library.version or 'unknown'}" if library else "is not found"
            if library and not library.loads:
                cause = "cuda-library-missing"
                state = "cannot be loaded: it is damaged, or lacks a library that it needs"
                state += ", such as zlibwapi.dll" * (self.build.platform.is_windows)
            evidence = f"the loader picks {library.path}" if library else "the loader's search path"
            yield Finding(
                cause,
                f"{self.build} needs {needed}; {_NAMES[name]} {state}.",
                LINK,
                evidence,
            )
        several = any(len(target.gpus) > 1 for target in self.targets)
        if several and not self.build.platform.is_windows and "nccl" not in system.cuda_libraries:
            yield Finding(
                "nccl",
                "Several GPUs need NCCL; libnccl.so is not found.",
                LINK,
                "the loader's search path",
            )

    def _needs(self) -> Iterator[tuple[str, Dependency]]:
        environment_markers = markers(self.targets[0])
        own = (
            *undeclared_needs(undeclared.paddle_requirements(self.build)),
            *declared_needs(self.build.requires, environment_markers),
        )
        yield from ((f"Paddle {self.build.version}", need) for need in own)
        for each in self.held.values():
            for need in needs_of_installed(each.release, environment_markers):
                if (
                    need.why
                    or need.name.startswith("nvidia-")
                    or (need.name == PADDLE and need.specifier)
                ):
                    yield str(each), need

    def requirement_findings(self) -> Iterator[Finding]:
        reported = set()
        for owner, need in self._needs():
            present = self.held.get(need.name)
            if need.name == PADDLE:
                met, state = (
                    satisfies(self.build, need.specifier),
                    f"Paddle is {self.build.version}",
                )
            else:
                met = bool(
                    present and need.specifier.contains(present.release.version, prereleases=True)
                )
                state = f"{present} is installed" if present else "it is not installed"
            if not met and need.name not in reported:
                reported.add(need.name)
                why = f": {need.why}" if need.why else ""
                cause = "python-dependency"
                if need.name.startswith("nvidia-") and not present:
                    cause = "cudnn-missing" if "cudnn" in need.name else "cuda-library-missing"
                pip = [self.environment.executable, "-m", "pip", "install", need.text]
                fix = (
                    shell.join(pip, shell.shell_for(self.environment.platform))
                    if owner.startswith("Paddle ") and "pip" in self.held
                    else REINSTALL
                )
                yield Finding(cause, f"{owner} needs {need.text}{why}.", fix, state)

    def container_findings(self) -> Iterator[Finding]:
        target, shared_memory = self.targets[0], Path("/dev/shm")
        if target.system.container and len(target.gpus) > 1 and shared_memory.exists():
            size = shutil.disk_usage(shared_memory).total
            if size < MIN_SHARED_MEMORY:
                message = "This container has too little shared memory for NCCL."
                yield Finding(
                    "nccl",
                    message,
                    "Start it with --shm-size=8g.",
                    f"/dev/shm holds {byte_size(size)}",
                )

    def findings(self) -> list[Finding]:
        """What stops the import comes first, then what spoils results, then what stops the GPU."""
        found = [
            *self.rule_findings(),
            *self.linked_runtime_findings(),
            *self.requirement_findings(),
        ]
        if self.build.is_gpu:
            found += [*self.library_findings(), *self.container_findings()]
        return found


def _explain(failure: Failure, build: Build) -> Finding:
    if failure.stage == "zlib":
        message = f"{build} exports its own zlib, which crashes Python's in inflateReset2."
        return Finding("system-library", message, LINK, str(failure.message))
    # The warning about having no GPU accompanies every failure on a machine without one.
    known = [
        f
        for f in diagnose_log(io.BytesIO(failure.output.encode(errors="replace"))).findings
        if f.cause != "no-gpu-visible"
    ]
    if known:
        return known[0]._replace(evidence=str(failure.message))
    if failure.stage == "cudnn":
        return Finding("cudnn-missing", "Paddle cannot load cuDNN.", LINK, str(failure.message))
    if failure.stage == "gpu" and re.search(_LIBRARY_ERROR, failure.output):
        return Finding("cuda-library-missing", "A CUDA library fails.", LINK, str(failure.message))
    if failure.wrong_values:
        cause = "arch-not-compiled" if failure.stage == "gpu" else "python-dependency"
        return Finding(
            cause,
            "Paddle computes wrong values, without an error.",
            REINSTALL,
            str(failure.message),
        )
    return Finding(
        "check-failed",
        "The check failed for a reason that is not known.",
        "`paddle-fit doctor --report` gathers the facts for a bug report.",
        str(failure.message),
    )


def check_findings(check: Check, build: Build, earlier: Sequence[Finding] = ()) -> list[Finding]:
    """The check's failures that the earlier findings do not already explain."""
    found: list[Finding] = []
    wrong_on_cpu = any(
        failure.wrong_values and failure.stage == "cpu" for failure in check.failures
    )
    for failure in check.failures:
        finding = _explain(failure, build)
        causes = {each.cause for each in (*earlier, *found)}
        repeats = finding.cause in causes and failure.stage != "zlib"
        follows = (finding.cause == "check-failed" and causes) or (
            failure.stage == "gpu" and wrong_on_cpu
        )
        if not repeats and not follows:
            found.append(finding)
    return found


def blames_a_library(findings: Sequence[Finding]) -> bool:
    """Whether other CUDA libraries could cure one of them."""
    return any(each.cause in LIBRARY_CAUSES and each.fix == LINK for each in findings)

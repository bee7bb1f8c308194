"""An installed environment as findings. Nothing here needs ``import paddle`` to work."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from paddle_fit._util import facts
from paddle_fit.environment.installed import Distribution, has_lost_files
from paddle_fit.environment.inventory import Inventory
from paddle_fit.machine.interpreter import Environment
from paddle_fit.machine.system import detect_system, with_libraries_loaded
from paddle_fit.messages import Message
from paddle_fit.model import platform
from paddle_fit.model.build import PROJECTS, Build, in_range
from paddle_fit.model.dependency import PADDLE, Dependency, declared_dependencies
from paddle_fit.model.findings import Finding, Fix, Reinstall, Remedy
from paddle_fit.model.fit import Fault, Fit, Supply
from paddle_fit.model.platform import Platform
from paddle_fit.model.target import Group, Library, System, markers
from paddle_fit.resolver import cuda_supply, undeclared
from paddle_fit.resolver.gpu_packages import judge_package, with_some_evidence
from paddle_fit.resolver.installed_stack import build_of_installed, library_requirements
from paddle_fit.resolver.rules import judge
from paddle_fit.resolver.shared_libraries import relaxed
from paddle_fit.stack import TORCH, cuda_in_name, files_written_twice, is_nvidia_library
from paddle_fit.wheel.archive import LINK_MANIFEST

_CAUSE_OF_FAULT = {
    Fault.SYSTEM: "system-library",
    Fault.AVX: "illegal-instruction",
    Fault.ARCH: "arch-not-compiled",
    Fault.DRIVER: "driver-too-old",
}
_LIBRARY_NAMES = {"cublas": "cuBLAS", "cudnn": "cuDNN"}


def system_as_paddle_sees_it(environment: Environment, site: Path, build: Build) -> System:
    """Detect the libraries with Paddle's own folders, and NVIDIA's wheels, on the path."""
    folders = [str(site / "paddle/libs")]
    env = dict(os.environ)
    if build.release.major >= 3:
        folders += map(str, sorted((*site.glob("nvidia/*/lib"), *site.glob("nvidia/*/bin"))))
    if (site / LINK_MANIFEST).exists() or build.release.major >= 3:
        env["LD_LIBRARY_PATH"] = ":".join([*folders, env.get("LD_LIBRARY_PATH", "")])
    return with_libraries_loaded(detect_system(environment, env, folders))


class InstalledStack(NamedTuple):
    environment: Environment
    packages: Mapping[str, Distribution]
    build: Build
    group: Group
    system: System
    """As Paddle sees it."""


def examine(stack: InstalledStack) -> list[Finding]:
    """Return the findings: what stops the import, then what spoils results or stops the GPU."""
    steps = [_unused_gpu, _broken_rules, _linked_runtime, _requirements]
    if stack.build.is_gpu:
        steps += [_cuda_libraries, _shared_memory]
    return [finding for step in steps for finding in step(stack)]


def _unused_gpu(stack: InstalledStack) -> Iterator[Finding]:
    build = stack.build
    gpus = stack.group.gpus
    if not build.is_gpu and gpus:
        message = Message("finding.cpu-build", gpus=gpus)
        evidence = f"{build.project} {build.version}"
        yield Finding("cpu-build-installed", message, Remedy.REINSTALL, evidence)


def _broken_rules(stack: InstalledStack) -> Iterator[Finding]:
    build = stack.build
    reasons = judge(build, stack.group.on(stack.system)).reasons
    for fault, cause in _CAUSE_OF_FAULT.items():
        for reason in (reason for reason in reasons if reason.fault is fault):
            message = Message("finding.broken-rule", build=build, reason=reason.message)
            yield Finding(cause, message, Remedy.REINSTALL, Message("finding.its-binaries"))


def _linked_runtime(stack: InstalledStack) -> Iterator[Finding]:
    build = stack.build
    if not build.needs or build.platform.is_windows:
        return
    for name in build.needs.libraries:
        is_missing = name not in stack.system.sonames and not name.startswith("libcuda.")
        if cuda_supply.is_cuda_library(name) and is_missing:
            message = Message("finding.not-importable", build=build, library=name)
            evidence = Message("finding.its-binaries")
            yield Finding("cuda-library-missing", message, Remedy.LINK, evidence)


def _state_of(name: str, library: Library | None, build: Build) -> tuple[str, Message]:
    """Return the cause of an unusable library, and the words for its state."""
    if library is None:
        cause = "cudnn-missing" if name == "cudnn" else "cuda-library-missing"
        return cause, Message("finding.is-not-found")
    if not library.loads and build.platform.is_windows:
        return "cuda-library-missing", Message("finding.does-not-load-on-windows")
    if not library.loads:
        return "cuda-library-missing", Message("finding.does-not-load")
    cause = "cudnn-mismatch" if name == "cudnn" else "cuda-library-missing"
    return cause, Message("finding.is-version", version=library.version or Message("word.unknown"))


def _cuda_libraries(stack: InstalledStack) -> Iterator[Finding]:
    build = stack.build
    system = stack.system
    if cuda_supply.supply_for(build, system, system_cuda=False) is Supply.DECLARED:
        return
    needed = cuda_supply.libraries_needed(build)
    searched = Message("finding.search-path")
    # The runtime is compiled in, or linked by name and looked for above.
    unmet = [name for name in cuda_supply.unmet(build, system) if name in _LIBRARY_NAMES]
    for name in reversed(unmet):
        library = system.cuda_libraries.get(name)
        cause, state = _state_of(name, library, build)
        yield Finding(
            cause,
            Message(
                "finding.library",
                build=build,
                needed=needed,
                name=_LIBRARY_NAMES[name],
                state=state,
            ),
            Remedy.LINK,
            Message("finding.loader-picks", path=library.path) if library else searched,
        )
    needs_nccl = stack.group.has_several_gpus and build.platform.has_nccl
    if needs_nccl and "nccl" not in system.cuda_libraries:
        yield Finding("nccl", Message("finding.no-nccl"), Remedy.LINK, searched)


def _dependencies(stack: InstalledStack) -> Iterator[tuple[Distribution | None, Dependency]]:
    """Yield Paddle's dependencies with no owner, then those of others that concern Paddle."""
    build = stack.build
    environment = markers(stack.group)
    own = (
        *undeclared.paddle_requirements(build),
        *declared_dependencies(build.requires, environment),
    )
    yield from ((None, dependency) for dependency in own)
    releases = {name: package.release for name, package in stack.packages.items()}
    for owner in stack.packages.values():
        for dependency in undeclared.dependencies_of_installed(owner.release, environment):
            if dependency.why or (dependency.name == PADDLE and dependency.specifier):
                yield owner, dependency
        if owner.release.name not in PROJECTS:
            for dependency in library_requirements(owner.release, releases, environment):
                yield owner, dependency


def _unmet_because(
    stack: InstalledStack, owner: Distribution | None, dependency: Dependency
) -> Message | None:
    build = stack.build
    present = stack.packages.get(dependency.name)
    if dependency.name == PADDLE:
        is_met = build.satisfies(dependency.specifier)
        return None if is_met else Message("finding.paddle-is", version=build.version)
    if present is None:
        return Message("finding.absent")
    allowed = relaxed(dependency, owner.release if owner else None).specifier
    if not allowed.contains(present.release.version, prereleases=True):
        return Message("finding.present", package=present)
    return Message("finding.lost-its-files", package=present) if has_lost_files(present) else None


def _requirements(stack: InstalledStack) -> Iterator[Finding]:
    environment = stack.environment
    reported = set()
    for owner, dependency in _dependencies(stack):
        name = dependency.name
        text = dependency.text
        if name in reported or not (evidence := _unmet_because(stack, owner, dependency)):
            continue
        reported.add(name)
        cause = "python-dependency"
        if name.startswith("nvidia-") and name not in stack.packages:
            cause = "cudnn-missing" if "cudnn" in name else "cuda-library-missing"
        who = owner or f"Paddle {stack.build.version}"
        message = Message("finding.needs", who=who, requirement=text)
        if dependency.why:
            message = Message(
                "finding.needs-because", who=who, requirement=text, why=dependency.why
            )
        fix: Fix = Remedy.REINSTALL
        if owner and name.startswith("nvidia-") and not is_nvidia_library(owner.release.name):
            fix = Reinstall((owner.release.name,))
        # pip would put Paddle's own pin under a framework that needs a newer library.
        is_plain = not owner and not (name.startswith("nvidia-") and "torch" in stack.packages)
        if is_plain and "pip" in stack.packages and evidence.id != "finding.lost-its-files":
            words = (environment.executable, "-m", "pip", "install", text)
            fix = platform.Command(words, platform.shell_for(environment.platform))
        yield Finding(cause, message, fix, evidence)


def _shared_memory(stack: InstalledStack) -> Iterator[Finding]:
    if stack.system.container and stack.group.has_several_gpus:
        for small in little_shared_memory():
            message = Message("finding.little-shared-memory")
            yield Finding("nccl", message, Message("fix.shared-memory"), small.evidence)


def misfits(inventory: Inventory, group: Group) -> Iterator[Fit]:
    """Yield the verdicts on installed GPU packages, such as PyTorch, that do not fit."""
    for name, package in inventory.imported.items():
        torch = inventory.torch if name == TORCH else None
        build = (
            with_some_evidence(torch, package.release)
            if torch
            else build_of_installed(package.release, group)
        )
        if build and not (fit := judge_package(build, group)).fits:
            yield fit


def misfit_finding(fit: Fit) -> Finding:
    build = fit.build
    (fault, reason) = fit.reasons[0]
    # Every release of cupy-cuda12x is for CUDA 12.
    is_hopeless = cuda_in_name(build.project) is not None
    return Finding(
        _CAUSE_OF_FAULT[fault],
        Message("finding.broken-rule", build=build, reason=reason),
        Message("fix.another-cuda", name=build.project)
        if is_hopeless
        else Reinstall((build.project,)),
        Message("finding.its-binaries" if build.coverage.evidence else "finding.the-packages"),
    )


def overwritten_files(packages: Mapping[str, Distribution]) -> Iterator[Finding]:
    versions = {name: package.release.version for name, package in packages.items()}
    pairs = {tuple(names): path for path, names in files_written_twice(versions)}
    if pairs:
        lines = [
            Message("finding.both-write", packages=names, path=path)
            for names, path in pairs.items()
        ]
        yield Finding(
            "library-overwritten",
            Message("finding.overwritten-libraries"),
            Remedy.REINSTALL,
            Message("word.clauses", each=lines),
        )


SHARED_MEMORY = Path("/dev/shm")
_ENOUGH_SHARED_MEMORY = 1 << 30


def little_shared_memory() -> Iterator[Finding]:
    """Find a small /dev/shm, such as Docker's 64 MB. A data loader's batches pass through it."""
    if not SHARED_MEMORY.is_dir():
        return
    size = shutil.disk_usage(SHARED_MEMORY).total
    if size < _ENOUGH_SHARED_MEMORY:
        yield Finding(
            "shared-memory",
            Message("finding.too-little-for-workers", size=size),
            Message("log.shared-memory.fix"),
            Message("finding.shared-memory-size", size=size),
        )


def unusable_model_folders(
    versions: Mapping[str, Version], platform: Platform
) -> Iterator[Finding]:
    """Judge the folders into which these packages will download their pretrained models."""
    for row in facts.load("constraints.json")["model_folders"]:
        name = row["package"]
        variable = row.get("variable", "")
        if name not in versions or not in_range(versions[name], row):
            continue
        folder = Path(os.environ.get(variable) or os.path.expanduser(row["default"])).absolute()
        existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
        # A folder that is there may be read-only on purpose, with its models already in it.
        can_be_used = existing.is_dir() and os.access(
            existing, os.R_OK if existing == folder else os.W_OK
        )
        setting = Message("fix.set-variable", variable=variable) if variable else row["arguments"]
        fix = Message("fix.another-model-folder", setting=setting)
        if platform.is_windows and not str(folder).isascii():
            message = Message("finding.non-ascii-folder", name=name, folder=folder)
            yield Finding("non-ascii-path", message, fix, str(folder))
        elif not can_be_used:
            message = Message("finding.closed-folder", name=name, folder=folder)
            yield Finding("model-download", message, fix, str(existing))

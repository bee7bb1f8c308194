"""The fit rules, as pure functions of a build and a target, and the ranking of builds.

The last rule, that a build's requirements must resolve with the user's, is in ``solver.py``.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from paddle_fit.machine import drivers
from paddle_fit.machine.drivers import Support
from paddle_fit.messages import Message
from paddle_fit.model.build import CPU_PROJECT, INSTALLED_SOURCE, Build, Evidence, WheelFile
from paddle_fit.model.fit import Fault, Fit, Reason, Supply
from paddle_fit.model.problem import BuildFilter
from paddle_fit.model.program import MissingName
from paddle_fit.model.target import Driver, Target, tags_of
from paddle_fit.model.versions import Dotted
from paddle_fit.resolver import undeclared
from paddle_fit.resolver.cuda_supply import (
    conda_packages,
    is_cuda_library,
    libraries_needed,
    supply_for,
)

_PART_OF_GLIBC = (
    "ld-linux",
    "libc.",
    "libdl.",
    "libm.",
    "libmvec.",
    "libpthread.",
    "librt.",
    "libutil.",
    "libpython",
)


def file_for(build: Build, targets: Sequence[Target]) -> WheelFile | None:
    """Return the best file whose tags suit every interpreter."""
    files: Sequence[WheelFile] = build.files
    for target in targets:
        tags = tags_of(target)
        files = [file for file in files if tags.rank(file.tag)]
    return min(files, key=lambda file: (file.yanked, tags.rank(file.tag)), default=None)


def cpu_reasons(build: Build, target: Target) -> Iterator[Reason]:
    """The CPU must have the instructions that the build uses."""
    if build.needs_avx and not target.system.avx:
        yield Reason(Fault.AVX, Message("rule.avx"))


def arch_reasons(build: Build, target: Target) -> Iterator[Reason]:
    """The build must have kernels for every GPU."""
    coverage = build.coverage
    missing = [gpu for gpu in dict.fromkeys(target.gpus) if not coverage.runs_on(gpu.capability)]
    if not coverage.evidence:
        yield Reason(Fault.EVIDENCE, Message("rule.no-evidence"))
    elif missing:
        archs = coverage.archs
        evidence = coverage.evidence
        if evidence > Evidence.INFERRED:
            message = Message("rule.no-kernels", gpus=missing, archs=archs, evidence=evidence)
        else:
            message = Message("rule.not-known-to-run", gpus=missing, archs=archs)
        yield Reason(Fault.ARCH, message)


def driver_support(build: Build, target: Target) -> Support:
    if not build.cuda or target.driver == Driver():
        return Support.NATIVE
    return drivers.support(target.driver, build.cuda, drivers.numbering(target))


def is_driver_proven(build: Build, targets: Sequence[Target]) -> bool:
    """Whether every driver runs the build's CUDA natively, or Paddle documents the pair."""
    return not build.cuda or all(
        driver_support(build, target) is Support.NATIVE
        or drivers.is_documented(target.driver, build.cuda, drivers.numbering(target))
        for target in targets
    )


def proven_alternatives(winner: Fit, fits: Sequence[Fit], targets: Sequence[Target]) -> list[Fit]:
    """If the winner is unproven on a driver, return the proven builds of its major below it."""
    if is_driver_proven(winner.build, targets):
        return []
    return [
        fit
        for fit in fits[fits.index(winner) :]
        if fit.build.is_gpu
        and fit.build.release.major == winner.build.release.major
        and is_driver_proven(fit.build, targets)
    ]


def driver_needed(cuda: Dotted, target: Target) -> Message:
    if floor := drivers.lowest_driver(cuda, drivers.numbering(target)):
        return Message("rule.driver-from", version=floor)
    return Message("rule.driver-showing", major=cuda.major)


def driver_reasons(build: Build, target: Target) -> Iterator[Reason]:
    """The driver must run the build's CUDA."""
    if build.cuda and not driver_support(build, target):
        needed = driver_needed(build.cuda, target)
        yield Reason(
            Fault.DRIVER,
            Message("rule.driver", needed=needed, cuda=build.cuda, driver=target.driver),
        )


@lru_cache
def _missing_libraries(needed: tuple[str, ...], present: frozenset[str]) -> tuple[str, ...]:
    """Return the libraries that a system lacks. Hundreds of builds link the same few sets."""
    return tuple(
        name
        for name in needed
        if not (name in present or name.startswith(_PART_OF_GLIBC) or is_cuda_library(name))
    )


def system_reasons(build: Build, target: Target) -> Iterator[Reason]:
    """The system must have the C library, and the other libraries, that the build links."""
    if not build.platform.is_linux:
        return
    needs = undeclared.system_needs(build)
    system = target.system
    if system.glibc is None:
        yield Reason(Fault.SYSTEM, Message("rule.no-glibc"))
        return
    if needs.glibc and system.glibc < needs.glibc.short:
        yield Reason(
            Fault.SYSTEM, Message("rule.old-glibc", needed=needs.glibc, found=system.glibc)
        )
    if needs.glibc_below and system.glibc >= needs.glibc_below:
        yield Reason(
            Fault.SYSTEM, Message("rule.new-glibc", limit=needs.glibc_below, found=system.glibc)
        )
    if needs.glibcxx and system.glibcxx and system.glibcxx < needs.glibcxx:
        yield Reason(
            Fault.SYSTEM, Message("rule.old-glibcxx", needed=needs.glibcxx, found=system.glibcxx)
        )
    # The measured file names its own Python's library; the target's is the one that counts.
    shared_python = f"libpython{target.python.version.short}"
    links_python = any(name.startswith("libpython") for name in needs.libraries)
    may_lack_it = links_python and not system.assumed
    if may_lack_it and not any(name.startswith(shared_python) for name in system.sonames):
        yield Reason(Fault.SYSTEM, Message("rule.static-python", library=shared_python))
    if missing := _missing_libraries(needs.libraries, system.sonames):
        yield Reason(Fault.SYSTEM, Message("rule.missing-libraries", libraries=missing))


_RULES_FOR_EVERY_BUILD = (cpu_reasons, system_reasons)
_GPU_RULES = (arch_reasons, driver_reasons, *_RULES_FOR_EVERY_BUILD)


def judge(build: Build, targets: Sequence[Target], *, system_cuda: bool = False) -> Fit:
    """Apply every rule to every target."""
    reasons = []
    file = file_for(build, targets)
    if file is None:
        kinds = dict.fromkeys((target.python, target.platform) for target in targets)
        pythons = [Message("rule.python-on", python=python, platform=on) for python, on in kinds]
        reasons.append(Reason(Fault.PYTHON, Message("rule.no-file", pythons=pythons)))
    for rule in _GPU_RULES if build.is_gpu else _RULES_FOR_EVERY_BUILD:
        for target in targets:
            for fault, message in rule(build, target):
                if len(targets) > 1:
                    message = Message("rule.on-target", reason=message, label=target.label)
                reasons.append(Reason(fault, message))
    supplies = [
        supply_for(build, target.system, system_cuda=system_cuda, several_gpus=len(target.gpus) > 1)
        for target in targets
    ]
    supply = None if None in supplies else max(filter(None, supplies), key=lambda s: s.manual_steps)
    if build.is_gpu and not build.cuda:
        reasons.append(Reason(Fault.EVIDENCE, Message("rule.unknown-cuda")))
    elif supply is None:
        message = Message("rule.no-supply", libraries=libraries_needed(build))
        reasons.append(Reason(Fault.CUDA_LIBRARIES, message))
    native = all(driver_support(build, target) is Support.NATIVE for target in targets)
    return Fit(build, file, tuple(reasons), supply, native)


def judge_on_cpu(build: Build, targets: Sequence[Target]) -> Fit:
    """Judge a GPU build as the CPU build that it stands in for."""
    fit = judge(build._replace(project=CPU_PROJECT), targets)
    # Only a wheel that has been measured is known to load without NVIDIA's driver.
    if not (build.needs or build.source == INSTALLED_SOURCE):
        fit = fit.rejected(Fault.UNAVAILABLE, Message("rule.unmeasured-on-cpu"))
    return fit._replace(build=build, supply=Supply.CPU)


def rank(fit: Fit) -> tuple[object, ...]:
    """Return a sort key by which the better build is higher."""
    build = fit.build
    return (
        build.is_gpu,
        build.release,
        -(fit.supply.manual_steps if fit.supply else 9),
        fit.native_driver,
        not build.flavour,
        build.cuda or (),
        build.coverage.evidence,
        build.fetched,
        build.key,
    )


def describe_missing(lacks: Sequence[MissingName]) -> Message:
    if len(lacks) > 2:
        return Message("program.lacks-more", lack=lacks[0], count=len(lacks) - 1)
    return Message("program.lacks", lacks=lacks)


def _user_reasons(fit: Fit, allowed: BuildFilter) -> Iterator[Reason]:
    """Yield the reasons that lie in what the user asks for, and not in the machines."""
    build = fit.build
    evidence = build.coverage.evidence
    if build.is_gpu and Evidence.NONE < evidence < allowed.min_evidence:
        yield Reason(Fault.EVIDENCE, Message("rule.weak-evidence", evidence=evidence))
    if fit.file and fit.file.yanked and not allowed.pins_a_version:
        yield Reason(Fault.UNAVAILABLE, Message("rule.yanked"))
    if allowed.program and (lacks := allowed.program.paddle.lacks_in(build.release)):
        yield Reason(Fault.CODE, describe_missing(lacks))
    for defect in allowed.avoided_defects:
        if defect.is_in(build):
            yield Reason(Fault.DEFECT, defect.symptom)


def verdicts(
    builds: Iterable[Build],
    targets: Sequence[Target],
    allowed: BuildFilter,
    dead_urls: Collection[str] = (),
) -> list[Fit]:
    """Judge each build that the user allows, and return the best first."""
    platforms = {target.platform for target in targets}
    fits = []
    for build in allowed.filter(build for build in builds if build.platform in platforms):
        if allowed.on_cpu and build.is_gpu:
            fit = judge_on_cpu(build, targets)
        else:
            fit = judge(build, targets, system_cuda=allowed.system_cuda)
        if fit.file and fit.file.url in dead_urls:
            fit = fit.rejected(Fault.UNAVAILABLE, Message("rule.not-served"))
        fits.append(fit._replace(reasons=(*fit.reasons, *_user_reasons(fit, allowed))))
    return sorted(fits, key=rank, reverse=True)


def driver_cautions(build: Build, targets: Sequence[Target]) -> Iterator[Message]:
    for target in targets:
        if build.cuda and target.driver == Driver():
            yield Message("caution.unknown-driver", needed=driver_needed(build.cuda, target))
        elif driver_support(build, target) is Support.MINOR_COMPATIBLE:
            yield Message("caution.minor-compatible", cuda=build.cuda, driver=target.driver)


def _lacks_nccl(fit: Fit, target: Target) -> bool:
    build = fit.build
    is_needed = build.cuda and build.platform.has_nccl and len(target.gpus) > 1
    if not is_needed or "nccl" in target.system.cuda_libraries:
        return False
    if fit.supply is Supply.CONDA:
        return "nccl" not in conda_packages(build, with_nccl=True)
    return fit.supply is Supply.SYSTEM


def cautions(fit: Fit, targets: Sequence[Target]) -> Iterator[Message]:
    """Yield what may still go wrong with a build that fits."""
    build = fit.build
    if fit.supply is Supply.CPU:
        yield Message("caution.gpu-build-on-cpu")
        return
    if not (build.is_gpu or build.platform.is_mac):
        yield Message("caution.cpu-build")
    elif build.is_gpu and build.coverage.evidence is Evidence.INFERRED:
        yield Message("caution.inferred")
    yield from driver_cautions(build, targets)
    if any(_lacks_nccl(fit, target) for target in targets):
        yield Message("caution.no-nccl")
    capabilities = {str(gpu.capability) for target in targets for gpu in target.gpus}
    for caveat in undeclared.caveats(build):
        if not caveat.cure and (caveat.gpu is None or caveat.gpu in capabilities):
            yield caveat.message
    if fit.file and fit.file.yanked:
        yield Message("caution.yanked-build")

"""The fit rules: pure functions of a build and a target. Rule 6 is the provider's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cache
from typing import NamedTuple

from paddle_fit.machine import drivers
from paddle_fit.machine.drivers import Support
from paddle_fit.model.build import Build, WheelFile
from paddle_fit.model.evidence import Evidence
from paddle_fit.model.platform import Platform
from paddle_fit.model.tags import Tags
from paddle_fit.model.target import Driver, Python, Target
from paddle_fit.model.versions import Dotted, arch_list
from paddle_fit.resolver import undeclared
from paddle_fit.resolver.cuda_supply import Supply, is_cuda_library, libraries_needed, supply_for
from paddle_fit.text import listing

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


class Fault(Enum):
    PYTHON = "python"
    AVX = "avx"
    ARCH = "arch"
    EVIDENCE = "evidence"
    DRIVER = "driver"
    SYSTEM = "system-library"
    CUDA_LIBRARIES = "cuda-libraries"
    REQUIREMENTS = "requirements"
    UNAVAILABLE = "unavailable"


class Reason(NamedTuple):
    fault: Fault
    message: str
    """Completes "It ...", and so does not name the build."""


class Fit(NamedTuple):
    """The verdict on one build."""

    build: Build
    file: WheelFile | None
    reasons: tuple[Reason, ...]
    supply: Supply | None
    native_driver: bool

    @property
    def fits(self) -> bool:
        return not self.reasons

    @property
    def wheel(self) -> WheelFile:
        assert self.file is not None, "only a build that fits has a file to install"
        return self.file

    def rejected(self, fault: Fault, message: str) -> Fit:
        return self._replace(reasons=(*self.reasons, Reason(fault, message)))


tags_for = cache(Tags)
_ANY_GLIBC = Dotted("2.60")


def widest_tags(python: Python, platform: Platform) -> Tags:
    return tags_for(python, platform, _ANY_GLIBC)


def file_for(build: Build, targets: Sequence[Target]) -> WheelFile | None:
    """Rule 1: the best file whose tags suit every interpreter."""
    files: Sequence[WheelFile] = build.files
    for target in targets:
        tags = tags_for(target.python, target.platform, target.system.glibc)
        files = [file for file in files if tags.rank(file.tag)]
    return min(files, key=lambda file: (file.yanked, tags.rank(file.tag)), default=None)


def cpu_reasons(build: Build, target: Target) -> Iterator[Reason]:
    """Rule 1."""
    if build.needs_avx and not target.system.avx:
        yield Reason(Fault.AVX, "needs AVX, which this CPU lacks")


def arch_reasons(build: Build, target: Target) -> Iterator[Reason]:
    """Rule 2."""
    coverage = build.coverage
    if not coverage.evidence:
        yield Reason(Fault.EVIDENCE, "has no evidence of which GPUs it runs on")
    elif missing := [
        gpu for gpu in dict.fromkeys(target.gpus) if not coverage.runs_on(gpu.capability)
    ]:
        verb = (
            "is compiled for" if coverage.evidence > Evidence.INFERRED else "is only known to have"
        )
        yield Reason(
            Fault.ARCH,
            f"has no kernels for {listing(missing)}: it {verb} "
            f"{arch_list(coverage.archs)} ({coverage.evidence.label})",
        )


def driver_support(build: Build, target: Target) -> Support:
    if not build.cuda or target.driver == Driver():
        return Support.NATIVE
    return drivers.support(target.driver, build.cuda, drivers.numbering(target))


def driver_needed(cuda: Dotted, target: Target) -> str:
    floor = drivers.lowest_driver(cuda, drivers.numbering(target))
    return (
        f"driver {floor} or later"
        if floor
        else f"a driver that shows CUDA {cuda.major} in nvidia-smi"
    )


def driver_reasons(build: Build, target: Target) -> Iterator[Reason]:
    """Rule 3."""
    if build.cuda and not driver_support(build, target):
        needed = driver_needed(build.cuda, target)
        yield Reason(Fault.DRIVER, f"needs {needed} for CUDA {build.cuda}, not {target.driver}")


def system_reasons(build: Build, target: Target) -> Iterator[Reason]:
    """Rule 4."""
    if build.platform.is_windows:
        return
    needs, system = undeclared.system_needs(build), target.system
    if system.glibc is None:
        yield Reason(Fault.SYSTEM, "needs glibc, and this system has another C library")
        return
    if needs.glibc and system.glibc < needs.glibc.short:
        yield Reason(Fault.SYSTEM, f"needs glibc {needs.glibc}, not {system.glibc}")
    if needs.glibc_below and system.glibc >= needs.glibc_below:
        yield Reason(
            Fault.SYSTEM,
            f"needs a glibc below {needs.glibc_below}, not {system.glibc} (undefined symbol: "
            "_dl_sym)",
        )
    if needs.glibcxx and system.glibcxx and system.glibcxx < needs.glibcxx:
        yield Reason(
            Fault.SYSTEM, f"needs a libstdc++ with GLIBCXX_{needs.glibcxx}, not {system.glibcxx}"
        )
    # The measured file names its own Python's library; the target's is the one that counts.
    shared_python = f"libpython{target.python.version.short}"
    if any(name.startswith("libpython") for name in needs.libraries) and not (
        system.assumed or any(name.startswith(shared_python) for name in system.sonames)
    ):
        yield Reason(Fault.SYSTEM, f"needs {shared_python}.so, which this Python was built without")
    missing = [
        name
        for name in needs.libraries
        if name not in system.sonames
        and not name.startswith(_PART_OF_GLIBC)
        and not is_cuda_library(name)
    ]
    if missing:
        yield Reason(Fault.SYSTEM, f"needs {listing(missing)}, which the system lacks")


def judge(build: Build, targets: Sequence[Target], system_cuda: bool = False) -> Fit:
    """Rules 1 to 5, for every GPU of every target."""
    reasons = []
    file = file_for(build, targets)
    if file is None:
        pythons = listing(dict.fromkeys(f"{t.python} on {t.platform}" for t in targets))
        reasons.append(Reason(Fault.PYTHON, f"has no file for {pythons}"))
    rules = [arch_reasons, driver_reasons] if build.is_gpu else []
    for rule in (*rules, cpu_reasons, system_reasons):
        for target in targets:
            where = f" [{target.label}]" if len(targets) > 1 else ""
            reasons += [Reason(r.fault, r.message + where) for r in rule(build, target)]
    supplies = [
        supply_for(build, target.system, system_cuda, len(target.gpus) > 1) for target in targets
    ]
    supply = None if None in supplies else max(filter(None, supplies), key=lambda s: s.chores)
    if build.is_gpu and not build.cuda:
        reasons.append(Reason(Fault.EVIDENCE, "is for an unknown CUDA version"))
    elif supply is None:
        message = f"needs {libraries_needed(build)}, which the system lacks and no package supplies"
        reasons.append(Reason(Fault.CUDA_LIBRARIES, message))
    native = all(driver_support(build, target) is Support.NATIVE for target in targets)
    return Fit(build, file, tuple(reasons), supply, native)


def rank(fit: Fit) -> tuple[object, ...]:
    """Higher is better."""
    build = fit.build
    return (
        build.is_gpu,
        build.release,
        -(fit.supply.chores if fit.supply else 9),
        fit.native_driver,
        not build.flavour,
        build.cuda or (),
        build.coverage.evidence,
        build.fetched,
        build.key,
    )


def cautions(fit: Fit, targets: Sequence[Target]) -> Iterator[str]:
    """What may still go wrong with a build that fits."""
    build = fit.build
    if not build.is_gpu:
        yield "This is the CPU build: it will not use a GPU."
    elif build.coverage.evidence is Evidence.INFERRED:
        yield f"Its architectures are inferred, not read from the wheel: {build.coverage.basis}."
    for target in targets if build.cuda else ():
        assert build.cuda
        if target.driver == Driver():
            yield (
                f"The driver is not known. This build needs {driver_needed(build.cuda, target)}; "
                "--driver checks that."
            )
        elif driver_support(build, target) is Support.MINOR_COMPATIBLE:
            yield (
                f"CUDA {build.cuda} runs on {target.driver} only through minor-version "
                "compatibility: "
                "code that is compiled at run time can fail with CUDA error 222."
            )
        if (
            fit.supply is Supply.SYSTEM
            and len(target.gpus) > 1
            and not build.platform.is_windows
            and "nccl" not in target.system.cuda_libraries
        ):
            yield "The system has no libnccl.so, which training on several GPUs needs."
    capabilities = {str(gpu.capability) for target in targets for gpu in target.gpus}
    for caveat in undeclared.caveats(build):
        if not caveat.cure and (caveat.gpu is None or caveat.gpu in capabilities):
            yield caveat.text
    if fit.file and fit.file.yanked:
        yield "This file was yanked from its index."

"""The verdict on one build for a group of targets, and the known defects of releases."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.messages import Message
from paddle_fit.model.build import CPU_PROJECT, Build, WheelFile


class Fault(Enum):
    """The kind of reason for turning a build down. It decides which suggestions are tried."""

    PYTHON = "python"  # It has no wheel for this Python.
    AVX = "avx"  # The CPU lacks AVX.
    ARCH = "arch"  # It has no kernels for a GPU.
    EVIDENCE = "evidence"  # Too little is known of it.
    DRIVER = "driver"  # The driver is too old for its CUDA.
    SYSTEM = "system-library"  # It needs another glibc, or a library that Linux does not have here.
    CUDA_LIBRARIES = "cuda-libraries"  # Nothing can supply its CUDA or cuDNN.
    REQUIREMENTS = "requirements"  # Its requirements conflict with the user's.
    UNAVAILABLE = "unavailable"  # It is yanked, no longer served, or otherwise not to be had.
    CODE = "code"  # It lacks a name that the program uses.
    DEFECT = "known-defect"


class Reason(NamedTuple):
    fault: Fault
    message: Message
    """Completes "It ...", and so does not name the build."""


class Supply(Enum):
    """Where a build gets its CUDA and cuDNN libraries from."""

    DECLARED = "declared"
    """The wheel requires NVIDIA's packages itself, or is a CPU build."""
    SYSTEM = "system"
    WHEELS = "wheels"
    """NVIDIA's PyPI wheels, which ``paddle-fit link`` installs and links."""
    NCCL_WHEEL = "nccl"
    """The system has all but NCCL, which several GPUs need."""
    CONDA = "conda"
    USER = "user"
    """``--system-cuda``, and the libraries are not there yet."""
    CPU = "cpu"
    """The GPU build computes on the CPU, and needs only the libraries that it links."""

    @property
    def manual_steps(self) -> int:
        return {"nccl": 1, "wheels": 2, "conda": 3, "user": 3}.get(self.value, 0)

    @property
    def is_left_to_the_user(self) -> bool:
        return self in (Supply.CONDA, Supply.USER)


class Fit(NamedTuple):
    build: Build
    file: WheelFile | None
    reasons: tuple[Reason, ...]
    supply: Supply | None
    native_driver: bool

    @property
    def fits(self) -> bool:
        return not self.reasons

    @property
    def faults(self) -> set[Fault]:
        return {reason.fault for reason in self.reasons}

    @property
    def wheel(self) -> WheelFile:
        assert self.file is not None, "only a build that fits has a file to install"
        return self.file

    def rejected(self, fault: Fault, message: Message) -> Fit:
        return self._replace(reasons=(*self.reasons, Reason(fault, message)))


class Defect(NamedTuple):
    paddle: SpecifierSet
    beside: tuple[tuple[str, SpecifierSet], ...]
    culprit: str
    """The package of which another release avoids it."""
    works: str | None
    """A specifier for such releases, if any is known."""
    symptom: Message
    """Completes "It ...", and says how that is known."""
    cause: str
    stage: str | None = None
    """The stage of the check that shows it. None if it is only reported."""
    error: str | None = None
    platforms: tuple[str, ...] = ()
    cuda: str | None = None
    """``none`` for CPU builds."""
    gpu: str | None = None
    """The compute capability that it takes."""
    names: tuple[str, ...] = ()
    """If there are any, only code that uses one of these names of Paddle's meets it."""
    is_certain: bool = True
    """False if it strikes only some machines, and paddle-fit cannot tell which."""

    @property
    def is_paddles(self) -> bool:
        return self.culprit == CPU_PROJECT

    def is_in(self, build: Build) -> bool:
        return (
            self.paddle.contains(Version(build.release.base_version))
            and build.platform in (self.platforms or [build.platform])
            and self.cuda in (None, str(build.cuda) if build.is_gpu else "none")
        )

    def is_met_by(self, versions: Mapping[str, Version], ignoring: str | None = None) -> bool:
        return all(
            name in versions
            and (name == ignoring or specifier.contains(versions[name], prereleases=True))
            for name, specifier in self.beside
        )

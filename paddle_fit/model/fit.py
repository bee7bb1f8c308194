"""The verdict on one build for a group of targets."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from paddle_fit.model.build import Build, WheelFile
from paddle_fit.model.message import Message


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
    CODE = "code"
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

    @property
    def chores(self) -> int:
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

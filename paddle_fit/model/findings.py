"""A finding: its cause, the evidence and the fix."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple, Union

from paddle_fit.model.message import Message, Words
from paddle_fit.model.shell import Command

LIBRARY_CAUSES = ("cudnn-missing", "cudnn-mismatch", "cuda-library-missing")


class Remedy(Enum):
    """A fix in general. ``diagnosing/fixes.py`` makes it one for the machine in question."""

    REINSTALL = "reinstall"
    LINK = "link"


class Reinstall(NamedTuple):
    """``install`` with these packages named, which lets them change."""

    packages: tuple[str, ...]


Fix = Union[Remedy, Reinstall, Command, Message]


class Finding(NamedTuple):
    cause: str
    message: Message
    fix: Fix
    evidence: Words = ""

    @property
    def blames_a_library(self) -> bool:
        """Whether other CUDA libraries could cure it."""
        return self.cause in LIBRARY_CAUSES and self.fix is Remedy.LINK

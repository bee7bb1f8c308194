"""A finding: its cause, the evidence and the fix."""

from __future__ import annotations

from typing import NamedTuple

from paddle_fit.resolver.rules import Fault

CAUSE_OF_FAULT = {
    Fault.SYSTEM: "system-library",
    Fault.AVX: "illegal-instruction",
    Fault.ARCH: "arch-not-compiled",
    Fault.DRIVER: "driver-too-old",
}


class Finding(NamedTuple):
    cause: str
    message: str
    fix: str
    evidence: str = ""

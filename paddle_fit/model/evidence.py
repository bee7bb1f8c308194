"""What is known of a build's binaries, and how it is known."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

from paddle_fit.model.message import Message
from paddle_fit.model.versions import Capability, Dotted, optional_dotted


class Evidence(IntEnum):
    NONE = 0
    INFERRED = 1
    REPORTED = 2
    DECLARED = 3
    MEASURED = 4

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def as_message(self) -> Message:
        return Message(f"word.{self.label}" if self else "word.no-evidence")

    def __str__(self) -> str:
        return self.label

    def __format__(self, spec: str) -> str:
        return format(self.label, spec)


class Coverage(NamedTuple):
    archs: tuple[int, ...] = ()
    """SASS architectures: 86 for compute capability 8.6."""
    evidence: Evidence = Evidence.NONE
    basis: str = ""
    ptx: tuple[int, ...] = ()
    specific: tuple[int, ...] = ()
    """Those of ``archs`` built like ``sm_90a``, which run on that capability alone."""

    def runs_on(self, gpu: Capability) -> bool:
        """SASS for X.y runs on X.z when z is at least y. PTX does not count."""
        return gpu.arch in self.archs or any(
            arch // 10 == gpu.major and arch <= gpu.arch and arch not in self.specific
            for arch in self.archs
        )


class SystemNeeds(NamedTuple):
    glibc: Dotted | None = None
    glibc_below: Dotted | None = None
    glibcxx: Dotted | None = None
    libraries: tuple[str, ...] = ()

    def joined(self, other: SystemNeeds) -> SystemNeeds:
        return SystemNeeds(
            max(filter(None, (self.glibc, other.glibc)), default=None),
            min(filter(None, (self.glibc_below, other.glibc_below)), default=None),
            max(filter(None, (self.glibcxx, other.glibcxx)), default=None),
            tuple(sorted({*self.libraries, *other.libraries})),
        )

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> SystemNeeds:
        return cls(
            optional_dotted(record.get("glibc")),
            optional_dotted(record.get("glibc_below")),
            optional_dotted(record.get("glibcxx")),
            tuple(map(str, record.get("libraries", ()))),
        )

    def to_json(self) -> dict[str, Any]:
        versions = {key: value and str(value) for key, value in zip(self._fields, self[:3])}
        return {**versions, "libraries": list(self.libraries)}

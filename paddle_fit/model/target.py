"""The machine that a build must run on, with its wheel tags and environment markers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from paddle_fit.messages import Message, Words, english
from paddle_fit.model.platform import Platform
from paddle_fit.model.versions import Capability, Dotted


class Gpu(NamedTuple):
    name: str
    capability: Capability

    @property
    def as_message(self) -> Message:
        if self.name:
            return Message("machine.gpu", name=self.name, capability=self.capability)
        return Message("machine.some-gpu", capability=self.capability)

    def __str__(self) -> str:
        return english(self.as_message)


class Driver(NamedTuple):
    version: Dotted | None = None
    cuda: Dotted | None = None
    """The highest CUDA version that it supports, which nvidia-smi shows."""

    @property
    def as_message(self) -> Message:
        if self.version:
            return Message("machine.driver", version=self.version)
        if self.cuda:
            return Message("machine.driver-of-level", cuda=self.cuda)
        return Message("machine.unknown-driver")

    def __str__(self) -> str:
        return english(self.as_message)


class Python(NamedTuple):
    version: Dotted
    abi: str
    implementation: str = "cpython"

    @classmethod
    def usual(cls, version: Dotted, platform: Platform, *, free_threaded: bool = False) -> Python:
        """Return the CPython of that version that distributions and python.org ship."""
        flags = "t" if free_threaded else "m" if version[:2] < (3, 8) else ""
        wide = "u" if version.major == 2 and platform.is_linux else ""
        return cls(version, f"cp{version[0]}{version[1]}{flags}{wide}")

    def __str__(self) -> str:
        kind = "Python" if self.implementation == "cpython" else self.implementation
        return f"{kind} {self.version.short}{'t' if self.abi.endswith('t') else ''}"


class Library(NamedTuple):
    path: str
    version: Dotted | None
    loads: bool = True
    """False if it is known not to: something that it needs in turn is missing."""


class System(NamedTuple):
    glibc: Dotted | None = None
    glibcxx: Dotted | None = None
    avx: bool = True
    sonames: frozenset[str] = frozenset()
    """Every shared library that the loader can find."""
    cuda_libraries: Mapping[str, Library] = MappingProxyType({})
    """What the loader picks for ``cudart``, ``cudnn`` and the rest."""
    wsl: bool = False
    """Linux on Windows' driver: WSL itself, or a container on a Windows machine."""
    container: bool = False
    assumed: bool = False
    """Taken from a typical distribution, not seen."""
    macos: Dotted | None = None

    @property
    def version(self) -> Dotted | None:
        """What decides which wheels' tags suit."""
        return self.glibc or self.macos


class Target(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: Driver
    python: Python
    platform: Platform
    system: System
    label: str = ""
    """The profile that it came from."""
    notes: tuple[Words, ...] = ()
    """What was assumed, or could not be found out."""
    gpu_problem: Words = ""
    """Why no GPU was found, or why CUDA cannot use those that were."""
    accelerator: str = ""
    """A Jetson, or another vendor's hardware, as ``machine/accelerators.py`` names it."""

    @property
    def as_message(self) -> Message:
        system: object = self.platform
        if self.system.glibc:
            system = Message("machine.with-glibc", platform=system, glibc=self.system.glibc)
        hardware: list[object] = [Message("machine.without-a-gpu")]
        if self.gpus:
            hardware = [Message("machine.gpus", gpus=dict.fromkeys(self.gpus))]
        hardware += [self.driver] * bool(self.gpus or self.driver != Driver())
        parts = [*hardware, self.python, system]
        if self.platform.is_mac:
            parts = [self.python, system, f"macOS {self.system.macos}"]
        text = Message("machine.parts", parts=parts)
        return Message("machine.in-file", label=self.label, cause=text) if self.label else text

    def __str__(self) -> str:
        return english(self.as_message)


class Group(tuple[Target, ...]):
    """Targets that are to share one set of files, and so one Python and one platform."""

    __slots__ = ()

    @property
    def python(self) -> Python:
        return self[0].python

    @property
    def platform(self) -> Platform:
        return self[0].platform

    @property
    def oldest(self) -> Target:
        """The one whose system accepts the fewest wheels."""
        return min(self, key=lambda target: target.system.version or ())

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        return tuple(dict.fromkeys(gpu for target in self for gpu in target.gpus))

    @property
    def has_several_gpus(self) -> bool:
        """Whether any one machine has, which is what calls for NCCL."""
        return any(len(target.gpus) > 1 for target in self)

    @property
    def notes(self) -> list[Words]:
        return list(dict.fromkeys(note for target in self for note in target.notes))

    def replacing(self, **fields: Any) -> Group:
        return Group(target._replace(**fields) for target in self)

    def on(self, system: System) -> Group:
        """Return these GPUs in another system.

        Windows' driver numbers stay in force, as under WSL.
        """
        return Group(
            target._replace(
                system=system._replace(
                    wsl=system.wsl or target.system.wsl or target.platform.is_windows
                )
            )
            for target in self
        )


class Tags:
    """Ranks wheel tags as pip does for that interpreter; lower is better."""

    def __init__(self, python: Python, platform: Platform, system: Dotted | None) -> None:
        from packaging import tags

        self.key = f"{python.abi} {python.version.short} {platform} {system}"
        version = python.version[:2]
        cpython = python.implementation == "cpython"
        # Ranked apart from the platforms, which spares building their product.
        interpreter = f"cp{version[0]}{version[1]}" if cpython else None
        ordered = [
            *(tags.cpython_tags(version, [python.abi], ["native"]) if cpython else ()),
            *tags.compatible_tags(version, interpreter, ["native"]),
        ]
        self._pairs = {str(tag): rank for rank, tag in enumerate(ordered)}
        self._platforms = {tag: rank for rank, tag in enumerate(platform.tags(system))}
        self._ranks: dict[str, tuple[int, int] | None] = {}

    def rank(self, tag: str) -> tuple[int, int] | None:
        """Rank a tag, or a compressed set like ``py2.py3-none-any``.

        Return None if it does not suit.
        """
        if tag not in self._ranks:
            pythons, abis, platforms = (part.split(".") for part in tag.lower().split("-"))
            self._ranks[tag] = min(
                (
                    (self._pairs[pair], self._platforms.get(platform, 0))
                    for platform in platforms
                    if platform == "any" or platform in self._platforms
                    for python in pythons
                    for abi in abis
                    if (pair := f"{python}-{abi}-{'any' if platform == 'any' else 'native'}")
                    in self._pairs
                ),
                default=None,
            )
        return self._ranks[tag]


tags_for = cache(Tags)
_ANY_GLIBC = Dotted("2.60")
_ANY_MACOS = Dotted("40.0")


def tags_of(target: Target) -> Tags:
    return tags_for(target.python, target.platform, target.system.version)


def widest_tags(target: Target) -> Tags:
    """Return the tags of the same interpreter on the newest system of its kind."""
    newest = _ANY_MACOS if target.platform.is_mac else _ANY_GLIBC
    return tags_for(target.python, target.platform, newest)


class Interpreter(Protocol):
    @property
    def python(self) -> Python: ...

    @property
    def platform(self) -> Platform: ...


def markers(target: Interpreter) -> dict[str, str]:
    """Return the values of PEP 508's environment markers."""
    python = target.python
    system = target.platform.markers
    full_version = ".".join(map(str, (*python.version, 0)[:3]))
    if python.version.major == 2 and target.platform.is_linux:
        system["sys_platform"] = "linux2"
    return {
        **system,
        "platform_release": "0",
        "platform_version": "0",
        "python_version": str(python.version.short),
        "python_full_version": full_version,
        "implementation_name": python.implementation,
        "implementation_version": full_version,
        "platform_python_implementation": "CPython"
        if python.implementation == "cpython"
        else "PyPy",
    }

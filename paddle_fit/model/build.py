"""A build is one release compiled one way; the matrix is all the builds that are known."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from paddle_fit.messages import Message
from paddle_fit.model.platform import Platform
from paddle_fit.model.urls import Link
from paddle_fit.model.versions import Capability, Dotted, dotted, optional_dotted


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
        """Whether a kernel suits: SASS for X.y runs on X.z if z is at least y.

        PTX does not count.
        """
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


GPU_PROJECT = "paddlepaddle-gpu"
CPU_PROJECT = "paddlepaddle"
PROJECTS = (GPU_PROJECT, CPU_PROJECT)
PYPI_SOURCE = "pypi"
PADDLE_SOURCE = "paddle"
INSTALLED_SOURCE = "installed"
RECEIPT = "paddle-fit.json"
"""In an installed Paddle's ``.dist-info``: which build it is."""
BuildKey = tuple[str, str, str, str, str, tuple[str, ...]]


@cache
def parse_version(text: str) -> Version:
    return Version(text)


def public(version: Version) -> Version:
    """Return the version without a label such as ``+cu126``."""
    return parse_version(version.public) if version.local else version


@cache
def release_of(version: str) -> Version:
    """Return the version without its ``.postNNN`` and local part, which only name a variant."""
    public, _, suffix = parse_version(version).public.partition(".post")
    _, dev, number = suffix.partition(".dev")
    return parse_version(public + dev + number)


def in_range(version: Version, entry: dict[str, Any]) -> bool:
    """Whether it is within an entry's ``from`` and ``below``. A pre-release counts as final."""
    release = (*version.release, 0, 0)
    return release >= dotted(entry.get("from", "0")) and (
        "below" not in entry or release < dotted(entry["below"])
    )


class WheelFile(NamedTuple):
    tag: str
    """``cp312-cp312-manylinux1_x86_64``"""
    url: str
    sha256: str | None = None
    size: int | None = None
    yanked: bool = False
    measured: bool = False
    fingerprint: str | None = None
    """Of the bytes that were read, if this is a file that the build was learned from."""

    @property
    def link(self) -> Link:
        return Link(self.url, self.sha256, self.size, yanked=self.yanked)


class Build(NamedTuple):
    project: str
    version: str
    platform: Platform
    source: str
    """What ``--source`` selects it by."""
    origin: str
    """The folder that its files lie in, the same through every mirror."""
    flavour: tuple[str, ...] = ()
    cuda: Dotted | None = None
    cudnn: Dotted | None = None
    files: tuple[WheelFile, ...] = ()
    fetched: bool = True
    """False for a row that no index page or file has confirmed."""
    coverage: Coverage = Coverage()
    requires: tuple[str, ...] = ()
    read: bool = False
    """Whether ``requires`` is from its own metadata rather than from a neighbour's."""
    needs: SystemNeeds | None = None
    """None until it is measured."""
    needs_avx: bool = True
    parts: tuple[tuple[str, tuple[int, ...]], ...] = ()

    @property
    def key(self) -> BuildKey:
        return self.source, self.project, self.origin, self.version, self.platform, self.flavour

    @property
    def release(self) -> Version:
        return release_of(self.version)

    @property
    def is_gpu(self) -> bool:
        return self.project == GPU_PROJECT or (self.project != CPU_PROJECT and bool(self.cuda))

    @property
    def variant(self) -> str:
        kind = f"CUDA {self.cuda or 'unknown'}" if self.is_gpu else "CPU"
        return ", ".join((kind, *self.flavour))

    def satisfies(self, specifier: SpecifierSet) -> bool:
        """Whether the build meets the specifier.

        Every CUDA variant of 2.5.1 meets ``==2.5.1``, and only one meets ``==2.5.1.post117``. The
        CPU build meets both.
        """
        return all(map(self._meets, specifier))

    def _meets(self, clause: Specifier) -> bool:
        if not self.is_gpu and clause.operator == "==" and re.search(r"post\d+$", clause.version):
            return release_of(clause.version) == self.release
        version = parse_version(self.version) if "post" in clause.version else self.release
        return clause.contains(version, prereleases=True)

    def __str__(self) -> str:
        name = "Paddle" if self.project in PROJECTS else self.project
        return f"{name} {self.version} ({self.variant})"


class Matrix:
    """An immutable set of builds. ``id`` names the snapshot that it was read from or saved as."""

    def __init__(self, builds: Iterable[Build] = (), id: str = "", created: str = "") -> None:
        self._builds = {build.key: build for build in builds}
        self.id = id
        self.created = created

    def __iter__(self) -> Iterator[Build]:
        return iter(self._builds.values())

    def __len__(self) -> int:
        return len(self._builds)

    def get(self, key: BuildKey) -> Build | None:
        return self._builds.get(key)

    def with_builds(self, builds: Iterable[Build]) -> Matrix:
        """Add or replace builds. One with no files is removed."""
        changed = Matrix(builds)
        merged = {**self._builds, **changed._builds}
        changed._builds = {key: build for key, build in merged.items() if build.files}
        return changed


class Difference(NamedTuple):
    added: list[Build]
    removed: list[Build]
    changed: list[tuple[Build, list[str]]]
    """The new build, and the names of its fields that differ."""


def difference(old: Matrix, new: Matrix) -> Difference:
    pairs = [(old.get(build.key), build) for build in new]
    return Difference(
        [build for before, build in pairs if before is None],
        [build for build in old if new.get(build.key) is None],
        [
            (build, [name for name, a, b in zip(Build._fields, before, build) if a != b])
            for before, build in pairs
            if before is not None and before != build
        ],
    )

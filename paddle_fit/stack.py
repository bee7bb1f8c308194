"""What is known of NVIDIA's library wheels, of torch's builds, and of the CUDA a package needs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from paddle_fit._util import facts
from paddle_fit.model.build import (
    PYPI_SOURCE,
    Build,
    Coverage,
    Evidence,
    WheelFile,
    in_range,
    parse_version,
)
from paddle_fit.model.dependency import Dependency
from paddle_fit.model.inputs import parse_requirement
from paddle_fit.model.platform import LINUX, Platform
from paddle_fit.model.release import Metadata, Release
from paddle_fit.model.versions import Dotted, cuda_from_digits, dotted, optional_dotted

TORCH = "torch"
TORCH_FAMILY = (TORCH, "torchvision", "torchaudio")
"""These are compiled together, for one CUDA."""
ONNXRUNTIME = "onnxruntime-gpu"
"""It takes the system's libraries by default, and names the same ones in its extras."""
TOOLKIT = "cuda-toolkit"
"""It holds no files: each of its extras pins one library."""
_VERSIONED_AS_CUDA = (TOOLKIT, "nvidia-cuda-runtime")


# NVIDIA's library wheels.


class Series(NamedTuple):
    """A run of releases that have the same library files and the same oldest GPU."""

    first: Version
    last: Version
    files: frozenset[str]
    lowest_arch: int | None
    measured: tuple[str, ...]

    @property
    def sonames(self) -> set[str]:
        return {path.rpartition("/")[2] for path in self.files}


def is_nvidia_library(name: str) -> bool:
    """Whether the package is a part of CUDA, rather than a framework that uses it."""
    return name.startswith(("nvidia-", "cuda-"))


@cache
def series_of(name: str) -> list[Series]:
    rows = facts.load("stack.json")["libraries"] if name.startswith("nvidia-") else ()
    return [
        Series(
            parse_version(row["from"]),
            parse_version(row["to"]),
            frozenset(row["files"]),
            row.get("lowest_arch"),
            tuple(row.get("measured", ())),
        )
        for row in rows
        if row["project"] == name
    ]


@cache
def series_at(name: str, version: Version) -> Series | None:
    """Return the release's series, or if it was not measured, the nearest of its major."""
    same_major = [
        series
        for series in series_of(name)
        if series.first.major <= version.major <= series.last.major
    ]
    earlier = [series for series in same_major if series.first <= version]
    return earlier[-1] if earlier else next(iter(same_major), None)


def versions_named_in(specifier: SpecifierSet) -> list[Version]:
    versions = []
    for clause in specifier:
        with suppress(InvalidVersion):
            versions.append(parse_version(clause.version.removesuffix(".*")))
    return versions


def abi_limit(
    name: str, version: Version, can_replace: Callable[[Series, Series], bool]
) -> str | None:
    """Return the first later version that cannot replace this one; None for an unknown name."""
    if name != TOOLKIT and not series_of(name):
        return None
    own = series_at(name, version)
    for later in series_of(name):
        is_later = later.first > version and later.first.major == version.major
        if own and is_later and not can_replace(own, later):
            return str(later.first)
    return str(version.major + 1)


def has_its_sonames(own: Series, later: Series) -> bool:
    """Whether ``later`` can replace ``own`` for Paddle, which opens libraries by name."""
    return own.sonames <= later.sonames


def has_its_files(own: Series, later: Series, linked: Collection[str] | None = None) -> bool:
    """Whether ``later`` can replace ``own`` for a package that links these sonames by folder."""
    needed = {path for path in own.files if linked is None or path.rpartition("/")[2] in linked}
    return needed <= later.files


@cache
def _files_of_several_projects() -> frozenset[str]:
    rows = facts.load("stack.json")["libraries"]
    owned = {(row["project"], path) for row in rows for path in row["files"]}
    owners = Counter(path for _, path in owned)
    return frozenset(path for path, count in owners.items() if count > 1)


@cache
def shared_files(name: str, version: Version) -> frozenset[str]:
    """Return its library files that the wheel for another CUDA major writes too."""
    series = series_at(name, version)
    return series.files & _files_of_several_projects() if series else frozenset()


@cache
def files_shared_by_all(name: str, specifier: SpecifierSet) -> frozenset[str]:
    """Return the shared files that every version within the specifier has."""
    if not series_of(name):
        return frozenset()
    edges = [version for series in series_of(name) for version in (series.first, series.last)]
    allowed = specifier.filter([*edges, *versions_named_in(specifier)], prereleases=True)
    file_sets = [shared_files(name, version) for version in allowed]
    return frozenset.intersection(*file_sets) if file_sets else frozenset()


def successors(name: str, specifier: SpecifierSet) -> list[str]:
    """Return the projects for later CUDA majors that bring the same library files."""
    files = files_shared_by_all(name, specifier)
    rows = facts.load("stack.json")["libraries"]
    later = (row for row in rows if files and row["project"] > name)
    return sorted({row["project"] for row in later if not files.isdisjoint(row["files"])})


def files_written_twice(versions: Mapping[str, Version]) -> Iterator[tuple[str, list[str]]]:
    """Yield each library file that several of these packages write, with their names."""
    owners: dict[str, list[str]] = {}
    for name, version in sorted(versions.items()):
        for path in shared_files(name, version):
            owners.setdefault(path, []).append(name)
    return ((path, names) for path, names in sorted(owners.items()) if len(names) > 1)


# The CUDA that a package needs.


@cache
def cuda_in_name(name: str) -> Dotted | None:
    """Read the CUDA in a name such as ``cupy-cuda12x``, ``tensorrt-cu12`` or ``spconv-cu118``."""
    found = re.search(r"-cu(?:da)?(1\d\d?|[89]\d)(?:x|mkl)?(?:-|$)", name)
    if found is None:
        return None
    return dotted(found[1]) if re.fullmatch(r"1\d", found[1]) else cuda_from_digits(found[1])


def cuda_in_local_version(version: Version) -> Dotted | None:
    """Read the CUDA in a local version such as ``2.7.1+cu126``."""
    return cuda_in_name(f"-{version.local}") if version.local else None


def _undeclared_needs(name: str, version: Version, platform: Platform | None) -> dict[str, Any]:
    rows: list[dict[str, Any]] = facts.load("cuda.json")["unstated_cuda"]
    for row in rows:
        is_about_it = row["project"] == name and row.get("platform", platform) == platform
        if is_about_it and in_range(version, row):
            return row
    return {}


def cuda_by_name(name: str, version: Version, platform: Platform | None = None) -> Dotted | None:
    """Return the CUDA that the data files give for this release, else the one in its name."""
    return optional_dotted(_undeclared_needs(name, version, platform).get("cuda")) or cuda_in_name(
        name
    )


def cudnn_major(release: Release, loaded: Iterable[Dependency], platform: Platform) -> int | None:
    """Return the cuDNN that it needs but does not require. ``loaded`` are from its extras."""
    named = (
        version.major for library in loaded for version in versions_named_in(library.specifier)
    )
    return min(
        named, default=_undeclared_needs(release.name, release.version, platform).get("cudnn")
    )


def _cuda_of_dependency(dependency: Dependency) -> Dotted | None:
    name = dependency.name
    if name.startswith("nvidia-nccl"):  # XGBoost and others need it only on several GPUs.
        return None
    if name.startswith(_VERSIONED_AS_CUDA):
        allowed = filter(dependency.specifier.contains, versions_named_in(dependency.specifier))
        if (lowest := min(allowed, default=None)) and lowest.major >= 11:
            return dotted(f"{lowest.major}.{lowest.minor}")
    if cuda_in_name(name) or not series_of(name):
        return cuda_in_name(name)
    # From CUDA 13, the libraries' names have no suffix.
    rows = facts.load("cuda.json")["wheels"]
    return dotted(str(next(row["major"] for row in rows if not row["suffix"])))


def libraries_in_extras(metadata: Metadata) -> list[Dependency]:
    """Return the NVIDIA libraries that a package loads although it does not require them."""
    with suppress(InvalidRequirement):
        if metadata.name.lower().replace("_", "-") == ONNXRUNTIME:
            named = (Dependency.of(parse_requirement(text)) for text in metadata.requires)
            return [dependency for dependency in named if dependency.name.startswith("nvidia-")]
    return []


def cuda_of_requirements(metadata: Metadata, dependencies: Iterable[Dependency]) -> Dotted | None:
    """Return the newest CUDA that the dependencies which apply to the target call for."""
    needed = (*dependencies, *libraries_in_extras(metadata))
    return max(filter(None, map(_cuda_of_dependency, needed)), default=None)


# torch's builds.


def _torch_build(row: dict[str, Any]) -> Build:
    coverage = Coverage()
    if row["cuda"]:
        archs = tuple(row["archs"])
        specific = tuple(row["arch_specific"])
        coverage = Coverage(
            archs, Evidence.MEASURED, "counted in the wheel's binaries", (), specific
        )
    return Build(
        TORCH,
        row["version"],
        Platform(row["platform"]),
        PYPI_SOURCE,
        PYPI_SOURCE,
        cuda=optional_dotted(row["cuda"]),
        files=tuple(WheelFile(tag, "", hash_start) for tag, hash_start in row["files"]),
        coverage=coverage,
        requires=tuple(row["pins"]),
    )


@cache
def measured_torch_builds(platform: Platform) -> list[Build]:
    """Return PyPI's builds of torch, oldest first. Files have no URL, and a short hash."""
    return [
        _torch_build(row)
        for row in facts.load("stack.json")["torch"]
        if row["platform"] == platform
    ]


def build_with_hash(platform: Platform, sha256: str) -> Build | None:
    """Go by the hash, since a private index may have other files under the same names."""
    for build in measured_torch_builds(platform):
        if any(file.sha256 and sha256.startswith(file.sha256) for file in build.files):
            return build
    return None


def inferred_coverage(platform: Platform, version: Version, cuda: Dotted) -> Coverage:
    """Return that of the nearest measured torch for the same CUDA, else for the same major."""
    # PyPI has no GPU builds for Windows; the nearest relatives are those for Linux.
    known = measured_torch_builds(LINUX if platform.is_windows else platform)
    builds = [build for build in known if build.cuda and build.cuda.major == cuda.major]
    builds = [build for build in builds if build.cuda == cuda] or builds
    if not builds:
        return Coverage()
    nearest = next(
        (build for build in reversed(builds) if parse_version(build.version) <= version), builds[0]
    )
    return nearest.coverage._replace(evidence=Evidence.INFERRED, basis=f"as in {nearest}")


def backend_cudas() -> list[Dotted]:
    """Return the CUDA versions that PyTorch's index has had a folder for, newest first."""
    measured = (row["cuda"] for row in facts.load("stack.json")["torch"] if row["cuda"])
    named = facts.load("cuda.json")["torch_backends"]["cuda"]
    return sorted(set(map(dotted, (*named, *measured))), reverse=True)


@cache
def torch_release_dates() -> dict[str, str]:
    """Return torch's release dates by version, for indexes that give no upload times."""
    return {row["version"]: row["uploaded"] for row in facts.load("stack.json")["torch"]}


def sonames_linked_by_torch(version: Version) -> list[str] | None:
    """Return the NVIDIA sonames that this release of torch links on Linux, if it is measured."""
    rows = facts.load("stack.json")["torch"]
    return next(
        (row["links"] for row in rows if row["version"] == str(version) and row["pins"]), None
    )

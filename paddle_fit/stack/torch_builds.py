"""torch's releases on PyPI as builds, from ``stack.json``."""

from __future__ import annotations

from functools import cache
from typing import Any

from packaging.version import Version

from paddle_fit import facts
from paddle_fit.model.build import PYPI_SOURCE, Build, WheelFile, parse_version
from paddle_fit.model.evidence import Coverage, Evidence
from paddle_fit.model.platform import LINUX, Platform
from paddle_fit.model.versions import Dotted, dotted, optional_dotted

TORCH = "torch"
TORCH_FAMILY = (TORCH, "torchvision", "torchaudio")
"""Compiled together, for one CUDA."""


def _build(row: dict[str, Any]) -> Build:
    coverage = Coverage()
    if row["cuda"]:
        archs, specific = tuple(row["archs"]), tuple(row["arch_specific"])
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
def measured_builds(platform: Platform) -> list[Build]:
    """Oldest first. A file has no address here, and only the start of its hash."""
    return [_build(row) for row in facts.load("stack.json")["torch"] if row["platform"] == platform]


def build_with_hash(platform: Platform, sha256: str) -> Build | None:
    """A private index may have other files under the same names, so only a hash will do."""
    builds = measured_builds(platform)
    return next(
        (b for b in builds if any(sha256.startswith(f.sha256 or "-") for f in b.files)), None
    )


def inferred_coverage(platform: Platform, version: Version, cuda: Dotted) -> Coverage:
    """That of the nearest measured release for the same CUDA, or else for the same major."""
    # PyPI has no GPU builds for Windows; the nearest relatives are those for Linux.
    known = measured_builds(LINUX if platform.is_windows else platform)
    builds = [b for b in known if b.cuda and b.cuda.major == cuda.major]
    builds = [build for build in builds if build.cuda == cuda] or builds
    if not builds:
        return Coverage()
    nearest = next((b for b in reversed(builds) if parse_version(b.version) <= version), builds[0])
    return nearest.coverage._replace(evidence=Evidence.INFERRED, basis=f"as in {nearest}")


def backend_cudas() -> list[Dotted]:
    """The CUDA versions that PyTorch's index has had a folder for, newest first."""
    measured = (row["cuda"] for row in facts.load("stack.json")["torch"] if row["cuda"])
    named = facts.load("cuda.json")["torch_backends"]["cuda"]
    return sorted(set(map(dotted, (*named, *measured))), reverse=True)


@cache
def release_days() -> dict[str, str]:
    """By version, for indexes that give no upload times."""
    return {row["version"]: row["uploaded"] for row in facts.load("stack.json")["torch"]}


def linked_by(version: Version) -> list[str] | None:
    """The sonames of NVIDIA's libraries that this release of torch links on Linux, if measured."""
    rows = facts.load("stack.json")["torch"]
    return next((r["links"] for r in rows if r["version"] == str(version) and r["pins"]), None)

"""Where a build gets its CUDA and cuDNN libraries from."""

from __future__ import annotations

from typing import Any

from paddle_fit._util import facts
from paddle_fit.messages import Message
from paddle_fit.model.build import Build
from paddle_fit.model.dependency import applies
from paddle_fit.model.fit import Supply
from paddle_fit.model.inputs import parse_requirement
from paddle_fit.model.target import Library, System
from paddle_fit.model.versions import Dotted

ESSENTIAL = ("cudart", "cublas", "cudnn")
_WHEELS = ("cuda-runtime", "cublas", "cufft", "curand", "cusolver", "cusparse", "cuda-nvrtc")


def is_cuda_library(soname: str) -> bool:
    return soname.startswith(("libcu", "libnv", "libnccl")) and not soname.startswith("libcurl")


def _cudnn_matches(found: Dotted, needed: Dotted | None) -> bool:
    # cuDNN's patch level never matters; a lower minor version does.
    return needed is None or (found.major == needed.major and found[:2] >= needed[:2])


def matches(name: str, library: Library | None, build: Build) -> bool:
    """Whether this file can serve the build as ``cudart``, ``cublas`` or ``cudnn``."""
    version = library.version if library and library.loads else None
    cuda = build.cuda
    if name == "cudnn" and "cudnnin" in build.flavour:
        return True
    if not version or not cuda:
        return False
    if name == "cudnn":
        return _cudnn_matches(version, build.cudnn)
    if name == "cublas" or len(version) == 1:
        return version.major == cuda.major
    if cuda.major < 11:
        return version[:2] == cuda
    return version.major == cuda.major and version[:2] >= cuda


def unmet(build: Build, system: System) -> list[str]:
    return [name for name in ESSENTIAL if not matches(name, system.cuda_libraries.get(name), build)]


def _requires_its_libraries(build: Build) -> bool:
    """Whether the wheel requires NVIDIA's packages here. Paddle's pins are marked for x86-64."""
    return any(
        applies(parse_requirement(line), build.platform.markers)
        for line in build.requires
        if line.startswith(("nvidia", "cuda-toolkit"))
    )


def supply_for(
    build: Build, system: System, *, system_cuda: bool = False, several_gpus: bool = False
) -> Supply | None:
    """Return the easiest way to get the build's libraries, or None if there is none."""
    if not build.is_gpu or _requires_its_libraries(build):
        return Supply.DECLARED
    if not unmet(build, system):
        lacks_nccl = (
            several_gpus and build.platform.has_nccl and "nccl" not in system.cuda_libraries
        )
        takes_a_wheel = lacks_nccl and _wheel_names(build) and not system_cuda
        return Supply.NCCL_WHEEL if takes_a_wheel else Supply.SYSTEM
    if system_cuda:
        return Supply.USER
    if _wheel_names(build):
        return Supply.WHEELS
    return Supply.CONDA if conda_packages(build) else None


def _wheel_names(build: Build) -> dict[str, Any] | None:
    major = build.cuda and build.cuda.major
    return next((row for row in facts.load("cuda.json")["wheels"] if row["major"] == major), None)


def wheel_requirements(build: Build, supply: Supply | None, *, with_nccl: bool) -> list[str]:
    """Return NVIDIA's packages that this way of supplying the build takes."""
    names = _wheel_names(build)
    if names and supply is Supply.NCCL_WHEEL:
        return [f"nvidia-nccl{names['versioned_suffix']}"]
    if not names or not build.cuda or supply is not Supply.WHEELS:
        return []
    versioned = names["versioned_suffix"]
    requirements = [f"nvidia-{name}{names['suffix']}" for name in _WHEELS]
    requirements[0] += f">={build.cuda},<{build.cuda.major + 1}"
    if "cudnnin" not in build.flavour:
        # The newest cuDNN for a CUDA version is often of a later major than the build can use.
        usual = 8 if build.release.major < 3 else 9
        major = build.cudnn.major if build.cudnn else usual
        lowest = build.cudnn.short if build.cudnn else major
        requirements.append(f"nvidia-cudnn{versioned}>={lowest},<{major + 1}")
    if with_nccl and build.platform.has_nccl:
        requirements.append(f"nvidia-nccl{versioned}")
    return requirements


def conda_packages(build: Build, *, with_nccl: bool = False) -> list[str]:
    """Return conda-forge's packages for the build's CUDA, or none if it has none."""
    for row in facts.load("cuda.json")["conda"]:
        if row["cuda"] == str(build.cuda):
            nccl = ["nccl"] if with_nccl and row["nccl"] and build.platform.has_nccl else []
            return [f"cudatoolkit={row['cuda']}", f"cudnn={row['cudnn']}", *nccl]
    return []


def from_conda(build: Build, supply: Supply, *, with_nccl: bool) -> tuple[str, ...]:
    """Return conda-forge's packages that this way of supplying the build takes."""
    if supply is Supply.CONDA:
        return tuple(conda_packages(build, with_nccl=with_nccl))
    links_cuda = build.needs and any(map(is_cuda_library, build.needs.libraries))
    return (f"cudatoolkit={build.cuda}",) if supply is Supply.CPU and links_cuda else ()


def libraries_needed(build: Build) -> Message:
    cuda = build.cuda
    cudnn = build.cudnn
    if "cudnnin" in build.flavour:
        return Message("supply.cuda", cuda=cuda)
    if not cudnn:
        return Message("supply.any-cudnn", cuda=cuda)
    if len(cudnn) == 1:
        return Message("supply.cudnn-major", cuda=cuda, major=cudnn.major)
    return Message("supply.cudnn", cuda=cuda, cudnn=cudnn.short, major=cudnn.major)


def remaining_step(build: Build, supply: Supply, *, with_nccl: bool) -> Message | None:
    """Return what is left to do after pip, if anything."""
    libraries = libraries_needed(build)
    if supply is Supply.WHEELS:
        return Message("supply.by-wheels", libraries=libraries)
    if supply is Supply.NCCL_WHEEL:
        return Message("supply.nccl")
    if supply is Supply.CONDA:
        packages = conda_packages(build, with_nccl=with_nccl)
        return Message("supply.by-conda", libraries=libraries, packages=packages)
    return Message("supply.by-the-user", libraries=libraries) if supply is Supply.USER else None

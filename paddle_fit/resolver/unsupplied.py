"""GPU packages that leave the CUDA libraries to the system or to their extras, and get none."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from paddle_fit.model.dependency import Candidate, declared_dependencies
from paddle_fit.model.fit import Fit
from paddle_fit.model.inputs import canonical
from paddle_fit.model.message import Message
from paddle_fit.model.release import Release
from paddle_fit.resolver.provider import Provider
from paddle_fit.stack.implied_cuda import cudnn_major
from paddle_fit.stack.libraries import is_nvidias
from paddle_fit.stack.torch_builds import TORCH


def _majors(
    provider: Provider, pins: Mapping[str, Candidate], project: str, library: str
) -> set[int]:
    """Of a library that the plan, the environment or the system has."""
    installed = provider.request.installed.packages if provider.request.installed else {}
    releases = {**installed, **{key: pin.release for key, pin in pins.items()}}
    found = (target.system.cuda_libraries.get(library) for target in provider.group)
    return {
        *(each.version.major for name, each in releases.items() if name.startswith(project)),
        *(each.version.major for each in found if each and each.version),
    }


def _extras_with_libraries(provider: Provider, release: Release) -> list[str]:
    metadata = provider.catalog.metadata(release)
    if metadata is None:
        return []

    def libraries(*extras: str) -> set[str]:
        needs = declared_dependencies(metadata.requires, provider.markers, frozenset(extras))
        return {each.name for each in needs if is_nvidias(each.name)}

    return [extra for extra in map(canonical, metadata.extras) if libraries(extra) - libraries()]


def unsupplied(
    provider: Provider, pins: Mapping[str, Candidate], frameworks: Mapping[str, Fit]
) -> Iterator[Message]:
    for name, fit in frameworks.items() if provider.group.gpus else ():
        cuda, release = fit.build.cuda, pins[name].release
        is_sure = provider.request.complete and release.is_real and not release.installed
        if name == TORCH or not (is_sure and cuda):
            continue
        cudnn = cudnn_major(release, provider.admission.also_loads(release), fit.build.platform)
        lacking = []
        if cuda.major not in _majors(provider, pins, "nvidia-cuda-runtime", "cudart"):
            lacking.append(f"CUDA {cuda.major}")
        if cudnn and cudnn not in _majors(provider, pins, "nvidia-cudnn-cu", "cudnn"):
            lacking.append(f"cuDNN {cudnn}")
        if lacking:
            told = [Message("caution.unsupplied", build=fit.build, libraries=lacking)]
            if extras := ",".join(_extras_with_libraries(provider, release)):
                told.append(Message("caution.supplied-by", requirement=f"{name}[{extras}]"))
            yield Message("word.sentences", each=told)

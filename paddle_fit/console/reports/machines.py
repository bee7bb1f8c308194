"""``detect``."""

from __future__ import annotations

from paddle_fit.console.report import Report, table
from paddle_fit.formats.profile import target_to_json
from paddle_fit.model.message import Message
from paddle_fit.model.target import Library, Target


def _library(library: Library | None) -> Message:
    if library is None:
        return Message("report.not-found")
    version = library.version or Message("report.unknown-version")
    if library.loads:
        return Message("report.library", version=version, path=library.path)
    return Message("report.unloadable-library", version=version, path=library.path)


def machine(target: Target) -> str:
    system, driver, unknown = target.system, target.driver, Message("word.unknown")
    gpus: list[object] = [*target.gpus] or [Message("report.no-gpu", problem=target.gpu_problem)]
    version: object = driver.version or unknown
    if driver.cuda:
        version = Message("report.driver-level", version=version, cuda=driver.cuda)
    traits: list[object] = [target.platform, *["WSL"] * system.wsl]
    traits += [Message("report.container")] * system.container
    traits.append("AVX" if system.avx else Message("report.no-avx"))
    rows: list[list[object]] = [
        *(["GPU", gpu] for gpu in gpus),
        [Message("report.driver"), version],
        ["Python", f"{target.python.version} ({target.python.abi})"],
        [Message("report.platform"), Message("word.commas", each=traits)],
    ]
    if target.platform.is_mac:
        rows.append(["macOS", system.macos or unknown])
    elif target.platform.is_linux:
        rows += [
            ["glibc", system.glibc or Message("word.none")],
            ["GLIBCXX", system.glibcxx or unknown],
        ]
    usual = () if target.platform.is_mac else ("cudart", "cublas", "cudnn", "nccl")
    for name in dict.fromkeys((*usual, *system.cuda_libraries)):
        rows.append([name, _library(system.cuda_libraries.get(name))])
    return table(rows + [[Message("report.note"), note] for note in target.notes])


def detect(target: Target) -> Report:
    return Report(machine(target), target_to_json(target))

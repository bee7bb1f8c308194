"""The machine and the build, as far as a log shows them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from paddle_fit.diagnosing.scanner import Hit
from paddle_fit.errors import BadInput
from paddle_fit.machine.gpus import identified
from paddle_fit.machine.smi import SeenGpu, parse_table
from paddle_fit.model.message import Message
from paddle_fit.model.platform import LINUX, LINUX_AARCH64, WINDOWS, Platform
from paddle_fit.model.target import Driver, Gpu
from paddle_fit.model.versions import Capability, Dotted, dotted, optional_dotted

Hits = Mapping[str, Sequence[Hit]]


class LogFacts(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: Driver
    python: Dotted | None
    platform: Platform | None
    paddle: str | None
    runtime: Dotted | None
    """The CUDA runtime that was loaded. nvcc's version says nothing of it."""
    archs: tuple[int, ...]

    @property
    def missing(self) -> list[Message]:
        known = {
            Message("machine.the-gpu"): self.gpus,
            Message("machine.the-driver"): self.driver != Driver(),
            Message("machine.the-python"): self.python,
            Message("machine.the-system"): self.platform,
            Message("machine.the-paddle"): self.paddle,
        }
        return [name for name, value in known.items() if not value]


def first(hits: Hits, name: str, group: int = 0) -> str | None:
    return hits[name][0].groups[group] if name in hits else None


def _named(names: Sequence[str]) -> Iterator[Gpu]:
    for name in names:
        with suppress(BadInput):
            yield identified(SeenGpu(name))


def extract(hits: Hits) -> LogFacts:
    smi = parse_table("\n".join(hit.matched for hit in hits.get("smi", ())))
    printed = [hit.groups[0] for name in ("device", "capability") for hit in hits.get(name, ())]
    # What Paddle printed outranks nvidia-smi, which outranks a name in someone's prose.
    gpus = (
        [Gpu("", Capability.parse(text)) for text in printed]
        or list(_named([gpu.name for gpu in smi.gpus]))
        or list(_named([first(hits, "gpu_name") or ""]))
    )
    level = optional_dotted(first(hits, "device", 1)) or smi.driver.cuda
    version = smi.driver.version or optional_dotted(first(hits, "driver_version"))
    python = first(hits, "python")
    platforms = (
        (WINDOWS, smi.windows or "windows" in hits),
        (LINUX_AARCH64, "aarch64" in hits),
        (LINUX, "linux" in hits),
    )
    return LogFacts(
        gpus=tuple(dict.fromkeys(gpus)),
        driver=Driver(version, level if level and level.major else None),
        python=dotted(f"{python[0]}.{python[1:].lstrip('.')}") if python else None,
        platform=next((name for name, seen in platforms if seen), None),
        paddle=first(hits, "gpu_package") or first(hits, "paddle_version"),
        runtime=optional_dotted(first(hits, "device", 2)),
        archs=tuple(map(int, (first(hits, "compiled_archs") or "").split())),
    )

"""The machine and the build, as far as a log shows them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.version import Version

from paddle_fit.diagnosing.scanner import Hit
from paddle_fit.errors import BadInput
from paddle_fit.machine.gpus import identified
from paddle_fit.machine.smi import SeenGpu, parse_table
from paddle_fit.model.build import CPU_PROJECT, GPU_PROJECT
from paddle_fit.model.inputs import canonical
from paddle_fit.model.message import Message
from paddle_fit.model.options import Options
from paddle_fit.model.platform import LINUX, LINUX_AARCH64, WINDOWS, Platform
from paddle_fit.model.target import Driver, Gpu
from paddle_fit.model.versions import Capability, Dotted, dotted, optional_dotted

Hits = Mapping[str, Sequence[Hit]]
MACOS = Platform("macos")
_ASKING = (
    r"install |require|distribution|depends|collecting|download|versions? of|existing|candidate"
)


class LogFacts(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: Driver
    python: Dotted | None
    platform: Platform | None
    paddle: str | None
    runtime: Dotted | None
    """The CUDA runtime that was loaded. nvcc's version says nothing of it."""
    archs: tuple[int, ...]
    packages: Mapping[str, Version]
    """Those that it shows as installed."""
    wanted: str | None
    """The package of Paddle that an installer was asked for."""
    channel: Dotted | None
    """The CUDA of the index or of the NVIDIA packages that it shows."""
    is_cpu: bool
    """Whether the user is on the CPU, as far as it shows."""
    uses_ocr: bool
    found_no_version: bool
    """Whether pip saw no version of Paddle at all."""

    def missing(self, given: Options) -> list[Message]:
        known = {
            Message("machine.the-gpu"): self.gpus or self.is_cpu or given.names_the_gpus,
            Message("machine.the-driver"): self.driver != Driver() or self.is_cpu or given.driver,
            Message("machine.the-python"): self.python or given.python_version,
            Message("machine.the-system"): self.platform or given.platform,
            Message("machine.the-paddle"): self.paddle,
        }
        return [name for name, value in known.items() if not value]


def first(hits: Hits, name: str, group: int = 0) -> str | None:
    return hits[name][0].groups[group] if name in hits else None


def _named(names: Sequence[str]) -> Iterator[Gpu]:
    for name in names:
        with suppress(BadInput):
            yield identified(SeenGpu(name))


def groups_of(hit: Hit) -> list[str]:
    """Of a pattern with alternatives, those that matched."""
    return list(filter(None, hit.groups))


def _mentions(hits: Hits) -> Iterator[tuple[str, str, bool]]:
    """Each package and version, and whether that is in a list of what is installed."""
    for hit in hits.get("package", ()):
        name, between, version = hit.groups
        is_asked_for = re.search(_ASKING, hit.line, re.IGNORECASE)
        yield (
            canonical(name),
            version,
            not is_asked_for and not (between == "-" and "Successfully" not in hit.line),
        )


def _platform(hits: Hits, smi_is_windows: bool) -> Platform | None:
    linux = LINUX_AARCH64 if "aarch64" in hits else LINUX
    signs = (
        (WINDOWS, smi_is_windows or "windows" in hits),
        (MACOS, "macos" in hits),
        (linux, "linux" in hits),
        (WINDOWS, "windows_hint" in hits),
        (linux, "linux_hint" in hits or "aarch64" in hits),
    )
    return next((name for name, seen in signs if seen), None)


def extract(hits: Hits) -> LogFacts:
    smi = parse_table("\n".join(hit.matched for hit in hits.get("smi", ())))
    printed = [hit.groups[0] for name in ("device", "capability") for hit in hits.get(name, ())]
    # What Paddle printed outranks nvidia-smi, which outranks a name in someone's prose.
    gpus = (
        [Gpu("", Capability.parse(text)) for text in printed]
        or list(_named([gpu.name for gpu in smi.gpus]))
        or list(_named([hit.groups[0] for hit in hits.get("listed_gpu", ())]))
        or list(_named([first(hits, "gpu_name") or ""]))
    )
    level = optional_dotted(first(hits, "device", 1)) or smi.driver.cuda
    version = smi.driver.version or optional_dotted(first(hits, "driver_version"))
    python, platform = first(hits, "python"), _platform(hits, smi.windows)
    mentions = sorted(_mentions(hits), key=lambda each: not each[2])
    named = {name: text for name, text, _ in reversed(mentions)}
    wanted = canonical(first(hits, "wanted_paddle") or "") or None
    shows_cpu = "cpu_build" in hits or "no_gpu" in hits or CPU_PROJECT in (wanted, *named)
    shows_gpu = printed or "gpu_build" in hits or GPU_PROJECT in (wanted, *named)
    channel = [".".join(groups_of(hit)) for hit in hits.get("channel", ())]
    return LogFacts(
        gpus=tuple(dict.fromkeys(gpus)),
        driver=Driver(version, level if level and level.major else None),
        python=dotted(f"{python[0]}.{python[1:].lstrip('.')}") if python else None,
        platform=platform,
        paddle=named.get(GPU_PROJECT)
        or first(hits, "paddle_version")
        or named.get(CPU_PROJECT)
        or first(hits, "wanted_paddle", 1)
        or None,
        runtime=optional_dotted(first(hits, "device", 2)),
        archs=tuple(map(int, (first(hits, "compiled_archs") or "").split())),
        packages={name: Version(text) for name, text, is_there in reversed(mentions) if is_there},
        wanted=wanted,
        channel=dotted(channel[0]) if len(set(channel)) == 1 else None,
        is_cpu=platform == MACOS or (shows_cpu and not shows_gpu),
        uses_ocr="ocr" in hits,
        found_no_version="no_versions" in hits,
    )

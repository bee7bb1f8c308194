"""What a Paddle wheel, or an installed Paddle, is compiled for and needs."""

from __future__ import annotations

import re
import struct
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from paddle_fit.errors import BadWheel
from paddle_fit.events import Advance, no_progress
from paddle_fit.model.evidence import Coverage, Evidence, SystemNeeds
from paddle_fit.model.message import Message
from paddle_fit.model.release import Metadata
from paddle_fit.model.versions import Dotted, dotted
from paddle_fit.threads import in_parallel
from paddle_fit.wheel import linkage
from paddle_fit.wheel.archive import Archive
from paddle_fit.wheel.contents import Contents
from paddle_fit.wheel.cursor import Cursor
from paddle_fit.wheel.fatbin import FalseSizes, Kernels, count_kernels
from paddle_fit.wheel.metadata import read_metadata, read_version_file

_BINARY = re.compile(r"\.(so(\.\d+)*|pyd|dll)$")
_CORE = re.compile(r"(lib)?(phi(_core|_gpu|_kernel_gpu)?|paddle|core(_avx|_noavx)?)\.(so|pyd|dll)$")
_GLIBC_WITHOUT_DL_SYM = dotted("2.34")


class Inspection(NamedTuple):
    metadata: Metadata
    cuda: Dotted | None
    cudnn: Dotted | None
    cpu_only: bool
    coverage: Coverage
    needs: SystemNeeds | None = None
    """None after a quick reading, which opens no binary."""
    parts: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """Optional libraries that lack some architecture of the core, with those that they have."""
    runs_without_avx: bool = False
    fingerprint: str | None = None
    """None unless it was read from the wheel as a file."""


class _Library(NamedTuple):
    name: str
    kernels: Kernels
    linkage: linkage.Linkage


def read_quickly(contents: Contents) -> Inspection:
    """What the wheel says of itself, in its metadata and version file."""
    declared = read_version_file(contents)
    coverage = Coverage()
    if declared.archs and not declared.cpu_only:
        coverage = Coverage(declared.archs, Evidence.DECLARED, "the wheel's version file")
    return Inspection(
        read_metadata(contents),
        declared.cuda,
        declared.cudnn,
        declared.cpu_only,
        coverage,
        fingerprint=contents.fingerprint if isinstance(contents, Archive) else None,
    )


def binaries(contents: Contents) -> list[str]:
    """Largest first, so that the threads finish together."""
    members = [m for m in contents.sizes if m.startswith("paddle/") and _BINARY.search(m)]
    return sorted(members, key=lambda member: -contents.sizes[member])


def measure(contents: Contents, advance: Advance = no_progress) -> Inspection:
    """Scan the binaries. ``advance`` counts their unpacked bytes."""
    declared = read_quickly(contents)
    libraries = in_parallel(lambda m: _scan(contents, m, advance), binaries(contents), workers=2)
    core = _core_libraries(libraries)
    coverage = _coverage(core) if core else declared.coverage
    parts = {
        library.name: library.kernels.common(library.kernels.sass)
        for library in libraries
        if library.kernels.weight and not _CORE.match(library.name)
    }
    return declared._replace(
        coverage=coverage,
        needs=_system_needs(libraries),
        parts=tuple(
            (name, tuple(sorted(archs)))
            for name, archs in sorted(parts.items())
            if not archs >= set(coverage.archs)
        ),
        runs_without_avx=any(library.name.startswith("core_noavx") for library in libraries),
    )


def verify_the_rest(contents: Contents) -> None:
    """Check the checksums of the members that ``measure`` does not read."""
    for member in contents.sizes.keys() - set(binaries(contents)):
        deque(contents.stream(member), maxlen=0)


def _scan(contents: Contents, member: str, advance: Advance) -> _Library:
    reported = 0

    def stream() -> Iterator[bytes]:
        nonlocal reported
        position = 0
        for chunk in contents.stream(member):
            position += len(chunk)
            if position > reported:
                advance(position - reported)
                reported = position
            yield chunk

    cursor = Cursor(stream, contents.sizes[member])
    try:
        read_linkage = linkage.prepare(cursor)
        kernels = count_kernels(cursor)
        return _Library(member.rpartition("/")[2], kernels, read_linkage())
    except FalseSizes as fault:
        raise BadWheel(
            contents.name, Message("wheel.in-member", member=member, fault=fault.args[0])
        ) from None
    except (struct.error, ValueError):
        raise BadWheel(contents.name, Message("wheel.corrupt-headers", member=member)) from None


def _core_libraries(libraries: list[_Library]) -> list[Kernels]:
    """The libraries with Paddle's own kernels; not those that only link in NVIDIA's few."""
    with_kernels = [library for library in libraries if library.kernels.weight]
    named = [library.kernels for library in with_kernels if _CORE.match(library.name)]
    candidates = named or [library.kernels for library in with_kernels]
    heaviest = max((kernels.weight for kernels in candidates), default=0)
    return [k for k in candidates if k.weight * (10 if named else 1) >= heaviest]


def _coverage(core: list[Kernels]) -> Coverage:
    sass = set.intersection(*(kernels.common(kernels.sass) for kernels in core))
    portable = set.intersection(*(kernels.common(kernels.portable_sass) for kernels in core))
    ptx = set.intersection(*(kernels.common(kernels.ptx) for kernels in core))
    return Coverage(
        archs=tuple(sorted(sass)),
        evidence=Evidence.MEASURED,
        basis="counted in the wheel's binaries",
        ptx=tuple(sorted(ptx)),
        specific=tuple(sorted(sass - portable)),
    )


def _system_needs(libraries: list[_Library]) -> SystemNeeds:
    """What ``import paddle`` loads: the core libraries and all that they link to."""
    by_name = {library.name.lower(): library.linkage for library in libraries}
    pending = [name for name in by_name if _CORE.match(name)] or list(by_name)
    loaded: dict[str, linkage.Linkage] = {}
    external = set()
    while pending:
        name = pending.pop()
        if name.lower() not in by_name:
            external.add(name)
        elif name not in loaded:
            loaded[name] = by_name[name.lower()]
            pending += loaded[name].libraries
    versions = {version for each in loaded.values() for version in each.symbol_versions}

    def newest(prefix: str) -> Dotted | None:
        found = [re.fullmatch(rf"{prefix}_(\d{{1,4}}(\.\d{{1,4}}){{0,3}})", v) for v in versions]
        return max((dotted(match[1]) for match in found if match), default=None)

    return SystemNeeds(
        glibc=newest("GLIBC"),
        glibc_below=_GLIBC_WITHOUT_DL_SYM if any(e.needs_dl_sym for e in loaded.values()) else None,
        glibcxx=newest("GLIBCXX"),
        libraries=tuple(sorted(name for name in external if re.fullmatch(r"[\w.+-]+", name))),
    )

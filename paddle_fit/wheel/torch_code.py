"""What a torch is compiled for, found out without reading its gigabyte of kernels."""

from __future__ import annotations

from paddle_fit.wheel.contents import Contents
from paddle_fit.wheel.inspection import Inspection, binaries, measure, read_quickly
from paddle_fit.wheel.torch_archs import declared_coverage

_QUICKLY_MEASURED = 64_000_000


def read_torch(contents: Contents) -> Inspection:
    found = read_quickly(contents)
    if found.cpu_only:
        return found
    size = sum(contents.sizes[member] for member in binaries(contents))
    if size <= _QUICKLY_MEASURED and (measured := measure(contents)).coverage.evidence:
        return measured
    return found._replace(coverage=declared_coverage(contents))

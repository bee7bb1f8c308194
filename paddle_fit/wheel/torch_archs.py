"""The architectures that a torch says it is compiled for."""

from __future__ import annotations

import re

from paddle_fit.model.evidence import Coverage, Evidence
from paddle_fit.wheel.contents import Contents

_LISTS_THE_ARCHS = ("torch/lib/libtorch_python.so", "torch/lib/torch_python.dll")
# The compiler may pack other text right before it. A lone name could be any string's end.
_ARCH_LIST = re.compile(rb"(sm_\d{2,3}[af]?(?: (?:sm|compute)_\d{2,3}[af]?){1,40})\0")
_LONGEST_LIST = 1024


def declared_coverage(contents: Contents) -> Coverage:
    """The list that ``torch.cuda.get_arch_list()`` gives, which is a string in the binary."""
    lists: list[bytes] = []
    for member in contents.sizes.keys() & _LISTS_THE_ARCHS:
        tail = b""
        for chunk in contents.stream(member):
            data = tail + chunk
            lists += _ARCH_LIST.findall(data)
            tail = data[-_LONGEST_LIST:]
    sass = re.findall(r"sm_(\d+)([af]?)", max(lists, key=len, default=b"").decode())
    if not sass:
        return Coverage()
    archs = {int(arch) for arch, _ in sass}
    portable = {int(arch) for arch, kind in sass if kind != "a"}
    return Coverage(
        tuple(sorted(archs)),
        Evidence.DECLARED,
        basis="the list in torch's binaries",
        specific=tuple(sorted(archs - portable)),
    )

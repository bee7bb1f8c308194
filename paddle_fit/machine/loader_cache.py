"""glibc's ``/etc/ld.so.cache``, as its ``sysdeps/generic/dl-cache.h`` lays it out."""

from __future__ import annotations

import os
import struct

PATH = "/etc/ld.so.cache"
_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER = struct.Struct("=20sI24x")  # Magic, number of entries.
_ENTRY = struct.Struct("=iII12x")  # Flags, and the offsets of name and path from the header.
_OUR_KINDS = (0x0303, 0x0A03)  # libc6 for x86-64, and for AArch64.


def parse_loader_cache(data: bytes) -> dict[str, str]:
    """Library name to path; the first entry wins. A damaged cache is empty, as to the loader."""
    # Before glibc 2.32, a table in an older format comes first.
    data = data[max(data.find(_MAGIC), 0) :]

    def text(offset: int) -> str:
        return os.fsdecode(data[offset : data.index(0, offset)])

    try:
        magic, count = _HEADER.unpack_from(data)
        table = data[_HEADER.size : _HEADER.size + count * _ENTRY.size] if magic == _MAGIC else b""
        entries = reversed(list(_ENTRY.iter_unpack(table)))
        return {text(name): text(path) for flags, name, path in entries if flags in _OUR_KINDS}
    except (struct.error, ValueError):
        return {}

"""What a wheel and an installed package have in common: named files that can be streamed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from paddle_fit.errors import BadWheel
from paddle_fit.model.message import Message


class Contents(Protocol):
    name: str
    sizes: dict[str, int]

    def stream(self, member: str) -> Iterator[bytes]: ...


def read_member(contents: Contents, member: str, limit: int) -> bytes:
    if contents.sizes[member] > limit:
        raise BadWheel(contents.name, Message("wheel.large-member", member=member, limit=limit))
    return b"".join(contents.stream(member))

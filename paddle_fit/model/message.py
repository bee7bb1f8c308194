"""Something to tell a person, as a value. ``console/catalogue`` has the words for each id."""

from __future__ import annotations

from typing import Any, Union


class Message:
    """``Message("rule.no-kernels", gpus=..., archs=...)``. A field may hold other messages."""

    __slots__ = ("fields", "id")

    def __init__(self, id: str, /, **fields: object) -> None:
        self.id = id
        self.fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, (list, dict)) else value
            for name, value in fields.items()
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.id, self.fields) == (other.id, other.fields)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"Message({self.id!r}, **{self.fields!r})"


Words = Union[Message, str]
"""A plain string is text from outside, such as a line of a log or a note in a saved profile."""


def in_english(message: Message) -> str:
    """For the ``__str__`` of a value that has an ``as_message``."""
    from paddle_fit.console.wording import english

    return english(message)

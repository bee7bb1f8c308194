"""Pairs of pip's options that undo each other."""

from __future__ import annotations

from typing import NamedTuple

from packaging.utils import canonicalize_name

ALL, NONE = ":all:", ":none:"


class Opposites(NamedTuple):
    """The projects named by two options that undo each other, such as --only-binary/--no-binary."""

    yes: frozenset[str] = frozenset()
    no: frozenset[str] = frozenset()

    def after(self, value: str, side: bool) -> Opposites:
        """With one more use of the option for ``side``."""
        named, opposed = (self.yes, self.no) if side else (self.no, self.yes)
        words = value.split(",")
        for position, word in enumerate(words):
            if word == ALL:
                named, opposed = frozenset([ALL]), frozenset()
                if NONE not in words[position:]:
                    break
            elif word == NONE:
                named = frozenset()
            else:
                name = canonicalize_name(word)
                named, opposed = named | {name}, opposed - {name}
        return Opposites(named, opposed) if side else Opposites(opposed, named)

    def side_of(self, name: str) -> bool | None:
        """None if neither option covers the project. Its name outranks ``:all:``."""
        for word in (name, ALL):
            if word in self.yes or word in self.no:
                return word in self.yes
        return None

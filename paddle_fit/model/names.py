"""The inputs by name, before they are read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from paddle_fit.model.options import Options


class InputNames(NamedTuple):
    """The inputs as the user gave them."""

    arguments: Sequence[str] = ()
    files: Sequence[str] = ()
    constraints: Sequence[str] = ()
    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    """These two are parts of a ``pyproject.toml``."""

    def with_editables(self, locations: Sequence[str]) -> InputNames:
        """They are kept, and recorded, as a requirements file has them."""
        return self._replace(arguments=[*self.arguments, *(f"-e {each}" for each in locations)])

    def as_words(self) -> list[str]:
        """For a command line."""
        words = [
            w
            for each in self.arguments
            for w in (each.split(" ", 1) if each[:3] == "-e " else [each])
        ]
        for flag, names in zip(("-r", "-c", "--extra", "--group"), self[1:]):
            words += [word for name in names for word in (flag, name)]
        return words


class Recipe(NamedTuple):
    names: InputNames
    options: Options

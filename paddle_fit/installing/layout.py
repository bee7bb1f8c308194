"""Which paths are an environment's own, and their names relative to it."""

from __future__ import annotations

import os
from collections.abc import Collection
from functools import cache
from pathlib import Path

from paddle_fit.files import at_any_length
from paddle_fit.machine.interpreter import Environment


def _within(path: str, folder: str) -> bool:
    path, folder = os.path.normcase(path), os.path.normcase(folder)
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _real_path(path: str) -> str:
    try:
        return os.path.realpath(path)
    except OSError:  # Windows may refuse one that is too long. Its parent is shorter.
        parent, name = os.path.split(path)
        if not name or os.path.islink(at_any_length(path)):
            raise
        return os.path.join(_real_path(parent), name)


class Layout:
    """Journals hold relative names, so that they still serve in a copy of the environment."""

    def __init__(self, environment: Environment) -> None:
        self._real = cache(_real_path)
        scheme = {
            key: os.path.abspath(environment.paths[key])
            for key in ("purelib", "platlib", "scripts", "data")
        }
        if self._real(scheme["platlib"]) == self._real(scheme["purelib"]):  # lib64 links to lib.
            scheme["platlib"] = scheme["purelib"]
        self.scheme = scheme
        self.root = Path(os.path.commonpath(list(scheme.values())))
        self.sites = list(dict.fromkeys(Path(scheme[key]) for key in ("platlib", "purelib")))
        self._folders = sorted(set(scheme.values()), key=len, reverse=True)
        self._folder_name = cache(self._name_of_folder)

    def _name_of_folder(self, folder: str) -> str | None:
        real = self._real(folder)
        # A link inside site-packages may lead to a checkout, even one below the prefix.
        linked = next((s for s in map(str, self.sites) if _within(folder, s)), None)
        if linked and real != os.path.normpath(
            os.path.join(self._real(linked), os.path.relpath(folder, linked))
        ):
            return None
        for own in self._folders:
            if _within(real, self._real(own)):
                return os.path.relpath(
                    os.path.join(own, os.path.relpath(real, self._real(own))), self.root
                )
        return None

    def name_of(self, path: str | Path) -> str | None:
        """None for a file that lies outside, or that is reached through a link to outside."""
        folder, name = os.path.split(os.path.normpath(path))
        inside = self._folder_name(folder)
        return None if inside is None else os.path.normpath(os.path.join(inside, name))

    def link_out(self, name: str, leaving: Collection[str]) -> Path | None:
        """The link through which writing this file would leave the environment."""
        if self.name_of(os.path.join(self.root, name)) is not None:
            return None
        links = [parent for parent in Path(name).parents if (self.root / parent).is_symlink()]
        return (
            None if set(map(str, links)) & set(leaving) else self.root / (links or [Path(name)])[0]
        )

    def is_scheme_folder(self, name: str) -> bool:
        return any(_within(own, os.path.join(self.root, name)) for own in self._folders)

"""A target's wheel tags and environment markers, with nothing taken from this interpreter."""

from __future__ import annotations

from functools import cache
from typing import Protocol

from paddle_fit.model.platform import Platform
from paddle_fit.model.target import Python, Target
from paddle_fit.model.versions import Dotted


class Tags:
    """Ranks wheel tags as pip does for that interpreter; lower is better."""

    def __init__(self, python: Python, platform: Platform, system: Dotted | None) -> None:
        from packaging import tags

        self.key = f"{python.abi} {python.version.short} {platform} {system}"
        version, cpython = python.version[:2], python.implementation == "cpython"
        # Ranked apart from the platforms, which spares building their product.
        interpreter = f"cp{version[0]}{version[1]}" if cpython else None
        ordered = [
            *(tags.cpython_tags(version, [python.abi], ["native"]) if cpython else ()),
            *tags.compatible_tags(version, interpreter, ["native"]),
        ]
        self._pairs = {str(tag): rank for rank, tag in enumerate(ordered)}
        self._platforms = {tag: rank for rank, tag in enumerate(platform.tags(system))}
        self._ranks: dict[str, tuple[int, int] | None] = {}

    def rank(self, tag: str) -> tuple[int, int] | None:
        """``tag`` may be a compressed set, like ``py2.py3-none-any``. None if none suits."""
        if tag not in self._ranks:
            pythons, abis, platforms = (part.split(".") for part in tag.lower().split("-"))
            self._ranks[tag] = min(
                (
                    (self._pairs[pair], self._platforms.get(platform, 0))
                    for platform in platforms
                    if platform == "any" or platform in self._platforms
                    for python in pythons
                    for abi in abis
                    if (pair := f"{python}-{abi}-{'any' if platform == 'any' else 'native'}")
                    in self._pairs
                ),
                default=None,
            )
        return self._ranks[tag]


tags_for = cache(Tags)
_ANY_GLIBC, _ANY_MACOS = Dotted("2.60"), Dotted("40.0")


def tags_of(target: Target) -> Tags:
    return tags_for(target.python, target.platform, target.system.version)


def widest_tags(target: Target) -> Tags:
    """Those of the same interpreter on the newest system of its kind."""
    newest = _ANY_MACOS if target.platform.is_mac else _ANY_GLIBC
    return tags_for(target.python, target.platform, newest)


class Interpreter(Protocol):
    @property
    def python(self) -> Python: ...

    @property
    def platform(self) -> Platform: ...


def markers(target: Interpreter) -> dict[str, str]:
    """PEP 508's environment."""
    python, system = target.python, target.platform.markers
    full_version = ".".join(map(str, (*python.version, 0)[:3]))
    if python.version.major == 2 and target.platform.is_linux:
        system["sys_platform"] = "linux2"
    return {
        **system,
        "platform_release": "0",
        "platform_version": "0",
        "python_version": str(python.version.short),
        "python_full_version": full_version,
        "implementation_name": python.implementation,
        "implementation_version": full_version,
        "platform_python_implementation": "CPython"
        if python.implementation == "cpython"
        else "PyPy",
    }

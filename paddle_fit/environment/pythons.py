"""The Pythons that this machine has, and making an environment with one or with conda-forge's."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from paddle_fit._util.processes import run
from paddle_fit._util.threads import in_parallel
from paddle_fit.environment.conda_forge import CondaForge
from paddle_fit.errors import BadInput, OperationFailed
from paddle_fit.machine.interpreter import probe_environment, python_in
from paddle_fit.messages import Message
from paddle_fit.messages.text import last_lines
from paddle_fit.model.platform import Platform
from paddle_fit.model.target import Python
from paddle_fit.model.timeline import release_days
from paddle_fit.model.versions import dotted

_OFTEN_LEFT_OUT = ("bz2", "ctypes", "lzma", "sqlite3", "ssl", "venv", "zlib")
"""A Python that was compiled by hand may lack these, and many packages import them."""
_LAST_PATCH = 99
OWN_PYTHON = "paddle-fit-python"


class BasePython(NamedTuple):
    python: Python
    executable: str | None
    """None if it has to come from conda-forge."""


def _executables() -> list[str]:
    from findpython.providers import ALL_PROVIDERS

    own = getattr(sys, "_base_executable", sys.executable)
    providers = filter(None, (kind.create() for kind in ALL_PROVIDERS.values()))
    found = (python for provider in providers for python in provider.find_pythons())
    paths = (own, *(str(python.executable) for python in found))
    # A shim's meaning depends on the folder, and its interpreter is listed anyway.
    real = (os.path.realpath(path) for path in paths if Path(path).parent.name != "shims")
    return list(dict.fromkeys(real))


def _if_usable(executable: str, platform: Platform, modules: Sequence[str]) -> BasePython | None:
    with suppress(BadInput):
        if run([executable, "-IBc", f"import {', '.join(modules)}"], 30).status == 0:
            found = probe_environment(executable, looks_inside=False)
            usual = Python.usual(found.python.version, platform)
            if (found.python, found.platform) == (usual, platform):
                return BasePython(found.python, executable)
    return None


def available(platform: Platform, imported: Collection[str] = ()) -> list[BasePython]:
    """Return one interpreter of each minor version: the machine's, or else conda-forge's."""
    modules = [*_OFTEN_LEFT_OUT, *{"tkinter"}.intersection(imported)]
    found = in_parallel(lambda path: _if_usable(path, platform, modules), _executables())
    here = {usable.python.version.short: usable for usable in reversed(found) if usable}
    return [
        here.get(dotted(str(version)))
        or BasePython(Python.usual(dotted(f"{version}.{_LAST_PATCH}"), platform), None)
        for version in release_days("python")
    ]


def make_environment(folder: Path, interpreter: BasePython, conda_forge: CondaForge) -> str:
    """Return the new environment's Python. One from conda-forge lives inside the folder."""
    base = interpreter.executable
    if base is None:
        prefix = folder / OWN_PYTHON
        conda_forge.provide(prefix, [f"python={interpreter.python.version.short}"])
        base = python_in(prefix)
    outcome = run([str(base), "-IBm", "venv", "--without-pip", str(folder)], 120)
    if outcome.status != 0 or not (python := python_in(folder)):
        said = last_lines(outcome.stderr or outcome.stdout, 2)
        raise OperationFailed(Message("run.no-venv", python=base, folder=folder, said=said))
    return python

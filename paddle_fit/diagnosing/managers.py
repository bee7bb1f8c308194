"""Environments that uv or Poetry keeps in step with a project, and would change back."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from paddle_fit.installing.inventory import Inventory


class Manager(NamedTuple):
    tool: str
    """As ``export --format`` names it."""
    folder: Path


def _installers(inventory: Inventory) -> Iterator[str]:
    for each in inventory.own:
        with suppress(OSError):
            yield (
                (each.info / "INSTALLER")
                .read_text("utf-8", "replace")
                .partition(" ")[0]
                .strip()
                .lower()
            )


def manager_of(inventory: Inventory) -> Manager | None:
    """A project with that tool's lock, whose environment this is."""
    prefix, here = Path(inventory.environment.prefix), Path.cwd()
    for folder in (prefix.parent, here, *here.parents):
        has_poetrys, has_uvs = ((folder / f"{tool}.lock").is_file() for tool in ("poetry", "uv"))
        if has_poetrys and "poetry" in _installers(inventory):
            return Manager("poetry", folder)
        own = folder / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
        if has_uvs and own.resolve() == prefix.resolve():
            return Manager("uv", folder)
        if has_poetrys and (folder / ".venv").resolve() == prefix.resolve():
            return Manager("poetry", folder)
    return None

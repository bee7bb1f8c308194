"""TOML files as tables, less whatever ``export`` has added to them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from paddle_fit.errors import BadInput
from paddle_fit.files import read_text
from paddle_fit.manifests.manifest import Table
from paddle_fit.manifests.marks import users_text
from paddle_fit.model.message import Message

PYPROJECT = "pyproject.toml"


def parse_toml(text: str, name: str) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as fault:
        raise BadInput(Message("inputs.invalid-toml", name=name, fault=str(fault))) from None


def users_document(text: str, name: str) -> Table:
    try:
        return Table(parse_toml(users_text(text, keep_numbers=True), name), name)
    except BadInput as error:
        parse_toml(text, name)
        raise BadInput(Message("manifest.among-exported", file=name, cause=error.cause)) from None


def document_at(path: Path) -> Table:
    """Empty if there is no such file."""
    text = read_text(path, Message("manifest.project-file")) if path.is_file() else ""
    return users_document(text, str(path))

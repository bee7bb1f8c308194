"""The requirements in a ``pyproject.toml``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from paddle_fit.errors import BadInput
from paddle_fit.model.message import Message
from paddle_fit.model.release import allows_python
from paddle_fit.text import one_line


def _table(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        found = document.get(key)
        document = found if isinstance(found, dict) else {}
    return document


def dependencies(document: dict[str, Any], shown: str) -> list[str]:
    project = _table(document, "project")
    listed = project.get("dependencies", []) if "project" in document else None
    if (
        not isinstance(listed, list)
        or not isinstance(document["project"], dict)
        or "dependencies" in str(project.get("dynamic")).replace("optional-dependencies", "")
        or (not listed and _table(document, "tool", "poetry", "dependencies"))
    ):
        raise BadInput(Message("inputs.no-static-dependencies", shown=shown))
    for entry in listed:
        if not isinstance(entry, str):
            raise BadInput(
                Message(
                    "inputs.dependency-not-a-string", shown=shown, entry=one_line(str(entry), 80)
                )
            )
    return listed


def caveats(
    document: dict[str, Any], shown: str, pythons: Callable[[], Iterable[str]]
) -> Iterator[Message]:
    """What the project says that its list of dependencies does not carry."""
    for key in ("sources", "index", "constraint-dependencies", "override-dependencies"):
        if key in _table(document, "tool", "uv"):
            yield Message("inputs.uv-setting", shown=shown, key=key)
    required = _table(document, "project").get("requires-python")
    for python in pythons() if isinstance(required, str) else ():
        if not allows_python(required, python):
            yield Message(
                "inputs.other-python", shown=shown, required=one_line(str(required)), python=python
            )

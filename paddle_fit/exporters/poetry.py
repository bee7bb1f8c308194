"""The answer as a dependency group, which ``poetry install`` resolves with the project's own."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tomlkit

from paddle_fit.exporters.pins import ExportedPins, Pin, Scope, marker_for
from paddle_fit.exporters.toml_editing import Editor, ensure_a_project
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.inputs import canonical
from paddle_fit.model.urls import host_of, is_remote
from paddle_fit.model.versions import dotted

_POETRY = ("tool", "poetry")
_GROUP = (*_POETRY, "group", "paddle-fit", "dependencies")
_SOURCE_KEYS = {"git", "path", "url", "file", "source"}


def has_poetry_export(text: str) -> bool:
    return bool(Editor(text, is_preparing=True).find(*_GROUP))


def _dependency_entry(
    pin: Pin, extra: str, scopes: list[Scope], answer: ExportedPins, folder: Path
) -> dict[str, Any]:
    marker = marker_for(scopes)
    if extra:
        conflicts = (names for names in answer.conflicting_extras if extra in names)
        for name in dict.fromkeys(name for names in conflicts for name in names):
            operator = "==" if name == extra else "!="
            marker += f" and extra {operator} '{name}'"
    return {
        **(pin.location(folder) if pin.url else {"version": pin.version}),
        **({"extras": list(pin.extras)} if pin.extras else {}),
        **({"develop": True} if pin.editable else {}),
        "markers": marker,  # Poetry solves for every system, and the pin is for these.
    }


def _dependency_tables(editor: Editor) -> list[Any]:
    poetry = editor.find(*_POETRY)
    groups = (group.get("dependencies", {}) for group in poetry.get("group", {}).values())
    return [poetry.get("dependencies", {}), poetry.get("dev-dependencies", {}), *groups]


def _has_source(value: Any) -> bool:
    choices = value if isinstance(value, list) else [value]
    return any(isinstance(choice, dict) and _SOURCE_KEYS & choice.keys() for choice in choices)


def _add_sources(editor: Editor, answer: ExportedPins) -> None:
    lines = [
        (option, url)
        for option, url in answer.index_lines()
        if option.endswith("index-url") and is_remote(url)
    ]
    if not lines or "source" in editor.find(*_POETRY):
        return
    # A project with a source of its own uses PyPI only if that is listed too.
    sources = [] if "--index-url" in dict(lines) else [{"name": "PyPI"}]
    for number, (_, url) in enumerate(lines, 1):
        host = host_of(url)
        source = {"name": f"{host}-{number}", "url": url}
        sources.append({"name": "PyPI"} if host == "pypi.org" else source)
    editor.set_default((*_POETRY, "source"), tomlkit.item(sources))


def _limit_python(editor: Editor, answer: ExportedPins) -> None:
    """Give Poetry a range, or it would lock for every Python that the project allows."""
    versions = sorted(dotted(scope.python) for scope in answer.scopes)
    limit = f"{versions[-1].major}.{versions[-1][1] + 1}"
    required = editor.find("project").get("requires-python")
    span = ",".join(filter(None, (required, f">={versions[0]},<{limit}")))
    editor.set((*_POETRY, "dependencies", "python"), span)


def write_poetry(editor: Editor, answer: ExportedPins, folder: Path) -> None:
    answer.require_no_overrides("Poetry")
    if not (editor.find(*_POETRY) or editor.find("project")):
        ensure_a_project(editor, folder.resolve().name)
        editor.set_default((*_POETRY, "package-mode"), value=False)
    replaced = answer.replaced_packages
    tables = _dependency_tables(editor)
    sourced = {name for name, has_url in editor.declared().items() if has_url}
    sourced |= {canonical(key) for table in tables for key in table if _has_source(table[key])}
    main = editor.find(*_POETRY, "dependencies")
    editor.drop_paddle()
    for table in tables:
        editor.drop_keys(table, replaced)
    for names in editor.find(*_POETRY, "extras").values():
        editor.drop_items(names, PROJECTS)
    if "python" not in main and "project" in editor.document:
        _limit_python(editor, answer)
    choices: dict[str, list[dict[str, Any]]] = {}
    for pin, extra, scopes in answer.by_extra():
        if not (pin.url and pin.name in sourced - replaced):
            choices.setdefault(pin.name, []).append(
                _dependency_entry(pin, extra, scopes, answer, folder)
            )
    for name, entries in choices.items():
        editor.set((*_GROUP, name), entries if len(entries) > 1 else entries[0])
    _add_extras(editor, answer)
    _add_sources(editor, answer)


def _add_extras(editor: Editor, answer: ExportedPins) -> None:
    is_standard = "project" in editor.document and "extras" not in editor.find(*_POETRY)
    where = ("project", "optional-dependencies") if is_standard else (*_POETRY, "extras")
    for extra in answer.extras:
        if extra not in editor.find(*where):
            editor.set((*where, extra), [])

"""A ``pyproject.toml`` or a script's inline metadata (PEP 723), with every tool's tables."""

from __future__ import annotations

import re
from pathlib import Path

from packaging.requirements import Requirement

from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.model.dependency import applies
from paddle_fit.model.inputs import canonical
from paddle_fit.model.release import Metadata
from paddle_fit.project.manifest import (
    PYPROJECT,
    Entry,
    Manifest,
    Selection,
    Table,
    check_requires_python,
    document_at,
    parse_toml,
    users_document,
)
from paddle_fit.project.poetry import Poetry
from paddle_fit.project.standard import DeclaredRequirement, StandardTables
from paddle_fit.project.uv import UvSources, add_settings, check_selection, settings_of

_SCRIPT_BLOCK = r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n)*)# ///[ \t]*$"
_UNREAD_SOURCES = (("pdm", "source"), ("pdm", "resolution"), ("rye", "sources"), ("pixi",))


def has_dependencies(document: Table) -> bool:
    return bool({"project", "dependency-groups"} & document.values.keys()) or bool(
        document.table("tool", "poetry").values
    )


def has_poetry_dependencies(document: Table) -> bool:
    return bool(document.table("tool", "poetry", "dependencies").values.keys() - {"python"})


def read_project(text: str, shown: str, folder: Path, selection: Selection) -> Manifest:
    document = users_document(text, shown)
    manifest = Manifest(folder)
    if not has_dependencies(document):
        raise BadInput(Message("manifest.no-dependencies", file=shown))
    for *tables, key in _UNREAD_SOURCES:
        if key in (table := document.table("tool", *tables)).values:
            raise table.refusal(key)
    project = StandardTables(document, folder)
    standard = document.table("project")
    check_requires_python(standard, selection)
    check_selection(document.table("tool", "uv"), selection)
    manifest.extras = set(project.extras)
    manifest.groups = project.groups
    uses_poetry = has_poetry_dependencies(document) and not standard.strings("dependencies")
    declared = project.declared(selection, [] if uses_poetry else project.dependencies())
    sources = UvSources(document, folder, selection, manifest)
    # In a workspace, uv takes its settings from the root alone.
    root = sources.root or folder
    is_root = root.resolve() == folder.resolve()
    settings = settings_of(document if is_root else document_at(root / PYPROJECT), root)
    add_settings(settings, manifest, root)
    manifest.requirements += sources.applied_to(declared)
    manifest.overrides = list(
        sources.applied_to(DeclaredRequirement(entry.text) for entry in manifest.overrides)
    )
    Poetry(document, selection, manifest).add_all(has_standard_dependencies=not uses_poetry)
    return manifest


def needs_a_build(file: Path) -> bool:
    """Return whether only the project's build backend can tell its requirements."""
    if file.name != PYPROJECT:
        return file.name in ("setup.py", "setup.cfg")
    document = document_at(file)
    if not has_dependencies(document):
        return any(file.with_name(name).exists() for name in ("setup.py", "setup.cfg"))
    by_poetry = document.table("tool", "poetry", "dependencies").values
    by_setuptools = "dependencies" in document.table("tool", "setuptools", "dynamic").values
    is_dynamic = "dependencies" in document.table("project").strings("dynamic")
    return is_dynamic and not (by_poetry or by_setuptools)


def read_built(metadata: Metadata, shown: str, folder: Path, selection: Selection) -> Manifest:
    """Read a project's requirements from the metadata that its backend has made."""
    check_requires_python(
        Table({"requires-python": metadata.requires_python or ""}, shown), selection
    )
    manifest = Manifest(folder, extras=set(map(canonical, metadata.extras)))
    extras = set(selection.extras)
    for text in metadata.requires:
        line = Requirement(text)
        if line.marker and re.search(r"\bextra\b", str(line.marker)):
            if not applies(line, selection.markers, extras):
                continue
            line.marker = None
        if canonical(line.name) != canonical(metadata.name):
            manifest.requirements.append(Entry(str(line)))
        elif more := set(map(canonical, line.extras)) - extras:  # One extra includes another.
            wider = selection._replace(extras=selection.extras | more)
            return read_built(metadata, shown, folder, wider)
    return manifest


def read_script(text: str, shown: str, folder: Path, selection: Selection) -> Manifest:
    blocks = re.findall(_SCRIPT_BLOCK, text)
    if len(blocks) != 1:
        raise BadInput(Message("manifest.no-block", file=shown))
    document = Table(parse_toml(re.sub(r"(?m)^# ?", "", blocks[0]), shown), shown)
    manifest = Manifest(folder)
    check_requires_python(document, selection)
    add_settings(document.table("tool", "uv"), manifest, folder)
    declared = map(DeclaredRequirement, document.strings("dependencies"))
    manifest.requirements += UvSources(document, folder, selection, manifest).applied_to(declared)
    return manifest

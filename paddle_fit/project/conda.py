"""An ``environment.yml``: its Python, its pip lines, and the versions that conda will install."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.messages.text import one_line
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.urls import as_url
from paddle_fit.project.manifest import (
    Entry,
    Manifest,
    Selection,
    Table,
    check_python,
    text_before_export,
)

ENVIRONMENT_FILES = ("environment.yml", "environment.yaml")
_SPEC = r"(?:.*::)?([\w.-]+) *((?:[=<>!~,|]* *[\w.*+!]+(?= *[,|]) *)*[=<>!~,| ]*[\w.*+!]*)"
_SELECTORS = {
    "sel(linux)": ("linux",),
    "sel(win)": ("win32",),
    "sel(osx)": ("darwin",),
    "sel(unix)": ("linux", "darwin"),
}


def is_environment_file(name: str) -> bool:
    return name.lower().endswith((".yml", ".yaml"))


def parse_yaml(text: str, shown: str) -> Table:
    """Parse the file with every value as text, so that 3.10 does not become 3.1."""
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as fault:
        cause = one_line(" ".join(str(fault).split()), 200)
        raise BadInput(Message("manifest.invalid-yaml", file=shown, cause=cause)) from None
    if not (isinstance(document, dict) and isinstance(document.get("dependencies"), list)):
        raise BadInput(Message("manifest.no-conda-dependencies", file=shown))
    return Table(document, shown)


def _pip_clause(text: str) -> str:
    if fuzzy := re.fullmatch(r"=?(\w[\w.+!]*?)(\.?\*)?", text):
        return f"=={fuzzy[1]}" if "post" in fuzzy[1] else f"=={fuzzy[1]}.*"
    return "" if text in ("*", "=*") else re.sub(r"^([<>].*?)\.?\*$", r"\1", text)


def split_spec(spec: str) -> tuple[str, str]:
    """Return the name, and the version in pip's syntax: conda's ``=1.2`` is ``==1.2.*``."""
    found = re.match(_SPEC, spec.strip())
    if not found:
        return spec, ""
    in_brackets = re.search(r"""[\[,] *version *= *(?:(["'])(.*?)\1|([^\],]*))""", spec)
    version = (in_brackets[2] or in_brackets[3] or "") if in_brackets else found[2]
    clauses = re.sub(r"[^,|]+", lambda clause: _pip_clause(clause[0]), version.replace(" ", ""))
    return found[1].lower(), clauses


def pinned_python(text: str, shown: str) -> str | None:
    """Return the file's Python, if it names one minor version."""
    specs = parse_yaml(text_before_export(text), shown).values["dependencies"]
    versions = dict(split_spec(spec) for spec in specs if isinstance(spec, str))
    found = re.fullmatch(r"==(\d\.\d+(\.\d+)?)(\.\*)?", versions.get("python", ""))
    return found[1] if found else None


def _dependencies(document: Table, selection: Selection) -> Iterator[str | list[str]]:
    """Yield the conda specs that apply to the target, and the list of pip lines."""
    for entry in document.values["dependencies"]:
        pairs = entry.items() if isinstance(entry, dict) else [("", entry)]
        for key, value in pairs:
            if key == "pip":
                yield Table({"pip": value or []}, document.file, "dependencies").strings("pip")
            elif not isinstance(value, str) or (key and key not in _SELECTORS):
                raise document.refusal(f"dependencies.{key}".rstrip("."))
            elif not key or selection.markers["sys_platform"] in _SELECTORS[key]:
                yield value


def _with_absolute_path(line: str, folder: Path) -> str:
    """Resolve a relative path against the file's folder, where conda runs pip."""
    found = re.fullmatch(r"(-e +|--editable +|)(\.[^\s;\[]*)(.*)", line)
    return found[1] + as_url(os.path.join(folder, found[2])) + found[3] if found else line


def read_environment(text: str, shown: str, folder: Path, selection: Selection) -> Manifest:
    document = parse_yaml(text_before_export(text, keep_numbers=True), shown)
    manifest = Manifest(folder)
    left_to_conda = []
    for entry in _dependencies(document, selection):
        if isinstance(entry, list):
            manifest.lines += (_with_absolute_path(line, folder) for line in entry)
            continue
        name, version = split_spec(entry)
        if name == "python":
            table = Table({"python": version}, shown, "dependencies")
            check_python(table, "python", partial(_allows, version), selection)
        elif "|" in version:
            raise document.refusal(f"dependencies.{name}")
        elif name in PROJECTS:
            manifest.requirements.append(Entry(name + version))
        elif name != "pip":
            left_to_conda.append(one_line(name, 40))
            manifest.constraints += _as_constraint(name, version)
    if left_to_conda:
        names = left_to_conda[:5]
        count = len(left_to_conda)
        manifest.warnings.append(
            Message("manifest.left-to-conda", file=shown, names=names, count=count)
        )
    return manifest


def _allows(choices: str, python: str) -> bool:
    return any(SpecifierSet(choice).contains(python) for choice in choices.split("|"))


def _as_constraint(name: str, version: str) -> list[Entry]:
    """Return a constraint that makes pip keep conda's copy, if pip can parse the spec."""
    try:
        is_usable = bool(SpecifierSet(version)) and name[0].isalnum() and name[-1].isalnum()
    except InvalidSpecifier:
        return []
    return [Entry(name + version)] if is_usable else []

"""A ``Pipfile``, as Pipenv reads it. Its ``[dev-packages]`` are the group ``dev``."""

from __future__ import annotations

from pathlib import Path

from packaging.markers import default_environment

from paddle_fit.messages import Message
from paddle_fit.messages.credentials import expand_variables
from paddle_fit.model.inputs import Index, canonical
from paddle_fit.model.urls import as_url, host_of
from paddle_fit.project.manifest import Entry, Manifest, Selection, Table, parse_toml

_KEYS = "version extras markers index editable path file git ref subdirectory"
_NOT_PACKAGES = {"source", "requires", "pipenv", "scripts", "packages"}


def _requirement(name: str, entry: Table, folder: Path) -> Entry:
    marker_keys = sorted(entry.values.keys() & default_environment().keys())
    entry.refuse_others([*_KEYS.split(), *marker_keys])
    source = entry.get("version", "*").strip().removeprefix("*")
    if repository := entry.get("git", "").removeprefix("git+"):
        source = f" @ git+{repository}" + (f"@{ref}" if (ref := entry.get("ref", "")) else "")
    elif place := entry.get("path", "") or entry.get("file", ""):
        source = f" @ {place if '://' in place else as_url(str(folder / place))}"
    source += f"#subdirectory={inner}" if (inner := entry.get("subdirectory", "")) else ""
    markers = [entry.get("markers", ""), *(f"{key} {entry.get(key, '')}" for key in marker_keys)]
    marker = " and ".join(f"({clause})" for clause in markers if clause)
    extras = f"[{','.join(entry.strings('extras'))}]" if "extras" in entry.values else ""
    text = name + extras + source + (f" ; {marker}" if marker else "")
    return Entry(text, entry.get("editable", default=False))


def read_pipfile(text: str, shown: str, folder: Path, selection: Selection) -> Manifest:
    document = Table(parse_toml(text, shown), shown)
    manifest = Manifest(folder)
    sources = document.tables("source")
    urls = {source.get("name", ""): expand_variables(source.get("url", "")) for source in sources}
    main = next(iter(urls), "")
    # PyPI is not named, so that a mirror of it still serves.
    if urls and host_of(urls[main]) not in ("pypi.org", "pypi.python.org"):
        manifest.options.append(("--index-url", urls[main]))
    for source in sources:
        if not source.get("verify_ssl", default=True):
            manifest.options.append(("--trusted-host", host_of(source.get("url", ""))))
    if document.table("pipenv").get("allow_prereleases", default=False):
        manifest.options.append(("--pre", ""))
    groups = {canonical(key.removesuffix("-packages")): key for key in document.values}
    manifest.groups = {group for group, key in groups.items() if key not in _NOT_PACKAGES}
    for key in ("packages", *map(groups.__getitem__, sorted(selection.groups & manifest.groups))):
        packages = document.table(key)
        for name, value in packages.values.items():
            values = {"version": value} if isinstance(value, str) else packages.get(name, {})
            entry = Table(values, shown, packages.name(name))
            manifest.requirements.append(_requirement(name, entry, folder))
            if (index := entry.get("index", "")) not in ("", *urls):
                raise entry.fault("index", Message("manifest.an-index"))
            if index not in ("", main):
                manifest.pin_to(canonical(name), Index(urls[index]))
    return manifest

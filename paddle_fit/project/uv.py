"""``[tool.uv]`` and ``uv.toml``: indexes, sources, workspaces and limits."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone
from functools import cached_property
from glob import escape, glob
from pathlib import Path

from packaging.requirements import Requirement

from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import expand_variables
from paddle_fit.model.inputs import Index, Routes, canonical
from paddle_fit.model.urls import as_url, host_of
from paddle_fit.net.pipconfig import parse_cutoff
from paddle_fit.project.manifest import (
    PYPROJECT,
    Entry,
    Manifest,
    Selection,
    Table,
    check_requires_python,
    document_at,
    requirement_in,
    with_credentials,
)
from paddle_fit.project.standard import DeclaredRequirement, StandardTables


def conflicts_in(uv: Table) -> Iterator[list[tuple[str, str]]]:
    """Yield the lists of extras and groups that exclude one another, as ``("extra", "gpu")``."""
    for listed in uv.get("conflicts", list[object]()):
        yield [
            (kind, canonical(part.get(kind, "")))
            for part in uv._replace(values={"conflicts": listed}).tables("conflicts")
            for kind in ("extra", "group")
            if kind in part.values and "package" not in part.values
        ]


def check_selection(uv: Table, selection: Selection) -> None:
    """Refuse extras, groups or a target that the project's settings exclude."""
    chosen = {"extra": selection.extras, "group": selection.groups}
    for parts in conflicts_in(uv):
        names = [name for kind, name in parts if name in chosen[kind]]
        if len(names) > 1:
            raise BadInput(Message("manifest.conflicting-parts", file=uv.file, names=names))
    groups = uv.table("dependency-groups")
    for key in groups.values:
        if canonical(key) in selection.groups:
            check_requires_python(groups.table(key), selection)
    value = uv.values.get("environments")
    markers = [value] if isinstance(value, str) else uv.strings("environments")
    with uv.parsing("environments"):
        is_left_out = bool(markers) and not any(map(selection.meets, markers))
    if is_left_out:
        system = selection.markers["sys_platform"]
        python = selection.markers["python_version"]
        raise BadInput(
            Message("manifest.other-environments", file=uv.file, system=system, python=python)
        )


_READ_HERE = (
    "index index-url extra-index-url find-links no-index index-strategy allow-insecure-host "
    "prerelease exclude-newer no-build no-build-package no-binary no-binary-package "
    "constraint-dependencies override-dependencies exclude-dependencies"
)
_READ_WITH_THE_DEPENDENCIES = (
    "sources no-sources no-sources-package workspace dev-dependencies conflicts "
    "dependency-groups environments"
)
_IRRELEVANT = (
    "add-bounds audit build-backend cache-dir cache-keys check-url compile-bytecode "
    "concurrent-builds concurrent-downloads concurrent-installs default-groups "
    "fork-strategy keyring-provider link-mode managed native-tls no-cache offline "
    "package preview preview-features publish-url pypy-install-mirror python-downloads "
    "python-downloads-json-url python-install-mirror python-preference reinstall "
    "reinstall-package required-environments required-version system-certs trusted-publishing "
    "upgrade upgrade-package"
)
_REFUSED = ("dependency-metadata", "exclude-newer-package", "prerelease-package")
_INDEX_KEYS = (
    "name url explicit default format authenticate publish-url cache-control hash-algorithm "
    "ignore-error-codes"
)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}


def settings_of(document: Table, folder: Path) -> Table:
    """Return uv's settings. A ``uv.toml`` replaces the table, but for the project's own keys."""
    own = document.table("tool", "uv")
    beside = folder / "uv.toml"
    if not beside.is_file():
        return own
    kept = {
        key: value
        for key, value in own.values.items()
        if key.endswith(("-dependencies", "sources", "workspace")) or key == "index"
    }
    other = document_at(beside)
    indexes = [*other.get("index", list[object]()), *own.get("index", list[object]())]
    return other._replace(values={**kept, **other.values, "index": indexes})


def _url_of(location: str, folder: Path) -> str:
    location = expand_variables(location)
    return location if "://" in location else as_url(str(folder / os.path.expanduser(location)))


def _index_of(entry: Table, folder: Path) -> Index:
    entry.refuse_others(_INDEX_KEYS.split())
    if not entry.get("url", ""):
        raise entry.fault("url", Message("manifest.an-address"))
    url = with_credentials(_url_of(entry.get("url", ""), folder), "UV_INDEX", entry.get("name", ""))
    return Index(url, entry.get("format", "") == "flat")


def _add_indexes(settings: Table, manifest: Manifest, folder: Path) -> None:
    strategy = settings.get("index-strategy", "first-index")
    if strategy not in ("first-index", "unsafe-best-match"):
        raise settings.refusal("index-strategy")
    entries = [entry for entry in settings.tables("index") if not entry.get("explicit", False)]
    defaults = (_index_of(entry, folder) for entry in entries if entry.get("default", False))
    default = next(defaults, None)
    if not default and (url := settings.get("index-url", "")):
        default = Index(_url_of(url, folder))
    others = [_index_of(entry, folder) for entry in entries if not entry.get("default", False)]
    others += [Index(_url_of(url, folder)) for url in settings.strings("extra-index-url")]
    if default and not default.is_flat:
        manifest.options.append(("--index-url", default.url))
    elif default:
        manifest.options += [("--no-index", ""), ("--find-links", default.url)]
    elif any(entry.get("default", False) for entry in settings.tables("index")):
        manifest.options.append(("--no-index", ""))
    if strategy == "unsafe-best-match":
        for index in others:
            option = "--find-links" if index.is_flat else "--extra-index-url"
            manifest.options.append((option, index.url))
        return
    # If PyPI is listed, it becomes the main index, and those after it are only fallbacks.
    hosts = [host_of(index.url) for index in others]
    fallbacks: list[Index] = []
    if "pypi.org" in hosts:
        position = hosts.index("pypi.org")
        manifest.options.append(("--index-url", others[position].url))
        fallbacks = others[position + 1 :] + ([default] if default else [])
        others = others[:position]
    manifest.routes = manifest.routes.joined(Routes((), tuple(others), tuple(fallbacks)))


def _cutoff(settings: Table) -> str:
    """Return ``exclude-newer`` in pip's syntax. A date without a time means that day's end."""
    text = str(settings.values["exclude-newer"]).strip()
    span = re.fullmatch(rf"(\d{{1,6}}) *({'|'.join(_SECONDS)})s?", text)
    with settings.parsing("exclude-newer"):
        if span:
            moment = datetime.now(timezone.utc) - timedelta(0, int(span[1]) * _SECONDS[span[2]])
        else:
            is_date = re.fullmatch(r"[\d-]{10}", text)
            moment = parse_cutoff(text) + timedelta(days=1 if is_date else 0)
    return moment.isoformat()


def _options(settings: Table, folder: Path) -> Iterator[tuple[str, str]]:
    yield from (("--find-links", _url_of(link, folder)) for link in settings.strings("find-links"))
    for host in settings.strings("allow-insecure-host"):
        yield "--trusted-host", host.rpartition("://")[2].rstrip("/")
    if settings.get("no-index", False):
        yield "--no-index", ""
    for key, option in (("no-build", "--only-binary"), ("no-binary", "--no-binary")):
        if settings.get(key, False):
            yield option, ":all:"
        yield from ((option, name) for name in settings.strings(f"{key}-package"))
    mode = settings.get("prerelease", "if-necessary")
    if mode in ("allow", "disallow"):
        yield "--all-releases" if mode == "allow" else "--only-final", ":all:"
    elif not mode.startswith("if-necessary"):
        raise settings.refusal("prerelease")
    if settings.values.get("exclude-newer"):
        yield "--uploaded-prior-to", _cutoff(settings)


def add_settings(settings: Table, manifest: Manifest, folder: Path) -> None:
    for key in filter(settings.values.get, _REFUSED):
        raise settings.refusal(key)
    if settings.get("resolution", "highest") != "highest":
        raise settings.refusal("resolution")
    _add_indexes(settings, manifest, folder)
    manifest.options += _options(settings, folder)
    manifest.constraints += map(Entry, settings.strings("constraint-dependencies"))
    manifest.overrides += map(Entry, settings.strings("override-dependencies"))
    # An override that never applies drops the package.
    for name in settings.strings("exclude-dependencies"):
        manifest.overrides.append(Entry(f"{name} ; sys_platform == 'never'"))
    known = f"{_READ_HERE} {_READ_WITH_THE_DEPENDENCIES} {_IRRELEVANT} resolution".split()
    if others := sorted(map(settings.name, settings.values.keys() - {*known, *_REFUSED})):
        manifest.warnings.append(Message("manifest.not-used", file=settings.file, keys=others))


_KINDS = ("git", "url", "path", "workspace", "index")
_OTHER_SOURCE_KEYS = "rev tag branch subdirectory editable package marker extra group"


def _members(root: Path) -> list[Path]:
    table = document_at(root / PYPROJECT).table("tool", "uv", "workspace")

    def folders(key: str) -> set[Path]:
        patterns = (os.path.join(escape(str(root)), pattern) for pattern in table.strings(key))
        return {Path(os.path.abspath(path)) for pattern in patterns for path in glob(pattern)}

    return [root, *sorted(folders("members") - folders("exclude"))] if table.values else []


def workspace_of(folder: Path) -> Path | None:
    """Return the root of the workspace that the project is a member of."""
    folder = Path(os.path.abspath(folder))
    for root in (folder, *folder.parents):
        if members := _members(root):
            return root if folder in members else None
    return None


def _address(source: Table) -> str:
    """Return the URL of a ``url`` or ``git`` source, as pip writes it."""
    address = source.get("url", "")
    if "git" in source.values:
        address = "git+" + source.get("git", "").removeprefix("git+")
        revision = source.get("rev", "") or source.get("tag", "") or source.get("branch", "")
        address += f"@{revision}" if revision else ""
    subdirectory = source.get("subdirectory", "")
    return f"{address}#subdirectory={subdirectory}" if subdirectory else address


class UvSources:
    """The ``[tool.uv.sources]`` of a project, with those of its workspace's root as fallback."""

    def __init__(
        self, document: Table, folder: Path, selection: Selection, manifest: Manifest
    ) -> None:
        self._document = document
        self._folder = Path(os.path.abspath(folder))
        self._selection = selection
        self._manifest = manifest

    @cached_property
    def root(self) -> Path | None:
        return workspace_of(self._folder)

    @cached_property
    def _settings(self) -> list[tuple[Table, Path]]:
        own = [(settings_of(self._document, self._folder), self._folder)]
        if not self.root or self.root == self._folder:
            return own
        return [*own, (settings_of(document_at(self.root / PYPROJECT), self.root), self.root)]

    def _source_for(self, name: str, declared: DeclaredRequirement) -> tuple[Table, Path] | None:
        for settings, folder in self._settings:
            unsourced = map(canonical, settings.strings("no-sources-package"))
            if settings.get("no-sources", False) or name in unsourced:
                return None
            table = settings.table("sources")
            if key := next((key for key in table.values if canonical(key) == name), None):
                for source in table.tables(key):
                    if self._applies(source, declared):
                        return source, folder
                return None
        return None

    def _applies(self, source: Table, declared: DeclaredRequirement) -> bool:
        source.refuse_others((*_KINDS, *_OTHER_SOURCE_KEYS.split()))
        for key, part in (("extra", declared.extra), ("group", declared.group)):
            if key in source.values and canonical(source.get(key, "")) != part:
                return False
        with source.parsing("marker"):
            return self._selection.meets(source.get("marker", ""))

    def _pin_to_index(self, name: str, source: Table) -> None:
        for settings, folder in self._settings:
            for entry in settings.tables("index"):
                if entry.get("name", "") == source.get("index", ""):
                    return self._manifest.pin_to(name, _index_of(entry, folder))
        raise source.fault("index", Message("manifest.an-index"))

    def _member(self, name: str, source: Table, folder: Path) -> Path:
        other = source.values["workspace"]
        root = Path(os.path.abspath(folder / other)) if isinstance(other, str) else self.root
        members = _members(root) if root and other else []
        for member in members:
            if StandardTables(document_at(member / PYPROJECT), member).name == name:
                return member
        raise BadInput(Message("manifest.no-member", file=source.file, name=name))

    def applied_to(self, requirements: Iterable[DeclaredRequirement]) -> Iterator[Entry]:
        """Yield the requirements, with the URL or path that a source gives them."""
        for declared in requirements:
            requirement = requirement_in(declared.text)
            found = None
            if requirement and self._selection.meets(str(requirement.marker or "")):
                found = self._source_for(canonical(requirement.name), declared)
            if requirement and found:
                yield from self._from_source(requirement, *found)
            else:
                yield Entry(declared.text)

    def _from_source(
        self, requirement: Requirement, source: Table, folder: Path
    ) -> Iterator[Entry]:
        name = canonical(requirement.name)
        kinds = [key for key in _KINDS if key in source.values]
        if len(kinds) != 1:
            raise BadInput(
                Message("manifest.one-source", file=source.file, key=source.path, kinds=_KINDS)
            )
        if kinds == ["index"]:
            self._pin_to_index(name, source)
            yield Entry(str(requirement))
            return
        head = name + (f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else "")
        if kinds[0] in ("git", "url"):
            yield Entry(f"{head} @ {_address(source)}")
            return
        is_member = kinds == ["workspace"]
        path = self._member(name, source, folder) if is_member else folder / source.get("path", "")
        if not path.exists():
            raise source.fault("path", Message("manifest.a-path"))
        inner = document_at(path / PYPROJECT)
        is_package = source.get("package", inner.table("tool", "uv").get("package", True))
        if is_package:
            yield Entry(f"{head} @ {as_url(str(path))}", source.get("editable", is_member))
        selection = self._selection.with_only(requirement.extras)
        yield from local_requirements(path, selection, self._manifest, only_sourced=is_package)


def local_requirements(
    folder: Path, selection: Selection, manifest: Manifest, *, only_sourced: bool = True
) -> list[Entry]:
    """Return what a required local project needs. Its built metadata has all but the sources."""
    key = (os.path.realpath(folder), selection.extras)
    document = document_at(folder / PYPROJECT)
    if key in manifest.local_projects or not document.values:
        return []
    manifest.local_projects.add(key)
    project = StandardTables(document, folder)
    is_built = only_sourced and project.is_dynamic("dependencies")
    declared = list(project.declared(selection, [] if is_built else project.dependencies()))
    sources = UvSources(document, folder, selection, manifest)
    if is_built:  # Only its build knows which it needs, so all become constraints.
        names = document.table("tool", "uv", "sources").values
        manifest.constraints += sources.applied_to(map(DeclaredRequirement, names))
    plain = {line.text for line in declared} if only_sourced else ()
    return [entry for entry in sources.applied_to(declared) if entry.text not in plain]

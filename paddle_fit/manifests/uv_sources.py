"""``[tool.uv.sources]``: where a dependency comes from, if not from the usual index."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement

from paddle_fit.errors import BadInput
from paddle_fit.manifests.documents import PYPROJECT, document_at
from paddle_fit.manifests.manifest import Entry, Manifest, Table, Wanted, requirement_in
from paddle_fit.manifests.standard import Declared, Project
from paddle_fit.manifests.uv_settings import index_of, settings_of
from paddle_fit.model.inputs import canonical
from paddle_fit.model.message import Message
from paddle_fit.model.urls import as_url

_KINDS = ("git", "url", "path", "workspace", "index")
_DETAILS = (
    "rev",
    "tag",
    "branch",
    "subdirectory",
    "editable",
    "package",
    "marker",
    "extra",
    "group",
)


def _members(root: Path) -> list[Path]:
    table = document_at(root / PYPROJECT).table("tool", "uv", "workspace")

    def folders(key: str) -> set[Path]:
        from glob import escape, glob

        patterns = (os.path.join(escape(str(root)), each) for each in table.strings(key))
        return {Path(os.path.abspath(path)) for each in patterns for path in glob(each)}

    return [root, *sorted(folders("members") - folders("exclude"))] if table.values else []


def workspace_of(folder: Path) -> Path | None:
    """The root of the workspace that the project is a member of."""
    folder = Path(os.path.abspath(folder))
    for each in (folder, *folder.parents):
        if members := _members(each):
            return each if folder in members else None
    return None


class Sources:
    """Of one project, with those of its workspace's root behind its own."""

    def __init__(
        self, document: Table, folder: Path, wanted: Wanted, manifest: Manifest, seen: set[object]
    ) -> None:
        self._document, self._folder = document, Path(os.path.abspath(folder))
        self._wanted, self._manifest, self._seen = wanted, manifest, seen

    @cached_property
    def root(self) -> Path | None:
        return workspace_of(self._folder)

    @cached_property
    def _settings(self) -> list[tuple[Table, Path]]:
        own = [(settings_of(self._document, self._folder), self._folder)]
        if not self.root or self.root == self._folder:
            return own
        return [*own, (settings_of(document_at(self.root / PYPROJECT), self.root), self.root)]

    def _source_for(self, name: str, declared: Declared) -> tuple[Table, Path] | None:
        for settings, folder in self._settings:
            unsourced = map(canonical, settings.strings("no-sources-package"))
            if settings.get("no-sources", False) or name in unsourced:
                return None
            table = settings.table("sources")
            if key := next((key for key in table.values if canonical(key) == name), None):
                fitting = (each for each in table.tables(key) if self._applies(each, declared))
                return next(((source, folder) for source in fitting), None)
        return None

    def _applies(self, source: Table, declared: Declared) -> bool:
        source.refuse_others((*_KINDS, *_DETAILS))
        for key, part in (("extra", declared.extra), ("group", declared.group)):
            if key in source.values and canonical(source.get(key, "")) != part:
                return False
        with source.parsing("marker"):
            return self._wanted.meets(source.get("marker", ""))

    def _pin_to_index(self, name: str, source: Table) -> None:
        for settings, folder in self._settings:
            for entry in settings.tables("index"):
                if entry.get("name", "") == source.get("index", ""):
                    return self._manifest.pin_to(name, index_of(entry, folder))
        raise source.fault("index", Message("manifest.an-index"))

    def _member(self, name: str, source: Table, folder: Path) -> Path:
        other = source.values["workspace"]
        root = Path(os.path.abspath(folder / other)) if isinstance(other, str) else self.root
        for member in _members(root) if root and other else ():
            if Project(document_at(member / PYPROJECT), member).name == name:
                return member
        raise BadInput(Message("manifest.no-member", file=source.file, name=name))

    def _address(self, source: Table) -> str:
        below = source.get("subdirectory", "")
        fragment = f"#subdirectory={below}" if below else ""
        if "url" in source.values:
            return source.get("url", "") + fragment
        point = next(filter(None, (source.get(key, "") for key in ("rev", "tag", "branch"))), "")
        repository = source.get("git", "").removeprefix("git+")
        return f"git+{repository}{'@' * bool(point)}{point}{fragment}"

    def applied_to(self, declared: Iterable[Declared]) -> Iterator[Entry]:
        for each in declared:
            requirement = requirement_in(each.text)
            found = None
            if requirement and self._wanted.meets(str(requirement.marker or "")):
                found = self._source_for(canonical(requirement.name), each)
            if requirement and found:
                yield from self._from_source(requirement, *found)
            else:
                yield Entry(each.text)

    def _from_source(
        self, requirement: Requirement, source: Table, folder: Path
    ) -> Iterator[Entry]:
        name, kinds = canonical(requirement.name), [key for key in _KINDS if key in source.values]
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
            yield Entry(f"{head} @ {self._address(source)}")
            return
        is_member = kinds == ["workspace"]
        path = self._member(name, source, folder) if is_member else folder / source.get("path", "")
        if not path.exists():
            raise source.fault("path", Message("manifest.a-path"))
        inner = document_at(path / PYPROJECT)
        is_package = source.get("package", inner.table("tool", "uv").get("package", True))
        if is_package:
            yield Entry(f"{head} @ {as_url(str(path))}", source.get("editable", is_member))
        yield from self.below(path, requirement.extras, only_sourced=is_package)

    def below(self, folder: Path, extras: Iterable[str], only_sourced: bool = True) -> list[Entry]:
        """A local project's own sources, of which its built metadata says nothing."""
        wanted = self._wanted._replace(extras=frozenset(map(canonical, extras)), groups=frozenset())
        key = (os.path.realpath(folder), wanted.extras)
        document = document_at(folder / PYPROJECT)
        if key in self._seen or not document.values:
            return []
        self._seen.add(key)
        project = Project(document, folder)
        is_built = only_sourced and project.is_dynamic("dependencies")
        declared = list(project.declared(wanted, [] if is_built else project.dependencies()))
        inner = Sources(document, folder, wanted, self._manifest, self._seen)
        if is_built:  # Only its build knows which it needs, so each is tied down in case.
            names = document.table("tool", "uv", "sources").values
            self._manifest.constraints += (
                Entry(each.text) for each in inner.applied_to(map(Declared, names))
            )
        plain = {each.text for each in declared} if only_sourced else ()
        return [each for each in inner.applied_to(declared) if each.text not in plain]

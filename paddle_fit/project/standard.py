"""The standard tables of a ``pyproject.toml``: PEP 621, and PEP 735's dependency groups."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.markers import Marker

from paddle_fit._util.files import read_text
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.model.inputs import canonical
from paddle_fit.project.manifest import Selection, Table, requirement_in


class DeclaredRequirement(NamedTuple):
    """A requirement, and the extra or group that lists it."""

    text: str
    extra: str | None = None
    group: str | None = None


def _from_files(table: Table, key: str, folder: Path) -> list[str]:
    """Read setuptools' ``{file = [...]}``, whose files hold only requirements and comments."""
    entry = table.table(key)
    names = [entry.get("file", "")] if isinstance(entry.values.get("file"), str) else None
    texts = (
        read_text(folder / name, Message("files.requirements-file"))
        for name in names or entry.strings("file")
    )
    lines = (line.partition(" #")[0].strip() for text in texts for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


class StandardTables:
    def __init__(self, document: Table, folder: Path) -> None:
        self._document = document
        self._folder = folder
        self._project = document.table("project")
        self._dynamic = document.table("tool", "setuptools", "dynamic")
        self.name = canonical(self._project.get("name", ""))

    def is_dynamic(self, key: str) -> bool:
        return key in self._project.strings("dynamic")

    def dependencies(self) -> list[str]:
        if not self.is_dynamic("dependencies"):
            return self._project.strings("dependencies")
        if "dependencies" not in self._dynamic.values:
            raise BadInput(Message("manifest.dynamic", file=self._document.file))
        return _from_files(self._dynamic, "dependencies", self._folder)

    @property
    def _optional(self) -> Table:
        key = "optional-dependencies"
        return (self._dynamic if self.is_dynamic(key) else self._project).table(key)

    @property
    def extras(self) -> dict[str, str]:
        """The key of each extra, by its canonical name."""
        return {canonical(key): key for key in self._optional.values}

    @property
    def groups(self) -> set[str]:
        groups = set(map(canonical, self._document.table("dependency-groups").values))
        if "dev-dependencies" in self._document.table("tool", "uv").values:
            groups.add("dev")
        return groups

    def of_extra(self, extra: str) -> list[str]:
        key = self.extras[extra]
        if self.is_dynamic("optional-dependencies"):
            return _from_files(self._optional, key, self._folder)
        return self._optional.strings(key)

    def _of_group(self, group: str) -> list[str]:
        from packaging.dependency_groups import resolve_dependency_groups
        from packaging.errors import ExceptionGroup

        table = self._document.table("dependency-groups")
        texts = list[str]()
        with self._document.parsing("dependency-groups"):
            try:
                if group in map(canonical, table.values):
                    texts += resolve_dependency_groups(table.values, group)
            except ExceptionGroup as faults:
                raise ValueError(faults.exceptions[0]) from None
        legacy = self._document.table("tool", "uv").strings("dev-dependencies")
        return texts + legacy if group == "dev" else texts

    def declared(
        self, selection: Selection, main: Collection[str]
    ) -> Iterator[DeclaredRequirement]:
        """Yield ``main`` and the chosen extras and groups, with ``project[extra]`` expanded."""
        queue = [DeclaredRequirement(text) for text in main]
        for group in sorted(selection.groups & self.groups):
            queue += [DeclaredRequirement(text, group=group) for text in self._of_group(group)]
        taken: set[str] = set()

        def take(extras: Collection[str]) -> None:
            for extra in sorted((self.extras.keys() & extras) - taken):
                taken.add(extra)
                queue.extend(DeclaredRequirement(text, extra) for text in self.of_extra(extra))

        take(selection.extras)
        for declared in queue:
            requirement = requirement_in(declared.text)
            is_itself = requirement and canonical(requirement.name) == self.name
            if not requirement or not (is_itself or _mentions_extra(requirement.marker)):
                yield declared
            elif not requirement.marker or selection.meets(str(requirement.marker)):
                if is_itself:
                    take(set(map(canonical, requirement.extras)))
                else:
                    requirement.marker = None
                    yield declared._replace(text=str(requirement))


def _mentions_extra(marker: Marker | None) -> bool:
    return "extra" in str(marker).replace("(", " ").replace(")", " ").split()

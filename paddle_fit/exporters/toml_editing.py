"""Editing a ``pyproject.toml`` so that the added lines are marked, and no line is lost."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array

from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.inputs import canonical
from paddle_fit.project.manifest import (
    PYPROJECT,
    TO_BE_MARKED,
    mark_changes,
    parse_toml,
    requirement_in,
    text_before_export,
    users_document,
)

_OWN_LINES = r"\[[ \t]*(#.*)?\n(?s:.*,[ \t]*(?-s:#.*)?\n)?([ \t]*(#.*)?\n)*[ \t]*\]"
"""An array whose brackets share no line with an item, and whose last item has its comma."""


class Editor:
    """An edit runs twice. The first run only makes the tables and arrays, which stay unmarked."""

    def __init__(self, text: str, *, is_preparing: bool) -> None:
        self.document: Any = tomlkit.parse(text)
        self._is_preparing = is_preparing

    def find(self, *keys: str) -> Any:
        """Return the value under these keys, or an empty table."""
        found = self.document
        for key in keys:
            found = found.get(key, {})
        return found

    def table(self, *keys: str) -> Any:
        found = self.document
        for depth, key in enumerate(keys, 1):
            if key not in found:
                found[key] = tomlkit.table(is_super_table=depth < len(keys))
            found = found[key]
        return found

    def _array(self, *keys: str) -> Any:
        table = self.table(*keys[:-1])
        if not table.get(keys[-1]) and "#" not in tomlkit.item(table.get(keys[-1], [])).as_string():
            table[keys[-1]] = tomlkit.array("[\n]")
        return _one_item_a_line(table[keys[-1]])

    def extend(self, keys: tuple[str, ...], values: list[Any]) -> None:
        if not values:
            return
        array = self._array(*keys)
        if not self._is_preparing:
            # Each gets its comma, or the next tool to add an item would move our mark to that.
            indent = re.search(r"\n([ \t]+)[^\s\]]", array.as_string())
            for value in values:
                array.add_line(_inline(value), indent=indent[1] if indent else "    ")

    def set(self, keys: tuple[str, ...], value: Any) -> None:
        table = self.table(*keys[:-1])
        if not self._is_preparing:
            item = _inline(value)
            if isinstance(value, list) and value:
                # Marked at once, or its bracket could be taken for one of the user's.
                item.multiline(multiline=True).comment(TO_BE_MARKED)
            table[keys[-1]] = item

    def set_default(self, keys: tuple[str, ...], value: Any) -> None:
        """Set a value that is missing. It stays unmarked, as if the user had written it."""
        self.table(*keys[:-1]).setdefault(keys[-1], value)

    def drop_keys(self, table: Any, names: Collection[str]) -> None:
        for key in list(table):
            if canonical(key) in names and not self._is_preparing:
                del table[key]

    def requirement_lists(self) -> Iterator[Array]:
        yield from filter(None, [self.find("project", "dependencies")])
        yield from self.find("project", "optional-dependencies").values()
        yield from self.find("dependency-groups").values()

    def drop_paddle(self) -> None:
        """Remove the requirements on Paddle, which only paddle-fit reads as "any build"."""
        for array in self.requirement_lists():
            self.drop_items(array, PROJECTS)

    def drop_items(self, array: Array, names: Collection[str]) -> None:
        for position in reversed(range(len(array))):
            requirement = requirement_in(str(array[position]))
            if requirement and canonical(requirement.name) in names:
                _one_item_a_line(array)
                if not self._is_preparing:
                    del array[position]

    def declared(self) -> dict[str, bool]:
        """Return the names that the standard tables require, and whether each has a URL."""
        found = (requirement_in(str(text)) for array in self.requirement_lists() for text in array)
        return {canonical(line.name): bool(line.url) for line in found if line}


def _one_item_a_line(array: Array) -> Array:
    if not re.fullmatch(_OWN_LINES, array.as_string()):
        array.multiline(multiline=True)
    return array


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value


def edited(text: str, edit: Callable[[Editor], None]) -> str:
    """Return the text with the edit applied and marked. Refuse if that could not be undone."""
    users_document(text, PYPROJECT)
    text = text_before_export(text)
    if text and not text.endswith("\n"):
        text += "\n"
    try:
        edit(preparing := Editor(text, is_preparing=True))
        before = tomlkit.dumps(preparing.document)
        edit(editor := Editor(before, is_preparing=False))
        after = tomlkit.dumps(editor.document)
        merged = mark_changes(before, after)
        is_sound = parse_toml(merged, PYPROJECT) == parse_toml(after, PYPROJECT)
    except (TOMLKitError, ValueError, TypeError, AttributeError, BadInput):
        is_sound = False
    if not is_sound or text_before_export(merged) != before:
        raise BadInput(Message("export.cannot-merge", file=PYPROJECT))
    return merged


def ensure_a_project(editor: Editor, folder_name: str) -> None:
    name = re.sub(r"[^a-z0-9]+", "-", folder_name.lower()).strip("-")
    if "project" not in editor.document:
        editor.set_default(("project", "name"), f"{name}-app" if name else "app")
        editor.set_default(("project", "version"), "0.1.0")

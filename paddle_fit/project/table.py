"""``[tool.paddle-fit]``: a project's flags and its targets, committed with its code."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.messages.text import one_line
from paddle_fit.model.options import MACHINE_FIELDS, InputNames, Options, Recipe
from paddle_fit.project.manifest import PYPROJECT, Table, document_at
from paddle_fit.project.pyproject import has_dependencies
from paddle_fit.project.pythons import USUAL, allowed_pythons, named_python

_INPUTS = {
    "requirement": "files",
    "constraint": "constraints",
    "extra": "extras",
    "group": "groups",
}
_SHARED_KEYS = {**{name.replace("_", "-"): name for name in Options._fields}, **_INPUTS}
_TARGET_KEYS = {key: field for key, field in _SHARED_KEYS.items() if key != "python"}
_TARGET_KEYS["profile"] = "target"
_PROJECT_KEYS = {**_SHARED_KEYS, "output": "output", "no-hashes": "no_hashes", "targets": ""}
_DEFAULTS = {
    **Options._field_defaults,
    **InputNames._field_defaults,
    "output": None,
    "no_hashes": False,
}
_GPU_FIELDS = ("gpu", "driver", "cuda")
LONE_TARGET = "default"
"""The name of the target that the table itself describes, if it lists no targets."""
Settings = Mapping[str, Any]


def _unknown_key(table: Table, key: str, known: Mapping[str, str]) -> BadInput:
    from difflib import get_close_matches

    message = Message("project.unknown-key", file=table.file, key=table.name(key))
    if near := get_close_matches(key.lower().replace("_", "-"), known, 1):
        return BadInput(message, Message("project.did-you-mean", key=near[0]))
    return BadInput(message, Message("project.known-keys", keys=sorted(known)))


def _settings(table: Table, known: Mapping[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in table.values.items():
        if key not in known:
            raise _unknown_key(table, key, known)
        if key == "target" and isinstance(value, dict):
            raise _unknown_key(table, key, {"targets": ""})
        if not (field := known[key]):
            continue
        if _DEFAULTS[field] == ():
            found[field] = [value] if isinstance(value, str) else table.strings(key)
        else:
            found[field] = table.get(key, "" if _DEFAULTS[field] is None else False)
        if "" in (found[field] if isinstance(found[field], list) else [found[field]]):
            raise table.fault(key, Message("project.a-value"))
    return found


def _given(recipe: Recipe) -> dict[str, Any]:
    """Return the fields that are set, including a switch that its variable turns off."""
    return {
        field: value
        for field, value in (*recipe.names._asdict().items(), *recipe.options._asdict().items())
        if value or (value is False and os.environ.get(f"PADDLE_FIT_{field.upper()}"))
    }


def _recipe(settings: Settings) -> Recipe:
    return Recipe(
        InputNames(**{key: settings[key] for key in InputNames._fields if key in settings}),
        Options(**{key: settings[key] for key in Options._fields if key in settings}),
    )


def _without(settings: Settings, *fields: str) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in fields}


def _default_python(files: Sequence[str]) -> str:
    named = filter(None, map(named_python, map(Path, (*files, ".python-version"))))
    return next(chain(named, allowed_pythons(Path(PYPROJECT))), USUAL[0])


class Project(NamedTuple):
    settings: Settings
    """The table's values, by the names of the fields that they set."""
    targets: Mapping[str, Settings]
    document: Table

    @property
    def has_no_hashes(self) -> bool:
        return bool(self.settings.get("no_hashes"))

    @property
    def files(self) -> Sequence[str]:
        """The files that list the project's requirements."""
        return list(self._with_inputs(self.settings, {}).get("files", ()))

    def _with_inputs(self, settings: Settings, given: Settings) -> dict[str, Any]:
        """Merge in the given flags. Inputs on the command line replace all of the project's."""
        if "arguments" in given or "files" in given:
            return {**_without(settings, "arguments", "files", "extras", "groups"), **given}
        if "files" not in settings and has_dependencies(self.document):
            return {**settings, "arguments": (), "files": [PYPROJECT], **given}
        return {**settings, **given}

    def _recipe_for(self, name: str, given: Settings, remembered: Settings) -> Recipe:
        own = self.targets[name]
        shared = _without(self.settings, "python")
        if "target" in own:
            shared = _without(shared, *MACHINE_FIELDS)
        settings = {**remembered, **shared, **own}
        is_a_mac = {**settings, **given}.get("platform", "").lower().startswith("macos")
        if is_a_mac or not (settings.get("gpu") or settings.get("target")):
            settings = {**_without(settings, *_GPU_FIELDS), **own, "allow_cpu": True}
            given = _without(given, *_GPU_FIELDS)
        has_profile = any(path.endswith(".json") for path in settings.get("target", ()))
        if "python_version" not in settings and not has_profile:
            settings["python_version"] = _default_python({**settings, **given}.get("files", ()))
        return _recipe(self._with_inputs(settings, _without(given, "target", "python")))

    def recipes(self, given: Recipe, remembered: Recipe | None = None) -> dict[str, Recipe]:
        """Return each target's recipe. The table outranks flags remembered in an earlier lock."""
        earlier = _given(self.flags_to_remember(Recipe(InputNames(), Options()), remembered))
        return {name: self._recipe_for(name, _given(given), earlier) for name in self.targets}

    def flags_to_remember(self, given: Recipe, remembered: Recipe | None) -> Recipe:
        """Return the flags that a lock has to remember, because the table lacks them."""
        earlier = _without(_given(remembered), *self.settings) if remembered else {}
        if "files" in self.settings or has_dependencies(self.document):
            earlier = _without(earlier, "arguments", "files")
        return _recipe(_without({**earlier, **_given(given)}, "python"))

    def target_named_in(self, options: Options) -> str | None:
        named = [target for target in options.target if target in self.targets]
        for target in options.target:
            is_a_name = re.fullmatch(r"\w[\w-]*", target) and not os.path.exists(target)
            if self.targets and is_a_name and target not in named:
                raise BadInput(Message("project.no-such-target", name=target, names=self.targets))
        if named and len(options.target) > 1:
            raise BadInput(Message("project.one-target", name=named[0]))
        return named[0] if named else None

    def with_defaults(self, given: Recipe, *, for_this_machine: bool = False) -> Recipe:
        """Return the flags over the table's defaults, and over the target that --target names."""
        flags = _given(given)
        if name := self.target_named_in(given.options):
            names, options = self._recipe_for(name, flags, {})
            python = given.options.python or self.settings.get("python")
            return Recipe(names, options._replace(python=python if for_this_machine else None))
        is_lone = list(self.targets) == [LONE_TARGET] and not given.options.names_the_gpus
        is_for_the_table = (is_lone or not self.targets) and not for_this_machine
        unused = () if is_for_the_table else MACHINE_FIELDS
        return _recipe(self._with_inputs(_without(self.settings, *unused), flags))


def _targets(table: Table, settings: Settings) -> dict[str, Settings]:
    listed = table.table("targets")
    targets = {}
    for name in listed.values:
        similar = [other for other in listed.values if _as_extra(other) == _as_extra(name)]
        if (
            not re.fullmatch(r"[A-Za-z0-9]([\w-]{0,38}[A-Za-z0-9])?", name, re.ASCII)
            or len(similar) > 1
        ):
            raise BadInput(Message("project.bad-name", file=table.file, name=one_line(name, 60)))
        own = targets[name] = _settings(listed.table(name), _TARGET_KEYS)
        for key in sorted(own.keys() & {"driver", "cuda"}):
            if not any({**settings, **own}.get(field) for field in ("gpu", "target")):
                raise BadInput(
                    Message("project.gpu-key-alone", file=table.file, name=name, key=key)
                )
    describes = settings.keys() & {"gpu", "target", "platform"}
    return dict(targets) or ({LONE_TARGET: {}} if describes else {})


def _as_extra(name: str) -> str:
    return re.sub("[-_]+", "-", name.lower())


def read_table(path: Path) -> Project | None:
    document = document_at(path)
    tools = document.table("tool")
    for key in tools.values:
        if re.fullmatch("(?i)paddle[-_]?fit", key) and key != "paddle-fit":
            raise _unknown_key(tools, key, {"paddle-fit": ""})
    if "paddle-fit" not in tools.values:
        return None
    table = tools.table("paddle-fit")
    settings = _settings(table, _PROJECT_KEYS)
    return Project(settings, _targets(table, settings), document)

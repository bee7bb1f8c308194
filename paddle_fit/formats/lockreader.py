"""Reading back a lock of either kind."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import Version

from paddle_fit.errors import BadInput
from paddle_fit.files import malformed_as, read_text, require_known_format
from paddle_fit.formats.lockfile import FORMAT, RECORD_PREFIX
from paddle_fit.index.reader import Reader, parse_toml
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import pins_exactly
from paddle_fit.model.inputs import Inputs, UserRequirement
from paddle_fit.model.message import Message
from paddle_fit.model.target import Target
from paddle_fit.net.http import Http

_HINT = Message("lockfile.write-again")


class Locked(NamedTuple):
    inputs: Inputs

    @property
    def paddle(self) -> UserRequirement | None:
        return next((each for each in self.inputs.requirements if each.name in PROJECTS), None)

    @property
    def versions(self) -> dict[str, Version]:
        return {
            each.name: Version(clause.version)
            for each in self.inputs.requirements
            for clause in each.requirement.specifier
            if clause.operator == "==" and "*" not in clause.version
        }

    def require_complete(self, path: Path) -> None:
        loose = [
            e.name
            for e in self.inputs.requirements
            if not (e.requirement.url or pins_exactly(e.requirement.specifier))
        ]
        if loose or not self.paddle:
            raise BadInput(
                Message("lockfile.not-a-lock", path=path, name=loose[0] if loose else "Paddle"),
                _HINT,
            )


def _opened(path: Path) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """paddle-fit's own record, and the whole document if it is a ``pylock.toml``."""
    text = read_text(path, Message("lockfile.the-lock"))
    with malformed_as(Message("lockfile.damaged", path=path), _HINT):
        if path.suffix.lower() == ".toml":
            document = parse_toml(text, str(path))
            record = document.get("tool", {}).get("paddle-fit", {})
        else:
            line = re.search(rf"(?mi)^\s*{RECORD_PREFIX}(.*)", text)
            document, record = None, json.loads(line[1]) if line else {}
        require_known_format(record.get("format", FORMAT), FORMAT, path, Message("lockfile.lock"))
        for key in ("arguments", "files", "constraints"):
            if not isinstance(record.get(key, []), list):
                raise ValueError(key)
    return record, document


def read_record(path: Path) -> dict[str, Any]:
    """Empty for a file that paddle-fit did not write."""
    return _opened(path)[0]


def read_lock(path: Path, http: Http, target: Target) -> Locked:
    if (document := _opened(path)[1]) is not None:
        from paddle_fit.formats.pylock_reader import pylock_inputs

        with malformed_as(Message("lockfile.damaged", path=path), _HINT):
            return Locked(pylock_inputs(document, path, target))
    reader = Reader(http)
    reader.add_file(str(path))
    return Locked(reader.inputs)

"""Refusing to write over a file that the user would miss."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from paddle_fit.errors import BadInput
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.message import Message
from paddle_fit.model.options import Options


def require_not_an_input(outputs: Iterable[Path], inputs: Inputs, options: Options) -> None:
    read: list[str | Path] = [*inputs.files, *options.target, *filter(None, [options.matrix])]
    for output in filter(Path.is_file, outputs):
        if any(os.path.isfile(each) and output.samefile(each) for each in read):
            raise BadInput(Message("lock.output-is-input", path=output))


def was_written_by(path: Path, command_pattern: str) -> bool:
    """Whether a lock's or a Dockerfile's comments name such a command."""
    text = path.read_bytes().replace(b"\0", b"").decode("ascii", "replace")
    return bool(re.search(rf"(?m)^\W*# .*: paddle-fit {command_pattern}", text))

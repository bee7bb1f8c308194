"""``detect``: this machine, and its profile."""

from __future__ import annotations

import json
from pathlib import Path

from paddle_fit.errors import BadInput
from paddle_fit.events import Reporter
from paddle_fit.files import write_atomically
from paddle_fit.formats.profile import target_to_json
from paddle_fit.machine.describe import describe
from paddle_fit.model.message import Message
from paddle_fit.model.options import Options
from paddle_fit.model.target import Target


def detect(options: Options, reporter: Reporter, output: Path | None = None) -> Target:
    target, *others = describe(options).targets
    if others:
        raise BadInput(Message("flag.several-machines", count=len(others) + 1))
    if output:
        write_atomically(output, json.dumps(target_to_json(target), indent=2) + "\n")
        reporter.notice(Message("report.saved", path=output))
    return target

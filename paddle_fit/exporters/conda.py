"""The answer as the pip part of an ``environment.yml``."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from paddle_fit.errors import BadInput
from paddle_fit.exporters.pins import ExportedPins, Pin, marker_for, relative_path
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import without_credentials
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.inputs import canonical
from paddle_fit.model.plan import Plan
from paddle_fit.model.urls import local_path
from paddle_fit.project.conda import parse_yaml, split_spec
from paddle_fit.project.manifest import mark_changes, text_before_export

_NEW_FILE = "name: {}\nchannels:\n  - conda-forge\ndependencies:\n  - pip\n"


def can_share_a_file(answer: ExportedPins) -> bool:
    """Return whether one file serves all targets. Only its pip lines can have markers."""
    kinds = {
        (part.plan.group.python.version.short, part.plan.conda_packages) for part in answer.parts
    }
    return len(kinds) == 1 and not answer.conflicting_extras


def _pip_line(pin: Pin, marker: str, folder: Path) -> str:
    if not pin.url:
        return pin.requirement(marker)
    tail = f" ; {marker}" if marker else ""
    if pin.editable and pin.url.startswith("file:"):
        return f"-e {Path('.', relative_path(folder, local_path(pin.url))).as_posix()}/"
    return f"{pin.head} @ {pin.url}{tail}"


def _pip_lines(answer: ExportedPins, file: str, folder: Path) -> Iterator[str]:
    own = {needed.name for needed in answer.dependencies if needed.url and needed.origin == file}
    for pin, scopes in answer.pins.items():
        if pin.name not in own:
            # Paddle's file is for one system, and so says which.
            needs_marker = scopes != answer.scopes or (pin.name in PROJECTS and len(scopes) > 1)
            yield _pip_line(pin, marker_for(scopes) if needs_marker else "", folder)


def _value_of(mapping: Any, key: str) -> Any:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _is_paddle(node: Any) -> bool:
    named = isinstance(node.value, str) and re.match(r"(?:\S*::)?([\w.-]+)", node.value)
    return bool(named and canonical(named[1]) in PROJECTS)


def _end_of(sequence: Any) -> int:
    """Return the number of the line after the sequence's last item."""
    last = sequence
    while isinstance(last, yaml.CollectionNode) and last.value and not last.flow_style:
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    return int(last.end_mark.line) + 1


def _indent_of(sequence: Any, lines: list[str]) -> str:
    line = lines[sequence.value[0].start_mark.line]
    return " " * (len(line) - len(line.lstrip()))


def _missing_conda_specs(specs: list[str], plan: Plan) -> list[str]:
    present = dict(map(split_spec, specs))
    python = str(plan.group.python.version.short)
    missing = [spec for spec in ("pip", *plan.conda_packages) if split_spec(spec)[0] not in present]
    if not re.fullmatch(rf"=={re.escape(python)}(\..*)?", present.get("python", "")):
        missing.insert(0, f"python={python}")
    return missing


def write_conda(text: str, answer: ExportedPins, file: str, folder: Path) -> str:
    """Return the file with the pins in its pip list. Editing by line keeps the user's layout."""
    answer.require_no_overrides("conda")
    name = re.sub(r"[^\w.-]+", "-", folder.resolve().name, flags=re.ASCII).strip("-") or "app"
    before = _NEW_FILE.format(name)
    if text.strip():
        before = text_before_export(text).removesuffix("\n") + "\n"
    parse_yaml(before, file)
    lines = before.split("\n")
    conda = _value_of(yaml.compose(before, yaml.BaseLoader), "dependencies")
    pip = next(filter(None, (_value_of(node, "pip") for node in conda.value)), None)
    pip_list = pip if isinstance(pip, yaml.SequenceNode) else None
    if conda.flow_style or (pip_list and pip_list.flow_style):
        raise BadInput(Message("export.flow-style", file=file))
    outer = _indent_of(conda, lines)
    inner = _indent_of(pip_list, lines) if pip_list else outer + "    "

    specs = [node.value for node in conda.value if isinstance(node.value, str)]
    missing = _missing_conda_specs(specs, answer.parts[0].plan)
    inserted = {conda.value[0].start_mark.line: [f"{outer}- {spec}" for spec in missing]}
    end = pip.start_mark.line + 1 if pip and not pip_list else _end_of(pip or conda)
    pip_block = inserted.setdefault(end, [])
    if pip is None:
        pip_block.append(f"{outer}- pip:")
    options = [" ".join(filter(None, option)) for option in answer.index_lines()]
    new = [line for line in options if line.rpartition(" ")[2] not in without_credentials(before)]
    new += _pip_lines(answer, file, folder)
    pip_block += [f"{inner}- {json.dumps(line)}" for line in new]

    nodes = [*conda.value, *(pip_list.value if pip_list else ())]
    dropped = {node.start_mark.line for node in nodes if _is_paddle(node)}
    after: list[str] = []
    for number, line in enumerate(lines):
        after += inserted.get(number, ())
        if number not in dropped:
            after.append(line)
    merged = mark_changes(before, "\n".join(after))
    parse_yaml(merged, file)
    return merged

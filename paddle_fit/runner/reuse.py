"""Whether an environment that was made earlier still suits a job. No network is used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from paddle_fit._util.cache import digest
from paddle_fit.environment.inventory import Inventory
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import applies
from paddle_fit.model.inputs import UserRequirement
from paddle_fit.model.target import Python, markers
from paddle_fit.runner.amendments import Amendment
from paddle_fit.runner.planner import JobPlanner


def _circumstances(planner: JobPlanner, python: Python) -> str:
    """Return a digest of all that has to be the very same. Where files come from does not."""
    target = planner.context.group.oldest
    gpus = sorted({gpu.capability for gpu in target.gpus})
    machine = (
        target.platform,
        target.system.version,
        target.system.avx,
        gpus,
        len(target.gpus) > 1,
    )
    inputs = planner.inputs(python)
    flags = planner.context.options._replace(
        gpu=(), driver=None, source=(), index_url=None, offline=False, conda_channel=None
    )
    asked = (
        flags,
        inputs.options,
        inputs.routes,
        [str(line.requirement) for line in inputs.overrides],
    )
    pins = sorted(map(_text_of, inputs.requirements)) if planner.lock else None
    is_preferred = pins or planner.preferred_pythons(python).contains(str(python.version.short))
    return digest(repr((machine, pins or asked, planner.job.graph.off_the_path, is_preferred)))


def _text_of(line: UserRequirement) -> str:
    return digest(repr((str(line.requirement), sorted(line.hashes))))[:16]


def _lines(planner: JobPlanner, python: Python) -> list[UserRequirement]:
    inputs = planner.inputs(python)
    return [*inputs.requirements, *inputs.constraints]


def _versions_in(inventory: Inventory) -> dict[str, str]:
    return {name: str(version) for name, version in inventory.versions.items()}


def record_for(
    planner: JobPlanner, inventory: Inventory, changes: Sequence[Amendment]
) -> dict[str, Any]:
    python = inventory.environment.python
    release = inventory.paddle_release
    lacks = planner.job.program.wanted.lacks_in(release) if release else ()
    return {
        "circumstances": _circumstances(planner, python),
        "versions": _versions_in(inventory),
        "locked_by": planner.locked_by,
        "driver": planner.context.group.oldest.driver.version or (),
        "lines": list(map(_text_of, _lines(planner, python))),
        "amended": [change.name + change.bound for change in changes],
        "lacks": [lack.name for lack in lacks],
    }


def _is_met(line: UserRequirement, inventory: Inventory) -> bool:
    asked = line.requirement
    version = (
        inventory.paddle_release if line.name in PROJECTS else inventory.versions.get(line.name)
    )
    is_plain = not (asked.url or asked.extras or line.hashes)
    is_within = bool(version and asked.specifier.contains(version, prereleases=True))
    return (is_plain and is_within) or not applies(asked, markers(inventory.environment))


def suits(record: Mapping[str, Any], inventory: Inventory, planner: JobPlanner) -> bool:
    """Whether the environment serves. What it holds must meet all that is newly asked for."""
    python = inventory.environment.python
    release = inventory.paddle_release
    driver = planner.context.group.oldest.driver.version or ()
    if not release or inventory.paddle.damage or list(driver) < record["driver"]:
        return False
    if record["circumstances"] != _circumstances(planner, python):
        return False
    if planner.lock:  # pip may have added to the environment, but not changed what is locked.
        return bool(record["versions"].items() <= _versions_in(inventory).items())
    versions = inventory.versions
    program = planner.job.program
    new_lines = (line for line in _lines(planner, python) if _text_of(line) not in record["lines"])
    changes = planner.amendments(planner.inputs(python))
    new_changes = (
        change for change in changes if change.name + change.bound not in record["amended"]
    )
    ocr = versions.get("paddleocr")
    return (
        planner.job.pythons.contains(str(python.version.short))
        and all(_is_met(line, inventory) for line in new_lines)
        and all(change.is_met_by(versions) for change in new_changes)
        and not program.paddle.lacks_in(release)
        and all(lack.name in record["lacks"] for lack in program.wanted.lacks_in(release))
        and not (ocr and program.paddleocr and program.paddleocr.lacks_in(ocr))
    )

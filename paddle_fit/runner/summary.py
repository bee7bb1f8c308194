"""The plan for a job, with a reason for each choice."""

from __future__ import annotations

import os
from collections.abc import Iterator
from datetime import date
from itertools import islice
from typing import NamedTuple

from paddle_fit.environment.libraries import missing_libraries
from paddle_fit.lockfile.saved import BY_RUN
from paddle_fit.messages import Message
from paddle_fit.model.dependency import PADDLE, pins_exactly
from paddle_fit.model.inputs import canonical
from paddle_fit.model.timeline import series_of
from paddle_fit.runner.choosing import Choice
from paddle_fit.runner.machine import describe_python
from paddle_fit.runner.planner import JobPlanner

_MOST_LISTED = 6


class Summary(NamedTuple):
    choice: Choice
    reasons: list[Message]
    libraries: list[str]


def _of_the_project(planner: JobPlanner, choice: Choice) -> Iterator[Message]:
    if folders := planner.job.graph.off_the_path:
        yield Message("run.on-the-path", folders=folders)
    if planner.lock:
        yield Message("run.from-lock", path=planner.lock.absolute())
        return
    if planner.declarations:
        yield Message(
            "run.declared-in", files=[os.path.abspath(file) for file in planner.declarations]
        )
    yield from planner.declared(choice.interpreter.python).notes
    if planner.era.day != date.today():
        yield Message("run.as-of", day=planner.era.day, evidence=planner.era.evidence)


def _of_paddle_and_python(planner: JobPlanner, choice: Choice) -> Iterator[Message]:
    plan = choice.plan
    target = planner.context.group.oldest
    if plan.uses_gpu:
        yield Message("run.on-gpu", gpus=dict.fromkeys(target.gpus), driver=target.driver)
    else:
        reason = Message("run.cpu-allowed") if target.gpus else target.gpu_problem
        yield Message("run.on-cpu", why=reason)
    home = planner.era.paddle
    asked = [line.specifier for line, by in plan.edges if line.name == PADDLE and not by]
    flag_names_a_release = (planner.context.options.paddle or "")[:1].isdigit()
    if planner.lock or flag_names_a_release or any(map(pins_exactly, asked)):
        why = Message("run.as-asked")
    elif planner.kept.get(PADDLE) == plan.build.release:
        why = Message("run.as-locked")
    elif series_of(home) == series_of(plan.build.release):
        document = planner.era.document
        why = Message("run.as-named", file=document) if document else Message("run.of-its-time")
    else:
        why = Message("run.nearest-to", release=home)
    yield Message("run.paddle", build=plan.build, why=why)
    yield from choice.passed_over
    if not planner.lock and planner.job.program.paddle.edges:
        yield from islice(planner.job.program.describe_bounds(), 2)
    yield describe_python(choice.interpreter)


def _of_other_packages(planner: JobPlanner, choice: Choice) -> Iterator[Message]:
    versions = choice.plan.versions
    asked_for_alone = {release.name for release, via in choice.plan.packages if via == (BY_RUN,)}
    for change in choice.amendments:
        if change.unpins and change.name in versions:
            yield Message("run.takes", reason=change.reason, version=versions[change.name])
        elif (
            change.name in (asked_for_alone if change.adds else versions)
            or (change.drops and change.origin != BY_RUN)
            or change.library
        ):
            yield change.reason
    tops = {line.top_level: line for line in reversed(planner.job.unknown) if not line.is_lazy}
    unknown = [
        f"{top} ({line.place})" for top, line in tops.items() if canonical(top) not in versions
    ]
    if unknown:
        yield Message("run.unknown-imports", modules=unknown[::-1][:_MOST_LISTED])


def summary_of(planner: JobPlanner, choice: Choice) -> Summary:
    plan = choice.plan
    present = planner.context.group.oldest.system.sonames
    libraries = missing_libraries(plan, present, [change.library for change in choice.amendments])
    libraries += plan.conda_packages
    reasons = [
        *_of_the_project(planner, choice),
        *_of_paddle_and_python(planner, choice),
        *_of_other_packages(planner, choice),
        *([Message("conda.will-get", libraries=libraries)] if libraries else ()),
    ]
    if built := [release.name for release in plan.releases if not release.is_wheel]:
        reasons.append(Message("run.builds", names=built))
    size = sum(release.links[0].size or 0 for release in plan.releases)
    reasons.append(Message("run.size", count=len(plan.releases), size=size))
    return Summary(choice, reasons, libraries)

"""``run --save``: the environment of a job as the project's lock."""

from __future__ import annotations

import os
from datetime import date

from paddle_fit._util.user_files import UserFile, save
from paddle_fit.environment.fetch import is_file
from paddle_fit.errors import BadInput
from paddle_fit.lockfile.contents import LockOutput, command_line, lock_text
from paddle_fit.lockfile.earlier import is_a_readable_lock, lock_file_at
from paddle_fit.lockfile.reading import read_lock
from paddle_fit.lockfile.record import remembered_targets
from paddle_fit.lockfile.saved import BY_RUN, KEY, credited_to_run, record_of_files, saved_record
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import without_credentials
from paddle_fit.model.build import CPU_PROJECT, PROJECTS
from paddle_fit.model.dependency import pins_exactly
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.options import InputNames, Options, Recipe
from paddle_fit.model.plan import Plan
from paddle_fit.model.problem import Problem
from paddle_fit.model.target import Group
from paddle_fit.model.timeline import release_days, series_of
from paddle_fit.planning.planner import plan
from paddle_fit.planning.sources import Sources
from paddle_fit.runner.amendments import WITH
from paddle_fit.runner.machine import with_python
from paddle_fit.runner.planner import JobPlanner


def begin(planner: JobPlanner, *, force: bool) -> UserFile:
    """Refuse, before any work, a lock that may not be written. Give the planner its versions."""
    if planner.project and planner.project.targets:
        raise BadInput(Message("run.has-targets"))
    file = lock_file_at(planner.lock_path)
    file.require_replaceable(force=force)
    if not force and (theirs := remembered_targets(file.path)):
        if not saved_record(file.path):
            raise BadInput(Message("run.made-by-lock", path=file.path))
        here = planner.context.group
        usable = [here, here.replacing(gpus=())] if planner.may_use_cpu else [here]
        if _kind_of(theirs) not in map(_kind_of, usable):
            raise BadInput(Message("run.for-another-machine", path=file.path, target=theirs.oldest))
    if is_a_readable_lock(file):
        context = planner.context
        planner.kept = read_lock(file.path, context.http, context.group.oldest).releases
    return file


def _kind_of(machines: Group) -> tuple[object, ...]:
    return machines.platform, {gpu.capability for gpu in machines.gpus}


def _names(planner: JobPlanner, problem: Problem, inputs: Inputs) -> InputNames:
    """Name the project's files if ``lock`` would read the same in them, and else every line."""
    declared = planner.declared(problem.target.python)
    is_as_written = not declared.notes and all(
        line in problem.requirements for line in inputs.requirements
    )
    files = [os.path.relpath(path) for path in planner.declarations] if is_as_written else []
    in_files = [line for line in inputs.requirements if files and line.origin != WITH]
    texts = [str(line.requirement) for line in problem.requirements if line not in in_files]
    if planner.project and planner.project.files and texts:
        raise BadInput(Message("run.declare-first", requirements=texts))
    return planner.names._replace(arguments=texts, files=files)


def _options_to_record(given: Options, problem: Problem, answer: Plan) -> Options:
    """An old program stays in its time when it is locked again; a new one moves with the times."""
    release = answer.build.release
    is_old = release.major < max(release_days(CPU_PROJECT)).major
    lines = (
        line for line in (*problem.requirements, *problem.constraints) if line.name in PROJECTS
    )
    is_pinned = any(pins_exactly(line.requirement.specifier) for line in lines)
    series = "{}.{}".format(*series_of(release)) if is_old and not is_pinned else None
    return given._replace(
        python=None,
        python_version=str(answer.group.python.version.short),
        paddle=given.paddle or series,
        allow_cpu=not answer.uses_gpu,
        as_of=None if problem.as_of == date.today() else str(problem.as_of),
    )


def save_lock(
    planner: JobPlanner, problem: Problem, sources: Sources, file: UserFile, *, force: bool
) -> None:
    # What was added before comes back as --with, and the lock should read the same.
    lines = credited_to_run(problem.requirements, WITH)
    answer = plan(problem._replace(requirements=lines), sources)
    python = answer.group.python
    options = _options_to_record(planner.context.options, problem, answer)
    recipe = Recipe(_names(planner, problem, planner.inputs(python)), options)
    output = LockOutput(file.path, command_line("lock", *recipe, []), hashed=_is_hashable(answer))
    declared = record_of_files(
        planner.declarations, file.path, with_python(planner.context, python)
    )
    added = (line for line in problem.requirements if line.origin in (WITH, BY_RUN))
    declared["added"] = [without_credentials(str(line.requirement)) for line in added]
    if options.paddle != planner.context.options.paddle:
        declared["paddle"] = options.paddle
    text = lock_text(answer, problem, sources, recipe, output._replace(more_keys={KEY: declared}))
    save({file: text}, force=force)
    sources.reporter.notice(Message("run.saved", path=file.path.absolute()))


def _is_hashable(answer: Plan) -> bool:
    """Whether every package is a file. pip checks all hashes or none, and a repository has none."""
    return all(is_file(release.links[0]) for release in answer.releases)

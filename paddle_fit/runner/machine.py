"""This machine before it has an environment: the Pythons to choose from, and the lock for it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection
from datetime import date
from pathlib import Path

from packaging.specifiers import SpecifierSet

from paddle_fit.environment import pythons
from paddle_fit.environment.libraries import with_suppliable
from paddle_fit.environment.pythons import BasePython
from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.lockfile.checking import require_current
from paddle_fit.lockfile.choosing import what_to_install
from paddle_fit.lockfile.reading import read_record
from paddle_fit.lockfile.record import remembered_targets
from paddle_fit.lockfile.saved import require_unchanged, saved_record
from paddle_fit.lockfile.targets import base_path, locks_at
from paddle_fit.lockfile.writing import LOCK_NAME
from paddle_fit.machine.describe import parse_python
from paddle_fit.machine.interpreter import find_interpreter, probe_environment, python_in
from paddle_fit.messages import Message
from paddle_fit.model.build import CPU_PROJECT
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import Options, Recipe
from paddle_fit.model.problem import Problem
from paddle_fit.model.target import Python
from paddle_fit.model.timeline import current_on, release_days
from paddle_fit.planning.context import Context, context_for
from paddle_fit.planning.problems import parse_day
from paddle_fit.planning.sources import Sources
from paddle_fit.project.table import Project
from paddle_fit.runner.choosing import Choice, choose, in_order_of_preference, problems_by_python


def context_here(options: Options, reporter: Reporter) -> Context:
    """Look at the machine through our own interpreter, whatever environment is active."""
    own = options._replace(python=sys.executable, python_version=None)
    return context_for(own, reporter)._replace(options=options)


def with_python(context: Context, python: Python) -> Context:
    """Return the context as it will be with this Python and the libraries that can be supplied."""
    return context._replace(group=with_suppliable(context.group.replacing(python=python)))


def existing_python(folder: Path) -> str | None:
    """Return None if the environment is yet to be made. Refuse a folder with other contents."""
    if python := python_in(folder):
        return python
    is_empty = folder.is_dir() and set(os.listdir(folder)) <= {pythons.OWN_PYTHON}
    if os.path.lexists(folder) and not is_empty:
        raise BadInput(Message("run.not-an-environment", folder=folder))
    return None


def candidates(
    context: Context, lock: Path | None, imported: Collection[str] = ()
) -> list[BasePython]:
    """Return the Pythons that the flags and the lock leave to choose from."""
    options = context.options
    platform = context.group.platform
    if options.python:
        executable = find_interpreter(options.python)
        found = [BasePython(probe_environment(executable).python, executable)]
    else:
        found = pythons.available(platform, imported)
    asked = [target.python for target in remembered_targets(lock)][:1]
    asked += [parse_python(options.python_version, platform)] if options.python_version else []
    found = [base for base in found if all(base.python.abi == python.abi for python in asked)]
    if not found:
        raise BadInput(Message("run.no-such-python", pythons=[*dict.fromkeys(map(str, asked))]))
    return found


def recipe_and_lock(
    given: Recipe, project: Project | None, context: Context
) -> tuple[Recipe, Path | None]:
    """Choose the lock as ``install`` does, with the Python left open. It need not be a table's."""
    if not project:
        locks = [path for path in map(Path, (LOCK_NAME, "pylock.toml")) if path.is_file()]
        ours = (path for path in locks if path.suffix == ".toml" or read_record(path))
        return given, None if any(given.names) else next(ours, None)
    targets = (
        target
        for lock in locks_at(base_path(project, None))
        for target in remembered_targets(lock.path)
    )
    refusals = []
    for python in dict.fromkeys(target.python for target in (*targets, *context.group)):

        def make_context(options: Options, _: Reporter, python: Python = python) -> Context:
            return with_python(context._replace(options=options), python)

        try:
            return what_to_install(project, given, None, context.reporter, make_context)
        except NothingFits as refusal:
            refusals.append(refusal)
    raise refusals[0]


def require_fresh(lock: Path, context: Context) -> None:
    """Refuse a lock of ours whose inputs have changed since it was written."""
    if not (targets := remembered_targets(lock)):
        return
    if saved_record(lock):
        require_unchanged(lock, with_python(context, targets.python))
    else:
        require_current(None, lock, None, context.options)


def choose_python(
    context: Context, lock: Path | None, make_problem: Callable[[Context], tuple[Problem, Sources]]
) -> Choice:
    """Return the Python with which ``install`` gets the best Paddle and builds the least."""
    day = parse_day(context.options.as_of)
    found = in_order_of_preference(candidates(context, lock), day or date.today(), SpecifierSet())
    problems = problems_by_python(
        found, lambda base: make_problem(with_python(context, base.python))
    )
    home = current_on(day, release_days(CPU_PROJECT)) if day else None
    return choose(problems, home, (), may_concede=False)


def describe_python(interpreter: BasePython) -> Message:
    source = interpreter.executable or "conda-forge"
    return Message("run.python", python=interpreter.python, source=source)

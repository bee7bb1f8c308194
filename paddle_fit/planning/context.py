"""What a command starts from: its options, its machines, pip's settings and the project."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from paddle_fit._util.cache import Cache
from paddle_fit.errors import BadInput
from paddle_fit.machine.describe import Machines, describe
from paddle_fit.machine.interpreter import find_interpreter, likely_prefix
from paddle_fit.messages import Message
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import InputNames, Options, Recipe
from paddle_fit.model.pip_command import flags_added
from paddle_fit.model.target import Group
from paddle_fit.net.http import Http
from paddle_fit.net.pipconfig import read_pip_config

if TYPE_CHECKING:
    from paddle_fit.machine.interpreter import Environment
    from paddle_fit.project.table import Project


class Context(NamedTuple):
    """It never changes, so no answer depends on what is looked at first."""

    options: Options
    reporter: Reporter
    group: Group
    http: Http
    """With pip's settings as they are before any requirements file."""
    served: Environment | None
    """None if the flags and files describe the interpreter too."""

    @property
    def environment(self) -> Environment:
        assert self.served, "a context for an environment has one"
        return self.served


def connect(options: Options, environment: Environment | None = None) -> Http:
    config = read_pip_config(environment.prefix if environment else likely_prefix(options.python))
    with suppress(BadInput):  # With no interpreter to serve, ours builds.
        python = environment.executable if environment else find_interpreter(options.python)
        config = config._replace(python=python)
    if options.index_url:
        config = config._replace(index_url=options.index_url, no_index=False)
    return Http(config, Cache(), offline=options.offline)


def context_for(options: Options, reporter: Reporter, machines: Machines | None = None) -> Context:
    """Return the context for the machines that the flags describe, or else for this one."""
    targets, environment = machines or describe(options, reporter)
    return Context(options, reporter, Group(targets), connect(options, environment), environment)


def context_inside(options: Options, reporter: Reporter) -> Context:
    """Return the context for an environment here. Flags and profiles may only name other GPUs."""
    context = context_for(options, reporter, describe(options, reporter, with_environment=True))
    if not (options.target or options.describes_another_machine or options.glibc):
        return context
    from paddle_fit.machine.system import detect_system

    asked = context.group
    environment = context.environment
    python = environment.python
    platform = environment.platform
    is_another_python = options.python_version and asked.python.version[:2] != python.version[:2]
    is_another_platform = options.platform and asked.platform != platform
    if is_another_python or is_another_platform:
        raise BadInput(
            Message(
                "flag.not-this-environment",
                executable=environment.executable,
                python=python,
                platform=platform,
            )
        )
    group = asked.on(detect_system(environment)).replacing(
        python=python, platform=platform, notes=()
    )
    return context._replace(group=group)


_TABLE_HEADER = rb"""(?im)^\W*(tool\s*\.\s*["']?)?paddle[-_]?fit["']?\s*([].]|=\s*\{)"""


def _may_have_the_table(path: Path) -> bool:
    """Look without parsing, so that a broken file with no table of ours is not an error."""
    with open(path, "rb") as stream:
        return bool(re.search(_TABLE_HEADER, stream.read(1 << 24).replace(b"\0", b"")))


def current_project(reporter: Reporter) -> Project | None:
    files = (folder / "pyproject.toml" for folder in (Path(), *Path.cwd().parents))
    path = next(filter(os.path.isfile, files), None)
    if not (path and os.access(path, os.R_OK) and _may_have_the_table(path)):
        return None
    if path.is_absolute():
        reporter.warn(Message("project.elsewhere", path=path))
        return None
    from paddle_fit.project.table import read_table

    return read_table(path)


def report_project_defaults(given: Recipe, taken: Recipe, reporter: Reporter) -> Recipe:
    """Say what the project's table has added to the command line, and return ``taken``."""
    if words := flags_added(given, taken):
        reporter.notice(Message("project.using", words=words))
    return taken


def apply_project(given: Recipe, reporter: Reporter) -> Recipe:
    project = current_project(reporter)
    return (
        report_project_defaults(given, project.with_defaults(given), reporter) if project else given
    )


def apply_project_flags(options: Options, reporter: Reporter) -> Options:
    """Add the table's flags, for a command that looks at this machine and has no requirements."""
    if not (project := current_project(reporter)):
        return options
    given = Recipe(InputNames(), options)
    taken = given._replace(options=project.with_defaults(given, for_this_machine=True).options)
    return report_project_defaults(given, taken, reporter).options

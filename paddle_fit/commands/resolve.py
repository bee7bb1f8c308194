"""``resolve`` and ``explain``: the newest build that fits, and its pip command."""

from __future__ import annotations

import os
import re
import shutil
from typing import TYPE_CHECKING, NamedTuple

from paddle_fit.messages import Message
from paddle_fit.model.build import PROJECTS, RECEIPT, release_of
from paddle_fit.model.dependency import users_dependencies
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import InputNames, Options, Recipe
from paddle_fit.model.pip_command import pip_commands
from paddle_fit.model.plan import Plan
from paddle_fit.model.platform import Command, shell_for
from paddle_fit.model.problem import Problem
from paddle_fit.model.target import markers
from paddle_fit.planning.channels import index_lines
from paddle_fit.planning.context import Context, apply_project, context_for
from paddle_fit.planning.planner import plan
from paddle_fit.planning.problems import apply_project_python, problem_for, read_inputs
from paddle_fit.planning.sources import IndexUse, Sources
from paddle_fit.resolver.explanation import Refusal
from paddle_fit.resolver.refinements import major_upgrade_warning

if TYPE_CHECKING:
    from paddle_fit.machine.interpreter import Environment


class Resolved(NamedTuple):
    plan: Plan
    commands: list[Command]
    """To be run in turn."""


def resolve(
    options: Options, reporter: Reporter, names: InputNames, shell: str | None = None
) -> Resolved:
    context, problem, sources = _problem(Recipe(names, options), reporter)
    answer = plan(problem, sources)
    style = shell_for(answer.group.platform, shell)
    python = "python"
    if environment := _environment_to_install_in(context):
        _warn_of_what_is_installed(environment, answer, reporter)
        python = _command_for(environment.executable)
    lines = index_lines(sources.inputs.options)
    if url := context.options.index_url:
        lines = [("--index-url", url), *(line for line in lines if line[0] != "--index-url")]
    constraints = users_dependencies(problem.constraints, markers(answer.group))
    commands = pip_commands(answer, python, lines, constraints)
    return Resolved(answer, [Command(tuple(words), style) for words in commands])


def explain(options: Options, reporter: Reporter, names: InputNames) -> Plan | Refusal:
    _, problem, sources = _problem(Recipe(names, options), reporter)
    try:
        return plan(problem, sources)
    except Refusal as refusal:
        return refusal


def _problem(given: Recipe, reporter: Reporter) -> tuple[Context, Problem, Sources]:
    names, options = apply_project(given, reporter)
    context = apply_project_python(context_for(options, reporter), names)
    problem, sources = problem_for(context, read_inputs(context, names), is_complete=False)
    if problem.requirements and problem.policy.torch_backend:
        index_use = IndexUse.REQUIRED  # Only PyTorch's index knows the addresses to give pip.
    elif options.offline or (options.matrix and not problem.requirements):
        index_use = IndexUse.NONE  # A pinned snapshot gives one answer, whatever the index holds.
    else:
        index_use = IndexUse.IF_IT_ANSWERS
    if problem.requirements and index_use is IndexUse.NONE:
        reporter.warn(Message("caution.offline"))
    return context, problem, sources._replace(index_use=index_use)


def _environment_to_install_in(context: Context) -> Environment | None:
    options = context.options
    is_for_here = not options.describes_another_machine and (options.python or not options.target)
    return context.served if is_for_here else None


def _command_for(executable: str) -> str:
    on_path = shutil.which("python")
    is_usual = on_path and os.path.normcase(on_path) == os.path.normcase(executable)
    return "python" if is_usual else executable


def _warn_of_what_is_installed(environment: Environment, answer: Plan, reporter: Reporter) -> None:
    build = answer.build
    for info in environment.site.glob("torch-*.dist-info"):
        if "torch" not in answer.versions and answer.nvidia_packages:
            reporter.warn(Message("caution.torch-unseen", version=info.stem.partition("-")[2]))
    for info in environment.site.glob("paddlepaddle*.dist-info"):
        project, _, version = info.stem.partition("-")
        name = project.replace("_", "-")
        if name not in PROJECTS:
            continue
        if not answer.program and re.fullmatch(r"\d+(\.\d+)+(\.post\d+)?", version):
            for warning in major_upgrade_warning(release_of(version), build.release):
                reporter.warn(warning)
        receipt = info / RECEIPT
        is_that_wheel = receipt.is_file() and answer.file.url.encode() in receipt.read_bytes()
        # pip keeps another build of the same version, and installs over the other project.
        misleads_pip = name != build.project or (build.is_gpu and version == build.version)
        if misleads_pip and not is_that_wheel:
            reporter.warn(
                Message(
                    "caution.pip-keeps-paddle", project=project, version=version, projects=PROJECTS
                )
            )

"""``resolve`` and ``explain``."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

from paddle_fit.errors import NetworkError
from paddle_fit.formats.pip_command import pip_command
from paddle_fit.jobs.planning import Planner, request_for, require_gpus, selection_for
from paddle_fit.jobs.session import Session
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.inputs import Inputs
from paddle_fit.resolver.plan import Plan
from paddle_fit.resolver.stand_ins import StandIns
from paddle_fit.threads import Task


def resolve(session: Session, requirements: Sequence[str] = ()) -> Plan:
    # Detection mostly waits for other processes, so the matrix loads meanwhile.
    detection = Task(lambda: session.targets).start()
    _ = session.matrix
    options, targets = session.options, detection.result()
    inputs = session.read_inputs(requirements) if requirements else Inputs()
    request, selection = request_for(session, inputs, targets[0]), selection_for(session, inputs)
    require_gpus(session, targets)
    # A pinned snapshot must give the same answer whatever the index holds today.
    if not options.offline and (requirements or not options.matrix):
        catalog = session.catalog(targets, inputs, http=session.http.with_impatience())
        try:
            return Planner(session, targets, selection, request, catalog).plan()
        except NetworkError as error:
            session.reporter.warn(
                f"Requirements were checked against the matrix alone: {error.message}"
            )
    elif requirements:
        session.reporter.warn(
            "Offline, the requirements were checked only against what the matrix knows."
        )
    return Planner(session, targets, selection, request, StandIns()).plan()


def _serves_this_interpreter(session: Session) -> bool:
    options = session.options
    return not options.describes_another_machine and bool(options.python or not options.target)


def _warn_of_an_installed_paddle(session: Session, plan: Plan) -> None:
    """pip keeps another build of the same version, and installs over the other package."""
    ours = plan.build.project.replace("-", "_")
    for info in session.environment.site.glob("paddlepaddle*.dist-info"):
        project, _, version = info.stem.partition("-")
        if project in ("paddlepaddle", "paddlepaddle_gpu") and (
            project != ours or version == plan.build.version
        ):
            session.reporter.warn(
                f"{project} {version} is installed, and pip will not replace it. First run "
                f"`pip uninstall {' '.join(PROJECTS)}`, or use `paddle-fit install`."
            )


def command_for(session: Session, plan: Plan) -> list[str]:
    python = "python"
    if _serves_this_interpreter(session):
        _warn_of_an_installed_paddle(session, plan)
        executable, on_path = session.environment.executable, shutil.which("python")
        if not on_path or os.path.normcase(on_path) != os.path.normcase(executable):
            python = executable
    return pip_command(plan, python, session.options.index_url)

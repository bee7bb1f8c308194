"""``dockerfile``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.files import write_atomically
from paddle_fit.formats import dockerfile as template
from paddle_fit.formats.dockerfile import LINKER_NAME, LOCK_NAME, Base
from paddle_fit.formats.lockfile import pip_flags, requirements_lock
from paddle_fit.jobs.locking import LockSettings, lock_for, plan_project
from paddle_fit.jobs.planning import Planner, request_for, require_gpus, selection_for
from paddle_fit.jobs.session import Session
from paddle_fit.machine.distributions import assumed_system
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.target import Python, Target
from paddle_fit.resolver.plan import Plan
from paddle_fit.resolver.rules import judge, rank
from paddle_fit.resolver.stand_ins import StandIns


class DockerBuild(NamedTuple):
    plan: Plan
    base: Base
    text: str
    copied: list[str]
    """The files that its COPY lines need."""


def _inside(base: Base, targets: Sequence[Target]) -> list[Target]:
    """The host gives a container its GPUs and driver; the image gives it the rest."""
    inside = []
    for target in targets:
        platform = target.platform.in_a_container
        system = assumed_system(platform, base.glibc)._replace(
            wsl=target.platform.is_windows or target.system.wsl
        )
        python = Python.usual(targets[0].python.version.short, platform)
        inside.append(target._replace(platform=platform, system=system, python=python, notes=()))
    return inside


def _plan_with_base(
    session: Session, inputs: Inputs, settings: LockSettings, earlier: Path | None, offline: bool
) -> tuple[Plan, Base]:
    """The best build on any base, and the first base that carries it."""
    selection, refusals, offers = selection_for(session, inputs), [], []
    plans: dict[object, Plan | None] = {}
    for base in template.bases(session.targets[0].python):
        targets = _inside(base, session.targets)
        request = request_for(session, inputs, targets[0])._replace(complete=True)
        if base.glibc not in plans:
            try:
                plans[base.glibc] = Planner(session, targets, selection, request, StandIns()).plan()
            except NothingFits as refusal:
                plans[base.glibc] = None
                refusals.append(refusal)
        if plan := plans[base.glibc]:
            offers.append((plan, base))
    if not offers:
        raise refusals[0]
    offers.sort(key=lambda offer: rank(offer[0].fit), reverse=True)
    plan, base = next((offer for offer in offers if offer[1].suits(offer[0])), offers[0])
    if not offline:
        plan = plan_project(session, plan.targets, inputs, settings, earlier)
        # The requirements may have moved the choice to a build with other needs.
        others = (b for _, b in offers if judge(plan.build, _inside(b, session.targets)).fits)
        base = next((each for each in (base, *others) if each.suits(plan)), base)
    if not base.suits(plan):
        raise NothingFits(
            f"No base image is known for {plan.build} with --system-cuda.",
            ["NVIDIA has deleted its images for CUDA 10."],
            ["Leave out --system-cuda."],
        )
    return plan, base


def dockerfile(
    session: Session, settings: LockSettings, folder: Path | None, step_only: bool
) -> DockerBuild:
    if session.options.glibc:
        raise BadInput("The base image decides the glibc.", "Leave out --glibc.")
    bases = template.bases(session.targets[0].python)
    inside = [target for base in bases for target in _inside(base, session.targets)]
    inputs = session.read_inputs(settings.arguments, settings.files, settings.constraints, inside)
    require_gpus(session, session.targets)
    offline = session.options.offline and folder is None
    plan, base = _plan_with_base(session, inputs, settings, folder and folder / LOCK_NAME, offline)
    lock = lock_for(session, plan, inputs, settings) if folder else None
    flags = pip_flags(plan, hashed=not settings.no_hashes)
    command = settings.command(session, "dockerfile")
    text = (
        template.step(plan, base, flags)
        if step_only
        else template.dockerfile(plan, base, flags, command)
    )
    copied = [LOCK_NAME, *([LINKER_NAME] if template.link_arguments(plan) else [])]
    if local := next(
        (r for r, _ in plan.packages if r.links and r.links[0].url.startswith("file:")), None
    ):
        session.reporter.warn(
            f"{local.name} comes from {local.links[0].url}, which a Docker build cannot see."
        )
    if folder and lock:
        existing = folder / "Dockerfile"
        if (
            not step_only
            and existing.exists()
            and b"paddle-fit dockerfile" not in existing.read_bytes()
        ):
            raise BadInput(
                f"{existing} was not written by paddle-fit.",
                "Choose another folder, or use --step.",
            )
        files = {
            LOCK_NAME: requirements_lock(lock._replace(command=command)),
            LINKER_NAME: template.linker_text(),
            "Dockerfile": text,
        }
        for name in copied if step_only else (*copied, "Dockerfile"):
            write_atomically(folder / name, files[name])
    return DockerBuild(plan, base, text, copied)

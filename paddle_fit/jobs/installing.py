"""``install`` and ``link``: plan, fetch, look, change, link, prove."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from paddle_fit.cache import digest, exclusive
from paddle_fit.emit.dockerfile import apt_packages, system_libraries
from paddle_fit.emit.lockreader import Locked, read_lock
from paddle_fit.errors import BadInput, NetworkError, NothingFits, OperationFailed
from paddle_fit.index.inputs import Inputs
from paddle_fit.install import fetch, installer, transaction
from paddle_fit.install.changes import Changes, changes_for
from paddle_fit.install.check import Check, check_installation
from paddle_fit.install.installed import Distribution, InstalledPaddle, distributions
from paddle_fit.jobs.environment_plan import EnvironmentPlanner
from paddle_fit.jobs.locking import beyond_the_lock, unreachable_advice
from paddle_fit.jobs.session import Session
from paddle_fit.matrix.build import PROJECTS
from paddle_fit.net.download import Downloaded
from paddle_fit.net.link import Link
from paddle_fit.resolver import undeclared
from paddle_fit.resolver.plan import Plan

Approval = Callable[[Plan, Changes, int], bool]
"""Shown the plan, its changes and the bytes to download; says whether to go on."""


class InstallSettings(NamedTuple):
    installer: str = "pip"
    dry_run: bool = False
    upgrade: bool = False
    break_system_packages: bool = False
    link_only: bool = False
    link_from: Sequence[str] = ()
    prove: bool = True


class Installation(NamedTuple):
    plan: Plan
    changes: Changes
    applied: bool = False
    linked: int = 0
    check: Check | None = None
    """None if nothing was applied, or if this very environment has passed before."""


def read_lock_inputs(session: Session, path: Path) -> Locked:
    _ = session.environment
    locked = read_lock(path, session.http)
    locked.require_complete(path)
    session.adopt(locked.inputs)
    return locked


def fetch_checked(
    session: Session, plan: Plan, links: Sequence[Link], inputs: Inputs
) -> dict[Link, Downloaded] | None:
    """Download everything. None if Paddle had to be measured first: the plan is then stale."""
    with_paddle = any(r.name in PROJECTS and r.links[0] in links for r, _ in plan.packages)
    unmeasured = with_paddle and plan.build.is_gpu and not plan.file.measured
    try:
        if unmeasured:
            session.learner.download_and_measure(plan.build, plan.file)
            return None
        files = fetch.download_all(session.http, links, "Downloading", session.reporter)
    except NetworkError as error:
        unreachable_advice(error, plan)
        raise
    names = {release.links[0]: release.name for release, _ in plan.packages if release.links}
    allowed = {each.name: each.hashes for each in inputs.requirements if each.hashes}
    for link, file in files.items():
        if file.sha256 not in allowed.get(names[link], {file.sha256}):
            raise OperationFailed(
                f"{link.filename} has SHA-256 {file.sha256}, which the lock does not list.",
                "The file has changed since it was locked. Find out why, then lock again.",
            )
    return files


def _missing_libraries_warning(session: Session, plan: Plan) -> None:
    target = plan.targets[0]
    missing = [name for name in system_libraries(plan) if name not in target.system.sonames]
    if missing and target.platform != "windows":
        session.reporter.warn(
            f"The system lacks {', '.join(missing)}. On Debian or Ubuntu: apt-get install "
            f"{' '.join(apt_packages(missing))}"
        )


def _apply(
    session: Session,
    plan: Plan,
    changes: Changes,
    files: Mapping[Link, Downloaded],
    held: Mapping[str, Distribution],
    settings: InstallSettings,
) -> None:
    environment = session.environment
    removals = [each for each in changes.removals if environment.holds(each.info)]
    command = installer.installer_command(
        settings.installer, environment, held.keys() - {r.name for r in changes.additions}
    )
    with tempfile.TemporaryDirectory(
        dir=session.cache.folder("wheels"), prefix=".staging-"
    ) as scratch:
        pip = installer.pip_for(environment, held)
        wheels = fetch.gather_wheels(
            session.http, changes.additions, files, Path(scratch), pip, session.reporter
        )
        session.reporter.notice(f"Installing {len(wheels)} packages with {settings.installer}")
        with transaction.replacing(environment, removals, list(wheels.values())):
            installer.install_wheels(command, wheels, Path(scratch))
    for release in changes.additions:
        if release.name in PROJECTS:
            file = plan.file._replace(sha256=files[release.links[0]].sha256)
            InstalledPaddle(distributions(environment)).note_build(plan.build, file)


def _prove(session: Session, plan: Plan, inputs: Inputs, changed: bool) -> Check | None:
    environment = session.environment
    held = distributions(environment)
    paddle = InstalledPaddle(held)
    modules = sorted(
        {each.name for each in inputs.requirements} & set(undeclared.companions()) & held.keys()
    )
    gpu_present = "libcuda.so.1" in plan.targets[0].system.sonames
    state = digest(
        repr((sorted(map(str, held.values())), modules, list(map(str, plan.targets)), gpu_present))
    )
    if not changed and paddle.receipt().get("passed") == state:
        return None
    session.reporter.notice("Checking the installation")
    check = check_installation(environment.executable, plan.build.is_gpu, modules)
    proven = check.passed and (
        check.gpu_count or session.options.names_the_gpus or not plan.build.is_gpu
    )
    with suppress(OSError, OperationFailed):
        paddle.note(passed=state if proven else None)
    return check


def install(
    session: Session,
    inputs: Inputs,
    settings: InstallSettings,
    approve: Approval,
    locked: Locked | None = None,
) -> Installation:
    environment = session.environment
    installer.installer_command(settings.installer, environment, ())
    if not settings.dry_run:
        installer.require_changeable(environment, settings.break_system_packages)
    with exclusive(session.cache.folder("locks") / digest(str(environment.site))[:16]):
        if not settings.dry_run and transaction.undo(environment):
            session.reporter.notice(
                "An earlier install was cut off; the environment was put back first."
            )
        return _install(session, inputs, settings, approve, locked)


def _install(
    session: Session,
    inputs: Inputs,
    settings: InstallSettings,
    approve: Approval,
    locked: Locked | None,
) -> Installation:
    environment = session.environment
    held = distributions(environment)
    paddle = InstalledPaddle(held)
    if settings.link_only and (not paddle.distribution or paddle.damage):
        raise BadInput(
            f"There is nothing to link in {environment.prefix}: "
            f"{paddle.damage or 'Paddle is not installed'}.",
            "Run `paddle-fit install`.",
        )
    planner = EnvironmentPlanner(
        session, inputs, held, settings.upgrade, keep_paddle=settings.link_only
    )
    approved = None
    while True:
        plan = planner.plan()
        if locked and (missing := beyond_the_lock(plan, locked)):
            raise NothingFits(
                "The lock does not fit this machine.", missing, ["Lock again for this machine."]
            )
        changes = changes_for(plan, held)
        links = [release.links[0] for release in changes.additions]
        if (plan.build.key, changes) != approved:
            _missing_libraries_warning(session, plan)
            sizes = fetch.sizes(session.http, links)
            fetch.require_space(session.http, sizes, environment.site, unpacked=True)
            if (
                not approve(plan, changes, fetch.still_to_download(session.http, sizes))
                or settings.dry_run
            ):
                return Installation(plan, changes)
            approved = (plan.build.key, changes)
        files = fetch_checked(session, plan, links, inputs)
        if files is not None:
            break
    if changes.additions:
        _apply(session, plan, changes, files, held, settings)
    arguments = [
        *plan.link_arguments,
        *(word for folder in settings.link_from for word in ("--from", folder)),
    ]
    was_linked = _link_state(environment.site)
    linked = installer.link(environment, arguments) if arguments else 0
    changed = bool(changes.additions) or was_linked != _link_state(environment.site)
    check = _prove(session, plan, inputs, changed) if settings.prove else None
    return Installation(plan, changes, True, linked, check)


def _link_state(site: Path) -> list[Path]:
    return sorted((*site.glob("paddle/libs/*"), *site.glob("*.pth")))

"""``install`` and ``link``: plan, fetch, look, change, link, prove."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from paddle_fit.cache import upkeep
from paddle_fit.cache.folder import digest
from paddle_fit.diagnosing.examination import blames_a_library, check_findings
from paddle_fit.errors import BadInput, NetworkError, NothingFits, OperationFailed
from paddle_fit.formats.dockerfile import apt_packages, system_libraries
from paddle_fit.formats.lockreader import Locked, read_lock
from paddle_fit.installing import access, fetch, hashes, tools
from paddle_fit.installing.apply import Change, apply
from paddle_fit.installing.building import Builder
from paddle_fit.installing.changes import Changes, changes_for
from paddle_fit.installing.check import DRIVER_LIBRARY, Check, check_installation
from paddle_fit.installing.installed import (
    Distribution,
    InstalledPaddle,
    distributions,
    distributions_in,
    slot_of,
)
from paddle_fit.installing.layout import Layout
from paddle_fit.installing.linking import link
from paddle_fit.installing.staging import require_file_lists
from paddle_fit.jobs.environment_plan import EnvironmentPlanner
from paddle_fit.jobs.locking import beyond_the_lock, unreachable_advice
from paddle_fit.jobs.session import Session
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.link import Link
from paddle_fit.net.ranges import LocalBlob
from paddle_fit.resolver import undeclared
from paddle_fit.resolver.cuda_supply import Supply
from paddle_fit.resolver.plan import Plan
from paddle_fit.wheel.archive import Archive
from paddle_fit.wheel.inspection import measure
from paddle_fit.wheel.unpacked import Unpacked

Approval = Callable[[Plan, Changes, int], bool]
"""Shown the plan, its changes and the bytes to download; says whether to go on."""


class InstallSettings(NamedTuple):
    installer: str | None = None
    dry_run: bool = False
    upgrade: bool = False
    break_system_packages: bool = False
    link_only: bool = False
    link_from: Sequence[str] = ()
    prove: bool = True
    force_wheels: bool = False
    copy: bool = False


class Installation(NamedTuple):
    plan: Plan
    changes: Changes
    applied: bool = False
    linked: int = 0
    check: Check | None = None
    """None if nothing was applied, or if this very environment has passed before."""


class Prepared(NamedTuple):
    plan: Plan
    changes: Changes
    files: Mapping[Link, fetch.Fetched] | None
    """None if it was not approved."""


def read_lock_inputs(session: Session, path: Path, constraints: Sequence[str]) -> Locked:
    limits = session.read_inputs(constraints=constraints)
    locked = read_lock(path, session.http, session.targets[0])
    locked.require_complete(path)
    session.adopt(locked.inputs)
    return locked._replace(inputs=locked.inputs._replace(constraints=limits.constraints))


def _fetch_and_measure(
    session: Session, plan: Plan, downloads: fetch.Downloads
) -> Mapping[Link, fetch.Fetched] | None:
    """None if Paddle had never been measured, after which the plan is stale."""
    paddle = next(release.links[0] for release, _ in plan.packages if release.name in PROJECTS)
    found = []

    def look(link: Link, wheel: fetch.Fetched) -> None:
        if link == paddle and plan.build.is_gpu and not plan.file.measured:
            contents = (
                wheel
                if isinstance(wheel, Unpacked)
                else Archive(LocalBlob(wheel.path), link.filename)
            )
            found.append((plan.build, plan.file, measure(contents)))

    try:
        files = downloads.fetch("Downloading", session.reporter, look)
    except NetworkError as error:
        unreachable_advice(error, plan)
        raise
    finally:
        session.learner.record(found)
    return None if found else files


def prepare(
    session: Session,
    make_plan: Callable[[], tuple[Plan, Changes]],
    inputs: Inputs,
    locked: Locked | None,
    approve: Approval,
    fetcher: fetch.Fetcher,
    destination: Path,
) -> Prepared:
    approved = None
    while True:
        plan, changes = make_plan()
        if locked and (missing := beyond_the_lock(plan, locked)):
            raise NothingFits(
                "The lock does not fit this machine.", missing, ["Lock again for this machine."]
            )
        if session.http.config.require_hashes:
            hashes.require_pinned_and_hashed(changes.additions, inputs)
        downloads = fetch.Downloads(session.http, [r.links[0] for r in changes.additions], fetcher)
        if (plan.build.key, changes.lines()) != approved:
            downloads.require_space(destination)
            if not approve(plan, changes, downloads.bytes_missing):
                return Prepared(plan, changes, None)
            approved = (plan.build.key, changes.lines())
        if (files := _fetch_and_measure(session, plan, downloads)) is not None:
            hashes.require_matching(changes.additions, files, inputs)
            return Prepared(plan, changes, files)


def _missing_libraries_warning(session: Session, plan: Plan) -> None:
    target = plan.targets[0]
    missing = [name for name in system_libraries(plan) if name not in target.system.sonames]
    if missing and not target.platform.is_windows:
        session.reporter.warn(
            f"The system lacks {', '.join(missing)}. On Debian or Ubuntu: apt-get install "
            f"{' '.join(apt_packages(missing))}"
        )


def _require_unhidden(session: Session, plan: Plan, ahead: Sequence[Distribution]) -> None:
    """A package that comes before site-packages on the path is imported in place of ours."""
    planned = {slot_of(release.name): release for release, _ in plan.packages}
    for each in ahead:
        release = planned.get(slot_of(each.release.name))
        if release and release.name in PROJECTS and plan.build.origin != str(each.info.parent):
            raise BadInput(
                f"{each} in {each.info.parent} is outside the environment, and Python would import "
                "it in place of the one that this installs.",
                "Take that folder off PYTHONPATH (for the user's site, set PYTHONNOUSERSITE=1), or "
                "uninstall it there.",
            )
        if release and release.name not in PROJECTS and release.version != each.release.version:
            session.reporter.warn(
                f"{each} in {each.info.parent} is outside the environment and stays. Python "
                f"imports it in place of {release.name} {release.version}; take it off the path."
            )


def _prove(session: Session, plan: Plan, inputs: Inputs, changed: bool) -> Check | None:
    environment = session.environment
    held = distributions(environment)
    paddle = InstalledPaddle(held)
    modules = sorted(
        {each.name for each in inputs.requirements} & set(undeclared.companions()) & held.keys()
    )
    has_driver = DRIVER_LIBRARY in plan.targets[0].system.sonames
    libraries = sorted(plan.targets[0].system.cuda_libraries.values(), key=str)
    targets = list(map(str, plan.targets))
    state = digest(repr((sorted(map(str, held.values())), modules, targets, has_driver, libraries)))
    if not changed and paddle.receipt().get("passed") == state:
        return None
    session.reporter.notice("Checking the installation")
    named = session.options.names_the_gpus
    check = check_installation(
        environment.executable, plan.build.is_gpu, modules, named and not has_driver
    )
    if check.needs_driver:
        session.reporter.warn(
            "NOT checked: this build cannot be imported without the NVIDIA driver's libcuda.so.1, "
            "which is not here. No other library was found missing, but no value was computed."
        )
    proven = check.passed and (check.gpu_count or named or not plan.build.is_gpu)
    linked = any(name.startswith("nvidia-cublas") for name in _linked_packages(environment.site))
    with suppress(OSError, OperationFailed):
        if paddle.distribution and environment.holds(paddle.distribution.info):
            paddle.note(
                passed=state if proven else None,
                failed_with_wheels=linked and blames_a_library(check_findings(check, plan.build)),
            )
    return check


def _linked_packages(site: Path) -> list[str]:
    return [
        record.parent.name.replace("_", "-")
        for record in site.glob("nvidia_*.dist-info/RECORD")
        if b"paddle/libs/" in record.read_bytes()
    ]


def install(
    session: Session,
    inputs: Inputs,
    settings: InstallSettings,
    approve: Approval,
    locked: Locked | None = None,
) -> Installation:
    environment, config = session.environment, session.http.config
    settings = settings._replace(installer=tools.installer_named(settings.installer))
    config.require_supported(installing=True)
    access.require_virtualenv(environment, config)
    if not settings.dry_run:
        allowed = settings.break_system_packages or config.break_system_packages
        access.require_changeable(environment, allowed)
    elif access.was_cut_off(environment):
        session.reporter.warn("An earlier install was cut off; a real run completes it first.")
    nearby = Path(".venv").absolute()
    if (nearby / "pyvenv.cfg").exists() and nearby.resolve() != Path(environment.prefix).resolve():
        session.reporter.warn(
            f"{nearby} is not active, so {environment.prefix} is the one to be changed. To change "
            "the other, pass --python .venv."
        )
    holding = nullcontext() if settings.dry_run else access.holding(environment, session.reporter)
    with holding, upkeep.using(session.cache):
        done = _install(session, inputs, settings, approve, locked)
        if settings.link_only and done.applied and done.check and not settings.force_wheels:
            failed = blames_a_library(check_findings(done.check, done.plan.build))
            if failed and not (settings.link_from or session.options.system_cuda):
                session.reporter.notice("The CUDA libraries in use fail the check.")
                return _install(
                    session, inputs, settings._replace(force_wheels=True), approve, None
                )
        return done


def _install(
    session: Session,
    inputs: Inputs,
    settings: InstallSettings,
    approve: Approval,
    locked: Locked | None,
) -> Installation:
    environment = session.environment
    own, visible = distributions_in(Layout(environment).sites), distributions(environment)
    held = {**visible, **{each.release.name: each for each in own}}
    if any(name in PROJECTS for name in (each.release.name for each in own)):
        held = {n: d for n, d in held.items() if n not in PROJECTS or d in own}
    path = list(map(Path, environment.sys_path))
    ahead = distributions_in(
        path[: next((i for i, p in enumerate(path) if environment.holds(p / "x")), 0)]
    )
    paddle = InstalledPaddle(held)
    if settings.link_only and (not paddle.distribution or paddle.damage):
        raise BadInput(
            f"There is nothing to link in {environment.prefix}: "
            f"{paddle.damage or 'Paddle is not installed'}.",
            "Run `paddle-fit install`.",
        )
    if settings.link_only and paddle.distribution not in own:
        raise BadInput(
            f"The Paddle in {paddle.site} is outside {environment.prefix}, so it is not changed.",
            "Pass its own interpreter as --python, or run `paddle-fit install` to give this "
            "environment a Paddle of its own.",
        )
    planner = EnvironmentPlanner(
        session, inputs, held, settings.upgrade, settings.link_only, not settings.force_wheels
    )

    def make_plan() -> tuple[Plan, Changes]:
        plan = planner.plan()
        changes = changes_for(plan, own)
        _missing_libraries_warning(session, plan)
        _require_unhidden(session, plan, ahead)
        require_file_lists(changes.removals)
        return plan, changes

    fetcher = fetch.unpacked if settings.installer == tools.AUTO else fetch.in_any_form
    plan, changes, files = prepare(
        session, make_plan, inputs, locked, approve, fetcher, environment.site
    )
    if files is None:
        return Installation(plan, changes)
    forced = settings.force_wheels and plan.fit.supply is Supply.DECLARED
    arguments = [
        *dict.fromkeys([*plan.link_arguments, *plan.nvidia_packages * forced]),
        *(f"--from={os.path.abspath(folder)}" for folder in settings.link_from),
    ]
    was_linked = _link_state(environment.site)
    if changes.additions:
        editables = {each.name for each in inputs.requirements if each.editable}
        change = Change(
            plan,
            changes,
            files,
            own,
            editables,
            arguments,
            str(settings.installer),
            not settings.copy,
        )
        session.reporter.notice(f"Installing {len(changes.additions)} packages")
        builder = Builder(tools.pip_for(environment, held), session.http, session.reporter)
        linked = apply(change, environment, builder)
    else:
        linked = link(environment, arguments)
    changed = bool(changes.additions) or was_linked != _link_state(environment.site)
    check = _prove(session, plan, inputs, changed or settings.link_only) if settings.prove else None
    return Installation(plan, changes, True, linked, check)


def _link_state(site: Path) -> list[Path]:
    return sorted((*site.glob("paddle/libs/*"), *site.glob("*.pth")))

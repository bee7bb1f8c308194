"""``install --download-only``: a folder that installs on a machine with no network."""

from __future__ import annotations

import re
import sys
from contextlib import nullcontext
from pathlib import Path

from paddle_fit.cache import upkeep
from paddle_fit.errors import BadInput
from paddle_fit.files import write_atomically
from paddle_fit.formats.dockerfile import LINKER_NAME, LOCK_NAME, linker_text
from paddle_fit.formats.lockfile import Lock, requirements_lock
from paddle_fit.formats.lockreader import Locked
from paddle_fit.installing import fetch
from paddle_fit.installing.building import Builder
from paddle_fit.installing.changes import Changes
from paddle_fit.jobs.installing import Approval, Installation, prepare
from paddle_fit.jobs.locking import LockSettings, plan_project
from paddle_fit.jobs.session import Session
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.link import Link
from paddle_fit.resolver.plan import Plan
from paddle_fit.resolver.solve import Package


def _require_ours(folder: Path) -> None:
    lock = folder / LOCK_NAME
    if lock.exists() and not re.search(rb"(?m)^# command: .*--download-only", lock.read_bytes()):
        raise BadInput(
            f"{lock} was not written by --download-only, and would be replaced.",
            "Choose another folder.",
        )


def make_wheelhouse(
    session: Session,
    inputs: Inputs,
    settings: LockSettings,
    folder: Path,
    approve: Approval,
    locked: Locked | None,
) -> Installation:
    def make_plan() -> tuple[Plan, Changes]:
        plan = plan_project(session, session.targets, inputs, settings, None)
        return plan, Changes(tuple(release for release, _ in plan.packages), ())

    _require_ours(folder)
    with upkeep.using(session.cache):
        plan, changes, files = prepare(
            session, make_plan, inputs, locked, approve, fetch.as_published, folder
        )
        if files is None:
            return Installation(plan, changes)
        folder.mkdir(parents=True, exist_ok=True)
        # Source packages are built here, since a build needs the network.
        builder = Builder([sys.executable, "-m", "pip"], session.http, session.reporter)
        packages = []
        for release, via in plan.packages:
            file = files.get(release.links[0])
            with (
                nullcontext(file)
                if file and release.is_wheel
                else builder.wheel(release, file) as wheel
            ):
                name = fetch.put_in_folder(wheel, folder).name
            if not release.is_wheel and not name.endswith("-any.whl"):
                session.reporter.warn(f"{name} was compiled here; it may not suit the target.")
            packages.append(Package(release._replace(links=(Link(name, wheel.sha256),)), via))
    for each in (each for each in inputs.requirements if each.editable):
        session.reporter.warn(f"A wheelhouse cannot hold an editable, so {each.name} is a copy.")
    options = [("--no-index", ""), ("--find-links", ".")]
    lock = Lock(
        plan,
        packages,
        [*settings.command(session, "install"), "--download-only", "."],
        index_options=options,
    )
    if plan.link_arguments:
        write_atomically(folder / LINKER_NAME, linker_text())
    write_atomically(folder / LOCK_NAME, requirements_lock(lock, by_name=True))
    return Installation(plan, changes, applied=True)

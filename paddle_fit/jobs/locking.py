"""``lock`` and ``lock --check``."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit.errors import BadInput, NetworkError, NothingFits
from paddle_fit.files import write_atomically
from paddle_fit.formats.lockfile import Lock, pylock, requirements_lock
from paddle_fit.formats.lockreader import Locked, read_lock
from paddle_fit.formats.pip_command import flags
from paddle_fit.jobs.planning import Planner, request_for, require_gpus, selection_for
from paddle_fit.jobs.session import Session
from paddle_fit.model.build import PADDLE_SOURCE, PROJECTS
from paddle_fit.model.inputs import Inputs, canonical
from paddle_fit.model.target import Target
from paddle_fit.model.urls import as_url
from paddle_fit.resolver.plan import Plan
from paddle_fit.resolver.solve import Package
from paddle_fit.text import without_credentials

_INDEX_OPTIONS = (
    "--index-url",
    "--extra-index-url",
    "--find-links",
    "--no-index",
    "--trusted-host",
)


class LockSettings(NamedTuple):
    arguments: Sequence[str] = ()
    files: Sequence[str] = ()
    constraints: Sequence[str] = ()
    no_hashes: bool = False
    upgrade: bool = False
    upgrade_packages: Sequence[str] = ()

    def command(self, session: Session, name: str) -> list[str]:
        """Without the flags that do not change what is locked, so that the bytes stay the same."""
        words = ["paddle-fit", name, *self.arguments]
        for flag, values in (("-r", self.files), ("-c", self.constraints)):
            words += [word for value in values for word in (flag, value)]
        words += flags(session.options._replace(offline=False)) + ["--no-hashes"] * self.no_hashes
        return [without_credentials(word) for word in words]


def plan_project(
    session: Session,
    targets: Sequence[Target],
    inputs: Inputs,
    settings: LockSettings,
    earlier: Path | None,
) -> Plan:
    require_gpus(session, targets)
    request = request_for(session, inputs, targets[0])._replace(complete=True)
    if earlier and earlier.is_file() and not settings.upgrade:
        locked, freed = (
            read_lock(earlier, session.http, targets[0]),
            set(map(canonical, settings.upgrade_packages)),
        )
        request = request._replace(
            preferred={n: v for n, v in locked.versions.items() if n not in freed}
        )
        if locked.paddle and (url := locked.paddle.requirement.url) and not freed & set(PROJECTS):
            request = request._replace(preferred_build=session.learner.hold(url))
    selection = selection_for(session, inputs)
    catalog = session.catalog(
        targets,
        inputs,
        fresh=settings.upgrade or bool(settings.upgrade_packages),
        locked=request.preferred,
    )
    try:
        return Planner(session, targets, selection, request, catalog).plan()
    except NothingFits:
        if not catalog.reused_a_page or session.options.offline:
            raise
    # What is missing may have been published in the last few minutes.
    return Planner(
        session,
        targets,
        selection,
        request,
        session.catalog(targets, inputs, fresh=True, locked=request.preferred),
    ).plan()


def unreachable_advice(error: NetworkError, plan: Plan) -> None:
    if plan.build.source == PADDLE_SOURCE:
        error.hint += (
            " If Paddle's own hosts cannot be reached from here, use --source pypi or a mirror."
        )


def _with_hashes(session: Session, plan: Plan, folders_allowed: bool) -> list[Package]:
    unhashed = {
        release.links[0]: release.name
        for release, _ in plan.packages
        if not release.links[0].sha256
    }
    if not unhashed:
        return list(plan.packages)
    from paddle_fit.cache import upkeep
    from paddle_fit.installing.fetch import Downloads, in_any_form, is_file

    for link, name in unhashed.items():
        if not is_file(link) and not folders_allowed:
            raise BadInput(
                f"{name} comes from {link.url}, which has no hash.",
                "Pass --no-hashes, or use -o pylock.toml.",
            )
    try:
        with upkeep.using(session.cache):
            downloads = Downloads(session.http, list(unhashed), in_any_form)
            files = downloads.fetch("Hashing what the index gives no hash for", session.reporter)
    except NetworkError as error:
        unreachable_advice(error, plan)
        error.hint += " --no-hashes needs no download."
        raise
    hashed = {link: link._replace(sha256=file.sha256) for link, file in files.items()}
    return [
        Package(
            release._replace(links=tuple(hashed.get(link, link) for link in release.links)), via
        )
        for release, via in plan.packages
    ]


def lock_for(
    session: Session, plan: Plan, inputs: Inputs, settings: LockSettings, as_pylock: bool = False
) -> Lock:
    if not plan.build.read:
        session.reporter.warn(
            "Paddle's own metadata could not be read; its requirements here are those of its "
            "nearest relative."
        )
    options = {option: None for option in inputs.options if option[0] in _INDEX_OPTIONS}
    if session.options.index_url:
        # The line drops every extra index that pip has so far, so those in force follow it.
        options = {
            ("--index-url", as_url(session.options.index_url)): None,
            **{
                ("--extra-index-url", as_url(u)): None for u in session.http.config.extra_index_urls
            },
            **{o: None for o in options if not o[0].endswith("index-url")},
        }
    for source in session.sources:
        if source.startswith("file:") and any(
            r.name not in PROJECTS and r.links[0].url.startswith(source) for r, _ in plan.packages
        ):
            options["--find-links", source] = None
    return Lock(
        plan,
        plan.packages if settings.no_hashes else _with_hashes(session, plan, as_pylock),
        settings.command(session, "lock"),
        settings.arguments,
        settings.files,
        settings.constraints,
        list(options),
        hashed=not settings.no_hashes,
        editables={each.name for each in inputs.requirements if each.editable},
    )


def lock(session: Session, settings: LockSettings, output: Path | None) -> tuple[Plan, str]:
    """With no ``output``, nothing is written."""
    inputs = session.read_inputs(settings.arguments, settings.files, settings.constraints)
    if output and any(
        output.resolve() == Path(name).resolve()
        for name in (*settings.files, *settings.constraints)
    ):
        raise BadInput(f"{output} is an input too, and would be overwritten.", "Choose another -o.")
    as_pylock = output is not None and output.suffix.lower() == ".toml"
    if output and as_pylock and not re.fullmatch(r"pylock(\.[^.]+)?\.toml", output.name):
        raise BadInput(
            f"PEP 751 does not allow the name {output.name}.",
            "Use pylock.toml or pylock.NAME.toml.",
        )
    plan = plan_project(session, session.targets, inputs, settings, output)
    locked = lock_for(session, plan, inputs, settings, as_pylock)
    text = pylock(locked) if as_pylock else requirements_lock(locked)
    if output:
        write_atomically(output, text)
    return plan, text


def beyond_the_lock(plan: Plan, locked: Locked) -> list[str]:
    pinned = {each.name for each in locked.inputs.requirements}
    return [
        f"{release.name} is needed{f' by {via[0]}' if via and via[0] else ''}, and is not in the "
        "lock."
        for release, via in plan.packages
        if release.name not in pinned
    ]


def check_lock(session: Session, settings: LockSettings, path: Path) -> list[str]:
    """Resolve again inside the lock's pins. Returns what is wrong with it."""
    if not path.exists():
        return [f"There is no {path}."]
    locked = read_lock(path, session.http, session.targets[0])
    locked.require_complete(path)
    given = (settings.arguments, settings.files, settings.constraints)
    recorded = [
        list(map(str, locked.record.get(key, ()))) for key in ("arguments", "files", "constraints")
    ]
    inputs = session.read_inputs(*(given if any(given) else recorded))
    session.adopt(locked.inputs)
    inputs = inputs._replace(
        constraints=(
            *inputs.constraints,
            *(each._replace(origin=path.name) for each in locked.inputs.requirements),
        ),
        options=(*inputs.options, *locked.inputs.options),
        links=locked.inputs.links,
    )
    require_gpus(session, session.targets)
    try:
        plan = plan_project(session, session.targets, inputs, settings, None)
    except NothingFits as refusal:
        return [refusal.message, *refusal.reasons]
    needed = {release.name for release, _ in plan.packages}
    unused = [each.name for each in locked.inputs.requirements if each.name not in needed]
    problems = beyond_the_lock(plan, locked)
    # NVIDIA's wheels do no harm on a machine that has the libraries already.
    return problems + [
        f"{name} is in the lock, and nothing needs it."
        for name in unused
        if not name.startswith("nvidia-")
    ]

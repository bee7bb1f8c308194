"""What a lock that exists already says: its pins and their files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement

from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.events import Reporter
from paddle_fit.formats.lockfile import comment
from paddle_fit.formats.lockreader import read_lock, read_record
from paddle_fit.model.build import PROJECTS, release_of
from paddle_fit.model.inputs import Inputs, UserRequirement, parse_requirement
from paddle_fit.model.message import Message
from paddle_fit.model.plan import Package, Plan
from paddle_fit.model.request import Request
from paddle_fit.planning.context import Context
from paddle_fit.resolver.installed_stack import THE_ENVIRONMENT


def _upgrades(texts: Sequence[str]) -> list[UserRequirement]:
    """As in uv, ``-P tqdm==4.66`` also says where to."""
    try:
        return [UserRequirement(parse_requirement(text), "--upgrade-package") for text in texts]
    except InvalidRequirement as fault:
        raise BadInput(Message("lock.bad-upgrade", fault=str(fault).splitlines()[0])) from None


def keeping_pins(
    request: Request, context: Context, path: Path | None, upgrade: bool, freed: Sequence[str] = ()
) -> Request:
    upgrades, inputs = _upgrades(freed), request.inputs
    bounds = [each for each in upgrades if each.requirement.specifier or each.requirement.url]
    request = request._replace(
        fresh=upgrade or bool(freed),
        inputs=inputs._replace(constraints=(*inputs.constraints, *bounds)),
    )
    if upgrade or not (path and path.is_file()):
        return request
    locked, names = read_lock(path, context.http, context.group.oldest), {e.name for e in upgrades}
    for name in sorted(names - {each.name for each in locked.inputs.requirements} - set(PROJECTS)):
        context.reporter.warn(Message("lock.not-in-it", name=name, path=path))
    keeps_paddle = locked.paddle and not names & set(PROJECTS)
    is_for_the_same = locked.targets == [comment(f"target: {each}") for each in context.group]
    return request._replace(
        preferred={name: version for name, version in locked.versions.items() if name not in names},
        previous=next(
            (release_of(str(v)) for n, v in locked.versions.items() if n in PROJECTS), None
        ),
        preferred_build=locked.paddle.requirement.url if locked.paddle and keeps_paddle else None,
        locked_hashes={
            each.name: each.hashes
            for each in locked.inputs.requirements
            if is_for_the_same and each.hashes and each.name not in names
        },
    )


def warn_of_surprises(packages: Iterable[Package], request: Request, reporter: Reporter) -> None:
    for release, _ in packages:
        before, now = request.locked_hashes.get(release.name), {e.sha256 for e in release.links}
        locked = request.preferred.get(release.name)
        if locked and locked > release.version:
            reporter.warn(
                Message("lock.goes-back", name=release.name, locked=locked, now=release.version)
            )
        if before and locked == release.version and any(now) and not before & now:
            reporter.warn(Message("lock.other-bytes", name=release.name, version=release.version))


def read_complete_lock(path: Path, context: Context) -> Inputs:
    locked = read_lock(path, context.http, context.group.oldest)
    locked.require_complete(path)
    return locked.inputs


def with_policy_of_lock(request: Request, path: Path | None) -> Request:
    """A lock from before a rule was known still installs, with warnings."""
    record = read_record(path) if path else None
    if record is None:
        return request
    stack = request.stack._replace(
        refuses_misfits=record.get("stack") == "fits", refuses_shared_files="stack" in record
    )
    return request._replace(stack=stack, is_locked=True)


def beyond_the_lock(plan: Plan, pins: Inputs) -> list[Message]:
    pinned = {each.name for each in pins.requirements}
    return [
        Message("lock.would-break", name=release.name)
        if THE_ENVIRONMENT in via
        else Message("lock.needed-by", name=release.name, parent=via[0])
        if via and via[0]
        else Message("lock.needed", name=release.name)
        for release, via in plan.packages
        if release.name not in pinned
    ]


def require_within_the_lock(plan: Plan, pins: Inputs) -> None:
    if missing := beyond_the_lock(plan, pins):
        raise NothingFits(Message("lock.misfit"), missing, [Message("lock.lock-again")])

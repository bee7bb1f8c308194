"""The steps before the first change: plan, ask the user, fetch, and inspect Paddle's wheel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit.environment import fetch
from paddle_fit.environment.fetch import Fetched, is_file
from paddle_fit.environment.installed import slot_of
from paddle_fit.environment.inventory import Changes
from paddle_fit.errors import BadInput, NetworkError, OperationFailed
from paddle_fit.messages import Message
from paddle_fit.model.build import PADDLE_SOURCE, PROJECTS
from paddle_fit.model.dependency import applies, pins_exactly
from paddle_fit.model.inputs import Inputs, UserRequirement
from paddle_fit.model.plan import Plan, Proposal
from paddle_fit.model.problem import Problem
from paddle_fit.model.release import Release
from paddle_fit.model.target import Group, markers
from paddle_fit.model.urls import Link
from paddle_fit.net.pipconfig import PipConfig
from paddle_fit.net.ranges import LocalBlob
from paddle_fit.planning.planner import plan as make_plan
from paddle_fit.planning.sources import Sources
from paddle_fit.wheel.archive import Archive
from paddle_fit.wheel.inspection import Inspection, measure
from paddle_fit.wheel.unpacked import Unpacked


class HashRequirements(NamedTuple):
    """What the user's ``--hash`` options demand of a plan and of its files."""

    entries: Sequence[UserRequirement]
    """The requirements and constraints that apply to the target."""

    @classmethod
    def of(cls, inputs: Inputs, group: Group) -> HashRequirements:
        entries = (*inputs.requirements, *inputs.constraints)
        environment = markers(group)
        return cls([entry for entry in entries if applies(entry.requirement, environment)])

    def covers(self, release: Release) -> bool:
        return any(
            entry.demanded_hashes and slot_of(entry.name) == slot_of(release.name)
            for entry in self.entries
        )

    def require_complete(self, releases: Iterable[Release], config: PipConfig) -> None:
        """Refuse unpinned or unhashed packages if any has a ``--hash``, as pip does."""
        entries = self.entries
        has_hashes = any(entry.hashes for entry in entries) and not config.no_require_hashes
        if not (config.require_hashes or has_hashes):
            return
        pinned = {
            slot_of(entry.name)
            for entry in entries
            if entry.requirement.url or pins_exactly(entry.requirement.specifier)
        }
        hashed = {slot_of(entry.name) for entry in entries if entry.demanded_hashes}
        # PEP 751 lets a lock name a folder or a repository, which has no hash.
        exempt = {entry.name for entry in entries if entry.origin.endswith(".toml")}
        lacking = [
            release.name
            for release in releases
            if (
                slot_of(release.name) not in pinned & hashed
                if is_file(release.links[0])
                else config.require_hashes or release.name not in exempt
            )
        ]
        if lacking:
            raise BadInput(Message("lock.hashes-required", names=lacking))

    def require_matching(self, releases: Iterable[Release], files: Mapping[Link, Fetched]) -> None:
        links = {slot_of(release.name): release.links[0] for release in releases if release.links}
        for entry in self.entries:
            if entry.demanded_hashes and (link := links.get(slot_of(entry.name))):
                found = files[link].sha256 if link in files else link.sha256
                if found is None:
                    raise BadInput(
                        Message("change.cannot-be-hashed", url=link.url, origin=entry.origin)
                    )
                if found not in entry.demanded_hashes or found not in (entry.hashes or {found}):
                    raise OperationFailed(
                        Message(
                            "change.hash-not-listed",
                            file=link.filename,
                            found=found,
                            origin=entry.origin,
                        )
                    )


class Destination(NamedTuple):
    folder: Path
    fetcher: fetch.Fetcher
    changes_for: Callable[[Plan], Changes]
    """It may refuse the plan."""
    hardlink: bool = False


class Prepared(NamedTuple):
    plan: Plan
    changes: Changes
    files: Mapping[Link, Fetched] | None
    """None in a dry run, or if the user said no."""


def prepare(
    problem: Problem, sources: Sources, destination: Destination, *, dry_run: bool, ask: bool = True
) -> Prepared:
    """Plan, ask and fetch. If measuring Paddle changes the plan, ask the user again."""
    approved = None
    reporter = sources.reporter
    while True:
        plan = make_plan(problem, sources)
        changes = destination.changes_for(plan)
        demands = HashRequirements.of(sources.inputs, plan.group)
        demands.require_complete(changes.additions, sources.http.config)
        links = [release.links[0] for release in changes.additions]
        downloads = fetch.Downloads(sources.http, links, destination.fetcher)
        if (plan.build.key, changes.lines()) != approved:
            downloads.require_space(destination.folder, hardlink=destination.hardlink)
            is_a_question = ask and any(changes)
            if is_a_question:
                place = str(destination.folder)
                reporter.propose(Proposal(plan, changes.lines(), downloads.bytes_missing, place))
            if dry_run or (is_a_question and not reporter.confirm()):
                return Prepared(plan, changes, None)
            approved = (plan.build.key, changes.lines())
        try:
            files = downloads.fetch(Message("install.downloading"), reporter)
        except NetworkError as error:
            raise with_hosts_hint(error, plan) from None
        paddle = next(release.links[0] for release in plan.releases if release.name in PROJECTS)
        if paddle in files and plan.build.is_gpu and not plan.file.measured:
            sources.builds.record([(plan.build, plan.file, _measure(files[paddle], paddle))])
        else:
            demands.require_matching(changes.additions, files)
            return Prepared(plan, changes, files)


def _measure(wheel: Fetched, link: Link) -> Inspection:
    if isinstance(wheel, Unpacked):
        return measure(wheel)
    return measure(Archive(LocalBlob(wheel.path), link.filename))


def with_hosts_hint(error: NetworkError, plan: Plan) -> NetworkError:
    if plan.build.source == PADDLE_SOURCE:
        error.add_hint(Message("advice.other-hosts"))
    return error

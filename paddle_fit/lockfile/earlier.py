"""A lock that exists already: what its pins ask of a plan, and whether it may be replaced."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement

from paddle_fit._util.user_files import UserFile, is_intact, stamped, unstamped
from paddle_fit.errors import BadInput, NothingFits, OperationFailed, PaddleFitError
from paddle_fit.lockfile.reading import (
    MERGE_CONFLICT,
    UNCHECKED,
    ParsedLock,
    pinned_versions,
    read_lock,
    read_record,
    version_in_url,
)
from paddle_fit.lockfile.record import recorded
from paddle_fit.lockfile.writing import HEADING
from paddle_fit.messages import Message
from paddle_fit.model.build import CPU_PROJECT, PROJECTS, PYPI_SOURCE
from paddle_fit.model.dependency import PADDLE
from paddle_fit.model.events import Reporter
from paddle_fit.model.inputs import Inputs, UserRequirement, parse_requirement
from paddle_fit.model.options import Options, Upgrades
from paddle_fit.model.plan import Package, Plan
from paddle_fit.model.problem import Origin, Preference, Problem
from paddle_fit.model.release import Release
from paddle_fit.model.target import markers
from paddle_fit.model.urls import PYPI_FILES, as_url, filename_of
from paddle_fit.net.http import mirrors
from paddle_fit.net.pipconfig import PYPI
from paddle_fit.planning.context import Context
from paddle_fit.planning.sources import Sources
from paddle_fit.project.requirements import Reader
from paddle_fit.resolver.installed_stack import THE_ENVIRONMENT


def _requirements_to_upgrade(texts: Sequence[str]) -> list[UserRequirement]:
    named = (re.sub(r"(?i)^paddle(?![\w.-])", CPU_PROJECT, text) for text in texts)
    try:
        return [UserRequirement(parse_requirement(text), "--upgrade-package") for text in named]
    except InvalidRequirement as fault:
        raise BadInput(Message("lock.bad-upgrade", fault=str(fault).splitlines()[0])) from None


def keeping_pins(
    problem: Problem, sources: Sources, context: Context, path: Path | None, upgrades: Upgrades
) -> tuple[Problem, Sources]:
    """Prefer the versions of the lock at ``path``, and hold to its files, except for upgrades."""
    named = _requirements_to_upgrade(upgrades.packages)
    # As in uv, ``-P tqdm==4.66`` also says where to.
    bounds = (line for line in named if line.requirement.specifier or line.requirement.url)
    problem = problem._replace(constraints=(*problem.constraints, *bounds))
    unbounded = (line.name for line in named if line not in problem.constraints)
    problem = problem.with_policy(explains=frozenset(unbounded))
    sources = sources._replace(refresh=any(upgrades))
    if not (path and path.is_file()):
        return problem, sources
    if not problem.target.gpus:
        # Another release of Paddle may well have a CPU build.
        is_the_same = read_record(path).get("flags", {}).get("paddle") == context.options.paddle
        problem = on_the_locks_device(problem, path) if is_the_same else problem
    locked = read_lock(path, context.http, context.group.oldest)
    problem = problem._replace(previous_paddle=locked.releases.get(PADDLE))
    if upgrades.everything:
        return problem, sources
    pins = locked.inputs.requirements
    freed = {line.name for line in named}
    for name in sorted(freed - {pin.name for pin in pins} - set(PROJECTS)):
        context.reporter.warn(Message("lock.not-in-it", name=name, path=path))
    if not freed.isdisjoint(PROJECTS):
        freed.update(PROJECTS)
    problem = problem.with_preferences(*_preferences(locked, freed, context))
    sources = sources._replace(
        locked_files={pin.name: pin for pin in pins if pin.hashes and pin.name not in freed},
        is_locked_for_another_system=not locked.is_for(context.group),
    )
    return problem, sources


def _preferences(
    locked: ParsedLock, freed: Collection[str], context: Context
) -> Iterator[Preference]:
    paddle = locked.paddle
    if paddle and paddle.name not in freed and (version := version_in_url(paddle)):
        url = paddle.requirement.url or ""
        # A mirror of PyPI has the same file at another address.
        is_mirrored = url.startswith(PYPI_FILES) and context.http.config.index_url != PYPI
        yield Preference(paddle.name, version, Origin.LOCK, None if is_mirrored else url)
    for name, version in locked.versions.items():
        if name not in freed:
            yield Preference(name, version, Origin.LOCK)


def _is_the_locked_release(release: Release, pin: UserRequirement) -> bool:
    link = release.links[0]
    if not (url := pin.requirement.url):
        return pinned_versions(Inputs((pin,))).get(pin.name) == release.version
    if url.startswith(PYPI_FILES):
        return filename_of(url) == link.filename
    return url.partition("#")[0] in mirrors(link.url.partition("#")[0])


def with_locked_files(package: Package, sources: Sources) -> Package:
    """Keep the locked files of a release whose pin stays. Other bytes are an error."""
    release = package.release
    pin = sources.locked_files.get(release.name)
    hashes = {link.sha256 for link in release.links if link.sha256}
    is_for_this_system = not sources.is_locked_for_another_system
    is_comparable = is_for_this_system or release.links[0].filename.endswith("-any.whl")
    if not (pin and hashes and is_comparable and _is_the_locked_release(release, pin)):
        return package
    kept = tuple(link for link in release.links if link.sha256 in pin.hashes)
    # Files that were only added since are left out. One that came as another went is a swap.
    is_replaced = hashes - pin.hashes and pin.hashes - hashes and len(pin.hashes) <= len(hashes)
    if not kept or (is_replaced and is_for_this_system):
        raise OperationFailed(
            Message("lock.other-bytes", name=release.name, version=release.version)
        )
    return package._replace(release=release._replace(links=kept))


class PinChange(NamedTuple):
    """``before`` is None for a package that is added, and ``after`` for one that is removed."""

    name: str
    before: str | None
    after: str | None


def changes_since(path: Path | None, context: Context, plan: Plan) -> list[PinChange]:
    """Compare by version, or by address where the version does not show what has changed."""
    locked = read_lock(path, context.http, plan.group.oldest).inputs if path else Inputs()
    pins = {pin.name: pin for pin in locked.requirements}
    versions = pinned_versions(locked)
    releases = {release.name: release for release in plan.releases}
    changes = []
    for name in sorted(pins.keys() | releases.keys()):
        pin = pins.get(name)
        release = releases.get(name)
        before = pin and (versions.get(name) or version_in_url(pin) or pin.requirement.url or "*")
        after: object = release and release.version
        if pin and release:
            if _is_the_locked_release(release, pin):
                continue
            if pin.requirement.url and before in (after, pin.requirement.url):
                before = pin.requirement.url
                after = release.links[0].url
        changes.append(PinChange(name, pin and str(before), release and str(after)))
    return changes


def warn_of_older_versions(plan: Plan, problem: Problem, reporter: Reporter) -> None:
    before = problem.versions_in_use
    for release in plan.releases:
        if (locked := before.get(release.name)) and locked > release.version:
            reporter.warn(
                Message("lock.goes-back", name=release.name, locked=locked, now=release.version)
            )


def _learn_credentials(path: Path, context: Context) -> None:
    """Read the lock's inputs for their passwords, since the lock itself holds none."""
    if not (read_record(path).get("places") and (recipe := recorded(path))):
        return
    reader = Reader(context.http, lambda: [markers(context.group)], recipe.names)
    # The lock may have travelled without them, or they may have changed since.
    for name in filter(os.path.isfile, (*recipe.names.files, *recipe.names.constraints)):
        with suppress(PaddleFitError):
            reader.add_file(name)


def read_complete_lock(path: Path, context: Context) -> Inputs:
    _learn_credentials(path, context)
    locked = read_lock(path, context.http, context.group.oldest)
    locked.require_complete(path)
    return locked.inputs


def _sources_of_paddle(pins: Inputs, usual: tuple[str, ...]) -> tuple[str, ...]:
    """Return where the locked Paddle is: at its URL, in the wheelhouse, or on pip's index."""
    if any(pin.name in PROJECTS and pin.requirement.url for pin in pins.requirements):
        return usual
    if ("--no-index", "") not in pins.options:
        return (PYPI_SOURCE,)
    return tuple(as_url(place) for option, place in pins.options if option == "--find-links")


def on_the_locks_device(problem: Problem, path: Path) -> Problem:
    """Let a GPU build compute on the CPU, if ``run --save`` has locked it for that."""
    return problem.with_builds(on_cpu=True) if read_record(path).get("on_cpu") else problem


def with_policy_of_lock(problem: Problem, pins: Inputs, path: Path | None) -> Problem:
    """Let a lock from before a rule was known still install, with warnings."""
    if path is None:
        return problem
    if record := read_record(path):
        problem = problem.with_builds(sources=_sources_of_paddle(pins, problem.builds.sources))
    checked = record.get("stack", UNCHECKED)
    return on_the_locks_device(problem, path).with_policy(
        is_from_lock=True,
        refuses_misfits=checked == "fits",
        refuses_shared_files=checked != UNCHECKED,
    )


def beyond_the_lock(plan: Plan, pins: Inputs) -> list[Message]:
    """Say why the plan needs each package that the lock does not have."""

    def reason(name: str, via: Sequence[str]) -> Message:
        if THE_ENVIRONMENT in via:
            return Message("lock.would-break", name=name)
        if via and via[0]:
            return Message("lock.needed-by", name=name, parent=via[0])
        return Message("lock.needed", name=name)

    pinned = {pin.name for pin in pins.requirements}
    return [
        reason(release.name, via) for release, via in plan.packages if release.name not in pinned
    ]


def require_within_the_lock(plan: Plan, pins: Inputs) -> None:
    if missing := beyond_the_lock(plan, pins):
        raise NothingFits(Message("lock.misfit"), missing, [Message("lock.lock-again")])


_HEADER = rf"\s*# {re.escape(HEADING)}\n(?:#.*\n)+"
_HASHES = r"(?:[ ]\\\n[ ]+--hash=\S+)*\n"
_OUR_ENTRIES = rf"""(?mx) ^ (?:
    --[a-z-]+ (?:[ ]\S+)? \n
  | (?:-e[ ]|\S+[ ]@[ ])? \S+ {_HASHES} [ ]+\#[ ]via[ ].*\n
  | paddlepaddle\S* (?:[ ]@[ ]\S+)? {_HASHES}
)"""
_FOREIGN_IN_PYLOCK = r"(?m)^\s*#|\s#[^\"\n]*$|^\[tool\.(?!paddle-fit)"


def require_not_an_input(outputs: Iterable[Path], inputs: Inputs, options: Options) -> None:
    read: list[str | Path] = [*inputs.files, *options.target, *filter(None, [options.matrix])]
    for output in filter(Path.is_file, outputs):
        if any(os.path.isfile(path) and output.samefile(path) for path in read):
            raise BadInput(Message("lock.output-is-input", path=output))


def _is_our_lock(text: str) -> bool:
    """Go by the checksum. A lock from before 0.2.0 has none, and must hold only our lines."""
    if unstamped(text) != text:
        return is_intact(text)
    if not (header := re.match(_HEADER, text)):
        return False
    body = text[header.end() :].strip() + "\n"
    if body.startswith("lock-version"):
        return not re.search(_FOREIGN_IN_PYLOCK, body)
    return not re.sub(_OUR_ENTRIES, "", body).strip()


def lock_file_at(path: Path) -> UserFile:
    file = UserFile.read(path, _is_our_lock)
    if re.search(MERGE_CONFLICT, file.text):
        raise BadInput(Message("lockfile.merge-conflict", path=path))
    return file


def is_a_readable_lock(file: UserFile) -> bool:
    """Return whether it has pins to keep. With --force, any file may be in the way."""
    return bool(re.search(r"(?m)^(?:[\w.\[\]-]+ ?(?:==|@) ?\S|\[\[packages\]\])", file.text))


def with_earlier_snapshot(file: UserFile, text: str, matrix_id: str) -> str:
    """Return the file's present text if only the snapshot's id would change."""
    earlier = re.search(r"(?m)^# matrix: (\w+)$", file.text)
    if not (earlier and matrix_id):
        return text
    unchanged = stamped(unstamped(text).replace(matrix_id, earlier[1]))
    return unchanged if file.holds(unchanged) else text


def warn_of_lost_pins(path: Path, context: Context, plans: Iterable[Plan]) -> None:
    """Warn of the packages that only the replaced lock had named."""
    locked = read_lock(path, context.http, context.group.oldest).versions
    kept = {*PROJECTS, *(release.name for plan in plans for release in plan.releases)}
    if lost := [f"{name}=={version}" for name, version in locked.items() if name not in kept]:
        context.reporter.warn(Message("lock.lost-pins", path=path, pins=lost))

"""The causes of a conflict, back to the user's own line, and of a package that is held back."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.errors import BuildFailed, OperationFailed
from paddle_fit.messages import Message
from paddle_fit.model.build import Build, public
from paddle_fit.model.dependency import (
    BACKEND,
    EITHER,
    OWNER,
    PADDLE,
    UNUSABLE,
    Candidate,
    Clash,
    Dependency,
)
from paddle_fit.model.plan import Edge, HeldBack
from paddle_fit.model.release import Release
from paddle_fit.resolver import defects
from paddle_fit.resolver.external_sources import where_packages_are
from paddle_fit.resolver.installed_stack import THE_ENVIRONMENT
from paddle_fit.resolver.provider import Provider
from paddle_fit.stack import TORCH_FAMILY

if TYPE_CHECKING:
    from paddle_fit.resolver.provider import Cause

_MAX_CAUSES = 6
_MAX_LINEAGE = 8


def describe_conflict(provider: Provider, causes: Sequence[Cause]) -> Clash:
    causes = _relevant(provider, causes)
    parents: dict[tuple[Dependency, str], list[Candidate]] = {}
    for dependency, parent in causes:
        versions = parents.setdefault((dependency, parent.key if parent else ""), [])
        if parent and parent not in versions:
            versions.append(parent)
    required = [dependency for dependency, _ in parents]
    # Our own requirement on Paddle has neither a parent nor an origin, and is not shown.
    shown = [(line, by) for (line, _), by in parents.items() if by or line.origin]
    demands = (demand(provider, line, by) for line, by in shown)
    sentences = list(dict.fromkeys(demands))[:_MAX_CAUSES]
    subjects = [line for line, _ in shown[:_MAX_CAUSES]] or required
    for name in dict.fromkeys(line.name for line in subjects if line.name != UNUSABLE):
        constraints = _deciding(provider, provider.constraints_on(name))[:_MAX_CAUSES]
        sentences += map(_asked, constraints)
        sentences += _conclusion(provider, name, [line for line in required if line.name == name])
    sentences += _untried(provider)
    disputed = (line for line, _ in shown if not line.origin and not line.name.startswith("<"))
    misfits = provider.gpu_filter.misfits
    return Clash(
        tuple(dict.fromkeys(sentences)),
        _suspects(provider, causes),
        tuple(dict.fromkeys(disputed)),
        tuple((release, reason.fault) for release in misfits for reason in misfits[release]),
        tuple(older for _, older in provider.gpu_filter.too_old.values()),
    )


def unbuildable_error(provider: Provider, lineage: Sequence[Candidate]) -> OperationFailed:
    """Return the failed build of ``lineage[0]``, with who needs that package."""
    unbuildable = lineage[0].release
    cause = provider.failed_builds[unbuildable]
    error = BuildFailed(cause, unbuildable.name, str(unbuildable.version))
    for hint in where_packages_are([unbuildable.name], provider.problem.target):
        error.add_hint(hint)
    for needed, parent in zip(lineage, lineage[1:]):
        if needed.release.name != parent.release.name:
            error.add_hint(Message("clash.needed-by", name=needed.release.name, candidate=parent))
    return error


def demand(provider: Provider, line: Dependency, parents: Sequence[Candidate]) -> Message:
    """Say who wants this line to be met: the user, packages, or planning itself."""
    if line.origin:
        return _asked(line)
    if parents:
        return _needed(provider, line, parents)
    if line.why:
        return Message("hold.implied", requirement=line.text, why=line.why)
    return Message("hold.agrees")


def _sentence(clause: Message) -> Message:
    return Message("word.sentence", clause=clause)


def _asked(dependency: Dependency) -> Message:
    return _sentence(_origin(dependency))


def _origin(dependency: Dependency) -> Message:
    if dependency.exactly and dependency.origin == THE_ENVIRONMENT:
        return Message("clash.stays", name=dependency.name, version=dependency.exactly.version)
    return Message("clash.asked", requirement=dependency.text, origin=dependency.origin)


def _needed(provider: Provider, dependency: Dependency, parents: Sequence[Candidate]) -> Message:
    """Say that these versions of a package need it, and how the user came to need them."""
    if parents[0].option:  # One of the libraries that would serve Paddle.
        parents = [provider.first_needed_by[parents[0].key][1]]
    who: object = parents[0]
    if len(parents) > 1 and parents[0].release.exists:
        who = Message("clash.several-versions", first=parents[0], count=len(parents) - 1)
    text = dependency.text
    if dependency.name == UNUSABLE:
        claim = Message("clash.unusable", who=who, why=dependency.why)
    elif dependency.options == (parents[0].release.name,):
        claim = Message("clash.writes", who=who, path=dependency.name.removeprefix(OWNER))
    elif dependency.is_inherited:
        claim = Message("clash.through-torch", who=who, requirement=text)
    elif dependency.why:
        claim = Message("clash.undeclared", who=who, requirement=text, why=dependency.why)
    else:
        claim = Message("clash.needs", who=who, requirement=text)
    steps = [
        Message("clash.needs", who=parent, requirement=line.text) if parent else _origin(line)
        for line, parent in _ancestry(provider, parents[0])
    ]
    return Message("clash.with-lineage", claim=claim, steps=steps) if steps else _sentence(claim)


def _ancestry(provider: Provider, candidate: Candidate) -> Iterator[Edge]:
    """Yield who first needed it, and so on up to one of the user's lines, which has no parent."""
    for _ in range(_MAX_LINEAGE):
        name = candidate.release.name
        if root := next((root for root in provider.roots if root.name == name), None):
            yield root, None
        if root or candidate.fit or candidate.key not in provider.first_needed_by:
            return
        dependency, candidate = provider.first_needed_by[candidate.key]
        if not dependency.exactly:
            yield dependency, candidate


def _deciding(provider: Provider, lines: Sequence[Dependency]) -> Sequence[Dependency]:
    """Of very many lines on one package, keep those that rule out a version which others allow."""
    if len(lines) <= _MAX_CAUSES or not all(line.specifier for line in lines):
        return lines
    name = lines[0].name
    builds = (build.release for build in provider.builds)
    releases = builds if name == PADDLE else provider.catalog.releases(name, SpecifierSet())
    left = [release.version for release in releases]
    kept = []
    for line in lines:
        allowed = list(line.specifier.filter(left, prereleases=True))
        if len(allowed) < len(left):
            kept.append(line)
        left = allowed
    return kept or lines[:1]


def _relevant(provider: Provider, causes: Sequence[Cause]) -> list[Cause]:
    by_parent: dict[tuple[str, Candidate | None], list[Dependency]] = {}
    for dependency, parent in causes:
        by_parent.setdefault((dependency.key, parent), []).append(dependency)
    kept = {line for lines in by_parent.values() for line in _deciding(provider, lines)}
    return [cause for cause in causes if cause.requirement in kept]


def _untried(provider: Provider) -> Iterator[Message]:
    """Say where the search stopped short of a package's older releases."""
    for name, (newest, older) in provider.gpu_filter.too_old.items():
        yield Message("clash.years-back", name=name, newest=newest.version, older=older.version)
    for fallback, unbuildable in provider.floors.values():
        yield Message("clash.stopped-at", fallback=fallback, unbuildable=unbuildable.release.name)
    yield from provider.build_errors()


def _suspects(provider: Provider, causes: Sequence[Cause]) -> tuple[Dependency, ...]:
    """Return the user's requirements and constraints that lead to the conflict."""
    found: list[Dependency] = []
    for dependency, parent in causes:
        edges = [(dependency, parent), *(_ancestry(provider, parent) if parent else ())]
        found += [line for line, by in edges if by is None and line.origin]
        for line, _ in edges:
            found += _deciding(provider, provider.constraints_on(line.name))
    return tuple(dict.fromkeys(found))


def _conclusion(provider: Provider, name: str, lines: Sequence[Dependency]) -> list[Message]:
    if name.startswith(OWNER):
        owners = sorted({option for line in lines for option in line.options})
        return [Message("clash.same-file", packages=owners, path=name.removeprefix(OWNER))]
    if name == BACKEND:
        return [Message("clash.one-backend")]
    if name.startswith(EITHER):
        return []
    return _misfits(provider, name, lines) or [_no_version(provider, name, lines)]


def _misfits(provider: Provider, name: str, lines: Sequence[Dependency]) -> list[Message]:
    """Name each run of releases that would do but for the machine, with its first reason."""
    misfits = provider.gpu_filter.misfits
    releases = [
        release
        for release in misfits
        if release.name == name
        and any(release.version in line.specifier for line in lines)
        and all(release.version in line.specifier for line in provider.constraints_on(name))
    ]
    releases.sort(key=lambda release: release.version, reverse=True)
    runs = []
    for reason, (newest, *older) in groupby(releases, lambda release: misfits[release][0]):
        span = Message("word.span", first=older[-1].version, last=newest.version) if older else None
        versions = span or newest.version
        runs.append(
            Message("clash.will-not-run", name=name, versions=versions, reason=reason.message)
        )
    return runs[:_MAX_CAUSES]


def _no_version(provider: Provider, name: str, lines: Sequence[Dependency]) -> Message:
    if name == PADDLE and provider.builds:
        return Message("clash.best-build", build=provider.builds[0])
    problem = provider.problem
    is_implied = any(line in problem.implied_constraints for line in provider.constraints_on(name))
    # With hashes the catalog lists only those files, and tells nothing of the index.
    users_lines = (*problem.requirements, *problem.constraints)
    is_hashed = any(line.name == name and line.hashes for line in users_lines)
    if is_hashed and not any(provider.catalog.releases(name, SpecifierSet())):
        return Message("clash.no-such-hash", name=name)
    if is_implied or is_hashed or all(next(provider.matches([line]), None) for line in lines):
        return Message("clash.no-version", name=name)
    return _what_the_index_has(provider, name, lines)


def _what_the_index_has(provider: Provider, name: str, lines: Sequence[Dependency]) -> Message:
    python = provider.markers["python_version"]
    system = provider.markers["platform_system"]
    policy = provider.problem.policy
    listed = list(provider.catalog.releases(name, SpecifierSet()))
    if not listed and policy.torch_backend and name in TORCH_FAMILY:
        folder = "*" if policy.torch_backend == "auto" else policy.torch_backend
        url = f"{policy.torch_index}/{folder}/{name}/"
        return Message("clash.no-torch-file", url=url, python=python, system=system)
    if not listed:
        return Message("clash.no-file", name=name, python=python, system=system)
    versions = [release.version for release in listed if release.exists]
    if not versions:
        return Message("clash.no-version", name=name)
    for line in lines:
        if not any(line.specifier.contains(version, prereleases=True) for version in versions):
            return Message(
                "clash.no-such-version",
                requirement=f"{name}{line.specifier}",
                python=python,
                system=system,
                nearest=nearest_versions(versions, line.specifier),
            )
    only_final = policy.prereleases.side_of(name) is False
    return Message(
        "clash.none-will-do",
        name=name,
        python=python,
        system=system,
        oldest=min(versions),
        newest=max(versions),
        aside=Message("clash.only-final") if only_final else "",
    )


def nearest_versions(versions: Sequence[Version], specifier: SpecifierSet) -> list[Version]:
    """Return the versions on either side of what was asked for."""
    finals = sorted(version for version in versions if not version.is_prerelease) or sorted(
        versions
    )
    try:
        wanted = min(Version(clause.version.removesuffix(".*")) for clause in specifier)
    except ValueError:
        return finals[-1:]
    position = bisect_left(finals, wanted)
    return finals[max(position - 1, 0) : position + 1]


_MOST_SENTENCES = 4


def held_back(
    provider: Provider, edges: Sequence[Edge], paddle: Build, chosen: Release
) -> Iterator[HeldBack]:
    """Warn if a package could be newer. Unless `why` asks, the user's own bounds are no news."""
    name = chosen.name
    is_explained = name in provider.problem.policy.explains and not chosen.direct
    if is_explained:
        listed = provider.catalog.releases(name, SpecifierSet(f">{chosen.version.public}"))
        newer: Iterable[Release] = (
            release
            for release in listed
            if not (release.version.is_prerelease or release.is_yanked)
        )
    else:
        own = [root for root in provider.roots if root.name == name and not root.options]
        releases = (pin.release for pin in provider.matches(own))
        newer = takewhile(lambda release: release != chosen, releases)
    newer_here = [
        release
        for release in newer
        if public(release.version) > chosen.version and release not in provider.gpu_filter.misfits
    ]
    if newer_here and chosen.exists:
        newest = max(release.version for release in newer_here)
        cause = _bound(provider, edges, newer_here) or _objection(
            provider, edges, paddle, newer_here
        )
        yield HeldBack("hold.below", name=name, chosen=chosen.version, newest=newest, cause=cause)


def _lines_on(provider: Provider, edges: Sequence[Edge], name: str) -> list[Edge]:
    constraints = ((line, None) for line in provider.constraints_on(name))
    return [*constraints, *(edge for edge in edges if edge[0].name == name)]


def _bound(provider: Provider, edges: Sequence[Edge], newer: Sequence[Release]) -> Message | None:
    """Name the requirements that rule out every newer release: usually one."""
    left = [release.version for release in newer]
    sentences = []
    lines = _lines_on(provider, edges, newer[0].name)
    while left and lines:
        line, parent = min(lines, key=lambda edge: len([*edge[0].specifier.filter(left)]))
        lines.remove((line, parent))
        left = list(line.specifier.filter(left))
        sentences.append(demand(provider, line, [parent] if parent else []))
    return None if left else Message("word.sentences", each=sentences)


def _objection(
    provider: Provider, edges: Sequence[Edge], paddle: Build, newer: Sequence[Release]
) -> Message:
    """Say why the resolver has not taken the best release that the requirements allow."""
    name = newer[0].name
    lines = [line for line, _ in _lines_on(provider, edges, name)]
    release = next(
        release for release in newer if all(release.version in line.specifier for line in lines)
    )
    if causes := provider.rejections.get(release):
        sentences = describe_conflict(provider, causes).causes[:_MOST_SENTENCES]
        return Message("word.sentences", each=sentences)
    for defect in defects.found_in(paddle, {name: release.version}, (), None):
        if defect.culprit == name:
            return Message("defect.has", build=paddle, symptom=defect.symptom)
    for preference in provider.problem.preferences:
        if preference.name == name:
            return Message("hold.in-use" if preference.is_in_use else "hold.agrees")
    if provider.problem.as_of:
        return Message("hold.as-of", day=provider.problem.as_of)
    return Message("hold.never-tried", candidate=Candidate(release))

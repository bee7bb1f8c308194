"""resolvelib's conflicts as a chain of causes, back to the user's own line."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet

from paddle_fit.model.dependency import PADDLE, UNUSABLE, Candidate, Dependency
from paddle_fit.model.message import Message

if TYPE_CHECKING:
    from paddle_fit.resolver.provider import Cause, Provider

_MAX_CAUSES = 6
_MAX_LINEAGE = 8


def _asked(dependency: Dependency) -> Message:
    return Message("clash.asked", requirement=dependency.text, origin=dependency.origin)


def _lineage(provider: Provider, candidate: Candidate) -> list[Message]:
    steps: list[Message] = []
    while len(steps) < _MAX_LINEAGE:
        if root := next((r for r in provider.roots if r.name == candidate.release.name), None):
            steps.append(_asked(root))
        if root or candidate.fit or candidate.key not in provider.first_needed_by:
            break
        dependency, candidate = provider.first_needed_by[candidate.key]
        if not dependency.exactly:
            steps.append(Message("clash.needs", who=candidate, requirement=dependency.text))
    return steps


def _claim(provider: Provider, dependency: Dependency, parents: Sequence[Candidate]) -> Message:
    who: object = parents[0]
    if len(parents) > 1:
        who = Message("clash.several-versions", first=parents[0], count=len(parents) - 1)
    if dependency.name == UNUSABLE:
        claim = Message("clash.unusable", who=who, why=dependency.why)
    elif dependency.why:
        claim = Message(
            "clash.undeclared", who=who, requirement=dependency.text, why=dependency.why
        )
    else:
        claim = Message("clash.needs", who=who, requirement=dependency.text)
    steps = _lineage(provider, parents[0])
    return Message("clash.with-lineage", claim=claim, steps=steps) if steps else _sentence(claim)


def _sentence(clause: Message) -> Message:
    return Message("word.sentence", clause=clause)


def explain(provider: Provider, causes: Sequence[Cause]) -> list[Message]:
    parents: dict[tuple[Dependency, str], list[Candidate]] = {}
    for dependency, parent in causes:
        alike = parents.setdefault((dependency, parent.key if parent else ""), [])
        if parent and parent not in alike:
            alike.append(parent)
    lines = [
        _claim(provider, dependency, alike) if alike else _sentence(_asked(dependency))
        for (dependency, _), alike in parents.items()
        if alike or dependency.origin
    ]
    lines = list(dict.fromkeys(lines))[:_MAX_CAUSES]
    for name in dict.fromkeys(each.name for each, _ in parents if each.name != UNUSABLE):
        lines += [_sentence(_asked(constraint)) for constraint in provider.constraints_on(name)]
        lines.append(
            _conclusion(provider, name, [each for each, _ in parents if each.name == name])
        )
    return lines


def _conclusion(provider: Provider, name: str, dependencies: Sequence[Dependency]) -> Message:
    if name == PADDLE:
        return Message("clash.best-build", build=provider.builds[0])
    if all(next(provider.matches([each]), None) for each in dependencies):
        return Message("clash.no-version", name=name)
    python, system = provider.markers["python_version"], provider.markers["platform_system"]
    listed = provider.catalog.releases(name, SpecifierSet())
    versions = [release.version for release in listed if release.is_real]
    if not listed:
        return Message("clash.no-file", name=name, python=python, system=system)
    if not versions:
        return Message("clash.no-version", name=name)
    final_only = provider.request.prereleases.side_of(name) is False
    return Message(
        "clash.none-will-do",
        name=name,
        python=python,
        system=system,
        oldest=min(versions),
        newest=max(versions),
        aside=Message("clash.only-final") if final_only else "",
    )

"""The difference between an environment and a plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.requirements import InvalidRequirement

from paddle_fit.installing.installed import INSTALLED_SOURCE, Distribution, slot_of
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE, Dependency, declared_needs, undeclared_needs
from paddle_fit.model.release import Release
from paddle_fit.model.tags import markers
from paddle_fit.resolver import undeclared
from paddle_fit.resolver.plan import Plan
from paddle_fit.resolver.selection import satisfies


class Changes(NamedTuple):
    additions: tuple[Release, ...]
    removals: tuple[Distribution, ...]
    """Those that an addition replaces, and the other Paddle package."""

    def lines(self) -> list[str]:
        entries = [(each.release.name, 0, f"- {each}") for each in self.removals]
        entries += [(each.name, 1, f"+ {each.name} {each.version}") for each in self.additions]
        return [line for *_, line in sorted(entries)]


def changes_for(plan: Plan, own: Sequence[Distribution]) -> Changes:
    """``own`` lie in the environment itself; what is only on its path is never removed."""
    keeps_paddle = plan.build.source == INSTALLED_SOURCE
    additions = [
        release
        for release, _ in plan.packages
        if not (keeps_paddle if release.name in PROJECTS else release.installed)
    ]
    replaced = {slot_of(release.name) for release in additions}
    removals = [each for each in own if slot_of(each.release.name) in replaced]
    return Changes(tuple(additions), tuple(removals))


def needs_of_installed(
    release: Release, environment_markers: Mapping[str, str]
) -> list[Dependency]:
    needs = undeclared_needs(undeclared.package_requirements(release.name, release.version))
    with suppress(InvalidRequirement):
        needs += declared_needs(
            release.installed.requires if release.installed else (), environment_markers
        )
    return needs


def broken_bystanders(
    plan: Plan, held: Mapping[str, Distribution]
) -> Iterator[tuple[Distribution, Dependency]]:
    """Installed packages outside the plan that it would leave unable to run."""
    planned = {release.name: release for release, _ in plan.packages}
    environment_markers = markers(plan.targets[0])
    for name, distribution in held.items():
        if name in planned or name in PROJECTS:
            continue
        for need in needs_of_installed(distribution.release, environment_markers):
            if need.name == PADDLE:
                broken = not satisfies(plan.build, need.specifier)
            else:
                changed = need.name in planned and not planned[need.name].installed
                now = planned.get(need.name) or (
                    held[need.name].release if need.name in held else None
                )
                # A clash that was there before is not ours to mend, unless it is a known trap.
                broken = bool(
                    now
                    and (changed or need.why)
                    and not need.specifier.contains(now.version, prereleases=True)
                )
            if broken:
                yield distribution, need

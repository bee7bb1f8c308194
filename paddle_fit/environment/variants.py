"""Packages that write one folder, as OpenCV's four do with ``cv2``. One of them gets it, whole.

With pip the last one to be installed wins, so a later plain package takes away OpenCV's contrib
modules or ONNX Runtime's GPU, and files of two versions can mix. Here the full package keeps the
folder where it can.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from paddle_fit._util import facts
from paddle_fit.environment.installed import Distribution, Layout, distributions_in, recorded_files
from paddle_fit.environment.inventory import Changes, in_pips_order
from paddle_fit.environment.libraries import loaded_by
from paddle_fit.environment.staging import names_in
from paddle_fit.environment.transaction import PackageFiles, remove_files
from paddle_fit.messages import Message
from paddle_fit.model.events import Reporter
from paddle_fit.model.inputs import UserRequirement, canonical
from paddle_fit.model.plan import Plan
from paddle_fit.model.problem import Origin, Problem, prefer
from paddle_fit.model.release import Release
from paddle_fit.model.target import Group
from paddle_fit.planning.planner import try_plan
from paddle_fit.planning.sources import Sources
from paddle_fit.resolver.installed_stack import THE_ENVIRONMENT


class Family(NamedTuple):
    folder: str
    code: str
    """A pattern for the files in the folder that tell whose it is."""
    full: Sequence[str]
    plain: Sequence[str]
    source: str

    @property
    def names(self) -> set[str]:
        return {*self.full, *self.plain}


_FAMILIES = [Family(**family) for family in facts.load("variants.json")["families"]]
Owners = Mapping[str, Family]
"""Each package that is to have its family's folder."""


def _is_overwritten(full: Distribution, family: Family, own: Sequence[Distribution]) -> bool:
    """Whether the folder holds another package's code in its place. An edit does not count."""
    code = f"{family.folder}/{family.code}"
    digests = {file.path: file.digest for file in recorded_files(full, code)}
    return any(
        file.digest != digests.get(file.path, file.digest) and not file.is_altered
        for other in own
        if other.release.name in family.names
        for file in recorded_files(other, code)
    ) or not all(path.exists() for path in digests)


def _installed_full(
    family: Family, own: Sequence[Distribution], group: Group
) -> Distribution | None:
    """Return the installed full package, unless a system library that it needs is missing."""
    usable = [
        package
        for package in own
        if package.release.name in family.full
        and (
            not group.platform.is_linux
            or loaded_by({package.release.name: package.release.version})
            <= group.oldest.system.sonames
        )
    ]
    return min(usable, key=lambda package: _is_overwritten(package, family, own), default=None)


def _may_move(full: Distribution, version: Version, own: Sequence[Distribution]) -> bool:
    """Return whether all installed packages, with all their extras, allow that version."""
    for package in own:
        for text in package.requires:
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                is_about_it = canonical(requirement.name) == full.release.name
                if is_about_it and version not in requirement.specifier:
                    return False
    return True


def _last_of(names: Sequence[str], plan: Plan) -> Release | None:
    """Return the last of these packages that pip would install."""
    arriving = [new for new in plan.releases if new.name in names and not new.installed]
    return in_pips_order(plan, arriving)[-1] if arriving else None


def keep_full_variants(
    problem: Problem, sources: Sources, own: Sequence[Distribution], *, is_exact: bool
) -> Problem:
    """Return the problem, changed so that each installed full package can have its folder.

    A new plain package takes its version if that is allowed. Otherwise the full package moves
    to the plain one's version, unless the problem ``is_exact``. One that was overwritten is
    installed again.
    """
    quietly = sources._replace(reporter=Reporter())
    for family in _FAMILIES:
        full = _installed_full(family, own, problem.target)
        installed = problem.installed
        if not (full and installed and problem.requirements):
            continue
        name = full.release.name
        unfreed = (other for other in (name, *family.plain) if other not in installed.freed)
        same_version = dict.fromkeys(unfreed, full.release.version)
        problem = problem.with_preferences(*prefer(Origin.ENVIRONMENT, same_version))
        if full.is_local or not (plan := try_plan(problem, quietly)) or _last_of(family.full, plan):
            continue
        better = problem
        if _is_overwritten(full, family, own):
            better = better._replace(installed=installed._replace(freed=installed.freed | {name}))
        plain = _last_of(family.plain, plan)
        is_apart = plain and plain.version != full.release.version
        if plain and is_apart and not is_exact and _may_move(full, plain.version, own):
            moved = UserRequirement(Requirement(f"{name}=={plain.version}"), THE_ENVIRONMENT)
            better = better._replace(requirements=(*problem.requirements, moved))
        if better is not problem and try_plan(better, quietly):
            problem = better
    return problem


def _intact_full(family: Family, plan: Plan, own: Sequence[Distribution]) -> Distribution | None:
    full = _installed_full(family, own, plan.group)
    return full if full and not _is_overwritten(full, family, own) else None


def _owner(family: Family, plan: Plan, own: Sequence[Distribution]) -> str | None:
    """Return the package that gets the folder, or None if none of the family is installed now."""
    if new_full := _last_of(family.full, plan):
        return new_full.name
    if not (plain := _last_of(family.plain, plan)):
        return None
    if full := _intact_full(family, plan, own):
        is_required = any(release.name == full.release.name for release in plan.releases)
        if is_required or full.release.version == plain.version:
            return full.release.name
    return plain.name


def owners_after(plan: Plan, changes: Changes, own: Sequence[Distribution]) -> Owners:
    planned = plan.versions
    staying = [old for old in own if old.release.name in planned or old not in changes.removals]
    return {name: family for family in _FAMILIES if (name := _owner(family, plan, staying))}


def warn_of_losses(plan: Plan, own: Sequence[Distribution], reporter: Reporter) -> None:
    for family in _FAMILIES:
        name = _owner(family, plan, own)
        if name and name in family.plain and (full := _intact_full(family, plan, own)):
            reporter.warn(
                Message(
                    "install.variant-replaced",
                    full=full,
                    full_name=full.release.name,
                    folder=family.folder,
                    name=name,
                    version=plan.versions[name],
                )
            )


def gives_way(name: str, owners: Owners) -> bool:
    """Return whether another package of its family gets the folder."""
    return name not in owners and any(name in family.names for family in owners.values())


def keep_only(
    owners: Owners, arriving: list[PackageFiles], layout: Layout, staged: Path
) -> tuple[list[PackageFiles], set[str]]:
    """Take the other packages' files out of each owner's new folder.

    Return the arriving packages without them, and the files that must leave the old folders.
    """
    new = {package.name: package.files for package in arriving}
    unwanted: set[str] = set()
    displaced: set[str] = set()
    for owner, family in owners.items():
        folders = tuple(f"{layout.name_of(site / family.folder)}{os.sep}" for site in layout.sites)
        others = family.names - {owner}
        theirs = {file for name in others for file in new.get(name, ())} - {*new.get(owner, ())}
        unwanted.update(file for file in theirs if file.startswith(folders))
        if owner not in new:
            continue
        for package in distributions_in(layout.sites):
            if package.release.name in others:
                old = names_in(layout, package)
                displaced.update(file for file in old if file.startswith(folders))
    remove_files(staged, unwanted, layout)
    return [
        package._replace(files=[file for file in package.files if file not in unwanted])
        for package in arriving
    ], displaced

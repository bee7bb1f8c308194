"""One set of NVIDIA's libraries for all frameworks, as requirements that resolvelib can weigh.

A library file is a package of its own whose versions are its possible owners. To need a wheel is
to claim its files, so two owners conflict as two pins would. An exact pin is relaxed to a range up
to the end of its ABI, of which the resolver takes the lowest version that serves everyone.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import partial

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit import stack
from paddle_fit.model.dependency import BACKEND, EITHER, OWNER, Candidate, Dependency
from paddle_fit.model.problem import Problem
from paddle_fit.model.release import Release
from paddle_fit.stack import TORCH, TORCH_FAMILY


def relaxed(dependency: Dependency, owner: Release | None) -> Dependency:
    """Widen a pin on one of NVIDIA's libraries. ``owner`` declares it, or Paddle if it is None."""
    specifier = dependency.specifier
    if not stack.is_nvidia_library(dependency.name) or [
        clause.operator for clause in specifier
    ] != ["=="]:
        return dependency
    linked = stack.sonames_linked_by_torch(owner.version) if owner and owner.name == TORCH else None
    serves = partial(stack.has_its_files, linked=linked) if owner else stack.has_its_sonames
    for version in stack.versions_named_in(specifier):
        if not version.local and (limit := stack.abi_limit(dependency.name, version, serves)):
            wider = SpecifierSet(f">={version},<{limit}")
            return dependency._replace(specifier=wider, pinned=specifier)
    return dependency


def nearest_the_pins(
    releases: Iterable[Release], dependencies: Sequence[Dependency]
) -> list[Release]:
    """Put the versions that someone pins first, and then the others from the oldest.

    Where Paddle 2 needs the library too, the others start from the newest, as they would alone.
    """
    pins = [dependency.pinned for dependency in dependencies if dependency.pinned]
    is_for_paddle_2 = any(dependency.why for dependency in dependencies)

    def distance(release: Release) -> tuple[Version, ...]:
        is_pinned = any(pin.contains(release.version, prereleases=True) for pin in pins)
        return () if is_pinned else (Version("0") if is_for_paddle_2 else release.version,)

    return sorted(releases, key=distance)


def _claims(files: Iterable[str], owner: str, text: str, origin: str) -> list[Dependency]:
    return [
        Dependency(OWNER + path, text, origin=origin, options=(owner,)) for path in sorted(files)
    ]


def claims_of(name: str, version: Version, origin: str = "") -> list[Dependency]:
    """Return a claim on each file of this wheel that another wheel has too."""
    return _claims(stack.shared_files(name, version), name, f"{name}=={version}", origin)


def _or_its_successor(dependency: Dependency) -> Dependency:
    # Paddle 2 pins nothing, and opens ``libcurand.so.10`` whichever CUDA's wheel brought it.
    names = stack.successors(dependency.name, dependency.specifier)
    if not names:
        return dependency
    texts = (dependency.text, *(f"{name}{dependency.specifier}" for name in names))
    return Dependency(EITHER + dependency.name, dependency.text, why=dependency.why, options=texts)


class LibrarySharing:
    """Relaxes pins and claims files, as far as the problem's policy allows."""

    def __init__(self, problem: Problem, unrelaxed: Collection[str]) -> None:
        # Paddle alone has no one to share with.
        self._has_others = bool(problem.requirements or problem.installed)
        self._claims_files = self._has_others and problem.policy.refuses_shared_files
        self._strict_pins = problem.policy.strict_pins
        self._unrelaxed = unrelaxed

    def relax(self, dependency: Dependency, parent: Candidate) -> Dependency:
        if not self._has_others or dependency.name in self._unrelaxed or dependency.origin:
            return dependency
        if parent.fit and dependency.why:
            return _or_its_successor(dependency)
        if self._strict_pins:
            return dependency
        return relaxed(dependency, None if parent.fit else parent.release)

    def claims_for(self, dependencies: Iterable[Dependency]) -> list[Dependency]:
        """Return the claims that these are sure to lead to, so that a conflict shows early."""
        claims = []
        for line in dependencies:
            if self._claims_files and stack.is_nvidia_library(line.name):
                files = stack.files_shared_by_all(line.name, line.pinned or line.specifier)
                claims += _claims(files, line.name, line.text, line.origin)
        return claims

    def own_claims(self, release: Release) -> list[Dependency]:
        """Return what the release must have to itself, or have in common with torch's family."""
        if release.name in TORCH_FAMILY and (label := release.version.local):
            return [Dependency(BACKEND, f"the {label} builds", options=(label,))]
        return claims_of(release.name, release.version) if self._claims_files else []

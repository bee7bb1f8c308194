"""The resolvelib provider. Paddle's candidates are builds that fit; all others are a catalog's."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from packaging.requirements import InvalidRequirement
from packaging.specifiers import SpecifierSet
from resolvelib import AbstractProvider

from paddle_fit.errors import BadInput, NetworkError, OperationFailed
from paddle_fit.messages import Message, Words
from paddle_fit.model.build import PYPI_SOURCE, parse_version, public
from paddle_fit.model.dependency import (
    EITHER,
    PADDLE,
    UNUSABLE,
    Candidate,
    Dependency,
    declared_dependencies,
    pins_exactly,
    users_dependencies,
)
from paddle_fit.model.fit import Fit
from paddle_fit.model.inputs import parse_requirement
from paddle_fit.model.problem import Preference, Problem
from paddle_fit.model.release import Release, allows_python
from paddle_fit.model.target import markers
from paddle_fit.model.urls import is_remote
from paddle_fit.resolver import cuda_supply, defects, undeclared
from paddle_fit.resolver.catalog import Catalog
from paddle_fit.resolver.gpu_packages import GpuFilter
from paddle_fit.resolver.installed_stack import installed_requirements
from paddle_fit.resolver.shared_libraries import LibrarySharing, nearest_the_pins
from paddle_fit.stack import TOOLKIT, TORCH, is_nvidia_library

if TYPE_CHECKING:
    from resolvelib.structs import RequirementInformation

    Cause = RequirementInformation[Dependency, Candidate]

Pins = Mapping[str, Candidate]
_NETWORK_URL = r"(\w+\+)?(https?|ssh)://"
_TRIES_WORTH_PREFETCHING = 3
"""After that many, the next release of a package will probably be rejected too."""


def _is_pin(dependency: Dependency) -> bool:
    return bool(dependency.url or dependency.exactly or pins_exactly(dependency.specifier))


def _priority(name: str) -> int:
    """Order packages, lowest first. NVIDIA's libraries wait for every framework's pins."""
    if name.startswith("<"):
        return 2 if name.startswith(EITHER) else 4
    if name == TOOLKIT:
        return 1
    return 3 if name.startswith("nvidia-") else 0


def _has_users_floor(dependencies: Iterable[Dependency]) -> bool:
    clauses = (clause for line in dependencies if line.origin for clause in line.specifier)
    return any(clause.operator in (">", ">=", "~=") for clause in clauses)


class _ReleaseOrder:
    """Lists the index's releases of a package in the order in which to try them."""

    def __init__(self, problem: Problem, catalog: Catalog, paddle: Fit | None) -> None:
        self._policy = problem.policy
        self._catalog = catalog
        self._paddle = paddle
        self._preferences: dict[str, list[Preference]] = {}
        for preference in problem.preferences:
            self._preferences.setdefault(preference.name, []).append(preference)

    def releases(self, name: str, specifier: SpecifierSet) -> Iterator[Release]:
        """Yield the preferred versions, then the rest from the newest, and defective ones last."""
        defective = defects.defective_versions(self._paddle.build, name) if self._paddle else []
        seen = set()
        last = []
        for release, is_in_use in self._preferred_first(name, specifier):
            if release in seen:
                continue
            seen.add(release)
            has_defect = any(bad.contains(release.version, prereleases=True) for bad in defective)
            if has_defect and not is_in_use:
                last.append(release)
            else:
                yield release
        yield from last

    def _preferred_first(
        self, name: str, specifier: SpecifierSet
    ) -> Iterator[tuple[Release, bool]]:
        listed = self._catalog.releases(name, specifier)
        for preference in self._preferences.get(name, ()):
            if preference.is_in_use:
                same = (release for release in listed if release.version == preference.version)
                if (release := next(same, None)) and not self._is_barred(release):
                    yield release, True
            else:
                yield from ((release, False) for release in self._shared(preference, specifier))
        yield from ((release, False) for release in self._usable(name, listed, specifier))

    def _shared(self, preference: Preference, specifier: SpecifierSet) -> Iterator[Release]:
        """Yield another target's version, unless it has to be built and the newest does not."""
        name = preference.name
        version = public(preference.version)
        listed = self._catalog.releases(name, specifier)
        if (newest := next(self._usable(name, listed, specifier), None)) is None:
            return
        if version < public(newest.version):  # So the releases in between are never parsed.
            listed = self._catalog.releases(name, SpecifierSet(f"<={version}"))
        for release in self._usable(name, listed, specifier):
            if public(release.version) == version and release.is_wheel >= newest.is_wheel:
                yield release
                return

    def _is_barred(self, release: Release) -> bool:
        """Return whether pip's --only-final rules it out."""
        only_final = self._policy.prereleases.side_of(release.name) is False
        return only_final and release.is_real and release.version.is_prerelease

    def _usable(
        self, name: str, releases: Iterable[Release], specifier: SpecifierSet
    ) -> Iterator[Release]:
        def is_available(release: Release) -> bool:
            # PEP 592: a yanked file serves only an exact pin.
            return not release.is_yanked or pins_exactly(specifier)

        # PEP 440: a pre-release serves when it is asked for, or when nothing else does.
        policy = self._policy
        with_prereleases = policy.prereleases.side_of(name) or policy.pre or specifier.prereleases
        with_prereleases = with_prereleases or not any(
            not final.version.is_prerelease and is_available(final) and final.version in specifier
            for final in self._catalog.releases(name, specifier)
        )
        for release in filter(is_available, releases):
            is_final = not release.version.is_prerelease
            if is_final or (with_prereleases and not self._is_barred(release)):
                yield release


class Provider(AbstractProvider[Dependency, Candidate, str]):
    def __init__(
        self,
        problem: Problem,
        fits: Sequence[Fit],
        catalog: Catalog,
        unrelaxed: Collection[str] = (),
    ) -> None:
        """``fits`` are Paddle's candidates. Pins on the ``unrelaxed`` libraries hold as written."""
        self.problem = problem
        self.catalog = catalog
        self.markers = markers(problem.target)
        self.builds = list(map(Candidate.of, fits))
        self.overridden = {Dependency.of(line.requirement).name for line in problem.overrides}
        self._overrides = users_dependencies(problem.overrides, self.markers)
        self.gpu_filter = GpuFilter(problem, catalog, self._overrides)
        self._sharing = LibrarySharing(problem, unrelaxed)
        self._release_order = _ReleaseOrder(problem, catalog, fits[0] if fits else None)
        self._installed = problem.installed.candidates if problem.installed else {}

        asked = users_dependencies(problem.requirements, self.markers)
        asked += installed_requirements(problem.installed) if problem.installed else ()
        implied = [line for line in problem.implied_constraints if line.name not in self.overridden]
        self.roots = list(self.apply_overrides(asked))
        self.roots += self._sharing.claims_for(self.roots)
        self.roots += [claim for claim in implied if claim.options]
        self._constraints: dict[str, list[Dependency]] = {}
        for constraint in (*users_dependencies(problem.constraints, self.markers), *implied):
            self._constraints.setdefault(constraint.name, []).append(constraint)

        self._order: dict[str, tuple[int, int]] = {}
        for root in self.roots:
            self._order.setdefault(root.key, (_priority(root.name), len(self._order)))
        self._dependencies: dict[Candidate, list[Dependency]] = {}
        self._nearest: dict[frozenset[Dependency], list[Release]] = {}
        self._ever_pinned: set[str] = set()
        self._tries: Counter[str] = Counter()

        # What happened on the way, for the warnings and for explaining a conflict.
        self.declared: dict[Candidate, list[Dependency]] = {}
        """Each candidate's requirements before overrides and relaxing."""
        self.first_needed_by: dict[str, tuple[Dependency, Candidate]] = {}
        self.skipped: dict[Candidate, Message] = {}
        """The releases whose metadata could not be had, and why."""
        self.rejections: dict[Release, Sequence[Cause]] = {}
        """The conflict over which each release was last given up."""
        self.failed_builds: dict[Release, Words] = {}
        self.floors: dict[str, tuple[Candidate, Candidate]] = {}
        """For a package, the release at which going back ended, and the failed build it led to."""

    def identify(self, requirement_or_candidate: Dependency | Candidate) -> str:
        return requirement_or_candidate.key

    def narrow_requirement_selection(
        self,
        identifiers: Iterable[str],
        resolutions: Mapping[str, Candidate],
        candidates: Mapping[str, Iterator[Candidate]],
        information: Mapping[str, Iterator[Cause]],
        backtrack_causes: Sequence[Cause],
    ) -> Iterable[str]:
        """Choose Paddle first, so that it is the last to give way; then whatever has conflicted.

        Among those, what is pinned goes before the rest, in the order of first mention. The choice
        is made here, since resolvelib would ask ``get_preference`` of every key in every round.
        """
        keys = list(identifiers)
        if PADDLE in keys:
            return [PADDLE]
        conflicting = {cause.requirement.key for cause in backtrack_causes}
        conflicting |= {cause.parent.key for cause in backtrack_causes if cause.parent}
        keys = sorted(conflicting.intersection(keys) or keys, key=self._order.__getitem__)
        for key in keys:
            if key in self._ever_pinned and any(_is_pin(line) for line, _ in information[key]):
                return [key]
        return keys[:1]

    def get_preference(self, *_args: object, **_kwargs: object) -> Any:
        return 0

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Dependency]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        dependencies = list(requirements[identifier])
        if any(map(_is_pin, dependencies)):
            self._ever_pinned.add(identifier)
        if dependencies and dependencies[0].extras and dependencies[0].name in requirements:
            without_extras = requirements[dependencies[0].name]
            dependencies += [line for line in without_extras if not line.exactly]
        excluded = set(incompatibilities[identifier])
        return lambda: (pin for pin in self.matches(dependencies) if pin not in excluded)

    def constraints_on(self, name: str) -> list[Dependency]:
        return self._constraints.get(name, [])

    def matches(self, dependencies: Sequence[Dependency]) -> Iterator[Candidate]:
        """Yield the candidates that meet all these requirements on one package, best first."""
        if not dependencies or dependencies[0].name == UNUSABLE:
            return iter(())
        first = dependencies[0]
        if first.options:
            choice = Release(first.name, parse_version("0"))
            options = (Candidate(choice, option=option) for option in first.options)
            return (option for option in options if self._meets_all(dependencies, option))
        lines = [*dependencies, *self.constraints_on(first.name)]
        if first.name == PADDLE:
            return (build for build in self.builds if self._meets_all(lines, build))
        releases: Iterable[Release] = (
            release
            for release in self._releases(first.name, lines)
            if self._meets_all(lines, Candidate(release))
        )
        if any(line.pinned for line in lines):
            key = frozenset(lines)
            if key not in self._nearest:
                self._nearest[key] = nearest_the_pins(releases, lines)
            releases = self._nearest[key]
        if first.name in self.floors:
            floor = self.floors[first.name][0].release.version
            releases = (release for release in releases if release.version > floor)
        releases = (release for release in releases if self.gpu_filter.allows(release, lines))
        releases = self.gpu_filter.recent(releases, has_floor=_has_users_floor(lines))
        return (Candidate(release, first.extras) for release in releases)

    def _meets_all(self, dependencies: Sequence[Dependency], pin: Candidate) -> bool:
        return all(self.is_satisfied_by(dependency, pin) for dependency in dependencies)

    def _releases(self, name: str, dependencies: Sequence[Dependency]) -> Iterator[Release]:
        if forced := next((line for line in dependencies if line.exactly or line.url), None):
            yield forced.exactly or self.catalog.direct(name, forced.url or "")
            return
        if name in self._installed:
            yield self._installed[name]
        # In one step, since ``&`` copies every clause each time.
        specifier = SpecifierSet(clause for line in dependencies for clause in line.specifier)
        yield from self._release_order.releases(name, specifier)

    def is_satisfied_by(self, requirement: Dependency, candidate: Candidate) -> bool:
        if candidate.fit:
            return candidate.fit.build.satisfies(requirement.specifier)
        if requirement.options:
            return candidate.option in requirement.options
        release = candidate.release
        if requirement.exactly:
            return release == requirement.exactly
        if requirement.url:
            return release == self.catalog.direct(release.name, requirement.url)
        if release.direct and not release.is_real:
            return True
        return requirement.specifier.contains(release.version, prereleases=True)

    def get_dependencies(self, candidate: Candidate) -> list[Dependency]:
        if candidate in self._dependencies:
            return self._dependencies[candidate]
        self._tries[candidate.key] += 1
        is_listed = not (candidate.fit or candidate.option or candidate.release.direct)
        if self._tries[candidate.key] > 1 and is_listed:
            self.catalog.expect_older_than(candidate.release)
        dependencies = self._dependencies[candidate] = self._dependencies_or_unusable(candidate)
        for dependency in dependencies:
            self._order.setdefault(dependency.key, (_priority(dependency.name), len(self._order)))
            self.first_needed_by.setdefault(dependency.key, (dependency, candidate))
            if self._tries[candidate.key] <= _TRIES_WORTH_PREFETCHING:
                self.catalog.expect(dependency)
        return dependencies

    def _dependencies_or_unusable(self, pin: Candidate) -> list[Dependency]:
        try:
            return self._dependencies_of(pin)
        except NetworkError:
            raise
        except (BadInput, InvalidRequirement) as fault:
            self.skipped[pin] = Message("clash.invalid-metadata", fault=str(fault).splitlines()[0])
        except OperationFailed as failure:
            self.failed_builds[pin.release] = failure.cause
            self.skipped[pin] = Message("clash.unbuildable")
        return [Dependency.unusable(self.skipped[pin])]

    def _dependencies_of(self, pin: Candidate) -> list[Dependency]:
        if pin.option:
            return self._dependencies_of_option(pin.key, pin.option)
        release = pin.release
        declared = self._needs_of_paddle(pin, pin.fit) if pin.fit else self._needs_of_package(pin)
        self.declared[pin] = [*declared, *self.gpu_filter.library_wheels(release)]
        overridden = self.apply_overrides(self.declared[pin])
        dependencies = [self._sharing.relax(dependency, pin) for dependency in overridden]
        optional = self.gpu_filter.optional_cudnn.get(release, [])
        claims = self._sharing.claims_for([*dependencies, *optional])
        if claims or any(dependency.name == TORCH for dependency in dependencies):
            self.gpu_filter.affected.add(release.name)
        claims += self._sharing.own_claims(release)
        # resolvelib stops at the first conflict, so the likeliest go before pages are fetched.
        dependencies.sort(key=lambda dependency: dependency.name != TORCH)
        return [*claims, *self._inherited_from_torch(pin, dependencies), *dependencies]

    def _dependencies_of_option(self, key: str, option: str) -> list[Dependency]:
        if not key.startswith(EITHER):
            return []
        chosen = Dependency.of(parse_requirement(option), self.first_needed_by[key][0].why)
        return [chosen, *self._sharing.claims_for([chosen])]

    def _needs_of_paddle(self, pin: Candidate, fit: Fit) -> list[Dependency]:
        build = fit.build
        policy = self.problem.policy
        version = pin.release.version
        if version.is_prerelease and policy.prereleases.side_of(build.project) is False:
            return [Dependency.unusable(Message("clash.pre-release"))]
        if self.problem.cutoff and build.source == PYPI_SOURCE:
            early = self.catalog.releases(build.project, SpecifierSet())
            if all(release.is_real and release.version != version for release in early):
                return [Dependency.unusable(Message("clash.too-recent"))]
        return paddle_dependencies(fit, self.problem, self.catalog)

    def _needs_of_package(self, pin: Candidate) -> list[Dependency]:
        release = pin.release
        policy = self.problem.policy
        metadata = release.installed or self.catalog.metadata(release, may_build=policy.may_build)
        if metadata is None:
            return []
        python = self.markers["python_full_version"]
        if not release.installed and not allows_python(metadata.requires_python, python):
            why = Message("clash.other-python", specifier=metadata.requires_python)
            return [Dependency.unusable(why)]
        dependencies = list(declared_dependencies(metadata.requires, self.markers, pin.extras))
        names_a_file = any(
            line.url and not re.match(_NETWORK_URL, line.url) for line in dependencies
        )
        if names_a_file and release.links and is_remote(release.links[0].url):
            return [Dependency.unusable(Message("clash.local-file"))]
        if objection := self.gpu_filter.objection_to(pin, metadata, dependencies):
            return [Dependency.unusable(objection)]
        dependencies += undeclared.package_requirements(
            release.name,
            release.version,
            pin.extras,
            is_needed=self._order.__contains__,
            for_lock=policy.is_from_lock,
        )
        if pin.extras:
            itself = Dependency(release.name, f"{release.name}=={release.version}", exactly=release)
            dependencies.insert(0, itself)
        return [dependency for dependency in dependencies if dependency.key != pin.key]

    def _inherited_from_torch(
        self, pin: Candidate, dependencies: Sequence[Dependency]
    ) -> list[Dependency]:
        """Return the libraries of the one torch that a package allows, if it pins one.

        Without them, each release of vLLM is resolved in full before its torch conflicts.
        """
        bounds = [line for line in dependencies if line.key == TORCH and line.specifier]
        if not bounds:
            return []
        asked = [root for root in self.roots if root.key == TORCH]
        is_pinned = any(pins_exactly(bound.specifier) for bound in bounds)
        torches = list(islice(self.matches([*bounds, *asked]), 2 if is_pinned else 1))
        if not torches:
            self.gpu_filter.reject_for_its_torch(pin.release, bounds[0])
        if not is_pinned or len(torches) != 1:
            return []
        return [
            line._replace(is_inherited=True)
            for line in self.get_dependencies(torches[0])
            if line.options or is_nvidia_library(line.name)
        ]

    def apply_overrides(self, dependencies: Iterable[Dependency]) -> Iterator[Dependency]:
        """Replace requirements as uv does. An override whose marker is false drops one."""
        for dependency in dependencies:
            if dependency.name not in self.overridden or dependency.exactly:
                yield dependency
                continue
            for override in self._overrides:
                if override.name == dependency.name:
                    yield override._replace(extras=override.extras | dependency.extras)

    def build_errors(self) -> list[Message]:
        """Return the output of each package's first failed build."""
        first: dict[str, Words] = {}
        for release, error in self.failed_builds.items():
            first.setdefault(release.name, error)
        return [Message("clash.build-error", error=error) for error in first.values()]

    def is_fallback(self, candidate: Candidate) -> bool:
        """Return whether a newer release of its package was given up over a conflict."""
        return not candidate.fit and any(
            tried.release.name == candidate.release.name
            and tried.release.version > candidate.release.version
            and tried.release not in self.failed_builds
            for tried in self._dependencies
        )


def paddle_dependencies(fit: Fit, problem: Problem, catalog: Catalog) -> list[Dependency]:
    """Return what a build of Paddle declares, and what it needs besides."""
    build = fit.build
    requires = build.requires
    # Old releases declare other requirements for other Pythons, so the very file is asked.
    if build.source == PYPI_SOURCE and not fit.wheel.measured:
        exact = catalog.metadata(Candidate.of(fit).release)
        requires = exact.requires if exact and exact.requires else requires
    dependencies = list(declared_dependencies(requires, markers(problem.target)))
    dependencies += undeclared.paddle_requirements(build, for_lock=problem.policy.is_from_lock)
    if problem.policy.is_complete:
        why = Message("undeclared.cuda-libraries", libraries=cuda_supply.libraries_needed(build))
        with_nccl = problem.target.has_several_gpus
        wheels = cuda_supply.wheel_requirements(build, fit.supply, with_nccl=with_nccl)
        dependencies += [Dependency.of(parse_requirement(text), why) for text in wheels]
    return dependencies

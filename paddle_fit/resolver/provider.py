"""The resolvelib provider: Paddle's builds from the matrix, all else from a catalog."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.requirements import InvalidRequirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version
from resolvelib import AbstractProvider

from paddle_fit.errors import BadInput, NetworkError, OperationFailed, PaddleFitError
from paddle_fit.model.build import PYPI_SOURCE, parse_version
from paddle_fit.model.dependency import (
    PADDLE,
    UNUSABLE,
    Candidate,
    Dependency,
    declared_needs,
    undeclared_needs,
)
from paddle_fit.model.opposites import Opposites
from paddle_fit.model.release import Catalog, Release, allows_python
from paddle_fit.model.urls import is_remote
from paddle_fit.resolver import undeclared
from paddle_fit.resolver.cuda_supply import libraries_needed, wheel_requirements
from paddle_fit.resolver.rules import Fit
from paddle_fit.resolver.selection import pins_exactly, satisfies
from paddle_fit.resolver.undeclared import Undeclared
from paddle_fit.threads import Pool, Task

if TYPE_CHECKING:
    from resolvelib.structs import RequirementInformation

    Cause = RequirementInformation[Dependency, Candidate]

FETCH_THREADS = 32
MAX_FAILED_BUILDS = 3
_LOOK_AHEAD = 8
_NETWORK_URL = r"(\w+\+)?(https?|ssh)://"


class Request(NamedTuple):
    """Everything about a resolution besides the builds and the catalog."""

    needs: tuple[Dependency, ...] = ()
    constraints: tuple[Dependency, ...] = ()
    preferred: Mapping[str, Version] = MappingProxyType({})
    """Versions to keep if they still suit: an earlier lock's."""
    installed: Mapping[str, Release] = MappingProxyType({})
    preferred_build: str | None = None
    """The URL or version of a Paddle to keep if it still fits."""
    pre: bool = False
    complete: bool = False
    """For a lock or an install: NVIDIA's wheels join where needed, and sdists may be built."""
    prereleases: Opposites = Opposites()
    """pip's --all-releases and --only-final. They outrank ``pre``."""
    has_upload_cutoff: bool = False
    """Whether the catalog leaves out what pip's --uploaded-prior-to does."""
    with_config_settings: frozenset[str] = frozenset()
    """Projects that must not be built here, since their settings would not reach the build."""


def _decides(need: Dependency) -> bool:
    return bool(need.url or need.exactly or pins_exactly(need.specifier))


class Provider(AbstractProvider[Dependency, Candidate, str]):
    def __init__(
        self,
        fits: Sequence[Fit],
        request: Request,
        catalog: Catalog,
        markers: Mapping[str, str],
        with_nccl: bool,
    ) -> None:
        self.builds = [
            Candidate(Release(PADDLE, parse_version(fit.build.version), (fit.wheel.link,)), fit=fit)
            for fit in fits
        ]
        self.catalog, self.markers, self.may_build = catalog, markers, request.complete
        self.request, self._with_nccl = request, with_nccl
        self._constraints: dict[str, list[Dependency]] = {}
        for constraint in request.constraints:
            self._constraints.setdefault(constraint.name, []).append(constraint)
        self._dependencies: dict[Candidate, list[Dependency]] = {}
        self._order = {need.key: (at, need.key) for at, need in enumerate(request.needs)}
        self._ever_decided: set[str] = set()
        self._tried: Counter[str] = Counter()
        self._failed_builds: Counter[str] = Counter()
        self._pool = Pool(FETCH_THREADS)
        self._foreseen: set[object] = set()
        self.first_needed_by: dict[str, tuple[Dependency, Candidate]] = {}
        self.skipped: dict[Candidate, str] = {}
        """Releases whose metadata could not be had, and why."""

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
        """Paddle goes first, so that it is the last to give way; then whatever has clashed.

        Among those, what is pinned goes before the rest, in the order of first mention. The choice
        is made here, since resolvelib would ask ``get_preference`` of every key in every round.
        """
        keys = list(identifiers)
        if PADDLE in keys:
            return [PADDLE]
        clashing = {c.requirement.key for c in backtrack_causes} | {
            c.parent.key for c in backtrack_causes if c.parent
        }
        keys = sorted(clashing.intersection(keys) or keys, key=self._order.__getitem__)
        for key in filter(self._ever_decided.__contains__, keys):
            if any(_decides(cause.requirement) for cause in information[key]):
                return [key]
        return keys[:1]

    def get_preference(
        self,
        identifier: str,
        resolutions: Mapping[str, Candidate],
        candidates: Mapping[str, Iterator[Candidate]],
        information: Mapping[str, Iterator[Cause]],
        backtrack_causes: Sequence[Cause],
    ) -> Any:
        return 0

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Dependency]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        needs = list(requirements[identifier])
        if any(map(_decides, needs)):
            self._ever_decided.add(identifier)
        if needs and needs[0].extras and needs[0].name in requirements:
            needs += [need for need in requirements[needs[0].name] if not need.exactly]
        excluded = set(incompatibilities[identifier])
        return lambda: (pin for pin in self.matches(needs) if pin not in excluded)

    def constraints_on(self, name: str) -> list[Dependency]:
        return self._constraints.get(name, [])

    def matches(self, needs: Sequence[Dependency]) -> Iterator[Candidate]:
        """The candidates that meet all the needs, best first."""
        if not needs or needs[0].name == UNUSABLE:
            return
        name, extras = needs[0].name, needs[0].extras
        needs = [*needs, *self.constraints_on(name)]
        if name == PADDLE:
            pins: Iterable[Candidate] = self.builds
        else:
            pins = (Candidate(release, extras) for release in self._releases(name, needs))
        yield from (pin for pin in pins if all(self.is_satisfied_by(need, pin) for need in needs))

    def _releases(self, name: str, needs: Sequence[Dependency]) -> Iterator[Release]:
        if forced := next((need for need in needs if need.exactly or need.url), None):
            yield forced.exactly or self.catalog.direct(name, forced.url or "")
            return
        if name in self.request.installed:
            yield self.request.installed[name]
        specifier = SpecifierSet()
        for need in needs:
            specifier &= need.specifier
        listed = self.catalog.releases(name, specifier)
        allowed = self.request.prereleases.side_of(name)
        if allowed is False:
            listed = [r for r in listed if not (r.version.is_prerelease and r.is_real)]
        preferred = self.request.preferred.get(name)
        # PEP 592: a yanked file serves only an exact pin.
        usable = [
            r
            for r in listed
            if not (r.links and r.links[0].yanked)
            or pins_exactly(specifier)
            or r.version == preferred
        ]
        yield from (release for release in usable if release.version == preferred)
        # PEP 440: a pre-release serves when it is asked for, or when nothing else does.
        pre = allowed or self.request.pre or specifier.prereleases
        if not pre and any(
            not r.version.is_prerelease and specifier.contains(r.version) for r in usable
        ):
            usable = [release for release in usable if not release.version.is_prerelease]
        yield from (release for release in usable if release.version != preferred)

    def is_satisfied_by(self, requirement: Dependency, candidate: Candidate) -> bool:
        if candidate.fit:
            return satisfies(candidate.fit.build, requirement.specifier)
        release = candidate.release
        if requirement.exactly:
            return release == requirement.exactly
        if requirement.url:
            return release == self.catalog.direct(release.name, requirement.url)
        if release.direct and not release.is_real:
            return True
        return requirement.specifier.contains(release.version, prereleases=True)

    def get_dependencies(self, candidate: Candidate) -> list[Dependency]:
        if candidate not in self._dependencies:
            self._look_ahead(candidate)
            needs = self._dependencies[candidate] = self._needs_or_dead_end(candidate)
            for need in needs:
                self._order.setdefault(need.key, (len(self._order), need.key))
                self.first_needed_by.setdefault(need.key, (need, candidate))
                self.foresee(need)
        return self._dependencies[candidate]

    def _needs_or_dead_end(self, pin: Candidate) -> list[Dependency]:
        try:
            return self.needs_of(pin, self.may_build)
        except NetworkError:
            raise
        except (BadInput, InvalidRequirement) as fault:
            problem = f"its metadata is invalid ({str(fault).splitlines()[0]})"
        except OperationFailed:
            self._failed_builds[pin.release.name] += 1
            if (
                self._failed_builds[pin.release.name] >= MAX_FAILED_BUILDS
                or len(list(islice(self.matches([Dependency(pin.release.name, "")]), 2))) < 2
            ):
                raise
            problem = "pip could not build its metadata"
        self.skipped[pin] = problem
        return [Dependency(UNUSABLE, problem)]

    def needs_of(self, pin: Candidate, may_build: bool) -> list[Dependency]:
        if pin.fit:
            return self._paddle_needs(pin, pin.fit)
        release = pin.release
        metadata = release.installed or self.catalog.metadata(release, may_build)
        if metadata is None:
            return []
        if not release.installed and not allows_python(
            metadata.requires_python, self.markers["python_full_version"]
        ):
            return [Dependency(UNUSABLE, f"it requires Python {metadata.requires_python}")]
        needs = list(declared_needs(metadata.requires, self.markers, pin.extras))
        from_afar = release.links and is_remote(release.links[0].url)
        if from_afar and any(need.url and not re.match(_NETWORK_URL, need.url) for need in needs):
            return [Dependency(UNUSABLE, "it requires a file on this machine")]
        needs += undeclared_needs(
            undeclared.package_requirements(release.name, release.version, pin.extras)
        )
        if pin.extras:
            needs.insert(
                0, Dependency(release.name, f"{release.name}=={release.version}", exactly=release)
            )
        return [need for need in needs if need.key != pin.key]

    def _paddle_needs(self, pin: Candidate, fit: Fit) -> list[Dependency]:
        build, requires = fit.build, fit.build.requires
        version, request = pin.release.version, self.request
        if version.is_prerelease and request.prereleases.side_of(build.project) is False:
            return [Dependency(UNUSABLE, "it is a pre-release, and pip's only-final is set")]
        if request.has_upload_cutoff and build.source == PYPI_SOURCE:
            early = self.catalog.releases(build.project, SpecifierSet())
            if all(release.is_real and release.version != version for release in early):
                return [
                    Dependency(UNUSABLE, "the index has none from before pip's uploaded-prior-to")
                ]
        # Old releases declare other requirements for other Pythons, so the very file is asked.
        if build.source == PYPI_SOURCE and not fit.wheel.measured:
            exact = self.catalog.metadata(pin.release)
            requires = exact.requires if exact and exact.requires else requires
        extra = undeclared.paddle_requirements(build)
        if self.request.complete:
            why = f"it loads {libraries_needed(build)}"
            extra += [
                Undeclared(text, why)
                for text in wheel_requirements(build, fit.supply, self._with_nccl)
            ]
        return [*declared_needs(requires, self.markers), *undeclared_needs(extra)]

    def foresee(self, need: Dependency) -> None:
        """Fetch, in the background, what the resolver will probably ask for next."""
        if self.catalog.is_slow and not need.url and need.text not in self._foreseen:
            self._foreseen.add(need.text)
            self._pool.submit(Task(lambda: self._explore(islice(self.matches([need]), 1))))

    def _look_ahead(self, pin: Candidate) -> None:
        """A package that is being backtracked will need its next versions too."""
        self._tried[pin.key] += 1
        if (
            self.catalog.is_slow
            and self._tried[pin.key] > 1
            and not pin.fit
            and not pin.release.direct
        ):
            below = SpecifierSet(f"<{pin.release.version.public}")
            with suppress(PaddleFitError):
                for older in islice(
                    self.matches([Dependency(pin.release.name, "", below)]), _LOOK_AHEAD
                ):
                    if older.release.is_wheel and older not in self._foreseen:
                        self._foreseen.add(older)
                        self._pool.submit(Task(lambda r=older.release: self.catalog.metadata(r)))  # type: ignore[misc]

    def _explore(self, pins: Iterable[Candidate]) -> None:
        # A fault here stays in its task; the resolver meets it again if it matters.
        for pin in pins:
            for need in self.needs_of(pin, may_build=False):
                self.foresee(need)

    def stop(self) -> None:
        self._pool.cancel()

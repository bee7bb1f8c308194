"""One run of resolvelib, with a limit on backtracking."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from resolvelib import BaseReporter, ResolutionImpossible, ResolutionTooDeep
from resolvelib.resolvers import Resolution

from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.model.build import PYPI_SOURCE
from paddle_fit.model.dependency import PADDLE, UNUSABLE, Candidate, Dependency, applies
from paddle_fit.model.fit import Fit
from paddle_fit.model.inputs import canonical
from paddle_fit.model.message import Message
from paddle_fit.model.plan import Edge, Package
from paddle_fit.model.urls import is_remote
from paddle_fit.resolver.provider import Provider

if TYPE_CHECKING:
    from resolvelib.resolvers import Criterion

    from paddle_fit.resolver.provider import Cause

MAX_BACKTRACKS = 2000


class Solution(NamedTuple):
    fit: Fit
    packages: tuple[Package, ...]
    """Paddle among them, under its real project name."""
    edges: tuple[Edge, ...]
    warnings: tuple[Message, ...]
    verdicts: tuple[Fit, ...] = ()

    def served_from(self, url: str) -> Solution:
        """The same file from a mirror."""
        fit = self.fit._replace(file=self.fit.wheel._replace(url=url))
        packages = tuple(
            Package(release._replace(links=(fit.wheel.link,)), via)
            if release.name == fit.build.project
            else Package(release, via)
            for release, via in self.packages
        )
        verdicts = tuple(fit if each == self.fit else each for each in self.verdicts)
        return self._replace(fit=fit, packages=packages, verdicts=verdicts)


class DeadEnd(Exception):
    def __init__(self, causes: Sequence[Message]) -> None:
        self.causes = list(causes)


class _Watch(BaseReporter[Dependency, Candidate, str]):
    def __init__(self) -> None:
        self.clashes: Counter[str] = Counter()
        self._backtracks = 0

    def rejecting_candidate(
        self, criterion: Criterion[Dependency, Candidate], candidate: Candidate
    ) -> None:
        self.clashes[candidate.key] += 1

    def resolving_conflicts(self, causes: Sequence[Cause]) -> None:  # type: ignore[override,unused-ignore]
        self._backtracks += 1
        self.clashes.update(cause.requirement.key for cause in causes)
        if self._backtracks > MAX_BACKTRACKS:
            raise ResolutionTooDeep(self._backtracks)


class _Resolution(Resolution[Dependency, Candidate, str]):
    """resolvelib checks every pin twice a round, which for 1,000 packages is most of the time.

    It replaces a criterion rather than change it, so a check holds while both are the same
    objects. Should the private method be renamed, only the speed is lost.
    """

    def __init__(self, provider: Provider, reporter: _Watch) -> None:
        super().__init__(provider, reporter)
        self._checked: dict[str, tuple[Criterion[Dependency, Candidate], Candidate]] = {}

    def _is_current_pin_satisfying(
        self, name: str, criterion: Criterion[Dependency, Candidate]
    ) -> bool:
        pin = self.state.mapping.get(name)
        if pin is None:
            return False
        checked = self._checked.get(name)
        if checked and checked[0] is criterion and checked[1] is pin:
            return True
        if satisfying := super()._is_current_pin_satisfying(name, criterion):
            self._checked[name] = criterion, pin
        return satisfying


def _needed(
    provider: Provider, roots: Sequence[Dependency], pins: Mapping[str, Candidate]
) -> dict[str, Candidate]:
    """Without the pins that only a version given up along the way had asked for."""
    reached, waiting = set(), [dependency.key for dependency in roots]
    while waiting:
        if (key := waiting.pop()) not in reached:
            reached.add(key)
            waiting += [dependency.key for dependency in provider.get_dependencies(pins[key])]
    return {key: pin for key, pin in pins.items() if key in reached}


def solve(provider: Provider) -> Solution:
    dependencies = provider.roots
    roots = [Dependency(PADDLE, "Paddle"), *dependencies]
    for dependency in dependencies:
        provider.catalog.expect(dependency)
    watch = _Watch()
    try:
        state = _Resolution(provider, watch).resolve(roots, max_rounds=200_000)
    except ResolutionImpossible as impossible:
        from paddle_fit.resolver.dead_ends import explain

        raise DeadEnd(explain(provider, list(impossible.causes))) from None
    except ResolutionTooDeep:
        worst = sorted(
            watch.clashes.keys() - {UNUSABLE}, key=lambda key: (-watch.clashes[key], key)
        )[:3]
        raise NothingFits(
            Message("clash.gave-up", steps=MAX_BACKTRACKS),
            [Message("clash.gave-up-over", names=worst)],
            [Message("clash.narrow-them")],
        ) from None
    pins = _needed(provider, roots, state.mapping)
    fit = pins[PADDLE].fit
    assert fit is not None
    _refuse_configured_builds(provider, pins)
    edges = [(dependency, None) for dependency in dependencies] + [
        (dependency, pin)
        for pin in pins.values()
        for dependency in provider.get_dependencies(pin)
        if not dependency.exactly
    ]
    names = {PADDLE: fit.build.project}
    via: dict[str, set[str]] = {}
    for dependency, parent in edges:
        source = names.get(parent.key, parent.release.name) if parent else dependency.origin
        if source != dependency.name:
            via.setdefault(dependency.name, set()).add(source)
    packages = [
        Package(pin.release._replace(name=names.get(key, key)), tuple(sorted(via.get(key, ()))))
        for key, pin in sorted(pins.items())
        if not pin.extras
    ]
    return Solution(
        fit,
        tuple(packages),
        tuple(edges),
        (*_held_back(provider, dependencies, pins), *_warnings(provider, list(pins.values()))),
    )


def _refuse_configured_builds(provider: Provider, pins: Mapping[str, Candidate]) -> None:
    """Their settings would not reach the build."""
    for each in provider.request.inputs.requirements:
        pin = pins.get(each.name) if each.has_config_settings else None
        is_built = pin and pin.release.links and not pin.release.is_wheel
        if is_built and applies(each.requirement, provider.markers):
            raise BadInput(Message("clash.config-settings", candidate=pin))


def _held_back(
    provider: Provider, roots: Sequence[Dependency], pins: Mapping[str, Candidate]
) -> Iterator[Message]:
    by_name: dict[str, list[Dependency]] = {}
    for dependency in roots:
        if dependency.name != PADDLE:
            by_name.setdefault(dependency.name, []).append(dependency)
    for name, dependencies in by_name.items():
        chosen, alone = pins[name].release, next(provider.matches(dependencies)).release
        if chosen.is_real and alone.version > chosen.version:
            yield Message(
                "caution.held-back", name=name, chosen=chosen.version, newest=alone.version
            )


def _warnings(provider: Provider, pins: Sequence[Candidate]) -> Iterator[Message]:
    chosen = {pin.release.name: pin.release.version for pin in pins}
    for pin, problem in provider.skipped.items():
        if pin.release.name in chosen and chosen[pin.release.name] < pin.release.version:
            yield Message("caution.passed-over", candidate=pin, why=problem)
    for pin in pins if provider.request.has_upload_cutoff else ():
        if pin.fit and pin.fit.build.source != PYPI_SOURCE and is_remote(pin.fit.wheel.url):
            yield Message("caution.no-upload-times", build=pin.fit.build)
    for pin in (pin for pin in pins if pin.release.is_real and not pin.fit):
        release = pin.release
        if release.links and release.links[0].yanked:
            yield Message("caution.yanked", name=release.name, version=release.version)
        metadata = release.installed or provider.catalog.metadata(
            release, provider.request.complete
        )
        if metadata is None:
            yield Message("caution.source-only", candidate=pin)
            continue
        for extra in sorted(pin.extras - set(map(canonical, metadata.extras))):
            if extra not in " ".join(metadata.requires):
                yield Message(
                    "caution.no-extra", name=release.name, version=release.version, extra=extra
                )

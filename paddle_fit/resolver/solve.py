"""One run of resolvelib, with a limit on backtracking and a dead end told as causes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet
from resolvelib import BaseReporter, ResolutionImpossible, ResolutionTooDeep
from resolvelib.resolvers import Resolution

from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.model.build import PYPI_SOURCE
from paddle_fit.model.dependency import PADDLE, UNUSABLE, Candidate, Dependency
from paddle_fit.model.inputs import canonical
from paddle_fit.model.release import Release
from paddle_fit.model.urls import is_remote
from paddle_fit.resolver.provider import Provider
from paddle_fit.resolver.rules import Fit
from paddle_fit.text import listing

if TYPE_CHECKING:
    from resolvelib.resolvers import Criterion

    from paddle_fit.resolver.provider import Cause

MAX_BACKTRACKS = 2000
_MAX_CAUSES = 6


class Package(NamedTuple):
    release: Release
    via: tuple[str, ...]
    """The packages that need it, and the user's inputs that name it."""


class Solution(NamedTuple):
    fit: Fit
    packages: tuple[Package, ...]
    """Paddle among them, under its real project name."""
    edges: tuple[tuple[Dependency, Candidate | None], ...]
    warnings: tuple[str, ...]


class DeadEnd(Exception):
    def __init__(self, causes: Sequence[str]) -> None:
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
    reached, waiting = set(), [need.key for need in roots]
    while waiting:
        if (key := waiting.pop()) not in reached:
            reached.add(key)
            waiting += [need.key for need in provider.get_dependencies(pins[key])]
    return {key: pin for key, pin in pins.items() if key in reached}


def solve(provider: Provider, needs: Sequence[Dependency]) -> Solution:
    roots = [Dependency(PADDLE, "Paddle"), *needs]
    for need in roots:
        provider.foresee(need)
    watch = _Watch()
    try:
        state = _Resolution(provider, watch).resolve(roots, max_rounds=200_000)
    except ResolutionImpossible as impossible:
        raise DeadEnd(_causes(provider, list(impossible.causes), needs)) from None
    except ResolutionTooDeep:
        worst = sorted(
            watch.clashes.keys() - {UNUSABLE}, key=lambda key: (-watch.clashes[key], key)
        )[:3]
        raise NothingFits(
            f"Gave up after {MAX_BACKTRACKS} steps of backtracking.",
            [f"Most clashes were over {listing(worst)}."],
            ["Narrow their versions with a lower bound or a pin, then try again."],
        ) from None
    finally:
        provider.stop()
    pins = _needed(provider, roots, state.mapping)
    fit = pins[PADDLE].fit
    assert fit is not None
    _refuse_configured_builds(provider, pins)
    edges = [(need, None) for need in needs] + [
        (need, pin)
        for pin in pins.values()
        for need in provider.get_dependencies(pin)
        if not need.exactly
    ]
    names = {PADDLE: fit.build.project}
    via: dict[str, set[str]] = {}
    for need, parent in edges:
        source = names.get(parent.key, parent.release.name) if parent else need.origin
        if source != need.name:
            via.setdefault(need.name, set()).add(source)
    packages = [
        Package(pin.release._replace(name=names.get(key, key)), tuple(sorted(via.get(key, ()))))
        for key, pin in sorted(pins.items())
        if not pin.extras
    ]
    return Solution(
        fit,
        tuple(packages),
        tuple(edges),
        (*_held_back(provider, needs, pins), *_warnings(provider, list(pins.values()))),
    )


def _refuse_configured_builds(provider: Provider, pins: Mapping[str, Candidate]) -> None:
    for name in sorted(provider.request.with_config_settings & pins.keys()):
        release = pins[name].release
        if release.links and not release.is_wheel:
            raise BadInput(
                f"{pins[name]} must be built from source, and paddle-fit does not pass "
                "--config-settings to a build.",
                "Build it with `pip wheel --config-settings ...`, and require that wheel.",
            )


def _held_back(
    provider: Provider, roots: Sequence[Dependency], pins: Mapping[str, Candidate]
) -> Iterator[str]:
    by_name: dict[str, list[Dependency]] = {}
    for need in roots:
        if need.name != PADDLE:
            by_name.setdefault(need.name, []).append(need)
    for name, needs in by_name.items():
        chosen, alone = pins[name].release, next(provider.matches(needs)).release
        if chosen.is_real and alone.version > chosen.version:
            yield (
                f"{name} is held back to {chosen.version}: {alone.version} does not go with "
                "this Paddle, this Python or the other requirements."
            )


def _warnings(provider: Provider, pins: Sequence[Candidate]) -> Iterator[str]:
    chosen = {pin.release.name: pin.release.version for pin in pins}
    for pin, problem in provider.skipped.items():
        if pin.release.name in chosen and chosen[pin.release.name] < pin.release.version:
            yield f"{pin} was passed over: {problem}."
    for pin in pins if provider.request.has_upload_cutoff else ():
        if pin.fit and pin.fit.build.source != PYPI_SOURCE and is_remote(pin.fit.wheel.url):
            yield (
                f"pip's uploaded-prior-to does not cover {pin}: its source gives no upload times. "
                "With --source pypi it does."
            )
    for pin in (pin for pin in pins if pin.release.is_real and not pin.fit):
        release = pin.release
        if release.links and release.links[0].yanked:
            yield f"{release.name} {release.version} was yanked, and is used because it is pinned."
        metadata = release.installed or provider.catalog.metadata(release, provider.may_build)
        if metadata is None:
            yield f"{pin} comes only as source, so its own requirements were not checked."
            continue
        for extra in sorted(pin.extras - set(map(canonical, metadata.extras))):
            if extra not in " ".join(metadata.requires):
                yield f"{release.name} {release.version} has no extra {extra!r}."


def _asked(need: Dependency) -> str:
    return f"{need.text} is asked for by {need.origin}"


def _lineage(provider: Provider, pin: Candidate, roots: Sequence[Dependency]) -> str:
    """How the resolution came to this package, back to the user's own line."""
    steps: list[str] = []
    while len(steps) < 8:
        if root := next((need for need in roots if need.name == pin.release.name), None):
            steps.append(_asked(root))
        if root or pin.fit or pin.key not in provider.first_needed_by:
            break
        need, pin = provider.first_needed_by[pin.key]
        if not need.exactly:
            steps.append(f"{pin} needs {need.text}")
    return f" ({'; '.join(steps)})" if steps else ""


def _causes(provider: Provider, causes: Sequence[Cause], roots: Sequence[Dependency]) -> list[str]:
    parents: dict[tuple[Dependency, str], list[Candidate]] = {}
    for need, parent in causes:
        group = parents.setdefault((need, parent.key if parent else ""), [])
        if parent and parent not in group:
            group.append(parent)
    lines = []
    for (need, _), pins in parents.items():
        if not pins:
            lines += [f"{_asked(need)}."] if need.origin else []
            continue
        who = f"{pins[0]}{f' and {len(pins) - 1} more of its versions' if len(pins) > 1 else ''}"
        if need.name == UNUSABLE:
            claim = f"cannot be used: {need.text}"
        else:
            claim = f"needs {need.text}" + (f", undeclared: {need.why}" if need.why else "")
        lines.append(f"{who} {claim}{_lineage(provider, pins[0], roots)}.")
    lines = list(dict.fromkeys(lines))[:_MAX_CAUSES]
    for name in dict.fromkeys(need.name for need, _ in parents if need.name != UNUSABLE):
        lines += [f"{_asked(need)}." for need in provider.constraints_on(name)]
        lines.append(
            _conclusion(provider, name, [need for need, _ in parents if need.name == name])
        )
    return lines


def _conclusion(provider: Provider, name: str, needs: Sequence[Dependency]) -> str:
    if name == PADDLE:
        return f"The best build that fits the machine is {provider.builds[0]}."
    if all(next(provider.matches([need]), None) for need in needs):
        return f"No version of {name} meets all of that."
    target = f"Python {provider.markers['python_version']} on {provider.markers['platform_system']}"
    listed = provider.catalog.releases(name, SpecifierSet())
    versions = [release.version for release in listed if release.is_real]
    if not versions:
        return (
            f"The index has no file of {name} for {target}."
            if not listed
            else f"No version of {name} meets all of that."
        )
    final_only = provider.request.prereleases.side_of(name) is False
    return (
        f"For {target} the index has {name} {min(versions)} to {max(versions)}, and none of them "
        f"will do{' (--only-final rules out pre-releases)' if final_only else ''}."
    )

"""From resolvelib's pins to a plan: the packages, what pip must be told, and the warnings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.version import Version

from paddle_fit import stack
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.model.build import PYPI_SOURCE, Build, parse_version
from paddle_fit.model.dependency import EITHER, PADDLE, UNUSABLE, Candidate, Dependency, applies
from paddle_fit.model.fit import Fit
from paddle_fit.model.inputs import canonical, parse_requirement
from paddle_fit.model.plan import Breakage, Departure, Edge, HeldBack, MissingExtra, Package, Plan
from paddle_fit.model.release import Metadata, Release
from paddle_fit.model.urls import is_remote
from paddle_fit.resolver import cuda_supply, defects, gpu_packages, rules, undeclared
from paddle_fit.resolver.conflicts import held_back
from paddle_fit.resolver.gpu_packages import library_names
from paddle_fit.resolver.provider import Pins, Provider
from paddle_fit.stack import TORCH, is_nvidia_library

_EXTRA_IN_A_MARKER = r"""extra\s*==\s*['"]([^'"]+)"""


def _is_outside(dependency: Dependency, pin: Candidate) -> bool:
    """Return whether a pin misses the requirement as it was declared, before any relaxing."""
    declared = dependency.pinned or dependency.specifier
    if pin.fit:
        return not pin.fit.build.satisfies(declared)
    return not declared.contains(pin.release.version, prereleases=True)


class Solution:
    """The pins of one run, with the provider that knows how they came about."""

    def __init__(self, provider: Provider, chosen: Pins) -> None:
        self._provider = provider
        self._problem = provider.problem
        self._gpu_filter = provider.gpu_filter
        self._chosen = chosen
        self._pins = {key: pin for key, pin in chosen.items() if not pin.option}

    def needlessly_relaxed(self) -> set[str]:
        """Return the libraries that left a pin though no one asks for more.

        The pinned file may just be missing, which is no reason to take another.
        """
        provider = self._provider
        wanted = {line.name for line in provider.roots} | self._declared_names()
        needless = {
            own
            for own, substitute in self._substitutes()
            if substitute not in wanted and not provider.constraints_on(substitute)
        }
        asked: dict[str, list[Dependency]] = {}
        needs = (line for pin in self._chosen.values() for line in provider.get_dependencies(pin))
        for line in (*provider.roots, *needs):
            if is_nvidia_library(line.name) and not line.exactly:
                asked.setdefault(line.name, [*provider.constraints_on(line.name)]).append(line)
        for name, lines in asked.items():
            pinned = [line for line in lines if line.pinned]
            if pinned and all(_is_outside(line, self._pins[name]) for line in pinned):
                newest = max(min(stack.versions_named_in(line.specifier)) for line in pinned)
                if all(newest in line.specifier and not line.url for line in lines):
                    needless.add(name)
        return needless

    def plan(self) -> Plan:
        """Return the plan, without the verdicts on Paddle's other builds."""
        self._refuse_configured_builds()
        target = self._problem.target
        paddle = self._pins[PADDLE].fit
        assert paddle and paddle.supply
        build = paddle.build
        edges = self._edges()
        packages = self._packages(edges, build)
        versions = {release.name: release.version for release, _ in packages}
        departures = self._departures()
        guesses = dict(self._read_for_another_target())
        warnings = [
            *rules.cautions(paddle, target),
            *guesses.values(),
            *self._held_back(edges, build),
            *self._gpu_warnings(),
            *_departure_warnings([*departures, *self._departures_of_installed()]),
            *self._missing_libraries(paddle),
            *self._sharing_warnings(),
            *self._search_warnings(paddle),
            *self._release_warnings(),
            *self._rules_newer_than_the_lock(),
            *(
                Breakage("caution.same-library", packages=names, path=path)
                for path, names in stack.files_written_twice(versions)
            ),
        ]
        fits = {
            pin.release.name: self._gpu_filter.fits.get(pin.release) for pin in self._pins.values()
        }
        with_nccl = target.has_several_gpus
        bounds = (*_undeclared_bounds(edges, build, versions), *self._gpu_pins())
        return Plan(
            group=target,
            frameworks={PADDLE: paddle, **{name: fit for name, fit in sorted(fits.items()) if fit}},
            packages=packages,
            edges=tuple(edges),
            verdicts=(),
            passed_over=(),
            warnings=tuple(dict.fromkeys(warnings)),
            supply_step=cuda_supply.remaining_step(build, paddle.supply, with_nccl=with_nccl),
            cures={
                caveat.cure: caveat.message for caveat in undeclared.caveats(build) if caveat.cure
            },
            undeclared_bounds=tuple({bound.text: bound for bound in bounds}.values()),
            conda_packages=cuda_supply.from_conda(build, paddle.supply, with_nccl=with_nccl),
            needs_no_deps=bool(departures) or _asks_for_another_paddle(edges, build),
            departures=departures,
            is_exhaustive=all(
                pin.release.is_real and (pin.fit or self._metadata(pin.release))
                for pin in self._pins.values()
            ),
            program=self._problem.builds.program,
            guessed_requirements=tuple(sorted(guesses)),
        )

    def _metadata(self, release: Release) -> Metadata | None:
        may_build = self._problem.policy.may_build
        return release.installed or self._provider.catalog.metadata(release, may_build=may_build)

    def _declared_names(self) -> set[str]:
        declared = self._provider.declared
        return {line.name for pin in self._pins.values() for line in declared.get(pin, ())}

    def _substitutes(self) -> Iterator[tuple[str, str]]:
        """Yield each library that Paddle would have had, with the one that it gets instead."""
        for key, pin in self._chosen.items():
            if key.startswith(EITHER) and pin.option:
                choice, _ = self._provider.first_needed_by[key]
                if pin.option != choice.options[0]:
                    yield key.removeprefix(EITHER), parse_requirement(pin.option).name

    def _refuse_configured_builds(self) -> None:
        for line in self._problem.requirements:
            pin = self._pins.get(line.name) if line.has_config_settings else None
            is_built = pin and pin.release.links and not pin.release.is_wheel
            if is_built and applies(line.requirement, self._provider.markers):
                raise BadInput(Message("clash.config-settings", candidate=pin))

    def _edges(self) -> list[Edge]:
        edges: list[Edge] = [(root, None) for root in self._provider.roots]
        # A library that was chosen among several is Paddle's, as the choice was.
        edges += [
            (dependency, self._pins[PADDLE] if pin.option else pin)
            for pin in self._chosen.values()
            for dependency in self._provider.get_dependencies(pin)
            if not (dependency.exactly or dependency.is_inherited)
        ]
        return [(dependency, parent) for dependency, parent in edges if not dependency.options]

    def _packages(self, edges: Sequence[Edge], paddle: Build) -> tuple[Package, ...]:
        def project(pin: Candidate) -> str:
            return paddle.project if pin.fit else pin.release.name

        via: dict[str, set[str]] = {}
        for dependency, parent in edges:
            source = project(parent) if parent else dependency.origin
            if source != dependency.name:
                via.setdefault(dependency.name, set()).add(source)
        return tuple(
            Package(pin.release._replace(name=project(pin)), tuple(sorted(via.get(key, ()))))
            for key, pin in sorted(self._pins.items())
            if not pin.extras
        )

    def _departures(self) -> tuple[Departure, ...]:
        provider = self._provider
        found = []
        for pin in self._pins.values():
            who = f"{pin.release.name} {pin.release.version}"
            if pin.fit:
                who = f"Paddle {pin.fit.build.version}"
            for line in provider.declared.get(pin, ()):
                is_override = line.name in provider.overridden
                may_be_relaxed = is_nvidia_library(line.name) and not line.why
                if line.exactly or not (is_override or may_be_relaxed):
                    continue
                chosen = self._pins.get(line.name)
                is_moved = line.url and chosen and not provider.is_satisfied_by(line, chosen)
                if not chosen or is_moved or _is_outside(line, chosen):
                    release = chosen.release if chosen else None
                    found.append(Departure(who, line, release, is_override))
        return tuple(dict.fromkeys(found))

    def _departures_of_installed(self) -> Iterator[Departure]:
        """Yield the libraries that are raised under an installed package outside the plan."""
        for line in self._problem.implied_constraints:
            pin = self._pins.get(line.name)
            owner = line.origin.partition(" ")[0]
            if line.pinned and pin and owner not in self._pins and _is_outside(line, pin):
                declared = line._replace(specifier=line.pinned)
                yield Departure(line.origin, declared, pin.release, is_override=False)

    def _gpu_pins(self) -> Iterator[Dependency]:
        """Yield a pin for each package whose version pip, knowing no GPUs, would not find."""
        why = Message("undeclared.suits-the-gpus")
        had_misfits = {release.name for release in self._gpu_filter.misfits}
        for name in sorted((self._gpu_filter.affected - {PADDLE, UNUSABLE}) & self._pins.keys()):
            release = self._pins[name].release
            is_decided_by_us = name in had_misfits or not is_nvidia_library(name)
            if is_decided_by_us and release.exists and not release.direct:
                yield Dependency(name, f"{name}=={release.version}", why=why)

    def _read_for_another_target(self) -> Iterator[tuple[str, Message]]:
        for pin in self._pins.values():
            release = pin.release
            if pin.fit or pin.extras or release.installed or release.is_wheel or not release.links:
                continue
            metadata = self._metadata(release)
            if metadata and metadata.read_with:
                warning = Message(
                    "index.read-for-another",
                    candidate=pin,
                    python=self._problem.target.python,
                    platform=self._problem.target.platform,
                    used_python=metadata.read_with.python,
                    used_platform=metadata.read_with.platform,
                )
                yield release.name, warning

    def _held_back(self, edges: Sequence[Edge], paddle: Build) -> Iterator[HeldBack]:
        """Warn of each package that the user names or asks about, if it could be newer."""
        named = [root.name for root in self._provider.roots if not root.options]
        for name in dict.fromkeys((*named, *self._problem.policy.explains)):
            if name != PADDLE and name in self._pins:
                yield from held_back(self._provider, edges, paddle, self._pins[name].release)

    def _held_back_by_the_gpus(self, chosen: Release) -> Iterator[HeldBack]:
        misfits = self._gpu_filter.misfits
        newer = [
            release
            for release in misfits
            if release.name == chosen.name and release.version > chosen.version
        ]
        if newer and chosen.exists and not chosen.installed:
            nearest = min(newer, key=lambda release: release.version)
            yield HeldBack(
                "caution.kept-back",
                name=chosen.name,
                chosen=chosen.version,
                newer=nearest.version,
                reasons=[reason.message for reason in misfits[nearest]],
            )

    def _gpu_warnings(self) -> Iterator[Message]:
        target = self._problem.target
        for pin in self._pins.values():
            release = pin.release
            if pin.extras or pin.fit:
                continue
            if fit := self._gpu_filter.fits.get(release):
                is_installed = bool(release.installed)
                yield from gpu_packages.package_cautions(fit, target, is_installed=is_installed)
            elif release.is_real and (reasons := gpu_packages.library_reasons(release, target)):
                messages = [reason.message for reason in reasons]
                yield Message("caution.misfit", build=pin, reasons=messages)
            yield from self._held_back_by_the_gpus(release)
        installed = self._problem.installed
        if installed and installed.torch and TORCH not in self._pins:
            fit = gpu_packages.judge_package(installed.torch, target)
            yield from gpu_packages.package_cautions(fit, target, is_installed=True)
            if self._problem.policy.torch_backend:
                yield Message("caution.backend-unused", build=installed.torch)

    def _missing_libraries(self, paddle: Fit) -> Iterator[Message]:
        """Warn of GPU packages whose CUDA libraries neither the plan nor the system has."""
        problem = self._problem
        releases = dict(problem.installed.packages) if problem.installed else {}
        releases.update((key, pin.release) for key, pin in self._pins.items())
        projects = {"cudart": "nvidia-cuda-runtime", "cudnn": "nvidia-cudnn-cu"}
        present = {
            (library, release.version.major)
            for library, project in projects.items()
            for name, release in releases.items()
            if name.startswith(project)
        }
        if paddle.build.cuda and not problem.policy.is_complete:  # `link` is yet to bring it.
            present.add(("cudart", paddle.build.cuda.major))
        listed = (pin.release for pin in self._pins.values() if pin.release.is_real)
        for release in dict.fromkeys(listed):
            needed = self._gpu_filter.missing_libraries(release)
            if missing := dict(pair for pair in needed.items() if pair not in present):
                is_sure = undeclared.libraries_loaded_by(release) and not problem.builds.system_cuda
                kind = Breakage if is_sure and problem.policy.is_from_lock else Message
                build = self._gpu_filter.fits[release].build
                yield kind("caution.unsupplied", build=build, libraries=library_names(missing))
            elif needed and release.name == stack.ONNXRUNTIME and not release.installed:
                yield Message("caution.preload")

    def _sharing_warnings(self) -> Iterator[Message]:
        for name in sorted(self._provider.overridden - self._declared_names() - self._pins.keys()):
            yield Message("caution.override-unused", name=name)
        if substitutes := [substitute for _, substitute in self._substitutes()]:
            yield Message("caution.substituted", packages=substitutes)

    def _search_warnings(self, paddle: Fit) -> Iterator[Message]:
        """Say what the search could not look up, read or build."""
        provider = self._provider
        chosen = {pin.release.name: pin.release for pin in self._pins.values()}
        made_up = {name for name, release in chosen.items() if not release.exists}
        if names := [*dict.fromkeys(root.name for root in provider.roots if root.name in made_up)]:
            yield Message("caution.not-looked-up", names=names)
        for pin, why in provider.skipped.items():
            if (taken := chosen.get(pin.release.name)) and taken.version < pin.release.version:
                yield Message("caution.passed-over", candidate=pin, why=why)
        yield from provider.build_errors()
        is_undated = paddle.build.source != PYPI_SOURCE and is_remote(paddle.wheel.url)
        if self._problem.cutoff and is_undated:
            yield Message("caution.no-upload-times", build=paddle.build)

    def _release_warnings(self) -> Iterator[Message]:
        for pin in self._pins.values():
            release = pin.release
            if pin.fit or not release.is_real:
                continue
            if release.is_yanked:
                yield Message("caution.yanked", name=release.name, version=release.version)
            metadata = self._metadata(release)
            if metadata is None and not self._problem.policy.is_a_preview:
                yield Message("caution.source-only", candidate=pin)
            elif metadata and pin.extras:
                in_markers = re.findall(_EXTRA_IN_A_MARKER, " ".join(metadata.requires))
                offered = set(map(canonical, (*metadata.extras, *in_markers)))
                for extra in sorted(pin.extras - offered):
                    yield MissingExtra(
                        "caution.no-extra", name=release.name, version=release.version, extra=extra
                    )

    def _rules_newer_than_the_lock(self) -> Iterator[Breakage]:
        """Warn of the undeclared requirements that a lock was not held to, and does not meet."""
        if not self._problem.policy.is_from_lock:
            return
        pins = self._pins
        for pin in pins.values():
            release = pin.release
            needs = (
                undeclared.paddle_requirements(pin.fit.build)
                if pin.fit
                else undeclared.package_requirements(
                    release.name, release.version, pin.extras, pins.__contains__
                )
            )
            for need in self._provider.apply_overrides(needs):
                chosen = pins.get(need.name)
                if not (chosen and self._provider.is_satisfied_by(need, chosen)):
                    yield Breakage(
                        "caution.lock-lacks", who=pin, requirement=need.text, why=need.why
                    )


def _departure_warnings(departures: Sequence[Departure]) -> Iterator[Message]:
    raised: dict[str, list[Message]] = {}
    for who, declared, chosen, is_override in departures:
        if is_override and chosen:
            yield Message(
                "caution.overridden", who=who, requirement=declared.text, chosen=chosen.version
            )
        elif is_override:
            yield Message("caution.overridden-away", who=who, requirement=declared.text)
        elif chosen:
            pin = str(declared.specifier).removeprefix("==")
            line = Message("caution.raise", name=chosen.name, chosen=chosen.version, pin=pin)
            raised.setdefault(who, []).append(line)
    for who, lines in raised.items():
        yield Message("caution.raised", who=who, raises=lines)
    if raised:
        yield Message("caution.raising")


def _asks_for_another_paddle(edges: Sequence[Edge], build: Build) -> bool:
    """Return whether pip would take a package's requirement on Paddle to be unmet."""
    return any(
        re.split(r"[^\w-]", dependency.text)[0] != build.project
        or not dependency.specifier.contains(parse_version(build.version), prereleases=True)
        for dependency, parent in edges
        if dependency.name == PADDLE and parent and not dependency.why
    )


def _undeclared_bounds(
    edges: Sequence[Edge], build: Build, versions: Mapping[str, Version]
) -> list[Dependency]:
    """Return the bounds that follow from the data files, and that no metadata states."""

    def is_met(requirement: str) -> bool:
        need = Dependency.of(parse_requirement(requirement))
        if need.name == PADDLE:
            return build.satisfies(need.specifier)
        return need.name not in versions or need.specifier.contains(
            versions[need.name], prereleases=True
        )

    bounds = [line for line, _ in edges if line.why and line.name != PADDLE]
    for name, version in versions.items():
        # A package that a rule kept back would otherwise be taken at its newest.
        unmet = [
            rule
            for rule in undeclared.package_rules(name)
            if version.release < parse_version(rule["from"]).release
            and "extra" not in rule
            and not is_met(rule["requires"])
        ]
        if unmet:
            first = min(parse_version(rule["from"]) for rule in unmet)
            why = Message("undeclared.later-versions", requirement=unmet[0]["requires"])
            bounds.append(Dependency(name, f"{name}<{first}", why=why))
    # Of several caps on one package, only the lowest says anything.
    for cap in sorted(defects.bounds(build, versions), key=lambda cap: cap.text):
        if not any(bound.name == cap.name and "<" in bound.text for bound in bounds):
            bounds.append(cap)
    return bounds

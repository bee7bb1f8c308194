"""The packages that an environment holds, and what it takes to leave them working."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from packaging.requirements import InvalidRequirement
from packaging.specifiers import SpecifierSet

from paddle_fit import stack
from paddle_fit.model.build import PROJECTS, Build
from paddle_fit.model.dependency import (
    PADDLE,
    Dependency,
    declared_dependencies,
    users_dependencies,
)
from paddle_fit.model.plan import Plan
from paddle_fit.model.problem import Installed, Problem
from paddle_fit.model.release import Release
from paddle_fit.model.target import Group
from paddle_fit.model.target import markers as markers_of
from paddle_fit.resolver import gpu_packages
from paddle_fit.resolver.shared_libraries import claims_of, relaxed
from paddle_fit.resolver.undeclared import dependencies_of_installed, libraries_loaded_by
from paddle_fit.stack import TORCH, TORCH_FAMILY

THE_ENVIRONMENT = "the environment"
"""The origin of a requirement that stands for an installed package."""
Markers = Mapping[str, str]


def _cuda_requirements(
    release: Release, markers: Markers, extras: Collection[str] = ()
) -> list[Dependency]:
    requires = release.installed.requires if release.installed else ()
    likely = (line for line in requires if "cu" in line or "nvidia" in line)
    with suppress(InvalidRequirement):
        return list(declared_dependencies(likely, markers, extras))
    return []


def build_of_installed(release: Release, group: Group) -> Build | None:
    """Return the build that its name or its requirements imply, or None if they imply no CUDA."""
    if release.name in PROJECTS or not release.installed:
        return None
    return gpu_packages.build_by_name(release, group) or gpu_packages.build_by_requirements(
        release, release.installed, _cuda_requirements(release, markers_of(group)), group
    )


def library_requirements(
    release: Release, packages: Mapping[str, Release], markers: Markers
) -> Iterator[Dependency]:
    """Yield its requirements on NVIDIA's libraries, with ``cuda-toolkit`` expanded."""
    for line in _cuda_requirements(release, markers):
        if line.name == stack.TOOLKIT and line.name in packages:
            yield from _cuda_requirements(packages[line.name], markers, line.extras)
        elif stack.series_of(line.name):
            yield line


def _packages_beside_paddle(installed: Installed, markers: Markers) -> Iterator[Release]:
    requires = installed.paddle.requires if installed.paddle else ()
    paddles = {line.name for line in declared_dependencies(requires, markers)}
    for name, release in installed.packages.items():
        if not stack.is_nvidia_library(name) and name not in paddles:
            yield release


def libraries_in_use(installed: Installed, markers: Markers) -> dict[str, Release]:
    """Return NVIDIA's installed libraries that a package other than Paddle requires."""
    return {
        line.name: installed.packages[line.name]
        for release in _packages_beside_paddle(installed, markers)
        for line in library_requirements(release, installed.packages, markers)
        if line.name in installed.packages
    }


def libraries_changed_by(build: Build, in_use: Mapping[str, Release], markers: Markers) -> int:
    """Count the libraries in use that this Paddle would overwrite or upgrade."""
    owners = {
        path: name
        for name, library in in_use.items()
        for path in stack.shared_files(name, library.version)
    }
    count = 0
    for line in declared_dependencies(build.requires, markers):
        files = stack.files_shared_by_all(line.name, line.specifier)
        count += any(owners.get(path, line.name) != line.name for path in files)
        present = in_use.get(line.name)
        count += bool(present and present.version not in relaxed(line, None).specifier)
    return count


def protect_environment(problem: Problem) -> Problem:
    """Add what the installed packages demand before anything is planned."""
    if (installed := problem.installed) is None:
        return problem
    lines = users_dependencies(
        (*problem.requirements, *problem.overrides), markers_of(problem.target)
    )
    named = {line.name for line in lines}
    if named & set(TORCH_FAMILY) and _has_another_backend(problem, installed):
        installed = installed._replace(freed=installed.freed | set(TORCH_FAMILY))
    installed = installed._replace(required=tuple(_in_need_of_repair(problem, installed)))
    constraints = _framework_constraints(problem, installed, named)
    return problem.with_constraints(*constraints)._replace(installed=installed)


def _has_another_backend(problem: Problem, installed: Installed) -> bool:
    backend = problem.policy.torch_backend
    torch = installed.torch
    if not (backend and torch):
        return False
    if backend == "auto":
        runs = torch.cuda and gpu_packages.judge_package(torch, problem.target).fits
        return bool(problem.target.gpus) and not runs
    return backend != (f"cu{torch.cuda[0]}{torch.cuda[1]}" if torch.cuda else "cpu")


def may_repair(problem: Problem, installed: Installed) -> bool:
    """Return whether the plan may take in a faulty package that nobody has asked for."""
    return not (problem.policy.is_from_lock or installed.keep_paddle)


def _in_need_of_repair(problem: Problem, installed: Installed) -> Iterator[str]:
    # What was compiled for the torch that goes must go with it.
    family = [name for name in TORCH_FAMILY if name in installed.freed & installed.packages.keys()]
    if TORCH in family and problem.policy.torch_backend:
        yield from (name for name in family if name != TORCH)
    if not may_repair(problem, installed):
        return
    program = problem.builds.program
    for name, release in installed.packages.items():
        bound = program.bounds.get(name) if program else None
        if (bound and bound.lacks_in(release.version)) or libraries_loaded_by(release):
            yield name


def _framework_constraints(
    problem: Problem, installed: Installed, named: Collection[str]
) -> list[Dependency]:
    """Hold each framework that the user did not name to its version and its libraries' files."""
    constraints: list[Dependency] = []
    for release in _packages_beside_paddle(installed, markers_of(problem.target)):
        if release.name in named or release.name in installed.freed:
            continue
        if release.name == TORCH or build_of_installed(release, problem.target):
            pin = f"{release.name}=={release.version}"
            constraints.append(
                Dependency(release.name, pin, origin=THE_ENVIRONMENT, exactly=release)
            )
        constraints += _library_constraints(release, problem, installed)
    # Where two packages have overwritten each other already, there is nothing to keep.
    claims = [constraint for constraint in constraints if constraint.options]
    lost = {a.name for a in claims for b in claims if a.name == b.name and a.options != b.options}
    return [constraint for constraint in constraints if constraint.name not in lost]


def _library_constraints(
    release: Release, problem: Problem, installed: Installed
) -> Iterator[Dependency]:
    def loosened(line: Dependency) -> Dependency:
        return line if problem.policy.strict_pins else relaxed(line, release)

    origin = f"{release.name} {release.version}"
    for line in library_requirements(release, installed.packages, markers_of(problem.target)):
        if (present := installed.packages.get(line.name)) is None:
            continue
        yield from claims_of(present.name, present.version, origin)
        bound = loosened(line)
        is_older = all(
            present.version < version for version in stack.versions_named_in(line.specifier)
        )
        # It works with the newer library that it has, whatever it pins.
        if (bound.pinned or present.version not in bound.specifier) and not is_older:
            pin = SpecifierSet(f"=={present.version}")
            bound = loosened(Dependency(line.name, f"{line.name}{pin}", pin))
        yield bound._replace(origin=origin)


def installed_requirements(installed: Installed) -> list[Dependency]:
    """Return a requirement for each installed package that has to join the plan."""
    unchangeable = installed.local - installed.freed
    return [
        Dependency(
            name,
            name,
            origin=THE_ENVIRONMENT,
            exactly=installed.packages[name] if name in unchangeable else None,
        )
        for name in installed.required
    ]


def _allows(dependency: Dependency, owner: Release, release: Release) -> bool:
    return relaxed(dependency, owner).specifier.contains(release.version, prereleases=True)


def is_met_now(dependency: Dependency, owner: Release, installed: Installed) -> bool:
    """Return whether the environment meets a requirement before the plan changes anything."""
    if dependency.name == PADDLE:
        return bool(installed.paddle and installed.paddle.satisfies(dependency.specifier))
    present = installed.packages.get(dependency.name)
    return bool(present and _allows(dependency, owner, present))


def _with_their_extras(
    dependencies: list[Dependency], installed: Installed, markers: Mapping[str, str]
) -> list[Dependency]:
    """Add what the extras among them require, as ``paddlex[ocr]`` does for PaddleOCR."""
    found = list(dependencies)
    for dependency in found:  # It grows, since an extra may ask for another.
        present = installed.packages.get(dependency.name)
        if dependency.extras and present and present.installed:
            with suppress(InvalidRequirement):
                requires = present.installed.requires
                known = [*found, *declared_dependencies(requires, markers)]
                every = declared_dependencies(requires, markers, dependency.extras)
                found += [line for line in every if line not in known]
    return found


def broken_dependents(
    plan: Plan, installed: Installed
) -> Iterator[tuple[Release, list[Dependency]]]:
    """Yield each installed package outside the plan that it would break, with what is unmet."""
    planned = {release.name: release for release in plan.releases}

    def is_unmet(dependency: Dependency, owner: Release) -> bool:
        if dependency.name == PADDLE:
            return not plan.build.satisfies(dependency.specifier)
        after = planned.get(dependency.name) or installed.packages.get(dependency.name)
        # A conflict that was there before is not ours to mend, unless it is a known trap.
        if after is None or (after.installed and not dependency.why):
            return False
        return not _allows(dependency, owner, after)

    markers = markers_of(plan.group)
    for name, release in installed.packages.items():
        if name in planned or name in PROJECTS or stack.is_nvidia_library(name):
            continue
        own = dependencies_of_installed(release, markers)
        dependencies = _with_their_extras(own, installed, markers)
        if unmet := [dependency for dependency in dependencies if is_unmet(dependency, release)]:
            yield release, unmet

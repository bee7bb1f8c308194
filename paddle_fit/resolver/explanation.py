"""From a failure to the error that the user reads: why there is no plan, and what would help."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.specifiers import Specifier, SpecifierSet

from paddle_fit.errors import BadInput, NothingFits, OperationFailed, PaddleFitError
from paddle_fit.messages import Message
from paddle_fit.model.build import PROJECTS, Matrix
from paddle_fit.model.dependency import applies
from paddle_fit.model.fit import Fit
from paddle_fit.model.platform import LINUX, WINDOWS
from paddle_fit.model.problem import BuildFilter, Problem
from paddle_fit.model.target import markers
from paddle_fit.model.urls import filename_of, is_remote
from paddle_fit.resolver import external_sources, suggestions
from paddle_fit.resolver.catalog import BuildCatalog, Catalog
from paddle_fit.resolver.solver import Failure, summarise


class Refusal(NothingFits):
    verdicts: Sequence[Fit] = ()
    """Every build that was considered, best first."""


def explain(
    failure: Failure, builds: BuildCatalog, catalog: Catalog, open_catalog: suggestions.OpenCatalog
) -> PaddleFitError:
    """Return the error for a failure. This solves many times, so only a final one is explained."""
    if error := failure.error or _source_error(failure, builds.matrix):
        return error
    problem = failure.problem
    target = problem.target
    if failure.clash:
        message = Message("advice.nothing-resolves", targets=target)
    elif target.gpus:
        message = Message("advice.nothing-fits", targets=target)
    else:
        message = Message("advice.nothing-fits-the-cpu", targets=target)
    trials = suggestions.Trials(failure, builds, catalog, open_catalog)
    refusal = Refusal(message, _reasons(failure, builds.matrix), _advice(trials, builds.matrix))
    refusal.verdicts = failure.verdicts
    return refusal


def _source_error(failure: Failure, matrix: Matrix) -> PaddleFitError | None:
    """Return the error if the sources have no Paddle at all, or none with the pinned hash."""
    allowed = failure.problem.builds
    sources = allowed.sources
    if not sources:
        return BadInput(Message("advice.no-source"))
    if not failure.is_of_installed_paddle and not any(build.source in sources for build in matrix):
        kind = OperationFailed if any(map(is_remote, sources)) else BadInput
        return kind(Message("advice.no-wheel-known", sources=sources))
    if allowed.file and allowed.file.hashes and not failure.verdicts:
        by_hash = BuildFilter(sources, allow_cpu=True, file=allowed.file)
        if not any(by_hash.filter(matrix)):
            message = Message("advice.no-such-hash", sources=sources)
            return Refusal(message, (), [Message("advice.check-the-hash")])
    return None


def _reasons(failure: Failure, matrix: Matrix) -> list[Message]:
    allowed = failure.problem.builds
    reasons = list(allowed.program.describe_bounds()) if allowed.program else []
    if failure.clash:
        reasons += failure.clash.causes
    else:
        reasons += summarise(failure.verdicts) or _why_no_candidates(failure.problem, matrix)
    if allowed.channels:
        reasons.append(Message("advice.in-channel", channels=allowed.channels))
    return reasons


def _why_no_candidates(problem: Problem, matrix: Matrix) -> Iterator[Message]:
    sources = problem.builds.sources
    platforms = dict.fromkeys(target.platform for target in problem.target)
    offered = (build for build in matrix if build.source in sources and build.platform in platforms)
    if not (problem.builds.allow_cpu or any(build.is_gpu for build in offered)):
        yield Message("advice.no-gpu-build", platforms=platforms, sources=sources)
        return
    in_lines: set[Specifier] = set()
    for line in (*problem.requirements, *problem.constraints, *problem.overrides):
        asked = line.requirement
        is_bounded = line.name in PROJECTS and (asked.specifier or asked.url)
        if is_bounded and applies(asked, markers(problem.target)):
            text = filename_of(asked.url) if asked.url else f"{line.name}{asked.specifier}"
            clause = Message("clash.asked", requirement=text, origin=line.origin)
            yield Message("word.sentence", clause=clause)
            in_lines.update(asked.specifier)
    if in_lines and (by_flag := set(problem.builds.paddle) - in_lines):
        yield Message("why.flag", specifier=SpecifierSet(by_flag))
    yield Message("advice.nothing-matches", platforms=platforms, sources=sources)


def _advice(trials: suggestions.Trials, matrix: Matrix) -> list[Message]:
    failure = trials.failure
    target = failure.problem.target
    if failure.clash and (nearest := [*suggestions.for_unlisted_pins(failure.clash, trials)]):
        return nearest
    tried = [] if failure.is_of_installed_paddle else suggestions.for_flags_and_machines(trials)
    if not (clash := failure.clash):
        return [
            *_cpu_build_for_the_code(failure.problem, matrix),
            *external_sources.where_paddle_is(target),
            *tried,
        ]
    names = [line.name for line in (*clash.suspects, *clash.disputed)]
    elsewhere = external_sources.where_packages_are(names, target)
    advice = [*elsewhere, *tried, *suggestions.for_conflict(clash, trials)]
    return advice or [Message("advice.loosen")]


def _cpu_build_for_the_code(problem: Problem, matrix: Matrix) -> Iterator[Message]:
    program = problem.builds.program
    platform = problem.target.platform
    if program and not problem.target.gpus and platform in (LINUX, WINDOWS):
        wanted = problem.builds.paddle.filter(program.paddle.allowed)
        known = {build.release for build in matrix}.intersection(wanted)
        system = "windows" if platform.is_windows else "linux"
        yield from external_sources.where_the_cpu_build_is(known, matrix, system, platform.shell)

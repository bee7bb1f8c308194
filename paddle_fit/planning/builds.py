"""Paddle's builds for the resolver, and the reading of wheels that could change its answer."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from paddle_fit.machine.drivers import can_target
from paddle_fit.model.build import (
    CPU_PROJECT,
    INSTALLED_SOURCE,
    PADDLE_SOURCE,
    PROJECTS,
    PYPI_SOURCE,
    Matrix,
)
from paddle_fit.model.dependency import applies
from paddle_fit.model.fit import Fault, Fit
from paddle_fit.model.inputs import UserRequirement
from paddle_fit.model.plan import Package, Plan
from paddle_fit.model.problem import BuildFilter, Origin, PinnedFile, Problem
from paddle_fit.model.target import Group, markers
from paddle_fit.model.urls import as_url, is_remote
from paddle_fit.net.http import mirrors
from paddle_fit.planning.sources import Sources
from paddle_fit.resolver import rules
from paddle_fit.resolver.solver import Failure, Search


class BuildReader:
    def __init__(self, sources: Sources) -> None:
        self._updater = sources.builds
        self._is_offline = sources.http.offline
        self._has_asked = False

    @property
    def matrix(self) -> Matrix:
        return self._updater.matrix

    def is_same_file(self, url: str, other_url: str) -> bool:
        return other_url in mirrors(url)

    def with_known_files(self, problem: Problem) -> Problem:
        """Apply the requirements on Paddle to its builds, and find a locked wheel in the matrix.

        The updater is told of that wheel, so that no passing network fault moves the pin.
        """
        problem = problem._replace(builds=_required_builds(problem, self.matrix))
        in_use = problem.paddle_in_use
        if problem.builds.file and problem.builds.file.url:
            self._updater.hold(problem.builds.file.url)
        elif in_use and in_use.url:
            as_known = in_use._replace(url=self._updater.hold(in_use.url))
            return problem._replace(preferences=(as_known, *problem.preferences))
        elif in_use and in_use.origin is Origin.LOCK:
            self._updater.hold(f"{CPU_PROJECT}-{in_use.version}")
        return problem

    def _may_learn(self, problem: Problem) -> bool:
        has_folder = any(source.startswith("file:") for source in problem.builds.sources)
        return not self._updater.pinned and (has_folder or not self._is_offline)

    def known_verdicts(self, problem: Problem) -> list[Fit]:
        lacks_gpus = not all(target.gpus for target in problem.target)
        only_cpu = lacks_gpus and problem.builds.allow_cpu and not problem.builds.on_cpu
        builds = (build for build in self.matrix if not (only_cpu and build.is_gpu))
        return rules.verdicts(builds, problem.target, problem.builds, self._updater.dead)

    def likely_build(self, problem: Problem) -> Fit | None:
        """Guess the winner, with no I/O."""
        fits = self.known_verdicts(problem._replace(builds=_required_builds(problem, self.matrix)))
        return next((fit for fit in fits if fit.fits), None)

    def verdicts(self, problem: Problem) -> list[Fit]:
        if self._may_learn(problem):
            self._has_asked = True
            self._updater.refresh(problem.builds.sources, thorough=problem.policy.is_complete)
        while True:
            fits = self.known_verdicts(problem)
            if not self.learn(problem, Search(fits, next((fit for fit in fits if fit.fits), None))):
                return fits

    def learn(self, problem: Problem, search: Search) -> bool:
        """Read the newest doubtful builds that could be or beat the winner. Return if any was."""
        if not self._may_learn(problem):
            return False
        fits, winner = search
        contenders = fits[: fits.index(winner) + 1] if winner else fits
        if self._updater.confirm([(fit.build, fit.file) for fit in contenders if fit.file]):
            return True
        doubtful = [
            (fit.build, fit.wheel)
            for fit in (*contenders, *_unread_runners_up(problem, search))
            if _is_worth_reading(fit, problem.target) and self._updater.can_read(fit.wheel)
        ]
        if doubtful:
            newest = doubtful[0][0].release
            self._updater.read(
                [(build, file) for build, file in doubtful if build.release == newest]
            )
            return True
        # A lock or an install fetches the wheel anyway, so lack of evidence need not stop it.
        unknown = next((fit for fit in contenders if _needs_measuring(fit, problem)), None)
        if unknown and problem.policy.is_complete:
            self._updater.download_and_measure(unknown.build, unknown.wheel)
            return True
        return False

    def confirm(
        self, problem: Problem, outcome: Plan | Failure, searches: Sequence[Search]
    ) -> Plan | Failure | None:
        """Return the outcome if it stands, and None if the chosen wheel turns out to be gone."""
        may_learn = self._may_learn(problem)
        if (
            isinstance(outcome, Plan)
            and may_learn
            and not self._is_offline
            and _may_be_gone(outcome)
        ):
            url = self._updater.answering_url(outcome.file)
            if outcome.file.url in self._updater.dead:
                return None
            outcome = _served_from(outcome, url) if url else outcome
        if may_learn:
            for _, winner in searches:
                self._updater.require_locked_build(winner.file if winner else None)
        return outcome._replace(matrix_id=self.matrix.id) if isinstance(outcome, Plan) else outcome

    def report_silent_hosts(self) -> None:
        if self._has_asked:
            self._updater.report_silent_hosts()


def _required_builds(problem: Problem, matrix: Matrix) -> BuildFilter:
    allowed = problem.builds
    overrides = [line for line in problem.overrides if line.name in PROJECTS]
    for line in (*(overrides or problem.requirements), *problem.constraints):
        if line.name in PROJECTS and applies(line.requirement, markers(problem.target)):
            allowed = allowed._replace(paddle=allowed.paddle & line.requirement.specifier)
            if line.requirement.url or line.hashes:
                allowed = _only_that_file(allowed, line, matrix)
    return allowed


def _only_that_file(allowed: BuildFilter, paddle: UserRequirement, matrix: Matrix) -> BuildFilter:
    """Allow only the file that a requirement names, from the source that knows its URL or hash."""
    url = paddle.requirement.url and paddle.requirement.url.partition("#")[0]
    knowing = [
        build.source
        for build in matrix
        if (url or build.source in allowed.sources)
        and any(file.url == url or file.sha256 in paddle.demanded_hashes for file in build.files)
    ]
    return allowed._replace(
        sources=tuple(knowing[:1]) or ((as_url(url),) if url else allowed.sources),
        file=PinnedFile(url, paddle.demanded_hashes),
        allow_cpu=allowed.allow_cpu or paddle.name == CPU_PROJECT,
        channels=() if url else allowed.channels,
    )


def _unread_runners_up(problem: Problem, search: Search) -> list[Fit]:
    """Return the builds that rank below the winner, and might be chosen once they are read."""
    fits, winner = search
    if winner is None:
        return []
    # A build of unknown CUDA ranks last in its release only until it is read.
    release = winner.build.release
    unranked = (fit for fit in fits if not fit.build.cuda and fit.build.release == release)
    proven = rules.proven_alternatives(winner, fits, problem.target)
    in_use = problem.paddle_in_use
    return [
        *unranked,
        *takewhile(lambda fit: not fit.fits, proven),
        *(fit for fit in fits if in_use and in_use.matches(fit)),
    ]


def _is_worth_reading(fit: Fit, group: Group) -> bool:
    """Return whether opening the wheel could change the verdict on it, either way."""
    build = fit.build
    if (
        build.read
        or not fit.file
        or fit.faults - {Fault.ARCH, Fault.EVIDENCE, Fault.CUDA_LIBRARIES}
    ):
        return False
    if fit.fits or not build.cuda:
        return True
    # Before 3.0 the version file does not list the architectures.
    can_learn = (
        build.release.major >= 3 or not build.coverage.evidence or fit.file.url.startswith("file:")
    )
    return can_learn and all(can_target(build.cuda, gpu.capability.arch) for gpu in group.gpus)


def _needs_measuring(fit: Fit, problem: Problem) -> bool:
    # Paddle's own pages hold too many old builds to try them all.
    is_named = fit.build.source != PADDLE_SOURCE or problem.builds.file
    is_unknown = not fit.build.coverage.evidence and not fit.build.needs
    return bool(is_named and is_unknown and fit.faults == {Fault.EVIDENCE})


def _may_be_gone(plan: Plan) -> bool:
    """Whether the wheel must be asked for, since Paddle's pages list files that are gone."""
    return plan.build.source not in (PYPI_SOURCE, INSTALLED_SOURCE) and is_remote(plan.file.url)


def _served_from(plan: Plan, url: str) -> Plan:
    """Return the plan with Paddle's wheel taken from this URL, which may be a mirror's."""
    paddle = plan.paddle._replace(file=plan.file._replace(url=url))
    return plan._replace(
        frameworks={
            name: paddle if fit is plan.paddle else fit for name, fit in plan.frameworks.items()
        },
        verdicts=tuple(paddle if fit == plan.paddle else fit for fit in plan.verdicts),
        packages=tuple(
            Package(release._replace(links=(paddle.wheel.link,)), via)
            if release.name == plan.build.project
            else Package(release, via)
            for release, via in plan.packages
        ),
    )

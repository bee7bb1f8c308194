"""Choosing a Paddle and a Python together, and giving way on the pins that cannot be had."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import date
from functools import cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit._util.threads import in_parallel
from paddle_fit.environment.pythons import BasePython
from paddle_fit.errors import BadInput
from paddle_fit.index.releases import SharedIndexCache
from paddle_fit.lockfile.saved import BY_RUN
from paddle_fit.messages import Message
from paddle_fit.model.build import CPU_PROJECT, PROJECTS
from paddle_fit.model.dependency import PADDLE, Dependency, users_dependencies
from paddle_fit.model.fit import Fault, Fit
from paddle_fit.model.plan import HeldBack, Plan
from paddle_fit.model.problem import Problem
from paddle_fit.model.target import markers, widest_tags
from paddle_fit.model.timeline import (
    Series,
    current_on,
    generation_of,
    release_days,
    series_distance,
    series_of,
)
from paddle_fit.planning.builds import BuildReader
from paddle_fit.planning.planner import Planner, plan
from paddle_fit.planning.sources import Sources, open_index
from paddle_fit.resolver import defects
from paddle_fit.resolver.catalog import Catalog
from paddle_fit.resolver.solver import Failure, summarise
from paddle_fit.runner.amendments import Amendment, amended, concession
from paddle_fit.runner.era import YEAR

_MOST_CONFLICTS = 4
"""Requirements that conflict beside so many series of Paddle conflict among themselves."""
_UNTIL_READ = {Fault.ARCH, Fault.EVIDENCE, Fault.CUDA_LIBRARIES}
"""Reading the wheel may still clear a build of these faults."""
_OLDEST_COMMON = Version("3.7")
ProblemsByPython = dict[BasePython, tuple[Problem, Sources]]
"""The same requirements as a problem for each Python, the preferred one first."""


class Choice(NamedTuple):
    interpreter: BasePython
    problem: Problem
    """It allows only the chosen release of Paddle."""
    plan: Plan
    amendments: tuple[Amendment, ...]
    passed_over: Sequence[Message] = ()
    """Why the program's own Paddle does not run here, if it does not."""

    @property
    def warnings(self) -> list[Message]:
        """The plan's warnings, without those that would surprise only a user of ``install``."""
        on_cpu = Message("caution.cpu-build")
        others = (warning for warning in self.plan.warnings if warning != on_cpu)
        return [warning for warning in others if not isinstance(warning, HeldBack)]


def problems_by_python(
    interpreters: Sequence[BasePython],
    make_problem: Callable[[BasePython], tuple[Problem, Sources]],
) -> ProblemsByPython:
    """Leave out each Python that the inputs refuse, as ``requires-python`` does."""
    problems = {}
    refusals = []
    for interpreter in interpreters:
        try:
            problems[interpreter] = make_problem(interpreter)
        except BadInput as refusal:
            refusals.append(refusal)
    if not problems:
        raise refusals[0]
    return problems


def in_order_of_preference(
    interpreters: Sequence[BasePython], day: date, asked_for: SpecifierSet
) -> list[BasePython]:
    """Put first what the project asks for, then what the machine has, then what the day had.

    Wheels follow a new Python within a year, and most users within two.
    """
    days = release_days("python")
    usual = max([_OLDEST_COMMON, *(known for known in days if days[known] + 2 * YEAR <= day)])

    def order(interpreter: BasePython) -> tuple[bool, bool, bool, bool, int]:
        version = Version(str(interpreter.python.version.short))
        is_too_new = version > usual and days.get(version, date.max) > day - YEAR
        return (
            not asked_for.contains(version),
            is_too_new or version < _OLDEST_COMMON,
            is_too_new or interpreter.executable is None,
            version > usual,
            abs(version.minor - usual.minor),
        )

    return sorted(interpreters, key=order)


class _Option(NamedTuple):
    series: Series
    on_cpu: bool
    interpreters: list[BasePython]


def _options(problems: ProblemsByPython, home: Version | None) -> list[_Option]:
    """Return the series of Paddle that may run here, each with its Pythons, the best first."""
    found: dict[Series, dict[BasePython, Fit]] = {}
    for interpreter, (problem, sources) in problems.items():
        reader = BuildReader(sources)
        lacks_gpu = problem.builds.allow_cpu and not problem.target.gpus
        problem = reader.with_known_files(problem.with_builds(on_cpu=lacks_gpu))
        # Asking once brings the matrix up to date for all.
        for fit in reader.known_verdicts(problem) if found else reader.verdicts(problem):
            if fit.file and (fit.fits or (not fit.build.read and fit.faults <= _UNTIL_READ)):
                fits = found.setdefault(series_of(fit.build.release), {})
                if interpreter not in fits or (lacks_gpu and not fit.build.is_gpu):
                    fits[interpreter] = fit
    program = problem.builds.program
    own = series_of(home) if home else max(found, default=())
    # Paddle's betas and nightly builds are in use for up to a year before their release.
    in_reach = (
        current_on(problem.as_of + YEAR, release_days(CPU_PROJECT)) if problem.as_of else home
    )
    latest = generation_of(max(own, series_of(in_reach) if in_reach else own))
    options = {}
    for series, fits in found.items():
        release = max(fit.build.release for fit in fits.values())
        lacking = program.wanted.lacks_in(release) if program else ()
        # A name that only a later generation has cannot have worked for the author either.
        first_in = (generation_of(series_of(min(lack.having, default=release))) for lack in lacking)
        lacks = sum(generation <= latest for generation in first_in)
        native = [key for key, fit in fits.items() if fit.build.is_gpu != lacks_gpu]
        apart = abs(generation_of(series) - generation_of(own))
        # Having the program's names counts most, then its generation, then the kind of device.
        key = (lacks > 0, apart, lacks, not native, series_distance(series, own))
        options[key] = _Option(series, lacks_gpu and not native, native or list(fits))
    return [options[key] for key in sorted(options)]


def _has_defective_paddle(plan: Plan) -> bool:
    found = defects.found_in(plan.build, plan.versions, plan.group.gpus, plan.program)
    return any(defect.is_paddles for defect in found)


def _builds_an_old_release(choice: Choice) -> bool:
    held_back = {line.name for line in choice.problem.constraints if line.origin == BY_RUN}
    return any(
        release.name in held_back and not release.is_wheel for release in choice.plan.releases
    )


class _Search:
    """One pass over the series and the Pythons, with the requirements as they stand."""

    def __init__(self, problems: ProblemsByPython, stack: ExitStack) -> None:
        self._problems = problems
        self._stack = stack
        self._shared_index = SharedIndexCache(
            [widest_tags(p.target.oldest) for p, _ in problems.values()]
        )
        self._catalog = cache(self._open_catalog)
        self._planner = cache(self._open_planner)
        self.unavailable = cache(self._unavailable)
        self.conflicts: list[Failure] = []

    def _open_catalog(self, interpreter: BasePython) -> Catalog:
        problem, sources = self._problems[interpreter]
        nothing_prefetched = problem._replace(requirements=())
        return self._stack.enter_context(
            open_index(nothing_prefetched, sources, self._shared_index)
        )

    def _open_planner(self, interpreter: BasePython) -> Planner:
        return self._stack.enter_context(Planner(*self._problems[interpreter], self._shared_index))

    def _unavailable(self, interpreter: BasePython) -> list[Dependency]:
        """Return the requirements of which the index has no release for this Python."""
        problem, _ = self._problems[interpreter]
        catalog = self._catalog(interpreter)
        lines = users_dependencies(problem.requirements, markers(problem.target))
        overridden = {PADDLE, *(line.name for line in problem.overrides)}
        lines = [line for line in lines if not (line.url or line.name in overridden)]

        def is_met(line: Dependency) -> bool:
            versions = (release.version for release in catalog.releases(line.name, line.specifier))
            return any(line.specifier.contains(version, prereleases=True) for version in versions)

        return [line for line, met in zip(lines, in_parallel(is_met, lines)) if not met]

    def _spares_a_build(self, interpreter: BasePython, plan: Plan) -> bool:
        """Return whether this Python has a wheel for a release that the plan would build."""
        return any(
            other.is_wheel and other.version == release.version
            for release in plan.releases
            if not (release.is_wheel or release.direct)
            for other in self._catalog(interpreter).releases(release.name, SpecifierSet())
        )

    def _solve(self, option: _Option) -> Choice | None:
        """Return the plan with the fewest source packages, on the first Python that has it."""
        choices: list[Choice] = []
        failures = []
        for interpreter in option.interpreters:
            best = min(choices, key=_count_of_builds, default=None)
            if self.unavailable(interpreter):
                continue
            if best and not self._spares_a_build(interpreter, best.plan):
                continue
            problem = self._problems[interpreter][0].with_series(option.series)
            problem = problem.with_builds(on_cpu=option.on_cpu)
            outcome = self._planner(interpreter).solve(problem.with_policy(is_a_preview=True))
            if isinstance(outcome, Plan):
                exact = problem.with_paddle(f"=={outcome.build.release}")
                choices.append(Choice(interpreter, exact, outcome, ()))
            elif outcome.clash or outcome.error:
                failures.append(outcome)
        self.conflicts += [] if choices else failures[:1]
        return min(choices, key=_count_of_builds, default=None)

    def best(self, options: Sequence[_Option]) -> Choice | None:
        """Return the first plan.

        One with a known defect is taken only if its generation has no other. One that must build a
        release which the code holds back comes last, as an earlier Paddle's Python may have wheels.
        """
        defective: Choice | None = None
        unbuilt = None
        for option in options:
            is_far = defective and generation_of(option.series) != generation_of(
                series_of(defective.plan.build.release)
            )
            if is_far or len(self.conflicts) >= _MOST_CONFLICTS:
                break
            choice = self._solve(option)
            if choice and _builds_an_old_release(choice):
                unbuilt = unbuilt or choice
            elif choice and _has_defective_paddle(choice.plan):
                defective = defective or choice
            elif choice:
                return choice
        return defective or unbuilt

    def obstacles(self, options: Sequence[_Option]) -> Iterator[Sequence[Dependency]]:
        """Yield sets of the user's lines that stand in the way, the surest first."""
        problem, _ = next(iter(self._problems.values()))
        if not options:
            lines = (*problem.requirements, *problem.constraints)
            pins = [line for line in lines if line.name in PROJECTS]
            yield users_dependencies(pins, markers(problem.target))
            return
        yield min(map(self.unavailable, options[0].interpreters), key=len)
        for clash in (failure.clash for failure in self.conflicts if failure.clash):
            disputed = {line.name for line in clash.disputed}
            pinned = [line for line in clash.suspects if line.specifier]
            pinned.sort(key=lambda line: (line.origin != BY_RUN, line.name not in disputed))
            yield from ([line] for line in pinned)


def _reasons_against(release: Version | None, problems: ProblemsByPython) -> list[Message]:
    """Return the nearest miss among its builds, on whichever Python."""
    verdicts = [
        fit
        for problem, sources in problems.values()
        for here in [problem.with_builds(on_cpu=not problem.target.gpus)]
        for fit in BuildReader(sources).known_verdicts(here.with_paddle(f"=={release}"))
    ]
    return [] if any(fit.fits for fit in verdicts) else summarise(verdicts)[:1]


def _count_of_builds(choice: Choice) -> int:
    return sum(not release.is_wheel for release in choice.plan.releases)


def choose(
    problems: ProblemsByPython,
    home: Version | None,
    amendments: Sequence[Amendment],
    *,
    may_concede: bool,
) -> Choice:
    """Return the Paddle that runs here and is nearest to ``home``, the program's own release.

    If there is none, give up the user's pins one by one where ``may_concede``, and then raise.
    """
    while True:
        now = {key: (amended(p, amendments), sources) for key, (p, sources) in problems.items()}
        with ExitStack() as stack:
            search = _Search(now, stack)
            options = _options(now, home)
            if choice := search.best(options):
                needed = [
                    change for change in amendments if not change.is_served_in(choice.plan.versions)
                ]
                if len(needed) == len(amendments):
                    is_at_home = home in (None, choice.plan.build.release)
                    reasons = () if is_at_home else _reasons_against(home, now)
                    return choice._replace(amendments=tuple(amendments), passed_over=reasons)
                amendments = needed
                continue
            obstacles = (map(concession, lines) for lines in search.obstacles(options))
            offers = ([new for new in made if new and new not in amendments] for made in obstacles)
            more = next(filter(None, offers), None) if may_concede else None
        if not more:
            return _last_resort(now, options, amendments)
        amendments = (*amendments, *more)


def _last_resort(
    problems: ProblemsByPython, options: Sequence[_Option], amendments: Sequence[Amendment]
) -> Choice:
    """Plan as ``install`` would, which reads pages afresh and explains a refusal."""
    interpreter = options[0].interpreters[0] if options else next(iter(problems))
    problem, sources = problems[interpreter]
    if options[0].on_cpu if options else not problem.target.gpus:
        problem = problem.with_builds(on_cpu=True)
    answer = plan(problem.with_policy(is_a_preview=True), sources)
    return Choice(
        interpreter, problem.with_paddle(f"=={answer.build.release}"), answer, tuple(amendments)
    )

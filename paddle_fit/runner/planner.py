"""All that a job asks for: its lock, or else its declarations, its imports and its time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache, cached_property
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit._util.threads import in_parallel
from paddle_fit.environment.pythons import BasePython
from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.index.releases import upload_day
from paddle_fit.lockfile.earlier import read_complete_lock, with_policy_of_lock
from paddle_fit.lockfile.reading import pinned_versions
from paddle_fit.lockfile.record import options_for_pins, recorded, remembered_targets
from paddle_fit.lockfile.saved import (
    saved_files,
    saved_record,
    with_earlier_additions,
    with_earlier_choices,
)
from paddle_fit.lockfile.targets import base_path
from paddle_fit.lockfile.writing import LOCK_NAME
from paddle_fit.messages import Message
from paddle_fit.model.build import CPU_PROJECT, PROJECTS, release_of
from paddle_fit.model.dependency import PADDLE, Versions
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.options import InputNames, Recipe
from paddle_fit.model.problem import Origin, Problem, prefer
from paddle_fit.model.target import Python, markers
from paddle_fit.model.timeline import current_on, release_days
from paddle_fit.planning.context import Context, current_project
from paddle_fit.planning.problems import parse_day, problem_for, refusal_for, with_program
from paddle_fit.planning.sources import Sources, open_index
from paddle_fit.project.declarations import DeclarationReader, Declarations, projects_named_in
from paddle_fit.project.pythons import named_python
from paddle_fit.runner import amendments, choosing
from paddle_fit.runner.amendments import WITH, Amendment
from paddle_fit.runner.choosing import Choice, ProblemsByPython
from paddle_fit.runner.era import Era, era_of, last_worked_on
from paddle_fit.runner.job import Job
from paddle_fit.runner.machine import (
    candidates,
    recipe_and_lock,
    require_fresh,
    with_python,
)


def _with_a_paddle_to_try(job: Job, paddle_flag: str | None) -> Job:
    """Refuse a program whose names no one release has, unless ``--paddle`` says which to try."""
    if not (refusal := refusal_for(job.program)):
        return job
    if paddle_flag:
        return job._replace(program=job.program.nearest)
    advice = Message("run.try-anyway", specifier=job.program.paddle.nearest.specifier)
    raise NothingFits(refusal.cause, refusal.reasons, [advice])


class JobPlanner:
    """The working directory must be the job's home."""

    def __init__(
        self, job: Job, context: Context, extra: Sequence[str], *, ignores_lock: bool
    ) -> None:
        self.job = job
        self.extra = extra
        self.project = None if job.inline_script else current_project(context.reporter)
        self.lock_path = base_path(self.project, None) if self.project else Path(LOCK_NAME)
        self._renewed = self.lock_path if ignores_lock and saved_record(self.lock_path) else None
        """The lock that --save writes again. Its inputs, flags and Python are kept."""
        has_gpu = bool(context.group.gpus or context.group.oldest.accelerator)
        options = context.options._replace(allow_cpu=context.options.allow_cpu or not has_gpu)
        recipe = Recipe(InputNames(), options)
        if self._renewed and not self.project:  # A table has the flags itself.
            recipe = with_earlier_choices(recipe, self._renewed)
        self.lock = None
        if not (ignores_lock or self._stands_alone):
            recipe, self.lock = recipe_and_lock(recipe, self.project, context)
        elif self.project:
            recipe = self.project.with_defaults(recipe, for_this_machine=True)
        self.names = recipe.names
        self.may_use_cpu = recipe.options.allow_cpu
        options = options_for_pins(recipe.options, self.lock) if self.lock else recipe.options
        self.context = context._replace(options=options)
        self.kept: Versions = {}
        """The versions of an earlier lock, which stay where they still suit."""
        self.declared = cache(self._read_declarations)
        if self.lock and extra:
            raise BadInput(Message("run.lock-is-exact", path=self.lock), self.how_to_renew)
        if not self.lock:
            self.job = _with_a_paddle_to_try(job, options.paddle)
        elif not self.project:  # A table's lock was checked when it was chosen.
            self._require_fresh(self.lock)

    def _require_fresh(self, lock: Path) -> None:
        """Refuse the lock if its inputs have changed, or if the project has gained one."""
        require_fresh(lock, self.context)
        unread = {*self.job.declarations}.difference(map(Path.resolve, saved_files(lock)))
        if saved_record(lock) and unread:
            changed = Message("lock.changed-since-saved", files=sorted(unread))
            raise NothingFits(changed, (), [self.how_to_renew])

    @property
    def _stands_alone(self) -> bool:
        """Whether it is a script with its own requirements, of which the lock knows nothing."""
        script = self.job.inline_script
        if script and self.lock_path.is_file() and (recipe := recorded(self.lock_path)):
            locked_files = (*saved_files(self.lock_path), *map(Path, recipe.names.files))
            return script not in map(Path.resolve, locked_files)
        return bool(script)

    @property
    def declarations(self) -> list[Path]:
        earlier = filter(Path.is_file, saved_files(self._renewed)) if self._renewed else ()
        every = dict.fromkeys((*map(Path.resolve, earlier), *self.job.declarations))
        return list(map(Path, self.names.files)) or list(every)

    @property
    def locked_by(self) -> str | None:
        """The command that has made the lock, which is the one to make it again."""
        if not self.lock:
            return None
        return "run" if saved_record(self.lock) else "lock"

    @property
    def how_to_renew(self) -> Message:
        return Message("run.save-again" if self.locked_by == "run" else "run.lock-again")

    def _read_declarations(self, python: Python) -> Declarations:
        context = with_python(self.context, python)
        context.http.config.require_supported()
        reader = DeclarationReader(context.http, lambda: [markers(context.group)], self.names)
        for name in (*context.http.config.constraints, *self.names.constraints):
            reader.add_file(name, constraint=True)
        for path in self.declarations:
            reader.add_declaration(path)
        extra = self.extra
        if self._renewed:
            extra = with_earlier_additions(extra, self._renewed, reader.inputs, context)
        for text in extra:
            reader.add_flag(text, WITH)
        for text in context.options.override:
            reader.add_override(text)
        return reader.declared

    def inputs(self, python: Python) -> Inputs:
        declared = self.declared(python).inputs
        if not self.lock:
            return declared
        pins = read_complete_lock(self.lock, with_python(self.context, python))
        return pins._replace(overrides=declared.overrides, files=(*declared.files, self.lock))

    def amendments(self, inputs: Inputs) -> list[Amendment]:
        """Return what the code needs beyond the declarations. A lock is used as it is."""
        if self.lock:
            return []
        declared = {line.name for line in inputs.requirements}
        named = projects_named_in(self.job.folders) - {"paddle"} if self.job.unknown else ()
        found = list(
            amendments.for_imports(
                self.job.packages, declared, named, has_declaration=bool(self.declarations)
            )
        )
        if self.job.calls_pip:
            found.append(Amendment(Message("run.calls-pip"), "pip", adds="pip"))
        return [*found, *(change for change in self._for_removed_names if change.name != "python")]

    @cached_property
    def _for_removed_names(self) -> list[Amendment]:
        """The tightest bound on each package, and on Python."""
        removed = (amendments.for_removed_name(*use) for use in self.job.names_used().items())
        loosest_first = sorted(
            filter(None, removed), key=lambda change: Version(change.bound[1:]), reverse=True
        )
        return list({change.name: change for change in loosest_first}.values())

    def _problem_with(self, context: Context, interpreter: BasePython) -> tuple[Problem, Sources]:
        inputs = self.inputs(interpreter.python)
        problem, sources = problem_for(with_python(context, interpreter.python), inputs)
        # With a GPU, the CPU is a separate attempt.
        problem = problem.with_builds(allow_cpu=self.may_use_cpu and not context.group.gpus)
        problem = problem.with_preferences(*prefer(Origin.LOCK, self.kept))
        if not self.lock:
            return with_program(problem, self.job.program), sources
        problem = with_policy_of_lock(problem, inputs, self.lock)
        return problem.with_builds(on_cpu=not context.group.gpus), sources

    @cached_property
    def _interpreters(self) -> list[BasePython]:
        imported = {line.top_level for line in self.job.graph.imports}
        found = candidates(self.context, self.lock, imported)
        able = self.job.pythons
        return [base for base in found if able.contains(str(base.python.version.short))] or found

    def _problems(self, context: Context) -> ProblemsByPython:
        return choosing.problems_by_python(
            self._interpreters[::-1], lambda base: self._problem_with(context, base)
        )

    def _named_pythons(self, python: Python) -> Iterator[str]:
        yield str(self.project.settings.get("python_version", "")) if self.project else ""
        yield self.declared(python).python
        others = (folder / ".python-version" for folder in self.job.folders)
        yield from filter(None, map(named_python, (*self.declarations, *others)))
        yield from (str(target.python) for target in remembered_targets(self._renewed))

    def preferred_pythons(self, python: Python) -> SpecifierSet:
        """Return the Pythons that the project names, or else that have the names which it uses."""
        for text in self._named_pythons(python):
            if found := re.search(r"([<>]=?)?\s*(3\.\d+)", text):
                return SpecifierSet(f"{found[1] or '=='}{found[2]}")
        bounds = [change.bound for change in self._for_removed_names if change.name == "python"]
        return SpecifierSet(",".join(bounds) or (">=3.12" if self.job.has_later_syntax else ""))

    @cached_property
    def era(self) -> Era:
        asked = self.context.options.as_of
        if asked or self.lock:
            day = parse_day(asked) or date.today()
            return Era(day, current_on(day, release_days(CPU_PROJECT)), Message("era.flag"))
        job = self.job
        history = last_worked_on([*job.graph.files, *job.declarations], job.root)
        problem, sources = next(iter(self._problems(self.context).values()))
        pins = pinned_versions(sources.inputs)
        is_dated = history and not history.is_cut_short
        pinned = None if is_dated else _day_of_newest_pin(problem, sources)
        era = era_of(job.program, history, pinned, job.folders[: job.folders.index(job.home) + 1])
        own = next((release_of(str(pins[name])) for name in PROJECTS if name in pins), None)
        return era._replace(paddle=own or era.paddle)

    def _choose_for(self, context: Context, changes: Sequence[Amendment] | None) -> Choice:
        problems = self._problems(context)
        python = next(iter(problems)).python
        era = self.era
        learned = [change.bound for change in changes or () if change.name == "python"]
        asked_for = SpecifierSet(",".join(learned)) or self.preferred_pythons(python)
        order = choosing.in_order_of_preference(list(problems), era.day, asked_for)
        dated = {}
        for interpreter in order:
            problem, sources = problems[interpreter]
            dated[interpreter] = problem._replace(as_of=era.day), sources
        if changes is None:
            changes = self.amendments(self.inputs(python))
        home = self.kept.get(PADDLE, era.paddle)
        return choosing.choose(dated, home, changes, may_concede=not self.lock)

    def choose(self, changes: Sequence[Amendment] | None = None) -> Choice:
        """Use the GPU if there is one. The CPU takes its place only if the user allows that."""
        context = self.context
        if not context.group.gpus:
            return self._choose_for(context, changes)
        try:
            choice = self._choose_for(context, changes)
            if choice.plan.uses_gpu:
                return choice
            message = Message("run.lock-is-for-the-cpu", path=self.lock)
            refusal = NothingFits(message, (), [Message("run.replace-the-lock")])
        except NothingFits as error:
            refusal = error
        if not self.may_use_cpu:
            raise refusal.with_advice(Message("run.or-the-cpu"))
        return self._choose_for(context._replace(group=context.group.replacing(gpus=())), changes)


def _day_of_newest_pin(problem: Problem, sources: Sources) -> date | None:
    """Return the day of the latest pinned release, if Paddle or most packages are pinned."""
    lines = [line for line in sources.inputs.requirements if not line.requirement.url]
    pins = pinned_versions(Inputs(tuple(lines)))
    if not any(name.startswith("paddle") for name in pins) and 2 * len(pins) <= len(lines):
        return None
    with open_index(problem._replace(requirements=()), sources) as catalog:

        def day_of(name: str) -> date | None:
            if name in PROJECTS:
                return release_days(CPU_PROJECT).get(release_of(str(pins[name])))
            releases = catalog.releases(name, SpecifierSet(f"=={pins[name]}"))
            return next(map(upload_day, releases), None)

        return max(filter(None, in_parallel(day_of, pins)), default=None)

"""The slow half of ``run``: read the program, then find or make an environment and prove it."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from paddle_fit._util.files import remove_tree, write_atomically
from paddle_fit._util.processes import SCRIPTS
from paddle_fit.commands import install
from paddle_fit.diagnosis.examination import little_shared_memory, unusable_model_folders
from paddle_fit.environment.check import is_program
from paddle_fit.environment.conda_forge import CondaForge
from paddle_fit.environment.inventory import Inventory
from paddle_fit.environment.pythons import make_environment
from paddle_fit.errors import BadInput, BuildFailed, NothingFits, PaddleFitError
from paddle_fit.lockfile.record import with_absolute_paths
from paddle_fit.machine.interpreter import Environment, probe_environment, python_in
from paddle_fit.messages import Message
from paddle_fit.model.build import public
from paddle_fit.model.events import Reporter
from paddle_fit.model.problem import Origin, prefer
from paddle_fit.planning.context import Context, connect
from paddle_fit.planning.problems import problem_for
from paddle_fit.program.flow import Need
from paddle_fit.program.imports import Import
from paddle_fit.program.names import providers_of
from paddle_fit.runner import repairs, reuse, saving, store
from paddle_fit.runner.amendments import Amendment
from paddle_fit.runner.choosing import Choice
from paddle_fit.runner.job import Job, read_job
from paddle_fit.runner.machine import context_here, existing_python
from paddle_fit.runner.planner import JobPlanner
from paddle_fit.runner.repairs import ImportFailure
from paddle_fit.runner.request import PreparedEnvironment, Request, Settings
from paddle_fit.runner.store import ProjectEnvironments
from paddle_fit.runner.summary import Summary, summary_of

_MOST_REPAIRS = 4


def prepare(request: Request, reporter: Reporter, settings: Settings) -> PreparedEnvironment:
    job = read_job(request.words)
    env = Path(request.env).expanduser().absolute() if request.env else None
    options = with_absolute_paths(request.options)
    if env and (python := existing_python(env)):
        options = options._replace(python=python)
    searched = [*job.graph.files, *job.graph.path, *job.folders]
    stamps = store.stamps_of(searched)  # Taken first, so that an edit meanwhile is noticed.
    with _working_directory(job.home):
        context = context_here(options, reporter)
        planner = JobPlanner(job, context, request.extra, ignores_lock=settings.save)
        if settings.dry_run:
            if settings.save:
                saving.begin(planner, force=settings.force)
            choice = planner.choose()
            if not (env and existing_python(env)):
                _require_known_imports(planner, choice)
            return PreparedEnvironment(None, summary_of(planner, choice))
        environments = ProjectEnvironments(context.http.cache, job.home)
        with environments.held(reporter, needs_the_cache=not env):
            earlier = environments.folders() if env is None else [env]
            environment = None if settings.save else _reuse(earlier, planner)
            summary = None
            if not environment:
                maker = _EnvironmentMaker(planner, environments, env, settings)
                environment, summary = maker.make()
        _warn_of_the_surroundings(job, environment, reporter)
        stamps |= store.stamps_of(planner.inputs(environment.python).files)
    if not settings.save:
        store.remember(request, environment.executable, environment.site, stamps)
    return PreparedEnvironment(environment.executable, summary)


def _warn_of_the_surroundings(job: Job, environment: Environment, reporter: Reporter) -> None:
    findings = [*unusable_model_folders(Inventory.of(environment).versions, environment.platform)]
    if any("DataLoader" in name for name in job.program.names):
        findings += little_shared_memory()
    for finding in findings:
        reporter.warn(Message("finding.foreseen", message=finding.message, fix=finding.fix))


@contextmanager
def _working_directory(folder: Path) -> Iterator[None]:
    """Work in the project's folder, since the paths in its files are relative to that."""
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def _to_prove(job: Job) -> dict[str, Import]:
    """Return the imports without which the program cannot start, each under a lasting name."""
    needed = (line for line in job.packages if line.need is Need.CERTAIN)
    return {f"{platform.node()} {line.module} {line.names}": line for line in needed}


def _reuse(folders: Iterable[Path], planner: JobPlanner) -> Environment | None:
    """Return the first environment that suits the job, and in which its new imports work."""
    needed = _to_prove(planner.job)
    for folder in folders:
        record = store.record_in(folder)
        with suppress(BadInput, KeyError):  # Its Python is gone, or the inputs refuse it now.
            if not (record and (python := python_in(folder))):
                continue
            inventory = Inventory.of(probe_environment(python))
            if not reuse.suits(record, inventory, planner):
                continue
            new = {key: line for key, line in needed.items() if key not in record["proven"]}
            failures = repairs.try_imports(python, list(new.values())) if new else []
            if failures and (planner.lock or any(map(_is_unknown, failures))):
                raise _cannot_start(failures, planner)
            if not failures:
                store.claim(folder)
                store.write_record(folder, {**record, "proven": [*record["proven"], *new]})
                return inventory.environment
    return None


def _is_unknown(failure: ImportFailure) -> bool:
    return failure.is_absent and not any(map(providers_of, failure.line.dotted_names))


def _require_known_imports(planner: JobPlanner, choice: Choice) -> None:
    """Refuse a needed import that is unknown, if no requirement could bring it along."""
    unknown = [line for line in planner.job.unknown if line.need is Need.CERTAIN]
    if unknown and not choice.problem.requirements:
        raise _cannot_start(list(map(ImportFailure.absent, unknown)), planner)


def _cannot_start(failures: Sequence[ImportFailure], planner: JobPlanner) -> NothingFits:
    reasons = [
        Message(
            "run.import-fails",
            module=failure.line.module,
            place=failure.line.place,
            error=failure.error,
        )
        for failure in failures
    ]
    if planner.lock:
        advice = planner.how_to_renew
    elif any(failure.is_absent for failure in failures):
        advice = Message("run.name-its-project")
    else:
        advice = Message("run.try-others")
    return NothingFits(Message("run.cannot-start"), reasons[:5], [advice])


class _Obstacle(NamedTuple):
    cures: Iterable[list[Amendment]]
    """Sets of changes to the plan, the likeliest first."""
    error: PaddleFitError


class _EnvironmentMaker:
    """Makes an environment, or changes the user's, until the program's imports work in it."""

    def __init__(
        self,
        planner: JobPlanner,
        environments: ProjectEnvironments,
        env: Path | None,
        settings: Settings,
    ) -> None:
        self._planner = planner
        self._reporter = planner.context.reporter
        self._environments = environments
        self._env = env
        self._force = settings.force
        self._is_new = not (env and existing_python(env))
        self._was_given_empty = bool(env and env.is_dir())
        self._lock_file = saving.begin(planner, force=settings.force) if settings.save else None

    def make(self) -> tuple[Environment, Summary]:
        planner = self._planner
        choice = planner.choose()
        self._propose(choice)
        repairs_left = _MOST_REPAIRS
        while True:
            folder = self._env or self._environments.new_folder()
            try:
                context = self._environment_in(folder, choice)
                obstacle = self._fill_and_try(context, choice)
                if not obstacle:
                    self._finish(folder, context, choice)
                    return context.environment, summary_of(planner, choice)
            except BaseException:
                self._discard(folder)
                raise
            self._discard(folder)
            choice = self._repaired(choice, obstacle, repairs_left)
            repairs_left -= 1

    def _propose(self, choice: Choice) -> None:
        planner = self._planner
        if self._is_new:
            _require_known_imports(planner, choice)
        for line in summary_of(planner, choice).reasons:
            self._reporter.notice(line)
        for warning in choice.warnings:
            self._reporter.warn(warning)
        if self._is_new and not self._reporter.confirm():
            raise NothingFits(Message("install.unchanged"))

    def _discard(self, folder: Path) -> None:
        """Remove a new environment. An empty folder that the user gave stays, as it was given."""
        if self._is_new:
            for made in list(folder.iterdir()) if self._was_given_empty else [folder]:
                remove_tree(made)

    def _environment_in(self, folder: Path, choice: Choice) -> Context:
        context = self._planner.context
        python = choice.interpreter.executable or ""
        if self._is_new:
            conda_forge = CondaForge(context.options, self._reporter, hardlink=not self._env)
            python = make_environment(folder, choice.interpreter, conda_forge)
        environment = probe_environment(python)
        return context._replace(
            group=context.group.replacing(
                python=environment.python, gpus=choice.plan.group.oldest.gpus
            ),
            http=context.http.with_config(connect(context.options, environment).config),
            served=environment,
        )

    def _change(self, context: Context, choice: Choice, *, verify: bool) -> install.Installation:
        present = Inventory.of(context.environment).versions
        kept = choice.plan.versions.items() & self._planner.kept.items()
        settings = install.Settings(
            outdated=[
                name for name, version in kept if public(present.get(name, version)) != version
            ],
            hardlink=not self._env,
            lock_file=self._planner.lock,
            verify=verify,
            ask=not self._is_new,
            env=context.environment.prefix,
            libraries=[change.library for change in choice.amendments],
        )
        inputs = self._planner.inputs(choice.interpreter.python)
        inputs = inputs._replace(
            requirements=choice.problem.requirements, constraints=choice.problem.constraints
        )
        with install.environment_locked(context, settings):
            done = install.change_environment(context, inputs, settings, choice.problem)
        if not done.applied:
            raise NothingFits(Message("install.unchanged"))
        return done

    def _fill_and_try(self, context: Context, choice: Choice) -> _Obstacle | None:
        """Return what stands in the way, if a change to the plan may cure it."""
        try:
            self._change(context, choice, verify=False)
        except BuildFailed as failure:
            return _Obstacle(repairs.for_failed_build(failure, choice.amendments), failure)
        installed = Inventory.of(context.environment).own
        if self._is_new and (duplicates := [*repairs.for_duplicates(installed, choice.amendments)]):
            return _Obstacle([duplicates], NothingFits(duplicates[0].reason))
        self._reporter.notice(Message("run.importing"))
        imports = list(_to_prove(self._planner.job).values())
        if failures := repairs.try_imports(context.environment.executable, imports):
            cures = repairs.for_failed_imports(failures, choice.plan, self._planner.era.day)
            return _Obstacle(cures, _cannot_start(failures, self._planner))
        self._require_sound(self._change(context, choice, verify=True))
        return None

    def _require_sound(self, done: install.Installation) -> None:
        """Fail unless Paddle computes. Another package's failure may not concern this program."""
        check = done.check
        stages = [failure.stage for failure in check.failures] if check else []
        is_about_others = all(is_program(stage) or stage.startswith("module:") for stage in stages)
        sees_no_gpu = any(finding.cause == "no-gpu-visible" for finding in done.findings)
        if done.findings:
            self._reporter.show_findings(done.findings)
        if sees_no_gpu or not is_about_others:
            raise NothingFits(Message("run.check-failed"))

    def _repaired(self, choice: Choice, obstacle: _Obstacle, left: int) -> Choice:
        """Return the first plan that a repair changes. Raise the failure if there is none."""
        planner = self._planner
        for offer in obstacle.cures if left else ():
            is_allowed = not planner.lock or all(change.library for change in offer)
            if not is_allowed or set(offer) <= set(choice.amendments):
                continue
            with suppress(NothingFits):
                other = planner.choose([*choice.amendments, *offer])
                is_another = other.interpreter != choice.interpreter or offer[0].library
                if is_another or other.plan.versions != choice.plan.versions:
                    for change in offer:
                        self._reporter.notice(Message("run.repair", reason=change.reason))
                    return other
        raise obstacle.error

    def _finish(self, folder: Path, context: Context, choice: Choice) -> None:
        """Write the hooks, the lock and, last, the record that makes the environment count."""
        planner = self._planner
        site = context.environment.site
        inventory = Inventory.of(context.environment)
        write_atomically(site / "_paddle_fit_run.py", (SCRIPTS / "run_hook.py").read_bytes())
        folders = [str(folder) for folder in planner.job.graph.off_the_path]
        start_up = f"import _paddle_fit_run as hook; hook.LastResort.folders = {folders!a}\n"
        write_atomically(site / "_paddle_fit_run.pth", start_up)
        if self._lock_file:
            problem = choice.problem._replace(
                preferences=prefer(Origin.ENVIRONMENT, inventory.versions)
            )
            problem = problem._replace(target=problem.target.replacing(python=context.group.python))
            _, sources = problem_for(context, planner.inputs(choice.interpreter.python))
            saving.save_lock(planner, problem, sources, self._lock_file, force=self._force)
            planner = JobPlanner(planner.job, planner.context, (), ignores_lock=False)
        record = reuse.record_for(planner, inventory, choice.amendments)
        store.write_record(folder, {**record, "proven": list(_to_prove(planner.job))})
        store.claim(folder)

"""``install``: plan against what the environment holds, sync it, and verify that it works."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from paddle_fit._util import cache_upkeep
from paddle_fit.diagnosis.check_findings import check_findings, findings_in_plan, no_gpu_finding
from paddle_fit.diagnosis.fixes import manager_of, with_commands
from paddle_fit.environment import access, building, fetch, sharing, variants
from paddle_fit.environment.access import link
from paddle_fit.environment.check import Check
from paddle_fit.environment.conda_forge import CondaForge
from paddle_fit.environment.installed import Distribution, code_of
from paddle_fit.environment.inventory import (
    Changes,
    Inventory,
    changes_for,
    overwritten_by,
    surplus_of,
)
from paddle_fit.environment.libraries import (
    missing_libraries,
    packages_with,
    suppliable,
    with_suppliable,
)
from paddle_fit.environment.preparation import Destination, Prepared, prepare
from paddle_fit.environment.pythons import make_environment
from paddle_fit.environment.staging import require_file_lists
from paddle_fit.environment.sync import SyncRequest, apply
from paddle_fit.environment.vendors import require_replaceable
from paddle_fit.environment.verify import to_import_first, verify
from paddle_fit.errors import BadInput, OperationFailed
from paddle_fit.lockfile.earlier import (
    read_complete_lock,
    require_within_the_lock,
    with_policy_of_lock,
)
from paddle_fit.lockfile.record import options_for_pins
from paddle_fit.lockfile.writing import LOCK_NAME
from paddle_fit.machine.interpreter import has_an_environment
from paddle_fit.machine.system import with_libraries_loaded
from paddle_fit.messages import Message
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE
from paddle_fit.model.events import Reporter
from paddle_fit.model.findings import Finding
from paddle_fit.model.fit import Supply
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.options import InputNames, Options, Recipe
from paddle_fit.model.plan import Plan, Proposal
from paddle_fit.model.problem import Origin, Problem, prefer
from paddle_fit.model.release import Release
from paddle_fit.net.pipconfig import config_files
from paddle_fit.planning.context import Context, context_inside, current_project
from paddle_fit.planning.planner import try_plan
from paddle_fit.planning.problems import problem_for, read_inputs
from paddle_fit.planning.sources import Sources

_NATIVE_FOLDER = "paddle-fit-libraries"


class Settings(NamedTuple):
    """How an environment is changed, by ``install``, ``link`` and ``doctor --fix`` alike."""

    installer: str | None = None
    dry_run: bool = False
    upgrade: bool = False
    break_system_packages: bool = False
    copy: bool = False
    hardlink: bool = False
    lock_file: Path | None = None
    require_hashes: bool = False
    force: bool = False
    verify: bool = True
    keep_paddle: bool = False
    """Take the installed build as it is, fit or not."""
    link_from: Sequence[str] = ()
    replace_libraries: bool = False
    """Supply NVIDIA's wheels, whatever libraries are in use now."""
    is_a_repair: bool = False
    """If Paddle must be replaced, take the nearest release rather than the newest."""
    exact: bool = False
    """Also remove what the lock does not hold."""
    env: str | None = None
    """The environment's folder. It is made if it is missing."""
    libraries: Sequence[str] = ()
    """Native libraries to supply if the system lacks them, besides those that are known."""
    outdated: Sequence[str] = ()
    """Installed packages to choose again, since the problem prefers another version."""
    ask: bool = True
    """False if the user has seen the plan already, and agreed to it."""

    @property
    def may_hardlink(self) -> bool:
        return self.hardlink and not self.copy


class Installation(NamedTuple):
    plan: Plan
    changes: Changes
    dry_run: bool
    applied: bool = False
    linked: int = 0
    check: Check | None = None
    """None if nothing was applied, or if this very environment has passed before."""
    findings: Sequence[Finding] = ()
    blames_a_library: bool = False
    rests_on: Sequence[str | Path] = ()
    """If there was nothing to do: the files that must stay unchanged for that to remain true."""

    @property
    def succeeded(self) -> bool:
        return self.dry_run or (self.applied and not self.findings)


def install(
    options: Options, reporter: Reporter, names: InputNames, settings: Settings
) -> Installation:
    if not (settings.env or options.python) and (folder := _folder_for_new_venv(names, settings)):
        settings = settings._replace(env=str(folder / ".venv"))
    if settings.env:
        return _install_in_folder(Recipe(names, options), reporter, settings)
    given = Recipe(names, options)
    (names, options), settings = apply_project_and_lock(given, settings, reporter, context_inside)
    context = context_inside(options, reporter)
    inputs = read_install_inputs(context, names, settings)
    if context.http.config.upgrade and not settings.lock_file:
        settings = settings._replace(upgrade=True)
    with environment_locked(context, settings):
        return change_environment(context, inputs, settings)


def _folder_for_new_venv(names: InputNames, settings: Settings) -> Path | None:
    """Return where to make ``.venv``: a project's lock is not meant for the global Python."""
    # A CI job's Python is thrown away, and its next step expects the packages there.
    if names.arguments or names.files or has_an_environment() or os.environ.get("CI"):
        return None
    is_the_projects = not settings.lock_file and current_project(Reporter())
    return Path.cwd() if is_the_projects or settings.exact else None


def _install_in_folder(given: Recipe, reporter: Reporter, settings: Settings) -> Installation:
    """Make the environment that ``--env`` names, if it is missing, and install there."""
    from paddle_fit.runner import machine

    folder = Path(settings.env or "").expanduser().absolute()
    context = machine.context_here(given.options, reporter)
    project = current_project(Reporter())
    lock = settings.lock_file
    if not (lock or project or settings.upgrade):
        lock = machine.recipe_and_lock(given, None, context)[1]
        if lock:
            machine.require_fresh(lock, context)
    settings = settings._replace(env=None, lock_file=lock)
    if python := machine.existing_python(folder):
        return install(given.options._replace(python=python), reporter, given.names, settings)
    quiet = context._replace(reporter=Reporter())
    recipe, lock = (given, lock) if lock else machine.recipe_and_lock(given, project, quiet)
    options = options_for_pins(recipe.options, lock) if lock else recipe.options

    def make_problem(there: Context) -> tuple[Problem, Sources]:
        inputs = read_install_inputs(there, recipe.names, settings._replace(lock_file=lock))
        problem, sources = problem_for(there, inputs)
        return with_policy_of_lock(problem, inputs, lock), sources

    choice = machine.choose_python(quiet._replace(options=options), lock, make_problem)
    interpreter = choice.interpreter
    plan = choice.plan
    changes = changes_for(plan, [])
    reporter.notice(machine.describe_python(interpreter))
    if settings.dry_run:
        reporter.propose(Proposal(plan, changes.lines(), 0, str(folder)))
        return Installation(plan, changes, dry_run=True)
    conda_forge = CondaForge(options, reporter, settings.may_hardlink)
    python = make_environment(folder, interpreter, conda_forge)
    return install(given.options._replace(python=python), reporter, given.names, settings)


def change_environment(
    context: Context, inputs: Inputs, settings: Settings, given_problem: Problem | None = None
) -> Installation:
    """Plan, sync and verify, also for ``link``, ``doctor --fix``, and ``run`` with its problem."""
    present = Inventory.of(context.environment)
    present.require_no_other_paddle()
    locked = (line.name for line in inputs.requirements)
    surplus = surplus_of(present, locked, context.reporter) if settings.exact else []
    inventory = present._replace(own=[package for package in present.own if package not in surplus])
    shared = sharing.shared_libraries(inventory.own)
    damaged = inventory.damaged(libraries_failed=settings.replace_libraries)
    damaged |= overwritten_by(surplus, inventory.own)
    altered = [library.package.release for library in shared if library.is_altered]
    damaged.update((release.name for release in altered), settings.outdated)

    # Plan, ask and fetch. Nothing is changed yet.
    problem, sources = problem_for(context, inputs)
    problem = with_policy_of_lock(given_problem or problem, inputs, settings.lock_file)
    problem = _with_the_environment(problem, context, inventory, settings, damaged)
    sources = sources._replace(refresh=settings.upgrade)
    if settings.upgrade:
        problem = _keeping_what_is_newest(problem, sources, damaged)
    else:
        problem = _keeping_versions(problem, inventory, altered)
    is_exact = bool(settings.lock_file) or any(line.hashes for line in inputs.requirements)
    problem = variants.keep_full_variants(problem, sources, inventory.own, is_exact=is_exact)
    destination = _destination(context, inputs, inventory, settings, surplus)
    prepared = prepare(problem, sources, destination, dry_run=settings.dry_run, ask=settings.ask)
    installation = Installation(prepared.plan, prepared.changes, settings.dry_run)
    if prepared.changes.additions and (manager := manager_of(inventory)):
        context.reporter.warn(Message("install.managed", tool=manager.tool))
    if prepared.files is None:
        return installation

    # Sync.
    sharing.keep_altered(shared, prepared.changes.removals, context.reporter)
    linked = _sync(prepared, context, present, sources, settings)
    if not settings.may_hardlink:
        sharing.unshare(shared, context.reporter)
    installation = installation._replace(applied=True, linked=linked)

    # Verify.
    if settings.verify:
        return _verify(installation, context, inputs, inventory, settings)
    return installation


def apply_project_and_lock(
    given: Recipe,
    settings: Settings,
    reporter: Reporter,
    make_context: Callable[[Options, Reporter], Context],
) -> tuple[Recipe, Settings]:
    """Add the project's defaults, choose its lock, and add the options that the lock needs."""
    lock = settings.lock_file
    if project := current_project(reporter):
        from paddle_fit.lockfile.choosing import what_to_install

        given, lock = what_to_install(project, given, lock, reporter, make_context)
    elif not (lock or any(given.names)) and os.path.isfile(LOCK_NAME):
        if settings.exact:
            from paddle_fit.runner.machine import require_fresh

            require_fresh(lock := Path(LOCK_NAME), make_context(given.options, reporter))
        else:
            reporter.warn(Message("install.lock-not-used", path=LOCK_NAME))
    if settings.exact and not lock:
        raise BadInput(Message("install.exact-needs-a-lock"))
    if lock:
        given = given._replace(options=options_for_pins(given.options, lock))
    return given, settings._replace(lock_file=lock)


def read_install_inputs(context: Context, names: InputNames, settings: Settings) -> Inputs:
    lock_file = settings.lock_file
    if lock_file and (names.arguments or names.files or settings.upgrade):
        raise BadInput(Message("install.lock-is-exact"))
    inputs = read_inputs(context, names)
    if lock_file:
        pins = read_complete_lock(lock_file, context)
        inputs = pins._replace(
            constraints=inputs.constraints,
            options=(*inputs.options, *pins.options),
            overrides=inputs.overrides,
        )
    if settings.require_hashes:
        return inputs._replace(options=(*inputs.options, ("--require-hashes", "")))
    return inputs


@contextmanager
def environment_locked(context: Context, settings: Settings) -> Iterator[None]:
    """Refuse what may not be changed; then lock it, and complete a change that was cut off."""
    environment = context.environment
    config = context.http.config
    reporter = context.reporter
    building.installer_named(settings.installer)
    config.require_supported(installing=True)
    access.require_virtualenv(environment, config)
    if not settings.dry_run:
        allowed = settings.break_system_packages or config.break_system_packages
        access.require_changeable(environment, break_system_packages=allowed)
    elif access.was_cut_off(environment):
        reporter.warn(Message("install.cut-off"))
    nearby = Path(".venv").absolute()
    prefixes = (environment.prefix, os.environ.get("VIRTUAL_ENV"))
    in_use = [Path(prefix).resolve() for prefix in prefixes if prefix]
    is_chosen = context.options.python or settings.env
    if (nearby / "pyvenv.cfg").exists() and nearby.resolve() not in in_use and not is_chosen:
        reporter.warn(Message("install.venv-not-active", nearby=nearby, prefix=environment.prefix))
    holding = nullcontext() if settings.dry_run else access.holding(environment, reporter)
    with holding, cache_upkeep.using(context.http.cache):
        yield


def _with_the_environment(
    problem: Problem, context: Context, inventory: Inventory, settings: Settings, damaged: set[str]
) -> Problem:
    """Add what the environment holds, and what its system has or can be given."""
    if settings.keep_paddle:
        problem = problem.with_policy(refuses_misfits=False)
    if settings.is_a_repair:
        problem = problem.near(inventory.paddle_release)
    system = context.group.oldest.system
    supplied = {path.name for path in context.environment.site.glob(f"{_NATIVE_FOLDER}/lib/*")}
    system = system._replace(sonames=system.sonames | (supplied & suppliable().keys()))
    if settings.replace_libraries:
        system = system._replace(cuda_libraries={})
    elif "cudnn" in system.cuda_libraries:
        system = with_libraries_loaded(system)
    named = frozenset([PADDLE, *(line.name for line in problem.requirements)])
    upgraded = named if settings.upgrade else frozenset()
    return problem._replace(
        target=with_suppliable(context.group.on(system._replace(wsl=False))),
        installed=inventory.for_planning(
            context.reporter, upgraded, damaged, keep_paddle=settings.keep_paddle
        ),
        previous_paddle=inventory.paddle_release,
    )


def _keeping_versions(
    problem: Problem, inventory: Inventory, altered: Sequence[Release]
) -> Problem:
    """Prefer the present version of a GPU Paddle, and of libraries that are installed again."""
    versions = {
        release.name: release.version for release in altered if release.name not in PROJECTS
    }
    if gpu := inventory.paddle.gpu:
        versions[PADDLE] = gpu.release.version
    return problem.with_preferences(*prefer(Origin.ENVIRONMENT, versions))


def _keeping_what_is_newest(problem: Problem, sources: Sources, damaged: set[str]) -> Problem:
    """Leave a package out of the upgrade if no newer version can be had, as pip does."""
    installed = problem.installed
    if not (installed and (upgraded := (installed.freed - damaged) & installed.packages.keys())):
        return problem
    if (plan := try_plan(problem, sources._replace(reporter=Reporter()))) is None:
        return problem
    newest = {
        release.name
        for release in plan.releases
        if release.name in upgraded and release.version <= installed.packages[release.name].version
    }
    return problem._replace(installed=installed._replace(freed=installed.freed - newest))


def _destination(
    context: Context,
    inputs: Inputs,
    inventory: Inventory,
    settings: Settings,
    surplus: Sequence[Distribution],
) -> Destination:
    def checked_changes(plan: Plan) -> Changes:
        if settings.lock_file:
            require_within_the_lock(plan, inputs)
        inventory.require_unhidden(plan, context.reporter)
        changes = changes_for(plan, inventory.own)
        changes = changes._replace(removals=(*changes.removals, *surplus))
        require_file_lists(changes.removals)
        require_replaceable(changes.removals, inventory.own)
        variants.warn_of_losses(plan, inventory.own, context.reporter)
        return changes

    by_ourselves = building.installer_named(settings.installer) == building.AUTO
    fetcher = fetch.unpacked if by_ourselves else fetch.in_any_form
    prefix = Path(context.environment.prefix)
    return Destination(prefix, fetcher, checked_changes, settings.may_hardlink)


def _native_libraries(prepared: Prepared, context: Context, settings: Settings) -> list[str]:
    """Get what the system lacks from conda-forge, and return the arguments that link it."""
    plan = prepared.plan
    site = context.environment.site
    is_new = any(release.name in PROJECTS for release in prepared.changes.additions)
    has_cuda = settings.link_from or (not is_new and any(site.glob("paddle/libs/*cudart*")))
    cuda = () if has_cuda else plan.conda_packages
    present = context.group.oldest.system.sonames
    libraries = missing_libraries(plan, present, settings.libraries)
    if not (cuda or libraries):
        return []
    prefix = site / _NATIVE_FOLDER
    conda_forge = CondaForge(context.options, context.reporter, settings.may_hardlink)
    try:
        conda_forge.provide(prefix, [*cuda, *packages_with(libraries, "conda")])
    except OperationFailed as failure:  # The check shows whether they are missed.
        context.reporter.warn(Message("conda.going-on", cause=failure.cause))
        return []
    folder = prefix / plan.group.platform.conda_library_folder
    return [
        *([f"--from={folder}"] if cuda else ()),
        *(f"--preload={folder / name}" for name in libraries),
    ]


def _sync(
    prepared: Prepared, context: Context, inventory: Inventory, sources: Sources, settings: Settings
) -> int:
    """Exchange the packages and link the libraries. Return how many are linked."""
    plan, changes, files = prepared
    forced = (
        settings.replace_libraries
        and plan.supply is Supply.DECLARED
        and inventory.will_own_paddle(changes)
    )
    arguments = [
        *dict.fromkeys([*plan.link_arguments, *(plan.nvidia_packages if forced else ())]),
        *(f"--from={os.path.abspath(folder)}" for folder in settings.link_from),
        *_native_libraries(prepared, context, settings),
    ]
    if not any(changes):
        return link(context.environment, arguments)
    if changes.additions:
        sources.reporter.notice(Message("install.installing", count=len(changes.additions)))
    installer = building.installer_named(settings.installer)
    hardlink = settings.may_hardlink
    change = SyncRequest(plan, changes, files or {}, inventory, sources, installer, hardlink)
    return apply(change, arguments)


def _relied_on(context: Context, inputs: Inputs, inventory: Inventory) -> list[str | Path]:
    environment = context.environment
    return [
        *(file for package in inventory.imported.values() for file in code_of(package)),
        *inputs.files,
        *config_files(os.environ, environment.prefix, windows=os.name == "nt"),
        *(environment.executable, environment.prefix, *environment.sys_path),
        *("/etc/ld.so.cache", *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)),
        *(library.path for library in context.group.oldest.system.cuda_libraries.values()),
    ]


def _verify(
    done: Installation, context: Context, inputs: Inputs, before: Inventory, settings: Settings
) -> Installation:
    """Run Paddle and its companions, and return the installation with what that has found."""
    plan = done.plan
    always = settings.keep_paddle or bool(done.changes.additions or plan.defects or plan.breakages)
    check = verify(context, plan, inputs, done.changes, always=always)
    if check and (first := to_import_first(check)) and before.will_own_paddle(done.changes):
        context.reporter.notice(Message("install.imported-first", modules=first))
        link(context.environment, [*plan.link_arguments, *(f"--first={name}" for name in first)])
        check = verify(context, plan, inputs, done.changes, always=True)
    if check is None:
        is_settled = not (any(done.changes) or settings.upgrade or inputs.names_a_source_tree)
        return done._replace(rests_on=_relied_on(context, inputs, before) if is_settled else ())
    after = Inventory.of(context.environment)
    findings = [*check_findings(check, plan.build, after.versions), *findings_in_plan(plan, check)]
    sees_no_gpu = plan.uses_gpu and check.passed and not check.gpu_count
    if sees_no_gpu and not (context.options.names_the_gpus or settings.keep_paddle):
        findings.append(no_gpu_finding(plan.group))
    return done._replace(
        check=check,
        findings=with_commands(findings, context.options, after, plan.build),
        blames_a_library=any(finding.blames_a_library for finding in findings),
    )

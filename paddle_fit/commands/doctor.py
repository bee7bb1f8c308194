"""``doctor``: what is wrong with an installed environment, and its repair."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.version import Version

from paddle_fit.commands.install import Settings, change_environment, environment_locked
from paddle_fit.diagnosis import examination
from paddle_fit.diagnosis.check_findings import check_findings, no_gpu_finding, unchecked_defects
from paddle_fit.diagnosis.examination import little_shared_memory, unusable_model_folders
from paddle_fit.diagnosis.fixes import with_commands
from paddle_fit.environment.access import was_cut_off
from paddle_fit.environment.check import Check, check_installation
from paddle_fit.environment.installed import Distribution
from paddle_fit.environment.inventory import Inventory
from paddle_fit.environment.sharing import shared_libraries
from paddle_fit.environment.verify import check_pairs, frameworks_among, to_import_first
from paddle_fit.errors import NothingFits, PaddleFitError
from paddle_fit.messages import Message
from paddle_fit.model.build import CPU_PROJECT, PROJECTS, Build
from paddle_fit.model.events import Reporter
from paddle_fit.model.findings import BUILD_CAUSES, Finding, Reinstall, Remedy, defect_finding
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.options import InputNames, Options
from paddle_fit.model.target import Group
from paddle_fit.planning.context import Context, apply_project_flags, context_inside
from paddle_fit.planning.planner import try_plan
from paddle_fit.planning.problems import companion_pins, problem_for, program_in, read_inputs
from paddle_fit.resolver.defects import found_in, matters
from paddle_fit.resolver.rules import describe_missing
from paddle_fit.resolver.undeclared import companions

_BEYOND_REPAIR = ("no-gpu-visible", "other-paddle", "non-ascii-path", "model-download")


class Examination(NamedTuple):
    findings: Sequence[Finding]
    group: Group
    """With the system as Paddle sees it."""
    packages: Sequence[Distribution]
    build: Build | None = None
    check: Check | None = None
    faults: Sequence[Finding] = ()
    """The findings before their fixes were made into commands, which is what a repair reads."""
    fixed: Sequence[str] = ()
    """The causes that a repair has removed."""


def doctor(options: Options, reporter: Reporter, repair: Settings | None = None) -> Examination:
    context = context_inside(apply_project_flags(options, reporter), reporter)
    before = _examine(context)
    if repair is None or all(finding.cause in _BEYOND_REPAIR for finding in before.findings):
        return before
    reporter.show_findings(before.findings)
    reinstalls = [fault.fix for fault in before.faults if isinstance(fault.fix, Reinstall)]
    paddle = ",".join(fix.paddle for fix in reinstalls if fix.paddle)
    options = _options_for_fixes(context, before.build)
    options = options._replace(paddle=paddle or options.paddle)
    if options != context.options:
        context = context_inside(options, reporter)
    # Naming the packages at fault lets them change.
    names = InputNames(sorted({name for fix in reinstalls for name in fix.packages}))
    blames_a_library = any(fault.blames_a_library for fault in before.faults)
    settings = repair._replace(
        is_a_repair=True,
        replace_libraries=blames_a_library and not options.system_cuda,
        # Another examination follows, but only the check can tell which import must come first.
        verify=bool(before.check and to_import_first(before.check)),
    )
    try:
        with environment_locked(context, settings):
            change_environment(context, read_inputs(context, names), settings)
    except NothingFits as refusal:
        lines = [*refusal.reasons, *refusal.suggestions]
        reporter.notice(Message("finding.cannot-fix", cause=refusal.cause, lines=lines))
        return before
    after = _examine(context)
    remaining = {finding.cause for finding in after.findings}
    return after._replace(fixed=sorted({finding.cause for finding in before.findings} - remaining))


def _unexaminable(inventory: Inventory) -> Finding | None:
    """Return what stands in the way of running any Paddle here, if anything does."""
    paddle = inventory.imported_paddle
    prefix = inventory.environment.prefix
    if was_cut_off(inventory.environment):
        message = Message("finding.cut-off", prefix=prefix)
        evidence = Message("finding.its-journal")
        return Finding("interrupted-install", message, Remedy.REINSTALL, evidence)
    if other := inventory.other_paddle:
        name = other.release.name
        return Finding(
            "other-paddle",
            Message("install.other-paddle", package=other, name=name),
            Message("install.other-paddle-fix", name=name),
            Message("finding.the-packages"),
        )
    if paddle.distribution and not paddle.damage:
        return None
    return Finding(
        "cpu-build-installed" if paddle.damage else "not-installed",
        Message(
            "finding.in-prefix", prefix=prefix, state=paddle.damage or Message("finding.no-paddle")
        ),
        Remedy.REINSTALL,
        Message("finding.the-packages"),
    )


def _options_for_fixes(context: Context, build: Build | None) -> Options:
    """Allow the CPU build in fixes if it is installed and there is no GPU."""
    stays = bool(build and not build.is_gpu and not context.group.gpus)
    return context.options._replace(allow_cpu=context.options.allow_cpu or stays)


def _with_fixes(
    findings: Sequence[Finding], context: Context, inventory: Inventory, build: Build | None
) -> list[Finding]:
    options = _options_for_fixes(context, build)
    replaces_paddle = any(
        finding.fix is Remedy.REINSTALL and finding.cause in BUILD_CAUSES for finding in findings
    )
    releases = _nearest_and_newest(options, inventory) if replaces_paddle else None
    return with_commands(findings, options, inventory, build, releases)


def _nearest_and_newest(options: Options, inventory: Inventory) -> tuple[Version, Version] | None:
    """Return the two releases that could replace the installed Paddle, if they differ."""
    with suppress(PaddleFitError):
        offline = context_inside(options._replace(offline=True), Reporter())
        inputs = Inputs(companion_pins(inventory.versions))
        problem, sources = problem_for(offline, inputs, is_complete=False)
        newest = try_plan(problem, sources.without_index())
        nearest = try_plan(problem.near(inventory.paddle_release), sources.without_index())
        if newest and nearest and newest.build.release > nearest.build.release:
            return nearest.build.release, newest.build.release
    return None


def _known_defects(
    context: Context, inventory: Inventory, build: Build, check: Check
) -> Iterator[Finding]:
    """Yield the defects that break something installed, and warn of the others."""
    program = program_in(context.options.code, context.reporter)
    known = found_in(build, inventory.versions, context.group.gpus, program)
    for defect in unchecked_defects(known, check):
        finding = defect_finding(defect, build, Message("finding.the-packages"))
        if matters(defect, inventory.versions):
            yield finding
        else:
            (finding,) = _with_fixes([finding], context, inventory, build)
            context.reporter.warn(
                Message("finding.foreseen", message=finding.message, fix=finding.fix)
            )
    versions = {**inventory.versions, CPU_PROJECT: build.release}
    for name, bound in (program.bounds if program else {}).items():
        if name in versions and (lacks := bound.lacks_in(versions[name])):
            message = Message(
                "finding.code-lacks",
                name=name,
                version=versions[name],
                lacks=describe_missing(lacks),
            )
            fix = Reinstall(() if name == CPU_PROJECT else (f"{name}{bound.specifier}",))
            yield Finding("python-dependency", message, fix, Message("finding.the-code"))


def _altered_libraries(inventory: Inventory) -> Iterator[Finding]:
    for library in shared_libraries(inventory.own):
        if library.is_altered:
            name = library.package.release.name
            yield Finding(
                "library-overwritten",
                Message("install.changed-library", path=library.paths[0], package=library.package),
                Remedy.REINSTALL if name in PROJECTS else Reinstall((name,)),
                Message("finding.the-packages"),
            )


def _examine(context: Context) -> Examination:
    environment = context.environment
    options = context.options
    group = context.group
    inventory = Inventory.of(environment)
    packages = inventory.imported
    paddle = inventory.imported_paddle
    if finding := _unexaminable(inventory):
        if finding.cause == "not-installed" and not (group.gpus or options.allow_cpu):
            finding = finding._replace(alternative=Message("fix.cpu-instead"))
        return Examination(
            _with_fixes([finding], context, inventory, None), group, [*packages.values()]
        )
    build = paddle.measure(environment, context.reporter)
    system = examination.system_as_paddle_sees_it(environment, paddle.site, build)
    findings = examination.examine(
        examination.InstalledStack(environment, packages, build, group, system)
    )
    misfits = list(examination.misfits(inventory, group))
    findings += [
        *map(examination.misfit_finding, misfits),
        *examination.overwritten_files(packages),
        *_altered_libraries(inventory),
        *unusable_model_folders(inventory.versions, environment.platform),
    ]
    for small in little_shared_memory():
        context.reporter.warn(Message("finding.foreseen", message=small.message, fix=small.fix))
    context.reporter.notice(Message("finding.computing"))
    modules = sorted(packages.keys() & set(companions()))
    check = check_installation(environment.executable, modules, packages, gpu_build=build.is_gpu)
    check_pairs(check, environment.executable, frameworks_among(packages))
    unfit = [fit.build.project for fit in misfits]
    findings += check_findings(check, build, inventory.versions, findings, unfit)
    findings += _known_defects(context, inventory, build, check)
    sees_no_gpu = not group.gpus or ("cpu" in check.devices and not check.gpu_count)
    if build.is_gpu and sees_no_gpu and not options.names_the_gpus:
        findings.append(no_gpu_finding(group))
    with_fixes = _with_fixes(findings, context, inventory, build)
    return Examination(with_fixes, group.on(system), [*packages.values()], build, check, findings)

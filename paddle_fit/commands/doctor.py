"""``doctor``: what is wrong with an installed environment, and its repair."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from paddle_fit.commands.install import Settings, change_environment, environment_held
from paddle_fit.diagnosing import examination, stack_examination
from paddle_fit.diagnosing.failures import check_findings, no_gpu_finding
from paddle_fit.diagnosing.fixes import with_commands
from paddle_fit.errors import NothingFits
from paddle_fit.events import Reporter
from paddle_fit.installing.access import was_cut_off
from paddle_fit.installing.check import Check, check_installation
from paddle_fit.installing.installed import Distribution
from paddle_fit.installing.inventory import Inventory
from paddle_fit.installing.pairs import check_pairs, frameworks_among, to_import_first
from paddle_fit.model.build import Build
from paddle_fit.model.findings import Finding, Reinstall, Remedy
from paddle_fit.model.message import Message
from paddle_fit.model.names import InputNames
from paddle_fit.model.options import Options
from paddle_fit.model.target import Group
from paddle_fit.planning.context import Context, context_inside
from paddle_fit.planning.requests import read_inputs
from paddle_fit.resolver.undeclared import companions


class Examination(NamedTuple):
    findings: Sequence[Finding]
    group: Group
    """With the system as Paddle sees it."""
    packages: Sequence[Distribution]
    build: Build | None = None
    check: Check | None = None
    blames_a_library: bool = False
    fixed: Sequence[str] = ()
    """The causes that a repair has removed."""
    to_replace: Sequence[str] = ()
    """The frameworks at fault, which a repair names so that they may change."""


def doctor(options: Options, reporter: Reporter, repair: Settings | None = None) -> Examination:
    context = context_inside(options, reporter)
    before = _examine(context)
    if repair is None or all(each.cause == "no-gpu-visible" for each in before.findings):
        return before
    reporter.show_findings(before.findings)
    repair = repair._replace(replace_libraries=before.blames_a_library and not options.system_cuda)
    try:
        with environment_held(context, repair):
            inputs = read_inputs(context, InputNames(before.to_replace))
            # Only the check can tell which order of imports to arrange.
            needs_order = bool(before.check and to_import_first(before.check))
            change_environment(context, inputs, repair._replace(prove=needs_order))
    except NothingFits as refusal:
        lines = [*refusal.reasons, *refusal.suggestions]
        reporter.notice(Message("finding.cannot-fix", cause=refusal.cause, lines=lines))
        return before
    after = _examine(context)
    causes = [{each.cause for each in state.findings} for state in (before, after)]
    return after._replace(fixed=sorted(causes[0] - causes[1]))


def _unexaminable(inventory: Inventory) -> Finding | None:
    paddle, prefix = inventory.imported_paddle, inventory.environment.prefix
    if was_cut_off(inventory.environment):
        message, evidence = (
            Message("finding.cut-off", prefix=prefix),
            Message("finding.its-journal"),
        )
        return Finding("interrupted-install", message, Remedy.REINSTALL, evidence)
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


def _examine(context: Context) -> Examination:
    environment, options, group = context.environment, context.options, context.group
    inventory = Inventory.of(environment)
    packages, paddle = inventory.imported, inventory.imported_paddle
    if finding := _unexaminable(inventory):
        return Examination(
            with_commands([finding], options, inventory, None), group, [*packages.values()]
        )
    build = paddle.measure(environment, context.reporter)
    system = examination.system_as_paddle_sees_it(environment, paddle.site, build)
    findings = examination.examine(
        examination.Installation(environment, packages, build, group, system)
    )
    misfits = list(stack_examination.misfits(inventory, group))
    findings += [
        *map(stack_examination.misfit_finding, misfits),
        *stack_examination.overwritten_files(packages),
    ]
    context.reporter.notice(Message("finding.computing"))
    modules = sorted(packages.keys() & set(companions()))
    check = check_installation(environment.executable, build.is_gpu, modules)
    check_pairs(check, environment.executable, frameworks_among(packages))
    findings += check_findings(check, build, findings, [fit.build.project for fit in misfits])
    is_blind = not group.gpus or ("cpu" in check.devices and not check.gpu_count)
    if build.is_gpu and is_blind and not options.names_the_gpus:
        findings.append(no_gpu_finding(group))
    return Examination(
        with_commands(findings, options, inventory, build),
        group.on(system),
        [*packages.values()],
        build,
        check,
        any(each.blames_a_library for each in findings),
        to_replace=sorted(
            {name for f in findings if isinstance(f.fix, Reinstall) for name in f.fix.packages}
        ),
    )

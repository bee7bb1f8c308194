"""Running the check after an install, unless this very environment has passed it before."""

from __future__ import annotations

from contextlib import suppress

from paddle_fit.cache.folder import digest
from paddle_fit.errors import OperationFailed
from paddle_fit.installing.changes import Changes
from paddle_fit.installing.check import DRIVER_LIBRARY, check_installation
from paddle_fit.installing.integrity import fingerprint
from paddle_fit.installing.inventory import Inventory
from paddle_fit.installing.pairs import ALONE, check_pairs, frameworks_among
from paddle_fit.installing.stages import Check
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.message import Message
from paddle_fit.model.plan import Plan
from paddle_fit.planning.context import Context
from paddle_fit.resolver.undeclared import companions

_EDITION = 2
"""Of the check. Passing an earlier one, which tried less, does not count."""


def prove(
    context: Context, plan: Plan, inputs: Inputs, changes: Changes, always: bool
) -> Check | None:
    """None if it has passed, and neither the packages nor the machine have changed since."""
    inventory, system = Inventory.of(context.environment), context.group.oldest.system
    imported, paddle = inventory.imported, inventory.paddle
    named = {each.name for each in inputs.requirements}
    planned = named | {each.name for each in plan.releases if each.name != "paddlex"}
    modules = sorted(planned & set(companions()) & set(imported))
    has_driver, gpus_named = DRIVER_LIBRARY in system.sonames, context.options.names_the_gpus
    machine = (list(map(str, context.group)), has_driver, sorted(system.cuda_libraries.items()))
    code = fingerprint(imported[each.name] for each in plan.releases if each.name in imported)
    state = digest(repr((sorted(map(str, imported.values())), code, modules, machine, _EDITION)))
    if not always and paddle.receipt().get("passed") == state:
        return None
    context.reporter.notice(Message("install.checking"))
    executable, is_gpu = context.environment.executable, plan.build.is_gpu
    check = check_installation(executable, is_gpu, modules, gpus_named and not has_driver, imported)
    _check_beside(check, context, plan, changes, frameworks_among(imported))
    if check.needs_driver:
        context.reporter.warn(Message("install.not-checked"))
    proven = check.passed and (check.gpu_count or gpus_named or not is_gpu)
    with suppress(OSError, OperationFailed):
        if paddle.distribution in inventory.own:
            paddle.note(passed=state if proven else None)
    return check


def _check_beside(
    check: Check, context: Context, plan: Plan, changes: Changes, modules: list[str]
) -> None:
    """A framework that fails alone, and that this install had no hand in, is only a warning."""
    check_pairs(check, context.environment.executable, modules)
    touched = any(release.name.startswith("nvidia-") for release in changes.additions)
    ours = modules if touched else frameworks_among(release.name for release in plan.releases)
    for failure in list(check.failures):
        stage, _, module = failure.stage.partition(":")
        if stage == ALONE and module not in ours:
            check.failures.remove(failure)
            context.reporter.warn(
                Message("install.fails-alone", module=module, failure=failure.message)
            )

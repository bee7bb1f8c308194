"""Which of a project's locks a machine should install."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paddle_fit.errors import NothingFits
from paddle_fit.locking.checking import as_installed
from paddle_fit.locking.project_files import ProjectLock
from paddle_fit.model.message import Message, Words
from paddle_fit.model.options import Options
from paddle_fit.model.target import Target
from paddle_fit.planning.context import Context


class Offer(NamedTuple):
    lock: ProjectLock
    target: Target
    """As the lock remembers it."""
    options: Options
    """To install it with."""


def _distance(theirs: Target, ours: Target) -> tuple[bool, ...]:
    def capabilities(target: Target) -> set[object]:
        return {gpu.capability for gpu in target.gpus}

    return (
        theirs.platform != ours.platform,
        bool(theirs.gpus) != bool(ours.gpus),
        theirs.python.abi != ours.python.abi,
        not capabilities(ours) <= capabilities(theirs),
        set(theirs.gpus) != set(ours.gpus),
        theirs.driver != ours.driver,
    )


def _plain_differences(
    theirs: Target, context: Context
) -> Iterator[tuple[Message, Message | None]]:
    """Each with what would bridge it."""
    ours = context.group.oldest
    if theirs.platform != ours.platform:
        yield Message("project.other-platform", theirs=theirs.platform, ours=ours.platform), None
    if theirs.python.version.short != ours.python.version.short:
        yield (
            Message("project.other-python", theirs=theirs.python, ours=ours.python),
            Message("project.use-that-python", python=theirs.python),
        )
    if theirs.gpus and not ours.gpus:
        yield (
            Message("project.needs-a-gpu", problem=ours.gpu_problem),
            Message("project.name-the-target", name=theirs.label),
        )
    if ours.gpus and not theirs.gpus and not context.options.allow_cpu:
        yield Message("project.has-no-gpu"), Message("project.take-the-cpu-lock")


def offer_that_fits(offers: Sequence[Offer], context: Context) -> Offer:
    """A lock for another GPU will do, if its builds run on this one."""
    here = context.group.oldest
    ranked = sorted(offers, key=lambda offer: _distance(offer.target, here))
    faults: list[tuple[Sequence[Words], Sequence[Message | None]]] = []
    for offer in ranked:
        if differences := list(_plain_differences(offer.target, context)):
            faults.append(([each for each, _ in differences], [each for _, each in differences]))
            continue
        try:
            as_installed(offer.lock.path, context._replace(options=offer.options))
        except NothingFits as refusal:
            faults.append((refusal.reasons or [refusal.cause], ()))
        else:
            return offer
    (reasons, bridges), nearest = faults[0], ranked[0]
    raise NothingFits(
        Message("project.none-fits", machine=context.group.oldest),
        [Message("project.nearest", path=nearest.lock.path, target=nearest.target), *reasons],
        [*(filter(None, bridges) if all(bridges) else ()), Message("project.add-this-machine")],
    )

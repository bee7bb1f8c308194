"""The error when no build can be chosen: why not, and what would help."""

from __future__ import annotations

from collections.abc import Sequence

from paddle_fit.errors import BadInput, NothingFits, OperationFailed, PaddleFitError
from paddle_fit.model.build import INSTALLED_SOURCE, Matrix
from paddle_fit.model.fit import Fit
from paddle_fit.model.message import Message
from paddle_fit.model.request import Selection
from paddle_fit.model.target import Group
from paddle_fit.model.urls import is_remote
from paddle_fit.resolver.advice import Attempt, advise
from paddle_fit.resolver.choice import NoChoice
from paddle_fit.resolver.outcome import summarise


class Refusal(NothingFits):
    verdicts: Sequence[Fit] = ()
    """Every candidate, best first."""


def refusal_for(
    failure: NoChoice, group: Group, selection: Selection, matrix: Matrix, attempt: Attempt
) -> PaddleFitError:
    sources = selection.sources
    of_installed = any(fit.build.source == INSTALLED_SOURCE for fit in failure.verdicts)
    if not of_installed and not any(build.source in sources for build in matrix):
        kind = OperationFailed if any(map(is_remote, sources)) else BadInput
        return kind(Message("advice.no-wheel-known", sources=sources))
    if failure.clashes is not None:
        message, reasons = Message("advice.nothing-resolves", targets=group), list(failure.clashes)
    else:
        platforms = dict.fromkeys(target.platform for target in group)
        message = Message("advice.nothing-fits", targets=group)
        reasons = summarise(failure.verdicts) or [
            Message("advice.nothing-matches", platforms=platforms, sources=sources)
        ]
    if selection.channels:
        reasons.append(Message("advice.in-channel", channels=selection.channels))
    suggestions = [] if of_installed else advise(group, selection, failure.verdicts, attempt)
    refusal = Refusal(message, reasons, suggestions)
    refusal.verdicts = failure.verdicts
    return refusal

"""``matrix update`` and ``matrix show``."""

from __future__ import annotations

from collections.abc import Iterable

from paddle_fit.errors import OperationFailed
from paddle_fit.jobs.session import Session
from paddle_fit.model.build import Build, Difference, difference
from paddle_fit.resolver.selection import Selection


def selected_builds(session: Session, platform: str | None) -> Iterable[Build]:
    selection = Selection.from_options(session.options, session.sources)
    return selection.admitted(
        build
        for build in session.matrix
        if platform in (None, build.platform)
        and (build.coverage.evidence >= selection.min_evidence or not session.options.min_evidence)
    )


def update(session: Session, measure: bool) -> Difference:
    before = session.matrix
    session.learner.update(session.sources)
    if measure:
        unmeasured = [
            build for build in selected_builds(session, session.options.platform) if not build.needs
        ]
        failures = session.learner.measure(
            sorted(unmeasured, key=lambda build: build.release, reverse=True)
        )
        if failures:
            raise OperationFailed(
                f"{failures} of {len(unmeasured)} builds could not be measured; the rest are "
                "saved.",
                "Run the command again to try those again.",
            )
    return difference(before, session.matrix)

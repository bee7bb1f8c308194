"""Where a project's targets agree, and where they could not."""

from __future__ import annotations

from collections.abc import Sequence

from paddle_fit.model.dependency import PADDLE
from paddle_fit.model.message import Message
from paddle_fit.model.plan import Plan, differences


def agreement(
    plans: Sequence[tuple[Sequence[str], Plan]],
) -> tuple[list[Message], dict[str, dict[str, str]]]:
    """In words; and for JSON, each differing package's version on each target."""
    told, data = [], {}
    for names, plan in plans if len(plans) > 1 else ():
        alike = (e.build for e in plan.verdicts if e.fits and e.build.is_gpu == plan.build.is_gpu)
        newest, release = max(build.release for build in alike), plan.build.release
        leaders = [
            name
            for theirs, other in plans
            if other.build.release == release and not _could_have(newest, other)
            for name in theirs
        ]
        if newest > release and leaders:
            told.append(
                Message(
                    "project.follows", names=names, newest=newest, release=release, leaders=leaders
                )
            )
    for package in differences([plan for _, plan in plans]):
        by_version: dict[str, list[str]] = {}
        for names, plan in plans:
            if package in plan.versions:
                by_version.setdefault(str(plan.versions[package]), []).extend(names)
        versions = [
            Message("project.version-on", version=version, names=names)
            for version, names in by_version.items()
        ]
        shown = "paddle" if package == PADDLE else package
        told.append(Message("project.differs", name=shown, versions=versions))
        data[shown] = {name: version for version, names in by_version.items() for name in names}
    return told, data


def _could_have(release: object, plan: Plan) -> bool:
    return any(fit.fits and fit.build.release == release for fit in plan.verdicts)

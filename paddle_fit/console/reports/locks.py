"""``lock``, ``lock --check`` and ``dockerfile``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from paddle_fit.console.report import Report, lines, said
from paddle_fit.console.reports.fleets import agreement
from paddle_fit.console.reports.plans import account, plan_data
from paddle_fit.model.fit import Supply
from paddle_fit.model.message import Message, Words

if TYPE_CHECKING:
    from paddle_fit.commands.check_lock import LockCheck
    from paddle_fit.commands.dockerfile import Image
    from paddle_fit.commands.lock import Locked


def _one_lock(result: Locked) -> Report:
    plan, path = result.resolution.only, result.path
    steps = plan.next_steps
    if plan.supply is Supply.WHEELS:
        steps = [Message("supply.in-the-lock")]  # That link is the cure for the rest too.
    pins = {release.name: str(release.version) for release in plan.releases}
    data = {
        **plan_data(result.resolution),
        "warnings": said([*plan.warnings, *plan.cures.values()]),
        "packages": pins,
        "path": path and str(path),
        "names": list(result.names),
    }
    text = Message("lock.locked", count=len(pins), path=path) if path else result.text
    return Report(text, data, account(plan, steps))


def lock(results: Sequence[Locked]) -> Report:
    """The keys of one lock are those of the first."""
    each = list(map(_one_lock, results))
    told, differences = agreement([(e.names, e.resolution.only) for e in results])
    data = {
        **each[0].data,
        "warnings": [warning for report in each for warning in report.data["warnings"]],
        "locks": [{**report.data, "text": e.text} for report, e in zip(each, results)],
        "differences": differences,
    }
    text = each[0].text if len(each) == 1 else lines(*(report.text for report in each))
    return Report(text, data, [*(remark for report in each for remark in report.remarks), *told])


def check_lock(result: LockCheck) -> Report:
    paths, problems = result
    if len(paths) == 1:
        good = Message("lock.up-to-date", path=paths[0])
        bad = Message("lock.out-of-date", path=paths[0], problems=problems)
    else:
        good = Message("project.all-up-to-date", paths=paths)
        bad = Message("project.out-of-date", problems=problems)
    return Report(
        bad if problems else good,
        {"ok": not problems, "problems": said(problems), "paths": list(map(str, paths))},
        status=int(bool(problems)),
    )


def dockerfile(image: Image) -> Report:
    steps = [] if image.folder else [Message("lock.it-copies", files=image.copied)]
    text: Words = image.text
    if image.is_step:
        steps.append(Message("lock.expected-base", image=image.base.image))
    elif image.folder:
        text = Message("lock.wrote", files=["Dockerfile", *image.copied], folder=image.folder)
    data = {"dockerfile": image.text, "base_image": image.base.image, "files": image.copied}
    return Report(
        text, {**plan_data(image.resolution), **data}, account(image.resolution.only, steps)
    )

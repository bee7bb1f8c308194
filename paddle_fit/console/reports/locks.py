"""``lock``, ``lock --check`` and ``dockerfile``."""

from __future__ import annotations

from typing import TYPE_CHECKING

from paddle_fit.console.report import Report, said
from paddle_fit.console.reports.plans import account, plan_data
from paddle_fit.model.fit import Supply
from paddle_fit.model.message import Message, Words

if TYPE_CHECKING:
    from paddle_fit.commands.check_lock import LockCheck
    from paddle_fit.commands.dockerfile import Image
    from paddle_fit.commands.lock import Locked


def lock(result: Locked) -> Report:
    plan, path = result.resolution.only, result.path
    steps = plan.next_steps
    if plan.supply is Supply.WHEELS:
        steps[0] = Message("supply.in-the-lock")
    pins = {release.name: str(release.version) for release in plan.releases}
    data = {
        **plan_data(result.resolution),
        "warnings": said([*plan.warnings, *plan.cures.values()]),
        "packages": pins,
        "path": path and str(path),
    }
    text = Message("lock.locked", count=len(pins), path=path) if path else result.text
    return Report(text, data, account(plan, steps))


def check_lock(result: LockCheck) -> Report:
    path, problems = result
    text = Message("lock.out-of-date", path=path, problems=problems)
    return Report(
        text if problems else Message("lock.up-to-date", path=path),
        {"ok": not problems, "problems": said(problems)},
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

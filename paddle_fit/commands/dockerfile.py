"""``dockerfile``: an image for the targets' GPUs, on the base that carries the best build."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.events import Reporter
from paddle_fit.files import write_atomically
from paddle_fit.formats import dockerfile as template
from paddle_fit.formats.dockerfile import LINKER_NAME, Base
from paddle_fit.formats.lockfile import LOCK_NAME, pip_flags, requirements_lock
from paddle_fit.locking.contents import command_line, lock_for
from paddle_fit.locking.earlier import keeping_pins
from paddle_fit.locking.outputs import require_not_an_input, was_written_by
from paddle_fit.locking.record import Recipe, given_or_recorded, recorded
from paddle_fit.machine.distributions import assumed_system
from paddle_fit.model.message import Message
from paddle_fit.model.names import InputNames
from paddle_fit.model.options import Options
from paddle_fit.model.plan import Resolution
from paddle_fit.model.request import IndexUse, Request
from paddle_fit.model.target import Group, Python
from paddle_fit.planning.context import context_for
from paddle_fit.planning.planner import plan
from paddle_fit.planning.requests import read_inputs, request_for
from paddle_fit.planning.search import require_gpus
from paddle_fit.planning.sources import Sources
from paddle_fit.resolver.rules import judge, rank
from paddle_fit.stack.torch_builds import TORCH

DOCKERFILE = "Dockerfile"


class Image(NamedTuple):
    resolution: Resolution
    base: Base
    text: str
    copied: list[str]
    """The files that its COPY lines need."""
    folder: Path | None
    is_step: bool


def dockerfile(
    options: Options,
    reporter: Reporter,
    names: InputNames,
    folder: Path | None,
    step: bool = False,
    no_hashes: bool = False,
    upgrade: bool = False,
) -> Image:
    earlier = folder and folder / LOCK_NAME
    names, options = recipe = given_or_recorded(Recipe(names, options), earlier, reporter)
    if options.glibc:
        raise BadInput(Message("lock.glibc-of-image"))
    context = context_for(options, reporter)
    inside = {base: _inside(base, context.group) for base in template.bases(context.group.python)}
    inputs = read_inputs(context, names, list(inside.values()))
    if folder:
        outputs = [folder / name for name in (LOCK_NAME, LINKER_NAME, DOCKERFILE)]
        require_not_an_input(outputs, inputs, options)
        _require_ours(folder, names, step)
    request, sources = request_for(context, inputs)
    require_gpus(context.group, request)
    request = (
        request._replace(index_use=IndexUse.NONE) if options.offline and not folder else request
    )
    resolution, base = _plan_with_base(
        keeping_pins(request, context, earlier, upgrade), sources, inside
    )
    answer, more = resolution.only, ["--no-hashes"] * no_hashes + ["--step"] * step
    command = command_line("dockerfile", names, options, [*more, "-o", str(folder or ".")])
    flags = pip_flags(answer, hashed=not no_hashes)
    text = (
        template.step(answer, base, flags)
        if step
        else template.dockerfile(answer, base, flags, command)
    )
    copied = [LOCK_NAME, *([LINKER_NAME] if template.link_arguments(answer) else [])]
    if local := next(
        (r for r in answer.releases if r.links and r.links[0].url.startswith("file:")), None
    ):
        reporter.warn(Message("lock.local-file-in-image", name=local.name, url=local.links[0].url))
    if folder:
        lock = lock_for(resolution, request, sources, recipe, command, earlier, no_hashes)
        files = {
            LOCK_NAME: requirements_lock(lock),
            LINKER_NAME: template.linker_text(),
            DOCKERFILE: text,
        }
        for name in copied if step else (*copied, DOCKERFILE):
            write_atomically(folder / name, files[name])
    return Image(resolution, base, text, copied, folder, step)


def _require_ours(folder: Path, names: InputNames, step: bool) -> None:
    existing, lock = folder / DOCKERFILE, folder / LOCK_NAME
    if not step and existing.exists() and not was_written_by(existing, "dockerfile"):
        raise BadInput(Message("lock.foreign-dockerfile", path=existing))
    if lock.exists() and not was_written_by(lock, "dockerfile"):
        earlier = recorded(lock)
        if earlier is None or earlier.names.as_words() != names.as_words():
            raise BadInput(Message("lock.foreign-lock", path=lock))


def _inside(base: Base, group: Group) -> Group:
    """The host gives a container its GPUs and driver; the image gives it the rest."""
    inside = []
    for target in group:
        platform = target.platform.in_a_container
        system = assumed_system(platform, base.glibc)._replace(
            wsl=target.platform.is_windows or target.system.wsl
        )
        python = Python.usual(group.python.version.short, platform)
        inside.append(target._replace(platform=platform, system=system, python=python, notes=()))
    return Group(inside)


def _offers(
    request: Request, sources: Sources, inside: dict[Base, Group]
) -> list[tuple[Resolution, Base]]:
    """Each base that carries a build, judged by the matrix alone; the best build first."""
    by_glibc: dict[object, Resolution | NothingFits] = {}
    if request.index_use is not IndexUse.NONE:  # Its torch may not be PyPI's.
        others = tuple(each for each in request.inputs.requirements if each.name != TORCH)
        request = request._replace(inputs=request.inputs._replace(requirements=others))
    for base, group in inside.items():
        try:
            if base.glibc not in by_glibc:
                asked = request._replace(
                    groups=(group,), index_use=IndexUse.NONE, preferred_build=None
                )
                by_glibc[base.glibc] = plan(asked, sources)
        except NothingFits as refusal:
            by_glibc[base.glibc] = refusal
    answers = [(by_glibc[base.glibc], base) for base in inside]
    offers = [(answer, base) for answer, base in answers if isinstance(answer, Resolution)]
    if not offers:
        raise next(each for each in by_glibc.values() if isinstance(each, NothingFits))
    return sorted(offers, key=lambda offer: rank(offer[0].only.paddle), reverse=True)


def _plan_with_base(
    request: Request, sources: Sources, inside: dict[Base, Group]
) -> tuple[Resolution, Base]:
    """The best build on any base, and the first base that carries it."""
    offers = _offers(request, sources, inside)
    resolution, base = next((each for each in offers if each[1].suits(each[0].only)), offers[0])
    if request.index_use is not IndexUse.NONE:
        resolution = plan(request._replace(groups=(inside[base],)), sources)
        # The requirements may have moved the choice to a build with other needs.
        others: Sequence[Base] = [
            b for _, b in offers if judge(resolution.only.build, inside[b]).fits
        ]
        base = next((each for each in (base, *others) if each.suits(resolution.only)), base)
    if not base.suits(resolution.only):
        raise NothingFits(
            Message("lock.no-base-image", build=resolution.only.build),
            [Message("lock.cuda-10-images")],
            [Message("lock.without-system-cuda")],
        )
    return resolution, base

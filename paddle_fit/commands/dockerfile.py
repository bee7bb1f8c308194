"""``dockerfile``: an image for the targets' GPUs, on the base that carries the best build."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit.commands.lock import recipe_of_lock
from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.events import Reporter
from paddle_fit.files import read_text, write_atomically
from paddle_fit.formats import dockerfile as template
from paddle_fit.formats.dockerfile import LINKER_NAME, Base
from paddle_fit.formats.lockfile import LOCK_NAME, pip_flags, requirements_lock
from paddle_fit.locking.checking import as_installed
from paddle_fit.locking.contents import command_line, lock_for
from paddle_fit.locking.earlier import keeping_pins
from paddle_fit.locking.outputs import require_not_an_input, was_written_by
from paddle_fit.locking.project_files import locks_at
from paddle_fit.locking.record import given_or_recorded, recorded
from paddle_fit.locking.remembering import context_of_lock
from paddle_fit.machine.distributions import assumed_system
from paddle_fit.manifests.table import LONE_TARGET
from paddle_fit.model.fit import Supply
from paddle_fit.model.message import Message
from paddle_fit.model.names import InputNames, Recipe
from paddle_fit.model.options import Options
from paddle_fit.model.plan import Plan, Resolution
from paddle_fit.model.request import IndexUse, Request
from paddle_fit.model.target import Group, Library, Python, System
from paddle_fit.model.urls import is_plain_filename
from paddle_fit.planning.context import Context
from paddle_fit.planning.planner import plan
from paddle_fit.planning.project import current_project
from paddle_fit.planning.requests import read_inputs, request_for, with_its_python
from paddle_fit.planning.search import require_gpus
from paddle_fit.planning.sources import Sources
from paddle_fit.resolver.cuda_supply import unmet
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
    lock_file: Path | None = None,
) -> Image:
    given = Recipe(names, options)
    if lock_file:
        if any(names) or upgrade or no_hashes:
            raise BadInput(Message("lock.image-is-exact"))
        return _image_of_lock(given, reporter, lock_file, folder, step)
    earlier, project = folder and folder / LOCK_NAME, current_project(reporter)
    if project and set(project.targets) - {LONE_TARGET} and not options.names_the_gpus:
        raise BadInput(Message("project.choose-an-image", names=list(project.targets)))
    if earlier and (teams := locks_at(earlier)):
        raise BadInput(Message("project.would-replace", paths=[each.path for each in teams]))
    names, options = recipe = recipe_of_lock(given, project, earlier, reporter, strict=True)
    if options.glibc:
        raise BadInput(Message("lock.glibc-of-image"))
    context = with_its_python(context_of_lock(given, recipe, earlier, reporter), names)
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
    more = ["--no-hashes"] * no_hashes + ["--step"] * step
    command = command_line("dockerfile", names, options, [*more, "-o", str(folder or ".")])
    image = _image(resolution, base, command, folder, step, not no_hashes, LOCK_NAME, reporter)
    if folder:
        lock = lock_for(resolution, request, sources, recipe, command, earlier, no_hashes)
        _write(image, folder, {LOCK_NAME: requirements_lock(lock)})
    return image


def _image(
    resolution: Resolution,
    base: Base,
    command: Sequence[str],
    folder: Path | None,
    step: bool,
    hashed: bool,
    lock_name: str,
    reporter: Reporter,
) -> Image:
    answer = resolution.only
    text = template.step(answer, base, pip_flags(answer, hashed), lock_name)
    text = text if step else template.dockerfile(answer, base, text, command)
    copied = [lock_name, *([LINKER_NAME] if template.link_arguments(answer) else [])]
    if local := next(
        (r for r in answer.releases if r.links and r.links[0].url.startswith("file:")), None
    ):
        reporter.warn(Message("lock.local-file-in-image", name=local.name, url=local.links[0].url))
    return Image(resolution, base, text, copied, folder, step)


def _write(image: Image, folder: Path, locks: dict[str, str]) -> None:
    files = {**locks, LINKER_NAME: template.linker_text(), DOCKERFILE: image.text}
    for name in image.copied if image.is_step else (*image.copied, DOCKERFILE):
        if name in files:
            write_atomically(folder / name, files[name])


def _image_of_lock(
    given: Recipe, reporter: Reporter, lock: Path, folder: Path | None, step: bool
) -> Image:
    text = read_text(lock, Message("lockfile.the-lock"))
    if lock.suffix.lower() == ".toml" or not is_plain_filename(lock.name):
        raise BadInput(Message("lock.image-needs-requirements", path=lock))
    names, options = given_or_recorded(given, lock, Reporter(), strict=False)
    context = context_of_lock(given, Recipe(names, options._replace(code=())), lock, reporter)
    if not context.group.platform.is_linux and not was_written_by(lock, "dockerfile"):
        raise BadInput(
            Message("lock.image-of-other-system", path=lock, platform=context.group.platform)
        )
    copy = folder / lock.name if folder else lock
    needs_a_copy = not (copy.exists() and copy.samefile(lock))
    if folder:
        _require_ours(folder, names, step, lock.name if needs_a_copy else None)
    resolution, base = _base_for_lock(lock, context)
    more = ["--lock", str(lock), *["--step"] * step, "-o", str(folder or ".")]
    command = command_line("dockerfile", *given, more)
    image = _image(resolution, base, command, folder, step, "--hash=" in text, lock.name, reporter)
    if folder:
        _write(image, folder, {lock.name: text} if needs_a_copy else {})
    return image


def _base_for_lock(lock: Path, context: Context) -> tuple[Resolution, Base]:
    """A lock from a machine with CUDA of its own has no NVIDIA wheels, and needs such a base."""
    reasons: list[str] = []
    for base in template.bases(context.group.python):
        options = context.options._replace(system_cuda=base.kind == "cuda")
        try:
            inside = context._replace(options=options, group=_inside(base, context.group))
            resolution = as_installed(lock, inside)
        except NothingFits as refusal:
            reasons = reasons or [refusal.message, *refusal.reasons]
        else:
            if _suits(base, resolution.only):
                return resolution, base
    raise NothingFits(
        Message("lock.no-image-for", path=lock), reasons, [Message("lock.lock-for-an-image")]
    )


def _require_ours(
    folder: Path, names: InputNames, step: bool, lock_name: str | None = LOCK_NAME
) -> None:
    existing, lock = folder / DOCKERFILE, folder / (lock_name or "")
    if not step and existing.exists() and not was_written_by(existing, "dockerfile"):
        raise BadInput(Message("lock.foreign-dockerfile", path=existing))
    if lock_name and lock.exists() and not was_written_by(lock, "dockerfile"):
        earlier = recorded(lock)
        if earlier is None or earlier.names.as_words() != names.as_words():
            raise BadInput(Message("lock.foreign-lock", path=lock))


def _suits(base: Base, plan: Plan) -> bool:
    if base.kind != "cuda":
        return plan.supply is not Supply.USER and (
            base.kind == "conda" or plan.supply is not Supply.CONDA
        )
    versions = {"cudart": base.cuda, "cublas": base.cuda, "cudnn": base.cudnn}
    system = System(cuda_libraries={name: Library("", each) for name, each in versions.items()})
    return plan.supply is Supply.USER and not unmet(plan.build, system)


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
    resolution, base = next((each for each in offers if _suits(each[1], each[0].only)), offers[0])
    if request.index_use is not IndexUse.NONE:
        resolution = plan(request._replace(groups=(inside[base],)), sources)
        # The requirements may have moved the choice to a build with other needs.
        others: Sequence[Base] = [
            b for _, b in offers if judge(resolution.only.build, inside[b]).fits
        ]
        base = next((each for each in (base, *others) if _suits(each, resolution.only)), base)
    if not _suits(base, resolution.only):
        raise NothingFits(
            Message("lock.no-base-image", build=resolution.only.build),
            [Message("lock.cuda-10-images")],
            [Message("lock.without-system-cuda")],
        )
    return resolution, base

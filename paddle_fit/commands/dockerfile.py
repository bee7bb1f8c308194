"""``dockerfile``: an image for the targets' GPUs, on the base that carries the best build."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit._util.files import read_text
from paddle_fit._util.user_files import UserFile, after_the_stamp, is_intact_to_the_stamp, save
from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.exporters import dockerfile as template
from paddle_fit.exporters.build_context import (
    build_secrets,
    entry_for,
    environments_in,
    files_with_a_secret,
    in_the_context,
)
from paddle_fit.exporters.dockerfile import LINKER_NAME, Base, ImageLock
from paddle_fit.lockfile.checking import plan_of_lock, require_current, source_options
from paddle_fit.lockfile.contents import LockOutput, command_line, index_options, lock_text
from paddle_fit.lockfile.earlier import (
    is_a_readable_lock,
    keeping_pins,
    lock_file_at,
    require_not_an_input,
)
from paddle_fit.lockfile.reading import command_of, read_record
from paddle_fit.lockfile.record import (
    context_of_lock,
    given_or_recorded,
    recipe_from_json,
    recipe_of_lock,
    remembered_targets,
)
from paddle_fit.lockfile.saved import saved_record
from paddle_fit.lockfile.targets import base_path, locks_at
from paddle_fit.lockfile.writing import LOCK_NAME, pip_flags
from paddle_fit.machine.describe import assumed_system
from paddle_fit.messages import Message
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.events import Reporter
from paddle_fit.model.fit import Supply
from paddle_fit.model.options import InputNames, Options, Recipe, Upgrades
from paddle_fit.model.pip_command import flags as as_flags
from paddle_fit.model.pip_command import pin
from paddle_fit.model.plan import Plan
from paddle_fit.model.problem import Problem
from paddle_fit.model.target import Group, Library, Python, System
from paddle_fit.model.urls import is_plain_filename, local_path
from paddle_fit.planning.context import Context, current_project
from paddle_fit.planning.planner import plan, try_plan
from paddle_fit.planning.problems import apply_project_python, problem_for, read_inputs
from paddle_fit.planning.sources import IndexUse, Sources
from paddle_fit.project.manifest import PYPROJECT
from paddle_fit.project.table import LONE_TARGET, Project
from paddle_fit.resolver.cuda_supply import unmet
from paddle_fit.resolver.rules import judge, rank
from paddle_fit.resolver.solver import missing_gpu_error
from paddle_fit.stack import TORCH

DOCKERFILE = "Dockerfile"
_FOLLOWS = "follows"
"""The key that marks an image's lock as only the folder's own lock, adapted to the image."""


class Image(NamedTuple):
    plan: Plan
    base: Base
    text: str
    copied: list[str]
    """The files that its COPY lines need."""
    folder: Path | None
    is_step: bool
    has_an_entry: bool
    """If so, the build's context is the working directory, and not the image's folder."""


class Settings(NamedTuple):
    folder: Path | None = None
    step: bool = False
    no_hashes: bool = False
    upgrade: bool = False
    lock_file: Path | None = None
    force: bool = False
    entry: Path | None = None
    follows_the_lock: bool = False

    def command(self, recipe: Recipe, more: Sequence[str]) -> list[str]:
        form = ["--step"] if self.step else []
        form += ["--entry", self.entry.as_posix()] if self.entry else []
        return command_line("dockerfile", *recipe, [*more, *form, "-o", str(self.folder or ".")])


class _Outputs(NamedTuple):
    """The files in the image's folder, as they were when the command began."""

    dockerfile: UserFile
    linker: UserFile
    lock: UserFile

    @classmethod
    def in_folder(cls, folder: Path, lock_name: str) -> _Outputs:
        return cls(
            UserFile.read(folder / DOCKERFILE, is_intact_to_the_stamp),
            template.linker_file_in(folder),
            lock_file_at(folder / lock_name),
        )

    def require_no_loss(self, names: InputNames, machines: Group) -> None:
        """Refuse to replace another command's lock, if that was made for something else."""
        path = self.lock.path
        is_anothers = self.lock.is_replaceable and command_of(self.lock.text) != "dockerfile"
        if not (self.lock.text and is_anothers and (earlier := read_record(path))):
            return
        has_other_inputs = recipe_from_json(earlier).names.as_words() != names.as_words()
        has_more = saved_record(path) or _kinds(remembered_targets(path)) - _kinds(machines)
        is_a_copy = is_intact_to_the_stamp(self.dockerfile.text) and not path.parent.samefile(".")
        if has_other_inputs or (has_more and not is_a_copy):
            raise BadInput(Message("lock.foreign-lock", path=path))

    def write(self, image: Image, lock: str, names: InputNames, *, force: bool) -> None:
        texts = {self.lock: lock}
        if LINKER_NAME in image.copied:
            texts[self.linker] = template.linker_text()
        if not image.is_step:
            theirs = after_the_stamp(self.dockerfile.text)
            is_edited = theirs.strip() and theirs != template.USUAL_ENDING
            ours = image.text.removesuffix(template.USUAL_ENDING)
            texts[self.dockerfile] = ours + theirs if is_edited else image.text
            texts.update(_ignore_file(image, self.dockerfile.path.parent, names))
        save(texts, force=force)


def _kinds(machines: Group) -> set[object]:
    return {(target.gpus, target.driver, target.python.abi, target.platform) for target in machines}


def _ignore_file(image: Image, folder: Path, names: InputNames) -> dict[UserFile, str]:
    """Return a new ``.dockerignore``. If the user has one, check that it keeps passwords out."""
    context = Path() if image.has_an_entry else folder
    file = UserFile.read(context / ".dockerignore")
    private = files_with_a_secret(context, names)
    if image.has_an_entry and (code := [name for name in private if name.endswith(".py")]):
        raise BadInput(Message("lock.secret-in-the-code", files=code))
    if file.data is None:
        return {file: template.dockerignore([*environments_in(context), *private])}
    if image.has_an_entry and (copied := set(private).difference(file.text.split())):
        raise BadInput(Message("lock.would-copy-a-secret", files=sorted(copied)))
    return {}


def dockerfile(
    options: Options, reporter: Reporter, names: InputNames, settings: Settings
) -> Image:
    given = Recipe(names, options)
    asks_for_more = any(names) or settings.upgrade or settings.no_hashes
    if settings.step and settings.entry:
        raise BadInput(Message("lock.step-has-no-entry"))
    if settings.lock_file:
        if asks_for_more:
            raise BadInput(Message("lock.image-is-exact"))
        command = settings.command(given, ["--lock", str(settings.lock_file)])
        return _image_of_lock(given, reporter, settings.lock_file, settings, command)
    project = current_project(reporter)
    committed = _committed_lock(project, given, settings.folder, reporter)
    target = project.target_named_in(options) if project else None
    flags = options._replace(target=()) if target else options
    makes_choices = as_flags(flags._replace(python=None)) != as_flags(source_options(flags))
    if committed and not (asks_for_more or makes_choices):
        taken = project.with_defaults(given).options if project else options
        require_current(project, committed, target, taken)
        reporter.notice(Message("lock.image-of", path=committed))
        is_for_linux = all(locked.platform.is_linux for locked in remembered_targets(committed))
        # In an image the project has another path, which only a new lock can name.
        has_our_path = settings.entry and f"{Path.cwd().as_uri()}/" in lock_file_at(committed).text
        if is_for_linux and _can_be_copied(committed) and not has_our_path:
            recipe = Recipe(names, source_options(taken))
            return _image_of_lock(
                recipe, reporter, committed, settings, settings.command(given, [])
            )
        settings = settings._replace(follows_the_lock=not project)
    if project and set(project.targets) - {LONE_TARGET} and not options.names_the_gpus:
        raise BadInput(Message("project.choose-an-image", names=list(project.targets)))
    return _image_with_a_new_lock(given, reporter, project, committed, settings)


def _committed_lock(
    project: Project | None, given: Recipe, folder: Path | None, reporter: Reporter
) -> Path | None:
    """Return the lock that ``paddle-fit lock`` has written here, if it can serve this image."""
    base = base_path(project, None)
    target = project.target_named_in(given.options) if project else None
    if locks := locks_at(base):
        fitting = [lock.path for lock in locks if not target or target in lock.names]
        return fitting[0] if len(fitting) == 1 or (fitting and given.options.gpu) else None
    if command_of(lock_file_at(base).text) != "lock":
        return None
    own = folder / LOCK_NAME if folder and not project else base
    if command_of(lock_file_at(own).text) != "dockerfile" or read_record(own).get(_FOLLOWS):
        return base
    if not any(given.names):
        reporter.warn(Message("lock.image-has-its-own", own=own, path=base))
    return None


def _image_with_a_new_lock(
    given: Recipe,
    reporter: Reporter,
    project: Project | None,
    committed: Path | None,
    settings: Settings,
) -> Image:
    folder = settings.folder
    outputs = _Outputs.in_folder(folder, LOCK_NAME) if folder else None
    if folder and (folder / PYPROJECT).exists() and (teams := locks_at(folder / LOCK_NAME)):
        raise BadInput(Message("project.would-replace", paths=[lock.path for lock in teams]))
    own = outputs.lock.path if outputs and is_a_readable_lock(outputs.lock) else None
    earlier = committed or own
    names, options = recipe = recipe_of_lock(given, project, earlier, reporter, strict=True)
    if options.glibc:
        raise BadInput(Message("lock.glibc-of-image"))
    context = apply_project_python(context_of_lock(given, recipe, earlier, reporter), names)
    inside = {
        base: _in_the_image(base, context.group) for base in template.bases(context.group.python)
    }
    in_the_image = context._replace(group=next(iter(inside.values()), context.group))
    inputs = read_inputs(context, names, list(inside.values()))
    if outputs:
        require_not_an_input([file.path for file in outputs], inputs, options)
    if outputs and not settings.force:
        outputs.require_no_loss(names, in_the_image.group)

    problem, sources = problem_for(context, inputs)
    if error := missing_gpu_error(problem):
        raise error
    if options.offline and not folder:
        sources = sources.without_index()
    problem, sources = keeping_pins(
        problem, sources, in_the_image, earlier, Upgrades(settings.upgrade)
    )
    answer, base = _plan_with_base(problem, sources, inside)

    hashed = not settings.no_hashes
    repeated = given if settings.follows_the_lock else recipe
    command = settings.command(repeated, [] if hashed else ["--no-hashes"])
    places = [place for _, place in index_options(answer, options, sources)]
    secrets = build_secrets([*places, *map(pin, answer.releases)], sources.http)
    copied = ImageLock(LOCK_NAME, pip_flags(answer, hashed=hashed), secrets)
    image = _image((answer, base), command, copied, settings, reporter)
    if outputs:
        root = Path.cwd() if settings.entry else None
        mark = {_FOLLOWS: True} if settings.follows_the_lock else {}
        output = LockOutput(outputs.lock.path, command, hashed, root, mark)
        text = lock_text(answer, problem, sources, recipe, output)
        outputs.write(image, text, names, force=settings.force)
    return image


def _image(
    planned: tuple[Plan, Base],
    command: Sequence[str],
    lock: ImageLock,
    settings: Settings,
    reporter: Reporter,
) -> Image:
    answer, base = planned
    lock = lock._replace(local=[*_local_paths(answer, reporter, has_an_entry=bool(settings.entry))])
    if template.NETRC in lock.secrets:
        reporter.notice(Message("lock.image-needs-netrc"))
    entry = entry_for(settings.entry, answer, reporter) if settings.entry else None
    if entry and (folder := in_the_context(settings.folder or Path())) != ".":
        lock = lock._replace(folder=f"{folder}/")
    if settings.step:
        text = template.step(answer, base, lock)
    else:
        text = template.dockerfile(answer, base, lock, command, entry)
    copied = [lock.name, *([LINKER_NAME] if template.link_arguments(answer) else [])]
    return Image(answer, base, text, copied, settings.folder, settings.step, bool(entry))


def _local_paths(plan: Plan, reporter: Reporter, *, has_an_entry: bool) -> Iterator[str]:
    """Yield the project's wheels and folders that the lock installs. Any other must be mounted."""
    urls = {release.name: release.links[0].url for release in plan.releases if release.links}
    paths = {name: local_path(url) for name, url in urls.items() if url.startswith("file:")}
    unseen = [
        name for name in paths if not (has_an_entry and paths[name].is_relative_to(Path.cwd()))
    ]
    if unseen:
        reporter.warn(Message("lock.local-file-in-image", name=unseen[0], url=urls[unseen[0]]))
    yield from (in_the_context(path) for name, path in paths.items() if name not in unseen)


def _can_be_copied(lock: Path) -> bool:
    return lock.suffix.lower() != ".toml" and is_plain_filename(lock.name)


def _image_of_lock(
    given: Recipe, reporter: Reporter, lock: Path, settings: Settings, command: Sequence[str]
) -> Image:
    text = read_text(lock, Message("lockfile.the-lock"))
    if not _can_be_copied(lock):
        raise BadInput(Message("lock.image-needs-requirements", path=lock))
    outputs = _Outputs.in_folder(settings.folder, lock.name) if settings.folder else None
    names, options = given_or_recorded(given, lock, Reporter(), strict=False)
    context = context_of_lock(given, Recipe(names, options._replace(code=())), lock, reporter)
    if not context.group.platform.is_linux and command_of(text) != "dockerfile":
        raise BadInput(
            Message("lock.image-of-other-system", path=lock, platform=context.group.platform)
        )
    if outputs and not (settings.force or outputs.lock.holds(text)):
        inputs = recipe_from_json(read_record(lock) or {"flags": {}}).names
        outputs.require_no_loss(inputs, context.group)
    answer, base = _base_for_lock(lock, context)
    flags = pip_flags(answer, hashed="--hash=" in text)
    copied = ImageLock(lock.name, flags, build_secrets(text.splitlines(), context.http))
    image = _image((answer, base), command, copied, settings, reporter)
    if outputs:
        outputs.write(image, text, names, force=settings.force)
    return image


def _base_for_lock(lock: Path, context: Context) -> tuple[Plan, Base]:
    """Find a base image for a lock. One without NVIDIA's wheels needs a base that has CUDA."""
    reasons: list[str] = []
    for base in template.bases(context.group.python):
        options = context.options._replace(system_cuda=base.kind == "cuda")
        try:
            inside = context._replace(options=options, group=_in_the_image(base, context.group))
            answer = plan_of_lock(lock, inside)
        except NothingFits as refusal:
            reasons = reasons or [refusal.message, *refusal.reasons]
        else:
            if _suits(base, answer):
                return answer, base
    raise NothingFits(
        Message("lock.no-image-for", path=lock), reasons, [Message("lock.lock-for-an-image")]
    )


def _suits(base: Base, plan: Plan) -> bool:
    if base.kind != "cuda":
        return plan.supply is not Supply.USER and (base.kind == "conda" or not plan.conda_packages)
    versions = {"cudart": base.cuda, "cublas": base.cuda, "cudnn": base.cudnn}
    system = System(
        cuda_libraries={name: Library("", version) for name, version in versions.items()}
    )
    return plan.supply is Supply.USER and not unmet(plan.build, system)


def _in_the_image(base: Base, group: Group) -> Group:
    """Return the targets as a container sees them: the host's GPUs, and the image's system."""
    inside = []
    for target in group:
        platform = target.platform.in_a_container
        system = assumed_system(platform, base.glibc)._replace(
            wsl=target.platform.is_windows or target.system.wsl
        )
        python = Python.usual(group.python.version.short, platform)
        inside.append(target._replace(platform=platform, system=system, python=python, notes=()))
    return Group(inside)


def _estimates(
    problem: Problem, sources: Sources, inside: dict[Base, Group]
) -> list[tuple[Plan, Base]]:
    """Plan for each base by the matrix alone. Return those that carry a build, the best first."""
    if sources.index_use is not IndexUse.NONE:  # Its torch may not be PyPI's.
        others = (line for line in problem.requirements if line.name != TORCH)
        problem = problem._replace(requirements=tuple(others))
    unlocked = (pin for pin in problem.preferences if pin.name not in PROJECTS)
    problem = problem._replace(preferences=tuple(unlocked))
    sources = sources.without_index()
    by_glibc: dict[object, Plan | None] = {}
    for base, group in inside.items():
        if base.glibc not in by_glibc:
            by_glibc[base.glibc] = try_plan(problem._replace(target=group), sources)
    if found := [(answer, base) for base in inside if (answer := by_glibc[base.glibc])]:
        return sorted(found, key=lambda estimate: rank(estimate[0].paddle), reverse=True)
    base, group = next(iter(inside.items()))
    return [(plan(problem._replace(target=group), sources), base)]  # This raises, and says why.


def _plan_with_base(
    problem: Problem, sources: Sources, inside: dict[Base, Group]
) -> tuple[Plan, Base]:
    """Return the plan with the best build on any base, and the first base that carries it."""
    estimates = _estimates(problem, sources, inside)
    answer, base = next(((p, base) for p, base in estimates if _suits(base, p)), estimates[0])
    if sources.index_use is not IndexUse.NONE:
        answer = plan(problem._replace(target=inside[base]), sources)
        # The requirements may have moved the choice to a build with other needs.
        others = [other for _, other in estimates if judge(answer.build, inside[other]).fits]
        base = next((other for other in (base, *others) if _suits(other, answer)), base)
    if not _suits(base, answer):
        raise NothingFits(
            Message("lock.no-base-image", build=answer.build),
            [Message("lock.cuda-10-images")],
            [Message("lock.without-system-cuda")],
        )
    return answer, base

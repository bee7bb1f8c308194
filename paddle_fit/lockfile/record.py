"""How a lock was made and for which targets, so that no command needs that repeated."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paddle_fit.errors import BadInput
from paddle_fit.lockfile.reading import damage_in, read_record
from paddle_fit.machine.describe import assumed_system, describe
from paddle_fit.machine.profile import target_from_json, target_to_json
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import split_userinfo, without_credentials
from paddle_fit.messages.text import one_line
from paddle_fit.model.events import Reporter
from paddle_fit.model.fit import Supply
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.options import InputNames, Options, Recipe
from paddle_fit.model.pip_command import flags_added
from paddle_fit.model.plan import Plan
from paddle_fit.model.problem import DEFAULT_SOURCES
from paddle_fit.model.target import Group
from paddle_fit.model.urls import local_path
from paddle_fit.planning.channels import index_lines
from paddle_fit.planning.context import Context, context_for, report_project_defaults
from paddle_fit.resolver.undeclared import system_needs

if TYPE_CHECKING:
    from paddle_fit.project.table import Project


def targets_as_json(plan: Plan) -> list[dict[str, Any]]:
    """Return the targets as profiles, without paths and the libraries that no build asks for."""
    needed = {name for fit in plan.verdicts for name in system_needs(fit.build).libraries}
    rows = []
    for target in plan.group:
        system = target.system
        asked_for = needed | assumed_system(target.platform, system.glibc).sonames
        system = system._replace(
            sonames=frozenset(so for so in system.sonames if so in asked_for or "libpython" in so),
            cuda_libraries={
                name: lib._replace(path="") for name, lib in system.cuda_libraries.items()
            },
            container=False,
        )
        row = target_to_json(target._replace(system=system, notes=(), gpu_problem=""))
        rows.append({"name": target.label, **_without_nulls(row)})
    return rows


def _without_nulls(value: Any) -> Any:
    """Make the value fit for tomli_w, which takes neither None nor a subclass of ``str``."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return str(value) if isinstance(value, str) else value


def remembered_targets(lock: Path | None) -> Group:
    """Return the targets that a lock was made for. A lock of release 0.1 has none."""
    if not (lock and lock.is_file()):
        return Group()
    rows = read_record(lock).get("targets", ())
    with damage_in(lock):
        return Group(target_from_json(row, one_line(row["name"])) for row in rows)


def context_of_lock(
    given: Recipe, recipe: Recipe, lock: Path | None, reporter: Reporter
) -> Context:
    """Return the context for a lock's own targets, unless the command line means others.

    With its inputs named, a lock is made anew: for this machine, if this one has a GPU.
    """
    options = given.options
    targets = remembered_targets(lock)
    has_its_profiles = recipe.options.target and all(map(os.path.isfile, recipe.options.target))
    if not targets or options.names_the_gpus or options.platform or has_its_profiles:
        return context_for(recipe.options, reporter)
    if given.names.arguments or given.names.files:
        here = context_for(recipe.options, reporter)
        if here.group.gpus or options.allow_cpu or not targets.gpus:
            return here
    if not recipe.options.names_the_gpus:
        reporter.notice(Message("lock.remembered-targets", path=lock))
    version = recipe.options.python_version
    given_here = options._replace(python=None, python_version=version) if version else options
    machines = describe(given_here, saved=targets)
    allow_cpu = recipe.options.allow_cpu or not targets.gpus
    taken = recipe.options._replace(python=options.python, allow_cpu=allow_cpu)
    return context_for(taken, reporter, machines)


_GPUS = ("gpu", "driver", "target")
_SYSTEM = ("python_version", "platform", "glibc")
_PATH_ARGUMENT = r"(-e +)?(\.[^\s;\[]*|[^\s;\[@:]+[/\\][^\s;\[]*|[^\s;\[@:]+\.(?:whl|zip|gz))(.*)"


def recipe_as_json(recipe: Recipe) -> dict[str, Any]:
    def clean(value: Any) -> Any:
        if isinstance(value, (str, bool)):
            return value is True or without_credentials(str(value))
        return list(map(without_credentials, value))

    given = recipe.options._replace(offline=False, conda_channel=None)._asdict()
    names = recipe.names._asdict().items()
    record = {key: clean(value) for key, value in names if value or key not in ("extras", "groups")}
    return {**record, "flags": {key: clean(value) for key, value in given.items() if value}}


def recipe_from_json(record: Mapping[str, Any]) -> Recipe:
    names = InputNames(*([*map(str, record.get(key, ()))] for key in InputNames._fields))
    known = {key: value for key, value in record["flags"].items() if key in Options._fields}
    return Recipe(names, Options(**known))


def places_of(inputs: Inputs) -> list[str]:
    """Return where the inputs say that packages come from, without this checkout's paths."""

    def portable(url: str) -> str:
        if url.startswith("file:"):
            return local_path(url).name
        return split_userinfo(without_credentials(url))[0].rstrip("/")

    pinned, first, last = inputs.routes
    named = (*inputs.requirements, *inputs.constraints, *inputs.overrides)
    return [
        *(f"{option} {portable(url)}".rstrip() for option, url in index_lines(inputs.options)),
        *(portable(index.url) for index in (*first, *last)),
        *sorted({f"{name} @ {portable(index.url)}" for name, index in pinned}),
        *sorted(
            {f"{line.name} @ {portable(url)}" for line in named if (url := line.requirement.url)}
        ),
    ]


def record_of(recipe: Recipe, plan: Plan, inputs: Inputs, lock: Path | None) -> dict[str, Any]:
    record = recipe_as_json(recipe)
    if any(line.origin != "--override" for line in inputs.overrides):
        record["overrides"] = [
            without_credentials(str(line.requirement)) for line in inputs.overrides
        ]
    if places := places_of(inputs):
        record["places"] = places
    if lock and _with_paths_changed(recipe, lambda _: "") != _with_paths_changed(recipe, str):
        try:
            folder = Path(os.path.relpath(Path.cwd(), lock.absolute().parent)).as_posix()
        except ValueError:  # Another drive.
            folder = Path.cwd().as_posix()
        record.update({} if folder == "." else {"folder": folder})
    if plan.supply is Supply.CPU:
        record["on_cpu"] = True
    fits = all(fit.fits for fit in plan.frameworks.values())
    return {**record, "stack": "fits" if fits else "has misfits", "targets": targets_as_json(plan)}


def _with_paths_changed(recipe: Recipe, move: Callable[[str], str]) -> Recipe:
    """Return the recipe with ``move`` applied to every relative path."""

    def path(name: str) -> str:
        return name if os.path.isabs(name) or re.match(r"\w{2,}:|~|\$\{", name) else move(name)

    def argument(text: str) -> str:
        found = re.fullmatch(_PATH_ARGUMENT, text)
        if not found or (moved := path(found[2])) == found[2]:
            return text
        return (found[1] or "") + (moved if moved.startswith(".") else f"./{moved}") + found[3]

    names, options = recipe
    return Recipe(
        names._replace(
            arguments=[*map(argument, names.arguments)],
            files=[*map(path, names.files)],
            constraints=[*map(path, names.constraints)],
        ),
        options._replace(
            target=[*map(path, options.target)],
            code=[*map(path, options.code)],
            source=[
                name if name.lower() in DEFAULT_SOURCES else path(name) for name in options.source
            ],
            python=options.python
            and (path if re.search(r"^\.|[/\\]", options.python) else str)(options.python),
            matrix=options.matrix and (path if "." in options.matrix else str)(options.matrix),
            index_url=options.index_url and path(options.index_url),
            torch_index=options.torch_index and path(options.torch_index),
        ),
    )


def with_absolute_paths(options: Options) -> Options:
    return _with_paths_changed(Recipe(InputNames(), options), os.path.abspath).options


def _recipe_in(record: Mapping[str, Any], lock: Path) -> Recipe:
    def from_here(name: str) -> str:
        there = os.path.normpath(os.path.join(lock.parent, record["folder"] or ".", name))
        if os.path.abspath(there) == os.path.abspath(name):
            return name
        if record["folder"] is not None or not os.path.exists(name):
            return there
        if os.path.exists(there):  # The lock does not say where it was made.
            raise BadInput(Message("lock.which-input", path=lock, here=name, there=there))
        return name

    return _with_paths_changed(recipe_from_json(record), from_here)


def recorded(lock: Path) -> Recipe | None:
    """Return what a lock was made from, or None for a file that paddle-fit did not write."""
    record = read_record(lock)
    return _recipe_in(record, lock) if record else None


def _with_recorded_flags(given: Options, earlier: Options) -> Options:
    # A driver and --allow-cpu belong to their GPU, and a profile has its own system.
    replaced = (*(_GPUS if given.names_the_gpus else ()), *(_SYSTEM if given.target else ()))
    replaced += ("allow_cpu",) if given.gpu else ()
    filled = {
        key: value
        for key, value in earlier._asdict().items()
        if value and not getattr(given, key) and key not in replaced
    }
    return given._replace(**filled)


def given_or_recorded(
    given: Recipe, lock: Path | None, reporter: Reporter, *, strict: bool
) -> Recipe:
    """Take the inputs and flags from the lock, if none are named.

    With ``strict``, a file that does not record them is an error.
    """
    names, options = given
    if names.arguments or names.files or not (lock and lock.is_file() and lock.stat().st_size):
        return given
    earlier = recorded(lock)
    if earlier is None:
        if strict:
            raise BadInput(Message("lock.no-record", path=lock))
        return given
    names = InputNames(*(mine or theirs for mine, theirs in zip(names, earlier.names)))
    for name in (*names.files, *names.constraints):
        if name.startswith(("/dev/", "/proc/")) and name not in given.names.constraints:
            raise BadInput(Message("lock.from-a-stream", path=lock, name=name))
    # A lock of Paddle alone, with the GPUs named, is a whole command.
    if any(names) or not options.names_the_gpus:
        options = _with_recorded_flags(options, earlier.options)
    if words := flags_added(given, Recipe(names, options)):
        reporter.notice(Message("lock.recorded-inputs", path=lock, words=words))
    return Recipe(names, options)


def recipe_of_lock(
    given: Recipe, project: Project | None, lock: Path | None, reporter: Reporter, *, strict: bool
) -> Recipe:
    """Join the command line, the project's table and what the lock records, in that order."""
    if not project:
        return given_or_recorded(given, lock, reporter, strict=strict)
    recipe = report_project_defaults(given, project.with_defaults(given), reporter)
    if given.names.arguments or given.names.files:
        return recipe
    if not recipe.names.files:
        return given_or_recorded(recipe, lock, Reporter(), strict=strict)
    flags = Recipe(InputNames(), recipe.options)
    return given_or_recorded(flags, lock, Reporter(), strict=False)._replace(names=recipe.names)


def options_for_pins(options: Options, lock: Path, *, reads_inputs: bool = False) -> Options:
    """Return the options with which a lock's pins resolve as they did when it was made.

    Its overrides hold, and its torch has an address already. With ``reads_inputs``, the
    overrides in the project's files are left to be read from there.
    """
    record = read_record(lock)
    by_flag = record.get("flags", {}).get("override", ())
    overrides = options.override or by_flag
    if "overrides" in record and not reads_inputs:
        overrides = [*record["overrides"], *(new for new in options.override if new not in by_flag)]
    targets = remembered_targets(lock)
    return options._replace(
        override=overrides,
        allow_cpu=options.allow_cpu or bool(targets and not targets.gpus),
        as_of=options.as_of or record.get("flags", {}).get("as_of"),
        torch_backend=None,
        torch_index=None,
    )

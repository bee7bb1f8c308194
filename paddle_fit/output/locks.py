"""The results of ``lock``, ``lock --check``, ``dockerfile`` and ``export``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from paddle_fit.messages import Message, Words
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE
from paddle_fit.model.fit import Supply
from paddle_fit.model.plan import Edge, Plan, differences
from paddle_fit.model.platform import join
from paddle_fit.model.target import Group
from paddle_fit.output.plans import describe_plan, plan_data
from paddle_fit.output.report import Report, as_sentences, lines

if TYPE_CHECKING:
    from paddle_fit.commands.dockerfile import Image
    from paddle_fit.commands.export import Export
    from paddle_fit.commands.lock import LockResult
    from paddle_fit.commands.why import Explanation
    from paddle_fit.lockfile.checking import LockCheck
    from paddle_fit.lockfile.earlier import PinChange

T = TypeVar("T")
NamedPlans = Sequence[tuple[Sequence[str], Plan]]
"""Each plan, after the names of the targets that it is for."""


def _held_back(plans: NamedPlans) -> Iterator[Message]:
    """Name each target that could have a newer Paddle, and the targets that it follows."""
    for names, plan in plans:
        fitting = [fit.build for fit in plan.verdicts if fit.fits]
        newest = max(build.release for build in fitting if build.is_gpu == plan.build.is_gpu)
        release = plan.build.release
        leaders = [
            name
            for theirs, other in plans
            if other.build.release == release and not _could_have(newest, other)
            for name in theirs
        ]
        if newest > release and leaders:
            yield Message(
                "project.follows", names=names, newest=newest, release=release, leaders=leaders
            )


def _agreement(plans: NamedPlans) -> tuple[list[Message], dict[str, dict[str, str]]]:
    """Return how the targets differ: in words, and as each package's version on each target."""
    remarks = list(_held_back(plans)) if len(plans) > 1 else []
    data = {}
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
        remarks.append(Message("project.differs", name=shown, versions=versions))
        data[shown] = {name: version for version, names in by_version.items() for name in names}
    return remarks, data


def _could_have(release: object, plan: Plan) -> bool:
    return any(fit.fits and fit.build.release == release for fit in plan.verdicts)


def _shared(
    results: Sequence[LockResult], items_of: Callable[[LockResult], Iterable[T]]
) -> dict[T, list[str]]:
    """Return each item once, with the targets that have it unless all do."""
    found: dict[T, list[str]] = {}
    for locked in results:
        for item in dict.fromkeys(items_of(locked)):
            found.setdefault(item, []).extend(locked.names)
    everyone = [name for locked in results for name in locked.names]
    return {item: [] if names == everyone else names for item, names in found.items()}


def _for_targets(line: Words, names: Sequence[str]) -> Words:
    return Message("lock.for-targets", line=line, names=names) if names else line


def _change_data(change: PinChange) -> dict[str, object]:
    return {"name": change.name, "from": change.before, "to": change.after}


def _change_line(name: str, before: str | None, after: str | None) -> str:
    if before and after:
        return f"~ {name} {before} -> {after}"
    return f"+ {name} {after}" if after else f"- {name} {before}"


def _lock_data(locked: LockResult) -> dict[str, Any]:
    plan = locked.plan
    return {
        **plan_data(plan),
        "warnings": as_sentences([*plan.warnings, *plan.cures.values()]),
        "packages": {release.name: str(release.version) for release in plan.releases},
        "path": locked.path and str(locked.path),
        "names": list(locked.names),
        "changes": list(map(_change_data, locked.changes)),
    }


def _has_a_new_paddle(locked: LockResult) -> bool:
    return any(change.name in PROJECTS for change in locked.changes)


def _steps_and_warnings(locked: LockResult) -> list[str]:
    plan = locked.plan
    steps = []
    if _has_a_new_paddle(locked):
        # Linking the lock's wheels is the cure for the rest too.
        steps = [Message("supply.in-the-lock")] if plan.supply is Supply.WHEELS else plan.next_steps
    if plan.needs_no_deps:
        steps.append(Message("lock.needs-no-deps"))
    remarks = [Message("report.next", step=step) for step in steps]
    for warning in plan.warnings:
        if plan.group.gpus or _has_a_new_paddle(locked) or warning != Message("caution.cpu-build"):
            remarks.append(Message("report.warning", warning=warning))
    return as_sentences(remarks)


def _remarks(results: Sequence[LockResult]) -> Iterator[Words]:
    """Say each thing once, and how Paddle was chosen only if that is news."""
    alike: dict[object, list[Plan]] = {}
    for plan in (locked.plan for locked in results if _has_a_new_paddle(locked)):
        builds = tuple(str(fit.build) for fit in plan.frameworks.values())
        alike.setdefault((builds, plan.build.coverage, plan.passed_over), []).append(plan)
    for plans in alike.values():
        group = Group(target for plan in plans for target in plan.group)
        yield from describe_plan(plans[0]._replace(group=group, warnings=()), ())
    for line, names in _shared(results, _steps_and_warnings).items():
        yield _for_targets(line, names)


def lock(results: Sequence[LockResult], *, dry_run: bool = False) -> Report:
    """Report the locks. The JSON lists all under ``locks``, and repeats the first at the top."""
    entries = list(map(_lock_data, results))
    comparison, differences = _agreement([(locked.names, locked.plan) for locked in results])
    changes = _shared(results, lambda locked: locked.changes)
    data = {
        **entries[0],
        "warnings": [warning for entry in entries for warning in entry["warnings"]],
        "locks": [{**entry, "text": locked.text} for entry, locked in zip(entries, results)],
        "differences": differences,
        "changes": [
            {**_change_data(change), "targets": names} for change, names in changes.items()
        ],
    }
    moved = {"paddle" if change.name in PROJECTS else change.name for change in changes}
    news = (remark for remark in comparison if remark.fields.get("name", "paddle") in moved)
    remarks = [*_remarks(results), *news]
    if results[0].path is None:
        return Report(lines(*(locked.text for locked in results)), data, remarks)
    listed = () if all(locked.is_new for locked in results) and not dry_run else changes
    if dry_run:
        ends = [Message("lock.not-written" if changes else "lock.no-change")]
    else:
        ends = [
            Message("lock.locked", count=len(locked.plan.packages), path=locked.path)
            for locked in results
        ]
    by_name = sorted(listed, key=lambda change: change.name)
    changed = (_for_targets(_change_line(*change), changes[change]) for change in by_name)
    return Report(lines(*changed, *ends), data, remarks)


def _step_of_chain(edge: Edge) -> Message:
    line, parent = edge
    if parent is None:
        return Message("clash.asked", requirement=line.text, origin=line.origin)
    if line.why:
        return Message("clash.undeclared", who=parent, requirement=line.text, why=line.why)
    return Message("clash.needs", who=parent, requirement=line.text)


def _why_data(answer: Explanation) -> dict[str, Any]:
    return {
        "name": answer.name,
        "version": str(answer.version),
        "chain": as_sentences([*map(_step_of_chain, answer.chain)]),
        "needed_by": list(answer.needed_by),
        "upgrade": answer.upgrade and str(answer.upgrade),
        "held_by": as_sentences(answer.hold),
    }


def _why_text(answer: Explanation) -> str:
    steps = [*map(_step_of_chain, answer.chain)] or [Message("why.always")]
    upgrade = answer.upgrade and Message("why.upgrade", name=answer.name, version=answer.upgrade)
    return lines(
        Message("why.chain", name=answer.name, version=answer.version, steps=steps),
        answer.needed_by[1:] and Message("why.needed-by", names=answer.needed_by),
        upgrade,
        *(answer.hold or [Message("why.newest", version=answer.upgrade or answer.version)]),
    )


def why(answers: Sequence[Explanation]) -> Report:
    """Report each answer once, with the targets that share it."""
    texts: dict[str, list[str]] = {}
    for answer in answers:
        texts.setdefault(_why_text(answer), []).extend(answer.targets)
    blocks = (
        lines(names and Message("why.on", names=names), text) for text, names in texts.items()
    )
    entries = [{**_why_data(answer), "targets": list(answer.targets)} for answer in answers]
    return Report("\n\n".join(blocks), {**entries[0], "answers": entries})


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
        {"ok": not problems, "problems": as_sentences(problems), "paths": list(map(str, paths))},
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
    return Report(text, {**plan_data(image.plan), **data}, describe_plan(image.plan, steps))


_LINK = {
    "uv": "paddle-fit link --python .venv",
    "poetry": "poetry run paddle-fit link",
    "conda": "paddle-fit link",
}
_SYNC = {
    "uv": ("uv sync", "--extra", "--group"),
    "poetry": ("poetry install", "--extras", "--with"),
}
"""Each tool's command, and its flags for an extra and for a group."""


def _syncs(result: Export) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the commands, each with the targets that it is for if it is not for all."""
    if result.tool == "conda":
        for file in result.files:
            yield ["conda", "env", "create", "-f", str(file.path)], list(file.names)
        return
    command, extra_flag, group_flag = _SYNC[result.tool]
    by_command: dict[tuple[str, ...], list[str]] = {}
    for fleet, *_ in result.answer.parts:
        for name in fleet.names or [""]:
            extras = [*fleet.recipe.names.extras, *filter(None, [result.answer.extra_of.get(name)])]
            words = command.split()
            words += [word for extra in dict.fromkeys(extras) for word in (extra_flag, extra)]
            words += [word for group in fleet.recipe.names.groups for word in (group_flag, group)]
            by_command.setdefault(tuple(words), []).append(name)
    if result.tool == "poetry":
        yield ["poetry", "lock"], []
    for sync, names in by_command.items():
        yield list(sync), names if len(by_command) > 1 else []


def _steps(result: Export) -> list[Message]:
    def step(command: str, names: list[str]) -> Message:
        if names:
            return Message("export.run-on", command=command, names=names)
        return Message("export.run", command=command)

    parts = result.answer.parts
    steps = [step(join(words), names) for words, names in _syncs(result)]
    brings_conda = [
        part for part in parts if result.tool == "conda" and part.plan.supply is Supply.CONDA
    ]
    linking = [part for part in parts if part.plan.link_arguments and part not in brings_conda]
    if linking:
        names = [name for part in linking for name in part.fleet.names]
        link = step(_LINK[result.tool], names if len(linking) < len(parts) else [])
        steps.append(Message("export.link", step=link))
    for part in brings_conda:
        folder = f"$CONDA_PREFIX/{part.plan.group.platform.conda_library_folder}"
        steps.append(step(f"paddle-fit link --from {folder}", part.fleet.names))
    for part in parts:
        if part not in brings_conda:
            steps += part.plan.users_steps
    return steps


def export(result: Export) -> Report:
    parts = result.answer.parts
    files = result.files
    steps = _steps(result)
    comparison, differences = _agreement([(part.fleet.names, part.plan) for part in parts])
    plans = [{**plan_data(part.plan), "names": part.fleet.names} for part in parts]
    data = {
        "format": result.tool,
        "files": [
            {"path": str(file.path), "text": file.text, "changed": file.is_changed}
            for file in files
        ],
        "written": result.is_written,
        "plans": plans,
        "extras": result.answer.extras,
        "differences": differences,
        "next_steps": as_sentences(steps),
        "warnings": [warning for plan in plans for warning in plan["warnings"]],
    }
    remarks = [*(remark for part in parts for remark in describe_plan(part.plan, ())), *comparison]
    if not result.is_written:
        steps = [Message("export.write-it", paths=[file.path for file in files]), *steps]
    states = (
        Message("export.wrote" if file.is_changed else "export.unchanged", path=file.path)
        for file in files
    )
    texts = (f"# {file.path}\n{file.text}" if len(files) > 1 else file.text for file in files)
    remarks += [Message("report.next", step=step) for step in steps]
    return Report(lines(*(states if result.is_written else texts)), data, remarks)

"""``export``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from paddle_fit.console.report import Report, lines, said
from paddle_fit.console.reports.fleets import agreement
from paddle_fit.console.reports.plans import account, plan_data
from paddle_fit.model.fit import Supply
from paddle_fit.model.message import Message
from paddle_fit.model.shell import join

if TYPE_CHECKING:
    from paddle_fit.commands.export import Export

_LINK = {
    "uv": "paddle-fit link --python .venv",
    "poetry": "poetry run paddle-fit link",
    "conda": "paddle-fit link",
}


def _syncs(result: Export) -> Iterator[tuple[list[str], list[str]]]:
    """The commands, each with the targets that it is for if not for all."""
    if result.tool == "conda":
        for file in result.files:
            yield ["conda", "env", "create", "-f", str(file.path)], list(file.names)
        return
    command, flag = (
        (["uv", "sync"], "--extra") if result.tool == "uv" else (["poetry", "install"], "--extras")
    )
    by_command: dict[tuple[str, ...], list[str]] = {}
    for site, *_ in result.answer.parts:
        for name in site.names or [""]:
            extras = [*site.recipe.names.extras, *filter(None, [result.answer.extra_of.get(name)])]
            words = [word for extra in dict.fromkeys(extras) for word in (flag, extra)]
            group_flag = "--group" if result.tool == "uv" else "--with"
            words += [word for group in site.recipe.names.groups for word in (group_flag, group)]
            by_command.setdefault((*command, *words), []).append(name)
    if result.tool == "poetry":
        yield ["poetry", "lock"], []
    yield from ((list(k), names if len(by_command) > 1 else []) for k, names in by_command.items())


def _steps(result: Export) -> list[Message]:
    def step(command: str, names: list[str]) -> Message:
        if names:
            return Message("export.run-on", command=command, names=names)
        return Message("export.run", command=command)

    parts = result.answer.parts
    steps = [step(join(words), names) for words, names in _syncs(result)]
    brings_conda = [e for e in parts if result.tool == "conda" and e.plan.supply is Supply.CONDA]
    linking = [each for each in parts if each.plan.link_arguments and each not in brings_conda]
    names = (
        [name for each in linking for name in each.site.names] if len(linking) < len(parts) else []
    )
    if linking:
        steps.append(Message("export.link", step=step(_LINK[result.tool], names)))
    for part in brings_conda:
        folder = f"$CONDA_PREFIX/{part.plan.group.platform.conda_library_folder}"
        steps.append(step(f"paddle-fit link --from {folder}", part.site.names))
    return steps + [
        each for part in parts if part not in brings_conda for each in part.plan.users_steps
    ]


def export(result: Export) -> Report:
    parts, files, steps = result.answer.parts, result.files, _steps(result)
    told, differences = agreement([(part.site.names, part.plan) for part in parts])
    each = [{**plan_data(part.resolution), "names": part.site.names} for part in parts]
    data = {
        "format": result.tool,
        "files": [{"path": str(e.path), "text": e.text, "changed": e.is_changed} for e in files],
        "written": result.is_written,
        "plans": each,
        "extras": result.answer.extras,
        "differences": differences,
        "next_steps": said(steps),
        "warnings": [warning for plan in each for warning in plan["warnings"]],
    }
    remarks = [*(remark for part in parts for remark in account(part.plan, ())), *told]
    if not result.is_written:
        steps = [Message("export.write-it", paths=[file.path for file in files]), *steps]
    states = (
        Message("export.wrote" if file.is_changed else "export.unchanged", path=file.path)
        for file in files
    )
    texts = (f"# {file.path}\n{file.text}" if files[1:] else file.text for file in files)
    remarks += [Message("report.next", step=step) for step in steps]
    return Report(lines(*(states if result.is_written else texts)), data, remarks)

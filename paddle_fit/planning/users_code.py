"""``--code``: the program's needs as part of a request, and what to say of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from paddle_fit.errors import NothingFits
from paddle_fit.events import Reporter
from paddle_fit.model.inputs import Inputs, UserRequirement, parse_requirement
from paddle_fit.model.message import Message
from paddle_fit.model.plan import Plan
from paddle_fit.model.program import Bound, Lack, Program
from paddle_fit.model.request import Request
from paddle_fit.resolver.advice import crossing

_MOST_LISTED = 8


def _era_of(lack: Lack, bound: Bound) -> Bound:
    return Bound(
        {each: tuple(e for e in lacks if e == lack) for each, lacks in bound.lacks.items()}
    )


def _mixed(name: str, bound: Bound) -> NothingFits:
    """Names two uses that no release has together, and what stands against the nearest."""
    nearest = bound.nearest
    lacks = bound.lacks[nearest.allowed[-1]]
    era = _era_of(lacks[0], bound)
    others = [lack for release in reversed(era.allowed) for lack in bound.lacks[release]]
    excluding = (e for e in others if all(e in bound.lacks[release] for release in era.allowed))
    pair = [lacks[0], *filter(None, [next(excluding, others[0] if others else None)])]
    eras = [(lack, _era_of(lack, bound)) for lack in pair]
    return NothingFits(
        Message("program.mixed", name=name),
        [
            Message("program.era", releases=f"{name}{e.specifier}", lack=lack)
            for lack, e in eras
            if e.allowed
        ],
        [
            Message(
                "program.nearest",
                name=name,
                specifier=nearest.specifier,
                count=len(lacks),
                lacks=lacks[:_MOST_LISTED],
            ),
            Message("program.mend"),
        ],
    )


def program_in(paths: Sequence[str], reporter: Reporter) -> Program | None:
    """Raises ``NothingFits`` for code that no release can run."""
    if not paths:
        return None
    from paddle_fit.program.bounds import read_program

    program = read_program(paths, reporter)
    if not program.files:
        reporter.warn(Message("program.unused", paths=paths))
    for name, bound in program.bounds.items():
        if not bound.allowed:
            raise _mixed(name, bound)
    return program


def constrained(inputs: Inputs, program: Program | None) -> Inputs:
    bound = program and program.paddleocr
    if not (bound and bound.specifier):
        return inputs
    requirement = parse_requirement(f"paddleocr{bound.specifier}")
    need = UserRequirement(requirement, f"--code, for {bound.edges[-1][1]}")
    return inputs._replace(constraints=(*inputs.constraints, need))


def cautions_for_code(plan: Plan, request: Request) -> Iterator[Message]:
    program, release = request.selection.program, plan.build.release
    if program is None:
        yield from crossing(request.previous, release)
        return
    if (like := program.paddle.judged_as(release)).base_version != release.base_version:
        yield Message("program.unread-release", release=release, like=like)
    if program.static_graph and release.major >= 2:
        yield Message("program.static-graph", place=program.static_graph, release=release)
    if (bound := program.paddleocr) and all(each.name != "paddleocr" for each in plan.releases):
        present = request.installed and request.installed.packages.get("paddleocr")
        if not present or bound.lacks_in(present.version):
            yield Message("program.ocr-not-asked-for", specifier=bound.specifier)

"""``detect``, ``resolve`` and ``explain``."""

from __future__ import annotations

from paddle_fit.console import plans
from paddle_fit.console.terminal import Terminal
from paddle_fit.formats.shell import join, shell_for
from paddle_fit.jobs import documents, resolving
from paddle_fit.jobs.session import Session
from paddle_fit.resolver.plan import Refusal


def detect(session: Session, terminal: Terminal, output: str | None) -> None:
    """Describe this machine; -o saves it as a profile for --target.

    \b
    Example:
      paddle-fit detect -o gpu-box.json
    """
    import json
    from pathlib import Path

    from paddle_fit.files import write_atomically
    from paddle_fit.formats.profile import target_to_json

    profile = target_to_json(session.targets[0])
    if output:
        write_atomically(Path(output), json.dumps(profile, indent=2) + "\n")
        terminal.notice(f"Saved {output}.")
    terminal.result(plans.machine(session.targets[0]), profile)


def resolve(
    session: Session, terminal: Terminal, requirements: list[str], shell: str | None
) -> None:
    """Print the pip command for the newest build that fits.

    \b
    Example:
      paddle-fit resolve --gpu "RTX 3090" --driver 535.54.03 --python-version 3.12
    """
    plan = resolving.resolve(session, requirements)
    style = shell_for(plan.targets[0].platform, shell)
    command = resolving.command_for(session, plan)
    plans.tell(terminal, plan, plan.next_steps, with_additions=True)
    terminal.result(join(command, style), documents.resolution(plan, command, terminal.warnings))


def explain(session: Session, terminal: Terminal, requirements: list[str]) -> int:
    """List every candidate, and why it fits or not.

    \b
    Example:
      paddle-fit explain --gpu P100 --driver 460.27.04 --paddle ">=2.5"
    """
    try:
        plan = resolving.resolve(session, requirements)
    except Refusal as refusal:
        terminal.notice("\n".join([refusal.message, *refusal.suggestions]))
        verdicts, chosen = refusal.verdicts, None
        document = {"build": None, "reasons": refusal.reasons, "suggestions": refusal.suggestions}
    else:
        plans.tell(terminal, plan, plan.next_steps)
        verdicts, chosen = plan.verdicts, plan.fit
        document = documents.plan(plan, terminal.warnings)
    terminal.result(
        plans.candidates(verdicts, chosen),
        {**document, "candidates": list(map(documents.candidate, verdicts))},
    )
    return 0 if chosen else 1

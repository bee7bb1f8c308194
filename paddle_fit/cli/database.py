"""``inspect``, ``matrix`` and ``cache``."""

from __future__ import annotations

from paddle_fit.cache import upkeep
from paddle_fit.console import grid, matrices
from paddle_fit.console.terminal import Terminal, table
from paddle_fit.errors import BadInput
from paddle_fit.jobs import documents, maintaining
from paddle_fit.jobs.session import Session
from paddle_fit.model.build import difference
from paddle_fit.text import byte_size


def inspect(session: Session, terminal: Terminal, wheel: str | None, quick: bool) -> None:
    """Measure which GPUs a wheel is compiled for, and what it needs.

    \b
    Example:
      paddle-fit inspect paddlepaddle_gpu-2.6.2-cp312-cp312-manylinux1_x86_64.whl
    """
    from paddle_fit.jobs import inspecting

    found = inspecting.inspect(session, wheel, quick)
    terminal.result(matrices.wheel(found), documents.inspection(found))


def matrix_update(session: Session, terminal: Terminal, measure: bool) -> None:
    """Read the sources again and save a new snapshot.

    \b
    Example:
      paddle-fit matrix update --source pypi
    """
    if session.options.offline and not all(
        source.startswith("file:") for source in session.sources
    ):
        raise BadInput(
            "Offline, only a folder can be read.", "Leave out --offline, or pass --source FOLDER."
        )
    changes = maintaining.update(session, measure)
    matrix = session.matrix
    text = f"Matrix {matrix.id}: {len(matrix)} builds; {matrices.counts(changes)}"
    terminal.result(text, {"id": matrix.id, "builds": len(matrix), **documents.difference(changes)})


def matrix_show(session: Session, terminal: Terminal, markdown: bool) -> None:
    """Draw GPU generations against releases and CUDA versions; your GPU is in brackets.

    \b
    Example:
      paddle-fit matrix show --gpu "GTX 1080" --platform windows
    """
    own = sorted({gpu.capability for target in session.targets for gpu in target.gpus})
    platform = session.targets[0].platform
    builds = list(maintaining.selected_builds(session, platform))
    drawn = grid.grid(builds, own)
    text, highlight = (
        (grid.markdown(drawn), range(0)) if markdown else matrices.grid_text(drawn, own)
    )
    terminal.notice(f"Matrix {session.matrix.id}, {platform}. {grid.LEGEND}")
    document = {
        "id": session.matrix.id,
        "platform": platform,
        "builds": [documents.build(build) for build in builds],
    }
    terminal.result(text, document, highlight)


def matrix_list(session: Session, terminal: Terminal) -> None:
    """List the snapshots on this machine, newest first.

    \b
    Example:
      paddle-fit matrix list
    """
    roles = {"current": session.matrix.id, "bundled": session.store.bundled.id}
    entries = [
        {
            "id": e.id,
            "created": e.created,
            "path": str(e.path),
            **{role: e.id == id for role, id in roles.items()},
        }
        for e in session.store.entries()
    ]
    rows = [
        [str(e["id"]), str(e["created"]), ", ".join(r for r in roles if e[r]), str(e["path"])]
        for e in entries
    ]
    terminal.result(table(rows), {"snapshots": entries})


def matrix_diff(session: Session, terminal: Terminal, old: str, new: str | None) -> None:
    """Show the builds added, removed and changed between two snapshots.

    \b
    Example:
      paddle-fit matrix diff bundled current
    """
    changes = difference(session.store.named(old), session.store.named(new or "current"))
    terminal.result(matrices.changes(changes), documents.difference(changes))


def cache_show(session: Session, terminal: Terminal) -> None:
    """Show where the cache is and what it holds.

    \b
    Example:
      paddle-fit cache show
    """
    sizes, limit = upkeep.sizes(session.cache), upkeep.size_limit()
    text = table(
        [
            ["folder", str(session.cache.root)],
            *([name, byte_size(size)] for name, size in sizes.items()),
            ["limit", byte_size(limit)],
        ]
    )
    terminal.result(text, {"path": str(session.cache.root), "bytes": sizes, "limit": limit})


def cache_clear(session: Session, terminal: Terminal, everything: bool) -> None:
    """Remove downloads, pages and metadata. The matrix snapshots stay, unless --all.

    \b
    Example:
      paddle-fit cache clear
    """
    sections = [section for section in upkeep.SECTIONS if everything or section != "matrix"]
    freed = upkeep.clear(
        session.cache, sections, lambda: terminal.notice("Waiting for a run that uses the cache.")
    )
    terminal.result(f"Freed {byte_size(freed)}.", {"freed": freed})

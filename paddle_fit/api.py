"""The public Python API. Everything else in the package may change between releases."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paddle_fit.jobs import documents
from paddle_fit.jobs.session import Session
from paddle_fit.model.options import Options


def _listed(values: Sequence[str]) -> Sequence[str]:
    return [values] if isinstance(values, str) else values


def _session(options: Options | None) -> Session:
    given = options or Options()
    return Session(
        given._replace(
            gpu=_listed(given.gpu), target=_listed(given.target), source=_listed(given.source)
        )
    )


def detect(options: Options | None = None) -> dict[str, Any]:
    """This machine, as ``paddle-fit detect --json`` gives it."""
    from paddle_fit.formats.profile import target_to_json

    return target_to_json(_session(options).targets[0])


def resolve(requirements: Sequence[str] = (), options: Options | None = None) -> dict[str, Any]:
    """The build and its pip command, as ``resolve --json`` gives them. Raises ``NothingFits``."""
    from paddle_fit.jobs import resolving

    session = _session(options)
    plan = resolving.resolve(session, _listed(requirements))
    return documents.resolution(
        plan, resolving.command_for(session, plan), session.reporter.warnings
    )


def lock(
    requirements: Sequence[str] = (),
    options: Options | None = None,
    *,
    files: Sequence[str] = (),
    output: str | os.PathLike[str] | None = None,
) -> str:
    """The text of the lock. With ``output`` it is written there too, keeping that file's pins."""
    from paddle_fit.jobs import locking

    settings = locking.LockSettings(_listed(requirements), _listed(files))
    return locking.lock(_session(options), settings, Path(output) if output else None)[1]


def inspect(wheel: str | os.PathLike[str], *, quick: bool = False) -> dict[str, Any]:
    """What a wheel, URL or installed Paddle is compiled for, as ``inspect --json`` gives it."""
    from paddle_fit.jobs import inspecting

    return documents.inspection(inspecting.inspect(_session(None), os.fspath(wheel), quick))


def diagnose(log: str | bytes, options: Options | None = None) -> dict[str, Any]:
    """The findings in a log's content, as ``diagnose --json`` gives them."""
    from paddle_fit.jobs import doctoring

    data = log.encode(errors="replace") if isinstance(log, str) else log
    session = _session((options or Options())._replace(offline=True))
    return documents.diagnosis(doctoring.diagnose(session, io.BytesIO(data)))

"""``inspect``."""

from __future__ import annotations

from pathlib import Path

from paddle_fit.errors import BadInput
from paddle_fit.jobs.session import Session
from paddle_fit.model.link import Link
from paddle_fit.model.urls import as_url, is_remote, local_path
from paddle_fit.wheel.archive import Installed
from paddle_fit.wheel.inspection import Inspection, read_quickly
from paddle_fit.wheel.opening import measure_wheel, measure_with_progress, open_wheel


def _site_with_paddle(session: Session, folder: Path | None) -> Path:
    if folder is None:
        places = list(map(Path, session.environment.sys_path))
    else:
        nested = (*folder.glob("lib/python*/site-packages"), *folder.glob("Lib/site-packages"))
        places = [folder, *([folder.parent] if folder.name == "paddle" else []), *nested]
    site = next((place for place in places if (place / "paddle").is_dir()), None)
    if site is None:
        raise BadInput(
            f"Paddle is not installed in {folder or session.environment.prefix}.",
            "Give a wheel's path or URL, or an environment that has Paddle.",
        )
    return site


def inspect(session: Session, location: str | None, quick: bool = False) -> Inspection:
    """``location`` is a wheel, a URL, a folder with Paddle in it, or None for the interpreter's."""
    url = session.http.adopt(as_url(location)) if location else None
    if url and (is_remote(url) or not local_path(url).is_dir()):
        link = Link(url.partition("#")[0])
        found = (
            read_quickly(open_wheel(session.http, link))
            if quick
            else measure_wheel(session.http, link, session.reporter)
        )
    else:
        contents = Installed(_site_with_paddle(session, local_path(url) if url else None))
        found = (
            read_quickly(contents) if quick else measure_with_progress(contents, session.reporter)
        )
    return found

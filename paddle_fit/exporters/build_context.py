"""What an image's build is given: the project's files, and the secrets that no layer may keep."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from paddle_fit._util.files import read_text
from paddle_fit.errors import BadInput
from paddle_fit.exporters.dockerfile import NETRC, PIP_CONF, EntryScript
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import VARIABLE, without_credentials
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import InputNames
from paddle_fit.model.plan import Plan
from paddle_fit.model.urls import host_of, is_remote
from paddle_fit.net.http import Http
from paddle_fit.net.pipconfig import PYPI
from paddle_fit.program.flow import Need
from paddle_fit.program.imports import ImportGraph
from paddle_fit.program.names import providers_of
from paddle_fit.program.sources import root_of

_MAY_NAME_AN_INDEX = ("requirement*", "requirements/*", "*.toml", "Pipfile*", "environment*.y*ml")


def build_secrets(lines: Iterable[str], http: Http) -> list[str]:
    """Return the variables in a lock's addresses, and the files for any other credentials."""
    text = " ".join(
        without_credentials(line) for line in lines if not line.lstrip().startswith("#")
    )
    named = re.findall(r"https?://\S+", text)
    hosts = {host_of(PYPI), *map(host_of, named)}
    own = (url for url in http.config.locations if is_remote(url) and host_of(url) not in hosts)
    by_host = {host_of(url): url for url in named if "${" not in url}
    secrets = sorted(set(re.findall(VARIABLE, text)))
    if any(map(http.has_credentials, by_host.values())):
        secrets.append(NETRC)
    if any(http.has_credentials(http.adopt(url)) for url in own):
        secrets.append(PIP_CONF)
    return secrets


def in_the_context(path: Path) -> str:
    """Return the path from here, which must mean the same in every line of a Dockerfile."""
    inside = path.resolve().is_relative_to(Path.cwd())
    relative = Path(os.path.relpath(path.resolve())).as_posix() if inside else ""
    if not re.fullmatch(r"[\w.][\w./+-]*", relative):
        raise BadInput(Message("lock.not-in-the-context", path=path))
    return relative


def entry_for(script: Path, plan: Plan, reporter: Reporter) -> EntryScript:
    """Warn of each import that the script needs in order to start, and that the image lacks."""
    if not script.is_file():
        raise BadInput(Message("lock.no-entry", path=script))
    graph = ImportGraph(root_of(script.parent))
    graph.enter(script.absolute())
    for line in graph.imports:
        projects = providers_of(line.module) if line.need is Need.CERTAIN else []
        if projects and plan.versions.keys().isdisjoint(projects):
            reporter.warn(Message("lock.entry-lacks", name=projects[0], place=line.place))
    return EntryScript(in_the_context(script), list(map(in_the_context, graph.off_the_path)))


def environments_in(folder: Path) -> Iterator[str]:
    return (file.parent.name for file in sorted(folder.glob("*/pyvenv.cfg")))


def files_with_a_secret(folder: Path, names: InputNames) -> list[str]:
    usual = (path for pattern in _MAY_NAME_AN_INDEX for path in folder.glob(pattern))
    paths = {path.resolve() for path in (*usual, *map(Path, (*names.files, *names.constraints)))}
    return sorted(
        path.relative_to(folder.resolve()).as_posix()
        for path in paths
        if path.is_file() and path.is_relative_to(folder.resolve())
        for urls in [re.findall(r"https?://[^\s\"']+", read_text(path, path.name))]
        if any(without_credentials(url) != url for url in urls)
    )

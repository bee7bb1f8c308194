"""A plan as ``requirements.lock`` or as ``pylock.toml`` (PEP 751). docs/formats.md has both."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from paddle_fit._util.user_files import stamped
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message, english
from paddle_fit.messages.credentials import split_userinfo, without_credentials
from paddle_fit.messages.text import one_line
from paddle_fit.model import platform
from paddle_fit.model.pip_command import pin
from paddle_fit.model.plan import Package, Plan
from paddle_fit.model.release import Release
from paddle_fit.model.target import markers
from paddle_fit.model.urls import Link, inert, local_path

FORMAT = 1
LOCK_NAME = "requirements.lock"
RECORD_PREFIX = "# paddle-fit: "
HEADING = "Written by paddle-fit. To change it, run its command again."
NO_DEPS_NOTICE = "pip ; os_name == \"To install this lock, pass '--no-deps'\""
"""pip shows no comment, but it prints the marker of each line that it skips."""
_COMMIT_URL = r"(git|hg|svn|bzr)\+([^#]+)@([0-9a-f]+)(?:#.*?(?:subdirectory=([^&]+).*)?)?"


class Lock(NamedTuple):
    plan: Plan
    packages: Sequence[Package]
    """The plan's, with a hash on every link that is to be listed."""
    command: Sequence[str]
    made_from: Mapping[str, Any]
    """The inputs and flags, as the user gave them."""
    index_options: Sequence[tuple[str, str]] = ()
    hashed: bool = True
    editables: Collection[str] = ()
    root: Path | None = None
    """The project's folder, if the lock lies in it and goes with every checkout."""
    by_name: Collection[str] = ()
    """The packages that are pinned by version, though they would usually have an address."""

    def path_to(self, url: str) -> str | None:
        """Return the path from the root, for a file in the project or a folder near it."""
        if not (self.root and url.startswith("file:")) or "#" in url:
            return None
        path = local_path(url)
        if not (path.is_dir() or path.is_relative_to(self.root)) or path.anchor != self.root.anchor:
            return None
        relative = Path(os.path.relpath(path, self.root)).as_posix()
        is_plain = re.fullmatch(r"[\w./+-]+", relative, re.ASCII)
        if not is_plain:
            return None
        return relative if relative.startswith("../") else f"./{relative}"

    @property
    def record(self) -> dict[str, Any]:
        return {"format": FORMAT, "matrix": self.plan.matrix_id, **self.made_from}


def is_pylock(path: Path | None) -> bool:
    """Return whether a lock of this name is a ``pylock.toml``. Other TOML names are refused."""
    if path is None or path.suffix.lower() != ".toml":
        return False
    if not re.fullmatch(r"pylock(\.[^.]+)?\.toml", path.name):
        raise BadInput(Message("lock.pylock-name", name=path.name))
    return True


def pip_flags(plan: Plan, *, hashed: bool) -> list[str]:
    """Return what ``pip install -r`` needs for the plan's lock."""
    flags = {"--require-hashes": hashed, "--no-deps": plan.needs_no_deps}
    return [flag for flag, is_needed in flags.items() if is_needed]


def comment(text: str) -> str:
    """Return a comment on one line of ASCII, since pip reads a lock in the locale's encoding."""
    line = text if text.isprintable() else one_line(text)
    line = line.encode("ascii", "backslashreplace").decode()
    return f"# {line}".rstrip("\\ ")


def _header(lock: Lock, install: str) -> list[str]:
    plan = lock.plan
    evidence = f", {plan.build.coverage.evidence.label} evidence" if plan.build.is_gpu else ""
    lines = [
        HEADING,
        "",
        f"command: {platform.join_in_ascii(lock.command)}",
        *(f"target: {target}" for target in plan.group),
        f"build: {plan.build}{evidence}",
        f"matrix: {plan.matrix_id}",
        "",
        f"Install with `paddle-fit install --lock FILE`, or with `{install}`.",
    ]
    if plan.needs_no_deps:
        lines.append("It departs from what a package requires, so the installer must not resolve.")
    if plan.link_arguments:
        lines.append("After pip or uv, run `paddle-fit link`.")
    return [comment(english(line)) for line in (*lines, *plan.users_steps)]


def requirements_lock(lock: Lock) -> str:
    install = " ".join(["pip install", *pip_flags(lock.plan, hashed=lock.hashed), "-r FILE"])
    lines = [*_header(lock, install), RECORD_PREFIX + json.dumps(lock.record), ""]
    lines += [NO_DEPS_NOTICE] if lock.plan.needs_no_deps else []
    for option, value in lock.index_options:
        place = lock.path_to(value) if option == "--find-links" else None
        lines.append(
            f"{option} {place or without_credentials(inert(split_userinfo(value)[0]))}".rstrip()
        )
    for release, via in lock.packages:
        hashes = (
            sorted({link.sha256 for link in release.links if link.sha256}) if lock.hashed else []
        )
        by_name = release.name in lock.by_name
        requirement = f"{release.name}=={release.version}" if by_name else pin(release)
        path = lock.path_to(release.links[0].url) if " @ " in requirement else None
        requirement = path or requirement
        if release.name in lock.editables:
            requirement = f"-e {path or without_credentials(release.links[0].url)}"
        lines.append(" \\\n    ".join([requirement, *(f"--hash=sha256:{sha}" for sha in hashes)]))
        if sources := [source for source in via if source]:
            lines.append(f"    {comment('via ' + ', '.join(sources))}")
    return stamped("\n".join(lines) + "\n")


def _place(link: Link, lock: Lock) -> dict[str, str]:
    path = lock.path_to(link.url)
    return {"path": path} if path else {"url": without_credentials(link.url)}


def _file(link: Link, lock: Lock) -> dict[str, Any]:
    size = {"size": link.size} if link.size else {}
    return {"name": link.filename, **_place(link, lock), **size, "hashes": {"sha256": link.sha256}}


def _source(release: Release, lock: Lock) -> dict[str, Any]:
    link = release.links[0]
    if vcs := re.fullmatch(_COMMIT_URL, link.url):
        commit = {"type": vcs[1], "url": without_credentials(vcs[2]), "commit-id": vcs[3]}
        folder = {"subdirectory": vcs[4]} if vcs[4] else {}
        return {"vcs": {**commit, **folder}}
    if not link.sha256:
        if not (link.url.startswith("file:") and local_path(link.url).is_dir()):
            raise BadInput(Message("lock.pylock-needs-hash", name=release.name))
        path = lock.path_to(link.url) or str(local_path(link.url))
        editable = {"editable": True} if release.name in lock.editables else {}
        return {"directory": {"path": path, **editable}}
    version = {"version": str(release.version)}
    if release.direct:
        return {**version, "archive": {**_place(link, lock), "hashes": {"sha256": link.sha256}}}
    if not release.is_wheel:
        return {**version, "sdist": _file(link, lock)}
    wheels = {file.filename: _file(file, lock) for file in reversed(release.links) if file.sha256}
    return {**version, "wheels": [wheels[name] for name in sorted(wheels)]}


def pylock(lock: Lock) -> str:
    import tomli_w

    environment = markers(lock.plan.group)
    system = (f"{key} == '{environment[key]}'" for key in ("sys_platform", "platform_machine"))
    document = {
        "lock-version": "1.0",
        "environments": [" and ".join(system)],
        "requires-python": f"=={environment['python_version']}.*",
        "created-by": "paddle-fit",
        "packages": [
            {"name": release.name, **_source(release, lock)} for release, _ in lock.packages
        ],
        "tool": {"paddle-fit": lock.record},
    }
    header = _header(lock, "uv pip install -r FILE")
    return stamped("\n".join([*header, "", tomli_w.dumps(document)]))

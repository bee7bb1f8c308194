"""The snapshot file: JSON with a format version, one build a line, named by its content."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from paddle_fit._util import facts
from paddle_fit._util.cache import digest
from paddle_fit._util.files import read_bytes, require_known_format
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import sealed, unsealed
from paddle_fit.model.build import (
    PROJECTS,
    Build,
    Coverage,
    Evidence,
    Matrix,
    SystemNeeds,
    WheelFile,
    parse_version,
)
from paddle_fit.model.platform import Platform
from paddle_fit.model.versions import optional_dotted, optional_text

FORMAT = 1
BUNDLED = facts.DATA / "matrix.json"
RELEASED = facts.DATA / "released"
MAX_SNAPSHOT = 32_000_000
_FILE_FIELDS = 6
"""A file's row in format 1 has so many. What came later has keys of its own."""
_SAFE_FILE = r"[\w.]+-[\w.]+-[\w.]+ (?:https?|file)://[\w./:?=&%+@,\[\]~-]+ (?:[0-9a-f]{64}|None)"


def _map_urls(build: Build, change: Callable[[str], str]) -> Build:
    """Change a build only if its source has a secret, since only such a run can select it."""
    if change(build.source) == build.source:
        return build
    files = tuple(file._replace(url=change(file.url)) for file in build.files)
    return build._replace(source=change(build.source), origin=change(build.origin), files=files)


def build_to_json(build: Build) -> dict[str, Any]:
    build = _map_urls(build, sealed)
    coverage = build.coverage
    fingerprints = {file.tag: file.fingerprint for file in build.files if file.fingerprint}
    return {
        "project": build.project,
        "version": build.version,
        "platform": build.platform,
        "cuda": optional_text(build.cuda),
        "cudnn": optional_text(build.cudnn),
        "flavour": list(build.flavour),
        "source": build.source,
        "origin": build.origin,
        "fetched": build.fetched,
        "archs": list(coverage.archs),
        "arch_specific": list(coverage.specific),
        "ptx": list(coverage.ptx),
        "evidence": coverage.evidence.label,
        "basis": coverage.basis,
        "parts": {name: list(archs) for name, archs in build.parts},
        "needs": build.needs and build.needs.to_json(),
        "needs_avx": build.needs_avx,
        "read": build.read,
        "requires": list(build.requires),
        "files": [list(file[:_FILE_FIELDS]) for file in build.files],
        **({"fingerprints": fingerprints} if fingerprints else {}),
    }


def build_from_json(row: dict[str, Any]) -> Build:
    files = tuple(WheelFile(*file) for file in row["files"])
    if fingerprints := row.get("fingerprints"):
        files = tuple(file._replace(fingerprint=fingerprints.get(file.tag)) for file in files)
    return Build(
        row["project"],
        row["version"],
        Platform(row["platform"]),
        row["source"],
        row["origin"],
        tuple(row["flavour"]),
        optional_dotted(row["cuda"]),
        optional_dotted(row["cudnn"]),
        files,
        row["fetched"],
        Coverage(
            tuple(row["archs"]),
            Evidence[row["evidence"].upper()],
            row["basis"],
            tuple(row["ptx"]),
            tuple(row["arch_specific"]),
        ),
        tuple(row["requires"]),
        row["read"],
        row["needs"] and SystemNeeds.from_json(row["needs"]),
        row["needs_avx"],
        tuple((name, tuple(archs)) for name, archs in row["parts"].items()),
    )


def _content_id(rows_with_sorted_keys: str) -> str:
    return digest(rows_with_sorted_keys)[:12]


@lru_cache(maxsize=4096)
def _row_texts(build: Build) -> tuple[str, str]:
    """Return a build as the file has it, and as the id hashes it. Most builds never change."""
    row = build_to_json(build)
    return json.dumps(row, separators=(",", ":")), json.dumps(row, sort_keys=True)


def serialise(matrix: Matrix) -> tuple[Matrix, str]:
    """Return the matrix with its id and date, and the text of its file."""
    builds = sorted(matrix, key=lambda build: (build.release, build.key))
    texts = list(map(_row_texts, builds))
    id = _content_id(f"[{', '.join(hashed for _, hashed in texts)}]")
    saved = Matrix(builds, id, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
    head = json.dumps({"format": FORMAT, "id": saved.id, "created": saved.created})
    lines = ",\n".join(line for line, _ in texts)
    return saved, f'{head[:-1]}, "builds": [\n{lines}\n]}}\n'


def read_heading(path: Path) -> dict[str, Any]:
    """Return the id and date of a snapshot that we wrote, without reading its builds."""
    with path.open("rb") as stream:
        return dict(json.loads(stream.readline(1000) + b"]}"))


def _check_row(build: Build) -> None:
    """Refuse a malformed build. The id proves nothing, since anyone can compute one."""
    parse_version(build.version)
    texts = (build.source, build.origin, build.coverage.basis, *build.flavour)
    numbers = (
        *build.coverage.archs,
        *build.coverage.ptx,
        *(file.size or 0 for file in build.files),
    )
    files = (f"{file.tag} {file.url} {file.sha256}" for file in build.files)
    if not (
        build.project in PROJECTS
        and build.version.isascii()
        and build.version.isprintable()
        and set(map(type, (*texts, *build.requires))) <= {str}
        and set(map(type, numbers)) <= {int}
        and all(map(re.compile(_SAFE_FILE, re.ASCII).fullmatch, files))
    ):
        raise ValueError(Message("matrix.malformed-field"))


def read_snapshot(path: Path, *, trusted: bool = False) -> Matrix:
    """Read and check a snapshot.

    The ``trusted`` one, which ships in the package, is not checked.
    """
    data = read_bytes(path, Message("files.a-snapshot"), MAX_SNAPSHOT)
    matrix = _parse(data, path, trusted=trusted)
    if all(unsealed(source) == source for source in {build.source for build in matrix}):
        return matrix
    return Matrix((_map_urls(build, unsealed) for build in matrix), matrix.id, matrix.created)


@lru_cache(maxsize=4)
def _parse(data: bytes, path: Path, *, trusted: bool) -> Matrix:
    """Parse a snapshot once, though each target of a project and each change reads it again."""
    try:
        document = json.loads(data)
        require_known_format(document["format"], FORMAT, path, Message("files.snapshot"))
        builds = [build_from_json(row) for row in document["builds"]]
        if not trusted:
            if _content_id(json.dumps(document["builds"], sort_keys=True)) != document["id"]:
                raise ValueError(Message("matrix.wrong-id"))
            for build in builds:
                _check_row(build)
        return Matrix(builds, document["id"], str(document["created"]))
    except KeyError as fault:
        raise BadInput(
            Message("matrix.corrupt", path=path, cause=Message("matrix.no-key", key=str(fault)))
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as fault:
        cause = next((arg for arg in fault.args if isinstance(arg, Message)), str(fault))
        raise BadInput(Message("matrix.corrupt", path=path, cause=cause)) from None


def read_released(path: Path) -> Matrix:
    """Read the snapshot that an earlier release shipped."""
    import gzip

    document = json.loads(gzip.decompress(path.read_bytes()))
    return Matrix(map(build_from_json, document["builds"]), document["id"], document["created"])

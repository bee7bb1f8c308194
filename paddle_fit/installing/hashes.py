"""The hashes that the user demands, held against what is about to be installed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from paddle_fit.errors import BadInput, OperationFailed
from paddle_fit.installing.fetch import Fetched, is_file
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.link import Link
from paddle_fit.model.release import Release
from paddle_fit.resolver.selection import pins_exactly
from paddle_fit.text import listing


def require_pinned_and_hashed(releases: Iterable[Release], inputs: Inputs) -> None:
    """pip's ``--require-hashes``: every package is named, pinned and hashed by the user."""
    entries = (*inputs.requirements, *inputs.constraints)
    pinned = {e.name for e in entries if e.requirement.url or pins_exactly(e.requirement.specifier)}
    hashed = {e.name for e in entries if e.hashes or "sha256=" in (e.requirement.url or "")}
    lacking = [r.name for r in releases if r.name not in pinned & hashed or not is_file(r.links[0])]
    if lacking:
        raise BadInput(
            f"Hashes are required (--require-hashes), but the inputs do not pin and hash "
            f"{listing(lacking)}.",
            "`paddle-fit lock` writes a complete, hashed file. Folders and repositories have no "
            "hash.",
        )


def require_matching(
    releases: Iterable[Release], files: Mapping[Link, Fetched], inputs: Inputs
) -> None:
    entries = [each for each in (*inputs.requirements, *inputs.constraints) if each.hashes]
    by_name = {release.name: release.links[0] for release in releases if release.links}
    for entry in (each for each in entries if each.name in by_name):
        link = by_name[entry.name]
        found = files[link].sha256 if link in files else link.sha256
        if found not in entry.hashes:
            raise OperationFailed(
                f"{link.filename} has SHA-256 {found}, which {entry.origin} does not list.",
                "The file has changed since it was locked. Find out why, then lock again.",
            )

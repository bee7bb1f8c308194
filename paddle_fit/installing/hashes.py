"""The hashes that the user demands, held against what is about to be installed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from paddle_fit.errors import BadInput, OperationFailed
from paddle_fit.installing.fetch import Fetched, is_file
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.link import Link
from paddle_fit.model.message import Message
from paddle_fit.model.release import Release
from paddle_fit.resolver.selection import pins_exactly


def require_pinned_and_hashed(releases: Iterable[Release], inputs: Inputs) -> None:
    """pip's ``--require-hashes``: every package is named, pinned and hashed by the user."""
    entries = (*inputs.requirements, *inputs.constraints)
    pinned = {e.name for e in entries if e.requirement.url or pins_exactly(e.requirement.specifier)}
    hashed = {e.name for e in entries if e.hashes or "sha256=" in (e.requirement.url or "")}
    lacking = [r.name for r in releases if r.name not in pinned & hashed or not is_file(r.links[0])]
    if lacking:
        raise BadInput(Message("change.hashes-required", names=lacking))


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
                Message(
                    "change.hash-not-listed", file=link.filename, found=found, origin=entry.origin
                )
            )

"""When a program was written, and for which Paddle."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from paddle_fit._util.processes import run
from paddle_fit.messages import Message
from paddle_fit.model.build import CPU_PROJECT
from paddle_fit.model.program import Program
from paddle_fit.model.timeline import current_on, release_days, series_of

YEAR = timedelta(days=365)
_STRAY_DAYS = 2
"""So many days of commits after a long silence are upkeep, and do not make a program new."""
_MOST_PATHS = 200
_NAMES_PADDLE = (
    r"(?i)\bpaddle(?:paddle)?(?:[-_]gpu)?(?:[ :：|*`v=>≥~-]|版本|version){1,12}"
    r"([1-3]\.\d(?:\.\d)?)(?![\d.]\d)(.{0,12})"
)
_OR_LATER = r"(?i)[>≥+]|later|above|higher|newer|以上"


class Era(NamedTuple):
    day: date
    """Other packages are taken from this day."""
    paddle: Version
    evidence: Message
    document: str = ""
    """The file that names this Paddle, if that is why it is meant."""


class GitHistory(NamedTuple):
    day: date
    is_cut_short: bool
    """A shallow clone has only its last commit, whatever that has touched."""


def last_worked_on(files: Sequence[Path], root: Path) -> GitHistory | None:
    """Return the day on which work on these files ended, if git knows."""
    paths = [str(file) for file in map(Path.resolve, files) if file.is_relative_to(root)]
    if not (paths and (root / ".git").exists()):
        return None
    log = ["log", "--no-show-signature", "--max-count=200", "--date=short", "--format=%ad"]
    said = run(["git", "-C", str(root), *log, "--", *paths[:_MOST_PATHS]], 60).stdout
    days = sorted(
        map(date.fromisoformat, {*re.findall(r"(?m)^\d{4}-\d\d-\d\d$", said)}), reverse=True
    )
    if not days:
        return None
    anchor = days[min(_STRAY_DAYS, len(days) // 2)]
    is_cut_short = len(days) == 1 and (root / ".git/shallow").exists()
    return GitHistory(max(day for day in days if day <= anchor + YEAR), is_cut_short)


def _named_in_documents(folders: Iterable[Path]) -> Iterator[tuple[Version, bool, Path]]:
    """Yield each Paddle that a README or the like names, and whether later ones will do."""
    for path in (path for folder in folders for path in sorted(folder.glob("*"))):
        # A lock names the Paddle that was chosen, which says nothing of the program's age.
        if re.match(r"(?i)readme|dockerfile|requirement(?!.*\.lock)", path.name) and path.is_file():
            with path.open(encoding="utf-8", errors="ignore") as document:
                text = document.read(200_000).replace("\0", "")
            for found in re.finditer(_NAMES_PADDLE, text):
                yield Version(found[1]), bool(re.search(_OR_LATER, found[0])), path


def _lifetime(project: str, first: Version, last: Version) -> tuple[date, date]:
    """Return the day on which ``first`` came out, and the last before a series after ``last``."""
    days = release_days(project)
    later = [days[release] for release in days if series_of(release) > series_of(last)]
    since = min((days[release] for release in days if release >= first), default=date.today())
    return since if first > min(days) else date.min, min(later, default=date.max) - timedelta(1)


def era_of(
    program: Program, commits: GitHistory | None, pinned: date | None, folders: Iterable[Path]
) -> Era:
    """Go by git, else by the pins or the README, within the years that the code's names allow."""
    history = commits.day if commits and not commits.is_cut_short else None
    day = commits.day if commits else date.today()
    evidence = Message("era.shallow") if commits else Message("era.today")
    named, or_later, document = max(_named_in_documents(folders), default=(None, False, Path()))
    since, until = _lifetime(CPU_PROJECT, named, named) if named else (date.min, date.max)
    if history:
        day = max(history, since)
        evidence = Message("era.history")
    elif pinned:
        day = pinned
        evidence = Message("era.pins")
    elif named and (named.major < current_on(day, release_days(CPU_PROJECT)).major or not or_later):
        day = min(day, until)
        evidence = Message("era.named", release=named, file=document.name)
    exact = program if history else program.at_its_best
    for project, bound in exact.bounds.items():
        first, last = _lifetime(project, bound.allowed[0], bound.allowed[-1])
        if not first <= day <= last:
            day = max(first, min(day, last))
            evidence = Message("era.names", name=project, specifier=bound.specifier)
    if named and not or_later and day - 2 * YEAR < until:
        return Era(day, named, evidence, document.name)
    return Era(day, current_on(day, release_days(CPU_PROJECT)), evidence)

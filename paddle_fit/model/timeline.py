"""Which release was current on a day, and which releases are nearest to it."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cache

from packaging.version import Version

from paddle_fit._util import facts

Series = tuple[int, ...]
"""A minor version, such as 2.4."""
_TIME_TO_ADOPT = timedelta(days=90)
"""Other packages take about this long to work with a new major version."""


@cache
def release_days(project: str) -> dict[Version, date]:
    """Return the day of each release of ``paddlepaddle``, ``paddleocr`` or ``python``."""
    days = facts.load("timeline.json")[project]
    return {Version(release): date.fromisoformat(day) for release, day in days.items()}


def current_on(day: date, days: Mapping[Version, date]) -> Version:
    """Return the highest release that was in use on that day, or else the first to come.

    A pre-release among the ``days`` is never the answer, but starts the time to adopt its version.
    """
    adopted = {version.major for version in days if days[version] <= day - _TIME_TO_ADOPT}
    days = {version: days[version] for version in days if not version.is_prerelease} or days
    released = [version for version in days if days[version] <= day]
    in_use = [version for version in released if version.major in adopted]
    return max(in_use or released, default=min(days))


def series_of(release: Version) -> Series:
    return (*release.release, 0)[:2]


def series_distance(series: Series, home: Series) -> tuple[bool, bool, Series]:
    """Sort by nearness to ``home``. Later versions go first, as programs more often run on them."""
    is_earlier = series < home
    nearest_first = tuple(-number for number in series) if is_earlier else series
    return series[0] != home[0], is_earlier, nearest_first


def generation_of(series: Series) -> int:
    """Number Paddle's generations. Within one, the same names do the same thing."""
    beginnings = (Version(row["from"]) for row in facts.load("timeline.json")["generations"])
    return sum(series_of(first) <= series for first in beginnings)

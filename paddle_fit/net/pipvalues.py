"""Times, as pip's --uploaded-prior-to takes them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datetime import datetime


def parse_time(text: str) -> datetime:
    """ISO 8601, in local time unless it says otherwise. Raises ValueError."""
    from datetime import datetime

    # Before Python 3.11, fromisoformat takes no Z, and only 3 or 6 decimals.
    text = re.sub(r"\.(\d+)", lambda m: f".{m[1]:0<6.6}", re.sub(r"Z$", "+00:00", text))
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.astimezone()


def parse_cutoff(text: str) -> datetime:
    """A time, or ``P7D`` for seven days ago."""
    from datetime import datetime, timedelta, timezone

    if days := re.fullmatch(r"P([0-9]{1,5})D", text):
        return datetime.now(timezone.utc) - timedelta(days=int(days[1]))
    return parse_time(text)

"""Values of pip's options that have a grammar of their own."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name

if TYPE_CHECKING:
    from datetime import datetime

ALL, NONE = ":all:", ":none:"


class Opposites(NamedTuple):
    """The projects named by two options that undo each other, such as --only-binary/--no-binary."""

    yes: frozenset[str] = frozenset()
    no: frozenset[str] = frozenset()

    def after(self, value: str, side: bool) -> Opposites:
        """With one more use of the option for ``side``."""
        named, opposed = (self.yes, self.no) if side else (self.no, self.yes)
        words = value.split(",")
        for position, word in enumerate(words):
            if word == ALL:
                named, opposed = frozenset([ALL]), frozenset()
                if NONE not in words[position:]:
                    break
            elif word == NONE:
                named = frozenset()
            else:
                name = canonicalize_name(word)
                named, opposed = named | {name}, opposed - {name}
        return Opposites(named, opposed) if side else Opposites(opposed, named)

    def side_of(self, name: str) -> bool | None:
        """None if neither option covers the project. Its name outranks ``:all:``."""
        for word in (name, ALL):
            if word in self.yes or word in self.no:
                return word in self.yes
        return None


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

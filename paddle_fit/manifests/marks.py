"""Telling what ``export`` wrote in a file from what its owner did, line by line."""

from __future__ import annotations

import re

ADDED = "  # paddle-fit"
REPLACED = "# paddle-fit replaces: "
_ADDED_LINE = r"(?m)^[ \t]*(\S.*?)[ \t]+# paddle-fit[ \t]*(?:\n|\Z)"


def users_text(text: str, keep_numbers: bool = False) -> str:
    """The file as it was before any export. With ``keep_numbers``, no line moves."""
    kept = re.sub(_ADDED_LINE, "\n" * keep_numbers, text)
    return re.sub(rf"(?m)^([ \t]*){REPLACED}", r"\1", kept)


def added_lines(text: str) -> list[str]:
    return re.findall(_ADDED_LINE, text)


def marked(before: str, after: str) -> str:
    """``after``, from which ``users_text`` gives ``before`` again."""
    from difflib import SequenceMatcher

    old, new, lines = before.split("\n"), after.split("\n"), []
    for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if kind == "equal":
            lines += old[start:end]
            continue
        lines += [re.sub(r"^([ \t]*)(?=\S)", rf"\1{REPLACED}", line) for line in old[start:end]]
        lines += [
            line.removesuffix(ADDED[1:]).rstrip() + ADDED
            for line in new[first:last]
            if line.strip()
        ]
    return "\n".join(lines)

"""Telling what ``export`` wrote in a file from what its owner did, line by line."""

from __future__ import annotations

import re
from zlib import crc32

REPLACED = "# paddle-fit replaces: "
TO_BE_MARKED = "# paddle-fit:new"
_MARKED_LINE = r"(?m)^[ \t]*(\S.*?)[ \t]+# paddle-fit:([0-9a-f]{4})[ \t]*(?:\n|\Z)"


def checksum(text: str) -> str:
    """An edit changes it, and a formatter's spaces, quotes and commas do not."""
    content = re.sub(r"""[\s,'"]""", "", text)
    return f"{crc32(content.encode()) & 0xFFFF:04x}"


def with_mark(line: str) -> str:
    return f"{line}  # paddle-fit:{checksum(line)}"


def _is_ours(found: re.Match[str]) -> bool:
    return checksum(found[1]) == found[2]


def users_text(text: str, keep_numbers: bool = False) -> str:
    """The file as it was before any export. With ``keep_numbers``, no line moves."""
    kept = re.sub(_MARKED_LINE, lambda e: "\n" * keep_numbers if _is_ours(e) else e[0], text)
    return re.sub(rf"(?m)^([ \t]*){REPLACED}", r"\1", kept)


def added_lines(text: str) -> list[str]:
    return [found[1] for found in re.finditer(_MARKED_LINE, text) if _is_ours(found)]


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
            with_mark(line.removesuffix(TO_BE_MARKED).rstrip())
            for line in new[first:last]
            if line.strip()
        ]
    return "\n".join(lines)

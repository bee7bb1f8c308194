"""A syntax tree from any source: Python 2, a newer Python than this one, or a notebook's cell."""

from __future__ import annotations

import ast
import keyword
import re
import warnings
from collections.abc import Iterator

_STRING_OR_COMMENT = re.compile(
    r"""\#[^\n]*|(?:\b[a-zA-Z]{1,2})?(?:\"\"\"(?:\\.|[^\\])*?\"\"\"|\'\'\'(?:\\.|[^\\])*?\'\'\'"""
    r"""|"(?:\\.|[^\\"\n])*"|'(?:\\.|[^\\'\n])*')""",
    re.DOTALL,
)
_BEFORE = {
    "elif": "if 0: pass\n",
    "else": "if 0: pass\n",
    "except": "try: pass\n",
    "finally": "try: pass\n",
}
_AFTER = {"try": "\nfinally: pass", "@": "\ndef f(): pass"}


def _tree(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _statements(text: str) -> Iterator[str]:
    """Logical lines, with every string emptied and every line break kept."""

    def emptied(found: re.Match[str]) -> str:
        return "" if found[0].startswith("#") else '""' + " \\\n" * found[0].count("\n") + '""'

    lines, depth = [], 0
    for line in _STRING_OR_COMMENT.sub(emptied, text).split("\n"):
        lines.append(line.rstrip())
        depth += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
        if depth <= 0 and not lines[-1].endswith("\\"):
            yield "\n".join(lines)
            lines, depth = [], 0
    yield from lines  # A bracket was never closed.


def _parses(code: str) -> bool:
    word = re.split(r"\b(?<=\w)|(?<=@)", code, maxsplit=1)[0]
    body = " pass" * code.endswith(":")
    return bool(_tree(_BEFORE.get(word, "") + code + body + _AFTER.get(word, "")))


def _stand_in(code: str) -> str:
    """A statement of the same kind that only mentions the same names."""
    found = re.findall(r"(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", code, re.ASCII)
    names = [e for e in found if not any(map(keyword.iskeyword, e.split(".")))]
    mention = f"({''.join(f'{name},' for name in names)})"
    if not code.endswith(":") and not code.startswith(("except", "elif", "else", "if ", "try")):
        return mention
    word = re.split(r"\W", code, maxsplit=1)[0]
    head = {"except": f"except {mention}", "elif": f"elif {mention}"}.get(word, f"if {mention}")
    return (word if word in ("else", "try") else head) + ":" + f" {mention}" * (code[-1] != ":")


def parse(text: str) -> ast.Module | None:
    """Line numbers are the text's own. What does not parse is reduced to its names."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if tree := _tree(text):
        return tree
    mended, text = [], text.replace("\xa0", " ")  # As pasted from a web page.
    for statement in _statements(re.sub(r"(?m)^([ \t]*)(?:\w+ *= *)?!.*", r"\1pass", text)):
        code = statement.lstrip()
        indent = statement[: len(statement) - len(code)].expandtabs()
        if code.startswith("%"):  # A line magic: only %time and the like are followed by Python.
            code = (
                re.sub(r"^%+(time\w*|prun) +", "", code)
                if re.match(r"%+(time\w*|prun) ", code)
                else "pass" + "\n" * code.count("\n")
            )
        is_sound = not code or _parses(code)
        mended.append(indent + (code if is_sound else _stand_in(code) + "\n" * code.count("\n")))
    return _tree("\n".join(mended)) or _tree("\n".join(map(_unindented, mended)))


def _unindented(statement: str) -> str:
    """Without its blocks, a file still shows what it imports and uses at its margin."""
    is_plain = not statement[:1].isspace() and not statement.rstrip().endswith(":")
    return statement if is_plain and _tree(statement) else "\n" * statement.count("\n")

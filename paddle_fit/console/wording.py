"""From a message to its sentence."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from string import Formatter
from typing import Any

from paddle_fit.console.language import in_english, is_translating, translated
from paddle_fit.model.message import Message
from paddle_fit.model.versions import Capability
from paddle_fit.text import byte_size

_WIDE = "[\u3000-\u9fff\uff00-\uffef]"
_SEAM = "\0"


def _joined(items: Iterable[object], id: str) -> str:
    return say(Message(id)).join(map(say, items))


def _listing(items: Iterable[object], id: str) -> str:
    *others, last = list(items) or [""]
    return say(Message(id, others=others, last=last) if others else last)


def _spaced(items: Iterable[object]) -> str:
    return "".join(each + " " * (not each.endswith("。")) for each in map(say, items)).rstrip(" ")


def _archs(archs: Iterable[int]) -> str:
    return " ".join(str(Capability.from_arch(arch)) for arch in archs) or say(Message("word.none"))


_FORMATS: Mapping[str, Callable[[Any], str]] = {
    "and": lambda items: _listing(items, "word.and"),
    "or": lambda items: _listing(items, "word.or"),
    "commas": lambda items: _joined(items, "word.comma"),
    "parts": lambda items: _joined(items, "word.pause"),
    "clauses": lambda items: _joined(items, "word.semicolon"),
    "phrase": lambda text: translated(say(text)),
    "spaced": _spaced,
    "lines": lambda items: "\n".join(map(say, items)),
    "indented": lambda items: "".join(f"\n  {say(item)}" for item in items),
    "unstopped": lambda sentence: say(sentence).rstrip(".。"),
    "bytes": byte_size,
    "archs": _archs,
}


class _Formatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return _FORMATS[format_spec](value) if format_spec else say(value)


def _filled(text: str, fields: Mapping[str, object]) -> str:
    """Chinese sets a field off with spaces, unless the field turns out to be Chinese too."""
    if not is_translating():
        return _Formatter().vformat(text, (), fields)
    marked = re.sub(f"(?<={_WIDE}) (?={{)|(?<=}}) (?={_WIDE})", _SEAM, text)
    filled = _Formatter().vformat(marked, (), fields)
    return re.sub(f"(?<={_WIDE}){_SEAM}(?={_WIDE})", "", filled).replace(_SEAM, " ")


def template(id: str) -> str | None:
    area, _, key = id.partition(".")
    sentences: Mapping[str, str] = import_module(f"paddle_fit.console.catalogue.{area}").SENTENCES
    return translated(sentences[key], id) if key in sentences else None


def say(value: object) -> str:
    """A message in words; any other value as it prints."""
    value = getattr(value, "as_message", value)
    if not isinstance(value, Message):
        return str(value)
    text = template(value.id)
    if text is None:
        raise KeyError(f"the catalogue has no sentence for {value.id}")
    return _filled(text, value.fields)


def hint_for(message: Message) -> str:
    id = f"{message.id}.hint"
    return say(Message(id, **message.fields)) if template(id) else ""


def english(value: object) -> str:
    with in_english():
        return say(value)

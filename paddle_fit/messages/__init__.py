"""Everything that a person reads. A ``Message`` is a value, and ``say`` gives its sentence.

The English sentences are in ``sentences/``, and the Chinese ones in ``locale/``.
"""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from string import Formatter
from typing import TYPE_CHECKING, Any, Union

from paddle_fit.messages.sentences import SENTENCES
from paddle_fit.messages.text import byte_size

if TYPE_CHECKING:
    from gettext import NullTranslations


class Message:
    """``Message("rule.no-kernels", gpus=..., archs=...)``. A field may hold other messages."""

    __slots__ = ("fields", "id")

    def __init__(self, id: str, /, **fields: object) -> None:
        self.id = id
        self.fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, (list, dict)) else value
            for name, value in fields.items()
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.id, self.fields) == (other.id, other.fields)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"Message({self.id!r}, **{self.fields!r})"


Words = Union[Message, str]
"""A plain string is text from outside, such as a line of a log or a note in a saved profile."""


ENGLISH, CHINESE = LANGUAGES = ("en", "zh")
DOMAIN = "paddle-fit"
FOLDER = Path(__file__).parent / "locale"
LOCALE = "zh_CN"
_WINDOWS_CHINESE = 0x04


class _ThreadState(threading.local):
    is_english = False


_catalogue: NullTranslations | None = None
_for_this_thread = _ThreadState()


def of_the_system(env: Mapping[str, str] = os.environ) -> str:
    """Return the user's language, by gettext's rule that LANGUAGE counts only beside a locale."""
    locale = next(filter(None, map(env.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    if not locale and sys.platform == "win32":
        import ctypes

        primary = ctypes.windll.kernel32.GetUserDefaultUILanguage() & 0x3FF
        return CHINESE if primary == _WINDOWS_CHINESE else ENGLISH
    if locale.partition(".")[0] in ("", "C", "POSIX"):
        return ENGLISH
    codes = (setting[:2].lower() for setting in (*env.get("LANGUAGE", "").split(":"), locale))
    return next((code for code in codes if code in LANGUAGES), ENGLISH)


def speak(language: str) -> None:
    """Set the language of the whole process. The library never does, and so stays in English."""
    global _catalogue
    _catalogue = None
    if language == CHINESE:
        import gettext

        _catalogue = gettext.translation(DOMAIN, FOLDER, [LOCALE])


@contextmanager
def in_english() -> Iterator[None]:
    """Switch to English, for a file that must not depend on who wrote it."""
    before = _for_this_thread.is_english
    _for_this_thread.is_english = True
    try:
        yield
    finally:
        _for_this_thread.is_english = before


def is_translating() -> bool:
    return _catalogue is not None and not _for_this_thread.is_english


def translated(text: str, context: str | None = None) -> str:
    if not (text and _catalogue and is_translating()):
        return text
    return _catalogue.pgettext(context, text) if context else _catalogue.gettext(text)


_WIDE = "[\u3000-\u9fff\uff00-\uffef]"
_SEAM = "\0"


def _joined(items: Iterable[object], id: str) -> str:
    return say(Message(id)).join(map(say, items))


def _listing(items: Iterable[object], id: str) -> str:
    *others, last = list(items) or [""]
    return say(Message(id, others=others, last=last) if others else last)


def _spaced(items: Iterable[object]) -> str:
    return "".join(
        sentence + " " * (not sentence.endswith("。")) for sentence in map(say, items)
    ).rstrip(" ")


def _archs(archs: Iterable[int]) -> str:
    return " ".join(f"{arch // 10}.{arch % 10}" for arch in archs) or say(Message("word.none"))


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
    """Fill in the fields. In Chinese, the spaces around a field go if it is Chinese too."""
    if not is_translating():
        return _Formatter().vformat(text, (), fields)
    marked = re.sub(f"(?<={_WIDE}) (?={{)|(?<=}}) (?={_WIDE})", _SEAM, text)
    filled = _Formatter().vformat(marked, (), fields)
    return re.sub(f"(?<={_WIDE}){_SEAM}(?={_WIDE})", "", filled).replace(_SEAM, " ")


def say(value: object) -> str:
    """Return a message's sentence, or any other value as it prints."""
    value = getattr(value, "as_message", value)
    if not isinstance(value, Message):
        return str(value)
    return _filled(translated(SENTENCES[value.id], value.id), value.fields)


def hint_for(message: Message) -> str:
    id = f"{message.id}.hint"
    return say(Message(id, **message.fields)) if id in SENTENCES else ""


def english(value: object) -> str:
    with in_english():
        return say(value)

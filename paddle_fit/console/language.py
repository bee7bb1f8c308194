"""Which language people are addressed in, and its gettext catalogue."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gettext import NullTranslations

ENGLISH, CHINESE = LANGUAGES = ("en", "zh")
DOMAIN, FOLDER, LOCALE = "paddle-fit", Path(__file__).parent / "locale", "zh_CN"
_WINDOWS_CHINESE = 0x04


class _Exception(threading.local):
    is_english = False


_catalogue: NullTranslations | None = None
_for_this_thread = _Exception()


def of_the_system(env: Mapping[str, str] = os.environ) -> str:
    """In gettext's order, where LANGUAGE counts only beside a locale."""
    locale = next(filter(None, map(env.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    if not locale and sys.platform == "win32":
        import ctypes

        primary = ctypes.windll.kernel32.GetUserDefaultUILanguage() & 0x3FF
        return CHINESE if primary == _WINDOWS_CHINESE else ENGLISH
    if locale.partition(".")[0] in ("", "C", "POSIX"):
        return ENGLISH
    wishes = (each[:2].lower() for each in (*env.get("LANGUAGE", "").split(":"), locale))
    return next((each for each in wishes if each in LANGUAGES), ENGLISH)


def speak(language: str) -> None:
    """For the whole process. The library never calls this, and so stays in English."""
    global _catalogue
    _catalogue = None
    if language == CHINESE:
        import gettext

        _catalogue = gettext.translation(DOMAIN, FOLDER, [LOCALE])


@contextmanager
def in_english() -> Iterator[None]:
    """For what is stored: a file must not depend on who wrote it."""
    before, _for_this_thread.is_english = _for_this_thread.is_english, True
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

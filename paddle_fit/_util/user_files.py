"""Writing the files that people commit and edit: locks, Dockerfiles, profiles and project files.

``save`` is the only way. It replaces only what paddle-fit wrote and nobody has changed since.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from paddle_fit._util.files import (
    MAX_TEXT_FILE,
    decode,
    encoding_of,
    read_bytes,
    unwritable,
    write_atomically,
)
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message

_STAMP = "# End of what paddle-fit wrote. Checksum: "
_STAMP_LINE = rf"(?m)^{re.escape(_STAMP)}(\w*)[ \t]*\n?"
_BOM = "\ufeff"


def checksum(text: str) -> str:
    """Return a checksum that ignores blank lines and trailing blanks, which editors change."""
    from hashlib import sha256

    lines = filter(None, (line.rstrip() for line in text.splitlines()))
    return sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:12]


def stamped(text: str) -> str:
    """Add a last line by which a later run can tell that nobody has changed the text."""
    return f"{text}{_STAMP}{checksum(text)}\n"


def unstamped(text: str) -> str:
    return re.sub(_STAMP_LINE, "", text)


def after_the_stamp(text: str) -> str:
    stamp = re.search(_STAMP_LINE, text)
    return text[stamp.end() :] if stamp else ""


def is_intact_to_the_stamp(text: str) -> bool:
    stamp = re.search(_STAMP_LINE, text)
    return bool(stamp and stamp[1] == checksum(text[: stamp.start()]))


def is_intact(text: str) -> bool:
    return is_intact_to_the_stamp(text) and not after_the_stamp(text).strip()


def _content(path: Path) -> bytes | None:
    return read_bytes(path, Message("files.the-file"), MAX_TEXT_FILE) if path.is_file() else None


class UserFile(NamedTuple):
    """A file as it was before the work began."""

    path: Path
    data: bytes | None
    """None if there was no such file."""
    text: str
    is_replaceable: bool
    """Whether paddle-fit wrote all that it would now replace."""

    @classmethod
    def read(cls, path: Path, is_ours: Callable[[str], bool] = is_intact) -> UserFile:
        data = _content(path)
        if not data or not encoding_of(data):
            return cls(path, data, "", is_replaceable=not data)
        text = decode(data)
        return cls(path, data, text, is_replaceable=not text.strip() or is_ours(text))

    def require_replaceable(self, *, force: bool) -> None:
        if not (self.is_replaceable or force):
            raise BadInput(Message("files.not-ours", path=self.path))

    def holds(self, text: str) -> bool:
        return self.data is not None and self.text == text


def _encoded_like(file: UserFile, text: str) -> bytes | None:
    """Encode the text so that each unchanged line keeps its bytes, or return None if it cannot."""
    from difflib import SequenceMatcher

    if not (file.data and file.text):
        return text.encode()
    encoding = encoding_of(file.data) or "utf_8"
    saved = file.data.decode(encoding)
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", saved.removeprefix(_BOM))
    old, new = (re.findall(r".*\n|.+", version) for version in (file.text, text))
    is_exact = saved.encode(encoding) == file.data and len(lines) == len(old)
    # A code page is only a guess, and new text in the wrong one would be garbled.
    is_safe = encoding.startswith("utf") or {*text} <= {*file.text, *map(chr, range(128))}
    if not (is_exact and is_safe):
        return None
    line_end = max(("\n", "\r\n", "\r"), key=re.findall(r"\r\n?|\n", saved).count)
    result = [line.replace("\n", line_end) for line in new]
    unchanged = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    for start, place, count in unchanged:
        result[place : place + count] = lines[start : start + count]
    return (_BOM * saved.startswith(_BOM) + "".join(result)).encode(encoding)


def _would_lose_its_identity(path: Path) -> bool:
    """Whether a new file in its place would have another owner, or part from its other names."""
    status = path.stat()
    if os.name == "nt" or os.geteuid() == 0:
        return status.st_nlink > 1
    is_our_own = status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups())
    return status.st_nlink > 1 or not is_our_own


def _write(file: UserFile, data: bytes) -> None:
    if file.data is None or not _would_lose_its_identity(file.path):
        write_atomically(file.path, data, durable=True)
        return
    try:
        with file.path.open("r+b") as stream:
            stream.write(data)
            stream.truncate()
    except OSError as error:
        with suppress(OSError):
            file.path.write_bytes(file.data)
        raise unwritable(file.path, error) from None


def save(texts: Mapping[UserFile, str | None], *, force: bool) -> None:
    """Give each file its text, or with None remove it. If one is refused, none is changed."""
    contents: dict[UserFile, bytes | None] = {}
    for file, text in texts.items():
        if _content(file.path) != file.data:
            raise BadInput(Message("files.changed-meanwhile", path=file.path))
        if text is not None and file.holds(text):
            continue
        # A file from before the stamp may still be just what would be written.
        if text is None or not file.holds(unstamped(text)):
            file.require_replaceable(force=force)
        contents[file] = None if text is None else _encoded_like(file, text)
        if text is not None and contents[file] is None:
            if not force:
                raise BadInput(Message("files.not-exact", path=file.path))
            contents[file] = text.encode()
    for file, data in contents.items():
        if data is None:
            file.path.unlink(missing_ok=True)
        else:
            _write(file, data)

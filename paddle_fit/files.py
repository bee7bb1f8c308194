"""Reading files as people save them, and writing files so that nothing is lost."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paddle_fit.errors import BadInput, OperationFailed
from paddle_fit.model.message import Message, Words

MAX_TEXT_FILE = 16_000_000
_VERBATIM = "\\\\?\\"
_PREFERENCE = {
    **dict.fromkeys(("utf_32", "utf_16"), 0),  # These two are offered only with their BOM.
    "utf_8": 1,
    "gb18030": 2,
    "cp1252": 3,
    "latin_1": 4,
    **dict.fromkeys(("utf_32_le", "utf_32_be"), 5),
    **dict.fromkeys(("utf_16_le", "utf_16_be"), 6),
}
"""By looks alone, the library takes short texts such as ``x[a,b]~=1.*`` for UTF-16."""


def encoding_of(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    matches = from_bytes(
        # Colours and progress bars would count against the true encoding.
        data.translate(bytes.maketrans(b"\x1b\b", b"  ")),
        cp_isolation=list(_PREFERENCE),
        steps=1,
        chunk_size=4096,
        threshold=2.1,  # Symbols alone score 2; UTF-16 read byte by byte scores up to 4.
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    ranked = sorted(matches, key=lambda m: (_PREFERENCE[m.encoding], m.chaos, "be" in m.encoding))
    return ranked[0].encoding if ranked else None


def decode(data: bytes, name: object = None) -> str:
    """A user's text: Unicode in any form, or a Chinese or Western Windows code page."""
    if not (encoding := encoding_of(data)):
        raise BadInput(Message("files.unknown-encoding", name=name or Message("files.the-text")))
    text = data.decode(encoding, "replace").replace("\ufeff", "").replace("\0", "")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unreadable(what: Words, path: object, error: OSError) -> BadInput:
    return BadInput(
        Message("files.unreadable", what=what, path=path, fault=error.strerror or error)
    )


def read_bytes(path: Path, what: Words, limit: int) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise unreadable(what, path, error) from None
    if len(data) > limit:
        raise BadInput(Message("files.too-large", path=path, limit=limit, what=what))
    return data


def read_text(path: Path, what: Words, limit: int = MAX_TEXT_FILE) -> str:
    return decode(read_bytes(path, what, limit), path)


def require_known_format(found: int, newest: int, name: object, kind: Words) -> None:
    if found > newest:
        raise BadInput(
            Message("files.newer-format", name=name, kind=kind, found=found, newest=newest)
        )


@contextmanager
def malformed_as(message: Words, hint: Words) -> Iterator[None]:
    """Turn whatever taking a stored document apart can raise into one clear error."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as fault:
        cause: Words = str(fault).partition("\n")[0]
        if isinstance(fault, KeyError):
            cause = Message("files.no-key", key=cause)
        elif fault.args and isinstance(fault.args[0], Message):
            cause = fault.args[0]
        raise BadInput(Message("files.malformed", verdict=message, cause=cause), hint) from None


def write_atomically(path: Path, content: str, durable: bool = False) -> None:
    """Readers see the old file or the new one; if ``durable``, after a power cut too."""
    import threading

    scratch = None
    try:
        is_new = not os.path.lexists(path)  # As in the cache, where each system call counts.
        if not is_new and path.exists() and not path.is_file() and not path.is_dir():
            path.write_bytes(content.encode())  # A pipe or a device cannot be replaced.
            return
        real = path if is_new else Path(os.path.realpath(path))
        if not real.parent.is_dir():
            real.parent.resolve().mkdir(parents=True, exist_ok=True)
        scratch = real.with_name(f".{real.name}.{os.getpid()}-{threading.get_ident()}.tmp")
        with scratch.open("wb") as stream:
            stream.write(content.encode())
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if not is_new and real.is_file():
            scratch.chmod(real.stat().st_mode)
        os.replace(scratch, real)
        scratch = None
    except OSError as error:
        raise OperationFailed(
            Message("files.unwritable", path=path, fault=error.strerror or error)
        ) from None
    finally:
        if scratch:
            with suppress(OSError):
                scratch.unlink()


def at_any_length(path: str | os.PathLike[str]) -> str:
    """Windows refuses a path of 260 characters or more, unless it is written so."""
    if sys.platform != "win32" or os.fspath(path).startswith(_VERBATIM):
        return os.fspath(path)
    whole = os.path.abspath(path)
    return _VERBATIM + (f"UNC{whole[1:]}" if whole.startswith("\\\\") else whole)


def is_there(path: str | os.PathLike[str]) -> bool:
    """A link to nowhere counts."""
    return os.path.lexists(at_any_length(path))


def is_writable(folder: Path) -> bool:
    """By writing. ``os.access`` knows nothing of ACLs, and ``tempfile`` then retries for hours."""
    probe = folder / f".paddle-fit-{os.urandom(4).hex()}.tmp"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch(exist_ok=False)
    except OSError:
        return False
    with suppress(OSError):
        probe.unlink()
    return True


def remove_tree(path: Path) -> None:
    """As much as can be removed. A link is removed, not followed."""
    import shutil

    with suppress(OSError):
        os.unlink(at_any_length(path))
    shutil.rmtree(at_any_length(path), ignore_errors=True)

"""Reading files as people save them, and writing files so that nothing is lost."""

from __future__ import annotations

import codecs
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paddle_fit.errors import BadInput, OperationFailed
from paddle_fit.text import byte_size

MAX_TEXT_FILE = 16_000_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, told by the byte order mark or by where the zero bytes fall."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:4096:2], head[1:4096:2]
    if odd.count(0) > len(odd) / 3 and even.count(0) < len(even) / 10:
        return "utf-16-le"
    if even.count(0) > len(even) / 3 and odd.count(0) < len(odd) / 10:
        return "utf-16-be"
    return None


def decode_narrow(data: bytes) -> str:
    """UTF-8, else the Chinese Windows code page, else the Western one."""
    for encoding in ("utf-8", "gb18030"):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    return data.decode("cp1252", "replace")


def decode(data: bytes) -> str:
    wide = wide_encoding(data)
    text = data.decode(wide, "replace") if wide else decode_narrow(data)
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def unreadable(what: str, path: object, error: OSError) -> BadInput:
    return BadInput(f"Cannot read {what} {path}: {error.strerror or error}.", "Check the path.")


def read_text(path: Path, what: str, limit: int = MAX_TEXT_FILE) -> str:
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise unreadable(what, path, error) from None
    if len(data) > limit:
        raise BadInput(
            f"{path} is over {byte_size(limit)}, the limit for {what}.",
            "Check that it is the right file.",
        )
    return decode(data)


def require_known_format(found: int, newest: int, name: object, kind: str) -> None:
    if found > newest:
        raise BadInput(
            f"{name} is a {kind} of format {found}; this paddle-fit reads up to format {newest}.",
            "Upgrade paddle-fit.",
        )


@contextmanager
def malformed_as(message: str, hint: str) -> Iterator[None]:
    """Turn whatever taking a stored document apart can raise into one clear error."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as fault:
        cause = (
            f"it has no {fault}" if isinstance(fault, KeyError) else str(fault).partition("\n")[0]
        )
        raise BadInput(f"{message}: {cause}.", hint) from None


def write_atomically(path: Path, content: str, durable: bool = False) -> None:
    """Readers see the old file or the new one; if ``durable``, after a power cut too."""
    scratch = None
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            path.write_bytes(content.encode())  # A pipe or a device cannot be replaced.
            return
        real = Path(os.path.realpath(path))
        real.parent.mkdir(parents=True, exist_ok=True)
        scratch = real.with_name(f".{real.name}.{os.getpid()}-{threading.get_ident()}.tmp")
        with scratch.open("wb") as stream:
            stream.write(content.encode())
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if real.is_file():
            scratch.chmod(real.stat().st_mode)
        os.replace(scratch, real)
        scratch = None
    except OSError as error:
        raise OperationFailed(
            f"Cannot write {path}: {error.strerror or error}.",
            "Check the free space and the permissions there.",
        ) from None
    finally:
        if scratch:
            with suppress(OSError):
                scratch.unlink()


def remove_tree(path: Path) -> None:
    """As much as can be removed. A link is removed, not followed."""
    import shutil

    with suppress(OSError):
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)

"""The user's Python files and notebooks, as syntax trees, whatever state they are in."""

from __future__ import annotations

import ast
import json
import keyword
import mimetypes
import os
import re
import stat
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from paddle_fit._util.files import unreadable
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message, Words
from paddle_fit.messages.text import one_line
from paddle_fit.model.events import Reporter

MAX_SOURCE = 4_000_000
MAX_NOTEBOOK = 200_000_000
_SUFFIXES = (".py", ".pyw", ".pyx", ".ipy", ".ipynb")
_SKIPPED_FOLDERS = ("site-packages", "dist-packages", "node_modules", "__pycache__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_PROJECT_MARKS = ("[Rr]equirement*", "pyproject.toml", "setup.py", "Pipfile", "environment.y*ml")
_ENVIRONMENT_FOLDERS = ("bin", "scripts", "include", "share", "pkgs", "library")
_CELL_OF_ANOTHER_LANGUAGE = re.compile(
    r"\s*%%(bash|sh|sx|system|cmd|html|js|javascript|latex|markdown|perl|ruby|svg|sql|R"
    r"|script(?!.*python)|(write)?file(?!.*\.py\b))\b"
)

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
_DOTTED_NAME = r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*"
_PROMPT = re.compile(r"(?m)^[ \t]*(?:>>>|In \[\d*\]:|\.\.\.:?(?= )) ?")
_SHELL_ESCAPE = re.compile(r"(?m)^([ \t]*)(?:\w+ *= *)?!(?!=).*")
_NEVER_IN_BRACKETS = re.compile(r"\s*(import|def|class|return|try|while|with|from \S+ import)\b")


def _try_parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _blank_out(found: re.Match[str]) -> str:
    """Reduce a comment or a string to its line breaks and to the names that may matter."""
    text = found[0]
    if text.startswith("#"):
        return ""
    if re.fullmatch(r"""["'][\w.]*["']""", text):  # A module to import, or a keyword.
        return text
    is_formatted = re.match(r"[rR]?[fFtT]", text)
    names = re.findall(rf"(?<!\{{)\{{\s*({_DOTTED_NAME})", text) if is_formatted else ()
    fields = "".join(f"{{{name}}}" for name in names if not keyword.iskeyword(name))
    return f'f"{fields}"' + " \\\n" * text.count("\n") + ' ""'


def _statements(text: str) -> Iterator[str]:
    """Yield logical lines, with every string emptied and every line break kept."""
    lines: list[str] = []
    depth = 0
    for line in _STRING_OR_COMMENT.sub(_blank_out, text).split("\n"):
        if depth > 0 and _NEVER_IN_BRACKETS.match(line):  # A bracket was never closed.
            yield from lines
            lines = []
            depth = 0
        lines.append(line.rstrip())
        depth += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
        if depth <= 0 and not lines[-1].endswith("\\"):
            yield "\n".join(lines)
            lines = []
            depth = 0
    yield from lines


def _parses(code: str) -> bool:
    word = re.split(r"\b(?<=\w)|(?<=@)", code, maxsplit=1)[0]
    body = " pass" if code.endswith(":") else ""
    return bool(_try_parse(_BEFORE.get(word, "") + code + body + _AFTER.get(word, "")))


def _placeholder(code: str) -> str:
    """Return a statement of the same kind that only mentions the same names."""
    found = re.findall(rf"""(?<![\w."']){_DOTTED_NAME}""", code, re.ASCII)
    names = [name for name in found if not any(map(keyword.iskeyword, name.split(".")))]
    mention = f"({''.join(f'{name},' for name in names)})"
    if not code.endswith(":") and not code.startswith(("except", "elif", "else", "if ", "try")):
        return mention
    word = re.split(r"\W", code, maxsplit=1)[0]
    head = {"except": f"except {mention}", "elif": f"elif {mention}"}.get(word, f"if {mention}")
    if word in ("else", "try"):
        head = word
    return f"{head}:" if code.endswith(":") else f"{head}: {mention}"


def _repair(code: str) -> str:
    """Return a statement that this Python parses, reduced to its names if need be."""
    if not code or _parses(code):
        return code
    if ";" in code:
        return "; ".join(_repair(part.strip()) for part in code.split(";") if part.strip())
    if re.match(r"(import|from)\s+paddle(ocr)?\b", code):
        raise SyntaxError(code)  # What it binds is lost, and every use of that with it.
    # Python 2's print, and the magics that run the rest of their line.
    if found := re.match(r"(print\b[ >]*|%+(time\w*|prun|memit|debug) +)(?=\S)", code):
        rest = code[found.end() :]
        if _try_parse(rest):
            return rest
    elif code.startswith("%"):
        return "pass"
    return _placeholder(code)


def _reindented(statements: Sequence[tuple[int, str]]) -> Iterator[str]:
    """Put each statement into the nearest block, as if its indent had been right."""
    blocks: list[int] = []
    following = [width for width, code in reversed(statements) if code.strip()]
    for width, code in statements:
        if not code.strip():
            yield code
            continue
        following.pop()
        while blocks and width <= blocks[-1]:
            blocks.pop()
        indent = " " * len(blocks)
        if not code.rstrip().endswith(":"):
            yield indent + code
        elif following and following[-1] > width:
            blocks.append(width)
            yield indent + code
        else:
            yield indent + re.sub(r":(\n*)\Z", r": pass\1", code)


def _without_its_block(code: str) -> str:
    """Make a statement stand alone, for a file with an ``else`` that has no ``if``."""
    if _try_parse(code):
        return code
    head, _, body = code.partition(":")
    is_one_line = body.strip() and _try_parse(body.strip())
    inner = (
        f"{_placeholder(f'_ {head}')}; {body.strip()}"
        if is_one_line
        else _placeholder(f"_ {code} _")
    )
    return inner + "\n" * (code.count("\n") - inner.count("\n"))


def parse(text: str) -> ast.Module:
    """Parse the text, keeping its line numbers. Raise ``SyntaxError`` if uses would be lost."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if tree := _try_parse(text):
        return tree
    # As pasted from a web page or a terminal, or typed with a Chinese keyboard.
    text = re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFKC", text))
    statements = []
    for statement in _statements(_SHELL_ESCAPE.sub(r"\1pass", _PROMPT.sub("", text))):
        code = statement.lstrip()
        width = len(statement[: len(statement) - len(code)].expandtabs())
        repaired = _repair(code)
        statements.append((width, repaired + "\n" * (statement.count("\n") - repaired.count("\n"))))
    tree = _try_parse("\n".join(_reindented(statements)))
    tree = tree or _try_parse("\n".join(_without_its_block(code) for _, code in statements))
    if not tree:
        raise SyntaxError
    return tree


def cannot_read(path: object, fault: Words) -> BadInput:
    """Return the error for source that may use Paddle. An answer without it is a guess."""
    return BadInput(Message("program.unreadable", path=one_line(str(path)), fault=fault))


def _raise_unreadable(error: OSError) -> None:
    raise cannot_read(error.filename, error.strerror or "") from None


def _is_source(path: Path) -> bool:
    if path.name.startswith(".#"):  # Emacs marks an open file with a link to nowhere.
        return False
    suffix = path.suffix.lower()
    if suffix in _SUFFIXES or suffix in mimetypes.types_map:  # A data set is not opened.
        return suffix in _SUFFIXES
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as script:
        return bool(re.match(rb"#!.*(python|uv run)", script.readline(256)))


def _is_shared(folder: Path) -> bool:
    """Whether the folder belongs to no one project, as the home folder and /tmp do."""
    is_open_to_all = os.name != "nt" and folder.stat().st_mode & stat.S_ISVTX
    return bool(is_open_to_all) or folder in (Path.home(), folder.parent)


def root_of(folder: Path) -> Path:
    """Return the repository that holds the folder, or else the nearest project, or the folder."""
    folder = folder.resolve()
    above = [folder, *takewhile(lambda parent: not _is_shared(parent), folder.parents)]
    for marks in ([".git"], _PROJECT_MARKS):
        for candidate in above:
            if any(any(candidate.glob(mark)) for mark in marks):
                return candidate
    return folder


def is_environment(folders: Sequence[str], files: Sequence[str]) -> bool:
    return any(mark in files or mark in folders for mark in _ENVIRONMENT_MARKS)


def _files_in(top: str, reporter: Reporter) -> Iterator[Path]:
    visited = set()
    for folder, folders, files in os.walk(top, onerror=_raise_unreadable, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        skipped: tuple[str, ...] = _SKIPPED_FOLDERS
        if is_environment(folders, files):
            # People keep their code beside pyvenv.cfg; in the folder that they name, in lib/ too.
            skipped += _ENVIRONMENT_FOLDERS
            if folder != top:
                skipped += ("lib", "lib64")
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and name.lower() not in skipped
        )
        for path in (Path(folder, name) for name in sorted(files)):
            if _is_source(path):
                yield path
            elif not (path.suffix or path.name.startswith(".") or os.path.exists(path)):
                reporter.warn(Message("program.broken-link", path=one_line(str(path))))


def files_under(paths: Sequence[str], reporter: Reporter) -> list[Path]:
    found: list[Path] = []
    for name in map(os.path.expanduser, paths):
        try:
            os.stat(name)
            inside = list(_files_in(name, reporter)) if os.path.isdir(name) else [Path(name)]
        except OSError as error:
            raise unreadable(Message("program.the-code"), error.filename or name, error) from None
        if not inside:
            raise BadInput(Message("program.no-python", path=name))
        found += inside
    return list(dict.fromkeys(found))


def _cells(text: str) -> Iterator[tuple[int, str]]:
    notebook = json.loads(text)
    sheets = [notebook] if "cells" in notebook else notebook["worksheets"]
    for number, cell in enumerate((cell for sheet in sheets for cell in sheet["cells"]), 1):
        source = "".join(cell.get("source") or cell.get("input") or "")
        if cell["cell_type"] == "code" and not _CELL_OF_ANOTHER_LANGUAGE.match(source):
            yield number, source


def _contents(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise cannot_read(path, Message("program.not-a-file"))
        if size > MAX_NOTEBOOK:
            raise cannot_read(path, Message("program.too-large", limit=MAX_NOTEBOOK))
        data = path.read_bytes()
    except OSError as error:
        raise cannot_read(path, error.strerror or "") from None
    if data.startswith(b"version https://git-lfs."):
        raise cannot_read(path, Message("program.lfs-pointer"))
    return data


def mentions_paddle(path: Path) -> bool:
    """Whether the word occurs at all. Skipping the other files makes a huge folder quick."""
    return b"paddle" in _contents(path).replace(b"\0", b"")


def is_valid_python(path: Path) -> bool:
    return path.suffix != ".py" or all(_try_parse(text) for _, text in _texts_of(path))


def trees_of(path: Path) -> Iterator[tuple[str, ast.Module]]:
    """Yield the file, or each of its cells, after the prefix of its places: ``train.py:``."""
    for prefix, text in _texts_of(path):
        try:
            yield prefix, parse(text)
        except SyntaxError:
            raise cannot_read(prefix.rstrip(":"), Message("program.not-python")) from None


def _texts_of(path: Path) -> list[tuple[str, str]]:
    data = _contents(path)
    # Paddle's names are ASCII, so only the form of Unicode matters, and no code page does.
    text = data.decode(json.detect_encoding(data), "replace")
    here = Path.cwd()
    name = one_line(str(path.relative_to(here) if path.is_relative_to(here) else path))
    # A notebook that was saved under another name would parse as one Python dictionary.
    if path.suffix.lower() == ".ipynb" or re.match(r'\s*\{\s*"cells"\s*:', text):
        try:
            return [(f"{name}:cell {number}:", source) for number, source in _cells(text)]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise cannot_read(path, Message("program.not-a-notebook")) from None
    if len(data) > MAX_SOURCE:
        raise cannot_read(path, Message("program.too-large", limit=MAX_SOURCE))
    return [(f"{name}:", text)]

"""The syntax of a requirements file: its lines, their options, and bare paths and URLs."""

from __future__ import annotations

import optparse
import os
import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, NoReturn
from urllib.parse import unquote, urlsplit

from paddle_fit._util.files import decode
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import expand_variables, split_userinfo
from paddle_fit.messages.text import one_line
from paddle_fit.model.urls import as_url, filename_of, local_path

MAX_LINE = 100_000
Option = tuple[str, str]
"""A long name and its value, which is empty for a switch."""
_WITH_VALUES = (
    "--requirement -r",
    "--constraint -c",
    "--editable -e",
    "--index-url --pypi-url -i",
    "--extra-index-url",
    "--find-links -f",
    "--trusted-host",
    "--only-binary",
    "--no-binary",
    "--all-releases",
    "--only-final",
    "--use-feature",
    "--hash",
    "--config-settings -C",
)
_SWITCHES = ("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes")
_NAME_LISTS = ("--only-binary", "--no-binary", "--all-releases", "--only-final")
_COMMENT = re.compile(r"(?:^|\s)#")


class Line(NamedTuple):
    requirement: str
    options: tuple[Option, ...] = ()
    stray: tuple[str, ...] = ()
    """Words among the options that belong to none."""


def decode_requirements(data: bytes, name: str) -> str:
    """Decode the file, in the encoding that it declares if it does (PEP 263)."""
    declared = re.match(rb"(?:.*\n)??#.*?coding[:=][ \t]*([-\w.]+)", data)
    if not declared or data.startswith(b"\xef\xbb\xbf"):
        return decode(data, name)
    encoding = declared[1].decode()
    try:
        return data.decode(encoding)
    except (LookupError, ValueError):
        raise BadInput(Message("inputs.wrong-coding", name=name, encoding=encoding)) from None


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield numbered lines, with continuations joined, comments dropped and ``${X}`` expanded."""
    start = 1
    pending = []
    for number, line in enumerate([*text.replace("\xa0", " ").splitlines(), ""], 1):
        # Blanks after a backslash are an error to pip, unless they are part of a comment.
        line = line if _COMMENT.search(line) else line.rstrip()
        is_comment = line.lstrip().startswith("#")
        if line.endswith("\\") and not is_comment:
            pending.append(line.strip("\\"))
            continue
        joined = _COMMENT.split("".join(pending) + ("" if is_comment else line), maxsplit=1)[0]
        if joined := joined.strip():
            yield start, expand_variables(joined)
        start = number + 1
        pending = []


@cache
def _parser() -> optparse.OptionParser:
    """Return a parser of optparse, as in pip, so that abbreviations mean the same."""

    class Parser(optparse.OptionParser):
        def error(self, msg: str) -> NoReturn:
            unknown = re.fullmatch(r"no such option: (.*)", msg)
            raise ValueError(
                Message("inputs.no-such-option", option=one_line(unknown[1], 200))
                if unknown
                else msg
            )

    def record(option: optparse.Option, _: str, value: str | None, parser: Parser) -> None:
        name = option.get_opt_string()
        if value == "" or (value and value.startswith("-") and name in _NAME_LISTS):
            raise ValueError(Message("inputs.needs-a-value", name=name))
        if value and name.endswith(("index-url", "find-links")):
            urlsplit(split_userinfo(value)[0])  # For its ValueError, while the line is known.
        vars(parser.values)["given"].append((name, value or ""))

    parser = Parser(add_help_option=False)
    for names in _WITH_VALUES:
        parser.add_option(*names.split(), action="callback", callback=record, type="string")
    for name in _SWITCHES:
        parser.add_option(name, action="callback", callback=record)
    return parser


def parse_line(text: str) -> Line:
    """Split a line into its requirement and options. Raise ValueError if it is malformed."""
    if len(text) > MAX_LINE:
        raise ValueError(Message("inputs.long-line", limit=MAX_LINE))
    first_option = re.search(r"(?:^|\s)-", text)
    if not first_option:
        return Line(text.strip())
    requirement = text[: first_option.start()]
    options = text[first_option.start() :]
    # pip drops the backslashes of Windows paths too, and then finds no such file.
    words = shlex.split(options.replace("\\", "\\\\") if os.name == "nt" else options)
    given: list[Option] = []
    _, stray = _parser().parse_args(words, optparse.Values({"given": given}))
    return Line(requirement.strip(), tuple(given), tuple(stray))


def effective_options(line: Line) -> list[Option]:
    """Return the options that pip acts on, in its order. It skips the others."""

    def given(*names: str) -> list[Option]:
        return [option for name in names for option in line.options if option[0] == name]

    # These take effect while the line is parsed, whatever else is on it.
    lists = [option for option in line.options if option[0] in _NAME_LISTS]
    if line.requirement:
        return lists + given("--hash", "--config-settings")
    if editables := given("--editable"):
        return lists + editables[:1] + given("--config-settings")
    if includes := given("--requirement", "--constraint"):
        return lists + includes[:1]
    return [
        *lists,
        *given("--no-index"),
        *given("--index-url")[-1:],
        *given("--extra-index-url"),
        *given("--find-links")[:1],
        *given("--trusted-host", "--pre", "--prefer-binary"),
        *given("--require-hashes", "--no-require-hashes", "--use-feature"),
    ]


_ARCHIVE = r"(?i)\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.(gz|bz2|xz|lz|lzma))$"
_URL = r"(?i)[\w+]+://|file:|(git|hg|svn|bzr)\+\w+:"
_NAMED_URL = r"[A-Za-z0-9][\w.-]*\s*(\[[^\]]*\])?\s*@"


class ParsedRequirement(NamedTuple):
    named: str = ""
    """The text before the marker. Empty where only a build can tell the name."""
    url: str = ""
    """Set only for a bare path or URL."""
    extras: str = ""
    marker: str = ""

    def text(self, built_name: str = "") -> str:
        head = self.named or f"{built_name}{self.extras} @ {self.url}"
        return f"{head} ; {self.marker}" if self.marker else head


def absolute_url(location: str) -> str:
    """Return a URL. Relative paths, ``file:../x`` too, start at the working directory."""
    if location[:5].lower() != "file:":
        return location if re.match(_URL, location) else as_url(location)
    address, mark, fragment = location.partition("#")
    return as_url(str(local_path(address))) + mark + fragment


def parse_requirement_text(text: str, *, editable: bool = False) -> ParsedRequirement:
    """Split a requirement, path or URL. It opens no file, since the marker may be false."""
    is_url = re.match(_URL, text)
    head, *marker = (part.strip() for part in re.split(r";\s" if is_url else ";", text, maxsplit=1))
    entry = ParsedRequirement(marker="".join(marker))
    location, extras = re.findall(r"(?s)^(.*?)(\[[\w\s,.-]*\])?$", head)[0]
    looks_like_path = editable or re.search(rf"{_ARCHIVE}|^\.|[/\\]", location)
    is_path = looks_like_path and (not re.match(_NAMED_URL, head) or os.path.exists(location))
    if not (is_url or is_path):
        return entry._replace(named=head)
    url = absolute_url(location)
    if editable and re.match(r"(git|hg|svn|bzr):", url):
        url = f"{url.partition(':')[0]}+{url}"
    name = ""
    if filename_of(url).endswith(".whl"):
        name = filename_of(url).partition("-")[0]
    elif egg := re.search(r"[#&]egg=([^&]+)", url):
        name = unquote(egg[1])
    return entry._replace(named=name and f"{name}{extras} @ {url}", url=url, extras=extras)

"""Requirements as pip reads them, with the file and line in every error."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urljoin

from packaging.requirements import InvalidRequirement, Requirement

from paddle_fit.errors import BadInput
from paddle_fit.files import MAX_TEXT_FILE, decode, read_text
from paddle_fit.index.inputs import Inputs, Wanted, canonical
from paddle_fit.net.http import Http
from paddle_fit.net.urls import as_url, filename_of, inert_with_fragment, is_remote
from paddle_fit.text import one_line, without_credentials

MAX_INCLUDE_DEPTH = 20
MAX_REQUIREMENTS = 10_000
MAX_LINE = 100_000
COMMAND_LINE = "the command line"
_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
    "-C": "--config-settings",
}
_LOCATIONS = ("--index-url", "--extra-index-url", "--find-links")
_KEPT_VALUES = (*_LOCATIONS, "--trusted-host", "--only-binary", "--no-binary")
_VALUES = (*_KEPT_VALUES, *_SHORT.values(), "--hash", "--use-feature", "--global-option")
_SWITCHES = ("--no-index", "--pre", "--prefer-binary", "--require-hashes")
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip")


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    start, pending = 1, []
    for number, line in enumerate([*text.replace("\xa0", " ").split("\n"), ""], 1):
        is_comment = line.lstrip().startswith("#")
        if line.rstrip().endswith("\\") and not is_comment:
            pending.append(line.rstrip()[:-1])
            continue
        joined = re.split(
            r"(?:^|\s)#", "".join(pending) + ("" if is_comment else line), maxsplit=1
        )[0]
        if joined.strip():
            yield (
                start,
                re.sub(
                    r"\$\{([A-Z0-9_]+)\}", lambda m: os.environ.get(m[1]) or m[0], joined.strip()
                ),
            )
        start, pending = number + 1, []


def _split_options(text: str) -> Iterator[tuple[str, str]]:
    words = iter(shlex.split(text.replace("\\", "\\\\")))
    for word in words:
        if word[:2] in _SHORT:
            option, value = _SHORT[word[:2]], word[2:].lstrip("=")
        else:
            option, _, value = word.partition("=")
            # pip accepts any unambiguous start of a long option.
            completions = {known for known in (*_VALUES, *_SWITCHES) if known.startswith(option)}
            if option not in completions and len(completions) != 1:
                raise ValueError(f"pip has no option {option} for requirements files")
            option = option if option in completions else completions.pop()
        if option in _VALUES and not (value := value or next(words, "")):
            raise ValueError(f"{option} needs a value")
        yield option, value


def sha256_hashes(given: Sequence[str]) -> frozenset[str]:
    """Of ``algorithm:digest`` values. Having only others must not pass for having none."""
    found = frozenset(
        value[7:].lower() for value in given if re.fullmatch(r"(?i)sha256:[0-9a-f]{64}", value)
    )
    if given and not found:
        raise ValueError("none of its hashes is a valid SHA-256, the only kind that is checked")
    return found


def _beside(base: str, location: str) -> str:
    if is_remote(base):
        return urljoin(base, location)
    return location if "://" in location else os.path.join(os.path.dirname(base), location)


class Reader:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._wanted: dict[bool, list[Wanted]] = {False: [], True: []}
        self._options: list[tuple[str, str]] = []
        self._finished: set[tuple[str, bool]] = set()

    @property
    def inputs(self) -> Inputs:
        return Inputs(
            tuple(self._wanted[False]),
            tuple(self._wanted[True]),
            tuple(dict.fromkeys(self._options)),
        )

    def add_argument(self, text: str) -> None:
        if text.endswith((".txt", ".in", ".toml", ".lock")) and os.path.isfile(text):
            raise BadInput(f"{text} is a file of requirements.", f"Pass it as -r {text}.")
        self._add(text, COMMAND_LINE, COMMAND_LINE, constraint=False)

    def add_file(self, name: str, constraint: bool = False, including: Sequence[str] = ()) -> None:
        identity = name if is_remote(name) else os.path.realpath(name)
        if identity in including or len(including) > MAX_INCLUDE_DEPTH:
            chain = " -> ".join(os.path.basename(each) for each in (*including, identity))
            raise BadInput(
                f"Requirements files include each other without end: {chain}.",
                "Remove one of the -r or -c lines.",
            )
        if (identity, constraint) in self._finished:
            return
        if is_remote(name):
            text = decode(self._http.body(self._http.open(name), MAX_TEXT_FILE))
        else:
            text = read_text(Path(name), "a requirements file")
        shown = one_line(without_credentials(name if is_remote(name) else os.path.normpath(name)))
        if name.lower().endswith(".toml"):
            self._add_project(text, shown, constraint)
        else:
            for number, line in _logical_lines(text):
                self._add_line(line, name, shown, number, constraint, (*including, identity))
        self._finished.add((identity, constraint))

    def _add_line(
        self,
        line: str,
        name: str,
        shown: str,
        number: int,
        constraint: bool,
        including: Sequence[str],
    ) -> None:
        where, origin = f"{shown}, line {number}", f"{'-c' if constraint else '-r'} {shown}"
        try:
            if len(line) > MAX_LINE:
                raise ValueError(f"the line is over {MAX_LINE} characters")
            first_option = re.search(r"(?:^|\s)-", line)
            cut = first_option.start() if first_option else len(line)
            options = list(_split_options(line[cut:]))
            hashes = sha256_hashes([value for option, value in options if option == "--hash"])
        except ValueError as fault:
            raise BadInput(f"{where}: {fault}.", "Correct that line.") from None
        if line[:cut].strip():
            self._add(line[:cut], where, origin, constraint, hashes)
            return
        for option, value in options:
            if option in ("--requirement", "--constraint"):
                included = _beside(name, value)
                if not is_remote(included) and not os.path.isfile(included):
                    raise BadInput(f"{where}: there is no file {included}.", "Correct that line.")
                self.add_file(included, constraint or option == "--constraint", including)
            elif option == "--editable":
                self._add(value, where, origin, constraint, editable=True)
            elif option == "--find-links" and os.path.exists(_beside(name, value)):
                self._options.append((option, as_url(_beside(name, value))))
            elif option in (*_KEPT_VALUES, *_SWITCHES):
                self._options.append((option, value))

    def _add_project(self, text: str, shown: str, constraint: bool) -> None:
        project: Any = parse_toml(text, shown).get("project")
        listed = project.get("dependencies", []) if isinstance(project, dict) else None
        if not isinstance(listed, list) or "dependencies" in str(project.get("dynamic")).replace(
            "optional-dependencies", ""
        ):
            raise BadInput(
                f"{shown} has no static [project] dependencies.",
                "List them there, or pass a requirements file.",
            )
        for entry in map(str, listed):
            line = text.count("\n", 0, max(text.find(entry), 0)) + 1
            self._add(entry, f"{shown}, line {line}", shown, constraint)

    def _add(
        self,
        text: str,
        where: str,
        origin: str,
        constraint: bool,
        hashes: frozenset[str] = frozenset(),
        editable: bool = False,
    ) -> None:
        if len(self._wanted[constraint]) >= MAX_REQUIREMENTS:
            raise BadInput(
                f"{where}: more than {MAX_REQUIREMENTS} requirements.",
                "Check that it is the right file.",
            )
        try:
            requirement = Requirement(self._named(text.strip()))
        except (InvalidRequirement, RecursionError) as fault:
            raise BadInput(
                f"{where}: {one_line(text, 200)!r} is not a valid requirement: "
                f"{str(fault).splitlines()[0][:200]}.",
                "Write it as pip expects, such as paddleocr>=2.7,<3.",
            ) from None
        if requirement.url:
            url = (
                self._http.adopt(requirement.url) if is_remote(requirement.url) else requirement.url
            )
            requirement.url = inert_with_fragment(url if "://" in url else as_url(url))
        self._wanted[constraint].append(Wanted(requirement, origin, hashes, editable))

    def _named(self, text: str) -> str:
        """A bare path or URL, as ``name @ url``."""
        is_url = re.match(r"[\w+]+://", text)
        location, *marker = re.split(r";\s" if is_url else ";", text, maxsplit=1)
        location, extras = re.findall(r"(?s)^(.*?)(\[[\w\s,.-]*\])?$", location.strip())[0]
        is_path = (
            location.startswith(".")
            or "/" in location
            or "\\" in location
            or location.endswith(_ARCHIVES)
        )
        if not is_url and not (is_path and os.path.exists(location)):
            if is_path and "@" not in location:
                raise InvalidRequirement("there is no such file or folder")
            return text
        url = location if is_url else as_url(location)
        if filename_of(url).endswith(".whl"):
            name = filename_of(url).partition("-")[0]
        elif egg := parse_qs(url.partition("#")[2]).get("egg"):
            name = egg[0]
        else:
            from paddle_fit.index.sdist import source_tree_metadata

            name = canonical(source_tree_metadata(self._http, url)[0].name)
        return f"{name}{extras} @ {url}" + "".join(f" ; {each}" for each in marker)


def parse_toml(text: str, name: str) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as fault:
        raise BadInput(f"{name} is not valid TOML: {fault}.", "Correct that line.") from None


def read_inputs(
    http: Http, arguments: Sequence[str], files: Sequence[str] = (), constraints: Sequence[str] = ()
) -> Inputs:
    reader = Reader(http)
    for argument in arguments:
        reader.add_argument(argument)
    for name in files:
        reader.add_file(name)
    for name in (*constraints, *http.config.constraints):
        reader.add_file(name, constraint=True)
    return reader.inputs

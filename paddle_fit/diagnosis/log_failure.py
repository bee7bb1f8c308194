"""A log's failure as a structure: its exceptions, who raised each, and what was missing.

A pasted log may have lost its line ends, or have a prefix on each line, so no pattern relies on
where a line begins.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from paddle_fit.messages.text import one_line
from paddle_fit.model.inputs import canonical

_MOST_ERRORS = 40
_ERROR = (
    r"\b(\w{0,40}(?:Error|Exception|NotMet|Failure)|(?!dlerror)\w{0,8}error|ERROR|NotFound|Timeout"
    r"|error while loading shared libraries|Call stacks) ?[:：] ?"
)
_END_OF_TEXT = r'Traceback \(most|During handling of|The above exception|File "|\b[WI]\d{4} \d\d:'
_LONGEST_TEXT = 700
_FRAME = (
    r'File "?([^"\n,]{1,300}?\.py[cx]?)"?(?:, line \d+|:\d+)?,? in ([\w<>]+)'
    r"|(?:File )?(\S+\.py)(?:\]\(\S+\))?(?: in (\S+)|:\d+\n)"  # As notebooks write it.
)
_LAST_WORDS = (
    r"(?im)^(?!.*(dlerror|dynamic_loader))"  # These only warn.
    r".*(\bfail(ed)?\b|No such file or directory).*(?=(\n.*)?\s*\Z)"
)
_PACKAGE = r"(?:site|dist)-packages[/\\]+([\w-]+)"
_BUNDLED_PACKAGE = r"(?:^|(?:\.\.|_MEI\d+|_internal)[/\\])(paddle(?:ocr|x|nlp|speech|hub)?)[/\\]"
_STANDARD = r"(?i)<frozen|pyinstaller|importlib|[/\\]lib[/\\](python\d|\w+(\\\w+)?\.py)"
_NOT_THE_USERS = rf"{_STANDARD}|{_PACKAGE}|{_BUNDLED_PACKAGE}|__init__"
_FILE = r"""([^\s'"():,]{1,300}\.(?:so[\d.]*|dll|pyd|dylib))"""
_LIBRARY = (
    rf"{_FILE}\W{{0,3}}(?:cannot open shared|无法打开共享|or one of its dep|was not found)",
    rf"(?:dynamic library \(|Could not (?:locate|load library|find module) '?|找不到 ?){_FILE}",
    r"Library not loaded: '?(\S+\.dylib)",
    r"\b(geos_c|sndfile|tensorrt)(?: or load| library not found| api \w+ failed)",
)
_SPELLED_AS = {"geos_c": "libgeos_c", "sndfile": "libsndfile.so.1", "tensorrt": "nvinfer"}
_SYMBOL = (
    r"(?:undefined symbol|Symbol not found|未定义的符号):? (\w+)"
    r"|(procedure could not be|找不到指定的程序)"
)
_MODULE = r"No module named '?([\w.]+\w)"
_NAME = (
    r"cannot import name '(?P<name>\w+)' from [\w ]{0,30}'(?P<owner>[\w.]+)'",
    r"module '(?P<owner>[\w.]+)' has no attribute '(?P<name>\w+)'",
    r"`(?P<owner>np)\.(?P<name>\w+)` was removed",
)
_UNBUILT = (
    r"(?:Failed building wheel for|Could not build wheels for) ([\w.-]+)",
    r"Failed to build [`']?(?!install|one)([\w.-]+)",
    r"Failed to build installable[^(]{0,60}\(([\w.-]+)",
    r"(?:Building wheel|Running setup.py install) for ([\w.-]+)[^\n]{0,40}(?:error|did not run)",
    r"pip-(?:install|build)-(?!env)\w+[/\\]+([A-Za-z\d.-]+)",
)
_BUILD_FAILED = (
    r"Failed (?:building wheel|to build)|Could not build wheels|did not run successfully"
    r"|metadata-generation-failed|Command errored out with exit|failed with error code 1 in"
    r"|Visual C\+\+ 14\.0 (?:or greater )?is required|pip-build-env-\S+ line"
    r"|error: command '"
)
_SDIST = r"([\w.-]+?)-(\d[\w.]*?)\.(?:tar\.gz|zip)\b"
_UNLISTED = r"(?:satisfies the requirement|distribution found for) ([\w.-]+)(?:==([\w.]+))?"
_FREEZERS = {
    "Nuitka": r"(?i:nuitka)|\bonefile_\d|\w\.dist[/\\]\w",
    "PyInstaller": r"(?i:pyinstaller)|pyimod\d|_MEI\d|\[PYI-|Failed to execute script"
    r'|[/\\]_internal[/\\]paddle|File "paddle(?:ocr|x)?[/\\]'
    # Only inside a bundle has an imported file a relative path and no line of source.
    r'|in \w+\s+File "\w+[/\\][^"]+", line \d+, in \w+\s+\w+Error',
}
_LOADS_A_MODEL = (
    r"(?i)predictor|download|pretrained|official_models|hoster|\.pd(model|iparams|params)"
)


def _search(patterns: Iterable[str], text: str) -> re.Match[str] | None:
    """Return the match of the first pattern that has one."""
    return next(filter(None, (re.search(pattern, text) for pattern in patterns)), None)


class Phase(Enum):
    INSTALL = "install"
    BUILD = "build"
    IMPORT = "import"
    LOAD = "load-model"
    RUN = "run"


class LoggedError(NamedTuple):
    kind: str
    text: str
    line: str
    """Its first line, as evidence."""
    frames: Sequence[tuple[str, str]]
    """Each file and function that it passed through, the innermost first."""

    def _first(self, *patterns: str) -> str:
        found = _search(patterns, self.text)
        return next(filter(None, found.groups())) if found else ""

    @property
    def packages(self) -> list[str]:
        """The top-level modules on its way, the innermost first. The user's own code is ``""``."""
        found = []
        for file, _ in self.frames:
            if package := re.search(_PACKAGE, file) or re.search(_BUNDLED_PACKAGE, file):
                found.append(package[1])
            elif not re.search(_STANDARD, file):
                found.append("")
        return list(dict.fromkeys(found))

    @property
    def package(self) -> str:
        """The one whose compiled file failed, or else the one that raised it."""
        compiled = self._first(
            rf"{_PACKAGE}\S*(?:: undefined symbol|, \w+\): Symbol)",
            r"while importing (paddle[a-z\d]+)_",
        )
        return compiled or "".join(self.packages[:1])

    @property
    def own_file(self) -> str:
        """The user's file that Python has imported in place of a module of the same name."""
        namesake = f"{self.name.partition('.')[0]}.py"
        files = [*re.findall(r"\((\S+\.py)\)", self.text), *(file for file, _ in self.frames)]
        suspects = [file for file in files if re.split(r"[/\\]", file)[-1] == namesake]
        # No package imports the user's code on purpose, as it is itself being imported.
        for (file, function), (caller, where) in zip(self.frames, self.frames[1:]):
            if function == where == "<module>" and re.search(_PACKAGE, caller):
                suspects.append(file)
        return next((file for file in suspects if not re.search(_NOT_THE_USERS, file)), "")

    @property
    def library(self) -> str:
        """The native library that was not found."""
        name = re.split(r"[/\\]", self._first(*_LIBRARY))[-1]
        return _SPELLED_AS.get(name, name)

    @property
    def symbol(self) -> str:
        return self._first(_SYMBOL)

    @property
    def module(self) -> str:
        return self._first(_MODULE)

    @property
    def name(self) -> str:
        """The dotted name that a module lacks, or else the module that was not found."""
        if found := _search(_NAME, self.text):
            return f"{'numpy' if found['owner'] == 'np' else found['owner']}.{found['name']}"
        return self.module

    @property
    def file(self) -> str:
        """The file that could not be opened."""
        return self._first(
            r"Cannot open file (.+?)(?:,\s| for load|\s*$)",
            r"(?:No such file or directory|系统找不到指定的\w+。?): '(.+?)'",
        )

    @property
    def phase(self) -> Phase:
        is_importing = any(
            function.startswith("<module>") and re.search(_PACKAGE, file) and "__main__" not in file
            for file, function in self.frames
        )
        if is_importing or self.kind in ("ImportError", "ModuleNotFoundError"):
            return Phase.IMPORT
        on_its_way = " ".join([self.text, *(" ".join(frame) for frame in self.frames)])
        return Phase.LOAD if re.search(_LOADS_A_MODEL, on_its_way) else Phase.RUN


class FailedPackage(NamedTuple):
    """A package that an installer could not build, or could not find."""

    name: str
    version: str
    line: str
    phase: Phase


class LogFailure(NamedTuple):
    errors: Sequence[LoggedError]
    """In the order of the log, which has the root of a chain before its consequences."""
    wanted: FailedPackage | None
    freezer: str
    """The tool that has bundled the program, if one has."""
    text: str

    @property
    def is_about_paddle(self) -> bool:
        return bool(re.search(r"(?i)paddle|\bpp[a-z]{3}", self.text))

    @property
    def root(self) -> LoggedError | None:
        """The first error with a traceback. Paddle announces a failed import before that one."""
        with_frames = [error for error in self.errors if error.frames]
        return next(iter(with_frames or self.errors), None)

    @property
    def phase(self) -> Phase | None:
        subject = self.wanted or self.root
        return subject.phase if subject else None


def _errors(text: str) -> Iterator[LoggedError]:
    starts = list(re.finditer(_ERROR, text))[-_MOST_ERRORS:]
    position = 0
    for start, following in zip(starts, [*starts[1:], None]):
        stack = text[position : start.start()].rpartition("Traceback (most")[2]
        frames = [
            (a or c, b or d or "<module>") for a, b, c, d in re.findall(_FRAME, stack[-20_000:])
        ]
        # Another error's name within the same line is part of this one's text.
        line_end = text.find("\n", start.end())
        end = max(following.start(), line_end) if following and line_end >= 0 else len(text)
        said = re.split(_END_OF_TEXT, text[start.end() : end][:_LONGEST_TEXT])[0]
        line = one_line(start[0] + said.strip().partition("\n")[0], 300)
        yield LoggedError(start[1], said, line, frames[::-1])
        position = start.end()


def _line_at(found: re.Match[str]) -> str:
    return one_line(found.string[found.start() :].partition("\n")[0], 200)


def _wanted(text: str) -> FailedPackage | None:
    if failed := re.search(_BUILD_FAILED, text):
        sdists = re.findall(_SDIST, text[: failed.start()])
        named = _search(_UNBUILT, text)
        last_sdist = sdists[-1][0] if sdists else ""
        name = canonical(named[1].rstrip(".") if named else last_sdist)
        versions = {canonical(project): version for project, version in sdists}
        return FailedPackage(name, versions.get(name, ""), _line_at(failed), Phase.BUILD)
    if found := re.search(_UNLISTED, text):
        return FailedPackage(canonical(found[1]), found[2] or "", _line_at(found), Phase.INSTALL)
    return None


def read_failure(text: str) -> LogFailure:
    freezer = next((name for name, signs in _FREEZERS.items() if re.search(signs, text)), "")
    errors = list(_errors(text))
    if not errors and (last := re.search(_LAST_WORDS, text[-_LONGEST_TEXT:])):
        errors = [LoggedError("", last[0], one_line(last[0], 300), ())]
    return LogFailure(errors, _wanted(text), freezer, text)

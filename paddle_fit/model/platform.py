"""An operating system on a kind of CPU: its tags and markers, and how its shells quote."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from paddle_fit.errors import BadInput
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import VARIABLE, stands_for_a_value
from paddle_fit.model.versions import Dotted

_LEGACY_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class Platform(str):
    """Its text is its name in flags and files. One that Paddle has no build for has no tags."""

    __slots__ = ()

    @classmethod
    def of_tag(cls, tag: str) -> Platform | None:
        if tag.endswith("win_amd64"):
            return WINDOWS
        if "-macosx_" in tag:
            return MACOS_X86 if tag.endswith(("x86_64", "intel")) else MACOS
        if "linux" in tag and "musl" not in tag:
            return {"x86_64": LINUX, "arch64": LINUX_AARCH64}.get(tag[-6:])
        return None

    @property
    def is_windows(self) -> bool:
        return self == WINDOWS

    @property
    def is_mac(self) -> bool:
        return self in (MACOS, MACOS_X86)

    @property
    def is_linux(self) -> bool:
        """Whether it is Linux, even on a CPU that Paddle has no build for."""
        return not (self.is_windows or self.is_mac)

    @property
    def is_arm(self) -> bool:
        return self in (LINUX_AARCH64, MACOS)

    @property
    def has_nccl(self) -> bool:
        return self.is_linux

    @property
    def machine(self) -> str:
        return {WINDOWS: "AMD64", LINUX_AARCH64: "aarch64", MACOS: "arm64"}.get(self, "x86_64")

    @property
    def plain_tag(self) -> str:
        return "win_amd64" if self.is_windows else f"linux_{self.machine}"

    def tags(self, version: Dotted | None) -> Iterator[str]:
        """Yield its platform tags, best first. ``version`` is that of glibc, or of macOS."""
        if self.is_mac and version:
            from packaging.tags import mac_platforms

            yield from mac_platforms((version.major, (*version, 0)[1]), self.machine)
        for minor in range(version[1] if version and self in (LINUX, LINUX_AARCH64) else 0, 4, -1):
            yield f"manylinux_2_{minor}_{self.machine}"
            if minor in _LEGACY_NAMES:
                yield f"{_LEGACY_NAMES[minor]}_{self.machine}"
        if self in GPU_PLATFORMS:
            yield self.plain_tag

    @property
    def markers(self) -> dict[str, str]:
        sys_platform, system = ("darwin", "Darwin") if self.is_mac else ("linux", "Linux")
        return {
            "os_name": "nt" if self.is_windows else "posix",
            "sys_platform": "win32" if self.is_windows else sys_platform,
            "platform_system": "Windows" if self.is_windows else system,
            "platform_machine": self.machine,
        }

    @property
    def conda_library_folder(self) -> str:
        return "Library/bin" if self.is_windows else "lib"

    @property
    def shell(self) -> str:
        return "cmd" if self.is_windows else "posix"

    @property
    def in_a_container(self) -> Platform:
        if self.is_linux:
            return self
        return LINUX_AARCH64 if self.is_arm else LINUX


LINUX, WINDOWS, LINUX_AARCH64, MACOS, MACOS_X86 = PLATFORMS = tuple(
    map(Platform, ("linux", "windows", "linux-aarch64", "macos", "macos-x86_64"))
)
GPU_PLATFORMS = (LINUX, WINDOWS, LINUX_AARCH64)


SHELLS = ("posix", "cmd", "powershell")
_PLAIN_ON_WINDOWS = r"[\w.\\/:-]+"


def shell_for(
    platform: Platform, chosen: str | None = None, env: Mapping[str, str] = os.environ
) -> str:
    if chosen:
        name = {
            "bash": "posix",
            "zsh": "posix",
            "sh": "posix",
            "fish": "posix",
            "pwsh": "powershell",
        }.get(chosen.lower(), chosen.lower())
        if name not in SHELLS:
            raise BadInput(Message("machine.unknown-shell", name=chosen, known=SHELLS))
        return name
    if platform.shell == "posix" or "MSYSTEM" in env:  # Git Bash sets MSYSTEM.
        return "posix"
    # cmd sets PROMPT for the programs that it starts; PowerShell does not.
    return "powershell" if "PSMODULEPATH" in env and "PROMPT" not in env else "cmd"


def _for_cmd(word: str) -> str:
    """Quote with double quotes, which PowerShell reads the same way for ordinary requirements."""
    if re.fullmatch(_PLAIN_ON_WINDOWS, word):
        return word
    # Markers mean the same with single quotes, and a double one would end the quoting.
    word = word.replace('"', "'")
    word = re.sub(r"(\\+)$", r"\1\1", word)
    # cmd expands %NAME% even inside quotes. A caret, outside them, spoils the name.
    if word.count("%") > 1:
        word = re.sub(r"%(?![0-9][0-9A-Fa-f])", '"%^"', word)
    return f'"{word}"'


def _for_powershell(word: str) -> str:
    if re.fullmatch(_PLAIN_ON_WINDOWS, word):
        return word
    # Windows PowerShell drops double quotes on the way to a program; it also ends a string
    # at any typographic single quote.
    return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word.replace('"', "'")) + "'"


def _quoted(word: str, shell: str) -> str:
    """Quote a word. A variable in an address is left for the shell, as pip's flags expand none."""
    quote = {"posix": shlex.quote, "cmd": _for_cmd, "powershell": _for_powershell}[shell]
    parts = re.split(VARIABLE, word)
    if len(parts) == 1 or not all(map(stands_for_a_value, parts[1::2])):
        return quote(word)
    if shell == "cmd":
        return re.sub(VARIABLE, r"%\1%", quote(word))
    if shell == "powershell":
        return "(" + re.sub(VARIABLE, r"' + $env:\1 + '", quote(word)) + ")"
    return re.sub(VARIABLE, r"""'"\g<0>"'""", quote(word)).removeprefix("''").removesuffix("''")


def join(words: Sequence[str], shell: str = "posix") -> str:
    line = " ".join(_quoted(word, shell) for word in words)
    return f"& {line}" if shell == "powershell" and line.startswith("'") else line


def join_in_ascii(words: Sequence[str]) -> str:
    """Join the words for a comment in an ASCII file. Other characters become bash's escapes."""

    def quoted(word: str) -> str:
        if word.isascii() and word.isprintable():
            return shlex.quote(word)
        codes = word.encode(errors="surrogateescape")
        plain = set(range(32, 127)) - set(b"\\'")
        escaped = "".join(chr(code) if code in plain else f"\\x{code:02x}" for code in codes)
        return f"$'{escaped}'"

    return " ".join(map(quoted, words))


class Command(NamedTuple):
    words: tuple[str, ...]
    shell: str = "posix"

    def __str__(self) -> str:
        return join(self.words, self.shell)

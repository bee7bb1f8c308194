"""An operating system on a kind of CPU: its tags, markers, library folder and shell."""

from __future__ import annotations

from collections.abc import Iterator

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
        """Also one on a CPU that Paddle has no build for."""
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
        """Best first. ``version`` is that of glibc, or of macOS."""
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
        return self if self.is_linux else LINUX_AARCH64 if self.is_arm else LINUX


LINUX, WINDOWS, LINUX_AARCH64, MACOS, MACOS_X86 = PLATFORMS = tuple(
    map(Platform, ("linux", "windows", "linux-aarch64", "macos", "macos-x86_64"))
)
GPU_PLATFORMS = (LINUX, WINDOWS, LINUX_AARCH64)

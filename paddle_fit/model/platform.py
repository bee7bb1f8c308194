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
        if "linux" in tag and "musl" not in tag:
            return {"x86_64": LINUX, "arch64": LINUX_AARCH64}.get(tag[-6:])
        return None

    @property
    def is_windows(self) -> bool:
        return self == WINDOWS

    @property
    def is_arm(self) -> bool:
        return self == LINUX_AARCH64

    @property
    def has_nccl(self) -> bool:
        return not self.is_windows

    @property
    def machine(self) -> str:
        return "AMD64" if self.is_windows else "aarch64" if self.is_arm else "x86_64"

    @property
    def plain_tag(self) -> str:
        return "win_amd64" if self.is_windows else f"linux_{self.machine}"

    def tags(self, glibc: Dotted | None) -> Iterator[str]:
        """Best first."""
        for minor in range(glibc[1] if glibc and self in (LINUX, LINUX_AARCH64) else 0, 4, -1):
            yield f"manylinux_2_{minor}_{self.machine}"
            if minor in _LEGACY_NAMES:
                yield f"{_LEGACY_NAMES[minor]}_{self.machine}"
        if self in PLATFORMS:
            yield self.plain_tag

    @property
    def markers(self) -> dict[str, str]:
        os_name, sys_platform, system = (
            ("nt", "win32", "Windows") if self.is_windows else ("posix", "linux", "Linux")
        )
        return {
            "os_name": os_name,
            "sys_platform": sys_platform,
            "platform_system": system,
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
        return LINUX if self.is_windows else self


LINUX, WINDOWS, LINUX_AARCH64 = PLATFORMS = tuple(
    map(Platform, ("linux", "windows", "linux-aarch64"))
)

"""A file that an index lists."""

from __future__ import annotations

from typing import NamedTuple

from paddle_fit.model.urls import filename_of


class Link(NamedTuple):
    url: str
    """Absolute and inert, with no credentials or fragment."""
    sha256: str | None = None
    size: int | None = None
    requires_python: str | None = None
    yanked: bool = False
    metadata: str | bool = False
    """PEP 658: the SHA-256 of the metadata file, or just whether there is one."""
    uploaded: str | None = None
    """PEP 700: the time, as the index wrote it."""

    @property
    def filename(self) -> str:
        return filename_of(self.url)

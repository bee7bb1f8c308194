"""A requirement as pip takes it, which may be a bare path or URL, as PEP 508 text."""

from __future__ import annotations

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

from paddle_fit.model.urls import as_url, filename_of, local_path

_ARCHIVE = r"(?i)\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.(gz|bz2|xz|lz|lzma))$"
_URL = r"(?i)[\w+]+://|file:|(git|hg|svn|bzr)\+\w+:"
_NAMED_URL = r"[A-Za-z0-9][\w.-]*\s*(\[[^\]]*\])?\s*@"


class Entry(NamedTuple):
    named: str = ""
    """Up to the marker. Empty where only a build can tell the name."""
    url: str = ""
    """Of a bare path or URL."""
    extras: str = ""
    marker: str = ""

    def text(self, built_name: str = "") -> str:
        head = self.named or f"{built_name}{self.extras} @ {self.url}"
        return f"{head} ; {self.marker}" if self.marker else head


def absolute_url(location: str) -> str:
    """Paths, and ``file:`` URLs such as ``file:../x``, count from the working directory."""
    if location[:5].lower() != "file:":
        return location if re.match(_URL, location) else as_url(location)
    address, mark, fragment = location.partition("#")
    return as_url(str(local_path(address))) + mark + fragment


def parse_entry(text: str, editable: bool = False) -> Entry:
    """Opens nothing, since the marker may be false."""
    is_url = re.match(_URL, text)
    head, *marker = (part.strip() for part in re.split(r";\s" if is_url else ";", text, maxsplit=1))
    entry = Entry(marker="".join(marker))
    location, extras = re.findall(r"(?s)^(.*?)(\[[\w\s,.-]*\])?$", head)[0]
    looks_like_path = editable or re.search(rf"{_ARCHIVE}|^\.|[/\\]", location)
    if not is_url and (
        not looks_like_path or (re.match(_NAMED_URL, head) and not os.path.exists(location))
    ):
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

"""A listed file's metadata, remembered only for the bytes that it describes."""

from __future__ import annotations

import hashlib
from contextlib import suppress

from paddle_fit.errors import BadWheel, NetworkError, RangesUnsupported, Unreachable
from paddle_fit.events import Reporter
from paddle_fit.model.inputs import canonical
from paddle_fit.model.link import Link
from paddle_fit.model.release import Metadata
from paddle_fit.model.urls import is_remote, local_path
from paddle_fit.net.http import Http, is_framed
from paddle_fit.wheel.metadata import MAX_METADATA, parse_metadata, read_metadata

_LARGE_SDIST = 10_000_000
"""Not worth fetching on the chance that its metadata is static."""


def _recalled(http: Http, key: str) -> Metadata | None:
    with suppress(TypeError, ValueError):
        name, version, requires, python, extras = http.cache.get("metadata", key)
        return Metadata(name, version, tuple(requires), python, tuple(extras))
    return None


def metadata_of(http: Http, link: Link, may_build: bool) -> Metadata | None:
    is_wheel = link.filename.endswith(".whl")
    if not is_remote(link.url):
        return _from_wheel(http, link)[0] if is_wheel else _from_sdist(http, link, may_build)
    # With the URL, since an index's word for a hash must not speak for another's file.
    key = f"{link.url} {link.sha256}" if link.sha256 else link.url
    if link.sha256 and (known := _recalled(http, key)):
        return known
    try:
        found, is_sure = (
            _from_remote_wheel(http, link)
            if is_wheel
            else (_from_sdist(http, link, may_build), True)
        )
    except Unreachable:
        if http.offline and (known := _last_seen(http, link)):
            return known
        raise
    if found:
        http.cache.put("metadata", key if is_sure else link.url, found)
    return found or (_last_seen(http, link) if http.offline else None)


def _last_seen(http: Http, link: Link) -> Metadata | None:
    """Release 0.1 kept it under the hash alone."""
    return _recalled(http, link.url) or (_recalled(http, link.sha256) if link.sha256 else None)


def _from_remote_wheel(http: Http, link: Link) -> tuple[Metadata, bool]:
    """Also whether it is sure to be that file's, and whole."""
    if link.metadata:
        with suppress(NetworkError):  # Mirrors copy the attribute without the file.
            if served := _from_metadata_file(http, link):
                return served
    return _from_wheel(http, link)


def _from_metadata_file(http: Http, link: Link) -> tuple[Metadata, bool] | None:
    """PEP 658."""
    address, mark, query = link.url.partition("?")
    response = http.open(f"{address}.metadata{mark}{query}")
    data = http.body(response, MAX_METADATA)
    found = parse_metadata(data)
    if canonical(found.name) != canonical(link.filename.partition("-")[0]) or not found.version:
        return None
    if link.metadata is not True:
        return (found, True) if hashlib.sha256(data).hexdigest() == link.metadata else None
    if b"\n\n" in data or b"\r\n\r\n" in data:  # Whatever may be missing is description.
        return found, True
    return (found, False) if is_framed(response) and data.endswith(b"\n") else None


def _from_wheel(http: Http, link: Link) -> tuple[Metadata, bool]:
    from paddle_fit.net.ranges import TAIL, LocalBlob, RemoteBlob
    from paddle_fit.wheel.archive import Archive, metadata_entry

    if not is_remote(link.url):
        return read_metadata(Archive(LocalBlob(local_path(link.url)), link.filename)), True
    try:
        blob = RemoteBlob(http, link.url, link.size)
        found = None
        with suppress(BadWheel):  # A zip with something before it has other offsets.
            found = read_metadata(Archive(blob, link.filename, metadata_entry(blob)))
        found = found or read_metadata(Archive(blob, link.filename))
    except (RangesUnsupported, Unreachable):  # Offline, the cache may still have it.
        from paddle_fit.wheel.opening import download_wheel

        return read_metadata(download_wheel(http, link, Reporter())), True
    if link.sha256 and blob.size <= TAIL:  # All of it has been fetched anyway.
        return found, hashlib.sha256(blob.read(0, blob.size)).hexdigest() == link.sha256
    return found, True


def _from_sdist(http: Http, link: Link, may_build: bool) -> Metadata | None:
    from paddle_fit.index.sdist import source_tree_metadata, static_metadata
    from paddle_fit.net.download import download, sha256_of

    if not may_build and (link.size or 0) > _LARGE_SDIST:
        return None
    path = download(http, link).path if is_remote(link.url) else local_path(link.url)
    if static := static_metadata(path):
        return static
    key = f"built {sha256_of(path)}"
    built = _recalled(http, key)
    if may_build and not built:
        built = source_tree_metadata(http, str(path))[0]
        http.cache.put("metadata", key, built)
    return built

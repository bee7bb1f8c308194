"""Which CUDA and GPUs a listed torch is for: as measured, as remembered, or read now."""

from __future__ import annotations

from contextlib import suppress

from paddle_fit.errors import BadWheel, RangesUnsupported, Unreachable
from paddle_fit.model.build import Build
from paddle_fit.model.evidence import Coverage, Evidence
from paddle_fit.model.link import Link
from paddle_fit.model.platform import Platform
from paddle_fit.model.release import Release
from paddle_fit.model.urls import is_remote
from paddle_fit.model.versions import Dotted, optional_dotted, optional_text
from paddle_fit.net.http import Http
from paddle_fit.stack.torch_builds import TORCH, build_with_hash

_Code = tuple["Dotted | None", Coverage]


def _recalled(http: Http, key: str) -> _Code | None:
    with suppress(TypeError, ValueError):
        cuda, (archs, evidence, basis, ptx, specific) = http.cache.get("metadata", key)
        coverage = Coverage(tuple(archs), Evidence(evidence), basis, tuple(ptx), tuple(specific))
        return optional_dotted(cuda), coverage
    return None


def _read(http: Http, link: Link) -> _Code | None:
    from paddle_fit.wheel.opening import open_wheel
    from paddle_fit.wheel.torch_code import read_torch

    key = f"torch {link.url} {link.sha256}"
    is_remembered = is_remote(link.url) and (link.sha256 or http.offline)
    if is_remembered and (known := _recalled(http, key)):
        return known
    try:
        found = read_torch(open_wheel(http, link))
    except (RangesUnsupported, BadWheel):
        return None
    except Unreachable:
        if not http.offline:
            raise
        return None
    if not (found.cuda or found.cpu_only or found.coverage.evidence):
        return None
    if is_remote(link.url):
        http.cache.put("metadata", key, [optional_text(found.cuda), found.coverage])
    return found.cuda, found.coverage


def torch_build(http: Http, release: Release, platform: Platform) -> Build | None:
    """None if the file does not say, or cannot be read short of a download."""
    link = release.links[0]
    if link.sha256 and (measured := build_with_hash(platform, link.sha256)):
        return measured
    if not release.is_wheel or not (code := _read(http, link)):
        return None
    return Build(TORCH, str(release.version), platform, "", "", cuda=code[0], coverage=code[1])

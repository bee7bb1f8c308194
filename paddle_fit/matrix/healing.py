"""Bringing a snapshot that another release left in the cache up to this one's knowledge."""

from __future__ import annotations

from paddle_fit.matrix.indexes import is_on_pypi, is_other_index, source_of_index
from paddle_fit.matrix.presuming import as_listed, presumed
from paddle_fit.model.build import PADDLE_SOURCE, PYPI_SOURCE, Build, Matrix


def _with_indexes_apart(cached: Matrix, last_index: str | None) -> Matrix:
    """Release 0.1 stored whichever index it had read last as ``pypi``."""
    source = source_of_index(last_index) if last_index else PYPI_SOURCE
    builds = []
    for build in cached:
        if build.source != PYPI_SOURCE or all(map(is_on_pypi, build.files)):
            builds.append(build)
        elif source != PYPI_SOURCE:
            builds.append(build._replace(source=source))
    return Matrix(builds)


def _corrected(build: Build, known: Matrix, bundled: Matrix) -> Build:
    if not build.read:
        # Its CUDA may be from the address of the page that listed it.
        return presumed(as_listed(build)._replace(cuda=build.cuda), known, bundled)
    fresh = presumed(as_listed(build), known, bundled)
    on_an_index = build.source == PYPI_SOURCE or is_other_index(build.source)
    return fresh if on_an_index and fresh.read and (fresh.needs or not build.needs) else build


def healed(cached: Matrix, bundled: Matrix, last_index: str | None) -> Matrix:
    """What was read from files stays. What was presumed is presumed again, from today's data."""
    confirmed = Matrix(
        build
        for build in _with_indexes_apart(cached, last_index)
        if build.fetched or build.source != PADDLE_SOURCE
    )
    known = bundled.with_builds(build for build in confirmed if build.read)
    return bundled.with_builds(_corrected(build, known, bundled) for build in confirmed)

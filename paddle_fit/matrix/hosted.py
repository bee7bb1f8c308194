"""What is known, without reading them, of the builds on Paddle's own hosts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from paddle_fit import facts
from paddle_fit.matrix.naming import decode, group
from paddle_fit.model.build import PADDLE_SOURCE, PYPI_SOURCE, Build, Matrix, in_range
from paddle_fit.model.evidence import Coverage, Evidence
from paddle_fit.model.link import Link
from paddle_fit.model.platform import Platform
from paddle_fit.model.versions import dotted


def _urls(row: dict[str, Any]) -> Iterator[str]:
    tag = row.get("tag", Platform(row["platform"]).plain_tag)
    for release in row["releases"].split():
        for python in row["pythons"].split():
            abi = f"cp{python}m" if python in ("36", "37") else f"cp{python}"
            version = f"{release}{row.get('suffix', '')}".replace("+", "%2B")
            name = f"paddlepaddle_gpu-{version}-cp{python}-{abi}-{tag}"
            yield f"{row['folder'].format(release=release)}/{name}.whl"


def documented_builds() -> list[Build]:
    rows = facts.load("hosted-files.json")["rows"]
    decoded = group(decode(Link(url), PADDLE_SOURCE) for row in rows for url in _urls(row))
    return [build._replace(fetched=False) for build in decoded]


def _describes(row: dict[str, Any], build: Build) -> bool:
    return (
        str(build.cuda) in row["cuda"].split()
        and build.platform in row["platforms"].split()
        and (
            build.version in row["versions"].split()
            if "versions" in row
            else in_range(build.release, row) and not build.release.is_prerelease
        )
    )


def _documented_coverage(build: Build) -> Coverage:
    for row in facts.load("hosted-archs.json")["rows"]:
        if _describes(row, build) and ("pascal" in build.flavour) == (
            row.get("flavour") == "pascal"
        ):
            evidence = Evidence[row["evidence"].upper()]
            if "cinn" in build.flavour:  # Only the ordinary build's list was ever printed.
                evidence = Evidence.INFERRED
            return Coverage(tuple(map(int, row["archs"].split())), evidence, row["source"])
    return Coverage()


def _neighbour_requirements(build: Build, matrix: Matrix) -> tuple[str, ...]:
    """Those of the nearest release on PyPI."""
    neighbours = [
        other
        for other in matrix
        if other.source == PYPI_SOURCE
        and other.read
        and (other.platform.is_windows) == (build.platform.is_windows)
        and other.release.release <= build.release.release
    ]
    nearest = max(neighbours, key=lambda other: (other.release, other.is_gpu), default=None)
    return nearest.requires if nearest else ()


def _documented_requirements(build: Build, matrix: Matrix) -> tuple[str, ...]:
    common = _neighbour_requirements(build, matrix)
    if build.release.major < 3:
        return common
    from packaging.requirements import Requirement

    table = facts.load("hosted-pins.json")
    requires = (*common, *table["pins"].get(f"{build.cuda} {build.platform}", "").split())
    for row in table["releases"]:
        if _describes(row, build):
            seen = {Requirement(text).name: text for text in row["requires"].split()}
            others = common if row.get("complete") else requires
            kept = [text for text in others if Requirement(text).name not in seen]
            requires = (*kept, *seen.values())
    return requires


def with_documented_facts(build: Build, matrix: Matrix) -> Build:
    """Fill in a newly listed build of Paddle's hosts, until it can be read."""
    requires = _documented_requirements(build, matrix)
    if not build.is_gpu:
        return build._replace(requires=requires)
    pinned = next((r.partition("==")[2] for r in requires if r.startswith("nvidia-cudnn")), None)
    return build._replace(
        coverage=_documented_coverage(build),
        requires=requires,
        cudnn=build.cudnn or (dotted(pinned).short if pinned else None),
    )


def with_documented_rows(matrix: Matrix) -> Matrix:
    """Rebuild from the data files every row that no index page or file has confirmed."""
    seen = Matrix(build for build in matrix if build.fetched)
    unseen = [build for build in documented_builds() if not seen.get(build.key)]
    return seen.with_builds(with_documented_facts(build, seen) for build in unseen)

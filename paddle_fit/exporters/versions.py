"""The versions that an export keeps: those locked before, and those that all extras allow."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.version import InvalidVersion, Version

from paddle_fit._util.files import read_text
from paddle_fit.errors import BadInput, NothingFits, OperationFailed
from paddle_fit.lockfile.targets import EarlierVersions, Fleet, FleetPlan, plan_fleets
from paddle_fit.messages import Message
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import Versions, as_released
from paddle_fit.model.events import Reporter
from paddle_fit.model.inputs import canonical
from paddle_fit.model.urls import PYPI_FILES
from paddle_fit.project.manifest import Table, added_lines, document_at, requirement_in
from paddle_fit.project.standard import StandardTables
from paddle_fit.project.uv import conflicts_in

_PIN = r"""([\w.-]+)(?:\[.*?\])?(?:==| = \{ ?version = ")([\w.!+]+)"""
_PADDLE_WHEEL = r"/(paddlepaddle)(?:_gpu)?-(\d[\w.]*)-"


def _versions(pairs: Iterable[tuple[str, str]]) -> Iterator[Versions]:
    for name, version in pairs:
        with suppress(InvalidVersion):
            yield as_released(canonical(name), Version(version))


def files_beside(home: Path) -> list[Path]:
    """Return the neighbours of the file that could each be for one target."""
    return sorted(home.parent.glob(f"{home.stem}.*{home.suffix}"))


def exported_versions(home: Path) -> list[Versions]:
    files = filter(Path.is_file, [home, *files_beside(home)])
    texts = (read_text(file, Message("manifest.project-file")) for file in files)
    return _pins_in("\n".join(line for text in texts for line in added_lines(text)))


def _pins_in(lines: str) -> list[Versions]:
    return list(_versions([*re.findall(_PADDLE_WHEEL, lines), *re.findall(_PIN, lines)]))


def exported_facts(text: str) -> set[str]:
    """Return an export's pins, its systems and Pythons, and its URLs other than PyPI's."""
    lines = "\n".join(added_lines(text))
    pins = {f"{name} {version}" for pin in _pins_in(lines) for name, version in pin.items()}
    systems = re.findall(r"""(?:sys_platform|python_version) ?== ?\\?['"]([\w.]+)""", lines)
    addresses = re.findall(r"""\w+://[^\s'"]+""", lines)
    return {*pins, *systems, *(url for url in addresses if not url.startswith(PYPI_FILES))}


def versions_locked_by(tool: str) -> list[Versions]:
    with suppress(BadInput):  # It may be half merged, and the tool will make it again.
        packages = document_at(Path(f"{tool}.lock")).tables("package")
        return list(_versions((row.get("name", ""), row.get("version", "")) for row in packages))
    return []


def extras_with_paddle(document: Table) -> set[str]:
    """Return the extras that require a package of Paddle, in the standard tables or Poetry's."""
    project = StandardTables(document, Path())
    poetry = document.table("tool", "poetry", "extras")
    listed = [(canonical(key), name) for key in poetry.values for name in poetry.strings(key)]
    for extra in project.extras:
        requirements = filter(None, map(requirement_in, project.of_extra(extra)))
        listed += [(extra, requirement.name) for requirement in requirements]
    return {extra for extra, name in listed if canonical(name) in PROJECTS}


def _with_all_parts(fleet: Fleet, document: Table) -> Fleet:
    """Add every extra and group, except those that uv solves apart or that choose a Paddle."""
    project = StandardTables(document, Path())
    uv = document.table("tool", "uv")
    poetry = document.table("tool", "poetry")
    names = fleet.recipe.names
    apart = {part for parts in conflicts_in(uv) for part in parts}
    apart |= {("group", canonical(key)) for key in uv.table("dependency-groups").values}
    apart |= {("extra", extra) for extra in extras_with_paddle(document)}

    def every(kind: str, chosen: Sequence[str], *listed: str) -> Sequence[str]:
        others = {canonical(name) for name in listed if (kind, canonical(name)) not in apart}
        others -= set(map(canonical, chosen))
        return [*chosen, *sorted(others)] if others else chosen

    legacy = ["dev"] if "dev-dependencies" in poetry.values else []
    names = names._replace(
        extras=every("extra", names.extras, *project.extras, *poetry.table("extras").values),
        groups=every(
            "group", names.groups, *project.groups, *poetry.table("group").values, *legacy
        ),
    )
    return fleet._replace(recipe=fleet.recipe._replace(names=names))


def plan_within_the_project(
    document: Table, fleets: Sequence[Fleet], history: EarlierVersions
) -> list[FleetPlan]:
    """Plan the chosen extras and groups, at versions that the project's others allow too."""
    wide = [_with_all_parts(fleet, document) for fleet in fleets]
    reporter = fleets[0].context.reporter
    if [fleet.recipe for fleet in wide] == [fleet.recipe for fleet in fleets]:
        return plan_fleets(fleets, history)
    quiet = [fleet._replace(context=fleet.context._replace(reporter=Reporter())) for fleet in wide]
    try:
        whole = plan_fleets(quiet, history)
    except (NothingFits, BadInput, OperationFailed) as error:
        parts = plan_fleets(fleets, history)
        reasons = error.reasons if isinstance(error, NothingFits) else []
        reporter.warn(Message("export.parts-clash", reasons=reasons or [error.cause]))
        return parts
    parts = plan_fleets(fleets, EarlierVersions(plans=whole))
    moved = {
        name
        for part in whole
        for name, locked in part.problem.versions_in_use.items()
        if any(release.name == name and release.version != locked for release in part.plan.releases)
    }
    if moved:
        reporter.warn(Message("export.not-as-locked", names=sorted(moved)))
    return parts

"""The plans for several targets as one list of pins, each with the scopes where it applies."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from paddle_fit.errors import NothingFits
from paddle_fit.lockfile.contents import OwnSettings
from paddle_fit.lockfile.targets import FleetPlan
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import without_credentials
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE, Dependency
from paddle_fit.model.plan import Plan
from paddle_fit.model.target import markers
from paddle_fit.model.urls import local_path
from paddle_fit.planning.channels import index_lines
from paddle_fit.stack import TORCH_FAMILY


class Scope(NamedTuple):
    """The machines that one marker describes; with ``extra``, only installs that choose it."""

    system: str
    python: str
    extra: str = ""

    @property
    def marker(self) -> str:
        return f"{self.system} and python_version == '{self.python}'"


class Pin(NamedTuple):
    name: str
    version: str
    url: str = ""
    """Set only where the name and the version do not identify the file."""
    extras: tuple[str, ...] = ()
    editable: bool = False

    @property
    def head(self) -> str:
        return self.name + (f"[{','.join(self.extras)}]" if self.extras else "")

    def requirement(self, marker: str = "") -> str:
        return f"{self.head}=={self.version}" + (f" ; {marker}" if marker else "")

    def location(self, folder: Path) -> dict[str, str]:
        """Return its URL or path, in the keys that uv and Poetry share."""
        address, _, fragment = self.url.partition("#")
        subdirectory = re.search(r"subdirectory=([^&]+)", fragment)
        found = {"subdirectory": subdirectory[1]} if subdirectory else {}
        if git := re.fullmatch(r"git\+(.+)@([^@/]+)", address):
            return {"git": git[1], "rev": git[2], **found}
        if address.startswith("file:"):
            return {"path": relative_path(folder, local_path(address)), **found}
        return {"url": address, **found}


def relative_path(folder: Path, path: Path) -> str:
    """Return a path relative to the folder, unless it is a file outside or on another drive."""
    is_near = path.is_relative_to(folder.absolute()) or path.is_dir()
    is_near = is_near and path.anchor == folder.absolute().anchor
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


def scope_of(plan: Plan) -> Scope:
    found = markers(plan.group)
    keys = ["sys_platform"]
    if not plan.group.platform.is_windows:
        keys.append("platform_machine")
    system = " and ".join(f"{key} == '{found[key]}'" for key in keys)
    return Scope(system, found["python_version"])


def marker_for(scopes: Iterable[Scope]) -> str:
    by_python: dict[str, list[str]] = {}
    for scope in dict.fromkeys(scope._replace(extra="") for scope in scopes):
        by_python.setdefault(scope.python, []).append(scope.system)
    clauses = [
        f"python_version == '{python}' and "
        + (f"({' or '.join(systems)})" if len(systems) > 1 else systems[0])
        for python, systems in by_python.items()
    ]
    return " or ".join(clauses)


def _pins_of(part: FleetPlan) -> list[Pin]:
    fleet, _, sources, plan = part
    settings = OwnSettings.of(sources.http.config, sources.inputs, fleet.recipe.options)
    roots = [root for root, parent in plan.edges if not parent]
    pins = []
    for release in plan.releases:
        name = release.name
        url = without_credentials(release.links[0].url)
        needs_url = release.direct or url.startswith("file:") or name in PROJECTS
        if not needs_url or settings.supplied(release, release.links[0], plan):
            url = ""
        extras = sorted({extra for root in roots if root.name == name for extra in root.extras})
        editable = name in sources.inputs.editables
        pins.append(Pin(name, str(release.version), url, tuple(extras), editable))
    return pins


def _extras_for(parts: Sequence[FleetPlan], paddle_extras: Collection[str]) -> dict[str, str]:
    """Return each target's extra: the project's own if those tell all apart, or else its name."""
    chosen = [
        [extra for extra in part.fleet.recipe.names.extras if extra in paddle_extras]
        for part in parts
    ]
    are_distinct = all(len(extras) == 1 and chosen.count(extras) == 1 for extras in chosen)
    return {
        name: extras[0] if are_distinct else name
        for part, extras in zip(parts, chosen)
        for name in part.fleet.names or [""]
    }


class ExportedPins:
    def __init__(self, parts: Sequence[FleetPlan], paddle_extras: Collection[str] = ()) -> None:
        """``paddle_extras`` are those by which the project already chooses a Paddle."""
        self.parts = parts
        self.scopes = list(dict.fromkeys(scope_of(part.plan) for part in parts))
        self.pins: dict[Pin, list[Scope]] = {}
        self.conflicting_extras: list[list[str]] = []
        """The extras of targets whose pins differ, and that no marker tells apart."""
        self.extra_of: dict[str, str] = {}
        for scope in self.scopes:
            self._add_scope(scope, paddle_extras)
        self.pins = dict(sorted(self.pins.items()))

    def _add_scope(self, scope: Scope, paddle_extras: Collection[str]) -> None:
        parts = [part for part in self.parts if scope_of(part.plan) == scope]
        extras = _extras_for(parts, paddle_extras)
        pins_by_extra = {
            extras[name]: _pins_of(part) for part in parts for name in part.fleet.names or [""]
        }
        common = set.intersection(*map(set, pins_by_extra.values()))
        for extra, pins in pins_by_extra.items():
            for pin in pins:
                here = scope if pin in common else scope._replace(extra=extra)
                if here not in self.pins.setdefault(pin, []):
                    self.pins[pin].append(here)
        if any(set(pins) != common for pins in pins_by_extra.values()):
            if list(pins_by_extra) not in self.conflicting_extras:
                self.conflicting_extras.append(list(pins_by_extra))
            self.extra_of.update(extras)

    @property
    def extras(self) -> list[str]:
        return list(dict.fromkeys(self.extra_of.values()))

    def by_extra(self) -> Iterator[tuple[Pin, str, list[Scope]]]:
        for pin, scopes in self.pins.items():
            for extra in dict.fromkeys(scope.extra for scope in scopes):
                yield pin, extra, [scope for scope in scopes if scope.extra == extra]

    @property
    def dependencies(self) -> list[Dependency]:
        return [dependency for part in self.parts for dependency, _ in part.plan.edges]

    @property
    def replaced_packages(self) -> set[str]:
        """The packages for which the export replaces the project's own sources."""
        has_backend = any(part.problem.policy.torch_backend for part in self.parts)
        return {*PROJECTS, *TORCH_FAMILY} if has_backend else set(PROJECTS)

    @property
    def direct(self) -> set[str]:
        """The packages other than Paddle that the user requires."""
        edges = (edge for part in self.parts for edge in part.plan.edges)
        return {dependency.name for dependency, parent in edges if not parent} - {PADDLE}

    @property
    def undeclared(self) -> set[str]:
        """What a tool may miss. That includes NVIDIA's, if it reads one wheel for all systems."""
        return set(PROJECTS) | {
            dependency.name
            for dependency in self.dependencies
            if dependency.why or dependency.name.startswith("nvidia-")
        }

    @property
    def overridden(self) -> set[str]:
        """The packages for which another package's requirement must be overridden."""
        names = set()
        for _, _, sources, plan in self.parts:
            names |= {departure.declared.name for departure in plan.departures} - {PADDLE}
            names |= {override.name for override in sources.inputs.overrides} & set(PROJECTS)
            for needed, parent in plan.edges:
                if needed.name == PADDLE and parent and not needed.why and plan.needs_no_deps:
                    names.add(re.split(r"[^\w-]", needed.text)[0])
        return names

    def require_no_overrides(self, tool: str) -> None:
        """Refuse a plan that overrides what a package declares, which only uv can do."""
        if names := sorted(self.overridden):
            raise NothingFits(
                Message("export.no-overrides", tool=tool, names=names),
                suggestions=[Message("export.strict-or-uv"), Message("export.use-the-locks")],
            )

    def index_lines(self) -> list[tuple[str, str]]:
        lines = []
        for fleet, _, sources, _ in self.parts:
            lines += index_lines(sources.inputs.options)
            if url := fleet.recipe.options.index_url:
                others = [line for line in lines if line[0] != "--index-url"]
                lines = [("--index-url", url), *others]
        return list(dict.fromkeys((option, without_credentials(value)) for option, value in lines))

"""The machines, extras and groups that ``[tool.uv]`` says a project is not for."""

from __future__ import annotations

from collections.abc import Iterator

from paddle_fit.errors import BadInput
from paddle_fit.manifests.manifest import Table, Wanted, require_its_python
from paddle_fit.model.inputs import canonical
from paddle_fit.model.message import Message


def conflicts_in(uv: Table) -> Iterator[list[tuple[str, str]]]:
    """Sets of parts that exclude one another, each as ``("extra", "gpu")``."""
    for listed in uv.get("conflicts", list[object]()):
        yield [
            (kind, canonical(each.get(kind, "")))
            for each in uv._replace(values={"conflicts": listed}).tables("conflicts")
            for kind in ("extra", "group")
            if kind in each.values and "package" not in each.values
        ]


def require_allowed(uv: Table, wanted: Wanted) -> None:
    chosen = {"extra": wanted.extras, "group": wanted.groups}
    for parts in conflicts_in(uv):
        if (names := [name for kind, name in parts if name in chosen[kind]])[1:]:
            raise BadInput(Message("manifest.conflicting-parts", file=uv.file, names=names))
    groups = uv.table("dependency-groups")
    for key in groups.values:
        if canonical(key) in wanted.groups:
            require_its_python(groups.table(key), wanted)
    value = uv.values.get("environments")
    markers = [value] if isinstance(value, str) else uv.strings("environments")
    with uv.parsing("environments"):
        is_left_out = bool(markers) and not any(map(wanted.meets, markers))
    if is_left_out:
        system, python = wanted.markers["sys_platform"], wanted.markers["python_version"]
        raise BadInput(
            Message("manifest.other-environments", file=uv.file, system=system, python=python)
        )

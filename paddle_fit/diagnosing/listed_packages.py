"""What is wrong with the packages that a log lists, though it may show no error at all."""

from __future__ import annotations

from collections.abc import Iterator

from paddle_fit.diagnosing.known_defects import finding_for
from paddle_fit.diagnosing.logfacts import Hits, LogFacts
from paddle_fit.model.build import CPU_PROJECT, GPU_PROJECT, PROJECTS, Build
from paddle_fit.model.dependency import PADDLE
from paddle_fit.model.findings import Finding, Reinstall, Remedy
from paddle_fit.model.message import Message
from paddle_fit.model.platform import LINUX
from paddle_fit.resolver import defects, undeclared

_SIGNS_OF_LIFE = ("success", "progress", "other_error", "out_of_memory")
"""With one of these, the trouble is probably not what the list would predict."""


def _lines(hits: Hits, *names: str) -> str:
    found = (hit for hit in hits.get("package", ()) if hit.groups[0].lower().startswith(names))
    return "; ".join(dict.fromkeys(" ".join(hit.matched.split()) for hit in found))


def both_packages(hits: Hits, seen: LogFacts) -> Iterator[Finding]:
    """Harmless if the GPU one came last, so the log must not show it working, or another error."""
    explained = "device" in hits or "gpu_success" in hits or "other_error" in hits
    # Someone who writes of both may have tried them in two environments.
    is_told = "both_in_prose" in hits
    if set(PROJECTS) <= seen.packages.keys() and not (explained or is_told):
        message = Message("finding.both-packages")
        yield Finding("cpu-build-installed", message, Remedy.REINSTALL, _lines(hits, CPU_PROJECT))


def bad_company(hits: Hits, seen: LogFacts) -> Iterator[Finding]:
    if not seen.paddle or seen.wanted or any(name in hits for name in _SIGNS_OF_LIFE):
        return
    project = CPU_PROJECT if seen.is_cpu else GPU_PROJECT
    build = Build(
        project, seen.paddle, seen.platform or LINUX, "", "", cuda=seen.runtime or seen.channel
    )
    versions = seen.packages
    needs = [(f"Paddle {build.version}", each) for each in undeclared.paddle_requirements(build)]
    for name, version in versions.items():
        needs += [(f"{name} {version}", e) for e in undeclared.package_requirements(name, version)]
    for who, need in needs:
        is_paddle = need.name == PADDLE
        present = build.release if is_paddle else versions.get(need.name)
        if present and not need.specifier.contains(present.base_version):
            message = Message("finding.needs-because", who=who, requirement=need.text, why=need.why)
            fix = Reinstall(paddle=str(need.specifier)) if is_paddle else Reinstall((need.text,))
            yield Finding("python-dependency", message, fix, _lines(hits, "paddle", need.name))
    for each in defects.found_in(build, versions):
        if defects.matters(each, versions) and (each.stage or each.beside or "traceback" in hits):
            yield finding_for(each, build, _lines(hits, "paddle", each.culprit))

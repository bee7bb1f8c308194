"""The GPU packages beside an installed Paddle, as findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from paddle_fit.diagnosing.examination import CAUSE_OF_FAULT
from paddle_fit.installing.installed import Distribution
from paddle_fit.installing.inventory import Inventory
from paddle_fit.model.findings import Finding, Reinstall, Remedy
from paddle_fit.model.fit import Fit
from paddle_fit.model.message import Message
from paddle_fit.model.target import Group
from paddle_fit.resolver.gpu_packages import judge_package, with_some_evidence
from paddle_fit.resolver.installed_stack import build_of_installed
from paddle_fit.stack.implied_cuda import in_name
from paddle_fit.stack.libraries import overwritten
from paddle_fit.stack.torch_builds import TORCH


def misfits(inventory: Inventory, group: Group) -> Iterator[Fit]:
    for name, each in inventory.imported.items():
        torch = inventory.torch if name == TORCH else None
        build = (
            with_some_evidence(torch, each.release)
            if torch
            else build_of_installed(each.release, group)
        )
        if build and not (fit := judge_package(build, group)).fits:
            yield fit


def misfit_finding(fit: Fit) -> Finding:
    build, (fault, reason) = fit.build, fit.reasons[0]
    # Every release of cupy-cuda12x is for CUDA 12.
    is_hopeless = in_name(build.project) is not None
    return Finding(
        CAUSE_OF_FAULT[fault],
        Message("finding.broken-rule", build=build, reason=reason),
        Message("fix.another-cuda", name=build.project)
        if is_hopeless
        else Reinstall((build.project,)),
        Message("finding.its-binaries" if build.coverage.evidence else "finding.the-packages"),
    )


def overwritten_files(packages: Mapping[str, Distribution]) -> Iterator[Finding]:
    versions = {name: each.release.version for name, each in packages.items()}
    pairs = {tuple(names): path for path, names in overwritten(versions)}
    if pairs:
        lines = [
            Message("finding.both-write", packages=names, path=p) for names, p in pairs.items()
        ]
        yield Finding(
            "library-overwritten",
            Message("finding.overwritten-libraries"),
            Remedy.REINSTALL,
            Message("word.clauses", each=lines),
        )

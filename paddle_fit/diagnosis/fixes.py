"""The fix for a finding, and the command that applies it in this environment."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from paddle_fit.environment.installed import wheels_are_linked
from paddle_fit.environment.inventory import Inventory
from paddle_fit.messages import Message
from paddle_fit.model.build import Build
from paddle_fit.model.findings import BUILD_CAUSES, LIBRARY_CAUSES, Finding, Fix, Reinstall, Remedy
from paddle_fit.model.fit import Supply
from paddle_fit.model.inputs import parse_requirement
from paddle_fit.model.options import Options
from paddle_fit.model.pip_command import flags
from paddle_fit.model.platform import Command, shell_for
from paddle_fit.model.target import System
from paddle_fit.resolver.cuda_supply import remaining_step, supply_for, wheel_requirements
from paddle_fit.resolver.refinements import major_upgrade_warning


class Manager(NamedTuple):
    """uv or Poetry, and the folder of the project that it manages."""

    tool: str
    """As ``export --format`` names it."""
    folder: Path


def _was_used_by_poetry(inventory: Inventory) -> bool:
    return any(package.installer.partition(" ")[0].lower() == "poetry" for package in inventory.own)


def manager_of(inventory: Inventory) -> Manager | None:
    """Return the tool whose project this environment belongs to, judging by its lock file."""
    prefix = Path(inventory.environment.prefix)
    here = Path.cwd()
    for folder in (prefix.parent, here, *here.parents):
        has_poetry_lock = (folder / "poetry.lock").is_file()
        if has_poetry_lock and _was_used_by_poetry(inventory):
            return Manager("poetry", folder)
        uv_environment = folder / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
        if (folder / "uv.lock").is_file() and uv_environment.resolve() == prefix.resolve():
            return Manager("uv", folder)
        if has_poetry_lock and (folder / ".venv").resolve() == prefix.resolve():
            return Manager("poetry", folder)
    return None


def _instead_of_link(
    finding: Finding, build: Build, inventory: Inventory, *, with_nccl: bool
) -> Message | None:
    """Return what to do where ``link`` would not help."""
    if finding.cause not in (*LIBRARY_CAUSES, "nccl"):
        return None
    supply = supply_for(build, System(), system_cuda=False)
    if supply in (Supply.CONDA, None):
        return remaining_step(build, supply or Supply.USER, with_nccl=with_nccl)
    installed = inventory.imported.values()
    if finding.cause != "nccl" and wheels_are_linked(inventory.paddle.site, installed):
        return Message("fix.linked-already")
    return None


def _link_would_install(inventory: Inventory, build: Build | None) -> bool:
    if build is None:
        return False
    supply = supply_for(build, System(), system_cuda=False)
    needed = map(parse_requirement, wheel_requirements(build, supply, with_nccl=False))
    versions = inventory.versions
    return not all(
        wheel.name in versions and versions[wheel.name] in wheel.specifier for wheel in needed
    )


class _Commands:
    """Writes the commands that repair one environment."""

    def __init__(self, options: Options, inventory: Inventory, build: Build | None) -> None:
        self._options = options
        self._inventory = inventory
        self._build = build
        self._manager = manager_of(inventory)
        self._shell = shell_for(inventory.environment.platform)
        self._paddle = inventory.imported_paddle.distribution

    def _command(self, words: Sequence[str], options: Options) -> Command:
        return Command(("paddle-fit", *words, *flags(options)), self._shell)

    def _through_manager(
        self, words: Sequence[str], options: Options, upgraded: Sequence[str] = ()
    ) -> Command | Message:
        """Return the command, or the export that replaces it in a project of uv or Poetry."""
        if not self._manager:
            return self._command(words, options)
        tool, folder = self._manager
        # Only the export knows which extras the sync needs.
        export = ["export", "--format", tool, "--write"]
        export += [word for package in upgraded for word in ("-P", package)]
        first = self._command(export, options)
        return Message("fix.in-the-project", tool=tool, folder=folder, first=first)

    def _install(self, packages: Sequence[str] = (), paddle: str = "") -> Command | Message:
        options = self._options._replace(paddle=paddle or self._options.paddle)
        return self._through_manager(["install", *packages], options, packages)

    def _link(self) -> Command | Message:
        options = self._options._replace(
            paddle=None, cuda=None, min_evidence=None, system_cuda=False
        )
        if self._paddle not in self._inventory.own:
            return self._through_manager(["doctor", "--fix"], options)
        if self._manager and _link_would_install(self._inventory, self._build):
            return self._through_manager(["link"], options)
        return self._command(["link"], options)

    def fix_for(self, finding: Finding, *, with_nccl: bool) -> Fix:
        fix = finding.fix
        if self._manager and isinstance(fix, Command):
            return self._install()
        if isinstance(fix, Reinstall):
            return self._install(fix.packages, (fix.paddle or "").removeprefix("=="))
        if not isinstance(fix, Remedy):
            return fix
        if self._paddle and self._paddle in self._inventory.ahead:
            folder = self._paddle.info.parent
            return Message("fix.off-the-path", folder=folder, command=self._install())
        if fix is Remedy.REINSTALL or self._build is None:
            return self._install()
        advice = _instead_of_link(finding, self._build, self._inventory, with_nccl=with_nccl)
        return advice or self._link()

    def offering_both(self, finding: Finding, nearest: Version, newest: Version) -> Finding:
        """Make the nearest release of Paddle the fix, and the newest the alternative."""
        if finding.fix is not Remedy.REINSTALL or finding.cause not in BUILD_CAUSES:
            return finding
        warnings = () if self._options.code else major_upgrade_warning(nearest, newest)
        steps = [self._install(paddle=str(newest)), *warnings]
        if self._paddle not in self._inventory.ahead:
            finding = finding._replace(fix=Reinstall(paddle=str(nearest)))
        alternative = Message("fix.or-the-newest", release=newest, steps=steps)
        return finding._replace(alternative=alternative)


def with_commands(
    findings: Sequence[Finding],
    options: Options,
    inventory: Inventory,
    build: Build | None,
    releases: tuple[Version, Version] | None = None,
) -> list[Finding]:
    """Return the findings with commands as their fixes.

    ``releases`` are the nearest Paddle that fits and the newest, if they differ.
    """
    commands = _Commands(options, inventory, build)
    if releases:
        findings = [commands.offering_both(finding, *releases) for finding in findings]
    with_nccl = any(finding.cause == "nccl" for finding in findings)
    return [
        finding._replace(fix=commands.fix_for(finding, with_nccl=with_nccl)) for finding in findings
    ]

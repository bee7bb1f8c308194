"""A remedy as the commands that apply it on the machine that a log shows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.diagnosis.general_rules import fix_for
from paddle_fit.diagnosis.log_facts import LogFacts
from paddle_fit.diagnosis.logs import target_of
from paddle_fit.errors import NothingFits
from paddle_fit.machine.describe import overridden, parse_python, platform_of
from paddle_fit.messages import Message
from paddle_fit.model.build import CPU_PROJECT, GPU_PROJECT, PROJECTS, release_of
from paddle_fit.model.findings import Finding, Reinstall, Remedy
from paddle_fit.model.inputs import UserRequirement, parse_requirement
from paddle_fit.model.options import Options
from paddle_fit.model.pip_command import pip_commands
from paddle_fit.model.plan import Plan
from paddle_fit.model.platform import GPU_PLATFORMS, LINUX, LINUX_AARCH64, MACOS, Command, Platform
from paddle_fit.model.problem import Problem
from paddle_fit.model.target import Driver, Group, Python, Target
from paddle_fit.model.versions import Dotted, dotted
from paddle_fit.planning import planner
from paddle_fit.planning.problems import build_filter_for, companion_pins
from paddle_fit.planning.sources import Sources
from paddle_fit.resolver.external_sources import pythons_of, where_paddle_is, where_the_cpu_build_is
from paddle_fit.resolver.refinements import major_upgrade_warning
from paddle_fit.resolver.rules import driver_cautions
from paddle_fit.resolver.suggestions import MachineChange

_PIP = ("python", "-m", "pip")
_NEEDS_A_GPU = ("cpu-build-installed", "arch-not-compiled", "driver-too-old")
_USUAL_CUDA = dotted("12")


class Advice(NamedTuple):
    steps: list[object]
    alternative: Message | None = None


class _Repairs(NamedTuple):
    """The two ways to replace a Paddle that does not work."""

    nearest: Plan
    newest: Plan | None
    """None if it is no newer."""


class Adviser:
    def __init__(self, seen: LogFacts, options: Options, sources: Sources) -> None:
        self._seen = seen
        self._options = options
        self._sources = sources.without_index()
        self._release = release_of(seen.paddle) if seen.paddle else None
        self._knows_system = bool(seen.platform)
        self._knows_python = bool(options.python_version or seen.python)
        self._is_a_mac = seen.platform == MACOS and not options.platform
        usual = seen.platform if seen.platform in GPU_PLATFORMS else LINUX
        self._target = self._target_on(platform_of(options, usual))

    def _target_on(self, platform: Platform) -> Target:
        """Return the log's machine with this system, and with what the flags say of it."""
        target = target_of(self._seen._replace(platform=platform))
        if version := self._options.python_version:
            target = target._replace(python=parse_python(version, platform))
        return overridden(target, self._options)

    def _command(self, *words: str) -> Command:
        # If the system is not known, cmd's double quotes serve every shell.
        return Command(words, self._target.platform.shell if self._knows_system else "cmd")

    def _pythons_of(self, release: Version) -> list[Dotted]:
        return pythons_of(release, self._sources.builds.matrix)

    def _releases_in(self, paddle: SpecifierSet) -> list[Version]:
        every = {build.release for build in self._sources.builds.matrix}
        return sorted(
            release for release in every if not release.is_prerelease and release in paddle
        )

    def _with_likely_python(self, target: Target, paddle: SpecifierSet) -> Target:
        """If the log shows no Python, assume one that the release of Paddle has a wheel for."""
        release = max(self._releases_in(paddle), default=None) if paddle else self._release
        if self._knows_python or not release:
            return target
        pythons = [old for old in self._pythons_of(release) if old <= target.python.version.short]
        if not pythons:
            return target
        return target._replace(python=Python.usual(pythons[-1], target.platform))

    def _nearest_and_newest(self, problem: Problem) -> _Repairs:
        newest = planner.plan(problem, self._sources)
        nearest = (
            planner.plan(problem.near(self._release), self._sources) if self._release else newest
        )
        return _Repairs(nearest, newest if newest.build.release > nearest.build.release else None)

    def _repairs(self, fix: Reinstall, target: Target) -> _Repairs:
        paddle = SpecifierSet(fix.paddle or "")
        allowed = build_filter_for(self._options, self._sources)
        implied = (UserRequirement(parse_requirement(name), "") for name in fix.packages)
        problem = Problem(
            target=Group([self._with_likely_python(target, paddle)]),
            builds=allowed._replace(paddle=allowed.paddle & paddle, allow_cpu=not target.gpus),
            requirements=(*companion_pins(self._seen.packages), *implied),
        )
        found = self._nearest_and_newest(problem)
        build = found.nearest.build
        known_to_run = max(self._seen.runtime or self._seen.channel or _USUAL_CUDA, _USUAL_CUDA)
        is_newer = build.cuda and build.cuda.major > known_to_run.major
        # The newest CUDA is the likeliest to be beyond a driver that is not known.
        if is_newer and target.driver == Driver() and not allowed.cuda:
            with suppress(NothingFits):
                modest = self._nearest_and_newest(problem.with_builds(cuda=_USUAL_CUDA))
                if modest.nearest.build.release.major == build.release.major:
                    return modest
        return found

    def _install(self, plan: Plan, fix: Reinstall) -> list[object]:
        if not plan.build.is_gpu:
            release = plan.build.release
            bounds = [bound.text for bound in plan.undeclared_bounds]
            # Not every system has every release.
            is_sure = self._seen.platform in GPU_PLATFORMS and self._knows_python
            wanted = f"=={release}" if is_sure or self._release or fix.paddle else f"<={release}"
            return [self._command(*_PIP, "install", CPU_PROJECT + wanted, *bounds)]
        build = plan.build
        target = plan.group.oldest
        assumed = Message("fix.python-assumed", version=target.python.version.short)
        return [
            self._command(*_PIP, "uninstall", "-y", *PROJECTS),
            *(self._command(*words) for words in pip_commands(plan)),
            Message("fix.that-is", build=build, evidence=build.coverage.evidence, target=target),
            *filter(None, [plan.supply_step]),
            *driver_cautions(build, plan.group),
            *([] if self._knows_python else [assumed]),
        ]

    def _pythons_that_serve(self) -> Iterator[Message]:
        """Say which Pythons have the release that pip did not find, if theirs may be the cause."""
        release = self._release or self._releases_in(SpecifierSet())[-1]
        pythons = self._pythons_of(release)
        is_the_cause = not self._knows_python or self._target.python.version.short not in pythons
        if pythons and is_the_cause and self._seen.wanted:
            yield Message("fix.other-python", release=release, first=pythons[0], last=pythons[-1])

    def _planned(self, fix: Reinstall, target: Target) -> Advice:
        try:
            nearest, newest = self._repairs(fix, target)
        except NothingFits as refusal:
            if not (fix.paddle and target.gpus):
                return Advice([refusal.cause, *refusal.suggestions])
            # Another release would lack what the program needs, so only the machine can change.
            if changes := [line for line in refusal.advice if isinstance(line, MachineChange)]:
                command = self._command("paddle-fit", "install", "--paddle", fix.paddle)
                return Advice([refusal.cause, *changes, Message("fix.then-run", command=command)])
            on_the_cpu = self._on_the_cpu(fix).steps
            return Advice([refusal.cause, Message("fix.port-or-cpu"), *on_the_cpu])
        release = nearest.build.release
        notes = [] if fix.paddle else list(major_upgrade_warning(self._release, release))
        steps = [*self._install(nearest, fix), *notes]
        if not newest:
            return Advice(steps)
        later = newest.build.release
        second = [
            *self._install(newest, fix),
            *([] if notes or fix.paddle else major_upgrade_warning(self._release, later)),
        ]
        return Advice(steps, Message("fix.or-the-newest", release=later, steps=second))

    def _on_the_cpu(self, fix: Reinstall) -> Advice:
        """Install the CPU build by name, so that pip finds the wheel for any system and mirror."""
        releases = self._releases_in(SpecifierSet(fix.paddle or ""))
        system = "windows" if self._target.platform.is_windows else "linux"
        if self._is_a_mac:
            system = MACOS
        matrix = self._sources.builds.matrix
        shell = self._command().shell
        if elsewhere := list(where_the_cpu_build_is(releases, matrix, system, shell)):
            pythons = self._pythons_of(releases[-1])
            python = self._target.python.version.short
            if self._knows_python and python not in pythons:
                elsewhere.insert(0, Message("fix.another-python", now=python, version=pythons[-1]))
            return Advice([*elsewhere])
        if self._seen.shows("ocr") and not (self._release or fix.packages):
            fix = fix._replace(packages=("paddleocr",))
        advice = self._planned(fix, self._target._replace(gpus=()))
        if GPU_PROJECT in self._seen.packages:
            advice.steps.insert(0, self._command(*_PIP, "uninstall", "-y", *PROJECTS))
        return advice

    def _install_there(self, fix: Reinstall, cause: str) -> Advice:
        """Advise running ``install`` on that machine, since the log shows too little of it."""
        paddle = fix.paddle or (self._release and str(self._release))
        if self._target.gpus and not fix.paddle:
            paddle = None
            with suppress(NothingFits):
                found = {
                    self._repairs(fix, self._target_on(platform)).nearest.build.release
                    for platform in GPU_PLATFORMS[:2]
                }
                paddle = str(*found) if len(found) == 1 and self._release else None
        elif cause in _NEEDS_A_GPU[1:] or self._seen.wanted:
            paddle = fix.paddle  # Nothing shows that the same release has a build that would do.
        command = self._command(
            "paddle-fit", "install", *(["--paddle", paddle.removeprefix("==")] if paddle else [])
        )
        sentence = "fix.system-unknown" if self._target.gpus else "fix.install-there"
        steps: list[object] = [Message(sentence, command=command)]
        if not (paddle or self._seen.wanted or cause == "not-installed"):
            steps.append(Message("fix.stay-near"))
        may_be_cpu = not (
            self._target.gpus or cause in _NEEDS_A_GPU or GPU_PROJECT in self._seen.packages
        )
        if self._seen.wanted == GPU_PROJECT:
            # PyPI lists some GPU build for every x86 system.
            may_be_arm = self._seen.platform is None and self._seen.shows("no_versions")
            if not self._target.gpus and (may_be_arm or self._seen.platform == LINUX_AARCH64):
                steps.append(Message("fix.if-jetson"))
        elif may_be_cpu:
            on_the_cpu = Message("word.lines", each=self._on_the_cpu(fix).steps)
            steps.append(Message("fix.if-no-gpu", command=on_the_cpu))
        return Advice(steps)

    def _replacing_paddle(self, fix: Reinstall, cause: str) -> Advice:
        wants_gpu = self._options.gpu or cause in _NEEDS_A_GPU
        if vendors := list(where_paddle_is(Group([self._target]), SpecifierSet(fix.paddle or ""))):
            return Advice([*vendors])
        if self._is_a_mac or (self._seen.is_cpu and not wants_gpu):
            return self._on_the_cpu(fix)
        if self._target.gpus and self._knows_system:
            return self._planned(fix, self._target)
        return self._install_there(fix, cause)

    def with_commands(self, finding: Finding) -> Finding:
        fix = Reinstall() if isinstance(finding.fix, Remedy) else finding.fix
        if not isinstance(fix, Reinstall):
            return finding
        if fix.packages and not fix.paddle:
            return finding._replace(fix=self._command(*_PIP, "install", *fix.packages))
        if finding.fix is Remedy.LINK and self._target.accelerator:
            return finding._replace(fix=Message("fix.from-jetpack"))
        by_hand = fix_for("log.by-hand", self._seen)
        if finding.fix is Remedy.LINK and not (self._target.gpus and self._knows_system):
            return finding._replace(fix=Message("word.lines", each=[Message("fix.link"), by_hand]))
        steps, alternative = self._replacing_paddle(fix, finding.cause)
        reinstall = Message("word.lines", each=[*steps, *self._pythons_that_serve()])
        if finding.fix is Remedy.LINK:
            link_or = Message("fix.link-or", reinstall=reinstall)
            return finding._replace(fix=Message("word.lines", each=[link_or, by_hand]))
        return finding._replace(fix=reinstall, alternative=finding.alternative or alternative)

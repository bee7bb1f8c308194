"""From flags, saved files and detection to targets. Flags override everything else."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from paddle_fit._util import facts
from paddle_fit._util.files import read_text
from paddle_fit.errors import BadInput
from paddle_fit.machine.accelerators import accelerator_in, with_accelerator
from paddle_fit.machine.drivers import parse_driver
from paddle_fit.machine.gpu_names import is_a_jetson, parse_gpu
from paddle_fit.messages import Message
from paddle_fit.messages.text import one_line
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import Options
from paddle_fit.model.platform import LINUX, PLATFORMS, WINDOWS, Platform
from paddle_fit.model.target import Driver, Python, System, Target
from paddle_fit.model.versions import Dotted, dotted, dotted_flag

if TYPE_CHECKING:
    from paddle_fit.machine.interpreter import Environment

MAX_TARGET_FILE = 2_000_000


def assumed_system(platform: Platform, glibc: Dotted | None) -> System:
    """Return a typical distribution with that glibc, and no CUDA libraries."""
    if platform.is_windows:
        return System(assumed=True)
    table = facts.load("distributions.json")
    if platform.is_mac:
        return System(assumed=True, macos=dotted(table["current_macos"]))
    glibc = glibc or dotted(table["current_glibc"])
    rows = [row for row in table["rows"] if dotted(row["glibc"]) <= glibc] or table["rows"][:1]
    sonames = frozenset(f"{table['always']} {rows[-1]['libraries']}".split())
    return System(glibc, dotted(rows[-1]["glibcxx"]), sonames=sonames, assumed=True)


def platform_of(options: Options, default: Platform) -> Platform:
    platform = Platform((options.platform or default).strip().lower())
    if options.platform and platform not in PLATFORMS:
        raise BadInput(Message("machine.unknown-platform", platform=platform, known=PLATFORMS))
    return platform


def _glibc(options: Options) -> Dotted | None:
    if not options.glibc:
        return None
    glibc = dotted_flag(options.glibc, "--glibc", "2.31")
    if len(glibc) < 2 or glibc.major != 2 or glibc[1] > 99:
        raise BadInput(Message("machine.no-such-glibc", glibc=glibc))
    return glibc.short


def parse_python(text: str, platform: Platform) -> Python:
    found = re.fullmatch(
        r"(?:python|py|cp)?(2\.?7|3\.?\d{1,2})(\.\d{1,3})?(t?)", text.strip().lower()
    )
    if not found:
        raise BadInput(Message("machine.not-a-python-version", text=text[:40]))
    version = dotted(f"{found[1][0]}.{found[1][1:].lstrip('.')}{found[2] or ''}")
    return Python.usual(version, platform, free_threaded=bool(found[3]))


def _described_target(
    options: Options, environment: Callable[[], Environment], platform: Platform
) -> Target:
    platform = platform_of(options, platform)
    system = assumed_system(platform, _glibc(options))
    if platform.is_windows:
        note = Message("machine.assumed-windows")
    elif platform.is_mac:
        note = Message("machine.assumed-macos", version=system.macos)
    elif platform.is_arm:
        note = Message("machine.assumed-arm", glibc=system.glibc)
    else:
        note = Message("machine.assumed-linux", glibc=system.glibc)
    if options.python_version:
        python = parse_python(options.python_version, platform)
    elif options.python or not options.platform:
        python = Python.usual(environment().python.version.short, platform)
        note = Message("machine.python-from-here", assumed=note, python=python)
    else:
        python = parse_python(facts.load("distributions.json")["default_python"], platform)
        note = Message("machine.python-guessed", assumed=note, python=python)
    problem = Message("machine.another-machine")
    return Target((), Driver(), python, platform, system, notes=(note,), gpu_problem=problem)


def _from_profile(
    target: Target, options: Options, environment: Callable[[], Environment]
) -> Target:
    if platform_of(options, target.platform) != target.platform:
        described = _described_target(options, environment, target.platform)
        return described._replace(
            gpus=target.gpus,
            driver=target.driver,
            label=target.label,
            gpu_problem=target.gpu_problem,
            accelerator=target.accelerator,
        )
    if options.python_version:
        return target._replace(python=parse_python(options.python_version, target.platform))
    return target._replace(python=environment().python) if options.python else target


@contextmanager
def _naming_the_file(label: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(
            Message("machine.in-file", label=label, cause=error.cause), error.hint
        ) from None


def _from_smi(
    text: str, label: str, options: Options, environment: Callable[[], Environment]
) -> list[Target]:
    from paddle_fit.machine.smi import SAVE_AGAIN, identify_gpu, merge_alike, parse_output

    with _naming_the_file(label):
        reports = parse_output(text)
    if not any(report.gpus or (options.gpu and report.driver != Driver()) for report in reports):
        raise BadInput(Message("machine.not-a-target-file", label=label), SAVE_AGAIN)
    targets = []
    for report in merge_alike(reports):
        own_label = f"{label} ({report.host})" if report.host else label
        with _naming_the_file(own_label):
            if not report.gpus and not options.gpu:
                raise BadInput(
                    Message("machine.driver-without-gpu", driver=report.driver), SAVE_AGAIN
                )
            gpus = () if options.gpu else tuple(map(identify_gpu, report.gpus))
        target = _described_target(options, environment, WINDOWS if report.windows else LINUX)
        targets.append(
            target._replace(
                gpus=gpus,
                driver=report.driver,
                system=target.system._replace(wsl=report.wsl and not target.platform.is_windows),
                label=own_label,
                gpu_problem="",
                notes=(*report.notes, *target.notes),
            )
        )
    # The oldest driver limits the choice most, so it is shown first.
    return sorted(
        targets, key=lambda target: (not target.driver.version, target.driver.version or ())
    )


def _from_file(name: str, options: Options, environment: Callable[[], Environment]) -> list[Target]:
    from paddle_fit.machine.profile import parse_profile

    text = read_text(Path(name), Message("machine.target-file"), MAX_TARGET_FILE)
    label = one_line(Path(name).name)
    if text.lstrip().startswith("{"):
        return [_from_profile(parse_profile(text, label), options, environment)]
    # Iluvatar's tool prints a table like nvidia-smi's, with a "CUDA Version".
    if accelerator := "NVIDIA-SMI" not in text and accelerator_in(text, "shown_by"):
        target = _described_target(options, environment, LINUX)._replace(label=label)
        return [with_accelerator(target, accelerator)]
    return _from_smi(text, label, options, environment)


def overridden(target: Target, options: Options) -> Target:
    """Apply --gpu, --driver and --glibc to a target."""
    if target.platform.is_mac and (options.gpu or options.driver or target.gpus):
        raise BadInput(Message("machine.gpu-of-a-mac"))
    if accelerator := accelerator_in(" ".join(options.gpu), "named"):
        if any(accelerator_in(name, "named") != accelerator for name in options.gpu):
            raise BadInput(Message("machine.several-vendors"))
        target = with_accelerator(target, accelerator)
    elif options.gpu:
        gpus = tuple(map(parse_gpu, options.gpu))
        board = target.accelerator if any(map(is_a_jetson, gpus)) else ""
        target = target._replace(gpus=gpus, gpu_problem="", accelerator=board)
        for gpu in target.gpus:
            if gpu.name and is_a_jetson(gpu) and not target.platform.is_arm:
                raise BadInput(Message("machine.gpu-of-an-arm-board", gpu=gpu.name))
    if options.driver:
        target = target._replace(driver=parse_driver(options.driver))
    glibc = _glibc(options)
    if glibc and glibc != target.system.glibc and target.platform.is_linux:
        note = Message("machine.assumed-linux", glibc=glibc)
        target = target._replace(system=assumed_system(target.platform, glibc), notes=(note,))
    return target


class Machines(NamedTuple):
    targets: tuple[Target, ...]
    environment: Environment | None
    """None if the flags and files describe the interpreter too."""


def describe(
    options: Options,
    reporter: Reporter | None = None,
    *,
    with_environment: bool = False,
    saved: Sequence[Target] = (),
) -> Machines:
    """Return the targets that the options describe, or else this machine.

    ``with_environment`` is for a command that looks inside this machine's environment.
    ``saved`` are targets that a lock remembers, which count as profiles.
    """
    if not options.target and not saved and not options.describes_another_machine:
        from paddle_fit.machine.detection import detect_machine

        target, found = detect_machine(
            options, reporter or Reporter(), looks_inside=with_environment
        )
        return Machines((overridden(target, options),), found)

    @cache
    def environment() -> Environment:
        from paddle_fit.machine.interpreter import find_interpreter, probe_environment

        return probe_environment(find_interpreter(options.python), looks_inside=with_environment)

    if saved:
        targets = [_from_profile(target, options, environment) for target in saved]
    elif options.target:
        targets = [
            target for name in options.target for target in _from_file(name, options, environment)
        ]
    else:
        targets = [_described_target(options, environment, LINUX)]
    is_named = options.python and not options.describes_another_machine
    is_wanted = with_environment or is_named or environment.cache_info().currsize
    return Machines(
        tuple(overridden(target, options) for target in targets),
        environment() if is_wanted else None,
    )

"""The public Python API. Each function returns what its command prints as JSON."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional, Union

from paddle_fit.errors import BadInput, os_errors_as_ours
from paddle_fit.messages import Message
from paddle_fit.model.events import Event
from paddle_fit.model.options import InputNames, Options, Upgrades
from paddle_fit.output.callback import Callback, Cancelled

if TYPE_CHECKING:
    from paddle_fit.output.report import Report

Location = Union[str, "os.PathLike[str]"]
Several = Union[Location, Sequence[Location]]
OnEvent = Optional[Callable[[Event], object]]
Json = dict[str, Any]


def _text(value: object, what: str) -> str:
    """Return the value as text. A float is refused as a Python version, since 3.10 reads as 3.1."""
    is_number = type(value) is int or (type(value) is float and what != "python_version")
    if not (is_number or isinstance(value, (str, os.PathLike))):
        raise BadInput(Message("flag.wrong-type", what=what, kind=type(value).__name__))
    return str(value) if is_number else os.fsdecode(value)  # type: ignore[arg-type]


def _listed(values: Several | None, what: str = "a list") -> list[str]:
    if values is None:
        return []
    is_several = isinstance(values, Iterable) and not isinstance(values, (str, Options))
    several: Any = values if is_several else [values]
    return [_text(value, what) for value in several]


def _options(given: Options | None) -> Options:
    if given is not None and not isinstance(given, Options):
        raise BadInput(Message("flag.not-options", kind=type(given).__name__))
    fields: dict[str, Any] = (given or Options())._asdict()
    for name, usual in Options._field_defaults.items():
        if usual == ():
            fields[name] = _listed(fields[name], name)
        elif usual is None and fields[name] is not None:
            fields[name] = _text(fields[name], name)
    return Options(**fields)


def _names(*values: Several) -> InputNames:
    return InputNames(*map(_listed, values, ("requirements", *InputNames._fields[1:])))


def _path(location: Location | None) -> Path | None:
    return Path(location) if location else None


@contextmanager
def _reporting(on_event: OnEvent) -> Iterator[Callback]:
    try:
        with os_errors_as_ours():
            yield Callback(on_event)
    except Cancelled as cancelled:
        raise cancelled.args[0] from None


def _json(on_event: OnEvent, command: Callable[[Callback], Report]) -> Json:
    with _reporting(on_event) as reporter:
        return command(reporter).document(reporter.warnings)


def environment_for(
    script: Location,
    options: Options | None = None,
    *,
    requirements: Several = (),
    env: Location | None = None,
    dry_run: bool = False,
    save: bool = False,
    force: bool = False,
    on_event: OnEvent = None,
) -> Json:
    """Do what ``run --prepare`` does, without asking. ``python`` is the script's interpreter."""
    from paddle_fit.commands.run import environment_for as run
    from paddle_fit.output import installs
    from paddle_fit.runner.request import Request, Settings

    extra = tuple(_listed(requirements, "requirements"))
    folder = _text(env, "env") if env else None
    request = Request((_text(script, "script"),), _options(options), extra, folder)
    settings = Settings(dry_run, save, force)
    return _json(on_event, lambda reporter: installs.environment(run(request, reporter, settings)))


def detect(
    options: Options | None = None, *, output: Location | None = None, force: bool = False
) -> Json:
    """Describe this machine. ``output`` saves it as a profile."""
    from paddle_fit.commands.detect import detect as run
    from paddle_fit.output import findings

    return _json(
        None,
        lambda reporter: findings.detect(
            run(_options(options), reporter, _path(output), force=force)
        ),
    )


def resolve(
    requirements: Sequence[str] = (),
    options: Options | None = None,
    *,
    files: Several = (),
    constraints: Several = (),
    extras: Several = (),
    groups: Several = (),
    on_event: OnEvent = None,
) -> Json:
    """Return the build and its pip command. Raises ``NothingFits``."""
    from paddle_fit.commands.resolve import resolve as run
    from paddle_fit.output import plans

    return _json(
        on_event,
        lambda reporter: plans.resolve(
            run(
                _options(options),
                reporter,
                _names(requirements, files, constraints, extras, groups),
            )
        ),
    )


def explain(
    requirements: Sequence[str] = (),
    options: Options | None = None,
    *,
    files: Several = (),
    constraints: Several = (),
    extras: Several = (),
    groups: Several = (),
    on_event: OnEvent = None,
) -> Json:
    """Return every candidate, and why it fits or not. ``build`` is None if none does."""
    from paddle_fit.commands.resolve import explain as run
    from paddle_fit.output import plans

    return _json(
        on_event,
        lambda reporter: plans.explain(
            run(
                _options(options),
                reporter,
                _names(requirements, files, constraints, extras, groups),
            )
        ),
    )


def lock(
    requirements: Sequence[str] = (),
    options: Options | None = None,
    *,
    files: Several = (),
    constraints: Several = (),
    extras: Several = (),
    groups: Several = (),
    output: Location | None = None,
    no_hashes: bool = False,
    upgrade: bool = False,
    upgrade_package: Sequence[str] = (),
    force: bool = False,
    dry_run: bool = False,
    on_event: OnEvent = None,
) -> LockText:
    """Return the text of the lock.

    With ``output`` it is written there, keeping that file's pins.
    """
    from paddle_fit.commands.lock import Settings
    from paddle_fit.commands.lock import lock as run
    from paddle_fit.output import locks

    names = _names(requirements, files, constraints, extras, groups)
    settings = Settings(
        _path(output),
        writes=bool(output or dry_run),
        dry_run=dry_run,
        no_hashes=no_hashes,
        upgrade=upgrade,
        upgrade_package=_listed(upgrade_package),
        force=force,
    )
    with _reporting(on_event) as reporter:
        result = run(_options(options), reporter, names, settings)
    text = LockText(result[0].text)
    text.json = locks.lock(result).document(reporter.warnings)
    return text


def why(
    package: str,
    options: Options | None = None,
    *,
    files: Several = (),
    constraints: Several = (),
    extras: Several = (),
    groups: Several = (),
    lock: Location | None = None,
    on_event: OnEvent = None,
) -> Json:
    """Say who needs the package, and what holds it below its newest release."""
    from paddle_fit.commands.why import why as run
    from paddle_fit.output import locks

    name = _text(package, "package")
    given = _options(options)
    names = _names((), files, constraints, extras, groups)
    return _json(
        on_event, lambda reporter: locks.why(run(name, given, reporter, names, _path(lock)))
    )


class LockText(str):
    json: Json
    """What ``lock --json`` prints."""


def check_lock(
    path: Location | None = None,
    options: Options | None = None,
    *,
    requirements: Sequence[str] = (),
    files: Several = (),
    constraints: Several = (),
    extras: Several = (),
    groups: Several = (),
    upgrade: bool = False,
    upgrade_package: Sequence[str] = (),
    on_event: OnEvent = None,
) -> Json:
    """Check that the lock matches its inputs and fits the target, as ``lock --check`` does."""
    from paddle_fit.commands.check_lock import check_lock as run
    from paddle_fit.output import locks

    names = _names(requirements, files, constraints, extras, groups)
    given = _options(options)
    upgrades = Upgrades(upgrade, _listed(upgrade_package))
    return _json(
        on_event,
        lambda reporter: locks.check_lock(run(given, reporter, names, _path(path), upgrades)),
    )


def export(
    format: str,
    requirements: Sequence[str] = (),
    options: Options | None = None,
    *,
    files: Several = (),
    constraints: Several = (),
    extras: Several = (),
    groups: Several = (),
    write: bool = False,
    upgrade: bool = False,
    upgrade_package: Sequence[str] = (),
    force: bool = False,
    on_event: OnEvent = None,
) -> Json:
    """Return the pins for ``uv``, ``poetry`` or ``conda``. ``write`` merges them into its file."""
    from paddle_fit.commands.export import Settings
    from paddle_fit.commands.export import export as run
    from paddle_fit.output import locks

    given = _options(options)
    names = _names(requirements, files, constraints, extras, groups)
    upgrades = Upgrades(upgrade, _listed(upgrade_package))
    settings = Settings(_text(format, "format"), write, upgrades, force)
    return _json(on_event, lambda reporter: locks.export(run(given, reporter, names, settings)))


def dockerfile(
    requirements: Sequence[str] = (),
    options: Options | None = None,
    *,
    files: Several = (),
    constraints: Several = (),
    extras: Several = (),
    groups: Several = (),
    output: Location | None = None,
    step: bool = False,
    no_hashes: bool = False,
    upgrade: bool = False,
    lock: Location | None = None,
    force: bool = False,
    entry: Location | None = None,
    on_event: OnEvent = None,
) -> Json:
    """Return a Dockerfile. With the folder ``output``, it is written there with its lock."""
    from paddle_fit.commands.dockerfile import Settings
    from paddle_fit.commands.dockerfile import dockerfile as run
    from paddle_fit.output import locks

    given = _options(options)
    names = _names(requirements, files, constraints, extras, groups)
    settings = Settings(_path(output), step, no_hashes, upgrade, _path(lock), force, _path(entry))
    return _json(on_event, lambda reporter: locks.dockerfile(run(given, reporter, names, settings)))


def install(
    requirements: Sequence[str] = (),
    options: Options | None = None,
    *,
    files: Several = (),
    constraints: Several = (),
    extras: Several = (),
    groups: Several = (),
    editable: Several = (),
    lock: Location | None = None,
    dry_run: bool = False,
    upgrade: bool = False,
    installer: str | None = None,
    download_only: Location | None = None,
    break_system_packages: bool = False,
    copy: bool = False,
    hardlink: bool = False,
    require_hashes: bool = False,
    exact: bool = False,
    env: Location | None = None,
    force: bool = False,
    on_event: OnEvent = None,
) -> Json:
    """Install, link and check, without asking. ``ok`` is False if the check finds a problem."""
    from paddle_fit.commands.install import Settings
    from paddle_fit.commands.install import install as run
    from paddle_fit.commands.wheelhouse import wheelhouse
    from paddle_fit.output import installs

    given = _options(options)
    names = _names(requirements, files, constraints, extras, groups).with_editables(
        _listed(editable)
    )
    settings = Settings(
        installer=installer,
        dry_run=dry_run,
        upgrade=upgrade,
        break_system_packages=break_system_packages,
        copy=copy,
        hardlink=hardlink,
        lock_file=_path(lock),
        require_hashes=require_hashes,
        exact=exact,
        env=_text(env, "env") if env else None,
        force=force,
    )
    if folder := _path(download_only):
        return _json(
            on_event,
            lambda reporter: installs.wheelhouse(
                wheelhouse(given, reporter, names, settings, folder)
            ),
        )
    return _json(on_event, lambda reporter: installs.install(run(given, reporter, names, settings)))


def link(
    options: Options | None = None,
    *,
    link_from: Several = (),
    force: bool = False,
    dry_run: bool = False,
    installer: str | None = None,
    break_system_packages: bool = False,
    copy: bool = False,
    hardlink: bool = False,
    on_event: OnEvent = None,
) -> Json:
    """Make the installed Paddle load the right libraries."""
    from paddle_fit.commands.install import Settings
    from paddle_fit.commands.link import link as run
    from paddle_fit.output import installs

    settings = Settings(
        installer=installer,
        dry_run=dry_run,
        break_system_packages=break_system_packages,
        copy=copy,
        hardlink=hardlink,
        link_from=_listed(link_from),
        replace_libraries=force,
    )
    return _json(
        on_event, lambda reporter: installs.link(run(_options(options), reporter, settings))
    )


def doctor(
    options: Options | None = None,
    *,
    fix: bool = False,
    report: bool = False,
    installer: str | None = None,
    break_system_packages: bool = False,
    copy: bool = False,
    hardlink: bool = False,
    on_event: OnEvent = None,
) -> Json:
    """Return the findings in an environment; with ``fix``, those that a repair has left."""
    from paddle_fit.commands.doctor import doctor as run
    from paddle_fit.commands.install import Settings
    from paddle_fit.output import findings

    settings = Settings(
        installer, break_system_packages=break_system_packages, copy=copy, hardlink=hardlink
    )
    repair = settings if fix else None
    return _json(
        on_event,
        lambda reporter: findings.doctor(
            run(_options(options), reporter, repair), as_bug_report=report
        ),
    )


def diagnose(log: str | bytes, options: Options | None = None) -> Json:
    """Return the findings in a log's content."""
    from paddle_fit.commands.diagnose import diagnose as run
    from paddle_fit.output import findings

    if isinstance(log, os.PathLike):
        raise BadInput(Message("flag.log-is-a-path"))
    content = io.BytesIO(log.encode(errors="replace") if isinstance(log, str) else log)
    return _json(
        None, lambda reporter: findings.diagnose(run(_options(options), reporter, content))
    )


def inspect(
    wheel: Location | None = None,
    *,
    quick: bool = False,
    options: Options | None = None,
    on_event: OnEvent = None,
) -> Json:
    """Say what a wheel, a URL, a folder or by default the installed Paddle is compiled for."""
    from paddle_fit.commands.inspect import inspect as run
    from paddle_fit.output import storage

    location = os.fspath(wheel) if wheel else None
    return _json(
        on_event,
        lambda reporter: storage.inspect(run(_options(options), reporter, location, quick=quick)),
    )

"""Getting sole access to an environment, and recovering from a change that was cut off."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from paddle_fit._util.files import exclusive, is_writable
from paddle_fit._util.processes import run, script, signals_deferred
from paddle_fit.environment.installed import Layout, distributions_in
from paddle_fit.environment.transaction import NEW, Transaction
from paddle_fit.errors import BadInput, OperationFailed
from paddle_fit.machine.interpreter import Environment
from paddle_fit.messages import Message
from paddle_fit.messages.text import last_lines
from paddle_fit.model.dependency import PADDLE
from paddle_fit.model.events import Reporter
from paddle_fit.model.target import markers
from paddle_fit.net.pipconfig import PipConfig
from paddle_fit.resolver.undeclared import dependencies_of_installed

_UNDO_FOLDER = ".paddle-fit-undo"
"""A killed install of release 0.1 may have left the old packages' files here."""


def link(environment: Environment, arguments: Sequence[str]) -> int:
    """Run the linking script in the environment. Return how many libraries are linked."""
    if not arguments:
        return 0
    sites = [f"--site={environment.paths[key]}" for key in ("platlib", "purelib")]
    command = script(environment.executable, "link_libraries.py", *sites, *arguments)
    outcome = run(command, 600, tethered=True)
    if outcome.status != 0:
        raise OperationFailed(Message("change.linking-failed", said=last_lines(outcome.stderr, 1)))
    return int(outcome.stdout.split()[-1])


def require_virtualenv(environment: Environment, config: PipConfig) -> None:
    if config.require_virtualenv and not environment.is_virtual:
        raise BadInput(
            Message(
                "change.venv-required", prefix=environment.prefix, python=environment.executable
            )
        )


def require_changeable(environment: Environment, *, break_system_packages: bool) -> None:
    if environment.externally_managed and not break_system_packages:
        raise BadInput(Message("change.externally-managed", python=environment.executable))
    if not is_writable(environment.site):
        raise BadInput(
            Message("change.not-writable", site=environment.site, python=environment.executable)
        )


def was_cut_off(environment: Environment) -> bool:
    old_journal = environment.site / _UNDO_FOLDER / "journal"
    return Transaction(Layout(environment)).is_pending or old_journal.exists()


def new_set_aside_folder(site: Path) -> Path:
    """Return a name for a folder of files that only the user may delete."""
    return site / f".paddle-fit-set-aside-{os.urandom(4).hex()}"


def _set_aside(folder: Path, reporter: Reporter) -> None:
    place = new_set_aside_folder(folder.parent)
    folder.rename(place)
    reporter.warn(Message("change.set-aside", place=place))


def _recover(environment: Environment, transaction: Transaction, reporter: Reporter) -> None:
    try:
        journal, lost = transaction.recover()
    except ValueError:
        _set_aside(transaction.folder, reporter)
        return
    if journal.keep == NEW:
        with suppress(OperationFailed):  # Later work may have removed what was to be linked.
            link(environment, journal.link_arguments)
        reporter.notice(Message("change.finished-first"))
    else:
        reporter.notice(Message("change.put-back"))
    if lost:
        reporter.warn(Message("change.lost", names=lost))


def _warn_of_conflicts(environment: Environment, reporter: Reporter) -> None:
    """Warn of unmet requirements, since what was installed after a crash saw half a change."""
    own = {package.release.name: package for package in distributions_in(Layout(environment).sites)}
    for name, package in own.items():
        for needed in dependencies_of_installed(package.release, markers(environment)):
            present = own.get(needed.name) if needed.name != PADDLE else None
            if present and not needed.specifier.contains(present.release.version, prereleases=True):
                reporter.warn(
                    Message(
                        "change.unmet",
                        package=package,
                        requirement=needed.text,
                        present=present,
                        name=name,
                    )
                )


@contextmanager
def holding(environment: Environment, reporter: Reporter) -> Iterator[None]:
    """Lock the environment and complete any change that was cut off.

    The lock file lies in the environment, so it holds for other users and other caches too.
    """

    def waiting() -> None:
        reporter.notice(Message("change.waiting", prefix=environment.prefix))

    with exclusive(environment.site / ".paddle-fit-lock", waiting):
        transaction = Transaction(Layout(environment))
        is_recovery = was_cut_off(environment)
        with signals_deferred():
            if (folder := environment.site / _UNDO_FOLDER).is_dir():
                _set_aside(folder, reporter)
            if transaction.is_pending:
                _recover(environment, transaction, reporter)
            transaction.close()
        yield
        if is_recovery:
            _warn_of_conflicts(environment, reporter)

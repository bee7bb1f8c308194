"""Taking hold of an environment: may it be changed, is anyone at it, was a change cut off?"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paddle_fit.errors import BadInput, OperationFailed
from paddle_fit.events import Reporter
from paddle_fit.files import remove_tree
from paddle_fit.installing import undo_journal
from paddle_fit.installing.layout import Layout
from paddle_fit.installing.linking import link
from paddle_fit.installing.transaction import Transaction
from paddle_fit.locks import exclusive
from paddle_fit.machine.interpreter import Environment
from paddle_fit.net.pipconfig import PipConfig
from paddle_fit.processes import signals_deferred
from paddle_fit.text import listing


def _venv_hint(environment: Environment) -> str:
    return (
        f"Make a virtual environment (`{environment.executable} -m venv .venv`) and pass --python "
        ".venv"
    )


def require_virtualenv(environment: Environment, config: PipConfig) -> None:
    if config.require_virtualenv and not environment.is_virtual:
        raise BadInput(
            f"pip is set to require a virtual environment, and {environment.prefix} is none.",
            f"{_venv_hint(environment)}, or set PIP_REQUIRE_VIRTUALENV=0.",
        )


def require_changeable(environment: Environment, break_system_packages: bool) -> None:
    if environment.externally_managed and not break_system_packages:
        raise BadInput(
            f"{environment.executable} is externally managed: its packages are the system's (PEP "
            "668).",
            f"{_venv_hint(environment)}, or --break-system-packages.",
        )
    try:
        environment.site.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=environment.site).close()
    except OSError:
        raise BadInput(
            f"{environment.site} is not writable.", f"{_venv_hint(environment)}."
        ) from None


def was_cut_off(environment: Environment) -> bool:
    old_journal = environment.site / undo_journal.UNDO_FOLDER / "journal"
    return Transaction(Layout(environment)).is_pending or old_journal.exists()


def _set_aside(folder: Path, reporter: Reporter) -> None:
    place = folder.with_name(f".paddle-fit-set-aside-{os.urandom(4).hex()}")
    folder.rename(place)
    reporter.warn(
        f"An earlier install was cut off, and not all that it had moved could be put back. Those "
        f"files and its journal are kept in {place}; remove that folder when you miss nothing."
    )


def _recover_from_release_0_1(layout: Layout, folder: Path, reporter: Reporter) -> None:
    with suppress(ValueError):
        if undo_journal.recover(layout, folder):
            (folder / "journal").unlink(missing_ok=True)
            remove_tree(folder)
            reporter.notice("An earlier install was cut off; the environment was put back first.")
            return
    _set_aside(folder, reporter)


def _recover(environment: Environment, transaction: Transaction, reporter: Reporter) -> None:
    try:
        recovery = transaction.recover()
    except ValueError:
        _set_aside(transaction.folder, reporter)
        return
    if recovery.link_arguments:
        with suppress(OperationFailed):  # Later work may have removed what was to be linked.
            link(environment, recovery.link_arguments)
    reporter.notice(
        "An earlier install was cut off; it was finished first."
        if recovery.finished
        else "An earlier install was cut off; the environment was put back first."
    )
    if recovery.lost:
        reporter.warn(
            f"Files of {listing(recovery.lost)} have been removed since, so that is no longer "
            "installed."
        )


@contextmanager
def holding(environment: Environment, reporter: Reporter) -> Iterator[None]:
    """The lock lies in the environment, so it holds whichever cache or user the others have."""

    def waiting() -> None:
        reporter.notice(f"Waiting for another paddle-fit that is changing {environment.prefix}.")

    with exclusive(environment.site / ".paddle-fit-lock", waiting):
        layout = Layout(environment)
        transaction = Transaction(layout)
        with signals_deferred():
            if (folder := environment.site / undo_journal.UNDO_FOLDER).is_dir():
                _recover_from_release_0_1(layout, folder, reporter)
            if transaction.is_pending:
                _recover(environment, transaction, reporter)
            transaction.close()
        yield

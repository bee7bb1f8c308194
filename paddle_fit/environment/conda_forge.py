"""Packages from conda-forge, with no conda installed: a Python, and native libraries."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from paddle_fit._util.cache import Cache
from paddle_fit._util.cache_upkeep import CONDA_FOLDER
from paddle_fit._util.files import read_text, write_atomically
from paddle_fit.errors import BadInput, OperationFailed, words_of
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import note_tokens
from paddle_fit.model.events import Reporter
from paddle_fit.model.options import Options
from paddle_fit.model.urls import as_url

_CONDA_FORGE = "https://conda.anaconda.org/conda-forge"
_CONDARC = ("~/.condarc", "~/.conda/.condarc", "~/.config/conda/.condarc", "~/.mambarc")
_ASKED_FOR = "conda-meta/paddle-fit.txt"


def _mirrors_in(condarc: Path) -> Iterator[str]:
    import yaml

    try:
        settings = yaml.safe_load(read_text(condarc, condarc.name)) or {}
        for channel in settings.get("channels") or ():
            if channel.rstrip("/").endswith("/conda-forge"):
                yield channel
        custom = settings.get("custom_channels") or {}
        if base := custom.get("conda-forge") or settings.get("channel_alias"):
            yield f"{base.rstrip('/')}/conda-forge"
    except (yaml.YAMLError, AttributeError, TypeError) as fault:
        raise BadInput(Message("conda.bad-condarc", path=condarc, fault=words_of(fault))) from None


def channel_for(options: Options) -> str:
    names = filter(None, (os.environ.get("CONDARC"), *_CONDARC))
    files = filter(Path.is_file, (Path(name).expanduser() for name in names))
    mirrors = (mirror for file in files for mirror in _mirrors_in(file))
    channel = as_url(options.conda_channel or next(mirrors, _CONDA_FORGE))
    note_tokens(channel)
    return channel


class CondaForge(NamedTuple):
    options: Options
    reporter: Reporter
    hardlink: bool
    """Whether the prefix may share its files with the cache."""

    def provide(self, prefix: Path, specs: Sequence[str]) -> None:
        """Make sure that the prefix has these packages, and those that it was given earlier."""
        note = prefix / _ASKED_FOR
        earlier = note.read_text().split() if note.is_file() else []
        if set(specs) <= set(earlier):
            return
        specs = list({spec.partition("=")[0]: spec for spec in (*earlier, *specs)}.values())
        channel = channel_for(self.options)
        if self.options.offline and not channel.startswith("file:"):
            raise OperationFailed(Message("conda.offline", specs=specs))
        cache = Cache().folder("conda", CONDA_FOLDER)
        os.utime(cache)
        prefix.mkdir(parents=True, exist_ok=True)
        folder = nullcontext(cache) if self.hardlink else tempfile.TemporaryDirectory(dir=cache)
        with folder as store, self.reporter.progress(Message("conda.getting", specs=specs), None):
            _install(specs, channel, prefix, cache / "repodata", Path(store, "packages"))
        write_atomically(note, "\n".join(specs))


def _install(specs: Sequence[str], channel: str, prefix: Path, pages: Path, store: Path) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    async def solve_and_install() -> None:
        gateway = rattler.Gateway(pages)
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve([channel], specs, gateway, virtual_packages=system)
        await rattler.install(records, prefix, store, show_progress=False)

    # In a thread, since a notebook that calls us has an event loop of its own.
    thread = ThreadPoolExecutor(1)
    try:
        thread.submit(asyncio.run, solve_and_install()).result()
    except Exception as fault:  # rattler's errors share no base class.
        raise OperationFailed(
            Message("conda.failed", specs=specs, channel=channel, fault=words_of(fault))
        ) from None
    finally:
        thread.shutdown(wait=False)

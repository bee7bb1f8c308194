"""Every flag, declared once. A command takes those that its parameters name."""

import inspect
import os
import re
from typing import Any, NamedTuple, Optional

import typer


class Flag(NamedTuple):
    help: str
    metavar: Optional[str] = None
    """None for a switch."""
    repeatable: bool = False
    short: Optional[str] = None
    name: Optional[str] = None
    """Where it is not the parameter's own."""
    positional: bool = False


MACHINE = ("gpu", "driver", "python", "python_version", "platform", "glibc", "target")
CANDIDATES = ("paddle", "cuda", "pre", "min_evidence")
SOURCES = ("source", "index_url", "matrix", "offline")
EVERYTHING = (*MACHINE, *CANDIDATES, "allow_cpu", "system_cuda", *SOURCES)

FLAGS = {
    "gpu": Flag('A GPU: "RTX 3090", 8.6, sm_86 or 86.', "GPU", repeatable=True),
    "driver": Flag("535.54.03, or the CUDA level that nvidia-smi shows: 12.2.", "VERSION"),
    "python": Flag(
        "The interpreter to serve. Default: the active environment's, else the first on PATH.",
        "PATH",
    ),
    "python_version": Flag("Describe another machine's Python: 3.12.", "X.Y"),
    "platform": Flag("Describe another machine: linux, windows or linux-aarch64.", "NAME"),
    "glibc": Flag("Describe a distribution by its glibc: 2.31.", "X.Y"),
    "target": Flag("A saved profile, or saved nvidia-smi output.", "FILE", repeatable=True),
    "paddle": Flag('2.5.1 (any CUDA variant), 2.5.1.post117 (that one) or ">=2.5,<3".', "SPEC"),
    "cuda": Flag("Only builds for this CUDA: 11.8, or 12.", "VERSION"),
    "pre": Flag("Allow pre-releases."),
    "min_evidence": Flag("inferred (the default), reported, declared or measured.", "LEVEL"),
    "allow_cpu": Flag("Take the CPU build when no GPU build fits."),
    "system_cuda": Flag("Leave the CUDA libraries to the system; add no NVIDIA wheels."),
    "source": Flag(
        "pypi, paddle, an index or find-links URL, or a folder. Default: pypi and paddle.",
        "SOURCE",
        repeatable=True,
    ),
    "index_url": Flag("Where pypi is. Default: what pip is configured with.", "URL"),
    "matrix": Flag("Use this snapshot, unchanged.", "ID|FILE"),
    "offline": Flag("Use no network."),
    "json": Flag("Print one JSON object, errors included."),
    "requirements": Flag(
        "Packages to go with Paddle, as pip takes them.", "[REQ]...", True, positional=True
    ),
    "files": Flag("A requirements file, or pyproject.toml.", "FILE", True, "-r", "requirement"),
    "constraints": Flag("A constraints file.", "FILE", True, "-c", "constraint"),
    "output": Flag("Where to write the result.", "PATH", short="-o"),
    "shell": Flag("Quote for posix, cmd or powershell. Default: the target's usual shell.", "NAME"),
    "no_hashes": Flag("Leave hashes out, so that nothing is downloaded to hash it."),
    "upgrade": Flag("Take the newest versions rather than keep the present ones.", short="-U"),
    "upgrade_package": Flag("Let this package leave its pin.", "NAME", True, "-P"),
    "check": Flag("Write nothing; exit 1 if the lock does not match its inputs and the target."),
    "step": Flag("Only the lines to paste into an existing Dockerfile."),
    "lock_file": Flag("Install this lock, after checking that it fits.", "FILE", name="lock"),
    "yes": Flag("Do not ask before changing the environment.", short="-y"),
    "dry_run": Flag("Show the changes and stop."),
    "installer": Flag("auto (the default, and the quickest), pip or uv.", "NAME"),
    "copy": Flag("Copy large libraries too, so that the environment shares no file with others."),
    "require_hashes": Flag("As in pip: refuse any package that the inputs do not pin and hash."),
    "force": Flag("Link NVIDIA's wheels even if the libraries in use pass the check."),
    "download_only": Flag("Make a wheelhouse for an offline machine; install nothing.", "DIR"),
    "break_system_packages": Flag("Allow changing an externally managed Python (PEP 668)."),
    "link_from": Flag(
        "Link the CUDA libraries in this folder instead of NVIDIA's wheels.",
        "DIR",
        True,
        name="from",
    ),
    "fix": Flag("Repair what can be repaired, through install."),
    "report": Flag("Print Markdown for a bug report, without user and host names."),
    "log": Flag("A log or a pasted thread; - is standard input.", "FILE", positional=True),
    "wheel": Flag(
        "A wheel's path or URL, or a folder with Paddle. Default: the installed Paddle.",
        "[WHEEL]",
        positional=True,
    ),
    "quick": Flag("Read only the metadata and the version file, through HTTP ranges."),
    "measure": Flag("Also scan the builds that are not measured yet. Resumes if stopped."),
    "markdown": Flag("Print Markdown."),
    "old": Flag("A snapshot: id, file, bundled or current.", "A", positional=True),
    "new": Flag("Another. Default: current.", "[B]", positional=True),
    "everything": Flag("Remove the matrix snapshots too.", name="all"),
}


def variable(key: str) -> str:
    return f"PADDLE_FIT_{(FLAGS[key].name or key).upper()}"


def parameter(key: str) -> inspect.Parameter:
    flag = FLAGS[key]
    kind: Any = (
        bool if flag.metavar is None else Optional[list[str]] if flag.repeatable else Optional[str]
    )
    if flag.positional:
        required = not (flag.metavar or "").startswith("[")
        default = typer.Argument(
            ... if required else None, help=flag.help, metavar=flag.metavar, show_default=False
        )
    else:
        default = typer.Option(
            False if flag.metavar is None else None,
            *filter(None, (flag.short, f"--{(flag.name or key).replace('_', '-')}")),
            help=flag.help + " Repeatable." * flag.repeatable,
            metavar=flag.metavar,
            # typer would split a list's variable at spaces, and so "RTX 3090" in two.
            envvar=None if flag.repeatable else variable(key),
            show_envvar=False,
            show_default=False,
        )
    return inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def value_of(key: str, given: Any) -> Any:
    """A repeatable flag is always a list; its variable is separated by commas."""
    flag = FLAGS[key]
    if not flag.repeatable:
        return given
    fallback = "" if flag.positional else os.environ.get(variable(key), "")
    return list(given or ()) or [
        each.strip() for each in re.split(r"[,\n]", fallback) if each.strip()
    ]

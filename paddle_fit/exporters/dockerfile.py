"""A plan as a Dockerfile, or as the lines to paste into one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from paddle_fit._util import facts
from paddle_fit._util.processes import SCRIPTS
from paddle_fit._util.user_files import UserFile, stamped
from paddle_fit.environment.libraries import loaded_by, missing_libraries, packages_with
from paddle_fit.lockfile.writing import comment
from paddle_fit.model import platform
from paddle_fit.model.build import in_range
from paddle_fit.model.fit import Supply
from paddle_fit.model.plan import Plan
from paddle_fit.model.target import Python
from paddle_fit.model.versions import Dotted, dotted, optional_dotted

LINKER_NAME = "paddle-fit-link.py"
NETRC = "netrc"
PIP_CONF = "pip-conf"
SECRET_FILES = {NETRC: "/root/.netrc", PIP_CONF: "/etc/pip.conf"}
USUAL_ENDING = '\nWORKDIR /app\nCMD ["python"]\n'
_SECRET_SOURCES = {NETRC: "src=$HOME/.netrc", PIP_CONF: "src=$HOME/.config/pip/pip.conf"}
_USER = 10001
_CONDA_PREFIX = "/opt/env"
_CUDA_IMAGE_FOLDERS = ("/usr/local/cuda/lib64", "/usr/lib/x86_64-linux-gnu")


class Base(NamedTuple):
    image: str
    glibc: Dotted
    kind: str
    """``slim`` has Python; ``conda`` and ``cuda`` get it from conda-forge."""
    cuda: Dotted | None = None
    cudnn: Dotted | None = None


def bases(python: Python) -> Iterator[Base]:
    for kind in ("slim", "cuda", "conda"):
        for row in facts.load("images.json")[kind]:
            if in_range(Version(str(python.version)), row):
                image = row["image"].format(python=python.version.short)
                libraries = (optional_dotted(row.get(key)) for key in ("cuda", "cudnn"))
                yield Base(image, dotted(row["glibc"]), kind, *libraries)


def _apt_packages(plan: Plan) -> list[str]:
    """Return Debian's packages for what the plan's wheels load, and a minimal system lacks."""
    # A package whose metadata was not read may bring OpenCV.
    is_unread = any(
        via and via != (plan.build.project,) and not release.exists
        for release, via in plan.packages
    )
    perhaps = loaded_by({"opencv-python": Version("4.10")}) if is_unread else ()
    return packages_with(missing_libraries(plan, (), ["libgomp.so.1", *perhaps]), "apt")


def link_arguments(plan: Plan) -> list[str]:
    folders = [f"{_CONDA_PREFIX}/lib"] if plan.conda_packages else []
    folders += _CUDA_IMAGE_FOLDERS if plan.supply is Supply.USER else ()
    return [*plan.link_arguments, *(word for folder in folders for word in ("--from", folder))]


def _apt_step(plan: Plan, base: Base) -> str:
    packages = _apt_packages(plan)
    if any(release.links and not release.is_wheel for release, _ in plan.packages):
        packages.append("build-essential")  # An sdist may need a compiler.
    if base.kind != "slim":
        packages.append("ca-certificates")
    return (
        "# hadolint ignore=DL3008\n"
        "RUN apt-get update \\\n"
        "    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "
        f"{' '.join(sorted(packages))} \\\n"
        "    && rm -rf /var/lib/apt/lists/*"
    )


def _conda_step(plan: Plan) -> str:
    packages = [f"python={plan.group.python.version.short}", "pip", *plan.conda_packages]
    return (
        f"COPY --from={facts.load('images.json')['micromamba']['image']} /bin/micromamba "
        "/usr/local/bin/micromamba\n"
        f"RUN micromamba create -y -p {_CONDA_PREFIX} -c conda-forge {' '.join(packages)} \\\n"
        "    && micromamba clean -y --all\n"
        f"ENV PATH={_CONDA_PREFIX}/bin:$PATH"
    )


def linker_text() -> str:
    """Return the script that goes beside a lock, as ``LINKER_NAME``."""
    return stamped((SCRIPTS / "link_libraries.py").read_text(encoding="utf-8"))


def linker_file_in(folder: Path) -> UserFile:
    return UserFile.read(folder / LINKER_NAME)


def _is_forward_compatible(plan: Plan) -> bool:
    """Return whether all GPUs are data centre models. An unnamed one may be a GeForce."""
    pattern = facts.load("images.json")["forward_compatible_gpus"]["pattern"]
    in_wsl = any(target.system.wsl for target in plan.group)
    return not in_wsl and all(re.match(pattern, gpu.name) for gpu in plan.group.gpus)


class ImageLock(NamedTuple):
    name: str
    pip_flags: Sequence[str]
    secrets: Sequence[str]
    """The variables in its URLs, and keys of ``SECRET_FILES``. No layer keeps a secret."""
    folder: str = ""
    """Where it lies in the build's context, with a slash at the end."""
    local: Sequence[str] = ()
    """The project's own wheels and folders that it installs."""


class EntryScript(NamedTuple):
    script: str
    search_path: Sequence[str]
    """The project's folders that Python would not search by itself."""


def _mount(secret: str) -> str:
    place = f",target={SECRET_FILES[secret]}" if secret in SECRET_FILES else ""
    # A colleague may have no need of the author's own index.
    return f"--mount=type=secret,id={secret}{place}" + ",required=true" * (secret != PIP_CONF)


def _pip_step(lock: ImageLock) -> str:
    variables = [name for name in lock.secrets if name not in SECRET_FILES]
    words = [
        "--mount=type=cache,target=/root/.cache/pip",
        *map(_mount, lock.secrets),
        *(f'{name}="$(cat /run/secrets/{name})"' for name in variables),
        " ".join(["python -m pip install", *lock.pip_flags, f"-r /tmp/{lock.name}"]),
    ]
    if variables:  # pip notes the address of each file there, with its token.
        words.append("&& find / -xdev -path '*.dist-info/direct_url.json' -delete")
    return (
        "# This layer is rebuilt only when the lock changes.\n"
        f"COPY {lock.folder}{lock.name} /tmp/{lock.name}\nRUN " + " \\\n    ".join(words)
    )


def step(plan: Plan, base: Base, lock: ImageLock) -> str:
    blocks = [_apt_step(plan, base)]
    if base.kind == "cuda":
        blocks.append(
            "# The image would refuse a driver older than its CUDA, though this build runs on it.\n"
            "ENV NVIDIA_DISABLE_REQUIRE=1"
        )
    if base.kind == "cuda" and not _is_forward_compatible(plan):
        blocks.append(
            "# The image's forward-compatibility driver gives error 804 outside the data centre.\n"
            "RUN rm -rf /usr/local/cuda/compat"
        )
    if base.kind != "slim":
        blocks.append(_conda_step(plan))
    if lock.local:
        blocks.append("\n".join(["WORKDIR /app", *(f"COPY {path} {path}" for path in lock.local)]))
    blocks.append(_pip_step(lock))
    if arguments := link_arguments(plan):
        blocks.append(
            "# `paddle-fit link` as a script, so that the image does not need paddle-fit.\n"
            f"COPY {lock.folder}{LINKER_NAME} /tmp/{LINKER_NAME}\n"
            f"RUN python /tmp/{LINKER_NAME} {platform.join(arguments)}"
        )
    if plan.uses_gpu:
        blocks.append(
            "ENV NVIDIA_VISIBLE_DEVICES=all \\\n    NVIDIA_DRIVER_CAPABILITIES=compute,utility"
        )
    return "\n\n".join(blocks) + "\n"


def _entry_step(entry: EntryScript) -> str:
    path = ":".join(f"/app/{folder}" for folder in entry.search_path)
    return (
        f"\nRUN useradd --create-home --uid {_USER} app && install -d -o app -g app /app\n"
        "WORKDIR /app\nCOPY --chown=app:app . .\n"
        f"USER {_USER}\nENV PYTHONUNBUFFERED=1{f' PYTHONPATH={path}' if path else ''}\n"
        f"ENTRYPOINT {json.dumps(['python', f'./{entry.script}'])}\n"
    )


def dockerfile(
    plan: Plan, base: Base, lock: ImageLock, command: Sequence[str], entry: EntryScript | None
) -> str:
    """Return the whole file. What follows the stamp is the user's to edit."""
    secrets = "".join(
        f" --secret id={name},{_SECRET_SOURCES.get(name, f'env={name}')}" for name in lock.secrets
    )
    file = f" -f {lock.folder}Dockerfile" if lock.folder else ""
    head = [
        f"{plan.build} for {'; '.join(map(str, plan.group))}",
        "",
        f"Write this file and those that it copies: {platform.join_in_ascii(command)}",
        f"Build: docker build{file}{secrets} -t paddle-app .",
        f"Run: docker run --rm -it{' --gpus all' * plan.uses_gpu} --shm-size=8g paddle-app",
        "(NCCL and data loaders need more shared memory than Docker's 64 MB.)",
    ]
    header = "\n".join(map(comment, head))
    ours = f"{header}\nFROM {base.image}\n\n{step(plan, base, lock)}"
    return stamped(ours + _entry_step(entry)) if entry else stamped(ours) + USUAL_ENDING


def dockerignore(private: Iterable[str]) -> str:
    """Return what ``COPY .`` must leave out: history, environments, and whatever has a secret."""
    usual = facts.load("images.json")["dockerignore"]
    return "".join(f"{pattern}\n" for pattern in dict.fromkeys((*usual, *private)))

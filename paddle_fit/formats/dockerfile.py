"""A plan as a Dockerfile, or as the lines to paste into one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from paddle_fit import facts
from paddle_fit.formats.lockfile import comment
from paddle_fit.model import shell
from paddle_fit.model.build import in_range
from paddle_fit.model.fit import Supply
from paddle_fit.model.plan import Plan
from paddle_fit.model.target import Python
from paddle_fit.model.versions import Dotted, dotted, optional_dotted
from paddle_fit.processes import SCRIPTS

LINKER_NAME = "paddle-fit-link.py"
_CONDA_PREFIX = "/opt/env"
_CUDA_IMAGE_FOLDERS = ("/usr/local/cuda/lib64", "/usr/lib/x86_64-linux-gnu")


class Base(NamedTuple):
    image: str
    glibc: Dotted
    kind: str
    """``slim`` has Python; ``conda`` and ``cuda`` get it from conda-forge."""
    cuda: Dotted | None = None

    def suits(self, plan: Plan) -> bool:
        supply, cuda = plan.supply, plan.build.cuda
        if self.kind == "cuda":
            return bool(
                supply is Supply.USER
                and self.cuda
                and cuda
                and cuda.major == self.cuda.major
                and cuda <= self.cuda
            )
        return supply is not Supply.USER and (self.kind == "conda" or supply is not Supply.CONDA)


def bases(python: Python) -> Iterator[Base]:
    for kind in ("slim", "cuda", "conda"):
        for row in facts.load("images.json")[kind]:
            if in_range(Version(str(python.version)), row):
                image = row["image"].format(python=python.version.short)
                yield Base(image, dotted(row["glibc"]), kind, optional_dotted(row.get("cuda")))


def system_libraries(plan: Plan) -> list[str]:
    """Libraries that the plan's packages load, and that a minimal system lacks."""
    by_package = facts.load("images.json")["package_libraries"]
    return sorted(
        {
            "libgomp.so.1",
            *(lib for release, _ in plan.packages for lib in by_package.get(release.name, ())),
        }
    )


def apt_packages(libraries: Sequence[str]) -> list[str]:
    return sorted(facts.load("images.json")["apt"][library] for library in libraries)


def link_arguments(plan: Plan) -> list[str]:
    folders = {Supply.CONDA: [f"{_CONDA_PREFIX}/lib"], Supply.USER: list(_CUDA_IMAGE_FOLDERS)}
    return [
        *plan.link_arguments,
        *(word for folder in folders.get(plan.supply, ()) for word in ("--from", folder)),
    ]


def _apt_step(plan: Plan, base: Base) -> str:
    packages = apt_packages(system_libraries(plan))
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
    """The script that goes beside a lock, as ``LINKER_NAME``."""
    return (SCRIPTS / "link_libraries.py").read_text(encoding="utf-8")


def step(plan: Plan, base: Base, pip_flags: Sequence[str], lock_name: str) -> str:
    blocks = [_apt_step(plan, base)]
    if base.kind != "slim":
        blocks.append(_conda_step(plan))
    blocks.append(
        "# This layer is rebuilt only when the lock changes.\n"
        f"COPY {lock_name} /tmp/{lock_name}\n"
        f"RUN {' '.join(['python -m pip install --no-cache-dir', *pip_flags])} -r /tmp/{lock_name}"
    )
    if arguments := link_arguments(plan):
        blocks.append(
            "# `paddle-fit link` as a script, so that the image does not need paddle-fit.\n"
            f"COPY {LINKER_NAME} /tmp/{LINKER_NAME}\n"
            f"RUN python /tmp/{LINKER_NAME} {shell.join(arguments)}"
        )
    blocks.append(
        "ENV NVIDIA_VISIBLE_DEVICES=all \\\n    NVIDIA_DRIVER_CAPABILITIES=compute,utility"
    )
    return "\n\n".join(blocks) + "\n"


def dockerfile(plan: Plan, base: Base, steps: str, command: Sequence[str]) -> str:
    head = [
        f"{plan.build} for {'; '.join(map(str, plan.group))}",
        "",
        f"Write this file and those that it copies: {shell.join_in_ascii(command)}",
        "Build: docker build -t paddle-app .",
        "Run: docker run --rm -it --gpus all --shm-size=8g paddle-app",
        "(NCCL and data loaders need more shared memory than Docker's 64 MB.)",
    ]
    # These images refuse to start on a driver older than their CUDA, though the build would run.
    relaxed = "\nENV NVIDIA_DISABLE_REQUIRE=1" if base.kind == "cuda" else ""
    return (
        "\n".join(map(comment, head))
        + f"\nFROM {base.image}{relaxed}\n\n{steps}\n"
        + 'WORKDIR /app\nCMD ["python"]\n'
    )

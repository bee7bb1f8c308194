"""Prints docs/compatibility.md: ``python -m tools.compatibility_page``."""

from __future__ import annotations

from paddle_fit import facts
from paddle_fit.console.grid import LEGEND, grid, markdown
from paddle_fit.console.wording import say
from paddle_fit.matrix.snapshot import BUNDLED, read_snapshot
from paddle_fit.model.platform import LINUX, LINUX_AARCH64, PLATFORMS
from paddle_fit.model.versions import Capability
from paddle_fit.stack.torch_builds import measured_builds


def _libraries() -> str:
    rows = [row for row in facts.load("stack.json")["libraries"] if "lowest_arch" in row]
    lines = ["| project | from | to | compute capability |", "|---|---|---|--:|"]
    lines += [
        f"| {r['project']} | {r['from']} | {r['to']} | {Capability.from_arch(r['lowest_arch'])} |"
        for r in rows
    ]
    return "\n".join(lines) + "\n"


def page() -> str:
    matrix = read_snapshot(BUNDLED)
    parts = [
        "# Compatibility grid\n",
        f"Which GPUs each build has kernels for, in the bundled snapshot `{matrix.id}`.\n"
        "`paddle-fit matrix show` draws it from your own snapshot, and\n"
        "`python -m tools.compatibility_page` prints this page.\n",
        f"Marks: {say(LEGEND)}. [How a build is chosen](choosing.md) explains the evidence.\n",
    ]
    for platform in PLATFORMS:
        builds = [b for b in matrix if b.platform == platform and not b.release.is_prerelease]
        parts += [f"## {platform}\n", markdown(grid(builds))]
    for platform in (LINUX, LINUX_AARCH64):
        torches = markdown(grid(measured_builds(platform))).replace("| Paddle |", "| torch |", 1)
        parts += [f"## torch on PyPI, {platform}\n", torches]
    return "\n".join([*parts, "## The oldest GPU of NVIDIA's libraries\n", _libraries()])


if __name__ == "__main__":
    print(page(), end="")

"""Prints docs/compatibility.md: ``python -m tools.compatibility_page``."""

from __future__ import annotations

from paddle_fit.console.grid import LEGEND, grid, markdown
from paddle_fit.console.wording import say
from paddle_fit.matrix.snapshot import BUNDLED, read_snapshot
from paddle_fit.model.platform import PLATFORMS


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
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")

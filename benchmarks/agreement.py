"""Our pins against uv's on real requirement sets.

uv is asked for the same Paddle. Then it is told of our rules, one at a time, to see how many
differences each explains: first the undeclared requirements; then that where a package and its
dependency cannot both be newest, the package stays newest.
"""

import os
import re
import subprocess
from pathlib import Path

from packaging.version import Version

from benchmarks.speed import OPTIONS, plan_for
from paddle_fit.model.inputs import canonical

SETS = [
    ("", "3.12", "linux"),
    ("paddleocr<3", "3.11", "linux"),
    ("paddleocr<3", "3.10", "windows"),
    ("paddleocr", "3.12", "linux"),
    ("paddlenlp", "3.11", "linux"),
    ("paddleseg", "3.10", "linux"),
    ("visualdl scikit-learn pandas", "3.9", "linux"),
    ("fastapi[standard] opencv-python-headless", "3.12", "windows"),
    ("torch==2.5.1 transformers", "3.11", "linux"),
    ("jupyterlab matplotlib numpy<2", "3.11", "linux"),
]
UV_PLATFORMS = {"linux": "x86_64-manylinux_2_35", "windows": "x86_64-pc-windows-msvc"}


def _uv(requirements, python, system):
    Path("in.txt").write_text("\n".join(requirements))
    command = [
        "uv",
        "pip",
        "compile",
        "-q",
        "in.txt",
        "--python-version",
        python,
        "--python-platform",
        UV_PLATFORMS[system],
    ]
    text = subprocess.check_output(command, text=True)
    return {
        canonical(name): version
        for name, version in re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE)
    }


def _differences(ours, theirs):
    return [
        f"{n} {ours.get(n, '-')}/{theirs.get(n, '-')}"
        for n in sorted({*ours, *theirs})
        if ours.get(n) != theirs.get(n)
    ]


def run():
    print("Columns: set, target, pins, differences, after undeclared needs, after newest-first.")
    # uv does not read pip's settings, so ours must be the index alone.
    os.environ["PIP_CONFIG_FILE"] = os.devnull
    for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_CONSTRAINT"):
        os.environ.pop(name, None)
    for wanted, python, system in SETS:
        plan = plan_for(wanted.split(), OPTIONS._replace(python_version=python, platform=system))
        ours = {release.name: str(release.version) for release, _ in plan.packages}
        asked = [f"paddlepaddle-gpu=={plan.build.version}", *wanted.split()]
        plain = _uv(asked, python, system)
        asked += [need.text for need in plan.undeclared_bounds]
        told = _uv(asked, python, system)
        kept_newest, last = [], told
        while newer := [
            f"{n}>={v}" for n, v in ours.items() if Version(v) > Version(last.get(n, v))
        ]:
            kept_newest += newer
            last = _uv([*asked, *kept_newest], python, system)
        runs = (plain, told, last)
        counts = [len(_differences(ours, theirs)) for theirs in runs]
        row = [wanted or "Paddle alone", f"{python} {system}", len(ours), *counts]
        print(
            f"| {' | '.join(map(str, row))} |",
            *kept_newest,
            *_differences(ours, runs[-1]),
            flush=True,
        )

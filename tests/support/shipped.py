"""The package's data files, and snapshots in the format of docs/formats.md."""

import functools
import hashlib
import json
from pathlib import Path

import tomli

import paddle_fit

SHIPPED = Path(paddle_fit.__file__).with_name("data")


@functools.cache
def shipped(name):
    """Return a data file's content. Tests share it, so they must not change it."""
    parser = tomli if name.endswith(".toml") else json
    return parser.loads((SHIPPED / name).read_text(encoding="utf-8"))


def bundled_builds(**fields):
    """Return the rows of the bundled snapshot that have these values."""
    return [row for row in shipped("matrix.json")["builds"] if row.items() >= fields.items()]


def gpu_build_on_pypi(platform="linux"):
    """Return the row of Paddle 2.6.2."""
    (row,) = bundled_builds(
        source="pypi", project="paddlepaddle-gpu", version="2.6.2", platform=platform
    )
    return row


def snapshot_id(builds):
    return hashlib.sha256(json.dumps(builds, sort_keys=True).encode()).hexdigest()[:12]


def snapshot_text(builds):
    head = json.dumps({"format": 1, "id": snapshot_id(builds), "created": "2026-01-01T00:00:00Z"})
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in builds)
    return f'{head[:-1]}, "builds": [\n{lines}\n]}}\n'


def snapshot_of(*builds):
    """Write a snapshot for ``--matrix``, and return its name."""
    Path("matrix.json").write_text(snapshot_text(builds))
    return "matrix.json"

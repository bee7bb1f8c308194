"""The names that were read from wheels, against what the same releases have when they run."""

import json

import pytest
from packaging.version import Version

from paddle_fit.program import names

pytestmark = pytest.mark.real

PROBE = """
import importlib, json, sys, zlib
import paddle

def has(path):
    try:
        importlib.import_module(path)
    except Exception:
        parent, _, name = path.rpartition(".")
        return bool(parent) and has(parent) and hasattr(value(parent), name)
    return True

def value(path):
    parent, _, name = path.rpartition(".")
    return sys.modules.get(path) or getattr(value(parent), name)

print(json.dumps([path for path in json.load(open("absent.json")) if has(path)]))
"""


def said_to_be_absent(release):
    modules = names._tables()["paddle"]["modules"]
    paths = (
        (*module.split("."), name)
        for module in modules
        for name in names._module("paddle", module)
        if name
    )
    return [
        ".".join(path)
        for path in paths
        if any(
            length == len(path) and release in missing for length, missing in names.lacking(path)
        )
    ]


@pytest.mark.parametrize(
    ("python", "release"), [("3.8", "1.8.5"), ("3.11", "2.6.2"), ("3.11", "3.3.1")]
)
def test_no_name_that_is_said_to_be_absent_is_there(venv, tmp_path, python, release):
    env, absent = venv(python), said_to_be_absent(Version(release))
    caps = ["protobuf<3.21", "numpy<1.24"] if release < "2" else []
    env.pip(
        "install", "--only-binary=opencv-python", f"paddlepaddle=={release}", "setuptools<81", *caps
    )
    (tmp_path / "absent.json").write_text(json.dumps(absent))
    assert len(absent) > 500
    # The compiler of ``paddle.jit.sot`` leaves a loop's variable behind, which is no API.
    assert [each for each in json.loads(env.says(PROBE)) if ".sot." not in each] == []

"""No linter knows all that an older Python cannot parse, so that Python is asked."""

import shutil
import subprocess
from pathlib import Path

import pytest

import paddle_fit

PACKAGE = Path(paddle_fit.__file__).parent
COMPILE = "import sys\nfor name in sys.argv[1:]: compile(open(name, 'rb').read(), name, 'exec')"
PYENV = Path.home() / ".pyenv/versions"


@pytest.mark.parametrize(
    ("version", "files"),
    [
        ("3.9", "**/*.py"),
        *(("2.7", f"scripts/{each}*.py") for each in ("check", "link", "probe_python")),
    ],
)
def test_the_source_compiles(version, files):
    python = next(PYENV.glob(f"{version}.*/bin/python"), None) or shutil.which(f"python{version}")
    if not python:
        pytest.skip(f"needs Python {version}")
    done = subprocess.run([python, "-c", COMPILE, *PACKAGE.glob(files)], capture_output=True)
    assert done.returncode == 0, done.stderr

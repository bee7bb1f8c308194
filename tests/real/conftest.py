"""These tests download real wheels from PyPI. Run them with ``pytest -m real``."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.systems import program_in

PRODUCT = (
    "import numpy, paddle; a = paddle.to_tensor(numpy.array([[1, 2], [3, 4]], 'float32'));"
    "print(paddle.matmul(a, a).numpy().tolist())"
)


class Venv:
    def __init__(self, folder):
        self.folder, self.python = folder, program_in(folder)

    def run(self, *arguments):
        env = {key: value for key, value in os.environ.items() if key != "LD_LIBRARY_PATH"}
        return subprocess.run([self.python, *arguments], capture_output=True, text=True, env=env)

    def says(self, code):
        done = self.run("-c", code)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout.strip().rpartition("\n")[2]

    def pip(self, *arguments):
        done = self.run("-m", "pip", *arguments)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]

    def computes(self):
        return self.says(PRODUCT) == "[[7.0, 10.0], [15.0, 22.0]]"


def python_of(version):
    pyenv = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    found = pyenv[-1] if pyenv else shutil.which(f"python{version}")
    return found or pytest.skip(f"needs Python {version}")


@pytest.fixture
def venv(tmp_path):
    made = []

    def create(version=None):
        base = python_of(version) if version else sys.executable
        made.append(tmp_path / f"venv{len(made)}")
        subprocess.run([base, "-m", "venv", made[-1]], check=True)
        return Venv(made[-1])

    yield create
    for folder in made:
        shutil.rmtree(folder)

import functools
import gc
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from paddle_fit._util.cache import Cache
from paddle_fit.cli import run
from paddle_fit.net.http import Http
from paddle_fit.net.pipconfig import PipConfig
from tests.support.environments import libraries, machine  # noqa: F401
from tests.support.locking import lock  # noqa: F401
from tests.support.programs import project  # noqa: F401
from tests.support.server import Site
from tests.support.team import team  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(200_000)  # As the program does.
# A shell starts background jobs deaf to Ctrl-C, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a time-out or another process."""
    return (os.cpu_count() or 1) + 1


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """No settings of the user's, a cache of its own, and no host but this one."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PADDLE_FIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PADDLE_FIT_TRACEBACK", "1")
    for table in ("_values", "_secrets", "_as_written"):
        monkeypatch.setattr(f"paddle_fit.messages.credentials.{table}", {})
    monkeypatch.setenv("PADDLE_FIT_LANG", "en")
    if request.node.get_closest_marker("real"):
        monkeypatch.setenv("PADDLE_FIT_CACHE_DIR", str(tmp_path.parent / "shared-cache"))
        return
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "CUDA_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PADDLE_FIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    # rattler opens its own sockets, which the guard below does not see.
    monkeypatch.setenv("PADDLE_FIT_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    # A folder with no certificate, since loading the usual ones is a tenth of a short test.
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path))
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("PIP_KEYRING_PROVIDER", "disabled")
    monkeypatch.setenv("PADDLE_FIT_PYTHON", sys.executable)
    monkeypatch.setattr("paddle_fit.net.http.FIRST_BACKOFF_SECONDS", 0.001)
    look_up = socket.getaddrinfo

    def loopback_only(host, *more, **named):
        if host not in ("127.0.0.1", "localhost"):
            raise socket.gaierror("tests reach no other host")
        return look_up(host, *more, **named)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def causes(self):
        return [finding["cause"] for finding in self.json["findings"]]


@pytest.fixture
def fit(capsys):
    """Runs a paddle-fit command line. Further arguments are single words."""

    def call(line, *words):
        capsys.readouterr()
        status = run(
            [
                *shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line),
                *map(str, words),
            ]
        )
        return Result(status, *capsys.readouterr())

    return call


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def http():
    return Http(PipConfig(timeout=0.5), Cache())


@pytest.fixture(scope="session")
def compile_library(tmp_path_factory):
    compiler = shutil.which("cc") or shutil.which("gcc")
    if sys.platform not in ("linux", "win32") or not compiler:
        pytest.skip("needs Linux or Windows, and a C compiler")
    env = dict(os.environ)

    @functools.cache
    def build(source, *flags):
        output = tmp_path_factory.mktemp("library") / "library.so"
        command = [compiler, "-shared", "-fPIC", "-o", output, "-x", "c", "-", *flags]
        subprocess.run(command, input=source.encode(), check=True, env=env)
        return output.read_bytes()

    return build

"""Each command beside its peer, on real PyPI packages."""

import json
import random
import subprocess
import sys
from pathlib import Path

import paddle_fit
from benchmarks.timing import compare, once
from paddle_fit.jobs.locking import LockSettings
from paddle_fit.jobs.locking import lock as lock_project
from paddle_fit.jobs.session import Session
from tests.support.server import Site
from tests.support.wheels import wheel

PYTHON = f"{sys.version_info[0]}.{sys.version_info[1]}"
GPU = "--gpu 3090 --driver 535.54.03"
OPTIONS = paddle_fit.Options(
    gpu=["3090"], driver="535.54.03", python_version=PYTHON, source=["pypi"]
)


def same_packages(plan):
    """What a peer must be asked for to do the same work."""
    added = [need.text for need, parent in plan.solution.edges if need.why and parent.fit]
    return [f"paddlepaddle-gpu=={plan.build.version}", *added]


def resolve():
    print(subprocess.check_output(["pip", "--version"], text=True).partition(" from")[0])
    commands = {
        "pip --version": "pip --version",
        "resolve --offline, a described machine": (
            f"paddle-fit resolve --offline {GPU} --python-version 3.12"
        ),
        "resolve --offline, this machine": f"paddle-fit resolve --offline {GPU}",
    }
    compare(commands, rounds=31)


def lock():
    session = Session(OPTIONS)
    plan, _ = lock_project(session, LockSettings(["paddleocr<3"]), None)
    Path("in.txt").write_text("\n".join(["paddleocr<3", *same_packages(plan)]))
    ours = f"paddle-fit lock paddleocr<3 {GPU} --source pypi --python-version {PYTHON} -o -"
    uv = (
        f"uv pip compile in.txt --generate-hashes --python-version {PYTHON} --python-platform "
        "x86_64-manylinux_2_35"
    )
    compare({"uv, cold": uv, "lock, cold": ours}, rounds=7, before="rm -rf cache uv")
    once(uv)
    compare(
        {"uv, warm": uv, "lock, warm": ours, "uv, warm and --offline": f"{uv} --offline"}, rounds=7
    )
    compare({"pip lock, cold": "pip lock --no-cache-dir -r in.txt -o -"}, rounds=1)
    # Without a hash there is no cache, so this reads what a cold lock reads.
    from paddle_fit.model.link import Link
    from paddle_fit.wheel.metadata import read_metadata
    from paddle_fit.wheel.opening import open_wheel

    before = session.http.bytes_read
    read_metadata(open_wheel(session.http, Link(plan.file.url)))
    print(
        f"Its metadata takes {(session.http.bytes_read - before) / 1e6:.2f} MB of the Paddle wheel."
    )


def inspect():
    build = paddle_fit.resolve(options=OPTIONS._replace(paddle="2.6.2", python_version="3.12"))[
        "build"
    ]
    subprocess.run(["curl", "-sSO", build["url"]], check=True)
    name = build["filename"]
    compare({"unzip -t": f"unzip -t {name}", "inspect": f"paddle-fit inspect {name}"}, rounds=3)


def download():
    with Site() as site:
        made = wheel(
            "big", "1", files={"data": random.Random(1).randbytes(64_000_000)}, compression=0
        )
        url = site.publish(made)
        site.bytes_per_second = 4_000_000
        code = (
            "from paddle_fit.net.download import *; from paddle_fit.cache.folder import Cache;"
            "from paddle_fit.net.pipconfig import PipConfig; download(Http(PipConfig(), "
            f"Cache()), Link({url!r}))"
        )
        commands = {
            "pip download, 64 MB at 4 MB/s a connection": (
                f"pip download --no-cache-dir --no-deps -d out {url}"
            ),
            "paddle-fit's downloader": f"python -c {json.dumps(code)}",
        }
        compare(commands, rounds=2, before="rm -rf cache out")


def install():
    plan, _ = lock_project(Session(OPTIONS), LockSettings(), None)
    pins = " ".join(f"{release.name}=={release.version}" for release, _ in plan.packages)
    ours = f"paddle-fit install {GPU} --source pypi --python venv"
    commands = {
        "pip install": f"venv/bin/pip install --no-cache-dir {pins}",
        "install, with its check": ours,
    }
    compare(commands, rounds=2, before="rm -rf cache venv && python -m venv venv && sync")
    compare({"install, nothing to do": ours}, rounds=5)

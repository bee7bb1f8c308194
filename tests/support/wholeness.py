"""What it means for an environment to be whole, judged without paddle-fit's own code."""

import base64
import csv
import hashlib
import os

from tests.support.systems import SCRIPTS, SITE


def whole_packages(venv):
    """Versions by name. Fails if a file is missing, is not its package's own, or has no package."""
    site = venv / SITE
    versions, listed = {}, set()
    for info in site.glob("*.dist-info"):
        name, version = info.stem.split("-")
        assert name not in versions, f"{name} is there twice"
        versions[name] = version
        for path, digest, _ in csv.reader((info / "RECORD").read_text().splitlines()):
            file = os.path.normpath(site / path)
            listed.add(file)
            if digest:
                with open(file, "rb") as stream:
                    found = base64.urlsafe_b64encode(hashlib.sha256(stream.read()).digest())
                assert digest == f"sha256={found.decode().rstrip('=')}", f"{path} is another's"
    for path in (*site.rglob("*"), *venv.glob(f"{SCRIPTS}/tool*")):
        if path.is_dir():
            assert any(path.iterdir()), f"{path} is an empty folder"
        elif path.suffix != ".pyc":
            assert str(path) in listed, f"{path} belongs to no package"
    return versions

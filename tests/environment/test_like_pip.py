"""Random sequences of installs and upgrades, through pip and through paddle-fit.

Every file that pip leaves must be there, with the same content and mode. paddle-fit may have more
only where pip has deleted a file that an installed package still lists. Set SEEDS for a longer run.
"""

import csv
import os
import random
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pip
import pytest

from tests.support.environments import write_files
from tests.support.hooks import skip_the_check
from tests.support.systems import ON_WINDOWS, SCRIPTS, SITE, TAG, make_venv, program_in
from tests.support.wheels import paddle_wheel, save, wheel

SEEDS = int(os.environ.get("SEEDS", 2))
INSTALLER = os.environ.get("INSTALLER", "auto")
STEPS = 5
NAMES = ["alpha", "Beta_Lib", "gamma", "delta", "omega", "zeta"]
VERSIONS = "123"


def random_files(draw, name, version):
    """Each file says whose it is, unless it is one that several packages have alike."""
    module = name.lower()
    data = f"{name}-{version}.data"
    choices = [
        [f"{module}/__init__.py", f"{module}.py"],
        [f"{module}_parts/thing", f"{module}_parts/thing/inner.txt"],
        [f"{module}_parts/only_{version}/deep/a.py", f"{module}_parts/数据 a.txt"],
        ["common/__init__.py"],
        ["common/core.py", "common/core/__init__.py"],
        ["common/alike.py", "common/alike/__init__.py"],
        [f"space/{module}/__init__.py"],
        ["space/__init__.py"],
        [f"{data}/scripts/{module}-run", f"{data}/scripts/shared-run"],
        [f"{data}/scripts/{module}-script.py", f"{data}/scripts/{module}"],
        [f"{data}/data/share/{module}/a.txt", f"{data}/data/share/all.txt"],
        [f"{data}/headers/{module}.h", f"{module}-0.data/headers/sub/{module}.h"],
        [f"{data}/purelib/{module}_pure.py", f"{data}/platlib/{module}_plat.py"],
    ]
    files = {}
    for path in (draw.choice(paths) for paths in choices if draw.random() < 0.6):
        is_alike = "alike" in path or path == "space/__init__.py"
        head = draw.choice(["#!python\n", "#!/bin/sh\n"]) if "/scripts/" in path else ""
        files[path] = head + ("# alike\n" if is_alike else f"# {name} {version}\n")
    target = f"{module}:main{version}"
    lines = [
        f"[console_scripts]\n{module} = {target}",
        f"[console_scripts]\n  shared = {target} [extra]\n    {module}.x={target}.run",
        f"[console_scripts]\n# a = b\n{module}2 = other:main\n{module}2 = {target}",
        f"[console_scripts]\npip = {target}\npip3 = old:main\npip3.4 = old:main",
        f"[console_scripts]\neasy_install = {target}\neasy_install-2.7 = old:main",
        f"[gui_scripts]\n{module}-Gui = {target}",
        "[plugins]\nx = a:b\nx = a",
    ]
    chosen = [line for line in lines if draw.random() < 0.3]
    return {**files, f"{name}-{version}.dist-info/entry_points.txt": "\n".join(chosen)}


def publish(draw, folder):
    order = draw.sample(NAMES, len(NAMES))
    for place, name in enumerate(order):
        for version in VERSIONS:
            requires = [other for other in order[:place] if draw.random() < 0.25]
            files = random_files(draw, name, version)
            path = save(folder, wheel(name, version, requires, files))
            make_executable(path, {member for member in files if draw.random() < 0.3})


def make_executable(path, members):
    with zipfile.ZipFile(path) as archive:
        contents = [(entry, archive.read(entry)) for entry in archive.infolist()]
    with zipfile.ZipFile(path, "w") as archive:
        for entry, content in contents:
            entry.external_attr = (0o100755 if entry.filename in members else 0o100644) << 16
            archive.writestr(entry, content)


def legacy_install(draw):
    """The files of a package as ``setup.py install`` left it, with or without their list."""
    name = draw.choice(NAMES)
    module = name.lower()
    info = f"{SITE}/{name}-0.5-py3.egg-info"
    files = {
        f"{SITE}/{module}/__init__.py": "# legacy",
        f"{SITE}/{module}/legacy/a.py": "# legacy",
        f"{SCRIPTS}/{module}-legacy{'.exe' * ON_WINDOWS}": "# legacy",
        f"{info}/PKG-INFO": f"Metadata-Version: 1.1\nName: {name}\nVersion: 0.5\n",
        f"{info}/top_level.txt": module,
        f"{info}/entry_points.txt": f"[console_scripts]\n{module}-legacy = {module}:main\n",
    }
    if draw.random() < 0.5:
        listed = f"../{module}/__init__.py\n../{module}/legacy/a.py\n"
        files[f"{info}/installed-files.txt"] = listed
    return files


def state_of(venv):
    """The mode and the content of each file. Of a launcher, only what it runs counts."""
    state = {}
    for path in venv.rglob("*"):
        name = path.relative_to(venv).as_posix()
        if re.search(
            r"__pycache__|paddle|(?i:activate)|pyvenv|-info/(RECORD|INSTALLER|REQUESTED|uv_)", name
        ):
            continue
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes().replace(os.fsencode(venv), b"VENV").replace(b"\r", b"")
            launcher = re.search(rb"(from \S+ import \S+).*(sys\.exit\S+)", content, re.DOTALL)
            state[name] = (path.stat().st_mode, launcher.groups() if launcher else content)
    return state


def listed_files(venv):
    """The files of each installed package, by its ``.dist-info``."""
    return {
        record.parent.name: {
            Path(os.path.normpath(Path(SITE, row[0]))).as_posix()
            for row in csv.reader(record.read_text("utf-8").splitlines())
            # pip keeps the wheel's row for an old launcher, though it leaves the file out.
            if not re.search(r"\.pyc$|-info/|\.data/scripts/", row[0])
        }
        for record in (venv / SITE).glob("*.dist-info/RECORD")
    }


def modules(names):
    return {re.sub(r"(/__init__)?\.py$", "", name) for name in names}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_tree_is_pips_or_sounder(seed, fit, tmp_path, monkeypatch):
    skip_the_check(monkeypatch)
    draw = random.Random(seed)
    wheels = tmp_path / "wheels"
    publish(draw, wheels)
    for made in (paddle_wheel(tag=TAG, requires=["nvidia-fake"]), wheel("nvidia-fake", "1")):
        save(wheels, made)
    ours = make_venv(tmp_path / "ours")
    flags = f"--python {ours} --source {wheels} --offline --gpu 3090 --installer {INSTALLER}"
    assert fit(f"install {flags}").status == 0
    write_files(ours, legacy_install(draw))
    pips = Path(shutil.copytree(ours, tmp_path / "pips", symlinks=True))
    real_pip = [program_in(pips), Path(pip.__file__).parent, "install", "-q", "--no-compile"]
    spared = set()
    for _ in range(STEPS):
        words = draw.sample(NAMES, draw.randint(1, 3))
        if draw.random() < 0.25:
            words.append("--upgrade")
        else:
            words = [f"{name}=={draw.choice(VERSIONS)}" for name in words]
        before = listed_files(ours)
        subprocess.run([*real_pip, "--no-index", "-f", wheels, *words], check=True)
        result = fit(f"install {flags}", *words)
        assert result.status == 0, result.err
        expected = state_of(pips)
        found = state_of(ours)
        assert {name: found.get(name) for name in expected} == expected, words
        listed = listed_files(ours)
        assert listed == listed_files(pips), words
        more = found.keys() - expected.keys()
        assert more <= set().union(*listed.values()), words
        # What only paddle-fit kept must not hide a module that has just arrived.
        new = set().union(*(listed[info] for info in listed.keys() - before.keys()))
        assert not modules(more - spared - new) & modules(new), words
        spared = more
        assert not [
            path for path in (ours / SITE).rglob("*") if path.is_dir() and not any(path.iterdir())
        ]

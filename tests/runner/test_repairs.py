"""A failed import or build teaches the next plan, and the user's code is never tried."""

import re

import pytest

from paddle_fit._util import facts
from tests.support.programs import publish_on_conda
from tests.support.systems import TAG, only_on_linux
from tests.support.wheels import paddle_wheel, sdist

COUNTS_ITS_STARTS = "open('starts', 'a').write('x')\n"


def test_what_a_package_imports_and_does_not_declare_is_added(project):
    project.publish("tqdm", "1", files={"tqdm.py": "import six"})
    project.publish("six", "1")
    project.write({"train.py": f"{COUNTS_ITS_STARTS}import tqdm"})
    assert project.run("train.py").returncode == 0
    assert (project.folder / "starts").read_text() == "x"
    assert len(project.made()) == 1


def test_a_release_that_fails_to_import_gives_way_to_a_neighbour(project):
    project.publish("tqdm", "1", "2024-01-01")
    project.publish("tqdm", "2", "2025-06-01", files={"tqdm.py": "raise TypeError('too new')"})
    project.write({"train.py": "import tqdm"})
    assert project.prepare()["packages"]["tqdm"] == "1"


def test_a_package_that_needs_an_older_paddle_gets_it(project):
    project.publish("tqdm", "1", files={"tqdm.py": "import paddle.fluid"})
    files = {"paddle/fluid.py": ""}
    old = paddle_wheel("2.5.2", requires=["numpy"], tag=TAG, files=files, cpu=True)
    project.publish_file(old, "2023-10-25")
    project.write({"train.py": "import tqdm"})
    assert project.prepare()["packages"]["paddlepaddle"] == "2.5.2"


def test_a_release_that_does_not_build_gives_way_too(project):
    metadata = "Metadata-Version: 2.2\nName: tqdm\nVersion: 2\n"
    broken = {"PKG-INFO": metadata, "pyproject.toml": "[build-system]\nrequires = ['absent']"}
    project.publish("tqdm", "1", "2024-01-01")
    project.publish_file(sdist("tqdm", broken, "2"), "2025-01-01")
    project.write({"train.py": "import tqdm"})
    assert project.prepare()["packages"]["tqdm"] == "1"


def test_repairs_end_and_leave_nothing(project):
    for year in range(2015, 2026):
        project.publish("tqdm", str(year), f"{year}-01-01", files={"tqdm.py": "1 / 0"})
    project.write({"train.py": f"{COUNTS_ITS_STARTS}import tqdm"})
    result = project.run("train.py")
    assert result.returncode == 1
    assert "ZeroDivisionError" in result.stderr
    assert not (project.folder / "starts").exists()
    assert not project.made()


@pytest.fixture
def native_library(compile_library, tmp_path, monkeypatch):
    """The name of a library that only conda-forge has."""
    name = "libmadeup.so.1"
    monkeypatch.setitem(facts.load("libraries.json"), "libraries", {name: {"conda": "madeup"}})
    library = compile_library("int answer() { return 42; }", f"-Wl,-soname,{name}")
    publish_on_conda(tmp_path / "channel", "madeup", "1", {f"lib/{name}": library})
    return name


@only_on_linux("conda-forge's libraries are for Linux")
def test_a_native_library_comes_from_conda_forge(project, native_library):
    loads = f"import ctypes\nANSWER = ctypes.CDLL({native_library!r}).answer()"
    project.publish("tqdm", "1", files={"tqdm.py": loads})
    project.write({"train.py": "import tqdm\nprint(tqdm.ANSWER)"})
    assert project.prepare()["libraries"] == [native_library]
    assert project.run("train.py").stdout == "42\n"


@only_on_linux("conda-forge's libraries are for Linux")
@pytest.mark.parametrize(
    ("flags", "is_shared"), [("--hardlink", True), ("--hardlink --copy", False)]
)
def test_copy_overrides_hardlink_for_that_library_too(project, native_library, flags, is_shared):
    facts.load("libraries.json")["libraries"][native_library]["loaded_by"] = [{"package": "tqdm"}]
    project.publish("tqdm", "1")
    assert project.fit(f"install tqdm --allow-cpu --env made {flags}").status == 0
    library = next(project.folder.rglob(f"lib/{native_library}"))
    assert (library.stat().st_nlink > 1) == is_shared


@pytest.mark.parametrize(
    ("code", "cure"),
    [
        ("exec('import ' + 'yaml')", "--with pyyaml"),
        ("raise ValueError('framework paddle is invalid')", "--with .safetensors>=0.7."),
        ("raise ValueError('its own')", None),
    ],
)
def test_a_death_is_explained_if_the_environment_caused_it(project, code, cure):
    project.write({"train.py": COUNTS_ITS_STARTS + code})
    result = project.run("train.py", "--epochs", "2", "--api-key", "hunter2")
    assert "hunter2" not in result.stderr
    assert result.returncode == 1
    after = result.stderr.rpartition("Error: ")[2]
    assert re.search(f"{cure} train.py --epochs 2", after) if cure else "paddle-fit" not in after
    assert (project.folder / "starts").read_text() == "x"


def test_a_download_at_import_is_blamed_on_the_package_that_makes_it(project):
    refusal = "def download(): raise ConnectionError('Max retries exceeded')"
    for version, day in (("1", "2023-01-01"), ("2", "2024-09-01")):
        project.publish("requests", version, day, files={"requests.py": refusal})
    eager = {"tqdm.py": "import requests\nrequests.download()"}
    project.publish("tqdm", "1", "2024-09-01", requires=["requests"], files=eager)
    project.publish("tqdm", "2", "2025-06-01", requires=["requests"])
    project.commit("2024-10-01", {"train.py": "import tqdm"})
    result = project.fit("run --prepare --json train.py")
    assert result.json["packages"]["tqdm"] == "2" and result.err.count("Planning again") == 1

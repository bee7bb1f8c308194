"""Every way of giving credentials serves lock, install, run and the image, and none leaks."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from paddle_fit.net import keyring
from tests.support.private_index import PASSWORD, USER, private_index
from tests.support.systems import only_on_linux, program_in

pytestmark = only_on_linux("an image is for Linux")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with private_index(tmp_path_factory.mktemp("index")) as address:
        yield address


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "keyring"))
    monkeypatch.delenv("PIP_KEYRING_PROVIDER")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyrings.alt.file.PlaintextKeyring")
    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.defpath]))
    keyring._ask.cache_clear()


def require_ours(url, userinfo=""):
    line = f"--extra-index-url {url.replace('://', f'://{userinfo}')}\n" if url else ""
    Path("requirements.txt").write_text(f"{line}ours\n")


def in_the_address(url, variables):
    require_ours(url, f"{USER}:{PASSWORD}@")
    return "netrc"


def in_a_variable(url, variables):
    variables["TOKEN"] = PASSWORD
    require_ours(url, f"{USER}:${{TOKEN}}@")
    return "TOKEN"


def in_pips_settings(url, variables):
    variables["PIP_EXTRA_INDEX_URL"] = url.replace("://", f"://{USER}:{PASSWORD}@")
    variables.update(PIP_INDEX_URL=os.environ["PADDLE_FIT_INDEX_URL"], PADDLE_FIT_INDEX_URL="")
    require_ours(None)
    return "pip-conf"


def in_netrc(url, variables):
    Path(os.environ["NETRC"]).write_text(f"machine 127.0.0.1 login {USER} password {PASSWORD}")
    require_ours(url)
    return "netrc"


def store(service):
    subprocess.run(["keyring", "set", service, USER], input=PASSWORD, text=True, check=True)


def in_keyring(url, variables):
    store(f"{url}/")
    require_ours(url, f"{USER}@")
    return "netrc"


def in_keyrings_program(url, variables):
    variables["PIP_KEYRING_PROVIDER"] = "subprocess"
    store(url.split("/")[2])
    require_ours(url, f"{USER}@")
    return "netrc"


def in_uvs_variables(url, variables):
    variables.update(UV_INDEX_OURS_USERNAME=USER, UV_INDEX_OURS_PASSWORD=PASSWORD)
    Path("pyproject.toml").write_text(
        '[project]\nname = "app"\ndependencies = ["ours"]\n[tool.paddle-fit]\n[tool.uv.sources]\n'
        f'ours = {{index = "ours"}}\n[[tool.uv.index]]\nname = "ours"\nurl = "{url}"\n'
        "explicit = true"
    )
    return "netrc"


@pytest.mark.parametrize(
    "give",
    [
        in_the_address,
        in_a_variable,
        in_pips_settings,
        in_netrc,
        in_keyring,
        in_keyrings_program,
        in_uvs_variables,
    ],
)
def test_credentials(project, url, give, monkeypatch):
    variables = {}
    secret = give(url, variables)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    project.write({"train.py": "import ours"})
    said = ""
    for command in (
        "run --prepare train.py",
        "lock --allow-cpu",
        "run --prepare --env from-the-lock train.py",
        "install --env .venv",
        "dockerfile --entry train.py -o image",
    ):
        shutil.rmtree(os.environ["PADDLE_FIT_CACHE_DIR"], ignore_errors=True)
        result = project.fit(command)
        assert result.status == 0, result.err
        said += result.out + result.err
    subprocess.run([program_in(".venv"), "train.py"], check=True)
    dockerfile = Path("image/Dockerfile").read_text()
    assert f"--mount=type=secret,id={secret}" in dockerfile
    assert PASSWORD not in said + dockerfile + Path("requirements.lock").read_text()
    is_ignored = "requirements.txt" in Path(".dockerignore").read_text().split()
    assert is_ignored == (give in (in_the_address, in_keyring, in_keyrings_program))


@pytest.mark.parametrize("setting", ["PIP_KEYRING_PROVIDER=disabled", "PIP_NO_INPUT=1"])
def test_keyring_is_left_alone_where_pip_leaves_it(project, url, monkeypatch, setting):
    in_keyring(url, {})
    monkeypatch.setenv(*setting.split("="))
    assert project.fit("lock --allow-cpu").status != 0


def test_an_image_is_refused_if_its_script_holds_a_password(project):
    header = '# /// script\n# dependencies = []\n# ///\nINDEX = "https://me:hunter2@example.org"'
    project.write({"train.py": header})
    assert project.fit("dockerfile --allow-cpu -r train.py --entry train.py -o .").status == 2
    assert not Path("Dockerfile").exists()


def test_an_image_never_copies_a_password(project, url):
    in_the_address(url, {})
    project.write({"train.py": "", ".dockerignore": "data\n"})
    assert (
        project.fit("dockerfile --allow-cpu -r requirements.txt --entry train.py -o .").status == 2
    )
    assert not Path("Dockerfile").exists()
    assert Path(".dockerignore").read_text() == "data\n"

"""What only Windows does to an installer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import CUDNN
from tests.support.hooks import refuse_writes_in
from tests.support.sentences import has_message
from tests.support.systems import library_name, only_on_windows
from tests.support.wheels import wheel

pytestmark = only_on_windows
MAX_PATH = 260


def command_of(machine, words):
    url = machine.site.url
    flags = f"--source {url}/stable/ --index-url {url}/simple --gpu 3090 --driver 535.54.03"
    return [
        sys.executable,
        "-m",
        "paddle_fit",
        *words.split(),
        *flags.split(),
        "--python",
        machine.python,
    ]


def test_with_its_input_from_nul_it_does_not_ask(machine):
    done = subprocess.run(
        command_of(machine, "install"), stdin=subprocess.DEVNULL, capture_output=True
    )
    assert done.returncode == 0 and b"Go on?" not in done.stderr, done.stderr
    assert machine.run("doctor").causes == []
    linked, original = (
        machine.packages / f"{folder}/cudnn64_8.dll"
        for folder in ("paddle/libs", "nvidia/cudnn/bin")
    )
    assert linked.samefile(original)


def test_the_printed_command_runs_in_cmd(machine):
    url = machine.site.url
    flags = f"--source {url}/stable/ --index-url {url}/simple --gpu 3090 --python {machine.python}"
    line = machine.fit(f"resolve --shell cmd {flags}").out.replace(
        f"{machine.python} -m pip", f"{sys.executable} -m pip --python {machine.python}"
    )
    Path("pasted.bat").write_text(line)
    subprocess.run(["cmd", "/c", "pasted.bat"], check=True)
    assert "numpy<2" in line and (machine.packages / "numpy-1.26.4.dist-info").exists()


@pytest.mark.parametrize("change", ["install nvidia-cudnn-cu11==8.9.7", "link --from other"])
def test_a_dll_that_is_in_use_is_replaced_and_removed_later(machine, compile_library, change):
    newer, name = (
        compile_library("long cudnnGetVersion() { return 8907; }"),
        library_name("cudnn", "8"),
    )
    assert machine.run("install").status == 0
    machine.site.publish(
        wheel("nvidia-cudnn-cu11", "8.9.7", files={f"nvidia/cudnn/bin/{name}": newer})
    )
    Path("other").mkdir()
    Path("other", name).write_bytes(newer)
    command = [machine.python, "-uc", f"{CUDNN}; input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        assert user.stdout.readline().strip() == b"8906"
        result = machine.run(change)
        user.communicate(b"\n")
    assert result.status == 0 and machine.says(CUDNN) == "8907", result.err
    machine.run("install")
    assert not list(machine.packages.glob(".paddle-fit*"))


def test_no_long_path_is_given_to_windows_as_it_is(machine, monkeypatch):
    """Wine, and a Windows with long paths turned on, would take them."""
    deep = "/".join(["deep", *["folder" * 8] * 5])
    for version in "12":
        machine.site.publish(wheel("deep", version, files={f"{deep}/only_{version}.h": version}))

    def limited(call):
        def refuse_long_paths(*arguments, **named):
            paths = (
                os.fspath(argument)
                for argument in arguments
                if isinstance(argument, (str, os.PathLike))
            )
            if any(len(path) >= MAX_PATH and not path.startswith("\\\\?\\") for path in paths):
                raise FileNotFoundError(
                    3, "The system cannot find the path specified", arguments[0]
                )
            return call(*arguments, **named)

        return refuse_long_paths

    with monkeypatch.context() as patch:
        for name in (
            "open",
            "stat",
            "lstat",
            "mkdir",
            "rename",
            "unlink",
            "rmdir",
            "listdir",
            "scandir",
            "link",
        ):
            patch.setattr(os, name, limited(getattr(os, name)))
        for name in ("builtins.open", "io.open"):
            patch.setattr(name, limited(open))
        for version in "12":
            result = machine.run(f"install deep=={version}")
            assert result.status == 0, result.err
    assert os.listdir(f"\\\\?\\{machine.packages / deep}") == ["only_2.h"]


def test_a_folder_that_only_seems_writable(machine, monkeypatch):
    refuse_writes_in(monkeypatch, machine.packages)
    assert os.access(machine.packages, os.W_OK)
    assert has_message(machine.run("install").err, "change.not-writable")

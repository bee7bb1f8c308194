import io
import re
import subprocess
import sys
from pathlib import Path

import pytest

import paddle_fit
from paddle_fit.cli import COMMANDS, run
from tests.support.data import DATA

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: " ".join(command.words))
def test_every_command_has_an_example_and_json_errors(fit, command):
    name = " ".join(command.words)
    assert re.search(rf"Example:\n.*paddle-fit {name}", fit(f"{name} --help").out)
    result = fit(f"{name} --json --nonsense")
    assert result.status == 2 and "--nonsense" in result.json["error"]["message"]


@pytest.mark.parametrize(
    "flags",
    [
        "--driver new",
        "--driver 55",
        "--python-version 3",
        "--platform mac",
        "--glibc 3",
        "--paddle 2.x.y",
        "--cuda x",
        "--min-evidence some",
        "--matrix none",
        "--source nowhere",
        "--target nowhere",
        "--shell csh",
        "'a b'",
    ],
)
def test_bad_flags_name_the_next_step(fit, flags):
    result = fit(f"resolve --offline --json --gpu T4 --python-version 3.12 {flags}")
    assert result.status == 2 and result.json["error"]["hint"] and result.json["build"] is None


def test_flags_come_from_variables_too(fit, monkeypatch):
    for name, value in {
        "GPU": "RTX 3090,GTX 1080",
        "DRIVER": "535",
        "PYTHON_VERSION": "3.12",
        "SOURCE": "pypi",
        "OFFLINE": "1",
        "JSON": "1",
        "PADDLE": "",
    }.items():
        monkeypatch.setenv(f"PADDLE_FIT_{name}", value)
    assert "RTX 3090 (compute capability 8.6) and GTX 1080" in fit("resolve").json["targets"][0]
    assert fit("resolve --gpu H100").status == 1


def test_with_no_gpu_the_flags_are_shown(fit):
    result = fit("resolve --offline --python-version 3.12")
    assert result.status == 1 and "--gpu" in result.err and result.out == ""
    assert "paddlepaddle @ " in fit("resolve --offline --python-version 3.12 --allow-cpu").out


def test_a_console_that_cannot_print_unicode(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "cp437")
    monkeypatch.setattr(sys, "stderr", console)
    assert run(["resolve", "--python-version", "3.12", "--gpu", "显卡\x1b[2J"]) == 2
    assert b"'\\u663e\\u5361'" in console.buffer.getvalue()


def test_the_module_runs_and_offline_resolve_loads_nothing_heavy():
    arguments = ["resolve", "--offline", "--gpu", "T4", "--python-version", "3.12"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "paddle_fit", *arguments],
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith("python -m pip install")
    assert not re.search(
        r"\| +(requests|rich|zipfile|filelock|pydantic)$", done.stderr, re.MULTILINE
    )


def test_version_and_completion(fit, monkeypatch, capsys):
    assert fit("--version").out == f"paddle-fit {paddle_fit.__version__}\n"
    for name, value in {
        "_PADDLE_FIT_COMPLETE": "complete_bash",
        "COMP_WORDS": "paddle-fit do",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        run([])
    assert capsys.readouterr().out.split() == ["dockerfile", "doctor"]


def test_files_of_format_1_still_open(fit, monkeypatch):
    monkeypatch.delenv("PADDLE_FIT_PYTHON")
    profile, matrix = (DATA / "format-1" / name for name in ("profile.json", "matrix.json"))
    result = fit("explain --offline --json --target", profile, "--matrix", matrix).json
    assert re.match(r"profile.json: RTX 3090 .*8\.6.* 535\.54\.03, .* 3\.12", result["targets"][0])
    assert [(build["version"], build["cuda"]) for build in result["candidates"]] == [
        ("2.6.2", "11.8")
    ]


def test_the_grid_in_the_docs_is_current():
    from tools.compatibility_page import page

    assert (ROOT / "docs/compatibility.md").read_text(encoding="utf-8") == page()

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import BORROW_NUMPY, CUDNN, Machine
from tests.support.sentences import has_message, sentence
from tests.support.stack import torch_wheel
from tests.support.systems import (
    ON_WINDOWS,
    TAG,
    library_name,
    only_on_linux,
    program_in,
    put_library,
    require_uv,
    search_for_libraries_in,
)
from tests.support.wheels import save, wheel


def test_the_check_computes_with_the_real_numpy(fit, site, tmp_path, libraries, monkeypatch):
    monkeypatch.setenv("FAKE_GPUS", "1")
    machine = Machine(fit, site, tmp_path / "venv", libraries, BORROW_NUMPY)
    site.publish(torch_wheel("2.7.1", "11.8", [86], tag=TAG))
    check = machine.run("install torch").json["check"]
    assert check["passed"] and check["devices"] == ["cpu", "gpu:0"]
    assert check["beside"][0]["devices"] == ["cpu", "cuda:0"]


@pytest.mark.parametrize("tool", ["auto", "pip", "uv"])
def test_from_a_bare_driver_to_a_checked_paddle(machine, tool):
    if tool == "uv":
        require_uv()
    before = machine.contents()
    planned = machine.run("install --dry-run")
    assert "+ numpy 1.26.4" in planned.json["changes"] and machine.contents() == before
    done = machine.run(f"install --installer {tool}")
    assert done.status == 0 and done.json["changes"] == planned.json["changes"]
    assert done.json["check"] == {
        "passed": True,
        "gpu_tested": False,
        "devices": ["cpu"],
        "busy": [],
        "cudnn": "8.9.6",
        "imported": [],
        "beside": [],
        "failures": [],
        "programs": [],
        "warnings": [],
    }
    assert machine.says(CUDNN) == "8906"
    assert ON_WINDOWS or machine.says("import sys; print('zlib' in sys.modules)") == "True"
    machine.site.requests.clear()
    again = machine.run("install")
    assert (again.status, again.json["changes"], again.json["check"], machine.site.requests) == (
        0,
        [],
        None,
        [],
    )


def test_the_links_beat_a_wrong_system_copy_and_leave_with_paddle(machine, tmp_path, monkeypatch):
    (system := tmp_path / "system").mkdir()
    put_library(system, "cudnn", "8", machine.libraries["old cudnn"])
    search_for_libraries_in(monkeypatch, system)
    assert machine.run("install").status == 0 and machine.says(CUDNN) == "8906"
    machine.pip("uninstall", "-y", "nvidia-cudnn-cu11", "paddlepaddle-gpu")
    assert not list(machine.packages.rglob("*paddle*"))


def test_in_the_environment_that_paddle_fit_itself_runs_in(machine, monkeypatch):
    assert machine.run("install").status == 0
    machine.publish_paddle("2.6.2")
    monkeypatch.setattr(sys, "prefix", str(machine.folder))
    result = machine.run("install --upgrade")
    assert result.status == 0 and "- paddlepaddle-gpu 2.6.1" in result.json["changes"], result.err


def test_system_cuda_opts_out_and_link_catches_up(machine):
    result = machine.run("install --system-cuda")
    assert result.status == 1 and result.causes == ["cudnn-missing"]
    assert not list(machine.packages.glob("nvidia*"))
    assert machine.run("link", gpu="").status == 0 and machine.says(CUDNN) == "8906"


def test_link_from_a_folder(machine, tmp_path):
    machine.run("install --system-cuda")
    (tmp_path / library_name("cudnn", "8")).write_bytes(machine.libraries["old cudnn"])
    assert (
        machine.run(f"link --from {tmp_path}").json["linked"] == 1 and machine.says(CUDNN) == "7605"
    )


def test_a_wheel_that_declares_more_than_it_has_is_passed_over(machine):
    machine.publish_paddle("2.6.2", archs=[70], declared=[70, 86])
    assert machine.run("install").json["build"]["version"] == "2.6.1"
    assert "(measured)" in machine.run("resolve --offline").json["reasons"][0]


def test_as_little_as_possible_changes_and_bystanders_keep_working(machine):
    for version, numpy in (("1", "numpy"), ("2", "numpy>=2")):
        machine.site.publish(wheel("scipy", version, [numpy]))
    machine.site.publish(wheel("other", "1"))
    machine.pip("install", "scipy", "other")
    machine.site.publish(wheel("other", "2"))
    changes = machine.run("install other").json["changes"]
    assert {"- numpy 2.1.0", "+ numpy 1.26.4", "- scipy 2", "+ scipy 1"} <= set(changes)
    assert not any("other" in change for change in changes)
    machine.pip("check")


def test_a_bad_download_changes_nothing(machine):
    before = machine.contents()
    name = next(path for path in machine.site.files if path.startswith("/files/setuptools"))
    machine.site.files[name] = wheel("setuptools", "80", files={"evil.py": ""})[1]
    result = machine.run("install")
    assert result.status == 3 and "SHA-256" in result.err and machine.contents() == before


def test_a_wheel_cannot_write_outside_the_environment(machine):
    machine.site.publish(wheel("evil", "1", files={"../../../../evil.py": ""}))
    assert has_message(machine.run("install evil").err, "wheel.escapes")


@pytest.mark.parametrize(
    ("fault", "message", "fields"),
    [
        ("", None, {}),
        ("zeros", "check.wrong-values", {"device": "gpu:1", "test": "...numpy round trip"}),
        ("placement", "check.placed-on", {"place": "Place(cpu)"}),
        ("crash", "check.crashed", {"stage": sentence("check.gpu-stage")}),
    ],
)
def test_the_check_runs_on_each_gpu(machine, monkeypatch, fault, message, fields):
    monkeypatch.setenv("FAKE_GPUS", "2")
    monkeypatch.setenv("FAKE_FAULT", fault)
    result = machine.run("install")
    check = result.json["check"]
    if message:
        assert (result.status, check["cudnn"]) == (1, "8.9.6")
        assert has_message(check["failures"][0], message, **fields)
    else:
        assert (result.status, check["devices"]) == (0, ["cpu", "gpu:0", "gpu:1"])


def test_a_companion_that_does_not_import_fails_the_check(machine):
    machine.site.publish(
        wheel("paddleocr", "2.10", files={"paddleocr.py": "raise ImportError('no cv2')"})
    )
    result = machine.run("install paddleocr")
    assert result.status == 1 and result.json["check"]["failures"] == [
        "import paddleocr failed: ImportError: no cv2"
    ]


def test_a_lock_is_installed_only_where_it_fits(machine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    machine.run("lock")
    machine.site.publish(wheel("setuptools", "81"))
    assert has_message(
        machine.run("install --lock requirements.lock", gpu="--gpu P100").err,
        "rule.no-kernels",
        gpus="Tesla P100...",
    )
    unnamed = machine.run("install --lock requirements.lock", gpu="")
    assert "+ setuptools 80" in unnamed.json["changes"]
    assert (unnamed.status, unnamed.causes) == (1, ["no-gpu-visible"])
    assert machine.run("install --lock requirements.lock").status == 0


def test_a_wheelhouse_installs_offline(fit, machine, tmp_path):
    assert machine.run("install --download-only house").status == 0
    shutil.move("house", "elsewhere")
    shutil.rmtree(tmp_path / "cache")
    machine.site.requests.clear()
    result = fit(
        f"install --offline --lock elsewhere/requirements.lock --gpu 3090 --python {machine.python}"
    )
    assert result.status == 0 and machine.says(CUDNN) == "8906" and not machine.site.requests
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--target",
            "out",
            "-r",
            "elsewhere/requirements.lock",
        ],
        check=True,
    )


def test_a_folder_is_a_source(fit, machine, tmp_path):
    for path, content in machine.site.files.items():
        if path.endswith(".whl"):
            save(tmp_path / "wheels", (Path(path).name, content))
    assert (
        fit(f"install --offline --source wheels --gpu 3090 --python {machine.python}").status == 0
    )


def test_refusals_before_anything_is_fetched(machine, monkeypatch):
    assert has_message(machine.run("install --python-version 2.7").err, "flag.not-this-environment")
    with monkeypatch.context() as patch:
        usage = shutil.disk_usage(".")._replace(free=10)
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        assert has_message(machine.run("install").err, "change.no-space", free="10 B")
    # The venv passes for a system's Python, with the marker beside its site-packages.
    (machine.packages / "system.pth").write_text("import sys; sys.base_prefix = sys.prefix")
    (machine.packages.parent / "EXTERNALLY-MANAGED").touch()
    result = machine.run("install")
    assert result.status == 2 and has_message(result.err, "change.externally-managed")
    assert os.listdir(machine.packages) == ["system.pth"]


def test_a_no_at_the_prompt_changes_nothing(machine, monkeypatch):
    import io

    answer = io.StringIO("n\n")
    answer.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", answer)
    assert machine.run("install").status == 1 and not list(machine.packages.iterdir())


def test_on_windows_dlls_are_hard_linked_into_paddle_libs(tmp_path, monkeypatch):
    import zipfile

    from paddle_fit.scripts import link_libraries

    for made in (
        wheel("paddlepaddle-gpu", "3.4.0", files={"paddle/libs/phi.dll": ""}),
        wheel("nvidia-cublas", "13", files={"nvidia/cu13/bin/x86_64/cublas64_13.dll": "code"}),
    ):
        zipfile.ZipFile(save(tmp_path, made)).extractall(tmp_path / "site")
    monkeypatch.setattr(link_libraries, "WINDOWS", True)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path / "site"), *sys.path])
    monkeypatch.setattr(sys, "argv", ["link", "nvidia-cublas"])
    link_libraries.main()
    link = tmp_path / "site/paddle/libs/cublas64_13.dll"
    assert link.read_text() == "code" and not link.is_symlink()
    assert (
        "paddle/libs/cublas64_13.dll,,"
        in (tmp_path / "site/paddlepaddle_gpu-3.4.0.dist-info/RECORD").read_text()
    )


@only_on_linux("a symbolic link takes privileges on Windows")
def test_an_environment_behind_a_symbolic_link(machine, tmp_path):
    machine.pip("install", "numpy")
    (tmp_path / "alias").symlink_to(machine.folder)
    machine.python = program_in(tmp_path / "alias")
    assert "- numpy 2.1.0" in machine.run("install").json["changes"]


def test_a_wheel_with_no_evidence_is_measured_rather_than_refused(machine):
    machine.publish_paddle("2.6.9", declared=[])
    assert machine.run("resolve").json["build"]["version"] == "2.6.1"
    assert machine.run("install").json["build"]["version"] == "2.6.9"


def test_resolve_warns_that_pip_would_keep_the_installed_build(machine):
    machine.run("install")
    assert not has_message(machine.run("resolve").err, "caution.pip-keeps-paddle")
    next(machine.packages.glob("paddlepaddle*/paddle-fit.json")).unlink()
    assert has_message(machine.run("resolve").err, "caution.pip-keeps-paddle")

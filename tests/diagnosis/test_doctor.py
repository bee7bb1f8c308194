import getpass
import json
import shutil
import socket
from pathlib import Path

import pytest

from tests.support.sentences import has_message
from tests.support.systems import (
    only_on_linux,
    put_library,
    search_for_libraries_in,
)
from tests.support.wheels import wheel


def test_a_plain_pip_install_is_diagnosed_and_fixed(machine):
    machine.pip("install", machine.publish_paddle("2.6.1"))
    result = machine.run("doctor")
    assert result.status == 1
    assert result.causes == [
        "python-dependency",
        "python-dependency",
        "cudnn-missing",
        "cuda-library-missing",
    ]
    assert result.json["findings"][0]["fix"].startswith("paddle-fit install")
    machine.publish_paddle("2.6.2")
    fixed = machine.run("doctor --fix")
    assert (fixed.status, fixed.causes, fixed.json["build"]["version"]) == (0, [], "2.6.1")


@pytest.mark.parametrize("then_uninstalled", [False, True])
def test_the_cpu_package_over_the_gpu_one(machine, then_uninstalled):
    machine.run("install")
    machine.publish_paddle("2.6.1", cpu=True)
    machine.pip("install", "paddlepaddle")
    if then_uninstalled:
        machine.pip("uninstall", "-y", "paddlepaddle")
    assert machine.run("doctor").causes == ["cpu-build-installed"]
    assert machine.run("doctor --fix").causes == []
    assert not list(machine.packages.glob("paddlepaddle-*"))


def test_the_machine_against_the_installed_binaries(fit, machine, monkeypatch):
    assert machine.run("doctor").causes == ["not-installed"]
    machine.run("install")
    assert machine.run("doctor", gpu="--gpu P100 --driver 440.33").causes == [
        "arch-not-compiled",
        "driver-too-old",
    ]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert machine.run("doctor", gpu="").causes == ["no-gpu-visible"]
    monkeypatch.setenv("FAKE_FAULT", "import")
    assert machine.run("doctor").causes == ["system-library"]
    report = fit(f"doctor --report --gpu T4 --python {machine.python}").out
    assert report.startswith("### paddle-fit") and "paddlepaddle-gpu 2.6.1" in report


@pytest.mark.parametrize(("code", "is_damage"), [("", False), ("import os", True)])
def test_an_init_file_that_a_neighbour_took_with_it(machine, code, is_damage):
    for name in ("aa", "bb"):
        files = {"shared/__init__.py": code, f"shared/{name}.py": ""}
        machine.site.publish(wheel(name, "1", files=files))
    machine.site.publish(wheel("app", "1", ["aa"]))
    machine.run("install app bb")
    machine.pip("uninstall", "-y", "bb")
    (machine.packages / "aa.py").unlink(missing_ok=True)
    assert bool(machine.run("install app --dry-run").json["changes"]) == is_damage


def test_a_wrong_cudnn_is_named_with_its_path(machine, tmp_path, monkeypatch):
    machine.run("install --system-cuda")
    path = put_library(tmp_path, "cudnn", "7", machine.libraries["old cudnn"])
    search_for_libraries_in(monkeypatch, tmp_path)
    first = machine.run("doctor").json["findings"][0]
    assert first["cause"] == "cudnn-mismatch" and "7.6.5" in first["message"]
    assert has_message(first["evidence"], "finding.loader-picks", path=str(path))


@only_on_linux("Windows has no NCCL")
def test_a_container_with_little_shared_memory(machine, monkeypatch):
    two = "--gpu 3090 --gpu A100 --driver 535"
    machine.run("install", gpu=two)
    usage = shutil.disk_usage(".")._replace(total=1 << 26)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    (finding,) = machine.run("doctor", gpu=two).json["findings"]
    assert has_message(finding["fix"], "fix.shared-memory")


def test_a_report_names_no_user_or_host(fit, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "li")
    monkeypatch.setattr(socket, "gethostname", lambda: "gpu7.lab.test")
    text = "/data/li/lib on gpu7, /home/wang/x, C:\\Users\\Li Na\\y"
    profile = fit("detect --json --gpu T4 --driver 535").json
    Path("box.json").write_text(
        json.dumps({**profile, "gpus": [{"name": text, "capability": "7.5"}]})
    )
    report = fit("doctor --report --target box.json").out
    assert "/data/<user>/lib on <host>, /home/<user>/x, C:\\Users\\<user>\\y" in report


@only_on_linux("Windows has no NCCL")
def test_only_nccl_is_added_to_a_system_that_has_the_rest(machine, tmp_path, monkeypatch):
    for name, version in (("cudart", "11.8.89"), ("cublas", "11.11"), ("cudnn", "8.9.6")):
        (tmp_path / f"lib{name}.so.{version}").write_bytes(machine.libraries["cudnn"])
        (tmp_path / f"lib{name}.so").symlink_to(f"lib{name}.so.{version}")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    two = "--gpu 3090 --gpu A100 --driver 535"
    assert machine.run("install").status == 0 and not list(machine.packages.glob("nvidia*"))
    assert has_message(machine.run("doctor", gpu=two).out, "finding.no-nccl")
    assert machine.run("link", gpu=two).json["changes"] == ["+ nvidia-nccl-cu11 2.21"]
    assert not has_message(machine.run("doctor", gpu=two).out, "finding.no-nccl")

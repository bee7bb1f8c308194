"""Libraries are judged by what loads, and every advised fix changes its finding."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from paddle_fit.machine import system
from tests.support.environments import CUDNN, write_files
from tests.support.sentences import has_message
from tests.support.systems import (
    TAG,
    only_on_linux,
    program_in,
    put_library,
    search_for_libraries_in,
)
from tests.support.wheels import paddle_wheel

LACKS_A_PART = """
#include <stdlib.h>
long cudnnGetVersion() { return 8906; }
int cudnnCnnInferVersionCheck() { abort(); }
"""


def put_cuda(folder, cudnn, others):
    folder.mkdir(exist_ok=True)
    for name, version in (("cudart", "11.8.89"), ("cublas", "11.11"), ("cudnn", "8.9.6")):
        put_library(folder, name, version, cudnn if name == "cudnn" else others)
    return folder


def follow(fit, result):
    for fix in dict.fromkeys(finding["fix"] for finding in result.json["findings"]):
        assert fit(fix.removeprefix("paddle-fit ")).status == 0


@only_on_linux("Paddle for Windows has none")
def test_paddles_last_resort_serves_for_cudnn_alone(machine, tmp_path, monkeypatch):
    good = machine.libraries["cudnn"]
    monkeypatch.setattr(system, "CUDA_FOLDER", str(put_cuda(tmp_path / "cuda", good, good)))
    found = system.linux_libraries({})
    assert found["libcudnn.so"] == str(tmp_path / "cuda/libcudnn.so")
    assert not found.get("libcublas.so", "").startswith(str(tmp_path))
    assert "+ nvidia-cublas-cu11 11.11" in machine.run("install --dry-run").json["changes"]


@pytest.mark.parametrize(("version", "loads"), [(8201, True), (8600, False), (8905, True)])
def test_a_windows_cudnn_that_needs_zlibwapi(compile_library, tmp_path, version, loads):
    source = f"long cudnnGetVersion() {{ return {version}; }}"
    (tmp_path / "cudnn64_8.dll").write_bytes(compile_library(source))

    def cudnn():
        return system.find_libraries(windows=True, env={"PATH": str(tmp_path)}).cuda["cudnn"]

    assert cudnn().loads == loads
    (tmp_path / "ZLIBWAPI.dll").touch()
    assert cudnn().loads


@pytest.mark.parametrize("broken", ["cudnn", "cublas"])
def test_a_system_library_that_does_not_load_is_replaced(
    machine, compile_library, tmp_path, monkeypatch, broken
):
    good = machine.libraries["cudnn"]
    pair = (compile_library(LACKS_A_PART), good) if broken == "cudnn" else (good, b"damaged")
    search_for_libraries_in(monkeypatch, put_cuda(tmp_path / "cuda", *pair))
    assert "+ nvidia-cudnn-cu11 8.9.6" in machine.run("install --dry-run").json["changes"]
    machine.run("install --system-cuda")
    result = machine.run("doctor")
    assert result.causes[0] == "cuda-library-missing"
    follow(machine.fit, result)
    assert machine.run("doctor").causes == []


@pytest.mark.parametrize("repair", ["advice", "doctor --fix"])
def test_a_system_library_that_fails_only_in_the_check(fit, machine, tmp_path, monkeypatch, repair):
    good = machine.libraries["cudnn"]
    search_for_libraries_in(monkeypatch, put_cuda(tmp_path / "cuda", good, good))
    monkeypatch.setenv("FAKE_GPUS", "1")
    monkeypatch.setenv("FAKE_FAULT", "system cublas")
    result = machine.run("install")
    assert result.causes == ["cuda-library-missing"] and not list(machine.packages.glob("nvidia*"))
    follow(fit, result) if repair == "advice" else machine.run(repair)
    assert machine.run("doctor").causes == [] and machine.run("install").status == 0


def test_link_is_not_advised_again_once_it_has_failed_to_help(machine, monkeypatch):
    monkeypatch.setenv("FAKE_GPUS", "1")
    monkeypatch.setenv("FAKE_FAULT", "any cublas")
    for command in ("install", "doctor"):
        assert has_message(machine.run(command).json["findings"][0]["fix"], "fix.linked-already")
    assert machine.run("link").status == 1


def test_a_library_deleted_from_nvidias_package_comes_back(fit, machine):
    machine.run("install")
    next(machine.packages.glob("nvidia/cudnn/*/*")).unlink()
    follow(fit, machine.run("doctor"))
    assert machine.says(CUDNN) == "8906"


def test_force_replaces_libraries_that_pass(machine, tmp_path, monkeypatch):
    good = machine.libraries["cudnn"]
    search_for_libraries_in(monkeypatch, put_cuda(tmp_path / "cuda", good, good))
    machine.run("install")
    assert (
        machine.run("link").json["linked"] == 0 and machine.run("link --force").json["linked"] == 8
    )


@pytest.mark.parametrize("from_folder", [False, True])
def test_links_survive_a_copy_of_the_environment(machine, tmp_path, from_folder):
    good = machine.libraries["cudnn"]
    machine.run("install --system-cuda")
    flag = f"--from {put_cuda(tmp_path / 'cuda', good, good).name}" * from_folder
    assert machine.run(f"link {flag}").status == 0
    copy = shutil.copytree(machine.folder, tmp_path / "a/b/copy", symlinks=True)
    shutil.rmtree(machine.folder)
    assert subprocess.check_output([program_in(copy), "-c", CUDNN], text=True) == "8906\n"


@only_on_linux("Windows needs no hook")
@pytest.mark.parametrize(
    "damage",
    [
        "os.environ.clear()",
        "sys.modules['ctypes'] = None",
        "open(site + '/paddle/libs/paddle-fit-links.txt', 'wb').write(b'\\xff\\0')",
        "os.remove(site + '/paddle/libs/paddle-fit-loader.bin')",
        "os.remove(site + '/_paddle_fit_link.py')",
    ],
)
def test_the_hook_never_breaks_an_import(machine, tmp_path, monkeypatch, damage):
    machine.run("install")
    write_files(tmp_path, {"other/libcudnn.so": machine.libraries["cudnn"]})
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "other"))
    code = f"import os, sys, numpy; site = {str(machine.packages)!r}; {damage}; "
    for program in (code + "import importlib.util as u; u.find_spec('paddle')", "import paddle"):
        done = subprocess.run([machine.python, "-c", program], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")


@only_on_linux("Windows needs no hook")
def test_the_hook_does_not_load_a_library_that_was_cut_short(machine, tmp_path, monkeypatch):
    machine.run("install")
    write_files(tmp_path, {"other/libcudnn.so": machine.libraries["cudnn"]})
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "other"))
    os.truncate(machine.packages / "paddle/libs/libcufft.so", 2000)
    assert machine.says("import paddle; print('imported')") == "imported"


@pytest.mark.parametrize("command", ["link", "doctor --fix"])
def test_a_source_folder_serves_link_and_fix(fit, machine, command):
    machine.run("install --system-cuda")
    files = {Path(path).name: data for path, data in machine.site.files.items() if ".whl" in path}
    write_files(Path("wheels"), files)
    shutil.rmtree("cache")
    assert (
        fit(f"{command} --offline --source wheels --gpu 3090 --python {machine.python}").status == 0
    )
    assert machine.says(CUDNN) == "8906"


@only_on_linux("only the Linux builds link to the driver")
@pytest.mark.parametrize("also_needs", [None, "libgone.so.3"])
def test_paddle_3_installs_where_only_the_driver_is_missing(
    machine, compile_library, tmp_path, monkeypatch, also_needs
):
    if "libcuda.so.1" in system.linux_libraries({}):
        pytest.skip("this machine has a driver")
    names = ["libcuda.so.1", *filter(None, [also_needs])]
    write_files(
        tmp_path,
        {n: compile_library("int cuInit() { return 0; }", f"-Wl,-soname,{n}") for n in names},
    )
    core = compile_library(
        "int cuInit(); int f() { return cuInit(); }",
        *("-x", "none", "-Wl,--no-as-needed", *(str(tmp_path / name) for name in names)),
    )
    code = "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/core.bin')"
    files = {"paddle/__init__.py": code, "paddle/core.bin": core}
    made = paddle_wheel(requires=["nvidia-cublas-cu11"], files=files, tag=TAG)
    machine.site.publish_in_channel("cu126", made)
    result = machine.run("install")
    assert not result.json["check"]["passed"]
    if also_needs:
        assert result.status == 1 and also_needs in result.json["findings"][0]["message"]
    else:
        assert (result.status, result.causes) == (0, [])
        assert has_message(result.json["warnings"], "install.not-checked")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        assert machine.run("install", gpu="").status == 1

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import paddle_fit
from paddle_fit.machine import detection
from paddle_fit.machine.system import windows_cuda
from tests.support.data import as_people_save_it
from tests.support.environments import write_files
from tests.support.nvml import CUDA, NVML
from tests.support.refusals import refused
from tests.support.sentences import has_message
from tests.support.systems import (
    ON_WINDOWS,
    SCRIPTS,
    only_on_linux,
    program_in,
    put_library,
    search_for_libraries_in,
)

SMI_TABLE = """\
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4     |
|===============================+======================+======================|
|   0  Tesla V100-SXM2...  On   | 00000000:00:04.0 Off |                    0 |
| N/A   35C    P0    25W / 300W |      0MiB / 32510MiB |      0%      Default |
"""


@pytest.fixture
def bare_system(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("PROGRAMFILES", str(tmp_path))
    others = [
        folder
        for folder in os.get_exec_path()
        if ON_WINDOWS and not shutil.which("nvidia-smi", path=folder)
    ]
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), *others]))
    monkeypatch.setattr(detection, "_SMI_FOLDERS", ())
    return tmp_path


@pytest.fixture
def nvml(compile_library, bare_system):
    def install(on_start=""):
        name = "NVIDIA Corporation/NVSMI/nvml.dll" if ON_WINDOWS else "libnvidia-ml.so.1"
        cuda = {"libcuda.so.1": compile_library(CUDA)}
        write_files(bare_system, {name: compile_library(NVML % on_start), **cuda})

    return install


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (None, ["6.0", "12.0"]),
        ("1", ["12.0"]),
        ("GPU-1", ["6.0"]),
        ("1,7,0", ["12.0"]),
        ("", []),
        ("-1", []),
    ],
)
def test_nvml_and_cuda_visible_devices(fit, nvml, monkeypatch, setting, expected):
    nvml()
    if setting is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    found = fit("detect --json").json
    assert [gpu["capability"] for gpu in found["gpus"]] == expected
    assert found["driver"] == {"version": "575.51.03", "cuda": "12.9"}
    assert has_message(found["gpu_problem"], "machine.all-hidden") == (not expected)


@pytest.mark.parametrize(
    ("on_start", "words"),
    [("abort()", "crashed"), ("return 9", "Driver Not Loaded")],
)
def test_a_broken_driver_is_named(fit, nvml, on_start, words):
    nvml(on_start)
    result = fit("resolve --offline")
    assert result.status == 1 and words in result.err and "--gpu" in result.err


@only_on_linux("the scripted nvidia-smi is for sh")
@pytest.mark.usefixtures("bare_system")
@pytest.mark.parametrize("probe", ["nvml", "smi"])
@pytest.mark.parametrize("command", ["detect", "resolve --offline --allow-cpu", "doctor"])
def test_a_silent_driver_is_an_error_of_its_own(fit, nvml, monkeypatch, probe, command):
    if probe == "nvml":
        nvml("sleep(60)")
    else:
        Path("nvidia-smi").write_text("#!/bin/sh\n/bin/sleep 60\n")
        Path("nvidia-smi").chmod(0o755)
    monkeypatch.setattr(detection, "PROBE_SECONDS", 0.1)
    result = fit(f"{command} --json")
    assert result.status == 3 and not (result.json.get("gpus") or result.json.get("build"))


@pytest.mark.parametrize("command", ["detect", "resolve --offline", "explain --offline"])
def test_a_slow_driver_is_waited_for_with_a_notice(fit, nvml, monkeypatch, command):
    # The driver answers only once the notice has been given.
    nvml('while (access("noticed", F_OK)) usleep(1000)')
    monkeypatch.setattr(detection, "NOTICE_SECONDS", 0)
    write = sys.stderr.write

    def watched(text):
        if has_message(text, "machine.waiting-for-driver"):
            Path("noticed").touch()
        return write(text)

    monkeypatch.setattr(sys.stderr, "write", watched)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    result = fit(f"{command} --json")
    assert result.status == 0 and "Future 9" in result.out


@pytest.mark.parametrize(("forbidden", "expected"), [("0", ["12.0"]), ("1", ["6.0"]), ("0,1", [])])
def test_a_forbidden_gpu_is_left_out(fit, nvml, monkeypatch, forbidden, expected):
    nvml()
    monkeypatch.setenv("FAKE_FORBIDDEN", forbidden)
    found = fit("detect --json").json
    assert [gpu["capability"] for gpu in found["gpus"]] == expected
    assert "Insufficient Permissions" in str(found["notes"] if expected else found["gpu_problem"])


@only_on_linux("the stand-in for CUDA is found through LD_LIBRARY_PATH")
@pytest.mark.parametrize("status", ["802", "803", "804", "999"])
def test_why_cuda_cannot_start_is_named(fit, nvml, monkeypatch, status):
    nvml()
    monkeypatch.setenv("FAKE_CUINIT", status)
    found = fit("detect --json").json
    assert len(found["gpus"]) == 2 and status in found["gpu_problem"]
    assert found["notes"] == [found["gpu_problem"]]


@only_on_linux("conda's lib folder is Linux's")
def test_a_conda_environments_libraries_count_only_on_the_loaders_path(fit, machine, monkeypatch):
    write_files(machine.folder, {"conda-meta/history": "", "lib/libonlyhere.so.1": ""})
    command = f"detect --json --python {machine.python}"
    assert "libonlyhere.so.1" not in fit(command).json["sonames"]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(machine.folder / "lib"))
    assert "libonlyhere.so.1" in fit(command).json["sonames"]


def test_an_old_nvidia_smi_is_read_by_name(fit, bare_system):
    program = bare_system / "nvidia-smi"
    program.write_text(
        '#!/bin/sh\ncase "$1" in *compute_cap*) echo "not a valid field"; exit 2;; esac\necho '
        '"GeForce GTX 1080 Ti, GPU-1, 418.87.01"\n'
    )
    program.chmod(0o755)
    program.with_suffix(".bat").write_text(
        '@echo off\nset "words=%*"\nif not "%words%"=="%words:compute_cap=%" exit /b 2\n'
        "echo GeForce GTX 1080 Ti, GPU-1, 418.87.01\n"
    )
    found = fit("detect --json").json
    assert (found["gpus"][0]["capability"], found["driver"]["version"]) == ("6.1", "418.87.01")


@only_on_linux("the scripted nvidia-smi is for sh")
@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("WARNING: infoROM is corrupted at gpu 0000:00:04.0", 14),
        ("Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error", 15),
        ("[Unknown Error], GPU-1, 560.35.03, [Unknown Error]", 0),
    ],
)
def test_one_faulty_gpu_does_not_hide_the_others(fit, bare_system, fault, status):
    script = f'#!/bin/sh\necho "A100, GPU-0, 560.35.03, 8.0"\necho "{fault}"\nexit {status}\n'
    write_files(bare_system, {"nvidia-smi": script})
    (bare_system / "nvidia-smi").chmod(0o755)
    found = fit("detect --json").json
    assert [gpu["name"] for gpu in found["gpus"]] == ["A100"] and fault in found["notes"][0]


@pytest.mark.parametrize(
    ("system", "problem"),
    [
        ({"container": True}, "machine.no-driver-in-container"),
        ({"wsl": True}, "machine.no-driver-in-wsl"),
        ({}, "machine.no-driver"),
    ],
)
def test_no_driver_in_a_container_or_wsl(fit, bare_system, monkeypatch, system, problem):
    found, system = detection.system_with, {"container": False, "wsl": False, **system}
    monkeypatch.setattr(detection, "system_with", lambda *given: found(*given)._replace(**system))
    assert has_message(fit("detect --json").json["gpu_problem"], problem)


def test_the_library_that_the_loader_picks_reports_its_version(
    fit, compile_library, tmp_path, monkeypatch
):
    paths = []
    for folder, number in (("first", 8201), ("second", 90100)):
        (tmp_path / folder).mkdir()
        code = compile_library(f"long cudnnGetVersion() {{ return {number}; }}")
        paths.append(put_library(tmp_path / folder, "cudnn", "8", code))
    search_for_libraries_in(monkeypatch, tmp_path / "first", tmp_path / "second")
    found = fit("detect --json").json["cuda_libraries"]["cudnn"]
    assert found == {"path": str(paths[0]), "version": "8.2.1", "loads": True}


def test_dlls_are_found_in_the_order_of_path(tmp_path):
    for name in ("a/cudnn64_8.dll", "b/cudnn64_9.dll", "b/CUDART64_102.DLL", "b/cublas64_11.dll"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = windows_cuda([str(tmp_path / "a"), "", str(tmp_path / "b")])
    assert {name: str(library.version) for name, library in found.items()} == {
        "cudnn": "8",
        "cudart": "10.2",
        "cublas": "11",
    }


def test_a_tools_private_environment_is_never_served(tmp_path, monkeypatch):
    # Each is an empty file, so the refusal names the one that was taken.
    for name in ("private", "system", "active"):
        (tmp_path / name / SCRIPTS).mkdir(parents=True)
        Path(program_in(tmp_path / name)).touch(0o755)
    (tmp_path / "private/pipx_metadata.json").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "private"))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    folders = (str(tmp_path / name / SCRIPTS) for name in ("private", "system"))
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    with refused("machine.not-python", program_in(tmp_path / "system")):
        paddle_fit.detect()
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    with refused("machine.not-python", program_in(tmp_path / "active")):
        paddle_fit.detect()


def test_a_saved_profile_gives_the_same_answer(fit, monkeypatch):
    monkeypatch.delenv("PADDLE_FIT_PYTHON")
    flags = "--gpu P100 --driver 460.27.04 --python-version 3.10 --glibc 2.31"
    fit(f"detect {flags} -o box.json")
    expected = fit(f"resolve --offline --json {flags}").json["build"]
    for data in as_people_save_it(Path("box.json").read_text()):
        Path("box.json").write_bytes(data)
        assert fit("resolve --offline --json --target box.json").json["build"] == expected


@pytest.mark.parametrize(
    "text",
    [
        SMI_TABLE.replace("Tesla V100-SXM2...", "Tesla V100        "),
        SMI_TABLE,
        "Driver Version      : 470.57.02\nCUDA Version     : 11.4\n    Product Name     : Tesla "
        "V100-SXM2-32GB\n",
        '"Tesla V100-SXM2-32GB"," 470.57.02"\n',
        "Tesla V100-SXM2-32GB\t470.57.02\n",
        "name, driver_version\nTesla V100-SXM2-32GB, 470.57.02\n",
    ],
)
def test_saved_nvidia_smi_output(fit, text):
    for data in as_people_save_it(text):
        Path("smi.txt").write_bytes(data)
        result = fit("resolve --offline --json --target smi.txt --python-version 3.11")
        assert "7.0), driver 470.57.02" in result.json["targets"][0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SMI_TABLE.replace("Tesla V100-SXM2...", "NVIDIA GeForce ..."), "machine.name-cut-short"),
        (SMI_TABLE.replace("Tesla V100-SXM2...", "NVIDIA RTX A100..."), "machine.name-cut-short"),
        ("hello", "machine.not-a-target-file"),
        (json.dumps({"format": 99}), "files.newer-format"),
        (json.dumps({"format": 1}), "machine.invalid-profile"),
    ],
)
def test_a_target_file_that_cannot_be_used(text, cause):
    Path("box").write_text(text)
    with refused(cause):
        paddle_fit.resolve([], paddle_fit.Options(target=["box"], offline=True))

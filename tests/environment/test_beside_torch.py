"""Installing Paddle into an environment that has torch, or with it."""

import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.sentences import has_message
from tests.support.stack import (
    library_wheel,
    publish_for_backend,
    publish_stack,
    torch_pins,
    torch_wheel,
)
from tests.support.systems import TAG, only_on_linux, require_uv
from tests.support.wheels import wheel

T4_580, T4_535 = "--gpu T4 --driver 580.65.06", "--gpu T4 --driver 535.54.03"


@pytest.fixture
def phi(compile_library):
    return compile_library("int cudnn_version() { return 90501; }")


@pytest.fixture
def shared(machine, phi):
    publish_stack(machine.site, library=phi, requires=["numpy"], tag=TAG)
    return machine


def held(machine):
    stems = (info.stem.split("-") for info in machine.packages.glob("*.dist-info"))
    return {name.replace("_", "-"): version for name, version in stems}


def test_paddle_is_chosen_around_an_installed_torch(shared):
    shared.pip("install", "torch==2.8.0")
    before = held(shared)
    result = shared.run("install", gpu=T4_580)
    assert (result.status, result.json["build"]["cuda"]) == (0, "12.6"), result.err
    assert before.items() <= held(shared).items()
    (pair,) = result.json["check"]["beside"]
    assert pair == {"module": "torch", "first": ["paddle", "torch"], "devices": ["cpu"]}
    assert shared.run("doctor", gpu=T4_580).causes == []
    assert shared.run("install", gpu=T4_580).json["changes"] == []


def test_a_named_torch_that_is_installed_stays_where_it_can(shared):
    shared.pip("install", "torch==2.8.0")
    assert shared.run("install torch", gpu=T4_580).status == 0
    assert held(shared)["torch"] == "2.8.0"


def test_where_torch_cannot_stay_it_stops_and_says_what_to_pass(machine, phi):
    publish_stack(machine.site, ["13.0"], phi, ["numpy"], TAG)
    machine.pip("install", "torch==2.8.0")
    before = machine.contents()
    result = machine.run("install --paddle 3 --yes", gpu=T4_580)
    assert result.status == 1
    assert has_message(result.json["error"]["hint"], "advice.name-it", outcome="torch 2.16.0...")
    assert machine.contents() == before

    assert machine.run("install --paddle 3 torch", gpu=T4_580).status == 0
    assert [name for name in held(machine) if "cudnn" in name] == ["nvidia-cudnn-cu13"]
    assert "cu13" in (machine.packages / "nvidia/cudnn/lib/libcudnn.so.9").read_text()


def test_a_package_that_needs_another_torch_does_not_replace_it(shared):
    shared.site.publish(wheel("app", "1", ["torch>=2.11"]))
    shared.pip("install", "torch==2.8.0")
    result = shared.run("install app", gpu=T4_580)
    assert result.status == 1
    assert has_message(result.json["reasons"], "clash.stays", name="torch", version="2.8.0")


@only_on_linux("on Windows torch brings its libraries in its own folder")
def test_paddle_2_shares_the_library_that_torch_has(machine):
    machine.site.publish(library_wheel("nvidia-curand-cu12==10.3.7.77"))
    machine.site.publish(torch_wheel("2.7.1", "12.6", [86], ["nvidia-curand-cu12==10.3.7.77"]))
    result = machine.run("install torch")
    assert result.status == 0, result.err
    assert [name for name in held(machine) if "curand" in name] == ["nvidia-curand-cu12"]
    assert "cu12" in (machine.packages / "paddle/libs/libcurand.so").read_text()
    again = machine.run("link")
    assert (again.status, again.json.get("changes")) == (0, []), again.err


@pytest.mark.parametrize("how", ["lock", "pip", "uv", "command"])
def test_a_relaxed_answer_installs(shared, how):
    assert shared.run("lock torch", gpu=T4_535).status == 0
    flags = ["--require-hashes", "--no-deps", "-r", "requirements.lock"]
    if how == "lock":
        assert shared.run("install --lock requirements.lock", gpu=T4_535).status == 0
    elif how == "pip":
        shared.pip("install", *flags)
    elif how == "uv":
        require_uv()
        uv = [
            find_uv_bin(),
            "pip",
            "install",
            "--no-config",
            "--no-cache",
            "--python",
            shared.python,
        ]
        subprocess.run([*uv, *flags], check=True)
    else:
        shared.pip(*shared.run("resolve torch", gpu=T4_535).json["command"][3:])
    assert (held(shared)["torch"], held(shared)["nvidia-nccl-cu12"]) == ("2.8.0", "2.27.3")
    assert shared.run("doctor", gpu=T4_535).causes == []


def test_the_dockerfile_installs_without_resolving(site, fit):
    publish_stack(site)
    url = site.url
    result = fit(
        f"dockerfile torch {T4_535} --python-version 3.11 --source {url}/stable/",
        "--index-url",
        f"{url}/simple",
    )
    assert "--require-hashes --no-deps -r" in result.out


def test_a_lock_is_refused_where_its_torch_cannot_run_unless_it_predates_that_rule(shared):
    shared.run("lock torch", gpu=T4_535)
    lock, old_gpu = Path("requirements.lock"), "--gpu 6.1 --driver 535.54.03"
    assert shared.run("install --lock requirements.lock", gpu=old_gpu).status == 1
    lock.write_text(lock.read_text().replace(', "stack": "fits"', ""))
    result = shared.run("install --lock requirements.lock", gpu=old_gpu)
    assert result.status == 0
    assert has_message(result.json["warnings"], "caution.misfit")


@pytest.mark.parametrize("pins", [["torchcodec==1.0.0"], ["torchcodec==1.0.0", "torch==2.8.0"]])
def test_a_lock_that_is_older_than_an_undeclared_requirement_installs_and_fails(shared, pins):
    shared.site.publish(wheel("torchcodec", "1.0.0"))
    shared.run(f"lock --no-hashes {' '.join(pins[1:])}", gpu=T4_580)
    lock = Path("requirements.lock")
    lock.write_text(f"{lock.read_text()}{pins[0]}\n")
    result = shared.run("install --lock requirements.lock", gpu=T4_580)
    assert (result.status, held(shared)["torchcodec"]) == (1, "1.0.0")
    assert result.causes == ["python-dependency"]
    assert has_message(result.json["warnings"], "caution.lock-lacks", requirement="torch>=2.11")


def test_doctor_finds_an_older_library_under_a_newer_user(shared):
    shared.run("install torch", gpu=T4_535)
    shared.pip("install", "nvidia-nccl-cu12==2.25.1")
    assert shared.run("doctor", gpu=T4_535).causes == ["python-dependency"]
    assert shared.run("doctor --fix", gpu=T4_535).causes == []
    assert (held(shared)["torch"], held(shared)["nvidia-nccl-cu12"]) == ("2.8.0", "2.27.3")


def test_doctor_finds_and_mends_a_torch_for_a_newer_driver_and_its_overwritten_files(shared):
    shared.run("install", gpu=T4_535)
    shared.pip("install", "torch==2.16.0")
    found = shared.run("doctor", gpu=T4_535)
    assert found.causes == ["driver-too-old", "library-overwritten"]
    assert "paddle-fit install torch" in found.json["findings"][0]["fix"]
    assert shared.run("doctor --fix", gpu=T4_535).causes == []
    assert "cu12" in (shared.packages / "nvidia/cudnn/lib/libcudnn.so.9").read_text()


def test_link_cures_a_torch_that_must_come_first(shared, monkeypatch):
    shared.run("install torch", gpu=T4_535)
    monkeypatch.setenv("FAKE_TORCH", "first")
    (finding,) = shared.run("doctor", gpu=T4_535).json["findings"]
    assert finding["message"] == "torch must be imported before paddle."
    assert shared.run("link", gpu=T4_535).status == 0
    assert shared.says("import paddle, torch; print(torch.version.cuda)") == "12.8"
    assert shared.run("doctor", gpu=T4_535).causes == []
    shared.pip("uninstall", "-y", "paddlepaddle-gpu")
    assert not list(shared.packages.glob("_paddle_fit*"))


@pytest.mark.parametrize(
    ("fault", "cause", "first"),
    [
        ("second", "import-order", ["paddle"]),
        ("never", "framework-clash", []),
        ("broken", "framework-broken", []),
        ("zeros", "framework-broken", []),
        ("blind", "framework-broken", []),
    ],
)
def test_the_check_tells_the_faults_of_a_pair_apart(shared, monkeypatch, fault, cause, first):
    monkeypatch.setenv("FAKE_TORCH", fault)
    monkeypatch.setenv("FAKE_GPUS", "1")
    result = shared.run("install torch", gpu=T4_535)
    assert (result.status, result.causes) == (1, [cause])
    assert result.json["check"]["beside"][0]["first"] == first


def test_a_torch_that_was_broken_before_does_not_fail_the_install(shared, monkeypatch):
    shared.pip("install", "torch==2.8.0")
    monkeypatch.setenv("FAKE_TORCH", "broken")
    result = shared.run("install", gpu=T4_535)
    assert result.status == 0
    assert has_message(result.json["warnings"], "install.fails-alone")


@pytest.mark.parametrize("backend", ["auto", "cu126"])
def test_a_backend_replaces_a_named_torch_of_another_kind_with_its_family(shared, backend):
    for label, cuda in (("cpu", None), ("cu126", "12.6")):
        made = torch_wheel(f"2.7.1+{label}", cuda, [75], torch_pins("2.7.1") * bool(cuda), TAG)
        publish_for_backend(shared.site, label, made)
        publish_for_backend(
            shared.site, label, wheel("torchvision", f"0.22+{label}", ["torch==2.7.1"])
        )
    index = f"--torch-index {shared.site.url}/whl"
    assert shared.run(f"install torchvision {index} --torch-backend cpu", gpu=T4_535).status == 0
    unnamed = shared.run(f"install {index} --torch-backend {backend}", gpu=T4_535)
    assert has_message(unnamed.json["warnings"], "caution.backend-unused")
    assert shared.run(f"install torch {index} --torch-backend {backend}", gpu=T4_535).status == 0
    assert (held(shared)["torch"], held(shared)["torchvision"]) == ("2.7.1+cu126", "0.22+cu126")


def test_raising_the_libraries_of_a_torch_that_stays_is_pointed_out(machine, phi):
    publish_stack(machine.site, ["13.0"], phi, ["numpy"], TAG)
    machine.pip("install", "torch==2.11.0")
    warnings = machine.run("install --dry-run", gpu=T4_580).json["warnings"]
    assert has_message(warnings, "caution.raised", who="torch 2.11.0")


def test_a_torchaudio_that_does_not_import_fails_the_check(shared):
    shared.site.publish(
        wheel("torchaudio", "2.8", files={"torchaudio.py": "raise OSError('symbol')"})
    )
    assert shared.run("install torch torchaudio", gpu=T4_535).causes == ["framework-broken"]

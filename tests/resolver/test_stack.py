"""torch and the other GPU packages, resolved with Paddle."""

import re
import shlex
from pathlib import Path

import pytest

import paddle_fit
from tests.support.environments import NVIDIA
from tests.support.sentences import has_message, sentence
from tests.support.stack import (
    CUDAS,
    TAG,
    library_wheel,
    publish_for_backend,
    publish_stack,
    torch_pins,
    torch_wheel,
)
from tests.support.wheels import paddle_wheel, wheel

T4_535, T4_580 = "--gpu T4 --driver 535.54.03", "--gpu T4 --driver 580.65.06"
GTX_1080, V100 = "--gpu 'GTX 1080' --driver 580.65.06", "--gpu V100 --driver 580.65.06"


@pytest.fixture
def ask(fit, site):
    def run(words, machine=T4_535, command="lock"):
        places = f"--source {site.url}/stable/ --index-url {site.url}/simple"
        return fit(f"{command} --json {places} --python-version 3.11 {machine} {words}")

    return run


@pytest.fixture
def stack(ask, site):
    publish_stack(site)
    return ask


def test_why_blames_the_gpu_before_a_cap_that_allows_a_newer_release(stack):
    Path("r.txt").write_text("torch<2.11")
    nearest, later = stack("torch -r r.txt", GTX_1080, "why").json["held_by"]
    assert has_message(nearest, "caution.kept-back", chosen="2.7.1", newer="2.8.0")
    assert "torch<2.11" in later


def packages(result):
    assert result.status == 0, result.err
    return result.json["packages"]


def said(result):
    error = result.json.get("error", {})
    parts = (*result.json["warnings"], *result.json.get("reasons", ()), error.get("hint", ""))
    return "\n".join(parts)


@pytest.mark.parametrize(
    ("machine", "torch", "cuda", "why", "values"),
    [
        (T4_535, "2.8.0", "12.6", "rule.driver", "2.11.0 .* 580.65.06 .* CUDA 13.0"),
        (GTX_1080, "2.7.1", "12.6", "rule.no-kernels", "2.8.0 .* GTX 1080"),
        (V100, "2.8.0", "12.6", "rule.no-kernels", "2.11.0 .* Tesla V100"),
        (f"{T4_580} --gpu V100", "2.8.0", "12.6", "rule.no-kernels", "Tesla V100"),
        (T4_580, "2.16.0", "13.0", "caution.raised", ""),
    ],
)
def test_torch_suits_the_driver_and_every_gpu(stack, machine, torch, cuda, why, values):
    result = stack("torch", machine)
    assert (packages(result)["torch"], result.json["build"]["cuda"]) == (torch, cuda)
    assert has_message(re.findall(f".*{values}.*", said(result)), why)
    assert [each["version"] for each in result.json["gpu_packages"]] == [torch]


def test_a_pinned_torch_that_cannot_run_is_refused_with_ways_out_that_work(stack):
    stack("", T4_580, "resolve")  # Advice goes by the builds that have been read.
    result = stack("torch==2.16.0")
    assert result.status == 1
    assert has_message(
        said(result),
        "advice.unbounded",
        requirement="torch==2.16.0",
        origin=sentence("inputs.command-line"),
        outcome="torch 2.8.0...",
    )
    assert has_message(
        said(result), "advice.newer-driver", version="580.65.06", outcome="torch 2.16.0..."
    )
    assert not Path("requirements.lock").exists()


def test_paddle_follows_a_pinned_torch_to_its_cuda_major(stack):
    locked = packages(stack("torch==2.8.0", T4_580))
    assert [name for name in locked if "cudnn" in name] == ["nvidia-cudnn-cu12"]


def test_two_owners_of_a_file_are_a_conflict(ask, site):
    publish_stack(site, ["12.6"])
    assert packages(ask("torch", T4_580))["torch"] == "2.8.0"
    result = ask("torch>=2.11", T4_580)
    assert result.status == 1
    assert has_message(
        said(result), "clash.same-file", packages="nvidia-cudnn-cu12...nvidia-cudnn-cu13"
    )
    assert has_message(said(result), "advice.apart", pins="torch==2.16.0")


@pytest.mark.parametrize(
    ("torch", "cudnn", "nccl", "who"),
    [("2.11.0", "9.20.0.48", "2.30.7", "torch"), ("2.16.0", "9.28.1.4", "2.32.3", "Paddle")],
)
def test_the_newer_pin_wins_whoever_has_it(stack, torch, cudnn, nccl, who):
    result = stack(f"torch=={torch}", T4_580)
    locked = packages(result)
    assert (locked["nvidia-cudnn-cu13"], locked["nvidia-nccl-cu13"]) == (cudnn, nccl)
    assert has_message(result.json["warnings"], "caution.raised", who=f"{who}...")
    assert "--no-deps" in Path("requirements.lock").read_text()
    assert stack("--check", T4_580).json["ok"]


def test_a_raised_library_goes_back_down_with_the_torch_that_raised_it(stack):
    assert packages(stack("torch"))["nvidia-nccl-cu12"] == "2.27.3"
    assert packages(stack("torch==2.7.1"))["nvidia-nccl-cu12"] == "2.26.2"


def test_a_pin_is_not_left_merely_because_its_file_is_missing(ask, site):
    site.publish(library_wheel("nvidia-nccl-cu12==2.27.3"))
    site.publish(wheel("tqdm", "4"))
    made = paddle_wheel(archs=[75], requires=["nvidia-nccl-cu12==2.25.1"], tag=TAG)
    site.publish_in_channel("cu126", made)
    assert ask("tqdm").status == 1


def test_what_paddle_2_loads_raises_an_older_pin_of_torchs(ask, site):
    site.publish(wheel("setuptools", "80"))
    for name in ("runtime", "nvrtc"):
        site.publish(wheel(f"nvidia-cuda-{name}-cu11", "11.8.89"))
    for name in ("cublas", "cufft", "curand", "cusolver", "cusparse"):
        site.publish(wheel(f"nvidia-{name}-cu11", "11.11"))
    for version in ("8.5.0.96", "8.6.0.163", "8.9.6.50"):
        site.publish(wheel("nvidia-cudnn-cu11", version))
    site.publish(torch_wheel("2.0.1", "11.7", [86], ["nvidia-cudnn-cu11==8.5.0.96"]))
    site.publish_in_channel("cu118", paddle_wheel("2.6.9", "11.8", "8.6.0", tag=TAG))
    assert packages(ask("torch", "--gpu A10 --driver 470.57.02"))["nvidia-cudnn-cu11"] == "8.9.6.50"


def test_a_pin_is_not_raised_past_its_abi(stack, site):
    site.publish(library_wheel("nvidia-cudnn-cu12==10.0.0"))
    site.publish(wheel("app", "1", ["nvidia-cudnn-cu12==10.0.0"]))
    result = stack("app")
    assert result.status == 1
    assert '--override "nvidia-cudnn-cu12==' in said(result)


def test_strict_pins_forbids_relaxing(stack):
    result = stack("torch --strict-pins")
    assert result.status == 1
    assert has_message(said(result), "advice.not-strict", outcome="torch 2.8.0...")


def test_an_override_has_the_last_word_and_the_lock_remembers_it(stack, fit):
    result = stack("torch --override nvidia-nccl-cu12==2.25.1")
    assert packages(result)["nvidia-nccl-cu12"] == "2.25.1"
    assert has_message(
        said(result),
        "caution.overridden",
        who="torch 2.8.0",
        requirement="nvidia-nccl-cu12==2.27.3",
        chosen="2.25.1",
    )
    assert fit("lock --check --json").json["ok"]
    assert packages(fit("lock --upgrade --json"))["nvidia-nccl-cu12"] == "2.25.1"


def test_an_override_adds_nothing_and_with_a_false_marker_removes(stack, site):
    site.publish(wheel("app", "1", ["gui"]))
    locked = packages(stack("app --override torch==2.8.0 --override \"gui; os_name=='never'\""))
    assert not {"gui", "torch"} & set(locked)


def test_an_exact_override_takes_a_torch_that_cannot_use_the_gpu(stack):
    result = stack("torch --override torch==2.8.0", GTX_1080)
    assert packages(result)["torch"] == "2.8.0"
    assert has_message(said(result), "caution.misfit")


def test_the_variable_for_overrides_keeps_a_requirements_own_commas(stack, site, monkeypatch):
    for version in "123":
        site.publish(wheel("lib", version))
    site.publish(wheel("app", "1", ["lib==3"]))
    monkeypatch.setenv("PADDLE_FIT_OVERRIDE", "lib>=1,<3,other[a,b]")
    assert packages(stack("app"))["lib"] == "2"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("tensorrt", ["tensorrt-cu12==1"], ["tensorrt-cu13==1"]),
        ("engine", ["nvidia-cuda-runtime-cu12"], ["cuda-toolkit[cudart]>=13.1"]),
        ("server", ["torch==2.8.0"], ["torch==2.16.0"]),
        (
            "onnxruntime-gpu",
            ['nvidia-cudnn-cu12~=9.0; extra == "cudnn"'],
            ['nvidia-cudnn-cu13~=9.0; extra == "cudnn"'],
        ),
    ],
)
@pytest.mark.parametrize("machine", [T4_535, V100])
def test_any_package_that_implies_a_cuda_must_suit_the_machine(
    stack, site, name, old, new, machine
):
    for other in ("tensorrt-cu12", "tensorrt-cu13", "nvidia-cuda-runtime-cu12"):
        site.publish(wheel(other, "1"))
    site.publish(wheel(name, "1.30", old))
    site.publish(wheel(name, "1.31", new))
    assert packages(stack(name, machine))[name] == "1.30"
    assert f"{name}==1.30" in " ".join(stack(name, machine, "resolve").json["command"])


def test_going_back_never_sheds_the_extra_that_asks_for_the_gpu(stack, site):
    site.publish(wheel("jax", "1", ['jaxlib; extra == "cuda12_pip"']))
    needs, offers = ['jax-cuda13-plugin; extra == "cuda13"'], ["Provides-Extra: cuda13"]
    site.publish(wheel("jax", "2", needs, fields=offers))
    site.publish(wheel("jax-cuda13-plugin", "2"))
    refusal = stack("jax[cuda13]")
    assert refusal.status == 1 and "jax[cuda12]" not in said(refusal)
    assert packages(stack("jax[cuda13]", T4_580))["jax"] == "2"
    assert has_message(
        said(stack("jax[cuda12]==1")), "caution.no-extra", name="jax", version="1", extra="'cuda12'"
    )


def test_a_cudnn_that_has_dropped_the_gpu_is_not_chosen(ask, site):
    for version in ("9.10.2.21", "9.11.0.98"):
        site.publish(library_wheel(f"nvidia-cudnn-cu12=={version}"))
    made = paddle_wheel(archs=[61, 75], requires=["nvidia-cudnn-cu12>=9"], tag=TAG)
    site.publish_in_channel("cu126", made)
    assert packages(ask("", GTX_1080))["nvidia-cudnn-cu12"] == "9.10.2.21"
    assert "nvidia-cudnn-cu12==9.10.2.21" in ask("", GTX_1080, "resolve").json["command"]
    assert packages(ask("--upgrade"))["nvidia-cudnn-cu12"] == "9.11.0.98"


def test_a_package_is_not_taken_back_by_years_unless_asked(ask, site):
    publish_stack(site, ["12.6"])
    for minor in range(5, 36):
        site.publish(
            wheel("vllm", f"0.{minor}", ["torch==2.7.1" if minor == 5 else "torch==2.16.0"])
        )
    result = ask("vllm", T4_580)
    assert result.status == 1
    assert has_message(said(result), "clash.years-back", newest="0.35")
    assert has_message(said(result), "advice.apart", pins="vllm==0.35 torch==2.16.0")
    assert packages(ask("vllm<=0.13", T4_580))["vllm"] == "0.5"
    assert packages(ask("vllm>=0.5 --upgrade", T4_580))["vllm"] == "0.5"


def test_with_no_gpu_nothing_is_ruled_out(ask, site, fit):
    publish_stack(site)
    site.publish(paddle_wheel(cpu=True, tag=TAG))
    result = fit(
        "lock torch --json --allow-cpu --source pypi --platform linux --index-url",
        f"{site.url}/simple",
    )
    assert packages(result)["torch"] == "2.16.0"


def test_the_printed_command_carries_constraints_and_index_lines(stack, site):
    site.publish(wheel("lib", "1"))
    site.publish(wheel("app", "1", ["lib"]))
    Path("c.txt").write_text("lib<2\nunused<3\n")
    Path("r.txt").write_text(f"app\n--extra-index-url {site.url}/more\n")
    command = shlex.join(stack("-r r.txt -c c.txt", command="resolve").json["command"])
    assert "'lib<2'" in command
    assert f"--extra-index-url {site.url}/more" in command
    assert "unused" not in command


def test_offline_the_measured_releases_of_torch_answer():
    options = paddle_fit.Options(["GTX 1080"], "580.65.06", python_version="3.11", offline=True)
    answer = paddle_fit.resolve(["torch"], options._replace(source=["pypi"]))
    assert "torch==2.7.1" in answer["command"]
    answer = paddle_fit.resolve(["torch"], options._replace(gpu=["H20"], driver="550.54.15"))
    _, last = answer["then"]
    assert "--no-deps" in last
    assert "nvidia-cudnn-cu12==9.10.2.21" in last


def test_a_torch_that_cannot_be_read_is_judged_by_its_relatives(stack, site):
    site.publish(
        wheel("torch", "2.9.0", [*torch_pins("2.8.0"), "nvidia-cuda-runtime-cu12==12.8.90"])
    )
    site.publish(wheel("nvidia-cuda-runtime-cu12", "12.8.90"))
    assert has_message(
        said(stack("torch")), "caution.inferred-for", build="torch 2.9.0 (CUDA 12.8)"
    )
    assert packages(stack("torch", GTX_1080))["torch"] == "2.7.1"


@pytest.mark.parametrize(
    ("requirement", "where"),
    [("fastdeploy-gpu", "stable/fastdeploy-gpu-86_89/"), ("ultra-infer-gpu-python", "hpi-gpu")],
)
def test_a_package_that_is_on_no_index_is_located(stack, requirement, where):
    hint = said(stack(requirement, "--gpu 4090 --driver 550.54.15"))
    assert where in hint
    assert "80_90" not in hint


def test_a_jetson_is_told_where_its_wheels_are(fit):
    result = fit("resolve --offline --gpu 'Jetson AGX Orin' --platform linux-aarch64")
    assert result.status == 1
    assert "/python/Jetson/" in result.err


class TestTorchBackend:
    @pytest.fixture
    def backend(self, stack, site):
        builds = {
            "cu126": ("12.6", [50, 60, 70, 75, 80, 90], torch_pins("2.8.0")),
            "cu128": ("12.8", [70, 75, 80, 90, 120], torch_pins("2.8.0")),
            "cu130": ("13.0", [75, 80, 90, 120], torch_pins("2.11.0")),
            "cpu": (None, [], []),
        }
        for label, (cuda, archs, pins) in builds.items():
            publish_for_backend(site, label, torch_wheel(f"2.12.0+{label}", cuda, archs, pins))
            vision = wheel("torchvision", f"0.27.0+{label}", ["torch==2.12.0"], tag=TAG)
            publish_for_backend(site, label, vision)
        publish_for_backend(site, "cu126", wheel("tqdm", "1"))
        site.publish(wheel("tqdm", "4"))
        return lambda words, *more: stack(f"--torch-index {site.url}/whl {words}", *more)

    @pytest.mark.parametrize(
        ("name", "machine", "label"),
        [
            ("auto", T4_580, "cu130"),
            ("auto", V100, "cu128"),
            ("auto", GTX_1080, "cu126"),
            ("auto", "--gpu T4 --driver 560.35.03", "cu126"),
            ("cu126", T4_580, "cu126"),
            ("cpu", GTX_1080, "cpu"),
        ],
    )
    def test_the_family_comes_from_one_folder_that_suits(self, backend, name, machine, label):
        locked = packages(backend(f"torchvision tqdm --torch-backend {name}", machine))
        assert (locked["torch"], locked["torchvision"]) == (f"2.12.0+{label}", f"0.27.0+{label}")
        assert locked["tqdm"] == "4"
        assert f"/whl/{label}/torch-2.12.0" in Path("requirements.lock").read_text()

    def test_a_named_backend_is_judged_too(self, backend):
        result = backend("torch --torch-backend cu128", GTX_1080)
        assert result.status == 1
        assert has_message(said(result), "rule.no-kernels", gpus="GTX 1080...")
        assert has_message(said(result), "advice.any-backend", outcome="torch 2.12.0+cu126...")

    def test_the_command_names_the_files(self, backend):
        command = backend("torch --torch-backend cpu", T4_535, "resolve").json["command"]
        assert any(word.startswith("torch @ http") and "#sha256=" in word for word in command)

    def test_locking_again_keeps_the_backend_and_the_pin(self, backend, site, fit):
        backend("torch --torch-backend cpu")
        publish_for_backend(site, "cpu", torch_wheel("2.13.0+cpu", None, []))
        assert packages(fit("lock --json"))["torch"] == "2.12.0+cpu"
        assert fit("lock --check --json").json["ok"]
        assert packages(fit("lock --json -P torch"))["torch"] == "2.13.0+cpu"

    @pytest.mark.parametrize("flags", ["--torch-backend rocm", "--torch-index there"])
    def test_a_bad_flag_is_refused(self, stack, flags):
        assert stack(f"torch {flags}").status == 2


@pytest.mark.parametrize(
    ("gpu", "driver", "asked", "cuda", "torch"),
    [
        # torch 2.10 pins an NVTX that it does not link, so the one that Paddle pins will do.
        ("RTX 5090", "575.57.08", "torch", "12.9", "2.10.0"),
        # The real 2.7.1 does not import with cuSPARSELt 0.7, which lies in another folder.
        ("A100", "575.57.08", "torch==2.7.1", "12.6", "2.7.1"),
    ],
)
def test_a_pin_is_raised_only_to_a_wheel_that_has_what_is_linked(gpu, driver, asked, cuda, torch):
    options = paddle_fit.Options([gpu], driver, python_version="3.12", offline=True)
    answer = paddle_fit.resolve([asked], options)
    assert (answer["build"]["cuda"], answer["gpu_packages"][0]["version"]) == (cuda, torch)


def test_torchvision_goes_as_far_back_as_its_torch_must(stack, site):
    for minor in range(1, 30):
        bound = "==2.7.1" if minor == 1 else ">=2.16" if minor == 29 else "==2.16.0"
        site.publish(wheel("torchvision", f"0.{minor}", [f"torch{bound}"]))
    result = stack("torchvision")
    assert packages(result)["torchvision"] == "0.1"
    assert "0.2 needs torch 2.16.0, which needs driver 580" in said(result)


def test_a_torchaudio_that_declares_nothing_is_not_put_beside_an_older_torch(stack, site):
    site.publish(wheel("torchaudio", "2.8.0", ["torch==2.8.0"]))
    site.publish(wheel("torchaudio", "2.11.0"))
    assert packages(stack("torch torchaudio"))["torchaudio"] == "2.8.0"


def test_an_old_torch_gets_numpy_1():
    options = paddle_fit.Options(
        ["A10"], "470.57.02", python_version="3.11", source=["pypi"], offline=True
    )
    assert "numpy<2" in paddle_fit.resolve(["torch"], options)["command"]


def test_onnxruntime_is_for_the_cudnn_that_the_environment_has(stack, site):
    for version, cuda in (("1.30", 12), ("1.31", 13)):
        site.publish(
            wheel("onnxruntime-gpu", version, [f'nvidia-cudnn-cu{cuda}~=9.0; extra == "cudnn"'])
        )
    assert packages(stack("onnxruntime-gpu torch==2.8.0", T4_580))["onnxruntime-gpu"] == "1.30"


def test_a_package_for_a_newer_cuda_is_pointed_to_its_sibling(stack, site):
    for name in ("cupy-cuda12x", "cupy-cuda13x"):
        site.publish(wheel(name, "14"))
    for library in NVIDIA:
        site.publish(wheel(f"nvidia-{library}-cu12", "12.0"))
    assert has_message(
        said(stack("cupy-cuda13x")),
        "advice.in-its-place",
        requirement="cupy-cuda12x",
        outcome="cupy-cuda12x 14...",
    )


def test_an_override_covers_paddle_and_one_that_covers_nothing_is_pointed_out(stack, site):
    site.publish_in_channel(
        "cu126", paddle_wheel("3.5.0", archs=[75], requires=CUDAS["12.6"], tag=TAG)
    )
    result = stack("--override paddlepaddle-gpu==3.5.0 --override nvdia-cudnn==9")
    assert result.json["build"]["version"] == "3.5.0"
    assert "override of nvdia-cudnn changes nothing" in said(result)


@pytest.mark.parametrize(("machine", "codec"), [(T4_535, "0.7.0"), (T4_580, "1.0.0")])
def test_torchcodec_follows_the_torch_that_it_does_not_declare(stack, site, machine, codec):
    for version in ("0.5", "0.7.0", "0.13.0", "1.0.0"):
        site.publish(wheel("torchcodec", version))
    assert packages(stack("torch torchcodec", machine))["torchcodec"] == codec


def test_no_override_is_offered_that_breaks_what_was_built_for_torch(stack, site):
    site.publish(wheel("server", "1", ["torch==2.11.0"]))
    site.publish(wheel("server", "2", ["torch==2.16.0", "nvidia-cudnn-cu13"]))
    site.publish(wheel("plain", "1", ["torch==2.16.0"]))
    site.publish(wheel(runtime := "nvidia-cuda-runtime-cu12", "12.6"))  # It shares no file.
    site.publish_in_channel("cu126", paddle_wheel("3.7.0", archs=[75], requires=[runtime], tag=TAG))
    assert has_message(said(stack("plain")), "advice.on-the-cpu", requirement="torch==2.16.0")
    refusal = stack("'torch>=2.11' server")
    assert refusal.status == 1 and not has_message(said(refusal), "advice.on-the-cpu")


def test_an_older_python_is_offered_where_only_it_has_a_release_for_the_driver(stack, site):
    for name in ("engine-cu12", "engine-cu13"):
        site.publish(wheel(name, "1"))
    site.publish(wheel("engine", "1", ["engine-cu12"], tag="cp39-cp39-manylinux1_x86_64"))
    site.publish(wheel("engine", "2", ["engine-cu13"]))
    assert has_message(
        said(stack("engine")),
        "advice.older-python",
        version="3.9",
        outcome="engine 1 ...Paddle 3.6.0...",
    )

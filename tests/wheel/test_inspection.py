import io
import random
import shutil
import struct
import subprocess
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import paddle_fit
from paddle_fit.wheel.archive import Cursor
from paddle_fit.wheel.binaries import count_kernels
from tests.support.sentences import has_message
from tests.support.systems import only_on_linux
from tests.support.wheels import fatbin, paddle_wheel, save, wheel


@pytest.fixture
def inspect(fit, tmp_path):
    return lambda made, flags="": fit(f"inspect --json {flags}", save(tmp_path, made))


def test_nvidias_few_objects_and_optional_parts_do_not_count(inspect):
    files = {
        "paddle/libs/libphi.so": fatbin([61, 70, 80]) * 100
        + fatbin([35, 60, 70, 90], ptx=[70]) * 8,
        "paddle/base/libpaddle.so": fatbin([35, 90]) * 3,
        "paddle/libs/libwarpctc.so": fatbin([35, 61, 70, 80, 90]) * 5,
        "paddle/libs/libflashattn.so": fatbin([80]) * 300,
    }
    found = inspect(paddle_wheel(files=files, declared=[60, 90])).json
    assert (found["archs"], found["ptx"], found["evidence"]) == ([61, 70, 80], [], "measured")
    assert (found["parts"], found["cuda"], found["cudnn"]) == (
        {"libflashattn.so": [80]},
        "12.6",
        "9.5.1",
    )


def test_every_core_library_must_have_the_architecture(inspect):
    files = {
        "paddle/libs/libphi_gpu.so": fatbin([75, 80]) * 50,
        "paddle/libs/libphi_core.so": fatbin([80]) * 20,
    }
    assert inspect(paddle_wheel(archs=[75, 80], files=files)).json["archs"] == [80]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc 12.9 or later")
@pytest.mark.parametrize(
    ("flags", "archs", "specific", "ptx"),
    [
        ("-gencode arch=compute_86,code=sm_86 -Xfatbin -compress-all", [86], [], []),
        ("-gencode arch=compute_86,code=[sm_86,compute_86] --no-compress", [86], [], [86]),
        ("-gencode arch=compute_80,code=compute_80", [], [], [80]),
        ("-gencode arch=compute_90a,code=sm_90a", [90], [90], []),
        (
            "-gencode arch=compute_100f,code=sm_100f -gencode arch=compute_120,code=sm_120",
            [100, 120],
            [],
            [],
        ),
    ],
)
def test_what_nvcc_makes(inspect, flags, archs, specific, ptx):
    Path("k.cu").write_text("__global__ void k(float *x) { x[threadIdx.x] *= 2; }")
    subprocess.run(["nvcc", "-fatbin", "k.cu", "-o", "k.fatbin", *flags.split()], check=True)
    found = inspect(
        paddle_wheel(files={"paddle/libs/libphi.so": Path("k.fatbin").read_bytes()})
    ).json
    assert (found["archs"], found["arch_specific"], found["ptx"]) == (archs, specific, ptx)


@only_on_linux("needs a compiler that makes ELF")
def test_what_an_elf_library_needs(inspect, compile_library):
    library = compile_library("#include <math.h>\ndouble f(double x) { return exp(x); }", "-lm")
    found = inspect(paddle_wheel(library=library)).json
    assert "libm.so.6" in found["libraries"] and found["glibc"].startswith("2.")


def test_what_a_pe_library_needs(inspect):
    import pip

    launcher = (Path(pip.__file__).parent / "_vendor/distlib/t64.exe").read_bytes()
    found = inspect(paddle_wheel(library=launcher)).json
    assert found["libraries"] == ["kernel32.dll", "shlwapi.dll"] and found["archs"] == [80, 86]


def test_an_installed_paddle(fit, tmp_path):
    zipfile.ZipFile(io.BytesIO(paddle_wheel()[1])).extractall(tmp_path / "site")
    assert fit("inspect --json site/paddle").json["archs"] == [80, 86]


def test_quick_reads_little_and_a_url_can_be_measured(fit, site):
    url = site.publish(
        paddle_wheel(archs=[80], declared=[80, 90], library=random.Random(1).randbytes(6_000_000))
    )
    found = fit("inspect --json --quick", url).json
    assert (found["archs"], found["evidence"]) == (
        [80, 90],
        "declared",
    ) and site.bytes_sent < 300_000
    assert fit("inspect --json", url).json["archs"] == [80]


def test_a_server_without_ranges_is_noticed(fit, site):
    url = site.publish(paddle_wheel(library=random.Random(1).randbytes(3_000_000)))
    site.ranges, site.bytes_per_second = False, 3_000_000
    result = fit("inspect --quick", url)
    assert result.status == 3 and has_message(result.err, "net.no-ranges")
    assert site.bytes_sent < 3_000_000
    site.bytes_per_second = None
    assert fit("inspect --json", url).json["evidence"] == "measured"


def damaged():
    name, good = paddle_wheel()
    at = good.index(b"paddle/libs/libphi.so") + 30
    too_large = fatbin([80])[:8] + struct.pack("<Q", 1 << 40) + fatbin([80])[16:]
    no_progress = fatbin([80])[:20] + bytes(12) + fatbin([80])[32:]
    return [
        ((name, good[: len(good) // 2]), "wheel.not-a-zip"),
        ((name, good[:at] + bytes(8) + good[at + 8 :]), "wheel.corrupt"),
        (paddle_wheel(library=bytes(40_000_000)), "wheel.inflates"),
        (paddle_wheel(library=too_large), "wheel.false-fatbin"),
        (paddle_wheel(library=no_progress), "wheel.false-fatbin"),
    ]


@pytest.mark.parametrize(
    ("made", "fault"), damaged(), ids=lambda value: value if isinstance(value, str) else ""
)
def test_a_damaged_wheel_is_refused(inspect, made, fault):
    result = inspect(made)
    assert result.status == 2 and has_message(result.json["error"]["message"], fault)


def test_the_version_file_is_read_and_never_run(inspect):
    text = (
        "import os; os._exit(1)\ncuda_version = '12.10'\ncompiled_cuda_archs = [\n 90, 80]\n"
        "def f():\n    cuda_version = '1'\n"
    )
    found = inspect(paddle_wheel(files={"paddle/version/__init__.py": text}), "--quick").json
    assert (found["cuda"], found["archs"], found["evidence"]) == ("12.10", [80, 90], "declared")


@given(st.integers(1, 200), st.binary(max_size=40))
def test_chunk_boundaries_change_nothing(size, padding):
    data = (padding + fatbin([70, 80], ptx=[80])) * 3
    cursor = Cursor(lambda: (data[at : at + size] for at in range(0, len(data), size)), len(data))
    assert count_kernels(cursor).sass == {70: 3, 80: 3}
    assert cursor.read(5, 50) == data[5:55]


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 8)):
        data[chance.randrange(min(len(data), chance.choice((400, 1 << 30))))] = chance.choice(
            (0, 255, chance.randrange(256))
        )
    return bytes(data)


def test_fuzzed_wheels_are_measured_or_refused(tmp_path, compile_library):
    import pip

    chance, outcomes = random.Random(3), set()
    binaries = [
        compile_library("#include <stdio.h>\nint f() { return puts(0); }"),
        fatbin([80, 86]) * 2,
        (Path(pip.__file__).parent / "_vendor/distlib/t64.exe").read_bytes(),
    ]
    for _ in range(600):
        name, data = paddle_wheel(library=mutated(chance.choice(binaries), chance))
        path = save(tmp_path, (name, mutated(data, chance) if chance.random() < 0.4 else data))
        try:
            outcomes.add(paddle_fit.inspect(path)["evidence"])
        except paddle_fit.BadInput as error:
            assert has_message(error.message, "wheel.unusable")
            outcomes.add("refused")
    assert {"measured", "refused"} <= outcomes


def _inspected(tmp_path, name, files, requires=()):
    return paddle_fit.inspect(save(tmp_path, wheel(name, "1", requires, files)))


def test_torchs_own_list_outranks_the_kernels_of_nvidias_that_it_links_in(tmp_path):
    files = {
        "torch/version.py": "cuda: Optional[str] = '10.2'\n",
        "torch/lib/libtorch_python.so": b"ipc_hsm_37 sm_70 compute_70\0",
        "torch/lib/libtorch_cuda.so": fatbin([37, 70]) * 4 + fatbin([35, 70, 75]) * 9,
    }
    found = _inspected(tmp_path, "torch", files)
    assert (found["cuda"], found["archs"], found["evidence"]) == ("10.2", [37, 70], "measured")


def test_a_library_with_few_kernels_for_old_gpus_still_runs_on_them(tmp_path):
    library = fatbin([50, 90]) * 2 + fatbin([90]) * 30
    found = _inspected(tmp_path, "nvidia-cublas-cu12", {"nvidia/libcublasLt.so.12": library})
    assert (found["cuda"], found["archs"]) == ("12", [50, 90])


def test_cudnn_runs_only_where_each_of_its_parts_does(tmp_path):
    files = {
        "nvidia/libcudnn_engines_precompiled.so.9": fatbin([50, 75, 80, 86]) * 99,
        "nvidia/libcudnn_adv.so.9": fatbin([75, 80, 86]) * 30,
        "nvidia/libcudnn_ops.so.9": fatbin([75, 80]) * 2,
    }
    assert _inspected(tmp_path, "nvidia-cudnn-cu12", files)["archs"] == [75, 80, 86]

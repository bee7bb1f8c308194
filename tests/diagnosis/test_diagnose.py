import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import paddle_fit
from paddle_fit.diagnosis import log_facts
from tests.support.data import as_people_save_it, cases
from tests.support.shipped import shipped

LOGS = cases("logs.toml", "log")
TABLE = shipped("logs.toml")


def first_cause(log):
    return next((finding["cause"] for finding in paddle_fit.diagnose(log)["findings"]), None)


@pytest.mark.parametrize("case", LOGS, ids=lambda case: f"{case['cause']} {case['source'][-24:]}")
def test_a_log_gets_its_cause_in_every_form(case):
    text, expected = (
        case["text"],
        None if case["cause"] in ("healthy", "unrelated") else case["cause"],
    )
    forms = [
        text,
        " ".join(text.split("\n")),
        "".join(
            f"\x1b[36mocr-1  |\x1b[0m 2026-01-01T00:00:00Z {line}\r\n" for line in text.splitlines()
        ),
        text.encode("utf-16"),
        f"\ufeff{text}".encode("utf-16-be"),
        text.encode("utf-32"),
        text.encode("gbk"),
    ]
    assert [first_cause(form) for form in forms] == [expected] * len(forms)


def test_the_fix_is_for_the_logs_machine(fit):
    log = (
        'File "C:\\Users\\用户\\Python311\\Lib\\site-packages\\paddle\\x.py"\n'
        "| NVIDIA-SMI 576.02   Driver Version: 576.02   CUDA Version: 12.9 |\n"
        "|   0  NVIDIA GeForce GTX 1080      WDDM  |   00000000:01:00.0  On |   N/A |\n"
        "\x1b]0;title\x07CUDA error(209), no kernel image is available for execution on the "
        "device \x9b2J\n"
    )
    for data in as_people_save_it(log.replace("\x9b", "")) + [log.encode()]:
        Path("log").write_bytes(data)
        result = fit("diagnose log")
        assert (
            result.status == 1
            and "cu118/paddlepaddle-gpu/paddlepaddle_gpu-3.3.1-cp311-cp311-win_amd64.whl"
            in result.out
        )
        assert (
            "does not show the Paddle version." in result.out
            and result.out.replace("\n", "").isprintable()
        )


CRASH = "非法指令 (核心已转储)"


@pytest.mark.parametrize(
    "log",
    [
        f"正在加载\n{CRASH}\n".encode() + "系统".encode("gbk"),
        "正在加载\n".encode() + f"{CRASH}\n".encode("gbk"),
        f"{CRASH}\n正在".encode()[:-1],
        f"{CRASH}\n正在".encode("gbk")[:-1],
        f"{CRASH}\n正在".encode("utf-16")[:-1],
        b"\0" * 64 + CRASH.encode(),
        b"\xff\x81\x00\n" + CRASH.encode(),
        b"loading\n" * 1000 + CRASH.encode("gbk"),
    ],
    ids=["mixed", "mixed back", "cut", "cut GBK", "cut UTF-16", "rotated", "noise", "late GBK"],
)
def test_a_damaged_or_mixed_log_is_quoted_as_written(monkeypatch, log):
    monkeypatch.setattr(log_facts, "_CHUNK", 4096)
    assert [finding["evidence"] for finding in paddle_fit.diagnose(log)["findings"]] == [CRASH]


def test_a_match_across_chunks_and_after_many_lines_is_found(monkeypatch):
    monkeypatch.setattr(log_facts, "_CHUNK", 4096)
    for padding in range(4050, 4100, 7):
        assert (
            first_cause("x " * (padding // 2) + "CUDA driver version is insufficient")
            == "driver-too-old"
        )
    assert (
        first_cause("".join(f"step {n} loss: 0.{n}\n" for n in range(3000)) + "Illegal instruction")
        == "illegal-instruction"
    )


@pytest.mark.parametrize(
    "entry", [*TABLE["clue"].values(), *TABLE["signature"]], ids=lambda entry: entry["anchors"][0]
)
def test_no_pattern_repeats_without_bound(entry):
    operators = re.sub(r"\\.|\[(?:\\.|[^\]])+\]", "x", entry.get("pattern", ""))
    assert not re.search(r"[*+]|,\}", operators)


@given(
    st.lists(
        st.sampled_from([word for case in LOGS for word in re.split(r"(?<=[,\n])", case["text"])]),
        max_size=12,
    ),
    st.binary(max_size=8),
)
def test_fuzzed_logs_give_known_causes(pieces, noise):
    causes = {entry["cause"] for entry in TABLE["signature"]} | {"source-build"}
    assert first_cause(noise.join(piece.encode() for piece in pieces)) in {None, *causes}


def first_finding(log):
    return paddle_fit.diagnose(log)["findings"][0]


DEVICE = "GPU Compute Capability: {}, Driver API Version: 12.9, Runtime API Version: {}\n"
CU126 = "https://www.paddlepaddle.org.cn/packages/stable/cu126/"
TRACEBACK = "Traceback (most recent call last):\n"
NO_FLUID = "ModuleNotFoundError: No module named 'paddle.fluid'\n"
NO_KERNEL = (
    DEVICE.format("6.0", "11.8") + "no kernel image is available for execution on the device\n"
)


@pytest.mark.parametrize(
    ("line", "platform"),
    [
        ('File "F:\\work\\a.py"  (at ../paddle/phi/x.cc:1)', "linux"),
        ('File "F:\\work\\a.py"', "windows"),
        ('File "D:/env/Lib/site-packages/paddle/a.py"', "windows"),
        ('C:\\> ssh box\nFile "/env/lib/site-packages/paddle/a.py"', "linux"),
        ('File "/Users/a/env/lib/site-packages/paddle/a.py"', "macos"),
        ("paddlepaddle-2.3.1-cp310-cp310-manylinux1_x86_64.whl is not a supported wheel", None),
        ('requires x; platform_system == "Linux"', None),
    ],
)
def test_the_system_is_read_from_the_strongest_sign(line, platform):
    assert paddle_fit.diagnose(line)["facts"]["platform"] == platform


def test_an_unknown_system_gets_no_wheel():
    fix = first_finding(NO_KERNEL)["fix"]
    assert ".whl" not in fix and "--platform" in fix


def test_a_repair_stays_in_the_line_and_offers_the_newest():
    log = NO_KERNEL + "paddlepaddle-gpu 2.5.2\nPython: 3.10\nOS: ubuntu 22.04"
    finding = first_finding(log)
    assert "paddlepaddle_gpu-2.5.2" in finding["fix"] and "cp310" in finding["fix"]
    assert "paddlepaddle_gpu-3." in finding["alternative"] and "--code" in finding["alternative"]


def test_a_user_on_the_cpu_gets_no_gpu_wheel():
    fix = first_finding("paddlepaddle 3.3.1\nConvertPirAttribute2RuntimeAttribute not support")[
        "fix"
    ]
    assert "paddlepaddle==3.2.2" in fix and "gpu" not in fix


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (DEVICE.format("12.0", "12.6") + "PaddlePaddle works well on 1 GPU.", "arch-not-compiled"),
        (DEVICE.format("8.9", "11.2"), None),
        ("paddlepaddle-gpu   2.6.2\nGPU 0: NVIDIA GeForce RTX 5090", "arch-not-compiled"),
        ("paddlepaddle-gpu   2.6.2\nGPU 0: NVIDIA GeForce RTX 4090", None),
        (
            "paddlepaddle   3.0.0\npaddleslim   2.6.0\npaddlepaddle-gpu   3.0.0",
            "cpu-build-installed",
        ),
        ("pip install paddlepaddle==3.0.0\npaddlepaddle-gpu   3.0.0", None),
        ("I tried both paddlepaddle 3.0.0 and paddlepaddle-gpu 3.0.0, in two venvs", None),
        (
            f"My card is an RTX 5060 Ti.\npip install paddlepaddle-gpu==3.0.0 -i {CU126}",
            "arch-not-compiled",
        ),
        (f"My card is an RTX 4060 Ti.\npip install paddlepaddle-gpu==3.0.0 -i {CU126}", None),
        (f"An RTX 4060, soon an RTX 5060.\npip install paddlepaddle-gpu==3.0.0 -i {CU126}", None),
        (
            "RuntimeError: CUDA error: no kernel image is available for execution on the device",
            None,
        ),
        (f'{TRACEBACK}  File "cli.py", line 3, in f\nValueError: Unknown argument: use_gpu', None),
        ("paddleocr   3.1.0\npaddlepaddle   2.6.2", "python-dependency"),
        ("paddleocr   3.4.0\npaddlepaddle   3.3.1", "known-defect"),
        ("paddleocr   3.4.0\npaddlepaddle   3.3.1\nFileNotFoundError: a.png", None),
        ("paddleocr   3.4.0\npaddlepaddle   3.2.2\nnumpy   2.2.6", None),
    ],
)
def test_facts_alone_are_judged(log, cause):
    assert first_cause(log) == cause


@pytest.mark.parametrize(
    ("error", "needs"),
    [
        ("No module named 'paddle.fluid'", "paddlepaddle<2.6"),
        ("No module named 'paddle.base'", "paddlepaddle>=2.6"),
        ("module 'paddle' has no attribute 'to_tensor'", "paddlepaddle>=2"),
        ("module 'paddle.fluid.layers' has no attribute 'fc'", "paddlepaddle<2.5"),
        ("cannot import name 'draw_ocr' from 'paddleocr'", "<3"),
        ("'PaddleOCR' object has no attribute 'predict'", "paddleocr>=3"),
    ],
)
def test_a_missing_name_points_the_right_way(error, needs):
    assert f"{needs} has" in first_finding(error)["message"]


def test_old_code_on_a_mac_gets_the_macs_page_and_a_python_that_has_it():
    fix = first_finding(f'File "/Users/a/env/lib/python3.12/x.py"\n{NO_FLUID}')["fix"]
    assert "whl/mac/" in fix and "Python 3.11 first" in fix and "linux" not in fix


def test_old_code_on_a_new_gpu_is_not_sent_to_a_release_that_lacks_its_names():
    log = f"{DEVICE.format('12.0', '12.9')}paddlepaddle-gpu 3.2.0\nPython: 3.10\nubuntu\n{NO_FLUID}"
    fix = first_finding(log)["fix"]
    assert "rewrite the code" in fix and "paddlepaddle==2.5.2" in fix and "gpu 3." not in fix


@pytest.mark.parametrize(
    ("folder", "is_offered"), [("env/site-packages/paddleocr", True), ("app", False)]
)
def test_an_old_companion_may_be_upgraded_instead(folder, is_offered):
    log = f'  File "/{folder}/a.py", line 2, in <module>\n    import paddle.fluid\n{NO_FLUID}'
    assert ("--upgrade paddleocr" in str(first_finding(log).get("alternative"))) == is_offered


def test_an_index_that_was_not_reached_is_no_missing_wheel():
    log = (
        "WARNING: Retrying (Retry(total=0)) after connection broken by 'ProxyError()': /simple/\n"
        "ERROR: Could not find a version that satisfies the requirement paddlepaddle-gpu "
    )
    assert "could not reach" in first_finding(log + "(from versions: none)")["message"]
    other = first_finding(log + "(from versions: 2.6.2)")
    assert "no such wheel" in other["message"] and "Jetson" not in other["fix"]


@pytest.mark.parametrize(
    "log",
    [
        "I have no GPU. No module named 'paddle'",
        "`paddlepaddle-gpu==2.6.2` doesn't have a source distribution or wheel. You're on macOS (",
    ],
)
def test_a_machine_with_no_nvidia_gpu_is_not_asked_for_one(log):
    fix = first_finding(log)["fix"]
    assert "--gpu" not in fix and "pip install" in fix


def test_a_file_named_paddle_is_the_cause():
    log = (
        'File "/home/a/paddle.py", line 2, in <module>\n    paddle.ones(1)\n'
        "AttributeError: partially initialized module 'paddle' has no attribute 'ones'"
    )
    assert "/home/a/paddle.py" in first_finding(log)["message"]

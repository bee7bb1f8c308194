"""Failures that no signature lists: what they mean follows from their structure."""

import re
import textwrap
from pathlib import Path

import pytest

import paddle_fit
from paddle_fit.messages.sentences.logs import SENTENCES
from tests.support.data import cases
from tests.support.sentences import sentence
from tests.support.wheels import wheel

LINUX = "/env/lib/python3.10/site-packages/"
WINDOWS = "C:\\env\\Lib\\site-packages\\"
MACOS = "/Users/a/env/lib/python3.10/site-packages/"


def raised(error, *files, function="<module>"):
    frames = "".join(f'  File "{file}", line 1, in {function}\n    source\n' for file in files)
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def lacking(library, site=LINUX):
    error = f"ImportError: {library}: cannot open shared object file: No such file or directory"
    return raised(error, "train.py", f"{site}paddle/__init__.py")


def unbuilt(name):
    return f"Downloading {name}-1.0.tar.gz\nERROR: Failed building wheel for {name}\n"


OTHER_ABI = f"ImportError: {LINUX}newkit/ops.so: undefined symbol: _ZN3phi11DenseTensorC1Ev"
NO_FILE = "RuntimeError: (NotFound) Cannot open file C:\\{}\\inference.pdmodel, please confirm"
BUNDLE = "PyInstaller/loader/pyimod02_importers.py"
NO_ADDRESS = "socket.gaierror: [Errno -3] Temporary failure in name resolution"
FAILURES = [
    (
        raised("PermissionError: [Errno 13] Permission denied: '/.paddleocr'", "a.py"),
        "model-download",
        "HOME",
    ),
    (raised("PermissionError: [Errno 13] Permission denied: 'paddle.log'", "a.py"), None, ""),
    (
        "Downloading paddlepaddle\npip._vendor.urllib3.exceptions.ReadTimeoutError: timed out",
        "install-failed",
        "--timeout",
    ),
    (
        f"ImportError: dlopen({LINUX}cv2/cv2.so, 2): Symbol not found: _kCVImageBuffer",
        "system-library",
        "update macOS",
    ),
    ("RuntimeError: could not execute a primitive", "known-defect", "enable_mkldnn"),
    ("Memory map failed when create shared memory.", "shared-memory", "--shm-size"),
    ("To use Paddle-TensorRT, please compile with TENSORRT first.", "cuda-library-missing", "off"),
    ("bash: paddleocr: command not found", "not-installed", "Activate"),
    ("ValueError: device must be paddle.CPUPlace() or paddle.XPUPlace()", None, ""),
    ("Warning: " + sentence("finding.too-little-for-workers"), None, ""),
    ("W tensorflow: dlerror: libnvinfer.so.7: cannot open shared object file\ndone", None, ""),
    (raised("OSError: ./libmine.so: cannot open shared object file", "a.py"), None, ""),
    (
        raised("ValueError: Paddle is not compiled with CUDA", MACOS + "a.py"),
        "cpu-build-installed",
        "CPU",
    ),
    (
        raised(
            "ImportError: cannot import name 'Random' from 'random' (/a/random.py)",
            LINUX + "x/a.py",
        ),
        "not-installed",
        "Rename",
    ),
    (
        raised(
            "AttributeError: (most likely due to a circular import)", LINUX + "x/a.py", "/a/dl.py"
        ),
        "not-installed",
        "Rename",
    ),
    (
        "kit-1.0.tar.gz\n"
        + raised("ModuleNotFoundError: No module named 'distutils'", "/tmp/pip-build-env-a/b.py"),
        "source-build",
        "release of kit",
    ),
    (
        'The paging file is too small. Error loading "cudnn64_9.dll" or one of its dependencies',
        "system-library",
        "paging file",
    ),
    ("JetPack 5.1.2: Paddle is not compiled with CUDA", "cpu-build-installed", "jetpack5.1.2"),
    ("No such file or directory: '/tmp/onefile_1/paddleocr/a.py'", "frozen-app", "include-package"),
    ("https://a.bcebos.com/model\nFail to download the model!", "model-download", "proxy"),
    ("https://a.bcebos.com/model\nThe download failed. Trying again\n100%\nLoaded", None, ""),
    ("ExternalError: Hip error(1), invalid argument", "other-accelerator", "DTK"),
    (
        f"File {LINUX}paddle/a.py:26\nImportError: cannot import name 'a' from 'paddle.nn' (a.py)",
        "python-dependency",
        "Reinstall",
    ),
    ("bash: github: command not found", None, ""),
    (raised(OTHER_ABI, f"{LINUX}newkit/a.py"), "python-dependency", "newkit"),
    (unbuilt("anything"), "source-build", "release of anything"),
    (lacking("libatb.so"), "other-accelerator", "set_env.sh"),
    (lacking("libgalaxyhip.so.5"), "other-accelerator", "DTK"),
    (lacking("libnvinfer.so.8"), "cuda-library-missing", "TensorRT"),
    (lacking("libGL.so.1"), "system-library", "libgl1"),
    (lacking("libunheard.so.3"), "system-library", "apt-file search libunheard.so.3"),
    (raised("ModuleNotFoundError: No module named 'tools'", BUNDLE), "frozen-app", "--collect-all"),
    (raised(NO_FILE.format("用户"), "a.py", function="load"), "non-ascii-path", "ASCII"),
    (raised(NO_FILE.format("user"), "a.py", function="load"), None, ""),
    (
        raised(NO_ADDRESS, f"{LINUX}paddleocr/a.py", function="download"),
        "model-download",
        "~/.paddleocr",
    ),
    (raised(NO_ADDRESS, "crawler.py", function="fetch"), None, ""),
    (
        raised("ImportError: cannot import name 'a' from 'paddlex'", "/home/a/paddlex.py"),
        "not-installed",
        "Rename",
    ),
    (
        raised(
            "ImportError: cannot import name 'download' from 'aistudio_sdk.hub'", f"{LINUX}x/a.py"
        ),
        "python-dependency",
        "aistudio-sdk<0.3",
    ),
    (
        raised("ModuleNotFoundError: No module named 'yaml'", f"{LINUX}paddleseg/a.py"),
        "python-dependency",
        "pip install pyyaml",
    ),
    (raised("KeyError: 'label'", f"{LINUX}paddle/io/a.py", function="read"), None, ""),
    (
        "You are using XPU version Paddle, but your XPU device is not set properly.",
        "other-accelerator",
        "xpu-smi",
    ),
    (
        "Unexpected BUS error. This might be caused by insufficient shared memory",
        "shared-memory",
        "--shm-size",
    ),
    (
        "libgomp.so.1: cannot allocate memory in static TLS block (aarch64)",
        "system-library",
        "LD_PRELOAD",
    ),
    ('docker: could not select device driver "" with capabilities', "no-gpu-visible", "nvidia-ctk"),
    (
        "your CUDA device is not set properly\n" + raised(OTHER_ABI, f"{LINUX}newkit/a.py"),
        "python-dependency",
        "newkit",
    ),
]


def diagnosed(log, **options):
    findings = paddle_fit.diagnose(log, paddle_fit.Options(offline=True, **options))["findings"]
    return findings[0] if findings else {"cause": None, "fix": ""}


@pytest.mark.parametrize(("log", "cause", "fix"), FAILURES, ids=range(len(FAILURES)))
def test_a_failure_gets_its_cause_and_a_fix(log, cause, fix):
    finding = diagnosed(log)
    assert finding["cause"] == cause and fix in finding["fix"]


def test_lines_that_a_terminal_has_cut_are_joined():
    log = lacking("libcudnn_ops_infer.so.8", f"/{'long/' * 12}site-packages/")
    cut = "\n".join(part for line in log.splitlines() for part in re.findall(".{1,80}", line))
    broken = "\n".join(textwrap.fill(line, 72, break_long_words=False) for line in log.splitlines())
    assert diagnosed(cut)["cause"] == diagnosed(broken)["cause"] == "cudnn-missing"


def test_the_structure_is_in_the_json():
    log = lacking("libatb.so") + raised("NameError: name 'core' is not defined", "a.py")
    facts = paddle_fit.diagnose(log)["facts"]
    assert (facts["phase"], facts["accelerator"]) == ("import", "npu")
    root, consequence = facts["errors"]
    assert (root["package"], root["library"]) == ("paddle", "libatb.so")
    assert consequence["error"].startswith("NameError")


ONLY_FOR = {
    "linux": r"apt-get|apt-file|yum |LD_LIBRARY_PATH|LD_PRELOAD|systemctl",
    "windows": r"Visual C\+\+|Media Feature",
    "macos": r"brew |xcode|Rosetta",
}


@pytest.mark.parametrize("id", [id for id in SENTENCES if ".fix" in id])
def test_no_fix_speaks_of_a_system_that_it_does_not_declare(id):
    declared = id.partition(".fix-on-")[2].replace("apple", "macos").removesuffix("-arm")
    spoken_of = {name for name, words in ONLY_FOR.items() if re.search(words, SENTENCES[id])}
    assert spoken_of <= {declared}


@pytest.mark.parametrize(
    ("system", "platform"), [("linux", "linux"), ("windows", "windows"), ("macos", "macos")]
)
def test_no_log_gets_advice_for_another_system(system, platform):
    logs = [log for log, *_ in FAILURES] + [case["text"] for case in cases("logs.toml", "log")]
    foreign = "|".join(words for name, words in ONLY_FOR.items() if name != system)
    fixes = [diagnosed(log, platform=platform)["fix"] for log in logs]
    assert [fix for fix in fixes if re.search(foreign, fix)] == []
    assert any(re.search(ONLY_FOR[system], fix) for fix in fixes)


@pytest.mark.parametrize(
    ("place", "named"),
    [
        (MACOS, {"Rosetta"}),
        (WINDOWS, {"AVX"}),
        (f"aarch64 {LINUX}", {"OPENBLAS"}),
        (f"x86_64 {LINUX}", {"AVX"}),
        ("", {"AVX", "Rosetta", "OPENBLAS"}),
    ],
)
def test_advice_for_a_cpu_is_given_unless_the_log_rules_it_out(place, named):
    fix = diagnosed(f"{place}\nIllegal instruction")["fix"]
    assert set(re.findall("AVX|Rosetta|OPENBLAS", fix)) == named


def test_a_log_that_does_not_show_the_system_is_told_what_to_send():
    fix = diagnosed(unbuilt("anything"))["fix"]
    assert "paddle-fit detect" in fix and not re.search("|".join(ONLY_FOR.values()), fix)


def test_another_vendors_machine_is_not_sent_to_nvidia():
    log = "paddlepaddle-dcu 3.2.1\nthere is no GPU detected"
    assert "rocm-smi" in diagnosed(log)["fix"] and "nvidia" not in diagnosed(log)["fix"]


def test_a_failed_build_is_told_which_release_and_which_python_have_a_wheel(fit, site):
    site.publish(wheel("kit", "1.0", tag="cp39-cp39-manylinux1_x86_64"))
    site.publish(wheel("kit", "1.1", tag="cp310-cp310-win_amd64"))
    site.publish(wheel("kit", "1.2", tag="cp310-cp310-manylinux1_x86_64"))
    Path("log").write_text(LINUX + "\n" + unbuilt("kit"))
    fix = fit(f"diagnose log --json --index-url {site.url}/simple").json["findings"][0]["fix"]
    release, python, *_ = fix.splitlines()
    assert "kit==1.2" in release and "3.9" in python and "3.10" not in python

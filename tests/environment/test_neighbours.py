"""What others have put in an environment: OpenCV's builds, conda's packages, another Paddle."""

import errno
import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from paddle_fit._util import facts
from tests.support.environments import tree, write_files
from tests.support.hooks import skip_the_check
from tests.support.systems import SITE, TAG
from tests.support.wheels import paddle_wheel, wheel

CONTRIB, PLAIN, HEADLESS = "opencv-contrib-python", "opencv-python", "opencv-python-headless"


def unpack(machine, made):
    zipfile.ZipFile(io.BytesIO(made[1])).extractall(machine.packages)


def opencv(name, version):
    files = {"cv2/__init__.py": f"BUILD = '{name} {version}'", f"cv2/core_{version}.so": name}
    if name == CONTRIB:
        files["cv2/ximgproc/__init__.pyi"] = ""
    return wheel(name, version, files=files)


def cv2_in(machine):
    """Returns which build it is, having made sure that it is that build alone."""
    name, version = machine.says("import cv2; print(cv2.BUILD)").split()
    own = zipfile.ZipFile(io.BytesIO(opencv(name, version)[1])).namelist()
    present = {f"cv2/{path}" for path in tree(machine.packages / "cv2") if ".pyc" not in path}
    assert present == {path for path in own if path.startswith("cv2/")}
    return name, version


@pytest.fixture
def quick(machine, monkeypatch):
    """Its installs end without the check, and its system has what OpenCV links."""
    skip_the_check(monkeypatch)
    monkeypatch.setitem(facts.load("libraries.json"), "libraries", {})
    for name in (CONTRIB, PLAIN, HEADLESS):
        for version in "12":
            machine.site.publish(opencv(name, version))
    machine.site.publish(opencv(PLAIN, "3"))
    machine.site.publish(wheel("ocr", "1", [f"{CONTRIB}==1"]))
    return machine


@pytest.mark.parametrize("installer", ["auto", "pip"])
def test_contrib_has_cv2_whatever_comes_with_it(quick, installer):
    assert quick.run(f"install {PLAIN} {HEADLESS} ocr --installer {installer}").status == 0
    assert cv2_in(quick) == (CONTRIB, "1")


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        (f"{CONTRIB}==1", HEADLESS, (CONTRIB, "1")),
        (f"{CONTRIB}==1 {HEADLESS}==1", f"-U {HEADLESS}", (CONTRIB, "2")),
        (f"{CONTRIB}==2", f"{PLAIN}==1", (CONTRIB, "1")),
        (f"ocr {PLAIN}==1", f"ocr {PLAIN}==2", (CONTRIB, "1")),
        ("ocr", f"{PLAIN}==2", (PLAIN, "2")),
        (f"{CONTRIB}==1 {PLAIN}==1", f"{PLAIN}==3", (PLAIN, "3")),
    ],
)
def test_a_later_plain_opencv_takes_cv2_only_if_contrib_cannot_serve(quick, first, then, expected):
    assert quick.run(f"install {first}").status == 0
    result = quick.run(f"install {then}")
    assert result.status == 0 and cv2_in(quick) == expected
    assert any(CONTRIB in warning for warning in result.json["warnings"]) == (expected[0] == PLAIN)


def test_a_contrib_build_that_was_overwritten_comes_back_and_an_edit_stays(quick):
    assert quick.run(f"install {CONTRIB}==1").status == 0
    unpack(quick, opencv(HEADLESS, "2"))
    assert quick.run(f"install {CONTRIB}").status == 0 and cv2_in(quick) == (CONTRIB, "1")
    write_files(quick.packages, {"cv2/__init__.py": "# mine"})
    assert quick.run(f"install {CONTRIB}").json["changes"] == []


def test_headless_takes_cv2_from_a_contrib_build_that_cannot_load(quick, monkeypatch):
    if os.name == "nt":
        pytest.skip("only Linux wheels link a system library")
    assert quick.run(f"install {CONTRIB}==1").status == 0
    absent = {"conda": "absent", "loaded_by": [{"package": CONTRIB}]}
    facts.load("libraries.json")["libraries"]["libabsent.so.1"] = absent
    assert quick.run(f"install {HEADLESS}==1").status == 0 and cv2_in(quick) == (HEADLESS, "1")


def test_a_shared_file_stays_for_the_package_that_still_needs_it(quick):
    for name, version, shared in (("a", "1", "util"), ("b", "1", "util"), ("a", "2", "other")):
        quick.site.publish(wheel(name, version, files={f"common/{shared}.py": ""}))
    assert quick.run("install a==1 b").status == quick.run("install a==2").status == 0
    assert tree(quick.packages / "common").keys() == {"util.py", "other.py"}


@pytest.mark.parametrize(("present", "expected"), [("1", "2"), ("2", "2"), ("3", "3")])
def test_an_upgrade_changes_a_package_only_for_a_newer_one(quick, present, expected):
    quick.site.publish(wheel("lib", "2"))
    unpack(quick, wheel("lib", present))
    changes = quick.run("install --upgrade lib").json["changes"]
    assert quick.says("import lib; print(lib.VERSION)") == expected
    assert (f"- lib {present}" in changes) == (present != expected)


def test_condas_packages_are_replaced_by_condas_list(quick):
    info = f"{SITE}/lib-2-py3.10.egg-info"
    condas = {
        f"{info}/PKG-INFO": "Metadata-Version: 2.1\nName: lib\nVersion: 2\n",
        f"{SITE}/lib/old.py": "",
        f"{SITE}/lib-hook.pth": "",
        "share/libnative.txt": "",
    }
    record = {"conda-meta/lib-2-0.json": json.dumps({"files": list(condas)})}
    write_files(quick.folder, {**condas, **record, f"{SITE}/lib/mine.txt": ""})
    quick.site.publish(wheel("lib", "1", files={"lib/new.py": ""}))
    assert quick.run("install lib==1").status == 0
    assert tree(quick.packages / "lib").keys() == {"new.py", "mine.txt"}
    assert [name for name in condas if (quick.folder / name).exists()] == ["share/libnative.txt"]


def test_a_conda_package_is_not_taken_for_the_users_own_project(quick):
    marks = {"app-1.dist-info/INSTALLER": "conda", "app-1.dist-info/direct_url.json": "{}"}
    unpack(quick, wheel("app", "1", ["lib<2"], marks))
    for made in (wheel("app", "2", ["lib"]), wheel("lib", "2")):
        quick.site.publish(made)
    assert "+ app 2" in quick.run("install lib==2").json["changes"]


@pytest.mark.parametrize("installer", ["auto", "pip"])
def test_another_users_bytecode_does_not_stop_an_upgrade(quick, monkeypatch, installer):
    quick.site.publish(wheel("lib", "1", files={"top.py": "", "lib/a.py": "", "lib/gone/b.py": ""}))
    quick.site.publish(wheel("lib", "2", files={"top.py": "V = 2", "lib/a.py": ""}))
    assert quick.run("install lib==1").status == 0
    quick.says("import sys; sys.dont_write_bytecode = False; import top, lib.a, lib.gone.b")
    foreign = {folder.stat().st_ino for folder in quick.packages.rglob("__pycache__")}

    def refusing(call):
        def guarded(*paths, **more):
            folders = [Path(path).parent for path in paths if Path(path).is_absolute()]
            if any(folder.exists() and folder.stat().st_ino in foreign for folder in folders):
                raise PermissionError(errno.EACCES, "Permission denied")
            return call(*paths, **more)

        return guarded

    assert foreign
    for name in ("rename", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    assert quick.run(f"install lib==2 --installer {installer}").status == 0
    assert quick.says("import top; print(top.V)") == "2"
    assert not (quick.packages / "lib/gone").exists()


@pytest.mark.parametrize(
    "files",
    [{"bad-1.dist-info/entry_points.txt": "[console_scripts]\nx = bad"}, {"bad-1.data/x": ""}],
)
def test_a_wheel_that_pip_refuses_is_refused(quick, files):
    quick.site.publish(wheel("bad", "1", files=files))
    before = quick.contents()
    assert quick.run("install bad").status == 2 and quick.contents() == before


@pytest.mark.parametrize("name", ["paddlepaddle-dcu", "vendor-framework"])
def test_another_vendors_paddle_is_named_and_never_changed(machine, name):
    unpack(machine, wheel(name, "3.2.1", files={"paddle/__init__.py": "DCU = True"}))
    before = machine.contents()
    for command in ("install", "install --dry-run", "link"):
        result = machine.run(command)
        assert result.status == 2 and name in result.err
    assert machine.run("doctor").causes == machine.run("doctor --fix").causes == ["other-paddle"]
    assert machine.contents() == before


@pytest.mark.parametrize("folder", ["paddle_custom_device", "paddle/plugins"])
def test_a_paddle_with_a_plugin_is_kept_or_the_install_is_refused(quick, folder):
    unpack(quick, paddle_wheel("3.2.2", tag=TAG, cpu=True))
    unpack(quick, wheel("paddle-custom-npu", "3.2.2", files={f"{folder}/libnpu.so": ""}))
    before = tree(quick.packages / "paddle")
    assert quick.run("install").status == quick.run("doctor --fix").status == 2
    assert quick.run("install ocr --allow-cpu", gpu="").status == 0
    assert before.items() <= tree(quick.packages / "paddle").items()


@pytest.mark.parametrize(("label", "status"), [("rocm5.7", 2), ("99af93f9466", 0)])
def test_a_vendors_build_under_paddles_own_name_is_not_replaced(quick, label, status):
    unpack(quick, paddle_wheel(f"2.6.1+{label}", tag=TAG, cpu=True))
    assert quick.run("install").status == status
    assert bool(list(quick.packages.glob("paddlepaddle-*"))) == bool(status)


@pytest.mark.parametrize("kind", ["xpu", "untagged", "copied"])
def test_a_build_of_the_users_own_is_not_replaced(quick, kind):
    files = {"paddle/version/__init__.py": "xpu_version = '20230602'"} if kind == "xpu" else {}
    version = "0.0.0" if kind == "untagged" else "2.6.1"
    unpack(quick, paddle_wheel(version, tag=TAG, cpu=True, files=files))
    if kind == "copied":
        shutil.rmtree(next(quick.packages.glob("paddlepaddle-*")))
    before = quick.contents()
    assert quick.run("install").status == 2 and quick.contents() == before


def test_the_cpu_onnxruntime_does_not_overwrite_the_gpu_one(quick):
    def runtime(name):
        return wheel(name, "1.20.1", files={"onnxruntime/__init__.py": f"BUILD = '{name}'"})

    unpack(quick, runtime("onnxruntime-gpu"))
    quick.site.publish(runtime("onnxruntime"))
    for library in ("cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand", "cudnn"):
        quick.site.publish(wheel(f"nvidia-{library}-cu12", "9.5" if library == "cudnn" else "12.6"))
    result = quick.run("install onnxruntime")
    assert result.status == 0, result.err
    assert quick.says("import onnxruntime; print(onnxruntime.BUILD)").strip() == "onnxruntime-gpu"


def test_an_egg_that_hides_the_new_version_is_named(quick):
    egg = {
        "app-1.egg/EGG-INFO/PKG-INFO": "Metadata-Version: 1.1\nName: app\nVersion: 1\n",
        "easy-install.pth": "./app-1.egg\n"
        "import sys; sys.path.sort(key=lambda p: '.egg' not in p)\n",
    }
    write_files(quick.packages, egg)
    quick.site.publish(wheel("app", "2"))
    assert any("app-1.egg" in warning for warning in quick.run("install app==2").json["warnings"])


def test_a_second_paddle_is_not_installed_over_the_first(quick):
    quick.site.publish(wheel("paddlepaddle-xpu", "3", files={"paddle/__init__.py": ""}))
    before = quick.contents()
    assert quick.run("install paddlepaddle-xpu").status == 2 and quick.contents() == before


def test_a_bound_that_comes_through_an_extra_is_kept(quick):
    quick.site.publish(wheel("lib", "1"))
    quick.site.publish(wheel("lib", "2"))
    quick.site.publish(wheel("middle", "1", ['lib<2; extra == "x"']))
    quick.site.publish(wheel("top", "1", ["middle[x]"]))
    assert quick.run("install top").status == quick.run("install --upgrade lib").status == 0
    assert [path.name for path in quick.packages.glob("lib-*")] == ["lib-1.dist-info"]

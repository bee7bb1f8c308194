"""The resolver against a filter that shares no code with it, over the snapshot's raw JSON."""

import json
import re
from datetime import date
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import paddle_fit

DATA = Path(paddle_fit.__file__).parent / "data"
ROWS = json.loads((DATA / "matrix.json").read_text())["builds"]
TORCHES = json.loads((DATA / "stack.json").read_text())["torch"]
FLOORS = {
    "linux": {
        "10.0": "410.48",
        "10.1": "418.39",
        "10.2": "440.33",
        "11.0": "450.36.06",
        "11": "450.80.02",
        "12": "525.60.13",
        "13": "580.65.06",
    },
    "windows": {
        "10.0": "411.31",
        "10.1": "418.96",
        "10.2": "441.22",
        "11.0": "451.22",
        "11": "452.39",
        "12": "528.33",
        "13": "580",
    },
}
GLIBCXX = {"2.17": 19, "2.27": 25, "2.31": 28, "2.35": 30}


def numbers(text):
    return tuple(map(int, text.split(".")))


def release_of(row):
    release = row["version"].partition(".post")[0]
    return numbers(release) if release.replace(".", "").isdigit() else None


def loads(row, glibc):
    release, libc = release_of(row), numbers(glibc)
    if release >= (3,):
        return libc >= ((2, 28) if row["cuda"] == "12.6" else (2, 27))
    if release < (2,):
        return True
    return (
        GLIBCXX[glibc] >= (30 if row["cuda"] == "12.0" else 22)
        and not (release < (2, 4) and libc >= (2, 34))
        and not ((2, 5) <= release < (2, 5, 2) and libc >= (2, 34))
    )


def fits(row, arch, driver, python, system, glibc):
    if row["project"] != "paddlepaddle-gpu" or row["platform"] != system or not release_of(row):
        return False
    floor = FLOORS[system].get(row["cuda"]) or FLOORS[system].get(row["cuda"].split(".")[0])
    return bool(
        any(file[0].startswith(f"cp{python.replace('.', '')}-") for file in row["files"])
        and any(each // 10 == arch // 10 and each % 10 <= arch % 10 for each in row["archs"])
        and floor  # No package supplies CUDA 9.
        and numbers(driver) >= numbers(floor)
        and (system == "windows" or loads(row, glibc))
    )


@settings(max_examples=100)
@given(
    arch=st.sampled_from([30, 35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120, 121]),
    driver=st.sampled_from(
        [
            "390.48.0",
            "411.31.0",
            "418.87.0",
            "440.33.01",
            "450.51.06",
            "452.39.0",
            "470.57.02",
            "525.60.13",
            "528.33.0",
            "560.35.03",
            "580.65.06",
        ]
    ),
    python=st.sampled_from(
        ["2.7", "3.6", "3.7", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]
    ),
    system=st.sampled_from(["linux", "windows"]),
    glibc=st.sampled_from(sorted(GLIBCXX)),
    sources=st.sampled_from([("pypi",), ("pypi", "paddle")]),
)
def test_the_pick_fits_and_nothing_newer_does(arch, driver, python, system, glibc, sources):
    fitting = [
        r for r in ROWS if r["source"] in sources and fits(r, arch, driver, python, system, glibc)
    ]
    options = paddle_fit.Options(
        gpu=[str(arch)],
        driver=driver,
        python_version=python,
        platform=system,
        glibc=glibc,
        source=sources,
        offline=True,
    )
    try:
        url = paddle_fit.resolve(options=options)["build"]["url"]
    except paddle_fit.NothingFits:
        assert not fitting
        return
    (picked,) = [row for row in fitting if any(file[1] == url for file in row["files"])]
    assert release_of(picked) == max(map(release_of, fitting))
    assert f"-cp{python.replace('.', '')}-" in url


def pins_of(requires):
    """Of NVIDIA's libraries on Linux, by library: its CUDA suffix and version."""
    found = (re.match(r"nvidia-([a-z-]+?)(-cu\d+)? ?==([\d.]+)", each) for each in requires)
    return {each[1]: (each[2], numbers(each[3])) for each in found if each}


def torch_runs(row, arch, driver, python):
    floor = FLOORS["linux"].get(row["cuda"]) or FLOORS["linux"].get(row["cuda"].split(".")[0])
    return bool(
        any(
            tag.startswith(f"cp{python.replace('.', '')}-cp{python.replace('.', '')}-")
            for tag, _ in row["files"]
        )
        and any(each // 10 == arch // 10 and each <= arch for each in row["archs"])
        and floor
        and numbers(driver) >= numbers(floor)
    )


def go_together(paddle, torch, strict):
    ours, theirs = pins_of(paddle["requires"]), pins_of(torch["pins"])
    for library in ours.keys() & theirs.keys():
        (suffix, version), (other_suffix, other) = ours[library], theirs[library]
        older, newer = sorted((version, other))
        if suffix != other_suffix:
            is_one_file = (
                library in ("nccl", "curand", "cusolver", "cuda-cupti") and suffix and other_suffix
            )
            if is_one_file or (library == "cudnn" and version[0] == other[0]):
                return False
        elif older != newer and (
            strict
            or older[0] != newer[0]
            or (library, suffix) == ("cuda-cupti", "-cu11")  # Its soname has the minor version.
            or (library == "nvtx" and version < (12, 9) <= other)  # libnvToolsExt is gone.
            or (
                library == "nvtx"
                and other < (12, 9) <= version
                and "libnvToolsExt.so.1" in torch["links"]
            )
            or (library == "cusparselt" and other < (0, 7) <= version)  # It left torch's RPATH.
        ):
            return False
    return True


@settings(max_examples=80)
@given(
    arch=st.sampled_from([37, 52, 61, 70, 75, 80, 86, 89, 90, 100, 120]),
    driver=st.sampled_from(["440.33.01", "470.57.02", "535.54.03", "570.86.10", "580.65.06"]),
    python=st.sampled_from(["3.8", "3.9", "3.10", "3.11", "3.12", "3.13"]),
    sources=st.sampled_from([("pypi",), ("paddle",), ("pypi", "paddle")]),
    bound=st.sampled_from([(9,), (2, 11), (2, 8), (2, 4)]),
    strict=st.booleans(),
)
def test_the_pair_fits_and_no_newer_paddle_or_torch_does(
    arch, driver, python, sources, bound, strict
):
    torches = [
        row
        for row in TORCHES
        if row["platform"] == "linux"
        and numbers(row["version"]) < bound
        and torch_runs(row, arch, driver, python)
    ]
    days = {row["version"]: date.fromisoformat(row["uploaded"]) for row in torches}
    pairs = [
        (paddle, torch)
        for paddle in ROWS
        if paddle["source"] in sources and fits(paddle, arch, driver, python, "linux", "2.35")
        for torch in torches
        if (days[torches[-1]["version"]] - days[torch["version"]]).days <= 730
        and go_together(paddle, torch, strict)
    ]
    options = paddle_fit.Options(
        [str(arch)], driver, python_version=python, source=sources, offline=True, strict_pins=strict
    )
    try:
        answer = paddle_fit.resolve([f"torch<{'.'.join(map(str, bound))}"], options)
    except paddle_fit.NothingFits:
        assert not pairs
        return
    (chosen,) = answer["gpu_packages"]
    beside = [
        (paddle, torch["version"])
        for paddle, torch in pairs
        if any(file[1] == answer["build"]["url"] for file in paddle["files"])
    ]
    assert beside[-1][1] == chosen["version"]
    assert release_of(beside[-1][0]) == max(release_of(paddle) for paddle, _ in pairs)

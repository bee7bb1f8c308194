import pytest
from packaging.version import Version

from paddle_fit.matrix.naming import build_of_link, group_files
from tests.support.data import DATA
from tests.support.links import link_to
from tests.support.shipped import (
    bundled_builds,
)

OLD, NEW = "https://paddle-wheel.bj.bcebos.com/x/", "https://paddle-whl.bj.bcebos.com/stable/"


def link(folder, version, tag="cp38-cp38-linux_x86_64"):
    return link_to(f"{folder}/paddlepaddle_gpu-{version}-{tag}.whl")


@pytest.mark.parametrize(
    ("folder", "version", "expected"),
    [
        (OLD, "1.8.5.post107", "1.8.5 10.0 7"),
        (OLD, "1.5.0.post85", "1.5.0 8.0 5"),
        (OLD, "2.0.2.post90", "2.0.2 9.0 None"),
        (OLD, "2.5.0", "2.5.0 11.2 8.2.1"),
        (
            OLD + "linux-pascal/linux-gpu-cuda11.2-cudnn8-mkl-avx",
            "2.6.1.post112",
            "2.6.1 11.2 8 pascal",
        ),
        (OLD + "linux/linux-gpu-cuda10.2-cudnn7-mkl-noavx", "2.4.2", "2.4.2 10.2 7 noavx"),
        (NEW + "cudnnin/paddlepaddle-gpu", "2.6.2.post120", "2.6.2 12.0 None cudnnin"),
        (NEW + "cu126/paddlepaddle-gpu", "3.2.0.dev20250904", "3.2.0.dev20250904 12.6 None"),
        (NEW + "cu1310/paddlepaddle-gpu", "3.4.0.post20260612%2B99af93f", "3.4.0 13.10 None"),
    ],
)
def test_names_are_decoded(folder, version, expected):
    build = build_of_link(link(folder, version), "paddle")
    assert " ".join(map(str, (build.release, build.cuda, build.cudnn, *build.flavour))) == expected


def test_what_makes_a_build_its_own():
    links = [
        link(f"{NEW}{channel}/paddlepaddle-gpu", "3.3.1")
        for channel in ("cu118", "cu126", "cu126", "dcu")
    ]
    links.append(link_to(links[0].url.replace(".bj.", ".cdn.").replace("cp38", "cp39")))
    links.append(link_to(links[0].url.replace("_gpu-", "-")))
    builds = group_files(build_of_link(link, "paddle") for link in links)
    assert [(build.variant, len(build.files)) for build in builds] == [
        ("CUDA 11.8", 2),
        ("CUDA 12.6", 1),
        ("CPU", 1),
    ]


@pytest.mark.parametrize(
    ("one", "other", "are_one_build"),
    [
        ("a1", "b2", False),
        ("118", "126", False),
        ("cafe", "beef", False),
        ("a" * 40, "b" * 40, False),
        (f"12/34/{'a' * 60}", f"56/78/{'b' * 60}", True),
        (f"+f/123/{'a' * 13}", f"+f/456/{'b' * 13}", True),
    ],
)
def test_only_folders_named_after_each_file_are_one_place(one, other, are_one_build):
    links = [link(f"https://h.test/{folder}", "3.5.0") for folder in (one, other)]
    builds = group_files(build_of_link(link, "https://h.test/") for link in links)
    assert (len(builds) == 1) == are_one_build


def test_the_bundled_snapshot_agrees_with_an_independent_scanner():
    builds = bundled_builds(source="pypi", project="paddlepaddle-gpu")
    finals = [row for row in builds if not Version(row["version"]).is_prerelease]
    assert {row["evidence"] for row in finals} == {"measured"}
    on_pypi = {(row["version"], row["platform"]): row for row in builds}
    for line in (DATA / "independent-counts.tsv").read_text().splitlines()[1:]:
        version, platform, cuda, archs, ptx = line.split("\t")
        build = on_pypi[version, platform]
        assert [" ".join(map(str, build[key])) or "-" for key in ("archs", "ptx")] == [archs, ptx]
        assert cuda in ("-", build["cuda"])

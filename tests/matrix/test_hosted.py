import pytest
from packaging.requirements import Requirement

from paddle_fit.matrix.naming import with_documented_rows
from paddle_fit.matrix.snapshot import BUNDLED, read_snapshot, serialise
from tests.support.shipped import bundled_builds


@pytest.fixture(scope="module")
def hosted():
    builds = bundled_builds(source="paddle")
    return {f"{row['version']} {row['cuda']} {row['platform']}": row for row in builds}


def test_the_bundled_snapshot_is_up_to_date_with_the_data_files():
    bundled = read_snapshot(BUNDLED)
    assert serialise(with_documented_rows(bundled))[0].id == bundled.id


@pytest.mark.parametrize(
    ("build", "name", "specifier"),
    [
        ("3.0.0b1 11.8 linux", "numpy", "<2.0,>=1.13"),
        ("3.0.0 11.8 linux", "numpy", ">=1.21"),
        ("3.3.0 12.9 linux", "nvidia-nccl-cu12", "==2.27.3"),
        ("3.4.0 12.9 linux", "nvidia-nccl-cu12", "==2.28.3"),
        ("3.3.1 12.6 linux", "nvidia-nccl-cu12", "==2.25.1"),
        ("3.3.0 13.0 linux", "nvidia-cublas", "==13.0.2.14"),
        ("3.3.0 13.0 linux", "nvidia-cudnn-cu13", "==9.13.0.50"),
        ("3.3.1 13.0 linux", "nvidia-cudnn-cu13", "==9.13.0.50"),
        ("3.3.1 13.0 windows", "nvidia-cublas", "==13.0.2.14"),
        ("3.4.0 13.0 linux", "cuda-toolkit", "==13.0.2"),
        ("3.4.0 13.0 linux", "nvidia-cublas", "==13.1.1.3"),
        ("3.4.0 13.0 linux", "nvidia-cudnn-cu13", "==9.20.0.48"),
        ("3.4.0 13.0 linux", "nvidia-nccl-cu13", "==2.30.7"),
        ("3.4.0 13.0 linux", "nvidia-cuda-runtime", None),  # cuda-toolkit pins it
    ],
)
def test_pins_differ_by_release(hosted, build, name, specifier):
    found = [r.specifier for r in map(Requirement, hosted[build]["requires"]) if r.name == name]
    assert found == ([specifier] if specifier else [])


def test_cudnn_follows_the_releases_own_pin(hosted):
    assert [hosted[f"{v} 13.0 linux"]["cudnn"] for v in ("3.3.1", "3.4.0")] == ["9.13", "9.20"]


@pytest.mark.parametrize(
    ("build", "tag", "archs"),
    [
        ("3.0.0 12.6 linux", "cp38-cp38-manylinux1_x86_64", (70, 75, 80, 86, 89, 90)),
        ("3.1.0 12.3 linux", "cp313-cp313-linux_x86_64", ()),
        ("3.1.1 12.9 linux", "cp311-cp311-linux_x86_64", (75, 80, 86, 89, 90)),
        ("3.2.2 12.9 linux", "cp312-cp312-linux_x86_64", (75, 80, 86, 89, 90, 100, 120)),
        ("3.3.0 13.0 windows", "cp310-cp310-win_amd64", (75, 80, 86, 89, 120)),
    ],
)
def test_files_that_were_seen_are_listed(hosted, build, tag, archs):
    assert tag in [file[0] for file in hosted[build]["files"]]
    assert tuple(hosted[build]["archs"]) == archs

"""A lock that is used for another machine, or in another folder, than it was made for."""

import shutil
from pathlib import Path

import pytest

from tests.support.sentences import has_message
from tests.support.team import LINUX, MAC
from tests.support.wheels import paddle_wheel, save, wheel


@pytest.mark.parametrize("folder", [".", "image"])
def test_an_image_for_another_gpu_does_not_replace_the_lock(lock, folder):
    path = Path(folder, "requirements.lock")
    assert lock(f"-o {path}", gpu="--gpu V100").status == 0
    before = path.read_text()
    assert lock(f"-o {folder}", command="dockerfile").status == 2
    assert path.read_text() == before
    assert lock(f"-o {folder} --force", command="dockerfile").status == 0


def test_an_images_copy_follows_the_lock_to_another_gpu(lock, fit):
    for gpu in ("V100", "A100"):
        assert lock(gpu=f"--gpu {gpu}").status == fit("dockerfile -o image").status == 0
        assert gpu in Path("image/requirements.lock").read_text()


def test_naming_a_gpu_leaves_the_cpu_build_behind(lock, site):
    site.publish(paddle_wheel("3.6.0", tag=LINUX, cpu=True))
    site.publish(wheel("aa", "1"))
    assert "paddlepaddle" in lock("aa --source pypi --allow-cpu", gpu="").json["packages"]
    assert "paddlepaddle-gpu" in lock("--source pypi").json["packages"]


def test_an_export_takes_the_cpu_from_the_lock_with_its_target(project):
    project.write({"requirements.txt": "numpy"})
    assert project.fit("lock --allow-cpu").status == 0
    assert project.fit("export --format uv").status == 0


@pytest.fixture
def mac_lock(project):
    for tag in (MAC, "py3-none-manylinux2014_aarch64"):
        project.publish_file(paddle_wheel("3.2.2", tag=tag, cpu=True))
        for version in "12":
            project.publish("bb", version, tag=tag)
    assert project.fit("lock bb --platform macos --python-version 3.11").status == 0
    return Path("requirements.lock")


def test_the_image_of_a_macs_lock_follows_its_versions_and_not_its_hashes(mac_lock, fit):
    for version in "21":
        assert fit(f"lock -P bb=={version}").status == fit("dockerfile -o image").status == 0
        assert f"bb=={version}" in Path("image/requirements.lock").read_text()


def test_the_image_of_a_macs_lock_does_not_replace_it(mac_lock, fit):
    before = mac_lock.read_text()
    assert fit("dockerfile -o .").status == 2
    assert mac_lock.read_text() == before


def test_an_image_with_flags_of_its_own_says_that_it_leaves_the_lock_aside(lock, fit):
    assert lock(gpu="--gpu V100").status == lock("-o image", command="dockerfile").status == 0
    result = fit("dockerfile -o image")
    assert result.status == 0 and has_message(result.err, "lock.image-has-its-own")
    assert "A100" in Path("image/requirements.lock").read_text()


def test_a_folder_of_wheels_in_the_checkout(project, monkeypatch):
    save(Path("wheels"), wheel("ours", "1"))
    project.write({"requirements.txt": "--find-links wheels\nours", "train.py": ""})
    assert project.fit("lock --allow-cpu --platform linux --python-version 3.11").status == 0
    assert project.fit("dockerfile --entry train.py -o image").status == 0
    assert "--find-links ./wheels" in Path("image/requirements.lock").read_text()
    monkeypatch.chdir(shutil.copytree(project.folder, project.folder.with_name("clone")))
    shutil.rmtree(project.folder)
    assert has_message(project.fit("lock --check --json").json["problems"], "lock.folder-is-gone")
    assert project.fit("lock").status == project.fit("lock --check").status == 0


def test_a_folder_of_wheels_that_only_other_machines_have_is_no_fault(project):
    project.write({"requirements.txt": f"--find-links {(project.folder / 'absent').as_uri()}"})
    assert project.fit("lock --allow-cpu").status == project.fit("lock --check").status == 0

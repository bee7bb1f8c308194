"""Looking at PyPI again once the bundled snapshot is a week old."""

import pytest
import responses

from tests.support.shipped import bundled_builds

NEW = "https://files.example/paddlepaddle_gpu-2.6.3-cp312-cp312-manylinux1_x86_64.whl"
RESOLVE = "resolve --source pypi --gpu T4 --python-version 3.11 --paddle 2.6.1"


def listing(project):
    """Return PyPI's files as the bundled snapshot has them, those of the newest release first."""
    return [
        {"url": url, "hashes": {"sha256": sha256}, "size": size, "yanked": yanked}
        for build in reversed(bundled_builds(source="pypi", project=project))
        for _, url, sha256, size, yanked, _ in build["files"]
    ]


@pytest.fixture
def look(fit, monkeypatch):
    """Serves PyPI with a change to its GPU files, and returns what a command learns from that."""
    monkeypatch.setattr("time.time", lambda: 4e9)

    def run(change, command=RESOLVE):
        with responses.RequestsMock() as pypi:
            pages = [
                pypi.get(
                    f"https://pypi.org/simple/{project}/", json={"files": edit(listing(project))}
                )
                for project, edit in (("paddlepaddle", list), ("paddlepaddle-gpu", change))
            ]
            assert fit(command).status == fit(RESOLVE).status == 0
            assert [page.call_count for page in pages] == [1, 1]
        return fit("matrix diff bundled --json").json

    return run


@pytest.mark.parametrize("command", [RESOLVE, "matrix update --source pypi"])
def test_nothing_new_changes_nothing_with_or_without_the_short_cut(look, command):
    found = look(lambda files: [*files, {"url": f"{NEW[:-4]}.tar.gz"}], command)
    assert (found["added"], found["removed"], found["changed"]) == ([], [], [])


def test_a_new_release_is_learned(look):
    found = look(lambda files: [*files, {"url": NEW}])
    assert [build["version"] for build in found["added"]] == ["2.6.3"]


@pytest.mark.parametrize(
    "first", [None, {"yanked": True}, {"hashes": {"sha256": "0" * 64}}, {"size": 1}]
)
def test_so_is_a_file_that_went_or_changed(look, first):
    found = look(lambda files: [*([{**files[0], **first}] if first else []), *files[1:]])
    assert [(build["version"], "files" in build["fields"]) for build in found["changed"]] == [
        ("2.6.2", True)
    ]

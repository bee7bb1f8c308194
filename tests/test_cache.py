import os
from pathlib import Path

from tests.support.environments import tree, write_files
from tests.support.shipped import gpu_build_on_pypi, snapshot_id, snapshot_text
from tests.support.wheels import paddle_wheel, save

USERS_OWN = {
    "wheels/mine-1-py3-none-any.whl": "PK",
    f"wheels/{'a' * 24}/mine-1-py3-none-any.whl": "PK",
    "metadata/labels.csv": "a,b",
    f"metadata/{'b' * 32}.json": '{"label": "cat"}',
    f"pages/{'c' * 32}.json": "[1, 2]",
    "hosts/list": "gpu1",
    f"matrix/{'d' * 12}.json": "[[1, 0], [0, 1]]",
    "matrix/.notes.tmp": "draft",
}


def test_clear_removes_all_that_we_wrote_and_nothing_else(fit, machine):
    write_files(Path("cache"), USERS_OWN)
    before = tree(Path("cache"))
    machine.run("install")
    held = fit("cache show --json").json["bytes"]
    assert all(held[section] for section in ("wheels", "pages", "metadata", "matrix"))
    assert fit("cache clear --json").json["freed"] == sum(held.values()) - held["matrix"]
    assert [name for name, size in fit("cache show --json").json["bytes"].items() if size] == [
        "matrix"
    ]
    fit("cache clear --all")
    assert tree(Path("cache")).items() >= before.items()
    assert not any(fit("cache show --json").json["bytes"].values())


def test_the_newest_30_snapshots_are_kept_and_so_are_a_users_files(fit):
    write_files(Path("cache"), USERS_OWN)
    newest_first = []
    for age in range(32):
        builds = [{**gpu_build_on_pypi(), "basis": str(age)}]
        newest_first.append(snapshot_id(builds))
        path = Path(f"cache/matrix/{newest_first[-1]}.json")
        path.write_text(snapshot_text(builds))
        os.utime(path, (1000 - age, 1000 - age))
    for minor in range(2):
        save(Path("wheels"), paddle_wheel(f"4.{minor}.0"))
        newest_first.insert(0, fit("matrix update --source wheels --json").json["id"])
    listed = fit("matrix list --json").json["snapshots"]
    assert {entry["id"] for entry in listed if not entry["bundled"]} == set(newest_first[:30])
    assert all(Path("cache", name).exists() for name in USERS_OWN)

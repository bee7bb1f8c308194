from pathlib import Path

from tests.support.environments import tree, write_files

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


def test_old_snapshots_are_pruned_but_not_a_users_files(machine, monkeypatch):
    monkeypatch.setattr("paddle_fit.matrix.store.KEPT_SNAPSHOTS", 1)
    write_files(Path("cache"), USERS_OWN)
    machine.run("resolve")
    assert len(list(Path("cache/matrix").glob("*.json"))) == 2
    assert all(Path("cache", name).exists() for name in USERS_OWN)

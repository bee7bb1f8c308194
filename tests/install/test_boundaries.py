"""Nothing outside the environment and the cache is written or removed."""

from tests.support.environments import tree, write_files
from tests.support.wheels import wheel

CHECKOUT = {
    "setup.py": "",
    "mylib/__init__.py": "# uncommitted work\n",
    "mylib.egg-info/PKG-INFO": "Metadata-Version: 2.1\nName: mylib\nVersion: 1.0\n",
    "mylib.egg-info/SOURCES.txt": "setup.py\nmylib/__init__.py\n",
    "mylib.egg-info/requires.txt": "numpy<1.20\n",
}


def test_a_checkout_on_pythonpath_is_left_alone(machine, tmp_path, monkeypatch):
    write_files(tmp_path / "checkout", CHECKOUT)
    before = tree(tmp_path / "checkout")
    machine.site.publish(wheel("mylib", "2.0"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "checkout"))
    assert machine.run("install").status == 0
    assert tree(tmp_path / "checkout") == before

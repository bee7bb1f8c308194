"""[tool.paddle-fit], and one resolution for all its targets."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import paddle_fit
from tests.support.environments import FAKE_NUMPY
from tests.support.sentences import has_message
from tests.support.systems import make_venv, only_on_linux
from tests.support.team import LINUX, MAC, PYPROJECT, WINDOWS, locks
from tests.support.wheels import save, wheel


def test_targets_that_can_share_have_one_lock(team, fit):
    team.write("old", "serve")
    assert team.lock()["old"] == {
        "aa": "2.0",
        "nvidia-cudnn-cu12": "9.5",
        "paddlepaddle-gpu": "3.6.0",
    }
    assert list(locks()) == ["requirements.lock"]
    assert fit("lock --check").status == 0


def test_a_fleet_with_two_cuda_versions_windows_and_a_mac(team, fit):
    team.write("old", "new", "laptop", "mac", "ci")
    found = team.lock()
    assert "nvidia-cudnn-cu12" in found["old"] and "nvidia-cudnn-cu13" in found["new"]
    assert found["mac"] == found["ci"] == {"aa": "2.0", "paddlepaddle": "3.6.0"}
    before = locks()
    assert "win_amd64.whl" in before["requirements.laptop.lock"] and len(before) == 5
    assert fit("lock --check").status == 0
    team.site.publish(wheel("aa", "3.0"))
    assert "fits mac" not in fit("lock").err and locks() == before
    assert {each["aa"] for each in team.lock("-P aa").values()} == {"3.0"}


@pytest.mark.parametrize("order", [("old", "laptop", "mac"), ("mac", "laptop", "old")])
def test_a_version_is_the_newest_that_every_target_can_have(team, fit, order):
    published = {
        "1": (LINUX, WINDOWS, MAC),
        "2": (LINUX, WINDOWS, MAC),
        "3": (LINUX, MAC),
        "4": (WINDOWS,),
    }
    for version, tags in published.items():
        for tag in tags:
            team.site.publish(
                wheel("native", version, [f"aa=={'2.0' if version > '2' else '1.0'}"], tag=tag)
            )
    team.write(*order, dependencies='["native"]')
    assert {(e["native"], e["aa"]) for e in team.lock().values()} == {("2", "1.0")}
    assert fit("lock --json").json["differences"] == {}


def test_what_cannot_agree_is_reported(team, fit):
    team.write(
        "old",
        "mac",
        dependencies="""["aa<2; sys_platform == 'darwin'", "aa>=2; sys_platform == 'linux'"]""",
    )
    result = fit("lock --json")
    assert result.json["differences"] == {"aa": {"old": "2.0", "mac": "1.0"}}
    assert "aa differs" in result.err and fit("lock --check").status == 0


def test_a_mac_is_not_made_to_compile_what_only_a_newer_macos_has_a_wheel_for(team):
    for version, macos in (("1", "13_0"), ("2", "26_0")):
        team.site.publish(wheel("cv", version, tag=f"py3-none-macosx_{macos}_arm64"))
        team.site.publish(wheel("cv", version, tag=LINUX))
    team.site.publish(("cv-2.tar.gz", b"never opened"))
    team.write("old", "mac", dependencies='["cv"]')
    assert {each["cv"] for each in team.lock().values()} == {"1"}


def test_adding_and_removing_a_target_keeps_the_pins_and_only_our_files_go(team, fit):
    team.write("old")
    team.lock()
    shutil.copy("requirements.lock", "requirements.backup.lock")
    team.site.publish(wheel("aa", "3.0"))
    team.write("new", "old")
    assert fit("lock --check --json").json["problems"] == ["The target new has no lock."]
    assert {each["aa"] for each in team.lock().values()} == {"2.0"}
    assert set(locks()) == {f"requirements.{name}.lock" for name in ("backup", "new", "old")}
    team.write("new")
    assert "no longer has" in fit("lock --check").out
    assert team.lock()["new"]["aa"] == "2.0"
    assert set(locks()) == {"requirements.backup.lock", "requirements.lock"}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('["aa"]', '["aa<2"]', "aa<2 is asked for by pyproject.toml, and the lock has 2.0."),
        ('["aa"]', "[]", "nothing needs it"),
        ("V100", "RTX 5090", "the project now says"),
        ('"3.11"', '"3.12"', "Python 3.12"),
        ("python-version", "system-cuda = true\npython-version", "system-cuda has changed"),
        ('["aa"]', '["aa"]\n[[tool.uv.index]]\nurl = "wheels"\nformat = "flat"', "now name wheels"),
        ('["aa"]', '["aa", "paddlepaddle>=3.7"]', "paddlepaddle>=3.7 is asked for"),
    ],
)
def test_the_check_notices_a_change(team, fit, old, new, said):
    team.write("old", "mac")
    team.lock()
    PYPROJECT.write_text(PYPROJECT.read_text().replace(old, new))
    result = fit("lock --check")
    assert result.status == 1 and said in result.out
    assert "index has no" not in result.out and "hash" not in result.out


def test_the_check_notices_a_lock_from_another_day(team, fit):
    team.write("old", "mac")
    team.lock()
    before = locks()
    team.site.publish(wheel("aa", "3.0"))
    team.lock("-P aa")
    Path("requirements.mac.lock").write_text(before["requirements.mac.lock"])
    result = fit("lock --check")
    assert result.status == 1 and "disagree on aa: 2.0 on mac; 3.0 on old" in result.out
    team.lock()
    assert fit("lock --check").status == 0


def test_no_stray_command_costs_the_locks_anything(team, fit, monkeypatch):
    team.write("old", "mac")
    team.lock()
    before = locks()
    assert "would take the place of pyproject.toml" in fit("lock attrs").err
    assert "requirements.mac.lock and requirements.old.lock" in fit("lock --target old").err
    assert "The targets are old and mac" in fit("lock --target odl").err
    Path("src").mkdir()
    monkeypatch.chdir("src")
    assert "in the project's folder" in fit("lock -o ../requirements.old.lock").err
    monkeypatch.chdir("..")
    assert locks() == before
    Path("requirements.old.lock").write_text("<<<<<<< HEAD\n" + before["requirements.old.lock"])
    assert "merge conflict" in fit("lock").err


def test_a_fault_with_one_target_leaves_every_lock(team, fit):
    team.write("old", "mac")
    team.lock()
    before = locks()
    team.site.publish(wheel("linux-only", "1", tag=LINUX))
    team.write("old", "mac", dependencies='["linux-only"]')
    result = fit("lock")
    assert result.status == 1 and "mac: " in result.err and locks() == before
    assert fit("lock --gpu T4").status == 2 and locks() == before


def test_flags_beat_variables_which_beat_the_table(team, fit, monkeypatch):
    team.write("ci", table='paddle = "3.6"')
    assert team.lock()["ci"]["paddlepaddle"] == "3.6.0"
    monkeypatch.setenv("PADDLE_FIT_PADDLE", "3.7")
    assert team.lock()["ci"]["paddlepaddle"] == "3.7.0"
    assert team.lock("--paddle 3.6")["ci"]["paddlepaddle"] == "3.6.0"


def test_only_what_a_lock_adds_is_said_to_be_from_it(team, fit):
    Path("caps.txt").write_text("aa<9")
    team.write("old", more="[project.optional-dependencies]\ngui = []")
    team.lock("--extra gui")
    assert "records: --extra gui\n" in fit("lock -c caps.txt").err


def test_flags_that_the_table_lacks_are_remembered(team, fit):
    team.write("old", "mac", more='[project.optional-dependencies]\nmore = ["aa<2"]')
    assert team.lock("--extra more -o pylock.toml")["mac"]["aa"] == "1.0"
    before = locks()
    assert set(before) == {"pylock.old.toml", "pylock.mac.toml"}
    assert fit("lock --check").status == fit("lock --upgrade").status == 0 and locks() == before


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("allow_cpu = true", "Did you mean allow-cpu?"),
        ("pre = 'yes'", "tool.paddle-fit.pre is 'yes', not true or false"),
        ("[tool.paddle-fit.targets.a]\npython-version = 3.10", "targets.a.python-version is 3.1,"),
        ("[tool.paddle-fit.targets.a]\ngpus = 'T4'", "targets.a.gpus is not a setting"),
        ("[tool.paddle-fit.targets.a]\ngpu = 'Voodoo'", "target a: "),
        ("[tool.paddle-fit.targets.a]\ndriver = '550'", "has a driver, and no gpu"),
        ("[tool.paddle-fit.targets.a]\ncuda = '12'", "has a cuda, and no gpu"),
        ("[tool.paddle-fit.target.a]", "Did you mean targets?"),
        ("[tool.paddle-fit.targets.a]\nplatform = 'macos'\ngpu = 'T4'", "no NVIDIA GPU"),
        ("[tool.paddle-fit.targets.'../a']", "cannot name a lock file"),
        ("[tool.paddle-fit.targets.a]\n[tool.paddle-fit.targets.A]", "cannot name a lock file"),
        ("targets = ['a']", "tool.paddle-fit.targets is ['a'], not a table"),
        ("[tool.paddle_fit]", "tool.paddle_fit is not a setting"),
    ],
)
def test_a_mistake_in_the_table_is_named(team, fit, table, said):
    team.write(table=table)
    result = fit("lock")
    assert result.status == 2 and said in result.err and not locks()


def test_a_broken_pyproject_without_the_table_is_not_our_business(fit):
    PYPROJECT.write_text("[project\ndependencies = ['paddle-fit']")
    assert fit("resolve --offline --gpu T4 --driver 535 --python-version 3.12").status == 0


@only_on_linux("an image is made from its lock")
def test_a_lock_remembers_a_machine_that_no_flag_described(team, fit):
    fit("detect --gpu V100 --driver 560.35.03 -o box.json")
    url = team.site.url
    assert (
        fit(f"lock aa --target box.json --source {url}/stable/ --index-url {url}/simple").status
        == 0
    )
    before = locks()
    Path("box.json").unlink()
    assert fit("lock --check").status == fit("lock").status == 0
    assert locks() == before
    assert "cu126" in fit("dockerfile --lock requirements.lock --json").json["build"]["url"]
    assert fit("lock --check --gpu 5090 --driver 580.65.06").status == 1


def test_what_is_assumed_stands_under_its_own_target(team, fit):
    team.write("old", "laptop")
    lines = fit("lock").err.splitlines()
    below = {line.split()[1]: after for line, after in zip(lines, lines[1:]) if "Target" in line}
    assert has_message(below["old:"], "machine.assumed-linux")
    assert has_message(below["laptop:"], "machine.assumed-windows")


def test_an_image_is_refused_for_a_target_that_has_no_lock_yet(team, fit):
    team.write()
    assert fit("lock --gpu V100 --driver 560.35.03").status == 0
    team.write("old", "new")
    result = fit("dockerfile --target old")
    assert result.status == 1 and has_message(result.err, "project.no-lock-for", name="old")


def test_an_image_for_a_committed_lock(team, fit):
    team.write("old", "laptop")
    team.lock()
    before = locks()
    assert fit("dockerfile").status == fit("dockerfile --lock requirements.laptop.lock").status == 2
    for folder in (".", "image"):
        assert fit(f"dockerfile --lock requirements.old.lock -o {folder}").status == 0
        assert "COPY requirements.old.lock " in Path(folder, "Dockerfile").read_text()
        assert Path(folder, "requirements.old.lock").read_text() == before["requirements.old.lock"]
    assert locks() == before


@pytest.fixture
def install(team, fit):
    make_venv("env")
    python = "{}.{}".format(*sys.version_info)

    def run(targets, words=""):
        team.write(*targets.split(), python=python)
        team.lock()
        return fit(f"install --python env --dry-run --json {words}")

    return run


@pytest.mark.skipif(sys.platform != "linux", reason="its targets are Linux machines")
@pytest.mark.parametrize(
    ("machine", "taken"),
    [
        ("--gpu V100 --driver 560.35.03", "old"),
        ("--gpu 5090 --driver 580.65.06", "new"),
        ("--gpu A30 --driver 560.35.03", "old"),
        ("", "ci"),
        ("--target new", "new"),
        ("--gpu P100 --driver 560.35.03 --allow-cpu", "ci"),
    ],
)
def test_a_bare_install_takes_the_lock_that_fits(install, machine, taken):
    result = install("new old laptop mac ci", machine)
    assert result.status == 0 and f"requirements.{taken}.lock" in result.err, result.err
    assert "+ aa 2.0" in result.json["changes"]


@pytest.mark.skipif(sys.platform != "linux", reason="its targets are Linux machines")
@pytest.mark.parametrize(
    ("targets", "machine", "said"),
    [
        ("mac old ci", "--gpu P100 --driver 560.35.03", ["requirements.old.lock", "P100"]),
        ("mac old", "", ["for old", "none is found here", "--target old"]),
        ("mac laptop", "--gpu A100 --driver 560.35.03", ["for laptop", "It is for windows"]),
    ],
)
def test_or_names_the_nearest(install, targets, machine, said):
    result = install(targets, machine)
    assert result.status == 1 and all(each in result.err for each in said), result.err


@pytest.mark.parametrize("now", ['["aa<2"]', '["aa", "nvidia-cudnn-cu12"]', "[]"])
def test_a_stale_lock_is_not_installed(install, fit, now):
    install("ci")
    PYPROJECT.write_text(PYPROJECT.read_text().replace('["aa"]', now))
    result = fit("install --python env --dry-run --json --target ci")
    assert result.status == 1 and "paddle-fit lock" in result.json["suggestions"][0]
    assert fit("install --python env --dry-run --lock requirements.lock").status == 0


def test_a_group_comes_from_the_lock_or_not_at_all(install, fit):
    install("ci")
    PYPROJECT.write_text(PYPROJECT.read_text() + '[dependency-groups]\ndev = ["aa<2"]\n')
    command = "install --python env --dry-run --json --target ci --group dev"
    result = fit(command)
    assert result.status == 2 and "made without the group dev" in result.err
    assert "locks are not used" in fit(f"{command} -r pyproject.toml").err
    assert fit("lock --group dev").status == 0
    assert "Installing requirements.lock" in fit(command).err


@only_on_linux("its target is a Linux machine")
def test_a_lock_with_local_files_serves_another_checkout(team, fit, tmp_path, monkeypatch):
    save(Path("ours/vendor"), wheel("private", "1"))
    monkeypatch.chdir("ours")
    team.write(
        "ci",
        dependencies='["private"]',
        more='[tool.uv.sources]\nprivate = {path = "vendor/private-1-py2.py3-none-any.whl"}',
    )
    team.lock()
    monkeypatch.chdir(tmp_path)
    Path("ours").rename("theirs")
    monkeypatch.chdir("theirs")
    assert fit("lock --check").status == 0
    pip = "-m pip install --dry-run -q --report - --require-hashes -r requirements.lock"
    assert "theirs/vendor" in subprocess.check_output([sys.executable, *pip.split()], text=True)


def test_the_api_and_the_hook(team):
    team.write("old", "mac")
    assert len(paddle_fit.lock().json["locks"]) == 2 and not locks()
    assert not paddle_fit.check_lock()["ok"]
    paddle_fit.lock(output="requirements.lock")
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    assert team.fit(hook["entry"].removeprefix("paddle-fit ")).status == 0


def test_a_mac_needs_no_flag_for_the_cpu_build(fit):
    for platform, release, tag in (
        ("macos", "3.3.1", "arm64"),
        ("macos-x86_64", "3.0.0", "x86_64"),
    ):
        result = fit(f"resolve --offline --json --platform {platform} --python-version 3.12")
        assert result.json["build"]["version"] == release and not result.json["warnings"]
        assert result.json["build"]["filename"].endswith(f"{tag}.whl")


@pytest.mark.skipif(sys.platform != "linux" or sys.version_info < (3, 10), reason="the disguise")
def test_install_on_a_mac(team, fit, tmp_path):
    """A Python that answers the probe as a Mac's does."""
    make_venv("env")
    (site,) = (*Path("env").glob("lib/*/site-packages"),)
    (site / "mac.pth").write_text(
        "import sys, platform, sysconfig; sysconfig.get_paths(); sysconfig.get_config_vars(); "
        "platform.mac_ver = lambda: ('15.1', ('', '', ''), 'arm64'); "
        "sys.platform = 'darwin' if 'probe_python' in ' '.join(sys.orig_argv) else sys.platform\n"
    )
    team.site.publish(wheel("numpy", "2.1", files={"numpy/__init__.py": FAKE_NUMPY}))
    team.write("old", "mac", dependencies='["numpy"]', python="{}.{}".format(*sys.version_info))
    team.lock()
    assert json.loads(fit("detect --python env --json").out)["macos"] == "15.1"
    result = fit("install --python env --json")
    assert result.status == 0 and result.json["check"]["passed"], result.err
    assert result.json["build"]["platform"] == "macos"
    assert fit("doctor --python env").status == 0


def test_no_pin_of_another_tools_lock_is_lost_in_silence(team, fit):
    team.write("old", "mac")
    mine, theirs = "aa==1.0\nflask==3.0.0\n", Path("requirements.mac.lock")
    theirs.write_text(mine)
    refusal = fit("lock")
    assert refusal.status == 2 and "would replace it" in refusal.err
    assert locks() == {theirs.name: mine}
    theirs.rename("requirements.lock")
    assert "not locked: flask==3.0.0\n" in fit("lock").err
    assert "aa==1.0" in theirs.read_text() and Path("requirements.lock").read_text() == mine
    Path("one.lock").write_text(mine)
    assert "not locked: flask==3.0.0\n" in fit("lock --target mac -o one.lock --force").err


def test_the_check_names_a_wrong_hash(team, fit):
    team.write("mac")
    team.lock()
    lock = Path("requirements.lock")
    lock.write_text(re.sub(r"(aa==2.0\W+hash=sha256:)\w+", rf"\g<1>{'0' * 64}", lock.read_text()))
    assert "No file of aa for this machine has one of the hashes" in fit("lock --check").out

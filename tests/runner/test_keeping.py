"""Environments are reused, shared, saved and removed safely."""

import shutil
import subprocess
import time

import pytest

from tests.support.environments import tree
from tests.support.sentences import has_message
from tests.support.systems import TAG, only_on_linux, program_in
from tests.support.wheels import paddle_wheel

WAITS = "import paddle\nprint('up', flush=True)\ninput()"


@pytest.fixture(autouse=True)
def program(project):
    project.publish("tqdm", "1", "2022-01-01")
    project.publish("tqdm", "2", "2025-01-01")
    project.publish("six", "1")
    project.write({"train.py": "import paddle, tqdm\nprint(tqdm.VERSION)"})


def test_an_environment_is_kept_while_it_suits(project):
    before = tree(project.folder)
    python = project.prepare()["python"]
    assert tree(project.folder) == before
    project.site.requests.clear()
    assert project.prepare()["python"] == python
    project.commit("2026-01-01", {"train.py": "import paddle, tqdm, numpy"})
    project.write({"requirements.txt": "tqdm>=2", "other.py": "import tqdm"})
    assert project.prepare()["python"] == project.prepare("other.py")["python"] == python
    assert not project.site.requests
    project.write({"requirements.txt": "tqdm<2"})
    assert project.prepare()["packages"]["tqdm"] == "1"
    project.write({"train.py": "import six"})
    assert "six" in project.prepare()["packages"]


def test_two_runs_at_once_make_one(project):
    first, second = project.start("train.py"), project.start("train.py")
    assert [first.communicate()[0], second.communicate()[0]] == ["2\n", "2\n"]
    assert len(project.made()) == 1


def test_a_kill_leaves_nothing_half_made(project):
    with project.start("train.py") as killed:
        while not any(project.environments.glob("*/pyvenv.cfg")):
            time.sleep(0.005)
        killed.kill()
    assert project.run("train.py").stdout == "2\n"
    assert len(project.made()) == 1


def test_the_cache_covers_them_and_spares_one_in_use(project):
    project.write({"train.py": WAITS})
    with project.start("train.py") as running:
        assert running.stdout.readline() == "up\n"
        assert project.fit("cache show --json").json["bytes"]["environments"] > 0
        assert project.fit("cache clear").status == 0
        assert len(project.made()) == 1
        running.communicate("\n")
    project.fit("cache clear")
    assert not project.made()
    assert project.run("train.py", input="\n").returncode == 0


def test_a_saved_lock_is_reproduced_elsewhere(project, tmp_path, monkeypatch):
    project.prepare("--save --as-of 2023-03-01 train.py")
    monkeypatch.chdir(shutil.copytree(project.folder, tmp_path / "elsewhere"))
    monkeypatch.setenv("PADDLE_FIT_CACHE_DIR", str(tmp_path / "another-cache"))
    assert project.run("train.py").stdout == "1\n"
    assert project.fit("install --env made").status == 0
    assert subprocess.check_output([program_in("made"), "train.py"], text=True) == "1\n"
    assert project.fit("lock --check").status == 0


@only_on_linux("an image is for Linux")
def test_a_saved_lock_makes_the_image(project):
    project.prepare("--save --as-of 2023-03-01 train.py")
    assert project.fit("dockerfile -o image").status == 0
    assert "tqdm==1" in (project.folder / "image/requirements.lock").read_text()


@pytest.mark.parametrize("files", [{"requirements.txt": "tqdm"}, {}])
def test_a_lock_that_has_fallen_behind_is_refused(project, files):
    project.write(files)
    project.prepare("--save train.py")
    project.write({"requirements.txt": "tqdm\nsix"})
    assert project.fit("run --prepare train.py").status == 1
    assert "six" in project.prepare("--save train.py")["packages"]


def test_saving_again_keeps_what_other_scripts_need_and_the_cure_saves(project):
    project.write({"eval.py": "import six\nexec('import ya' + 'ml')"})
    project.prepare("--save train.py")
    assert "--save --with pyyaml" in project.run("--save", "eval.py").stderr
    assert project.run("train.py").stdout == "2\n"


def test_under_a_lock_of_the_lock_command_the_cure_is_to_lock_again(project):
    project.publish("pyyaml", "1", files={"yaml.py": ""})
    project.write({"requirements.txt": "tqdm", "train.py": "exec('import ya' + 'ml')"})
    assert project.fit("lock --allow-cpu").status == 0
    assert has_message(project.fit("run --with pyyaml train.py").err, "run.lock-again")
    assert has_message(project.run("train.py").stderr, "run.lock-with", additions="pyyaml")
    project.write({"requirements.txt": "tqdm\npyyaml"})
    assert project.fit("lock").status == project.run("train.py").returncode == 0


def test_two_saves_at_once_lose_neither_requirement(project):
    project.prepare("--save train.py")
    saves = [project.start("--save", "--with", text, "train.py") for text in ("six", "tqdm==1")]
    assert [save.communicate() and save.returncode for save in saves] == [0, 0]
    packages = project.fit("lock --dry-run --json").json["packages"]
    assert (packages["six"], packages["tqdm"]) == ("1", "1")


def test_an_old_programs_pin_on_paddle_can_be_changed(project):
    project.write({"requirements.txt": "tqdm\npaddlepaddle==2.4.2"})
    project.prepare("--save train.py")
    project.write({"requirements.txt": "tqdm\npaddlepaddle==2.6.2"})
    assert project.fit("lock --json").json["packages"]["paddlepaddle"] == "2.6.2"


@pytest.mark.parametrize("upgrade", ["-U", "-P paddlepaddle", "-P Paddle", "-P paddle>3"])
def test_a_lock_that_moves_to_another_major_version_of_paddle_warns(project, upgrade):
    project.write({"requirements.txt": "paddlepaddle<3"})
    assert project.fit("lock --allow-cpu").status == 0
    project.write({"requirements.txt": ""})
    assert not has_message(project.fit("lock --json").json["warnings"], "program.may-break")
    upgraded = project.fit(f"lock --json {upgrade}").json
    assert upgraded["packages"]["paddlepaddle"] == "3.2.2"
    assert has_message(upgraded["warnings"], "program.may-break", new="3.2.2")


def test_an_imported_package_stays_credited_to_run(project):
    project.prepare("--save train.py")
    assert has_message(project.fit("why tqdm").out, "clash.asked", origin="paddle-fit run")
    assert project.fit("lock").status == 0
    assert "# via paddle-fit run" in (project.folder / "requirements.lock").read_text()


def test_a_lock_for_a_python_that_the_project_has_left_is_to_be_saved_again(project):
    project.write({"pyproject.toml": NEW_PYPROJECT})
    project.prepare("--save train.py")
    project.write({"pyproject.toml": f'{NEW_PYPROJECT}\nrequires-python = "<3"'})
    result = project.fit("run --prepare train.py")
    assert result.status == 1 and has_message(result.err, "manifest.other-python")
    assert has_message(result.err, "run.save-again")


@pytest.mark.parametrize("command", ["train.py", "--save train.py"])
def test_what_pip_has_changed_goes_back_to_the_lock(project, command):
    project.prepare("--save --env mine train.py")
    python = program_in(project.folder / "mine")
    assert project.fit(f"install tqdm==1 six --allow-cpu --python {python}").status == 0
    project.prepare(f"--env mine {command}")
    assert subprocess.check_output([python, "train.py"], text=True) == "2\n"
    assert "tqdm==2" in (project.folder / "requirements.lock").read_text()


def test_the_check_and_run_agree_on_an_edit_that_the_versions_would_meet(project):
    project.write({"requirements.txt": "tqdm"})
    project.prepare("--save train.py")
    project.write({"requirements.txt": "tqdm>=1"})
    commands = ("lock --check", "run --dry-run train.py")
    assert [project.fit(command).status for command in commands] == [1, 1]
    assert [project.fit(command).status for command in ("lock", *commands)] == [0, 0, 0]


def test_a_pin_on_an_older_paddle_does_not_take_a_saved_lock_back_in_time(project):
    project.prepare("--save train.py")
    project.write({"requirements.txt": "paddlepaddle==2.6.2"})
    project.prepare("--save train.py")
    assert project.fit("lock -U --json").json["changes"] == []


def test_a_pin_against_the_paddle_that_run_chose_is_told_so(project):
    project.write({"requirements.txt": "paddlepaddle"})
    project.prepare("--save --as-of 2023-03-01 train.py")
    project.write({"requirements.txt": "paddlepaddle==3.2.2"})
    told = project.fit("lock").err
    assert has_message(told, "why.flag", specifier="==2.4.*")
    assert has_message(told, "lock.or-save-again")
    assert not has_message(told, "advice.nearest-paddle")


def test_saving_twice_changes_nothing_and_leaves_the_lock_free_to_move(project):
    project.write({"requirements.txt": "six"})
    lock = project.folder / "requirements.lock"
    project.prepare("--save train.py")
    first = lock.read_text()
    project.prepare("--save train.py")
    assert lock.read_text() == first
    assert project.fit("lock -U --json").json["changes"] == []
    project.write({"requirements.txt": "tqdm\npaddlepaddle==2.6.2"})
    assert project.fit("lock --json").json["packages"]["paddlepaddle"] == "2.6.2"
    assert project.prepare("--save train.py")["packages"]["paddlepaddle"] == "2.6.2"


def test_an_old_program_keeps_its_paddle_through_an_upgrade(project):
    project.write({"train.py": "import paddle\npaddle.utils.require_version('2.4.0', '2.4.2')"})
    project.prepare("--save --as-of now train.py")
    assert project.fit("lock -U --json").json["packages"]["paddlepaddle"] == "2.4.2"


@only_on_linux("only there can a GPU build be measured to load without a driver")
def test_a_gpu_build_stays_on_the_cpu_until_the_lock_is_given_a_gpu(project, compile_library):
    library = compile_library("int puts(const char*); int f() { return puts(0); }")
    project.publish_file(paddle_wheel("2.5.2", "11.8", "8.6.0", tag=TAG, library=library))
    assert project.fit("matrix update --measure --paddle 2.5").status == 0
    project.prepare("--save --paddle 2.5 train.py")
    assert project.fit("lock -U --json").json["packages"]["paddlepaddle-gpu"] == "2.5.2"
    assert project.fit("lock --dry-run --gpu P100 --driver 535.54.03").status == 1


def test_saving_again_keeps_the_day(project):
    project.prepare("--save --as-of 2023-03-01 train.py")
    assert project.prepare("--save train.py")["as_of"] == "2023-03-01"


def test_saving_again_keeps_the_flags_and_constraints_and_a_dry_run_agrees(project):
    project.write({"requirements.txt": "tqdm>=2", "c.txt": "numpy<1.24"})
    project.prepare("--save --override tqdm==1 train.py")
    assert project.fit("lock -c c.txt --paddle 2.6.2").status == 0
    planned = project.plan("--save train.py")["packages"]
    assert project.prepare("--save train.py")["packages"] == planned
    assert project.fit("lock -U --json").json["packages"] == planned
    assert [planned[name] for name in ("tqdm", "numpy", "paddlepaddle")] == ["1", "1.23.5", "2.6.2"]


def test_a_new_pin_outranks_what_was_added_or_chosen_before(project):
    project.prepare("--save --with tqdm==1 --as-of 2023-03-01 train.py")
    project.write({"requirements.txt": "tqdm==2\npaddlepaddle==2.6.2"})
    packages = project.prepare("--save train.py")["packages"]
    assert (packages["tqdm"], packages["paddlepaddle"]) == ("2", "2.6.2")


NEW_PYPROJECT = '[project]\nname = "a"\nversion = "1"\ndependencies = ["six"]'


@pytest.mark.parametrize(
    ("declared", "command", "edit"),
    [
        ("tqdm\nos", "lock -U", {"requirements.txt": "tqdm\nos\nsix"}),
        ("tqdm\nos", "lock tqdm --allow-cpu -c c.txt", {"requirements.txt": "tqdm\nos\nsix"}),
        ("tqdm", "lock", {"pyproject.toml": NEW_PYPROJECT}),
    ],
)
def test_every_command_sees_a_change_that_only_run_can_read(project, declared, command, edit):
    project.write({"requirements.txt": declared, "c.txt": "numpy<2"})
    project.prepare("--save train.py")
    assert project.fit(command).status == project.fit("lock --check").status == 0
    project.write(edit)
    for command in ("lock --check", "lock", "dockerfile -o image", "run --prepare train.py"):
        assert project.fit(command).status == 1, command
    assert "six" in project.prepare("--save train.py")["packages"]


@pytest.mark.parametrize(
    "commands",
    [
        ["lock --allow-cpu -r dev.txt"],
        ["run --prepare --save train.py", "lock --platform windows"],
    ],
)
def test_save_loses_neither_the_inputs_nor_the_machine_of_a_lock(project, commands):
    project.publish_file(paddle_wheel("2.6.2", tag="py3-none-win_amd64", cpu=True))
    project.write({"dev.txt": "six"})
    for command in commands:
        assert project.fit(command).status == 0
    before = tree(project.folder)
    assert project.fit("run --prepare --save train.py").status == 2
    assert tree(project.folder) == before
    assert "tqdm" in project.prepare("--save --force train.py")["packages"]


def test_a_script_with_its_own_requirements_is_not_bound_by_the_lock_until_it_is_saved(project):
    header = '# /// script\n# dependencies = ["tqdm==1"]\n# ///\n'
    project.write({"requirements.txt": "tqdm\nsix", "old.py": f"{header}import tqdm"})
    assert project.prepare("--save train.py")["packages"]["tqdm"] == "2"
    assert project.plan("old.py")["packages"]["tqdm"] == "1"
    assert {"six", "tqdm"} <= {*project.prepare("--save old.py")["packages"]}
    assert project.run("train.py").stdout == "1\n"


def test_a_table_with_no_targets_chooses_the_python_of_its_lock(project):
    for python in ("3.12", "3.10"):
        table = f'[tool.paddle-fit]\nallow-cpu = true\npython-version = "{python}"'
        project.write({"pyproject.toml": table})
        assert project.fit("lock").status == 0
        assert f"Python {python}," in (project.folder / "requirements.lock").read_text()


def test_saving_again_follows_the_table(project):
    for paddle in ("2.6.2", "3.2.2"):
        project.write({"pyproject.toml": f'[tool.paddle-fit]\npaddle = "{paddle}"'})
        assert project.prepare("--save train.py")["packages"]["paddlepaddle"] == paddle


def test_save_replaces_no_file_of_the_users(project):
    project.write({"requirements.lock": "tqdm==1  # Mine."})
    assert project.fit("run --prepare --save train.py").status == 2
    assert (project.folder / "requirements.lock").read_text() == "tqdm==1  # Mine."


def test_env_is_made_and_then_kept_in_step(project):
    assert project.prepare("--env mine train.py")["python"] == program_in(project.folder / "mine")
    project.write({"train.py": "import six, tqdm\nprint(six.VERSION)"})
    assert project.run("--env", "mine", "train.py").stdout == "1\n"
    assert not project.made()


def test_an_empty_folder_of_the_users_outlasts_a_failure(project):
    project.publish("pyyaml", "1", files={"yaml.py": "1 / 0"})
    project.write({"train.py": "import yaml"})
    (project.folder / "mine").mkdir()
    assert project.fit("run --prepare --env mine train.py").status == 1
    assert list((project.folder / "mine").iterdir()) == []


def test_env_takes_no_folder_with_other_things(project):
    project.write({"data/a.txt": "mine"})
    assert project.fit("run --prepare --env data train.py").status == 2
    assert project.fit("install --allow-cpu --env data").status == 2
    assert [path.name for path in (project.folder / "data").iterdir()] == ["a.txt"]

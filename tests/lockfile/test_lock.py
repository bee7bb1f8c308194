import hashlib
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import tomli
from packaging.pylock import Pylock

from paddle_fit.messages.credentials import without_credentials
from tests.support.data import DATA, as_people_save_it
from tests.support.locking import pins
from tests.support.sentences import has_message
from tests.support.wheels import ANY, save, sdist, wheel

LOCK = Path("requirements.lock")


@pytest.mark.skipif(sys.platform != "linux", reason="installs Linux wheels")
@pytest.mark.parametrize(
    ("installer", "name"),
    [("pip", "requirements.lock"), ("uv", "requirements.lock"), ("uv", "pylock.toml")],
)
def test_pip_and_uv_install_it(lock, site, installer, name):
    site.publish(wheel("app", "1", ["lib"]))
    site.publish(wheel("lib", "1"), hashed=False)
    lock(f"app -o {name} --python-version {sys.version_info[0]}.{sys.version_info[1]}")
    command = ["pip"] if installer == "pip" else ["uv", "--no-cache", "pip"]
    flags = ["--python", sys.executable] * (installer == "uv")
    subprocess.run(
        [
            sys.executable,
            "-m",
            *command,
            "install",
            *flags,
            "--require-hashes",
            "--target",
            "out",
            "-r",
            name,
        ],
        check=True,
    )
    assert Path("out/lib.py").exists() and Path("out/paddle/__init__.py").exists()


def test_its_text(lock, site):
    made = wheel("app", "1", ["nvidia-cudnn-cu12"])
    site.publish(made)
    Path("r.txt").write_text("app")
    result = lock("-r r.txt")
    text = LOCK.read_text()
    assert (
        f"app==1 \\\n    --hash=sha256:{hashlib.sha256(made[1]).hexdigest()}\n    # via -r r.txt\n"
        in text
    )
    assert (
        "    # via app, paddlepaddle-gpu\n" in text
        and f"# matrix: {result.json['matrix']}\n" in text
    )
    assert f"paddlepaddle-gpu @ {result.json['build']['url']} \\\n    --hash=" in text
    LOCK.unlink()
    site.bytes_sent = 0
    lock("-r r.txt")
    assert LOCK.read_text() == text and site.bytes_sent < 2000


def test_pylock_follows_pep_751(lock):
    lock("-o pylock.toml")
    parsed = Pylock.from_dict(tomli.loads(Path("pylock.toml").read_text()))
    assert [package.name for package in parsed.packages] == [
        "nvidia-cudnn-cu12",
        "paddlepaddle-gpu",
    ]
    assert lock("-o pylock.toml --check").status == 0


def test_it_is_for_the_target_and_not_the_host(lock, site):
    requires = [
        "win ; sys_platform == 'win32'",
        "old ; python_version < '3.11'",
        "fast ; extra == 'fast'",
        "slow ; extra == 'slow'",
    ]
    site.publish(wheel("app", "1", requires, fields=["Provides-Extra: fast"]))
    site.publish(wheel("app", "2"), 'data-requires-python="&gt;=3.12"')
    site.publish(wheel("app", "3", fields=["Requires-Python: >=3.12"]))
    site.publish(wheel("app", "4"), "data-yanked")
    site.publish(wheel("app", "5", tag="cp311-cp311-manylinux_2_39_x86_64"))
    site.publish(wheel("app", "6rc1"))
    site.publish(wheel("fast", "1b1"))
    assert pins(lock("app[fast]")) == {"app": "1", "fast": "1b1", "paddlepaddle-gpu": "3.6.0"}
    for flags, version in (
        ("app==4", "4"),
        ("app --glibc 2.39", "5"),
        ("app --pre", "6rc1"),
        ("'app>=6rc1'", "6rc1"),
    ):
        assert pins(lock(f"{flags} -U"))["app"] == version


def test_it_backtracks_over_paddle_or_the_other_package(lock, site):
    site.publish(wheel("torch", "2", ["nvidia-cudnn-cu12==1.0"]))
    result = lock("torch")
    assert pins(result) == {"torch": "2", "paddlepaddle-gpu": "3.5.0"}
    assert "torch 2 needs nvidia-cudnn-cu12==1.0" in result.json["reasons"][0]
    site.publish(wheel("torch", "1", ["nvidia-cudnn-cu12==2.0"]))
    result = lock("torch -U")
    assert pins(result) == {"torch": "1", "paddlepaddle-gpu": "3.6.0"}
    assert "torch 2 needs nvidia-cudnn-cu12==1.0" in result.json["warnings"][0]


def test_a_dead_end_is_a_chain_of_causes_and_keeps_the_old_lock(lock, site):
    site.publish(wheel("app", "1", ["torch"]))
    site.publish(wheel("torch", "1", ["nvidia-cudnn-cu12==3.0"]))
    lock()
    before = LOCK.read_bytes()
    result = lock("app")
    assert result.status == 1 and LOCK.read_bytes() == before
    assert (
        "torch 1 needs nvidia-cudnn-cu12==3.0 (app 1 needs torch; app is asked for by the command "
        "line)." in result.json["reasons"]
    )


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_clash_far_down_changes_the_package_that_led_there(lock, site, depth):
    """As FastAPI leads through OpenTelemetry to a protobuf that Paddle 2.6 refuses."""
    idle = [f"idle{n}" for n in range(5)]
    site.publish(wheel("app", "1", idle))
    site.publish(wheel("app", "2", [*idle, "step0"]))
    for version in "123456":
        for name in idle:
            site.publish(wheel(name, version))
        for level in range(depth):
            site.publish(wheel(f"step{level}", version, [f"step{level + 1}=={version}"]))
        site.publish(wheel(f"step{depth}", version, ["nvidia-cudnn-cu12==3.0"]))
    found = pins(lock("app"))
    assert found == {"app": "1", "paddlepaddle-gpu": "3.6.0", **dict.fromkeys(idle, "6")}


def test_hopeless_backtracking_stops(lock, site, monkeypatch):
    monkeypatch.setattr("paddle_fit.resolver.backtracking.MAX_BACKTRACKS", 50)
    for pigeon in range(7):
        for hole in range(6):
            site.publish(wheel(f"pigeon{pigeon}", f"{hole}", [f"hole{hole}=={pigeon}"]))
            site.publish(wheel(f"hole{hole}", f"{pigeon}"))
    result = lock(" ".join(f"pigeon{pigeon}" for pigeon in range(7)))
    assert result.status == 1 and has_message(result.err, "clash.gave-up", steps="50")


def test_the_gpu_build_meets_a_need_for_the_cpu_one(lock, site):
    site.publish(wheel("app", "1", ["paddlepaddle<3.6"]))
    assert pins(lock("app paddlepaddle")) == {"app": "1", "paddlepaddle-gpu": "3.5.0"}
    assert (
        "--no-deps" in LOCK.read_text()
        and "--no-deps" in lock("app", command="resolve").json["command"]
    )


def test_undeclared_needs_of_companions(lock, site):
    for name, version, requires in [
        ("paddlenlp", "2.8.1", ["pyarrow", "numpy<2"]),
        ("pip", "25", []),
        ("pyarrow", "25.0", []),
        ("pyarrow", "26.0", []),
        ("numpy", "1.26", []),
        ("numpy", "2.0", []),
        ("aistudio-sdk", "0.2.6", []),
        ("aistudio-sdk", "0.3.9", []),
        ("huggingface-hub", "0.30", []),
        ("huggingface-hub", "1.0", []),
    ]:
        site.publish(wheel(name, version, requires))
    found = pins(lock("paddlenlp"))
    assert (found["pyarrow"], found["aistudio-sdk"], found["huggingface-hub"]) == (
        "25.0",
        "0.2.6",
        "0.30",
    )
    assert {"pip", "pyarrow<26", "aistudio-sdk<0.3"} <= set(
        lock("paddlenlp", command="resolve").json["command"]
    )


def test_pins_stay_until_upgraded(lock, site):
    for name in ("a", "b"):
        site.publish(wheel(name, "1"))
    lock("a b --paddle 3.5.0")
    for name in ("a", "b"):
        site.publish(wheel(name, "2"))
    assert pins(lock("a b")) == {"a": "1", "b": "1", "paddlepaddle-gpu": "3.5.0"}
    assert pins(lock("a b --upgrade-package A")) == {
        "a": "2",
        "b": "1",
        "paddlepaddle-gpu": "3.5.0",
    }
    assert pins(lock("a b --upgrade")) == {"a": "2", "b": "2", "paddlepaddle-gpu": "3.6.0"}


def test_check(lock, site):
    for name in ("a", "b"):
        site.publish(wheel(name, "1"))
    assert lock("a --check").status == 1
    lock("a")
    site.publish(wheel("a", "2"))
    for data in as_people_save_it(LOCK.read_text()):
        LOCK.write_bytes(data)
        assert lock("a --check").status == 0
    assert lock("--check").status == 0
    assert [
        lock(f"{inputs} --check").status
        for inputs in ("a b", "'a>1'", "paddlepaddle", "a --paddle 3.5.0")
    ] == [1] * 4
    assert has_message(
        lock("a --check", gpu="--gpu V100").out, "rule.no-kernels", gpus="Tesla V100..."
    )


def test_a_fleet(fit, lock):
    assert pins(lock(gpu="--gpu A100 --gpu V100"))["paddlepaddle-gpu"] == "3.5.0"
    for name, gpu, driver in (
        ("old", "P100", "460.32"),
        ("mid", "T4", "535.54"),
        ("new", "5090", "580.82"),
    ):
        fit(f"detect --gpu {gpu} --driver {driver} --python-version 3.12 -o {name}")
    result = fit("resolve --offline --target old --target mid --target new")
    assert (
        "old and new cannot share a build" in result.err
        and "old and mid: Paddle 3.3.1" in result.err
    )


def test_sdists_direct_urls_and_constraints(lock, site):
    backend = (
        "import os\ndef prepare_metadata_for_build_wheel(folder, config_settings=None):\n"
        "    os.mkdir(folder + '/built-1.0.dist-info')\n"
        "    open(folder + '/built-1.0.dist-info/METADATA', 'w').write('Metadata-Version: "
        "2.1\\nName: built\\nVersion: 1.0\\nRequires-Dist: b\\n')\n"
        "    return 'built-1.0.dist-info'\n"
    )
    site.publish(
        sdist(
            "static",
            {
                "PKG-INFO": "Metadata-Version: 2.2\nName: static\nVersion: 1.0\nRequires-Dist: a\n",
                "setup.py": "raise SystemExit(1)",
            },
        )
    )
    site.publish(
        sdist(
            "built",
            {
                "pyproject.toml": (
                    '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = '
                    '["."]\n'
                ),
                "backend.py": backend,
            },
        )
    )
    for version in ("1", "2"):
        site.publish(wheel("a", version))
    url = site.publish(wheel("b", "1"))
    site.publish(wheel("b", "2"))
    Path("c.txt").write_text("a<2\nunused==1")
    assert pins(lock(f"static built {url} -c c.txt")) == {
        "static": "1.0",
        "built": "1.0",
        "a": "1",
        "b": "1",
        "paddlepaddle-gpu": "3.6.0",
    }
    assert f"b @ {url} \\" in LOCK.read_text()


def test_a_failed_build_says_which_old_release_led_to_it(lock, site):
    project = '[build-system]\nrequires = []\nbuild-backend = "absent"\n'
    site.publish(sdist("relic", {"pyproject.toml": project}))
    site.publish(wheel("middle", "1", ["relic"]))
    site.publish(wheel("app", "1", ["middle"]))
    site.publish(wheel("app", "2", ["nvidia-cudnn-cu12==3.0"]))
    result = lock("app")
    assert result.status == 1
    assert all(fact in result.err for fact in ("nvidia-cudnn-cu12==3.0", "app 1", "relic"))


def test_cupys_source_package_points_to_its_wheels(lock, site):
    project = '[build-system]\nrequires = []\nbuild-backend = "absent"\n'
    site.publish(sdist("cupy", {"pyproject.toml": project}))
    assert has_message(lock("cupy").err, "advice.cupy")


def test_a_distant_index_is_asked_many_things_at_once(lock, site):
    names = [f"lib{n}" for n in range(16)]
    site.publish(wheel("app", "1", names))
    for name in names:
        site.publish(wheel(name, "1"))
    together = threading.Barrier(len(names), timeout=20)

    def answer_late(path, *_):
        time.sleep(0.02)
        if re.search(r"/lib\d+/$", path):
            together.wait()

    site.fault = answer_late
    assert set(pins(lock("app"))) > set(names) and not together.broken


def test_pep_658_spares_the_wheel(lock, site):
    site.publish(wheel("app", "1"), 'data-core-metadata="true"')
    site.files[f"/files/app-1-{ANY}.whl.metadata"] = b"Name: app\nVersion: 1\n"
    assert "app" in pins(lock("app"))
    assert len(site.asked("/files/app")) == 1


def test_no_hashes_downloads_nothing(lock, site):
    lock("--no-hashes")
    assert "--hash" not in LOCK.read_text() and not list(Path("cache").glob("wheels/*"))


def test_credentials_reach_only_the_index(fit, lock, site):
    site.fault = lambda path, headers: None if headers["Authorization"] else {"status": 401}
    secret = site.url.replace("//", "//me:hunter2@")
    url = site.publish(wheel("app", "1")).replace(site.url, secret)
    result = fit(
        f"lock 'app @ {url}' --source {secret}/stable/ --index-url {secret}/simple --gpu A100 "
        "--python-version 3.11 --json"
    )
    assert result.status == 0
    stored = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(
        b"hunter2" in data for data in (*stored, result.out.encode(), result.err.encode())
    )


def test_text_stays_text_in_the_header(fit, lock):
    Path("a\n--pre #.txt" if sys.platform == "linux" else "a.txt").write_text("")
    lock(f"-r '{next(Path().glob('a*.txt'))}'")
    assert not any(line.startswith("--pre") for line in LOCK.read_text().splitlines())


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_a_format_1_lock_still_opens(fit, monkeypatch, name):
    sample = (DATA / "format-1/requirements.lock").read_text()
    for project, version in re.findall(r"(?m)^(\S+)==(\S+)", sample):
        save(Path("wheels"), wheel(project, version))
    monkeypatch.setenv("PIP_FIND_LINKS", "wheels")
    # With another hash for Paddle than the matrix has, to see that it is the lock's that is read.
    digest = re.search(r"paddlepaddle-gpu @ .*\n.*sha256:(\w+)", sample)[1]
    Path(name).write_text((DATA / "format-1" / name).read_text().replace(digest, "0" * 64))
    machine = "--gpu 3090 --driver 535.54.03 --python-version 3.12 --system-cuda"
    install = f"install --lock {name} --download-only w --dry-run --offline --json {machine}"
    plan = fit(install).json
    assert "paddlepaddle_gpu-2.6.2" in plan["build"]["url"] and plan["build"]["sha256"] == "0" * 64
    assert "+ opt-einsum 3.3.0" in plan["changes"]
    Path(name).write_text(re.sub(r'(format"?\W+)1', r"\g<1>2", Path(name).read_text()))
    assert has_message(fit(install).err, "files.newer-format", found="2")


def test_a_locked_file_is_known_by_its_hash_on_any_mirror(fit):
    text = (DATA / "format-1/requirements.lock").read_text()
    lines = re.search(r"paddlepaddle-gpu @ .*\n.*", text)[0]
    Path("r.txt").write_text(lines.replace("files.pythonhosted.org", "mirror.test"))
    result = fit("dockerfile -r r.txt --offline --json --gpu T4 --python-version 3.12")
    assert (result.json["build"]["evidence"], result.json["build"]["url"][:20]) == (
        "measured",
        "https://mirror.test/",
    )


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("git+https://me:p@ss@h/r@v1", "git+https://h/r@v1"),
        ("git+ssh://git@h/r", "git+ssh://git@h/r"),
        ("git+ssh://git:pw@h/r", "git+ssh://h/r"),
    ],
)
def test_what_counts_as_a_credential(url, public):
    assert without_credentials(url) == public


def test_urls_in_a_packages_metadata_stay_text(lock, site):
    url = site.publish(wheel("lib", "1"))
    site.files[url.removeprefix(site.url) + "?${HOME}"] = site.files[url.removeprefix(site.url)]
    site.publish(wheel("app", "1", [f"lib @ {url}?${{HOME}}"]))
    site.publish(wheel("app", "2", ["lib @ file:///tmp/lib-1-py3-none-any.whl"]))
    assert pins(lock("app"))["app"] == "1"
    assert f"lib @ {url}?%24%7BHOME%7D " in LOCK.read_text()


def test_a_hash_alone_picks_its_file(fit):
    digest = re.search(
        r"paddlepaddle-gpu @ .*\n(.*)", (DATA / "format-1/requirements.lock").read_text()
    )[1]
    Path("r.txt").write_text(f"paddlepaddle-gpu==2.6.2 ; os_name == 'posix' {digest}")
    build = fit("dockerfile -r r.txt --offline --json --gpu T4 --python-version 3.12").json["build"]
    assert (build["source"], build["cuda"]) == ("pypi", "11.8")

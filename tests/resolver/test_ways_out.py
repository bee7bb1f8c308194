"""A refusal names a way out, and that way works."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.sentences import has_message
from tests.support.wheels import wheel

PYPI = "resolve --json --offline --source pypi"


@pytest.mark.parametrize("pin", ["paddlepaddle==2.6.0", "--paddle 2.6.0", "paddlepaddle==2.5.2"])
def test_a_paddle_that_is_gone_names_the_nearest(fit, pin):
    refusal = fit(f"{PYPI} --allow-cpu --python-version 3.11 {pin}")
    assert refusal.status == 1
    assert "2.6.2" in refusal.json["suggestions"][0]


def test_so_does_any_other_package(lock, site):
    for version in ("1.0", "1.2", "3.0"):
        site.publish(wheel("aa", version))
    assert any("aa==1.2" in advice for advice in lock("aa==1.1").json["suggestions"])


@pytest.mark.parametrize(
    ("machine", "can_build"),
    [
        ("--gpu H100 --driver 535.54.03 --python-version 3.11 --paddle 2.5.2", True),
        ("--gpu 5090 --driver 580.65.06 --python-version 3.11", False),
        ("--gpu T4 --driver 535.54.03 --python-version 3.13", False),
        ("--gpu T4 --driver 418.87 --python-version 3.11", False),
        ("--gpu T4 --driver 535.54.03 --python-version 3.11 --paddle 2.6.7", False),
    ],
)
def test_building_from_source_is_advised_only_where_it_could_work(fit, machine, can_build):
    suggestions = fit(f"{PYPI} {machine}").json["suggestions"]
    assert any("cmake" in advice for advice in suggestions) == can_build


@pytest.mark.parametrize("python", ["3.10", "3.11"])
def test_the_advice_for_mixed_code_is_tried(fit, python):
    Path("src").mkdir()
    for name in "ab":
        Path(f"src/{name}.py").write_text("import paddle\npaddle.nn\npaddle.fluid.layers.fc")
    Path("src/c.py").write_text("import paddle\npaddle.pir")
    machine = f"{PYPI} --gpu T4 --driver 535.54.03 --python-version {python}"
    advice = fit(f"{machine} --code src").json["suggestions"][-1]
    words = shlex.split(re.search(r'--paddle "\S+"', advice)[0])
    words += [f"--python-version={other}" for other in re.findall(r"Python ([\d.]+\d)", advice)]
    assert fit(machine, *words).status == 0


def test_a_suggestion_names_the_build_that_following_it_gives(fit):
    machine = "resolve --offline --json --gpu K80 --driver 390.48 --python-version 3.12"
    release = fit(f"{machine} --allow-cpu").json["build"]["release"]
    assert has_message(
        fit(machine).json["error"]["hint"], "advice.cpu", build=f"Paddle {release} ..."
    )

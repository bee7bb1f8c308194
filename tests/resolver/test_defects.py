from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from paddle_fit.environment import check
from paddle_fit.resolver import defects
from tests.support.sentences import has_message, sentence
from tests.support.shipped import (
    bundled_builds,
    shipped,
    snapshot_of,
)
from tests.support.wheels import wheel
from tools.measure_compatibility import bisected

CPU = "resolve --offline --json --allow-cpu --python-version 3.11 --platform linux"


def test_a_release_that_is_broken_for_this_use_is_passed_over(fit):
    assert fit(CPU).json["build"]["release"] == "3.2.2"
    assert fit(f"{CPU} --paddle '>=3.3'").json["build"]["release"] == "3.3.1"
    result = fit(f"{CPU} paddleocr").json
    assert result["build"]["release"] == "3.2.2"
    assert "ConvertPirAttribute2RuntimeAttribute" in result["reasons"][0]


def test_a_defect_of_the_cpu_does_not_bind_a_gpu(fit):
    result = fit(f"{CPU} paddleocr --gpu T4 --driver 580.65.06 --paddle '<3.4'").json
    assert result["build"]["release"] == "3.3.1"
    assert not any("ConvertPir" in each for each in result["warnings"])


@pytest.mark.parametrize(
    ("asked", "release", "way_out"),
    [
        ("paddleocr --paddle 3.3.1", "3.3.1", "paddlepaddle==3.2.2"),
        ("numpy==2.4.1", "3.2.2", "numpy<2.4"),
    ],
)
def test_a_pin_on_a_defect_gets_a_warning(fit, asked, release, way_out):
    result = fit(f"{CPU} {asked}").json
    assert result["build"]["release"] == release
    assert any(way_out in each for each in result["warnings"])
    assert ("numpy<2.4" in result["command"]) == ("numpy" not in asked)


def test_avoiding_a_defect_never_changes_a_companions_major(fit):
    result = fit(f"{CPU} paddlex --platform linux-aarch64").json
    assert result["build"]["release"] == "3.2.2"
    assert has_message(result["warnings"], "defect.arm-models")


@pytest.fixture
def ocr(machine):
    for version in ("3.1.1", "3.2.2", "3.3.1"):
        machine.publish_paddle(version, cpu=True)
    machine.site.publish(wheel("paddleocr", "3.7.0", files={"paddleocr/__init__.py": ""}))
    return lambda command: machine.fit(
        f"{command} --json --python {machine.python} --source pypi "
        f"--index-url {machine.site.url}/simple"
    )


def test_doctor_names_the_defect_and_cures_it(ocr):
    assert ocr("install paddleocr --allow-cpu --paddle 3.3.1").json["applied"]
    before = ocr("doctor")
    assert before.causes == ["known-defect"]
    assert "--paddle 3.2.2 --allow-cpu" in before.json["findings"][0]["fix"]
    after = ocr("doctor --fix").json
    assert (after["fixed"], after["build"]["release"]) == (["known-defect"], "3.2.2")


def test_installing_a_companion_moves_a_paddle_that_is_broken_for_it(ocr):
    assert ocr("install --allow-cpu --paddle 3.3.1").json["build"]["release"] == "3.3.1"
    assert ocr("install paddleocr --allow-cpu").json["build"]["release"] == "3.2.2"


def test_a_defect_stays_where_avoiding_it_would_break_an_installed_package(machine, ocr):
    machine.site.publish(wheel("app", "1", ["paddlepaddle>=3.3"]))
    assert ocr("install app --allow-cpu --paddle 3.3.1").json["applied"]
    assert ocr("install paddleocr --allow-cpu --dry-run").json["build"]["release"] == "3.3.1"


def test_a_lock_keeps_its_pins_and_says_how_to_move(machine):
    machine.site.publish(wheel("numpy", "2.4.0"))
    machine.publish_paddle("2.6.2")
    assert machine.run("lock").json["packages"]["numpy"] == "2.1.0"
    machine.run("lock -P numpy==2.4.0")
    again = machine.run("lock").json
    assert again["packages"]["numpy"] == "2.4.0"
    assert any("-P numpy" in each for each in again["warnings"])


def test_a_repair_stays_in_the_users_release(machine):
    machine.publish_paddle("2.6.1", cpu=True)
    machine.publish_paddle("3.1.0")
    machine.pip("install", "paddlepaddle==2.6.1", "numpy<2", "setuptools")
    after = machine.run("doctor --fix").json
    assert (after["build"]["project"], after["build"]["release"]) == ("paddlepaddle-gpu", "2.6.1")
    upgrade = machine.run("install --upgrade --dry-run").json
    assert any("--code" in each for each in upgrade["warnings"])


@pytest.mark.parametrize(
    ("stage", "gpu_build", "installed", "fails"),
    [
        ("training:cpu", False, [], True),
        ("inference:cpu", False, [], False),
        ("inference:cpu", False, ["paddleocr"], True),
        ("inference:cpu", True, ["paddleocr"], False),
        ("inference:gpu", True, ["paddleocr"], True),
        ("onednn:cpu", False, ["paddleocr"], False),
        ("scalars:cpu", False, ["paddlex"], True),
        ("half:gpu", True, [], False),
        ("run:paddleocr", False, ["paddleocr"], True),
        ("run:paddleocr", True, ["paddleocr"], False),
    ],
)
def test_a_failure_counts_where_something_installed_takes_that_path(
    monkeypatch, stage, gpu_build, installed, fails
):
    def run_stages(result, _python, stages, **_):
        result.failures += [check.StageFailure(stage, "broken")] * (stage in stages)

    monkeypatch.setattr(check, "run_stages", run_stages)
    result = check.check_installation("python", installed, installed, gpu_build=gpu_build)
    assert (len(result.failures), len(result.warnings)) == (fails, not fails)


def test_every_defect_has_its_words_and_its_culprit():
    for defect in (*shipped("compatibility.json")["defects"], *shipped("defects.json")["defects"]):
        kind, _, name = defect.get("stage", "").partition(":")
        symptom = f"in-{name if kind == 'run' else kind}" if kind else defect["id"]
        assert ("measured" if kind else "reported") in sentence(f"defect.{symptom}")
        beside = [Requirement(text).name for text in defect.get("beside", ())]
        assert defect.get("culprit", "paddlepaddle") in ("paddlepaddle", *beside)


def test_the_releases_on_offer_are_those_that_passed():
    passing = defects.known_to_pass({"paddleocr": Version("3.7.0")})
    assert Version("3.2.2") in passing and not {Version("2.6.2"), Version("3.3.1")} & set(passing)
    assert defects.known_to_pass({"paddleocr": Version("9")}) == []


@pytest.mark.parametrize("truth", ["aaaaaaaaa", "abbbbbbcc", "aaaabaaaa", "abcdefghi"])
def test_bisection_finds_every_boundary_around_its_seeds(truth):
    asked = []
    found = bisected(range(9), lambda place: asked.append(place) or truth[place], [4])
    assert "".join(found) == truth and len(asked) == len(set(asked))


@pytest.mark.parametrize(
    ("release", "platform", "gpu", "source", "has_it"),
    [
        ("3.2.0", "windows", "RTX 5060", "paddle.nn.CTCLoss()", True),
        (
            "3.2.0",
            "windows",
            "RTX 5060",
            "from paddle.nn import functional as F\nF.ctc_loss()",
            True,
        ),
        ("3.2.1", "windows", "RTX 5060", "paddle.nn.CTCLoss()", False),
        ("3.2.0", "linux", "RTX 5060", "paddle.nn.CTCLoss()", False),
        ("3.2.0", "windows", "RTX 4090", "paddle.nn.CTCLoss()", False),
        ("3.2.0", "windows", "RTX 5060", "paddle.nn.Linear()", False),
    ],
)
def test_the_ctc_loss_is_a_defect_only_where_it_is_met(fit, release, platform, gpu, source, has_it):
    Path("train.py").write_text(f"import paddle\n{source}")
    matrix = snapshot_of(*bundled_builds(version=release, cuda="12.9", platform=platform))
    machine = f"--gpu '{gpu}' --platform {platform} --python-version 3.11"
    result = fit(f"resolve --offline --json --code train.py --matrix {matrix} {machine}").json
    assert result["build"]["release"] == release
    found = [text for text in result["warnings"] if has_message(text, "defect.ctc-loss")]
    assert [">=3.2.1" in text for text in found] == [True] * has_it

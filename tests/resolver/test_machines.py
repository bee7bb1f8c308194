import pytest

from tests.support.data import cases
from tests.support.sentences import has_message


@pytest.mark.parametrize("case", cases("machines.toml", "machine"), ids=lambda case: case["flags"])
def test_a_reported_machine_gets_its_answer(fit, case):
    result = fit(f"resolve --offline --json {case['flags']}")
    build = result.json["build"]
    if case.get("fits", True):
        assert result.status == 0
        assert {key: build[key] for key in ("release", "version", "cuda") if key in case} == {
            key: case[key] for key in ("release", "version", "cuda") if key in case
        }
        assert any(word.partition("#")[0].endswith(build["url"]) for word in result.json["command"])
        assert case.get("command_has", "pip") in result.json["command"]
        assert any(part in build["url"] for part in case.get("url_has_any", [""]))
        assert result.json["warnings"] or not case.get("warns")
    else:
        assert (result.status, build, result.json["command"]) == (1, None, None)
    assert case.get("mentions", "").lower() in result.err.lower()


def test_the_words_of_a_refusal(fit):
    result = fit(
        "resolve --offline --gpu 'Quadro P5000' --driver 11.7 --python-version 3.8 --glibc 2.31 "
        "--paddle 2.5.1.post117"
    )
    assert result.out == ""
    assert result.err.splitlines() == [
        "No build fits Quadro P5000 (compute capability 6.1), a CUDA 11.7 driver, Python 3.8, "
        "linux with glibc 2.31.",
        "  Paddle 2.5.1.post117 (CUDA 11.7) has no kernels for Quadro P5000 (compute capability "
        "6.1): it is compiled for 7.0 7.5 8.0 8.6 (reported).",
        "What would help:",
        "  With 2.5.1, the nearest release that works, in place of the one that is asked for: "
        "Paddle 2.5.1.post112 (CUDA 11.2, pascal).",
        "  With another release of Paddle than was asked for: Paddle 3.0.0 (CUDA 11.8). Code that "
        "was written for Paddle 2.x may break on 3.0.0. `--code PATH` finds the releases "
        "that have all the names that your program uses.",
        "  Or build Paddle 2.5.1 from source, with CUDA 11.7: "
        "cmake .. -DWITH_GPU=ON -DCUDA_ARCH_NAME=Manual "
        '-DCUDA_ARCH_BIN="61"',
    ]


@pytest.mark.parametrize(
    ("flags", "advice", "fields"),
    [
        (
            "--gpu H100 --driver 470.57.02 --python-version 3.12",
            "advice.newer-driver",
            {"version": "525.60.13"},
        ),
        (
            "--gpu A100 --driver 12.0 --python-version 3.6 --source pypi",
            "advice.older-python",
            {"version": "3.7"},
        ),
        (
            "--gpu A100 --driver 418.87 --python-version 3.6 --source pypi",
            "advice.machine",
            {"changes": "...450.80.02...3.7"},
        ),
        ("--gpu P100 --gpu 5090 --driver 580 --python-version 3.12", "advice.split", {}),
    ],
)
def test_the_smallest_change_is_named(fit, flags, advice, fields):
    assert has_message(fit(f"resolve --offline {flags}").err, advice, **fields)


def test_explain_lists_every_candidate(fit):
    result = fit(
        "explain --offline --json --source pypi --gpu P100 --driver 535 --python-version 3.10 "
        "--paddle '>=2.4'"
    )
    verdicts = {c["version"]: [r["rule"] for r in c["reasons"]] for c in result.json["candidates"]}
    assert verdicts["2.6.2"] == ["arch"] and verdicts["2.4.2"] == []
    assert verdicts["2.5.0"] == ["arch", "system-library"] and len(verdicts) == 9

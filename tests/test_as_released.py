"""Calls that worked with release 0.1, and mistakes that deserve a clear error."""

import pickle
from pathlib import Path

import pytest

import paddle_fit
from paddle_fit import Options

T4 = "--offline --gpu T4 --driver 535.54.03 --python-version 3.11"
OPTIONS = Options(["T4"], "535.54.03", python_version="3.11", offline=True)


def test_its_bundled_snapshot_still_answers_to_its_id(fit):
    assert fit(f"resolve --json {T4} --matrix 5a9ba3").json["matrix"] == "5a9ba3aa1abc"


def test_a_bare_resolve_needs_neither_pips_resolver_nor_an_interpreter(fit, monkeypatch):
    monkeypatch.setenv("PIP_NO_DEPS", "1")
    assert fit(f"resolve {T4} --python gone").status == 0


def test_none_and_numbers_serve_as_arguments():
    numeric = OPTIONS._replace(gpu=[7.5], driver=535)
    assert paddle_fit.resolve(None, numeric)["build"] == paddle_fit.resolve([], OPTIONS)["build"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: paddle_fit.install(OPTIONS),
        lambda: paddle_fit.doctor(".venv"),
        lambda: paddle_fit.resolve([], OPTIONS._replace(python_version=3.10)),
        lambda: paddle_fit.diagnose(Path("train.log")),
    ],
)
def test_an_argument_of_the_wrong_kind_is_bad_input(call):
    with pytest.raises(paddle_fit.BadInput):
        call()


def test_a_refusal_crosses_to_another_process():
    with pytest.raises(paddle_fit.NothingFits) as caught:
        paddle_fit.resolve([], OPTIONS._replace(gpu=["2.0"]))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.reasons) == (str(caught.value), caught.value.reasons)

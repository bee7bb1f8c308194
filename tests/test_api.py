"""Each function returns what its command prints as JSON."""

import json
import shutil
from pathlib import Path

import pytest

import paddle_fit
from tests.support.wheels import paddle_wheel, save

DESCRIBED = paddle_fit.Options(gpu=["T4"], driver="535", python_version="3.12", offline=True)
LOG = "CUDA error(209), no kernel image is available for execution on the device"


@pytest.fixture
def options(machine):
    url = machine.site.url
    return paddle_fit.Options(
        gpu=["3090"],
        driver="535.54.03",
        python=machine.python,
        source=[f"{url}/stable/"],
        index_url=f"{url}/simple",
    )


def printed(fit, command, options):
    words = [
        f"--{field.replace('_', '-')}" + ("" if item is True else f"={item}")
        for field, value in options._asdict().items()
        for item in (value if isinstance(value, list) else [value])
        if item
    ]
    return fit(f"{command} --json", *words).json


@pytest.mark.parametrize("name", ["resolve", "explain", "dockerfile"])
def test_choosing(fit, capsys, monkeypatch, name):
    monkeypatch.delenv("PADDLE_FIT_PYTHON")
    returned = getattr(paddle_fit, name)(["paddleocr"], DESCRIBED)
    assert capsys.readouterr() == ("", "")
    assert returned["build"] and returned == printed(fit, f"{name} paddleocr", DESCRIBED)


def test_explain_returns_a_refusal_and_resolve_raises_it(fit):
    hopeless = DESCRIBED._replace(driver="390.12")
    assert paddle_fit.explain(options=hopeless) == printed(fit, "explain", hopeless)
    with pytest.raises(paddle_fit.NothingFits) as refusal:
        paddle_fit.resolve(options=hopeless)
    assert refusal.value.suggestions == printed(fit, "resolve", hopeless)["suggestions"]


def test_looking(fit):
    Path("a.log").write_text(LOG)
    wheel = save(Path("wheels"), paddle_wheel())
    assert paddle_fit.diagnose(LOG) == fit("diagnose --json a.log").json
    assert paddle_fit.inspect(wheel) == fit("inspect --json", wheel).json
    here = paddle_fit.Options(gpu=["T4"], driver="535")
    assert paddle_fit.detect(here) == printed(fit, "detect", here)


def test_locking(fit, options):
    printed(fit, "lock numpy", options)  # The first run learns, which changes the snapshot's id.
    text = paddle_fit.lock("numpy", options, output=Path("requirements.lock"))
    assert text == Path("requirements.lock").read_text()
    assert text.json == printed(fit, "lock numpy", options)
    assert paddle_fit.check_lock(options=options) == printed(fit, "lock --check", options)


def test_installing_linking_and_examining(fit, machine, options, capsys):
    def emptied():
        shutil.rmtree(machine.packages)
        machine.packages.mkdir()

    printed(fit, "install", options)
    emptied()
    returned = [
        getattr(paddle_fit, name)(options=options) for name in ("install", "link", "doctor")
    ]
    assert capsys.readouterr() == ("", "") and returned[0]["check"]["passed"]
    emptied()
    assert returned == [printed(fit, name, options) for name in ("install", "link", "doctor")]
    assert json.loads(json.dumps(returned)) == returned


def test_events_tell_the_plan_and_then_the_progress(options):
    events = []
    paddle_fit.install(options=options, on_event=events.append)
    plan = next(event for event in events if event.kind == "plan")
    *_, last = (e for e in events[events.index(plan) :] if e.message == "Downloading")
    assert "+ numpy 1.26.4" in plan.message and last.done == last.total == plan.total > 0


def test_a_callback_that_raises_at_the_plan_leaves_the_environment_alone(machine, options):
    def decline(event):
        if event.kind == "plan":
            raise InterruptedError

    with pytest.raises(InterruptedError):
        paddle_fit.install(options=options, on_event=decline)
    assert not list(machine.packages.iterdir())


def test_every_public_name_exists():
    assert all(getattr(paddle_fit, name) for name in paddle_fit.__all__)

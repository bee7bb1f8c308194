"""The real Windows wheels, on Windows or under Wine: ``./run-tests-wine -m real -k windows``."""

import subprocess
from pathlib import Path

import pytest

from tests.support.systems import only_on_windows

pytestmark = [pytest.mark.real, only_on_windows]
RTX_3090 = '--source pypi --gpu "RTX 3090" --driver 536.23'
CUDNN = "import paddle; print(paddle.device.get_cudnn_version())"


def test_install_link_and_repair(fit, venv):
    env = venv()
    flags = f"{RTX_3090} --python {env.python}"
    installed = fit(f"install --paddle 2.6.2 {flags}")
    assert installed.status == 0, installed
    assert env.computes() and env.says(CUDNN).startswith("8")
    examined = fit(f"doctor {flags}")
    assert examined.status == 0, examined

    libs = env.folder / "Lib/site-packages/paddle/libs"
    before = sorted(libs.iterdir())
    for _ in range(2):
        assert fit(f"link {flags}").status == 0
        assert sorted(libs.iterdir()) == before
    assert (libs / "cudnn64_8.dll").samefile(libs.parents[1] / "nvidia/cudnn/bin/cudnn64_8.dll")

    (libs / "cudnn64_8.dll").unlink()
    assert fit(f"doctor {flags}").status == 1
    repaired = fit(f"doctor --fix --yes {flags}")
    assert repaired.status == 0, repaired
    assert env.says(CUDNN).startswith("8")

    env.pip("uninstall", "-y", "paddlepaddle-gpu")
    assert not libs.parent.exists()


def test_a_lock_installs_with_pip(fit, venv):
    env = venv()
    assert fit(f"lock {RTX_3090} --python {env.python}").status == 0
    env.pip("install", "--no-compile", "--require-hashes", "-r", "requirements.lock")
    env.pip("check")
    assert fit(f"link {RTX_3090} --python {env.python}").status == 0
    assert env.computes() and env.says(CUDNN).startswith("8")


def test_the_printed_command_runs_in_cmd(fit, venv):
    env = venv()
    printed = fit(f'resolve "six>1,<2" {RTX_3090} --python {env.python} --shell cmd').out
    activate = Path(env.python).with_name("activate.bat")
    Path("install.bat").write_text(f'call "{activate}"\n{printed}')
    done = subprocess.run(["cmd", "/c", "install.bat"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert env.computes() and env.says("import six; print(six.__version__)").startswith("1.")


def test_replacing_packages_that_paddle_fit_has_loaded(venv):
    """Two of them are DLLs, and it lives in the environment that it changes."""
    env = venv()
    env.pip("install", "--no-compile", str(Path(__file__).parents[2]))
    older = ["isal==1.7.0", "charset-normalizer==3.4.0", "packaging==26.1"]
    flags = ["--source", "pypi", "--allow-cpu", "--paddle", "2.6.2", "--python", env.python]
    done = env.run("-m", "paddle_fit", "install", *older, *flags)
    assert done.returncode == 0, done.stderr[-2000:]
    assert set(older) <= set(env.run("-m", "pip", "freeze").stdout.split())
    assert env.run("-m", "paddle_fit", "doctor", *flags[:3], *flags[-2:]).returncode == 0

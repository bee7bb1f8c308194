"""An index with two small builds of Paddle 3, and a way to lock from it."""

import pytest

from tests.support.wheels import paddle_wheel, wheel


@pytest.fixture
def lock(fit, site):
    for version in ("1.0", "2.0"):
        site.publish(wheel("nvidia-cudnn-cu12", version))
    site.publish_in_channel(
        "cu126",
        paddle_wheel("3.6.0", requires=["nvidia-cudnn-cu12==2.0"], tag="py3-none-linux_x86_64"),
    )
    site.publish_in_channel(
        "cu126",
        paddle_wheel(
            "3.5.0",
            requires=["nvidia-cudnn-cu12==1.0"],
            tag="py3-none-linux_x86_64",
            archs=[70, 80],
        ),
    )
    machine = "--driver 12.6 --python-version 3.11"

    def run(words="", gpu="--gpu A100", command="lock"):
        return fit(
            f"{command} --json --source {site.url}/stable/ --index-url {site.url}/simple {gpu} "
            f"{machine} {words}"
        )

    return run


def pins(result):
    assert result.status == 0, result.err
    return {
        name: version
        for name, version in result.json["packages"].items()
        if not name.startswith("nvidia")
    }

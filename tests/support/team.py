"""A project with several targets, and an index with small builds of Paddle 3 for them."""

from pathlib import Path

import pytest

from tests.support.wheels import paddle_wheel, wheel

LINUX, WINDOWS, MAC = (
    f"py3-none-{tag}" for tag in ("manylinux1_x86_64", "win_amd64", "macosx_11_0_arm64")
)
TARGETS = {
    "old": 'gpu = "V100"\ndriver = "560.35.03"',
    "serve": 'gpu = ["A100"]\ndriver = "560.35.03"',
    "new": 'gpu = "RTX 5090"\ndriver = "580.65.06"',
    "laptop": 'gpu = "RTX 3060"\ndriver = "560.94"\nplatform = "windows"',
    "mac": 'platform = "macos"',
    "ci": "",
}
PYPROJECT = Path("pyproject.toml")


class Team:
    def __init__(self, fit, site):
        self.fit, self.site = fit, site
        for version in ("1.0", "2.0"):
            site.publish(wheel("aa", version))
        for suffix, cuda, archs in (("cu12", "12.6", [70, 80]), ("cu13", "13.0", [80, 120])):
            site.publish(wheel(f"nvidia-cudnn-{suffix}", "9.5"))
            for tag in (LINUX, WINDOWS):
                needs = [f"nvidia-cudnn-{suffix}==9.5"]
                made = paddle_wheel("3.6.0", cuda, archs=archs, requires=needs, tag=tag)
                site.publish_in_channel(f"cu{cuda.replace('.', '')}", made)
        for version in ("3.6.0", "3.7.0"):
            for tag in (LINUX, MAC):
                site.publish(paddle_wheel(version, tag=tag, cpu=True))

    def write(self, *targets, dependencies='["aa"]', table="", more="", python="3.11"):
        url = self.site.url
        tables = (f"\n[tool.paddle-fit.targets.{name}]\n{TARGETS[name]}\n" for name in targets)
        PYPROJECT.write_text(
            f'[project]\nname = "app"\nversion = "1"\ndependencies = {dependencies}\n{more}\n'
            f'[tool.paddle-fit]\nsource = ["{url}/stable/", "pypi"]\nindex-url = "{url}/simple"\n'
            f'python-version = "{python}"\n{table}\n{"".join(tables)}'
        )

    def lock(self, words=""):
        """Each target's packages."""
        result = self.fit(f"lock --json {words}")
        assert result.status == 0, result.err
        return {name: e["packages"] for e in result.json["locks"] for name in e["names"]}


@pytest.fixture
def team(fit, site):
    return Team(fit, site)


def locks():
    return {path.name: path.read_text() for path in Path().glob("*lock*")}

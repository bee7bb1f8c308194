"""A plan as a pip command, and options as the paddle-fit flags that give them."""

from __future__ import annotations

from paddle_fit.model.build import PROJECTS
from paddle_fit.model.dependency import PADDLE
from paddle_fit.model.options import Options
from paddle_fit.model.plan import Plan
from paddle_fit.model.release import Release
from paddle_fit.text import one_line, without_credentials


def pin(release: Release) -> str:
    if release.links and (release.direct or release.name in PROJECTS):
        return f"{release.name} @ {without_credentials(release.links[0].url)}"
    return f"{release.name}=={release.version}"


def pip_command(plan: Plan, python: str = "python", index_url: str | None = None) -> list[str]:
    """Paddle by its URL, since its name and version do not tell builds apart; the rest by name."""
    file = plan.file
    paddle = f"{plan.build.project} @ {file.url}" + (
        f"#sha256={file.sha256}" if file.sha256 else ""
    )
    command = [python, "-m", "pip", "install"]
    if index_url:
        command += ["--index-url", without_credentials(index_url)]
    others = [release for release, _ in plan.packages if release.name not in PROJECTS]
    if plan.needs_no_deps:
        # Left to itself, pip would install the other Paddle package over this one.
        return [*command, "--no-deps", paddle, *map(pin, others)]
    asked = [each for each, parent in plan.edges if not parent and each.name != PADDLE]
    texts = (without_credentials(each.text) for each in (*asked, *plan.undeclared_bounds))
    return [*command, paddle, *dict.fromkeys(texts)]


def flags(options: Options) -> list[str]:
    words = []
    for field, value in options._asdict().items():
        flag = f"--{field.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value:
            for each in [value] if isinstance(value, str) else value:
                words += [flag, without_credentials(each if each.isprintable() else one_line(each))]
    return words

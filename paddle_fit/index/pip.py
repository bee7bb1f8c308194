"""Running pip with the index settings in force, so that builds find their requirements."""

from __future__ import annotations

from collections.abc import Sequence

from paddle_fit.errors import OperationFailed
from paddle_fit.model.message import Message, Words
from paddle_fit.net.http import Http
from paddle_fit.processes import run
from paddle_fit.text import last_lines

BUILD_SECONDS = 3600


def run_pip(pip: Sequence[str], arguments: Sequence[str], http: Http, task: Words) -> str:
    config = http.config
    # In variables, not flags: other users can read a command line, and URLs hold credentials.
    env = {
        # The pip that builds may be ours, which does not read the served environment's pip.conf.
        **{f"PIP_{s.key.upper().replace('-', '_')}": s.value for s in config.for_builds},
        "PIP_INDEX_URL": config.index_url,
        "PIP_EXTRA_INDEX_URL": " ".join(config.extra_index_urls),
        "PIP_FIND_LINKS": " ".join(config.find_links),
        "PIP_TRUSTED_HOST": " ".join(config.trusted_hosts),
        "PIP_NO_INDEX": str(int(config.no_index or http.offline)),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_REQUIRE_HASHES": "0",
        "PIP_NO_INPUT": "1",
        "PIP_NO_CACHE_DIR": "off",  # Any value disables it, and pip 18 crashes on a true one.
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    outcome = run([*pip, *arguments], BUILD_SECONDS, env, tethered=True)
    if outcome.status != 0:
        raise OperationFailed(
            Message(
                "index.pip-failed",
                task=task,
                output=last_lines(outcome.stderr or outcome.stdout, 14),
            )
        )
    return outcome.stdout

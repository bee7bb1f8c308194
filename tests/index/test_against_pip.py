"""Seeded requirements files and settings, read by the installed pip's own code and by ours."""

import os
import random
import sys
from functools import partial
from pathlib import Path

import pytest
from packaging.markers import default_environment
from packaging.utils import canonicalize_name

from paddle_fit import BadInput
from paddle_fit._util.cache import Cache
from paddle_fit.model.options import InputNames
from paddle_fit.net.http import Http
from paddle_fit.net.pipconfig import read_pip_config
from paddle_fit.project.requirements import read_inputs
from tests.support.wheels import save, wheel

pytest.importorskip("pip", minversion="26.3", reason="Python 3.9 has no such pip")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="backslashes differ on purpose")

CASES = 250
NAMES = ["aa", "b-b", "cc"]
FILES = ["r.txt", "sub/one.txt", "sub/deep/two.txt", "three.txt"]
WHEEL = "wheels/dd-1-py2.py3-none-any.whl"


def name_list(rng):
    return ",".join(rng.choices(["aa", "B_b", "cc", ":all:", ":none:"], k=rng.randint(1, 3)))


def index(rng):
    return f"https://{rng.choice('pqr')}.test/simple"


def option(rng):
    name, value = rng.choice(
        [
            (rng.choice(["-i", "--index-url", "--pypi-url", "--index"]), index(rng)),
            (rng.choice(["--extra-index-url", "--extra"]), index(rng)),
            ("--extra-index-url", "https://${HOST}/${UNSET}"),
            (rng.choice(["-f", "--find-links"]), rng.choice(["wheels", "deep", "..", index(rng)])),
            ("-f", rng.choice(["'my wheels'", r"my\ wheels"])),
            ("--trusted-host", rng.choice(["p.test", "q.test:8080"])),
            (rng.choice(["--only-binary", "--no-binary"]), name_list(rng)),
            (rng.choice(["--all-releases", "--only-final"]), name_list(rng)),
            (rng.choice(["--pre", "--prefer-binary", "--no-index", "--require-hashes"]), None),
        ]
    )
    if value is None:
        return name
    return name + rng.choice([" ", "  ", "=" if name.startswith("--") else ""]) + value


def requirement(rng):
    marker = rng.choice(["", "", "; os_name != 'x'", " ; os_name == 'x'", "; extra == 'x'"])
    if rng.random() < 0.25:
        url = Path(WHEEL).resolve().as_uri()
        forms = [WHEEL, f"./{WHEEL}", url, f"dd @ {url}", "dd@https://p.test/dd-1-py3-none-any.whl"]
        text = rng.choice(forms) + marker
    elif rng.random() < 0.1:
        text = "./gone-1-cp311-cp311-win_amd64.whl ; os_name == 'x'"
    else:
        versions = ["", "==1", " >= 1, <3", "~=1.2", " (>=2)", "==${VERSION}", "!=1.*"]
        text = rng.choice(["aa", "B_b", "b.b", "cc[x, y]"]) + rng.choice(versions) + marker
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        text += rng.choice([" ", " \\\n    "]) + f"--hash=sha256:{rng.choice('aB1') * 64}"
    return text + rng.choice(["", "", "", "", " -C a=b", f" {option(rng)}"])


def include(rng, file):
    path = Path(rng.choice(FILES[FILES.index(file) + 1 :])).resolve()
    relative = os.path.relpath(path, Path(file).parent)
    flag = rng.choice(["-r ", "-c ", "-r", "--constraint=", "--requirement "])
    return flag + rng.choice([relative, relative, str(path), path.as_uri()])


def line(rng, file):
    kind = rng.random()
    if kind < 0.01:
        return rng.choice(["--nonsense", "aa=1", "-i", "--no", "--no-binary --pre", "-r gone", "'"])
    if kind < 0.45:
        text = requirement(rng)
    elif kind < 0.65 and file != FILES[-1]:
        text = include(rng, file) + rng.choice(["", "", "", f" {option(rng)}"])
    elif kind < 0.95:
        text = " ".join(option(rng) for _ in range(rng.choice([1, 1, 1, 2, 3])))
    else:
        text = rng.choice(["", "# aa", "  # aa \\", "\\"])
    ends = [""] * 12 + [" # why", "\t#", " # why \\", " # why \\ ", " \\\n# why"]
    return text if text == "\\" else rng.choice(["", "", "  "]) + text + rng.choice(ends)


def settings(rng):
    choices = {
        "index-url": index(rng),
        "pypi-url": index(rng),
        "extra-index-url": f"{index(rng)} {index(rng)}",
        "find-links": "wheels",
        "no-index": rng.choice(["no", "0", "False", "yes"]),
        "only-binary": name_list(rng),
        "no-binary": name_list(rng),
        "all-releases": name_list(rng),
        "only-final": name_list(rng),
        "prefer-binary": rng.choice(["on", "off"]),
        "timeout": "3",
        "default-timeout": "4.5",
        "constraint": FILES[-1],
        "uploaded-prior-to": rng.choice(["2024-02-03", "2024-02-03T04:05:06.7Z"]),
    }
    keys = rng.sample(sorted(choices), rng.randint(0, 3))
    return {key: rng.choice([choices[key]] * 5 + [""]) for key in keys}


def as_url(place):
    return place if "://" in place else Path(os.path.abspath(place)).as_uri()


def entry(requirement, url, constraint, hashes):
    wanted = url or frozenset(map(str, requirement.specifier))
    name = canonicalize_name(requirement.name)
    return name, wanted, frozenset(requirement.extras), constraint, frozenset(hashes)


def as_pip_reads():
    from pip._internal.cli.cmdoptions import check_release_control_exclusive
    from pip._internal.commands import create_command
    from pip._internal.network.session import PipSession

    command = create_command("install")
    options, _ = command.parse_args(["-r", FILES[0]])
    check_release_control_exclusive(options)
    options.no_require_hashes = False
    with PipSession(trusted_hosts=options.trusted_hosts) as session:
        finder = command._build_package_finder(options, session)
        found = command.get_requirements([], options, finder, session)
        formats = finder.format_control.get_allowed_formats
        return {
            "entries": {
                entry(
                    parsed.req,
                    parsed.link and parsed.link.url,
                    parsed.constraint,
                    map(str.lower, parsed.hash_options.get("sha256", ())),
                )
                for parsed in found
                if parsed.match_markers()
            },
            "indexes": (finder.index_urls[:1], set(finder.index_urls)),
            "find-links": set(map(as_url, finder.find_links)),
            "trusted": set(finder.trusted_hosts),
            "binary": [None if len(formats(n)) == 2 else "binary" in formats(n) for n in NAMES],
            "prereleases": [finder.release_control.allows_prereleases(name) for name in NAMES],
            "others": (finder.prefer_binary, options.timeout, options.uploaded_prior_to),
        }


def as_we_read():
    http = Http(read_pip_config(), Cache())
    inputs = read_inputs(http, InputNames(files=FILES[:1]), markers=lambda: [default_environment()])
    config = http.config.with_options(inputs.options)
    indexes = [] if config.no_index else [config.index_url, *config.extra_index_urls]
    return {
        "entries": {
            entry(parsed.requirement, parsed.requirement.url, constraint, parsed.hashes)
            for constraint, listed in ((False, inputs.requirements), (True, inputs.constraints))
            for parsed in listed
            if not parsed.requirement.marker or parsed.requirement.marker.evaluate({"extra": ""})
        },
        "indexes": (indexes[:1], set(indexes)),
        "find-links": set(map(as_url, config.find_links)),
        "trusted": set(config.trusted_hosts),
        "binary": [config.binary.side_of(name) for name in NAMES],
        "prereleases": [config.prereleases.side_of(name) for name in NAMES],
        "others": (config.prefer_binary, config.timeout, config.uploaded_prior_to),
    }


def write_case(rng, monkeypatch):
    for file in FILES:
        lines = [line(rng, file) for _ in range(rng.randint(0, 6))]
        Path(file).write_bytes("\n".join(lines).replace("\n", rng.choice(["\n", "\r\n"])).encode())
    Path("pip.conf").write_text(
        "".join(
            f"[{section}]\n" + "".join(f"{k} = {v}\n" for k, v in settings(rng).items())
            for section in rng.sample(["global", "install", "download"], 2)
        )
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    for key, value in settings(rng).items():
        monkeypatch.setenv(f"PIP_{key.upper().replace('-', '_')}", value)


def test_seeded_files_and_settings_mean_what_they_mean_to_pip(monkeypatch):
    from pip._internal.cli import cmdoptions
    from pip._internal.exceptions import PipError

    Path("sub/deep").mkdir(parents=True)
    Path("my wheels").mkdir()
    save(Path("wheels"), wheel("dd", "1"))
    monkeypatch.setenv("HOST", "s.test")
    monkeypatch.setenv("VERSION", "2.0")
    read = refused = 0
    for seed in range(CASES):
        with monkeypatch.context() as patch:
            write_case(random.Random(seed), patch)
            # pip shares these defaults between parsers, and adds to them.
            for factory in vars(cmdoptions).values():
                if isinstance(factory, partial) and factory.keywords.get("default") == []:
                    patch.setitem(factory.keywords, "default", [])
            case = f"seed {seed}: " + str({file: Path(file).read_text() for file in FILES})
            try:
                expected = as_pip_reads()
            except PipError:
                refused += 1
                with pytest.raises(BadInput):
                    print(case, as_we_read())
            else:
                read += 1
                assert as_we_read() == expected, case
    assert read > CASES * 0.7 and refused

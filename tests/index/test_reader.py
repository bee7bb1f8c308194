from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import paddle_fit
from paddle_fit import BadInput
from paddle_fit.model.options import InputNames
from paddle_fit.project.requirements import read_inputs
from tests.support.data import as_people_save_it
from tests.support.locking import pins
from tests.support.refusals import refused
from tests.support.sentences import has_message
from tests.support.wheels import save, wheel

SAMPLE = """\
# 依赖
-i https://${WHO}@index.test/simple
--extra-index-url=https://other.test  # why
-c sub/pins.txt
Pillow >= 9 ; python_version < "4"
ocr[All]==1 \\
    --hash=sha256:HASH
""".replace("HASH", "AB" * 32)
MACHINE = paddle_fit.Options(gpu=["T4"], python_version="3.11", paddle="2.6.2", offline=True)


def test_a_requirements_file_however_it_was_saved(http, monkeypatch):
    monkeypatch.setenv("WHO", "me:secret")
    Path("sub").mkdir()
    Path("sub/pins.txt").write_text("-c more.txt")
    Path("sub/more.txt").write_text("numpy<2")
    for data in as_people_save_it(SAMPLE):
        Path("r.txt").write_bytes(data)
        inputs = read_inputs(http, InputNames(files=["r.txt"]))
        assert [
            (entry.name, str(entry.requirement.specifier), entry.hashes)
            for entry in inputs.requirements
        ] == [
            ("pillow", ">=9", set()),
            ("ocr", "==1", {"ab" * 32}),
        ]
        assert [entry.name for entry in inputs.constraints] == ["numpy"]
        config = http.config.with_options(inputs.options)
        assert (config.index_url, config.extra_index_urls) == (
            "https://me:secret@index.test/simple",
            ("https://other.test",),
        )


@pytest.mark.parametrize(
    ("text", "line", "message", "values"),
    [
        ("a\n\nb=1\n", "3", "inputs.invalid-requirement", ["'b=1'"]),
        ("a==1 --hash=sha256:../../x", "1", "inputs.no-valid-hash", []),
        (f"a==1 --hash=sha512:{'a' * 128}", "1", "inputs.other-hash", ["--hash=sha512"]),
        ("-f file://[/x", "1", "inputs.bad-line", ["Invalid IPv6 URL"]),
        ("--group dev", "1", "inputs.no-such-option", ["--group"]),
        ("--nonsense", "1", "inputs.no-such-option", ["--nonsense"]),
        ("a\n-r gone.txt", "2", "inputs.no-included-file", ["gone.txt"]),
        ("-e requests", "1", "inputs.no-such-path", []),  # A folder, even without a slash.
    ],
)
def test_an_error_names_its_line(text, line, message, values):
    Path("r.txt").write_text(text)
    with refused(message, *values) as caught:
        paddle_fit.resolve([], MACHINE, files="r.txt")
    assert has_message(caught.value.message, "inputs.line", file="r.txt", number=line)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("r.txt", "# coding: klingon\na", ("inputs.wrong-coding", "r.txt", "klingon")),
        ("r.txt", "-r ./r.txt", ("inputs.endless-includes", "r.txt -> r.txt")),
        ("pylock.toml", "", ("inputs.lock-as-requirements",)),
        (
            "pyproject.toml",
            "[project]\ndependencies = [1]",
            ("manifest.strings", "project.dependencies", "[1]"),
        ),
        ("pyproject.toml", "[tool.black]", ("manifest.no-dependencies",)),
        (
            "pyproject.toml",
            '[project]\ndependencies = [\n "a",\n "b ~ 1"]',
            ("inputs.line", "pyproject.toml", " 4"),
        ),
        ("pyproject.toml", "[project", ("inputs.invalid-toml",)),
    ],
)
def test_an_error_names_its_file(name, text, expected):
    Path(name).write_text(text)
    with refused(*expected):
        paddle_fit.resolve([], MACHINE, files=name)


@given(st.text("ab1=<>[],;'\" -\\#\n@", max_size=30))
def test_fuzzed_files_are_read_or_refused(http, text):
    Path("r.txt").write_text(text)
    try:
        assert all(
            entry.name for entry in read_inputs(http, InputNames(files=["r.txt"])).requirements
        )
    except BadInput as error:
        assert has_message(error.message, "inputs.line", file="r.txt")


def test_a_declared_coding_is_obeyed(http):
    Path("колёса").mkdir()
    Path("r.txt").write_bytes("\n# -*- coding: cp1251 -*-\n-f колёса".encode("cp1251"))
    assert read_inputs(http, InputNames(files=["r.txt"])).options == (
        ("--find-links", Path("колёса").resolve().as_uri()),
    )


def test_every_local_file_is_recorded(http):
    made = save(Path("wheels"), wheel("aa", "1"))
    Path("r.txt").write_text("-c wheels/c.txt")
    Path("wheels/c.txt").write_text(f"-r {Path('deep.txt').resolve().as_uri()}")
    Path("deep.txt").write_text(made.as_posix())
    assert read_inputs(http, InputNames(files=["r.txt"])).files == tuple(
        Path(name).resolve() for name in ("r.txt", "wheels/c.txt", "deep.txt", made)
    )


def test_a_remote_file_cannot_include_a_local_one(site):
    Path("local.txt").write_text("aa")
    site.files["/r.txt"] = f"-r {Path('local.txt').resolve().as_uri()}".encode()
    with refused("inputs.local-include"):
        paddle_fit.resolve([], MACHINE._replace(offline=False), files=f"{site.url}/r.txt")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PIP_NO_DEPS", "1"),
        ("PIP_GROUP", "dev"),
        ("PIP_PLATFORM", "win_amd64"),
        ("PIP_USE_DEPRECATED", "legacy-resolver"),
        ("PIP_NO_INDEX", "maybe"),
        ("PIP_INDEX_URL", "https://a.test/simple  # a mirror"),
        ("PIP_EXTRA_INDEX_URL", '"https://a.test/simple"'),
        ("PIP_UPLOADED_PRIOR_TO", "last week"),
    ],
)
def test_a_setting_that_is_not_honoured_is_refused_by_name(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(BadInput, match=name):
        paddle_fit.resolve(["aa"], MACHINE)


def test_a_setting_that_is_off_or_for_installs_does_not_stop_a_lock(fit, lock, monkeypatch):
    monkeypatch.setenv("PIP_NO_DEPS", "false")
    monkeypatch.setenv("PIP_TARGET", "elsewhere")
    assert lock().status == 0
    refusal = fit("install --dry-run --offline --gpu T4 --driver 535")
    assert refusal.status == 2 and "PIP_TARGET" in refusal.err


def test_a_marker_counts_as_it_does_to_pip(lock, site):
    site.publish(wheel("aa", "1"))
    Path("r.txt").write_text("aa; os_name != 'x'\nbb ; os_name == 'x'\ncc; extra == 'x'")
    assert pins(lock("-r r.txt")).keys() == {"aa", "paddlepaddle-gpu"}

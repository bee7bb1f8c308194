import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import paddle_fit
from paddle_fit._util.files import decode
from tests.support.sentences import has_message
from tests.support.shipped import SHIPPED

MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
ASCII = st.characters(min_codepoint=32, max_codepoint=126)
WORDS = st.sampled_from(["\n", "numpy<2", "x[a,b]~=1.*", "# ", "依赖", "图像", "说明：", "中", "é"])
TEXTS = st.lists(WORDS | ASCII, max_size=12).map("".join)


@settings(max_examples=300)
@given(TEXTS)
@example("x[a,b]~=1.*\n")
@example("^")
@example("# coding: cp1252\n# 依赖")
def test_text_comes_back_from_utf_8_and_from_every_marked_form_of_unicode(text):
    assert decode(text.encode()) == text
    for encoding in MARKED:
        assert decode(f"\ufeff{text}".encode(encoding)) == text


@pytest.mark.parametrize("encoding", MARKED)
def test_ascii_comes_back_without_a_mark(encoding):
    text = "x[a,b]~=1.*\n"
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


@settings(max_examples=300)
@given(TEXTS, st.sampled_from([0, 1000]))
def test_gbk_comes_back_however_little_of_it_is_chinese(text, ascii_lines):
    # Some GBK is valid UTF-8 as well, and is read as that. This word never is.
    text = "numpy\n" * ascii_lines + text + "依赖"
    assert decode(text.encode("gbk")) == text


def test_the_western_code_page_is_read():
    assert decode("# café\nnumpy".encode("cp1252")) == "# café\nnumpy"


def test_a_file_in_no_known_encoding_is_named(fit):
    Path("in.txt").write_bytes(b"numpy # \x81\n")
    result = fit("resolve --offline --target in.txt")
    assert result.status == 2 and has_message(result.err, "files.unknown-encoding", name="in.txt")


def test_metadata_survives_windows_line_ends_and_a_local_code_page():
    head = b"Name: a\r\nAuthor: Ren\xe9\r\nVersion: 1\r\nRequires-Dist: b\r\n >=2\r\n"
    with zipfile.ZipFile("a-1-py3-none-any.whl", "w") as archive:
        archive.writestr("a-1.dist-info/METADATA", head + b"\r\nRequires-Dist: prose\r\n")
    found = paddle_fit.inspect("a-1-py3-none-any.whl")
    assert (found["name"], found["version"], found["requires"]) == ("a", "1", ["b >=2"])


def test_a_snapshot_is_read_without_loading_the_detector():
    snapshot = str(SHIPPED / "matrix.json")
    code = (
        "import sys; from paddle_fit import Options, resolve;"
        f"resolve([], Options(['T4'], python_version='3.12', offline=True, matrix={snapshot!r}));"
        "print('charset_normalizer' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"

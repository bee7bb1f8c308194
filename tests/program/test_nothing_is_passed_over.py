"""Source is read in whatever form it comes, or the command fails and names it."""

import json
import os
from pathlib import Path

import pytest

from tests.support.code import read_quietly
from tests.support.environments import write_files

IMPORT = "import paddle.fluid as fluid\n"
USE = "fluid.layers.fc(1)\n"
RESOLVE = "resolve --json --offline --gpu T4 --driver 535.54.03 --python-version 3.10 --code src"
needs_links = pytest.mark.skipif(os.name == "nt", reason="links take a privilege on Windows")


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})


def place_of_the_use():
    program = read_quietly("src")
    assert program.paddle.specifier == "<2.5"
    return program.paddle.edges[0][1].place


@pytest.mark.parametrize(
    "source",
    [
        f"{IMPORT}def f():\n    a = 1\n  b = 2\ndef g():\n    {USE}",
        f"{IMPORT}def f():\n    a = 1\n        {USE}",
        f"{IMPORT}def f():\n{USE}",
        f"{IMPORT}if a:\n\tb = 1\n    {USE}",
        f"  {IMPORT}  {USE}",
        f"{IMPORT}else:\n    {USE}",
        f"{IMPORT}else: {USE}",
        f"{IMPORT}try:\n    if {USE.strip()}:\n",
        f"{IMPORT}<<<<<<< HEAD\ndef f():\n=======\ndef f(a):\n>>>>>>> other\n    {USE}",
        f"x = (\nfrom paddle import (\n  fluid,\n)\ny = 1)\n{USE}",
        f"print 1; {IMPORT}{USE}",
        f"print 1\nfluid = importlib.import_module('paddle.fluid')\n{USE}",
        f"{IMPORT}print 1\nx = f'{{fluid.layers.fc(1)}}'\n",
        f">>> {IMPORT}>>> for a in b:\n...     {USE}",
        f"from paddle import \uff08fluid\uff09\n\u3000{USE}",
        f"\u200b{IMPORT}x = 1\0\n{USE}",
        f"{IMPORT}try:\n    pass\nexcept fluid.layers.fc: pass\n",
    ],
)
def test_a_slip_of_syntax_hides_no_use(source):
    write_files(Path("src"), {"app.py": source})
    assert place_of_the_use().endswith(f"app.py:{source.count(chr(10))}")


def test_a_bad_indent_leaves_a_fallback_a_fallback():
    source = f"def f():\n    a = 1\n  b = 2\ntry:\n    {IMPORT}except ImportError:\n    pass\n"
    write_files(Path("src"), {"app.py": source})
    assert read_quietly("src").paddle.specifier == ""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ipynb", notebook(f"  {IMPORT}  {USE}")),
        ("a.ipynb", notebook(IMPORT, f"    def f():\n        {USE}")),
        ("a.ipynb", notebook(IMPORT, f"%%memit\n{USE}")),
        ("a.ipynb", notebook(IMPORT, f"%%timeit -n 1 x = {USE}pass")),
        ("a.ipynb", notebook(f"%%script python3\n{IMPORT}{USE}")),
        ("a.ipynb", notebook(f"%%file train.py\n{IMPORT}{USE}")),
        ("a.ipynb", notebook(f"In [1]: {IMPORT}In [2]: {USE}")),
        (
            "a.ipynb",
            json.dumps({"worksheets": [{"cells": []}, json.loads(notebook(IMPORT + USE))]}),
        ),
        ("notebook.py", notebook(IMPORT + USE)),
        ("bin/train", f"#!/usr/bin/env python3\n{IMPORT}{USE}"),
        ("train.v2", f"#!/usr/bin/python\n{IMPORT}{USE}"),
        ("fast.pyx", f"{IMPORT}cdef int f(int a):\n    {USE}"),
    ],
)
def test_every_kind_of_file_is_read(name, content):
    write_files(Path("src"), {name: content})
    assert Path(name).name in place_of_the_use()


def test_code_beside_an_environments_own_files_is_read():
    files = {"pyvenv.cfg": "", "app.py": IMPORT + USE, "bin/tool.py": "import paddle.base"}
    write_files(Path("src/project"), files)
    assert "app.py" in place_of_the_use()


@needs_links
def test_linked_folders_are_read_once():
    write_files(Path(), {"src/main.py": "", "models/old.py": IMPORT + USE})
    Path("src/models").symlink_to("../models")
    Path("src/same").symlink_to("../models")
    Path("models/back").symlink_to("../src")
    Path("src/.#main.py").symlink_to("someone@host.1")
    assert place_of_the_use() == "src/models/old.py:2"
    assert read_quietly("src").files == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cut.ipynb", notebook(IMPORT)[:-5]),
        ("big.ipynb", "version https://git-lfs.github.com/spec/v1\n"),
        ("half.py", f"import os\nimport paddle.fluid as\n{USE}"),
        ("huge.py", IMPORT + "#" * 4_000_000),
        ("deep.py", IMPORT + "x = " + "+".join("a" * 900)),
    ],
    ids=lambda value: value[:10],
)
def test_source_that_cannot_be_read_is_an_error(fit, name, content):
    write_files(Path("src"), {"main.py": "import paddle", name: content})
    result = fit(RESOLVE)
    assert result.status == 2 and name in result.json["error"]["message"]


@needs_links
def test_a_link_to_missing_source_is_an_error(fit):
    write_files(Path("src"), {"main.py": "import paddle"})
    Path("src/data").symlink_to("nowhere")
    assert any("src/data" in warning for warning in fit(RESOLVE).json["warnings"])
    Path("src/model.py").symlink_to("nowhere.py")
    assert fit(RESOLVE).status == 2


def test_a_large_file_without_paddle_is_no_error(fit):
    write_files(Path("src"), {"main.py": "import paddle", "table.py": "#" * 4_000_001})
    assert fit(RESOLVE).status == 0

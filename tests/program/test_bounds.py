import json
from pathlib import Path

import pytest
from packaging.version import Version

from paddle_fit.program import names
from tests.support.code import read_quietly
from tests.support.data import as_people_save_it
from tests.support.sentences import has_message

T4 = "--offline --gpu T4 --driver 535.54.03 --python-version 3.10"
FLUID, OLD_LAYER = "<2.6", "<2.5"


def bound(source, package="paddle", name="app.py"):
    Path(name).write_bytes(source if isinstance(source, bytes) else source.encode())
    return getattr(read_quietly(name).at_its_best, package).specifier


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import paddle", ""),
        ("import paddle.fluid", FLUID),
        ("import\xa0paddle.fluid", FLUID),
        ("from paddle import fluid as f\nf.layers.fc(x)", OLD_LAYER),
        ("import paddle as p\nL = p.fluid.layers\ndef f():\n    L.fc(x)", OLD_LAYER),
        ("def f():\n    fluid.layers.fc(x)\nimport paddle.fluid as fluid", OLD_LAYER),
        ("from paddle.fluid.layers import *", FLUID),
        ("from paddle.fluid.layers import *\nfc(x)", OLD_LAYER),
        ("from paddle.fluid.layers import *\ndef fc(x): pass\nfc(range(3))", FLUID),
        ("from paddle.fluid.layers import *\nfrom mine import *\nfc(x)", FLUID),
        ("from paddle.base import core", ">=2.6"),
        ("import paddle, paddle.fluid\npaddle.to_tensor(1).anything", ">=2,<2.6"),
        ("import importlib\nimportlib.import_module('paddle.fluid')", FLUID),
        ("import paddle\npaddle.no_release_has_this()", ""),
        ("import paddle\nx = 'paddle.fluid'  # paddle.fluid", ""),
        ("import paddle\ndef f(paddle):\n    paddle.fluid", ""),
        ("import paddle\nclass A:\n    paddle = 1\n    def f(self): paddle.fluid", FLUID),
        ("from . import paddle\npaddle.fluid", ""),
        ("import paddle\npaddle.fluid = paddle.static\npaddle.fluid.x", ">=2"),
    ],
)
def test_names_are_followed_through_aliases(source, expected):
    assert bound(source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "try:\n from paddle import fluid\nexcept ImportError:\n from paddle import base as fluid\nfluid.layers.fc",
            "",
        ),
        ("try:\n import paddle\nexcept ImportError:\n paddle = None\npaddle.fluid", FLUID),
        ("try:\n import paddle.fluid\nexcept ImportError:\n raise SystemExit", FLUID),
        ("try:\n import paddle.fluid\nexcept ImportError:\n sys.exit(1)", FLUID),
        ("try:\n import paddle.fluid\nexcept KeyError:\n pass", FLUID),
        (
            "import paddle\ntry:\n a()\n b()\n c()\n paddle.fluid.x()\nexcept Exception:\n log()",
            FLUID,
        ),
        ("import paddle, numpy\nif numpy.__version__ > '1':\n paddle.fluid", FLUID),
        ("import paddle, numpy\nif Version(numpy.__version__) > X:\n paddle.fluid", FLUID),
        ("with contextlib.suppress(ImportError):\n import paddle.fluid", ""),
        ("import paddle\nif hasattr(paddle, 'base'):\n paddle.base\nelse:\n paddle.fluid", ""),
        (
            "import paddle\nOLD = paddle.__version__ < '2.6'\nx = paddle.fluid if OLD else paddle.base",
            "",
        ),
        (
            "import paddle\ndef f():\n if hasattr(paddle, 'base'):\n  return paddle.base\n return paddle.fluid",
            "",
        ),
        ("import paddle\nif hasattr(args, 'x'):\n paddle.fluid", FLUID),
        ("import paddle\ntry:\n paddle.fluid.x()\nexcept Exception as e:\n log(e)", FLUID),
        ("import paddle\ntry:\n n = paddle.fluid.x()\nexcept Exception:\n n = None", FLUID),
        ("import paddle\ntry:\n n = paddle.fluid.x()\nexcept Exception:\n n = 1", ""),
        ("import paddle\ntry:\n paddle.enable_static()\nexcept:\n pass", ""),
        ("import paddle\ntry:\n paddle.fluid.x()\nexcept Exception:\n paddle.base.x()", ""),
        ("try:\n import paddle.fluid\nexcept Exception as e:\n log(e)", ""),
        ("if False:\n import paddle.fluid", ""),
        ("if TYPE_CHECKING:\n import paddle.fluid", ""),
        ("import paddle\nif args.use_gpu:\n paddle.fluid", FLUID),
        ("import paddle\nif args.model_version == 2:\n paddle.fluid", FLUID),
    ],
)
def test_only_a_real_fallback_lifts_a_bound(source, expected):
    assert bound(source) == expected


@pytest.mark.parametrize(
    "middle",
    [
        'print "a %s" % (1,\n  2)\nprint >>f, `x`, 0777, 1L, ur"""a\nb"""',
        "try:\n\tpass\nexcept IOError, e:\n        raise ValueError, 'x'",
        "if a <> b:\n    exec 'x'\nelif 0777:\n    pass\nelse: print 1",
        "def f((a, b), async=1):\n    print a",
        "type Pair[T] = tuple[T, T]\nmatch x:\n    case 1:\n        pass",
        "x = (",
    ],
)
def test_other_pythons_syntax_does_not_hide_a_use(middle):
    source = f"import paddle.fluid as fluid\n{middle}\nprint fluid.layers.fc(x)\n"
    Path("app.py").write_text(source)
    found = read_quietly("app.py").paddle
    assert found.specifier == OLD_LAYER
    assert found.edges[0][1].place == f"app.py:{source.count(chr(10))}"


def test_a_file_reads_the_same_however_it_is_saved():
    forms = as_people_save_it("# 训练\nimport paddle.fluid\n")
    assert {bound(data) for data in forms} == {FLUID}


def test_a_notebook_is_read_cell_after_cell():
    cells = [
        ("markdown", "import paddle.base"),
        ("code", "!pip install paddlepaddle\n%matplotlib inline\nimport paddle.fluid as fluid"),
        ("code", "%%bash\nimport paddle.base"),
        ("code", "%%time\nfluid.layers.fc(x)"),
    ]
    notebook = {
        "cells": [
            {"cell_type": kind, "source": text.splitlines(keepends=True)} for kind, text in cells
        ]
    }
    Path("a.ipynb").write_text(json.dumps(notebook))
    ((_, lack),) = read_quietly("a.ipynb").paddle.edges
    assert (lack.name, lack.place) == ("paddle.fluid.layers.fc", "a.ipynb:cell 4:2")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("PaddleOCR(lang='en', use_angle_cls=True).ocr(image)", ""),
        ("PaddleOCR(use_gpu=False)", "<3"),
        ("settings = dict(use_gpu=False)\nPaddleOCR(**settings)", "<3"),
        ("settings = {'use_gpu': 0}\nsettings = load()\nPaddleOCR(**settings)", ""),
        ("PaddleOCR(use_textline_orientation=True)", ">=3"),
        ("PaddleOCR(use_textline_orientation=True, use_gpu=False)", "<3"),
        ("o = PaddleOCR()\ndef f():\n o.ocr(image, cls=True)", "<3"),
        ("class A:\n def f(self): self.o.predict(x)\n def g(self): self.o = PaddleOCR()", ">=3"),
        ("from paddleocr import *\ndraw_ocr(x)", "<3"),
        ("def make():\n return PaddleOCR()\nmake().ocr(image, cls=True)", "<3"),
        ("class A:\n def f(self): self.g().predict(x)\n def g(self): return PaddleOCR()", ">=3"),
        ("try:\n o = PaddleOCR(use_gpu=False)\nexcept Exception as e:\n log(e)", "<3"),
        ("try:\n o = PaddleOCR(use_gpu=False)\nexcept ImportError:\n o = Other()", "<3"),
        ("try:\n o = PaddleOCR(use_gpu=False)\nexcept ValueError:\n o = PaddleOCR()", ""),
        ("from paddleocr import draw_ocr", "<3"),
        ("from paddleocr import TextDetection", ">=3"),
    ],
)
def test_paddleocrs_arguments_bound_it(source, expected):
    found = bound(f"from paddleocr import PaddleOCR\n{source}", "paddleocr")
    assert expected in found.split(",") and ("<" in found) == ("<" in expected)


def test_environments_and_hidden_folders_are_passed_over():
    for name in (
        "src/env/lib/x.py",
        "src/.git/x.py",
        "src/env/pyvenv.cfg",
        "src/site-packages/x.py",
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("import paddle.fluid")
    Path("src/app.py").write_text("import paddle.base")
    assert read_quietly("src").paddle.specifier == ">=2.6"


def test_the_choice_follows_the_code_and_cites_it(fit):
    Path("train.py").write_text("import os\nimport paddle.fluid as fluid\nfluid.data('x')\n")
    result = fit(f"resolve {T4} --code train.py --json").json
    assert result["build"]["release"] == "2.4.2"
    assert result["code"]["paddlepaddle"]["because"][-1]["used_at"] == "train.py:3"
    assert has_message(result["warnings"], "program.static-graph")
    refusal = fit(f"resolve {T4} --code train.py --paddle 3")
    assert refusal.status == 1 and "paddle.fluid (train.py:2)" in refusal.err


def test_paddleocrs_bound_reaches_the_command(fit):
    Path("app.py").write_text("import paddleocr\npaddleocr.PaddleOCR(use_gpu=True)")
    command = fit(f"resolve paddleocr {T4} --code app.py --json").json["command"]
    assert "paddleocr<3" in command
    assert has_message(fit(f"resolve {T4} --code app.py").err, "program.ocr-not-asked-for")


def test_mixed_eras_get_an_account(fit):
    Path("old.py").write_text("import paddle.fluid")
    Path("new.py").write_text("\nimport paddle.base")
    result = fit(f"resolve {T4} --code old.py --code new.py")
    assert result.status == 1
    assert has_message(
        result.err, "program.era", releases="paddlepaddle<2.6", lack="paddle.fluid (old.py:1)"
    )
    assert has_message(
        result.err, "program.era", releases="paddlepaddle>=2.6", lack="paddle.base (new.py:2)"
    )


@pytest.mark.parametrize("name", ["absent", "empty"])
def test_a_path_with_no_code_is_refused(fit, name):
    Path("empty").mkdir()
    result = fit(f"resolve {T4} --code {name}")
    assert result.status == 2 and name in result.err


def test_advice_that_crosses_a_major_names_the_flag(fit):
    result = fit(
        "resolve --offline --gpu 5090 --driver 580.65.06 --python-version 3.10 --paddle 2.5"
    )
    assert result.status == 1 and "--code" in result.err


def test_the_nearest_releases_are_those_that_lack_the_same_names(fit):
    Path("app.py").write_text("import paddle\npaddle.fluid.layers.fc\npaddle.base")
    told = fit(f"resolve {T4} --code app.py").err
    assert has_message(told, "program.nearest", releases="paddlepaddle>=2.6")


def test_a_name_that_no_release_has_is_pointed_out(fit):
    Path("app.py").write_text("import paddle.v2 as paddle\npaddle.init()")
    result = fit(f"resolve {T4} --code app.py")
    assert result.status == 0
    assert has_message(result.err, "program.unknown", lacks="paddle.v2 (app.py:1)")


def test_old_code_with_no_gpu_is_told_where_the_cpu_build_is(fit):
    Path("app.py").write_text("import paddle.fluid")
    result = fit("resolve --offline --allow-cpu --python-version 3.10 --code app.py")
    assert result.status == 1 and "paddlepaddle==2.5.2 -f" in result.err
    assert "cmake" not in result.err


def test_a_name_exported_through_a_submodules_list_is_known():
    """``paddle.reader`` takes its ``__all__`` from a submodule that it never binds by name."""
    assert Version("1.8.5") in names.having(("paddle", "fluid", "io", "shuffle"))

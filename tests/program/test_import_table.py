import pytest
from packaging.specifiers import SpecifierSet

from tests.support.shipped import shipped

TABLE = shipped("imports.json")


@pytest.mark.parametrize(
    ("module", "project"),
    [
        ("cv2", "opencv-python"),
        ("yaml", "pyyaml"),
        ("PIL", "pillow"),
        ("sklearn", "scikit-learn"),
        ("Crypto", "pycryptodome"),
        ("fitz", "pymupdf"),
        ("ppdet", "paddledet"),
        ("google.protobuf", "protobuf"),
        ("mpl_toolkits.mplot3d", "matplotlib"),
        ("pkg_resources", "setuptools"),
    ],
)
def test_the_usual_project_comes_first(module, project):
    assert TABLE["projects"][module][0] == project


def test_no_generic_or_standard_name_is_mapped():
    generic = {"paddle", "tests", "utils", "config", "models", "data", "dataset", "src", "tools"}
    tops = {module.partition(".")[0] for module in TABLE["projects"]}
    assert not tops & {*generic, *TABLE["standard"]}


def test_no_bare_namespace_is_mapped():
    assert not {"google", "ruamel", "backports", "mpl_toolkits"} & TABLE["projects"].keys()


def test_standard_modules_name_their_pythons():
    expected = {"os": "", "winreg": "", "imp": "<3.12", "tomllib": ">=3.11", "cPickle": "<3"}
    assert {module: TABLE["standard"][module] for module in expected} == expected
    for specifier in TABLE["standard"].values():
        SpecifierSet(specifier)


def test_frameworks_and_what_requires_them_are_large():
    assert {"torch", "timm", "tensorflow", "jax"} <= set(TABLE["large"])
    assert not {"numpy", "opencv-python", "scikit-learn"} & set(TABLE["large"])

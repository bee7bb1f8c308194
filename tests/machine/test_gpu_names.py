import pytest

import paddle_fit
from tests.support.refusals import refused
from tests.support.sentences import has_message
from tests.support.shipped import shipped

TYPED = {
    "3.7": "Tesla K80",
    "5.0": "750ti; GeForce 940MX; Quadro M2000M",
    "5.2": "980; GeForce GTX TITAN X; Tesla M40 24GB",
    "6.0": "P100; Tesla P100-PCIE-16GB",
    "6.1": (
        "1080Ti; NVIDIA TITAN X (Pascal); p40; GeForce GTX 1060 6GB; GRID P40-4Q; MX150; P106-100"
    ),
    "7.0": "Tesla V100-SXM2-32GB; Tesla V100S-PCIE-32GB; v100 32G",
    "7.5": (
        "t4; 2060s; Quadro RTX 6000; GTX 1660 SUPER; RTX 2080 Super with Max-Q Design; NVIDIA "
        "T1000 8GB"
    ),
    "8.0": "A800; NVIDIA A100 80GB PCIe; NVIDIA A100-SXM4-40GB MIG 1g.5gb; sm_80; 80",
    "8.6": (
        "3090; rtx3090; NVIDIA GeForce RTX 3050 Ti Laptop GPU; A10G; A6000; NVIDIA RTX A2000 "
        "12GB; 8.6"
    ),
    "8.9": "4090D; RTX 4070 Ti SUPER; NVIDIA RTX 6000 Ada Generation; L40S; l20",
    "9.0": "H20; NVIDIA H100 80GB HBM3; H100 NVL; NVIDIA GH200 480GB; sm_90a; NVIDIA H20-3e",
    "10.0": "B200; 100",
    "12.0": "RTX 5090 D v2; NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition; sm_120",
    "12.1": "NVIDIA GB10",
}


def capability_of(name):
    # On ARM, since no other platform may have a Jetson.
    options = paddle_fit.Options(gpu=[name], platform="linux-aarch64")
    return paddle_fit.detect(options)["gpus"][0]["capability"]


@pytest.mark.parametrize(
    ("name", "capability"),
    [(name, key) for key, names in TYPED.items() for name in names.split("; ")],
)
def test_names_as_people_type_them(name, capability):
    assert capability_of(name) == capability


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("GRID M60-8Q", "5.2"),
        ("GRID P100C-12Q", "6.0"),
        ("GRID V100DX-32C", "7.0"),
        ("GRID T4-8Q", "7.5"),
        ("GRID RTX6000-24Q", "7.5"),
        ("GRID RTX8000P-48C", "7.5"),
        ("GRID A100D-40C", "8.0"),
        ("GRID A100-3-20C", "8.0"),
        ("NVIDIA A10-24Q", "8.6"),
        ("NVIDIA RTXA6000-12Q", "8.6"),
        ("NVIDIA RTX6000-Ada-48Q", "8.9"),
        ("NVIDIA L40S-48Q", "8.9"),
        ("NVIDIA H100XM-1-10C", "9.0"),
        ("NVIDIA RTX Pro 6000 Blackwell DC-48Q", "12.0"),
    ],
)
def test_a_vgpu_type_names_its_board(name, capability):
    assert capability_of(name) == capability


def test_every_listed_name_finds_its_own_entry():
    for group in shipped("gpus.json")["groups"]:
        for name in group["names"].split(", "):
            assert capability_of(name) == group["capability"], name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Titan X", ("machine.ambiguous-gpu", "5.2", "6.1")),
        ("RTX Titan", ("machine.ambiguous-gpu", "3.5", "7.5")),
        ("RTX 6000", ("machine.ambiguous-gpu", "7.5", "8.6", "8.9", "12.0")),
        ("RTX 3009", ("machine.misspelt-gpu", "RTX 3090")),
        ("", ("machine.unknown-gpu",)),
        ("Radeon RX 580", ("machine.not-nvidias",)),
    ],
)
def test_a_name_is_never_guessed(name, expected):
    with refused(*expected) as caught:
        capability_of(name)
    assert has_message(caught.value.message, "machine.misspelt-gpu") == (name == "RTX 3009")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Jetson Orin", "machine.gpu-of-an-arm-board"),
        ("MI250", "machine.not-nvidias"),
        ("RX 7900 XTX", "machine.not-nvidias"),
    ],
)
def test_hardware_that_no_x86_build_is_for(name, cause):
    with refused(cause):
        paddle_fit.resolve([], paddle_fit.Options(gpu=[name], platform="linux", offline=True))

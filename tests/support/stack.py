"""Small wheels of Paddle 3, torch and NVIDIA's libraries, with the real ones' pins."""

import hashlib
from pathlib import Path
from urllib.parse import quote

from tests.support.wheels import fatbin, paddle_wheel, wheel

TAG = "py3-none-manylinux1_x86_64"
FILES = {"cudnn": "libcudnn.so.9", "nccl": "libnccl.so.2", "curand": "libcurand.so.10"}
CUDAS = {
    "12.6": ["nvidia-cudnn-cu12==9.5.1.17", "nvidia-nccl-cu12==2.25.1"],
    "13.0": ["nvidia-cudnn-cu13==9.20.0.48", "nvidia-nccl-cu13==2.30.7"],
}
PADDLE_ARCHS = {"12.6": [61, 70, 75, 80, 86, 90], "13.0": [75, 80, 86, 90, 120]}
TORCHES = {
    "2.7.1": ("12.6", [50, 60, 70, 75, 80, 86, 90], "cu12", "9.5.1.17", "2.26.2"),
    "2.8.0": ("12.8", [70, 75, 80, 86, 90, 100, 120], "cu12", "9.10.2.21", "2.27.3"),
    "2.11.0": ("13.0", [75, 80, 86, 90, 100, 120], "cu13", "9.19.0.56", "2.28.9"),
    "2.16.0": ("13.2", [75, 80, 86, 90, 100, 120], "cu13", "9.28.1.4", "2.32.3"),
}


def library_wheel(pin):
    name, version = pin.split("==")
    library = name.split("-")[1]
    return wheel(name, version, files={f"nvidia/{library}/lib/{FILES[library]}": pin})


def torch_wheel(version, cuda, archs, requires=(), tag=TAG):
    kernels = "torch_cuda.dll" if "win" in tag else "libtorch_cuda.so"
    files = {
        "torch/__init__.py": (Path(__file__).parent / "fake_torch.py").read_text(),
        "torch/version.py": f"from typing import Optional\ncuda: Optional[str] = {cuda!r}\n",
        f"torch/lib/{kernels}": fatbin(archs) * 20 if cuda else b"",
    }
    return wheel("torch", version, requires, files, tag)


def torch_pins(version):
    *_, suffix, cudnn, nccl = TORCHES[version]
    return [f"nvidia-cudnn-{suffix}=={cudnn}", f"nvidia-nccl-{suffix}=={nccl}"]


def publish_stack(site, cudas=CUDAS, library=b"", requires=(), tag=TAG):
    pins = {pin for each in (*CUDAS.values(), *map(torch_pins, TORCHES)) for pin in each}
    for pin in sorted(pins):
        site.publish(library_wheel(pin))
    for version, (cuda, archs, *_) in TORCHES.items():
        site.publish(torch_wheel(version, cuda, archs, torch_pins(version), tag))
    for cuda in cudas:
        needs = [*CUDAS[cuda], *requires]
        made = paddle_wheel("3.6.0", cuda, "9.5.1", PADDLE_ARCHS[cuda], None, needs, tag, library)
        site.publish_in_channel(f"cu{cuda.replace('.', '')}", made)


def publish_for_backend(site, backend, made):
    """In the layout of PyTorch's index, at /whl."""
    name, content = made
    site.files[f"/whl/{backend}/{quote(name)}"] = site.files[f"/whl/{backend}/{name}"] = content
    href = f"/whl/{backend}/{quote(name)}#sha256={hashlib.sha256(content).hexdigest()}"
    site._list(f"/whl/{backend}/{name.partition('-')[0]}/", href)

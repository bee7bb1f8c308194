"""Why a requirement that no metadata declares is added. data/constraints.json names these."""

SENTENCES = {
    "numpy-2": "with numpy 2, tensors silently hold zeros or garbage",
    "numpy-aliases": "it uses np.bool and np.object, which numpy 1.24 removed",
    "protobuf": "later protobuf refuses its generated code",
    "setuptools": "import paddle needs it",
    "setuptools-on-every-python": "import paddle needs it on every Python",
    "paddle-3": "it calls functions that Paddle 2 lacks",
    "paddleocr-vl": "PaddleOCR-VL needs it",
    "install-page": "its install page says so",
    "aistudio": "it imports aistudio_sdk.hub.download",
    "huggingface-hub": "it imports names that 1.0 removed",
    "langchain": "it imports langchain.docstore",
    "pip": "it imports pip, which uv's environments lack",
    "numpy-1": "it refuses to import beside numpy 1",
    "later-versions": "later versions need {requirement}",
    "cuda-libraries": "it loads {libraries}",
    "suits-the-gpus": "pip does not know which release suits the GPUs, the driver and Paddle",
    "built-for-numpy-1": "with numpy 2, it cannot exchange arrays with numpy",
    "torch-abi": "it does not import beside an older torch",
    "imports-it": "it is imported, but not declared",
    "built-for-that-torch": "it is compiled for that torch",
}

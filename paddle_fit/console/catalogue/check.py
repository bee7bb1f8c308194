"""The check of an installation."""

SENTENCES = {
    "import-stage": "import paddle",
    "cpu-stage": "Computing on the CPU",
    "gpu-stage": "Computing on the GPU",
    "cudnn-stage": "Loading cuDNN",
    "zlib-stage": "Using zlib after Paddle",
    "stage-failed": "{stage} failed: {error}",
    "wrong-values": "On {device}, the {test} is wrong: {detail}.",
    "no-cudnn": "Paddle cannot load cuDNN.",
    "timed-out": "{stage} did not finish in {seconds} seconds.",
    "killed": "{stage} crashed the process (signal {signal}).",
    "crashed": "{stage} crashed the process (status {status}).",
    "compute-stage": "Computing with {module}",
    "sees-no-gpu": "Paddle sees a GPU, but {module} sees none.",
    "when-first": "With {first} imported first: {failure}",
}

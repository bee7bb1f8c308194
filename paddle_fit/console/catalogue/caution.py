"""Warnings about a plan that does fit."""

SENTENCES = {
    "cpu-build": "This is the CPU build: it will not use a GPU.",
    "inferred": "Its architectures are inferred, not read from the wheel: {basis}.",
    "unknown-driver": "The driver is not known. This build needs {needed}; --driver checks that.",
    "minor-compatible": "CUDA {cuda} runs on {driver} only through minor-version compatibility: code that is compiled at run time can fail with CUDA error 222.",
    "no-nccl": "The system has no libnccl.so, which training on several GPUs needs.",
    "yanked-build": "This file was yanked from its index.",
    "same-library": "{packages:and} install the same library file, so whichever comes last wins. Choose builds for one CUDA major, or use two environments.",
    "held-back": "{name} is held back to {chosen}: {newest} does not go with this Paddle, this Python or the other requirements.",
    "passed-over": "{candidate} was passed over: {why}.",
    "no-upload-times": "pip's uploaded-prior-to does not cover {build}: its source gives no upload times. With --source pypi it does.",
    "yanked": "{name} {version} was yanked, and is used because it is pinned.",
    "source-only": "{candidate} comes only as source, so its own requirements were not checked.",
    "no-extra": "{name} {version} has no extra {extra!r}.",
    "index-unreachable": "Requirements were checked against the matrix alone: {cause}",
    "offline": "Offline, the requirements were checked only against what the matrix knows.",
    "broken-bystander": "{name} {version} needs {requirement}, which this plan cannot give it.",
    "pip-keeps-paddle": "{project} {version} is installed, and pip will not replace it. First run `pip uninstall {projects:spaced}`, or use `paddle-fit install`.",
    "channel-for-paddle-only": "{url} is one of Paddle's channels, so it chooses Paddle's build. The other packages come from pip's usual index, which has them all.",
}

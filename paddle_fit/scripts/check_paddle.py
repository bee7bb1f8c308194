"""Compute known values with each framework. Arguments: a scratch folder, then the stages to run.

Each event is a line of JSON, flushed at once, so that a crash still shows where it happened.
"""

import contextlib
import gc
import json
import os
import re
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator  # noqa: F401

MARK = "paddle-fit-check "
programs = __import__("check_programs")
LEFT, RIGHT, IMAGE, KERNEL = programs.LEFT, programs.RIGHT, programs.IMAGE, programs.KERNEL
PRODUCT, CONVOLVED = programs.PRODUCT, programs.CONVOLVED
# CUDA's errors 2 and 46, as its libraries and the frameworks word them.
BUSY_ERROR = r"out.of.memory|_ALLOC_FAILED|busy or unavailable|CUDA error\((2|46)\)"
busy_devices = set()  # type: set[str]


def emit(**event):
    # type: (**object) -> None
    sys.stdout.write("\n" + MARK + json.dumps(event) + "\n")
    sys.stdout.flush()


@contextlib.contextmanager
def reporting_busy(device):
    # type: (str) -> Iterator[None]
    """A GPU that is full, or that another process holds, says nothing about the installation."""
    try:
        yield
    except Exception:
        error = "".join(traceback.format_exception_only(*sys.exc_info()[:2]))
        found = re.search(r".*(%s).*" % BUSY_ERROR, error, re.IGNORECASE)
        if device == "cpu" or not found:
            raise
        busy_devices.add(device)
        emit(busy=device, error=found.group(0))


class Operations(object):
    """The same few operations in Paddle 1's API or the later one."""

    def __init__(self, device):
        # type: (str) -> None
        import paddle

        if is_paddle_1():
            from paddle import fluid

            place = fluid.CPUPlace() if device == "cpu" else fluid.CUDAPlace(int(device[4:]))
            self.guard = fluid.dygraph.guard(place)
            self.guard.__enter__()
            self.tensor, self.matmul = fluid.dygraph.to_variable, fluid.layers.matmul
            self.total, self.conv = fluid.layers.reduce_sum, self._conv_of_paddle_1
            self.fill = lambda: fluid.layers.fill_constant([3], "float32", 7)  # type: Any
        else:
            paddle.set_device(device)
            self.tensor, self.matmul = paddle.to_tensor, paddle.matmul
            self.total, self.conv = paddle.sum, paddle.nn.functional.conv2d
            self.fill = lambda: paddle.full([3], 7, "float32")

    def _conv_of_paddle_1(self, image, kernel):
        # type: (Any, Any) -> Any
        from paddle import fluid

        layer = fluid.dygraph.Conv2D(1, 1, kernel.shape[-1], bias_attr=False)
        layer.weight.set_value(kernel.numpy())
        return layer(image)


def single_operations(device):
    # type: (str) -> Iterator[tuple[str, Any, list[int]]]
    import numpy as np

    ops = Operations(device)
    left, right, image, kernel = (
        np.array(rows, "float32") for rows in (LEFT, RIGHT, IMAGE, KERNEL)
    )
    a = ops.tensor(left)
    place = str(getattr(a, "place", device))
    if device != "cpu" and "gpu" not in place.lower() and "cuda" not in place.lower():
        emit(device=device, test="placement", ok=False, place=place)
    yield "numpy round trip", a.numpy(), [1, 2, 3, 4, 5, 6]
    yield "fill", ops.fill().numpy(), [7, 7, 7]
    yield "elementwise", (a * a + a).numpy(), [2, 6, 12, 20, 30, 42]
    yield "reduction", ops.total(a).numpy(), [21]
    yield "matrix product", ops.matmul(a, ops.tensor(right)).numpy(), PRODUCT
    yield "convolution", ops.conv(ops.tensor(image), ops.tensor(kernel)).numpy(), CONVOLVED


def compare(device, test, values, expected):
    # type: (str, str, list[float], list[int]) -> None
    ok = len(values) == len(expected) and all(
        abs(got - want) < 0.05 for got, want in zip(values, expected)
    )
    emit(device=device, test=test, ok=ok, values=str(values[:8]), expected=str(expected))


def torch_on(torch, device):
    # type: (Any, str) -> None
    left, right, image, kernel = (
        torch.tensor(values, dtype=torch.float32, device=device)
        for values in (LEFT, RIGHT, IMAGE, KERNEL)
    )
    convolved = torch.nn.functional.conv2d(image, kernel)
    compare(device, "matrix product of torch", left.matmul(right).flatten().tolist(), PRODUCT)
    compare(device, "convolution of torch", convolved.flatten().tolist(), CONVOLVED)
    round_trip = left.cpu().numpy().ravel().tolist()
    compare(device, "numpy round trip of torch", round_trip, LEFT[0] + LEFT[1])


def with_torch(torch):
    # type: (Any) -> None
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    emit(sees=count, wants_gpu=bool(torch.version.cuda))
    for device in ["cpu"] + ["cuda:%d" % index for index in range(count)]:
        with reporting_busy(device):
            torch_on(torch, device)
    # These are compiled for one torch, and fail at once beside another.
    for name in filter(__import__("importlib.util").util.find_spec, ("torchvision", "torchaudio")):
        __import__(name)


def with_jax(jax):
    # type: (Any) -> None
    devices, numpy = jax.devices(), __import__("jax.numpy").numpy
    emit(sees=sum(device.platform != "cpu" for device in devices), wants_gpu=True)
    for device in devices:
        left, right = (
            jax.device_put(numpy.array(rows, "float32"), device) for rows in (LEFT, RIGHT)
        )
        compare(str(device), "matrix product of JAX", left.dot(right).ravel().tolist(), PRODUCT)


def with_cupy(cupy):
    # type: (Any) -> None
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError:
        count = 0
    emit(sees=count, wants_gpu=True)
    for index in range(count):
        with reporting_busy("gpu:%d" % index), cupy.cuda.Device(index):
            product = cupy.array(LEFT, "float32").dot(cupy.array(RIGHT, "float32"))
            compare("gpu:%d" % index, "matrix product of CuPy", product.ravel().tolist(), PRODUCT)


def onnx_product():
    # type: () -> bytes
    """The protobuf of a model that gives c = MatMul(a, b), for opset 13."""

    def field(number, data):
        # type: (int, bytes) -> bytes
        return bytes(bytearray([number << 3 | 2, len(data)])) + data

    def floats(name):
        # type: (bytes) -> bytes
        return field(1, name) + field(2, field(1, b"\x08\x01"))

    node = field(1, b"a") + field(1, b"b") + field(2, b"c") + field(4, b"MatMul")
    ends = field(11, floats(b"a")) + field(11, floats(b"b")) + field(12, floats(b"c"))
    return b"\x08\x07" + field(7, field(1, node) + field(2, b"g") + ends) + field(8, b"\x10\x0d")


def with_onnxruntime(runtime):
    # type: (Any) -> None
    import numpy as np

    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    session = runtime.InferenceSession(onnx_product(), providers=providers)
    is_on_gpu = providers[0] in session.get_providers()
    # It finds CUDA only where the program has told it to look, so the CPU is no fault here.
    emit(sees=int(is_on_gpu), wants_gpu=False)
    (product,) = session.run(
        None, {"a": np.array(LEFT, "float32"), "b": np.array(RIGHT, "float32")}
    )
    device = "gpu:0" if is_on_gpu else "cpu"
    compare(device, "matrix product of ONNX Runtime", product.ravel().tolist(), PRODUCT)


FRAMEWORKS = {
    "torch": with_torch,
    "jax": with_jax,
    "cupy": with_cupy,
    "onnxruntime": with_onnxruntime,
}


def is_paddle_1():
    # type: () -> bool
    import paddle

    return bool(getattr(paddle, "__version__", "").startswith("1."))


def gpu_count():
    # type: () -> int
    import paddle

    cuda = getattr(getattr(paddle, "device", None), "cuda", None)
    try:
        if cuda is not None and hasattr(cuda, "device_count"):
            return int(cuda.device_count())
        return int(paddle.fluid.core.get_cuda_device_count()) if hasattr(paddle, "fluid") else 0
    except Exception:  # With no driver, some releases raise.
        traceback.print_exc()
        return 0


def load_parts_of_cudnn(major):
    # type: (int) -> None
    """cuDNN loads the libraries that do its work only at the first convolution, or when asked."""
    import ctypes

    try:
        if os.name == "nt":
            cudnn = ctypes.CDLL("cudnn64_%d.dll" % major)
        else:
            cudnn = ctypes.CDLL("libcudnn.so.%d" % major, mode=4)  # RTLD_NOLOAD: Paddle's own.
    except OSError:
        return
    for part in ("OpsInfer", "OpsTrain", "CnnInfer", "CnnTrain", "Graph", "Ops", "Cnn"):
        check = getattr(cudnn, "cudnn%sVersionCheck" % part, None)
        status = check() if check else 0
        if status:
            raise RuntimeError("cudnn%sVersionCheck gave status %d" % (part, status))


def confine_writes(home):
    # type: (str) -> None
    """Importing Paddle makes folders in the home, and Python leaves bytecode beside any module."""
    os.environ.update(HOME=home, USERPROFILE=home, XDG_CACHE_HOME=home, CUDA_CACHE_PATH=home)
    if sys.version_info[0] == 2 or os.environ.get("PYTHONDONTWRITEBYTECODE"):
        return
    import sysconfig
    from importlib.machinery import SourceFileLoader

    own = tuple(
        os.path.realpath(sysconfig.get_path(key)) + os.sep for key in ("purelib", "platlib")
    )
    write = SourceFileLoader.set_data

    def write_if_own(self, path, *data, **more):
        # type: (Any, str, *Any, **Any) -> None
        if os.path.realpath(path).startswith(own):
            write(self, path, *data, **more)

    setattr(SourceFileLoader, "set_data", write_if_own)  # noqa: B010
    sys.dont_write_bytecode = False


def new_folder():
    # type: () -> str
    """Not with tempfile, which would load zlib before Paddle and so hide their clash."""
    folder = os.path.join(sys.argv[1], "model-%d" % len(os.listdir(sys.argv[1])))
    os.mkdir(folder)
    return folder


def report(device, results):
    # type: (str, Any) -> None
    import numpy as np

    for test, values, expected in results:
        compare(device, test, np.array(values).ravel().tolist(), expected)


def run_program(name, where):
    # type: (str, str) -> None
    import paddle

    if is_paddle_1():
        return
    count = gpu_count() if where == "gpu" else 0
    if name == "nccl":
        if count > 1 and os.name != "nt" and hasattr(getattr(paddle, "Tensor", None), "data_ptr"):
            with reporting_busy("gpu:0"):
                report("gpu:0", programs.all_reduce(paddle, count))
        return
    devices = ["cpu"] if where == "cpu" else ["gpu:%d" % index for index in range(count)]
    free = [device for device in devices if device not in busy_devices]
    for device in free[:1] if name == "inference" else free:
        with reporting_busy(device):
            paddle.set_device(device)
            report(device, getattr(programs, name)(paddle, device, new_folder()))


def run_companion(name):
    # type: (str) -> None
    module = __import__(name)
    import paddle

    if hasattr(programs, name) and not is_paddle_1():
        device = paddle.get_device() if hasattr(paddle, "get_device") else "cpu"
        with reporting_busy(device):
            report(device, getattr(programs, name)(module, new_folder()))


def compute_on_gpus():
    # type: () -> None
    count = gpu_count()
    emit(gpus=count)
    for device in ["gpu:%d" % index for index in range(count)]:
        with reporting_busy(device):
            report(device, single_operations(device))


def check_cudnn():
    # type: () -> None
    import paddle

    ask = getattr(getattr(paddle, "device", None), "get_cudnn_version", None)
    if ask:
        number = ask()
        emit(cudnn=number)
        if number and number > 0:
            load_parts_of_cudnn(number // (10000 if number >= 90000 else 1000))


def run_stage(stage):
    # type: (str) -> None
    kind, _, name = stage.partition(":")
    if name in ("cpu", "gpu"):
        run_program(kind, name)
    elif kind == "run":
        run_companion(name)
    elif stage == "import":
        if is_paddle_1():  # It imports Paddle. A traceback quotes the line, so fluid has its own.
            __import__("paddle.fluid")
    elif stage == "cpu":
        report("cpu", single_operations("cpu"))
    elif stage == "gpu":
        compute_on_gpus()
    elif stage == "cudnn":
        check_cudnn()
    elif stage == "zlib":
        import zlib

        zlib.decompress(zlib.compress(b"abc"))
    else:
        module = __import__(name)
        if kind == "compute":
            with reporting_busy("gpu:0"):  # JAX and ONNX Runtime pick their own devices.
                FRAMEWORKS[name](module)


def main():
    # type: () -> None
    del sys.path[0]
    gc.set_threshold(200000)  # Imports make many objects and little garbage.
    confine_writes(sys.argv[1])
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the GPU.
    # PaddleX would probe the hosts of its models, and keep a cache where the user has told it to.
    for prefix in ("", "PADDLE_PDX_"):
        os.environ[prefix + "DISABLE_MODEL_SOURCE_CHECK"] = "True"
    for variable in ("PADDLE_PDX_CACHE_HOME", "PADDLE_OCR_BASE_DIR", "PPNLP_HOME"):
        os.environ.pop(variable, None)
    os.environ.setdefault("PADDLE_PDX_LOCAL_FONT_FILE_PATH", __file__)  # Nothing is drawn.
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    for stage in sys.argv[2:]:
        emit(start=stage)
        try:
            run_stage(stage)
        except Exception:
            emit(failed=stage, detail=traceback.format_exc()[-4000:])
            if stage == "import" or stage.startswith("module:"):
                return
        emit(end=stage)


if __name__ == "__main__":
    main()

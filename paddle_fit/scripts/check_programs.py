"""What programs do with Paddle, in small. Each yields (test, values, expected) for check_paddle.py.

A program that an old release has no API for yields nothing.
"""

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

    Results = Iterator[tuple[str, Any, list[float]]]

# Small whole numbers are exact in float32, in TF32 and in half precision.
LEFT, RIGHT = [[1, 2, 3], [4, 5, 6]], [[7, 8], [9, 10], [11, 12]]
IMAGE = [[[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11], [12, 13, 14, 15]]]]
KERNEL = [[[[1, 0, 2], [0, 3, 0], [4, 0, 5]]]]
PRODUCT, CONVOLVED = [58.0, 64, 139, 154], [101.0, 116, 161, 176]
_KERNEL_GRADIENT = [10.0, 14, 18, 26, 30, 34, 42, 46, 50]
_IMAGE_GRADIENT = [1.0, 1, 2, 2, 1, 4, 5, 2, 4, 7, 8, 5, 4, 4, 5, 5]
_DETECTOR = "PP-OCRv4_mobile_det"
_BOX = (32, 40, 96, 56)


def _floats(paddle, values, needs_gradient=False):
    # type: (Any, Any, bool) -> Any
    import numpy as np

    return paddle.to_tensor(np.array(values, "float32"), stop_gradient=not needs_gradient)


def _gradient(tensor):
    # type: (Any) -> Any
    return tensor.grad.numpy() if hasattr(tensor.grad, "numpy") else tensor.grad


def scalars(paddle, device, folder):
    # type: (Any, str, str) -> Results
    if hasattr(paddle, "optimizer") and hasattr(paddle, "set_device"):
        three = _floats(paddle, [3])
        yield "number from a tensor", [int(three), float(three)], [3, 3]


def training(paddle, device, folder):
    # type: (Any, str, str) -> Results
    if not (hasattr(paddle, "optimizer") and hasattr(paddle, "set_device")):
        return
    layer = paddle.nn.Conv2D(1, 1, 3, bias_attr=False)
    image = _floats(paddle, IMAGE, needs_gradient=True)
    layer.weight.set_value(_floats(paddle, KERNEL))
    layer(image).sum().backward()
    yield "gradient of an input", _gradient(image), _IMAGE_GRADIENT
    paddle.optimizer.SGD(learning_rate=1.0, parameters=layer.parameters()).step()
    before = [weight for row in KERNEL[0][0] for weight in row]
    yield "training step", layer.weight.numpy(), [a - b for a, b in zip(before, _KERNEL_GRADIENT)]


def half(paddle, device, folder):
    # type: (Any, str, str) -> Results
    cuda = getattr(getattr(paddle, "device", None), "cuda", None)
    ask = getattr(cuda, "get_device_capability", None)
    capability = tuple(ask(int(device[4:]))) if ask and device != "cpu" else (0, 0)
    release = tuple(int(part) for part in paddle.__version__.split(".")[:2])
    has_bfloat = capability >= (8, 0) and release >= (2, 5)
    for kind in ["float16"] * (capability >= (7, 0)) + ["bfloat16"] * has_bfloat:
        left, right, image, kernel = (
            _floats(paddle, rows).astype(kind) for rows in (LEFT, RIGHT, IMAGE, KERNEL)
        )
        product = paddle.matmul(left, right).astype("float32").numpy()
        if kind == "bfloat16":
            yield "matrix product in bfloat16", product, PRODUCT
        else:
            yield "matrix product in float16", product, PRODUCT
            convolved = paddle.nn.functional.conv2d(image, kernel)
            yield "convolution in float16", convolved.astype("float32").numpy(), CONVOLVED


def all_reduce(paddle, count):
    # type: (Any, int) -> Results
    """Through the NCCL that Paddle finds, with one process for all the GPUs."""
    import ctypes

    libs = os.path.join(os.path.dirname(paddle.__file__), "libs")
    wheel = os.path.join(os.path.dirname(os.path.dirname(libs)), "nvidia", "nccl", "lib")
    paths = [os.path.join(libs, "libnccl.so"), os.path.join(wheel, "libnccl.so.2")]
    nccl = ctypes.CDLL(next((path for path in paths if os.path.exists(path)), "libnccl.so.2"))

    def call(name, *arguments):
        # type: (str, *Any) -> None
        status = getattr(nccl, name)(*arguments)
        if status:
            raise RuntimeError("NCCL error %d in %s" % (status, name))

    tensors = []
    for index in range(count):
        paddle.set_device("gpu:%d" % index)
        tensors.append(_floats(paddle, [index + 1]))
        paddle.device.cuda.synchronize(index)
    communicators = (ctypes.c_void_p * count)()
    call("ncclCommInitAll", communicators, count, None)
    call("ncclGroupStart")
    for tensor, communicator in zip(tensors, communicators):
        address, one = ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(1)
        float32, total = 7, 0  # As nccl.h numbers them.
        handle = ctypes.c_void_p(communicator)
        call("ncclAllReduce", address, address, one, float32, total, handle, None)
    call("ncclGroupEnd")
    for index in range(count):
        paddle.device.cuda.synchronize(index)
    values = [tensor.numpy().item() for tensor in tensors]
    yield "sum over the GPUs", values, [count * (count + 1) / 2.0] * count


def _export(paddle, folder, kernel, shape, stride):
    # type: (Any, str, Any, list[int], int) -> list[str]
    """A convolution, then doubling in size, as in a detector's neck. Returns its two files."""
    import numpy as np

    prefix, weights = os.path.join(folder, "inference"), np.array(kernel, "float32")
    paddle.enable_static()
    try:
        static = paddle.static
        main, startup = static.Program(), static.Program()
        with static.program_guard(main, startup), static.scope_guard(static.Scope()):
            image = static.data("x", shape, "float32")
            start = paddle.nn.initializer.Assign(weights)
            weight = static.create_parameter(weights.shape, "float32", default_initializer=start)
            convolved = paddle.nn.functional.conv2d(image, weight, stride=stride)
            result = paddle.nn.functional.interpolate(convolved, scale_factor=2, mode="nearest")
            executor = static.Executor(paddle.CPUPlace())
            executor.run(startup)
            static.save_inference_model(prefix, [image], [result], executor, program=main)
    finally:
        paddle.disable_static()
    program = next(path for path in (prefix + ".json", prefix + ".pdmodel") if os.path.exists(path))
    return [program, prefix + ".pdiparams"]


def _can_export(paddle):
    # type: (Any) -> bool
    static = getattr(paddle, "static", None)
    return hasattr(static, "save_inference_model") and hasattr(static, "Scope")


def _infer(paddle, device, folder, with_onednn):
    # type: (Any, str, str, bool) -> Any
    """Set up as PaddleX does it."""
    import numpy as np
    from paddle import inference as engine

    config = engine.Config(*_export(paddle, folder, KERNEL, [-1, 1, -1, -1], 1))
    if device != "cpu":
        config.enable_use_gpu(100, int(device[4:]))
    elif with_onednn:
        config.enable_mkldnn()
    elif hasattr(config, "disable_mkldnn"):
        config.disable_mkldnn()
    for switch in ("enable_new_ir", "enable_new_executor"):
        if hasattr(config, switch) and not paddle.__version__.startswith("2."):
            getattr(config, switch)(True)
    config.disable_glog_info()
    predictor = engine.create_predictor(config)
    predictor.get_input_handle("x").copy_from_cpu(np.array(IMAGE, "float32"))
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


_DOUBLED = [CONVOLVED[row // 2 * 2 + column // 2] for row in range(4) for column in range(4)]


def inference(paddle, device, folder):
    # type: (Any, str, str) -> Results
    if _can_export(paddle):
        yield "exported model", _infer(paddle, device, folder, with_onednn=False), _DOUBLED


def onednn(paddle, device, folder):
    # type: (Any, str, str) -> Results
    if _can_export(paddle) and paddle.framework.core.is_compiled_with_mkldnn():
        result = _infer(paddle, device, folder, with_onednn=True)
        yield "exported model with oneDNN", result, _DOUBLED


def _detector(folder):
    # type: (str) -> Any
    """A model that takes bright pixels for text, saved in the folder, and a picture for it."""
    import numpy as np
    import paddle

    _export(paddle, folder, np.full([1, 3, 2, 2], 0.03), [-1, 3, -1, -1], 2)
    normalise = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "order": "hwc"}
    steps = [
        {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}},
        {"DetResizeForTest": {"resize_long": 128}},
        {"NormalizeImage": dict(normalise, scale="1./255.")},
        {"ToCHWImage": None},
    ]
    boxes = {"name": "DBPostProcess", "thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5}
    settings = {
        "Global": {"model_name": _DETECTOR},
        "PreProcess": {"transform_ops": steps},
        "PostProcess": dict(boxes, max_candidates=10),
    }
    with open(os.path.join(folder, "inference.yml"), "w") as stream:
        json.dump(settings, stream)  # JSON is YAML.
    picture = np.zeros([128, 128, 3], "uint8")
    picture[_BOX[1] : _BOX[3], _BOX[0] : _BOX[2]] = 255
    return picture


def _found(boxes):
    # type: (Any) -> tuple[str, Any, list[float]]
    """One box, about the bright patch. Releases differ by a pixel in how they widen it."""
    import numpy as np

    centres = [np.round(np.mean(box, axis=0) / 8) * 8 for box in boxes]
    expected = [(_BOX[0] + _BOX[2]) / 2.0, (_BOX[1] + _BOX[3]) / 2.0]
    return "text that the detector found", centres, expected


def paddleocr(module, folder):
    # type: (Any, str) -> Results
    """With PaddleOCR's own defaults, the choice of device among them."""
    import sys

    import paddle

    if _can_export(paddle) and hasattr(module, "TextDetection"):
        picture = _detector(folder)
        (result,) = module.TextDetection(model_name=_DETECTOR, model_dir=folder).predict(picture)
        yield _found(result["dt_polys"])
    elif _can_export(paddle) and hasattr(sys.modules.get("paddleocr.paddleocr"), "predict_system"):
        # PaddleOCR 2 would download a recogniser too, so its detector is made alone.
        inner, switch = sys.modules["paddleocr.paddleocr"], getattr(paddle, "pir_utils", None)
        if hasattr(switch, "OldIrGuard"):  # Its models are in the format of Paddle 2.
            with paddle.pir_utils.OldIrGuard():
                picture = _detector(folder)
        else:
            picture = _detector(folder)
        settings = inner.parse_args(mMain=False)
        settings.det_model_dir, settings.use_gpu = folder, paddle.get_device() != "cpu"
        yield _found(inner.predict_system.predict_det.TextDetector(settings)(picture)[0])


def paddlex(module, folder):
    # type: (Any, str) -> Results
    from importlib.util import find_spec

    import paddle

    # The detector's own requirements come with an extra of PaddleX.
    if _can_export(paddle) and hasattr(module, "create_model") and find_spec("pyclipper"):
        picture = _detector(folder)
        (result,) = module.create_model(_DETECTOR, model_dir=folder).predict(picture)
        yield _found(result["dt_polys"])


def paddlenlp(module, folder):
    # type: (Any, str) -> Results
    """A transformer's last step is a layer norm, so each token's mean is 0 and its variance 1."""
    import numpy as np
    import paddle

    models = getattr(module, "transformers", None)
    if models and hasattr(models, "BertConfig"):
        sizes = {"vocab_size": 9, "hidden_size": 8, "intermediate_size": 8}
        settings = models.BertConfig(num_attention_heads=2, num_hidden_layers=1, **sizes)
        model = models.BertModel(settings)
        model.eval()
        tokens = model(paddle.to_tensor([[1, 2]]))[0].numpy()[0]
        yield "output of a small BERT", np.append(tokens.mean(1), tokens.var(1)), [0, 0, 1, 1]

"""Known defects. A symptom completes "It ..."; the data files name them."""

SENTENCES = {
    "in-scalars": "fails at int() of a tensor with {beside:and} ({error}; measured)",
    "in-training": "fails at a training step with {beside:and} ({error}; measured)",
    "in-inference": "fails to run an exported model with {beside:and} ({error}; measured)",
    "in-onednn": "fails to run an exported model through oneDNN with {beside:and} ({error}; measured)",
    "in-module": "cannot import {beside:and} ({error}; measured)",
    "in-paddleocr": "fails in PaddleOCR's detector with {beside:and} ({error}; measured)",
    "in-paddlex": "fails in PaddleX's detector with {beside:and} ({error}; measured)",
    "in-paddlenlp": "fails in PaddleNLP's models with {beside:and} ({error}; measured)",
    "nvrtc": "cannot find libnvrtc.so.13 after a clean install (reported: {source})",
    "arm-models": "crashes on ARM when it loads the models of PaddleOCR 3 (reported: {source})",
    "ocr-v4": "dies of an illegal instruction in PP-OCRv4 on some CPUs (reported: {source})",
    "newer-models": 'cannot load the models that PaddleX downloads, which a later Paddle exported: "strides is not right" (reported: {source})',
    "sequence-mask": "lacks names that PaddleSpeech up to 1.4.1 imports (reported: {source})",
    "safetensors": 'cannot load PaddleOCR-VL with safetensors 0.6.2: "framework paddle is invalid" (reported: {source})',
    "otherwise": "otherwise Paddle {symptom}",
    "has": "{build} {symptom}.",
    "remains": "{build} {symptom}. {way_out}",
    "avoided-by": "{requirement} avoids that.",
    "avoided-by-upgrade": "The lock keeps it: {requirement} avoids that, and `-P {name}` moves there.",
    "no-way-out": "No release that fits here is known to avoid that.",
}

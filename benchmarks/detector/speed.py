"""The time from JPEG bytes to boxes: beside YOLO's, and on each runtime."""

import math
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import safetensors.torch

from benchmarks.detector.peer import Peer
from coalray.config.detector import NetworkSettings
from coalray.data.detections import Detections
from coalray.data.index import DatasetIndex
from coalray.detector.export import to_onnx
from coalray.detector.models.build import build_detector
from coalray.inference.card import ONNX, ONNX_INPUT, WEIGHTS, ModelCard
from coalray.inference.detector import Detector, open_session
from coalray.inference.postprocessing import Candidates, Postprocessing
from coalray.inference.preprocessing import Preprocessing
from coalray.inference.scorer import evaluate
from coalray.inference.timing import time_in_turns
from coalray.store.folder import Folder
from coalray.store.snapshots import restore

_PHOTOS = 20
_ROUNDS = 9
_CALIBRATION_PHOTOS = 64
_YOLO_STRIDE = 32
_YOLO_POSTPROCESSING = Postprocessing(box_voting=False)
_YOLO_CONFIDENCE = 0.25


def milliseconds(
    detectors: Mapping[str, Callable[[bytes], object]], data: DatasetIndex
) -> dict[str, list[float]]:
    """Measure each detector's mean time for a photo in each round. They warm up and take turns."""
    photos = [data.read(photo) for photo in data.split("val")[:_PHOTOS]]
    return time_in_turns(detectors, photos, _ROUNDS)


def _ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return round(statistics.median(a / b for a, b in zip(ours, theirs, strict=True)), 2)


def _yolo(
    session: Any, preprocessing: Preprocessing, thresholds: dict[str, float], photo: bytes
) -> Detections:
    """Run YOLO with coalray's own decoding and NMS, which are quicker than Ultralytics'."""
    preprocessed = preprocessing.preprocess(photo)
    images = np.multiply(
        preprocessed.pixels.transpose(2, 0, 1)[None], 1 / 255, dtype=np.float32, order="C"
    )
    rows = session.run(None, {"images": images})[0][0]
    centres, sizes, scores = rows[:2], rows[2:4], rows[4:]
    boxes = np.vstack([centres - sizes / 2, centres + sizes / 2]).T / np.tile(preprocessing.size, 2)
    return _YOLO_POSTPROCESSING.postprocess(Candidates(boxes, scores.T), preprocessed, thresholds)


def _exported_again(
    model: Folder, card: ModelCard, preprocessing: Preprocessing, masks: bool
) -> tuple[ModelCard, bytes]:
    """Export the model's weights for another input, with or without its mask head."""
    settings = restore(NetworkSettings, card.network | {"masks": masks})
    network = build_detector(settings, len(card.classes), preprocessing.input_size)
    network.start_from(safetensors.torch.load(card.read(model, WEIGHTS)), range(len(card.classes)))
    graph, outputs = to_onnx(network)
    changes = {"preprocessing": preprocessing, "postprocessing": network.postprocessing}
    return card.model_copy(update=changes | {"outputs": outputs}), graph


def against_yolo(
    model: Folder, card: ModelCard, peer: Peer, data: DatasetIndex, work: Path
) -> dict[str, Any]:
    """Time both networks on one untiled input, the nearest to the model's that YOLO can take."""
    width, height = (
        _YOLO_STRIDE * math.ceil(side / _YOLO_STRIDE) for side in card.preprocessing.input_size
    )
    preprocessing = Preprocessing(width=width, height=height, fit=card.preprocessing.fit)
    yolo = peer.graph(len(card.classes), preprocessing.size, work)
    thresholds = dict.fromkeys(card.classes, _YOLO_CONFIDENCE)
    models = {"coalray": _exported_again(model, card, preprocessing, masks=False)}
    if card.postprocessing.mask_size:
        models["with outlines"] = _exported_again(model, card, preprocessing, masks=True)
    models["as stored"] = card, card.read(model, ONNX)

    figures: dict[str, Any] = {"input": preprocessing.size}
    for threads, suffix in (0, ""), (1, "_on_one_thread"):  # 0 stands for every core.
        detectors: dict[str, Callable[[bytes], object]] = {
            name: Detector(*files, threads).detect for name, files in models.items()
        }
        detectors["yolo"] = partial(_yolo, open_session(yolo, threads), preprocessing, thresholds)
        times = milliseconds(detectors, data)
        figures[f"latency_over_yolo{suffix}"] = _ratio(times["coalray"], times["yolo"])
        if "with outlines" in times:
            figures[f"outlines_over_boxes{suffix}"] = _ratio(
                times["with outlines"], times["coalray"]
            )
        figures[f"ms{suffix}"] = {n: round(statistics.median(t), 1) for n, t in times.items()}
    return figures


def runtimes(card: ModelCard, graph: bytes, data: DatasetIndex) -> list[dict[str, Any]]:
    """Time each runtime and score it on validation. OpenVINO must be installed separately."""
    eight_bits = _quantised(card, graph, data)
    detectors = {
        "ONNX Runtime, float32": Detector(card, graph),
        "ONNX Runtime, int8": Detector(card, eight_bits),
        **_on_openvino(card, graph, eight_bits),
    }
    times = milliseconds({name: detector.detect for name, detector in detectors.items()}, data)
    rows = []
    for name, detector in detectors.items():
        scores = evaluate(detector, data, data.split("val")).scores()
        speed = {"ms": round(statistics.median(times[name]), 1)}
        speed["of the first"] = _ratio(times[name], next(iter(times.values())))
        rows.append({"runtime": name, **speed, "AP50": scores.ap50, "AP": scores.ap})
    return rows


def _quantised(card: ModelCard, graph: bytes, data: DatasetIndex) -> bytes:
    """Quantise the convolutions to int8 by channel, calibrating them on training photos."""
    import onnx
    from onnxruntime import quantization

    # Nodes outside any module normalise the photo and decode the boxes, which need their precision.
    exact = [
        node.name for node in onnx.load_from_string(graph).graph.node if node.name.count("/") < 2
    ]

    photos = data.split("train")
    spread = photos[:: max(1, len(photos) // _CALIBRATION_PHOTOS)]
    inputs = (
        {ONNX_INPUT: card.preprocessing.preprocess(data.read(p)).inputs[0][None]} for p in spread
    )
    with tempfile.TemporaryDirectory() as work:
        path, smaller = Path(work, "model.onnx"), Path(work, "int8.onnx")
        path.write_bytes(graph)
        quantization.quantize_static(
            path,
            smaller,
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=["Conv", "Relu", "Add", "Concat", "MaxPool", "Resize"],
            nodes_to_exclude=exact,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return smaller.read_bytes()


def _on_openvino(card: ModelCard, graph: bytes, eight_bits: bytes) -> dict[str, Detector]:
    # Importing OpenVINO would otherwise send telemetry.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core, detectors = openvino.Core(), {}
    kinds = {"float32": (graph, "f32"), "int8": (eight_bits, "f32")}
    if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        kinds["bfloat16"] = graph, "bf16"
    for name, (source, precision) in kinds.items():
        model = core.read_model(source)
        width, height = card.preprocessing.input_size
        # A fixed batch is quicker, but the number of tiles varies with a photo's shape.
        model.reshape([-1 if card.preprocessing.tiling else 1, height, width, 3])
        hints = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": os.cpu_count()}
        request = core.compile_model(model, "CPU", hints).create_infer_request()
        detector = Detector(card, graph)
        detector._session = SimpleNamespace(run=partial(_run_openvino, request))
        detectors[f"OpenVINO, {name}"] = detector
    return detectors


def _run_openvino(request: Any, output_names: list[str], inputs: dict[str, Any]) -> list[Any]:
    """Stand in for ONNX Runtime's `InferenceSession.run`."""
    outputs = request.infer(inputs)
    return [outputs[name] for name in output_names]

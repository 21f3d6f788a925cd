"""From JPEG bytes to boxes: against YOLO, by runtime, and on a GPU."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from coalray.config.overrides import resolve
from coalray.data.detections import Detections
from coalray.data.index import DatasetIndex
from coalray.detector.export import export
from coalray.detector.models.tmrc_ssd.network import TMRCSSD
from coalray.inference.card import ONNX, ModelCard
from coalray.inference.detector import Detector, open_session
from coalray.inference.postprocessing import select
from coalray.inference.preprocessing import Preprocessing
from coalray.inference.scorer import evaluate
from coalray.store.address import open_folder

_PHOTOS, _ROUNDS = 20, 9
_YOLO = Preprocessing(width=320, height=192, fit="pad")
_YOLO_CONFIDENCE = np.array(0.25, np.float32)


def milliseconds(
    rivals: Mapping[str, Callable[[bytes], object]], data: DatasetIndex
) -> dict[str, list[float]]:
    """Each one's mean time for a photo, in each round. They take turns, after a warm-up."""
    photos = [data.read(photo) for photo in data.split("val")[:_PHOTOS]]
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(1 + _ROUNDS):
        for name, detect in rivals.items():
            started = time.perf_counter()
            for photo in photos:
                detect(photo)
            times[name].append(1000 * (time.perf_counter() - started) / len(photos))
    return {name: rounds[1:] for name, rounds in times.items()}


def _ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return round(statistics.median(a / b for a, b in zip(ours, theirs, strict=True)), 2)


def _yolo(session: Any, classes: list[str], photo: bytes) -> Detections:
    """With coalray's own decoding and suppression, which are quicker than Ultralytics'."""
    preprocessed = _YOLO.preprocess(photo)
    images = np.multiply(
        preprocessed.pixels.transpose(2, 0, 1)[None], 1 / 255, dtype=np.float32, order="C"
    )
    rows = session.run(None, {"images": images})[0][0]
    boxes = np.vstack([rows[:2] - rows[2:4] / 2, rows[:2] + rows[2:4] / 2]).T / (_YOLO.size * 2)
    return select(boxes, rows[4:].T, preprocessed, classes, _YOLO_CONFIDENCE, average=False)


def against_yolo(card: ModelCard, graph: bytes, yolo: bytes, data: DatasetIndex) -> dict[str, Any]:
    figures: dict[str, Any] = {"input": card.preprocessing.size}
    for threads, suffix in (0, ""), (1, "_on_one_thread"):
        theirs = partial(_yolo, open_session(yolo, threads), card.classes)
        times = milliseconds(
            {"coalray": Detector(card, graph, threads).detect, "yolo": theirs}, data
        )
        figures[f"latency_over_yolo{suffix}"] = _ratio(times["coalray"], times["yolo"])
        figures[f"ms{suffix}"] = {n: round(statistics.median(t), 1) for n, t in times.items()}
    return figures


def runtimes(card: ModelCard, graph: bytes, data: DatasetIndex) -> list[dict[str, Any]]:
    """AP is on validation. OpenVINO, which coalray does not depend on, must be installed."""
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
    """The convolutions, by channel, calibrated on training photos."""
    import onnx
    from onnxruntime import quantization

    # Nodes outside any module normalise the photo and decode the boxes, which need their precision.
    exact = [
        node.name for node in onnx.load_from_string(graph).graph.node if node.name.count("/") < 2
    ]

    photos = data.split("train")
    spread = photos[:: max(1, len(photos) // 64)]
    inputs = ({"photos": card.preprocessing.preprocess(data.read(p)).pixels[None]} for p in spread)
    with tempfile.TemporaryDirectory() as work:
        (path := Path(work, "model.onnx")).write_bytes(graph)
        quantization.quantize_static(
            path,
            smaller := Path(work, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=["Conv", "Relu", "Add", "Concat", "MaxPool", "Resize"],
            nodes_to_exclude=exact,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return smaller.read_bytes()


def _on_openvino(card: ModelCard, graph: bytes, eight_bits: bytes) -> dict[str, Detector]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it reports on import
    import openvino

    core, detectors = openvino.Core(), {}
    kinds = {"float32": (graph, "f32"), "int8": (eight_bits, "f32")}
    if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        kinds["bfloat16"] = graph, "bf16"
    for name, (source, precision) in kinds.items():
        (model := core.read_model(source)).reshape([1, *card.preprocessing.size[::-1], 3])
        hints = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": os.cpu_count()}
        request = core.compile_model(model, "CPU", hints).create_infer_request()
        detector = detectors[f"OpenVINO, {name}"] = Detector(card, graph)
        detector._session = SimpleNamespace(
            run=lambda _, inputs, request=request: request.infer(inputs).to_tuple()
        )
    return detectors


@torch.inference_mode()
def paper_network(device: torch.device) -> dict[str, Any]:
    """Untrained, in PyTorch at float16 and batch 1, with the copies to and from the device."""
    network = TMRCSSD(resolve("paper").detector, 5, (300, 300)).eval()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    photo = torch.randint(256, (1, 300, 300, 3), dtype=torch.uint8)
    held = photo.to(device)
    outputs: list[torch.Tensor] = []

    def run() -> None:
        with torch.autocast(device.type, torch.float16, cache_enabled=False):
            outputs[:] = network.detect(held)

    def rate(detect: Callable[[], None], frames: int) -> float:
        started = time.perf_counter()
        for _ in range(frames):
            held.copy_(photo)
            detect()
            for output in outputs:
                output.cpu()
        return round(frames / (time.perf_counter() - started), 1)

    rate(run, 10)
    eager = rate(run, 200)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        run()
    return {
        "device": torch.cuda.get_device_name(),
        "paper_network_fps": eager,
        "paper_network_fps_with_a_cuda_graph": rate(graph.replay, 1000),
    }


def paper_model(data: DatasetIndex, work: Path) -> dict[str, Any]:
    """The same as it is delivered, from JPEG bytes to boxes. A GPU needs onnxruntime-gpu."""
    settings, folder = resolve("paper").detector, open_folder(work / "paper")
    preprocessing = Preprocessing(width=300, height=300, fit="stretch")
    network = TMRCSSD(settings, len(data.classes), preprocessing.size)
    card = export(
        network, settings, data.classes, preprocessing, [data.read(data.photos[0])], folder
    )
    detector = Detector(card, card.read(folder, ONNX))
    times = milliseconds({"paper": detector.detect}, data)["paper"]
    provider = detector._session.get_providers()[0]
    return {"paper_fps": round(1000 / statistics.median(times), 1), "provider": provider}

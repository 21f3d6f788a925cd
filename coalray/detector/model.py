"""Prediction from a model folder. Needs neither torch nor Ray."""

from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from coalray.data.storage import Folder, open_folder
from coalray.detector.card import ONNX, ModelCard, find_model
from coalray.detector.detections import Detections, select

_CUDA = "CUDAExecutionProvider"


def open_session(graph: bytes, threads: int, gpu: bool = True) -> onnxruntime.InferenceSession:
    """On a GPU if ONNX Runtime was installed with CUDA and finds one."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between photos
    cuda = [_CUDA] if gpu and _CUDA in onnxruntime.get_available_providers() else []
    if cuda:
        onnxruntime.preload_dlls()  # those that pip installed, which are on no search path
    return onnxruntime.InferenceSession(graph, options, [*cuda, "CPUExecutionProvider"])


class Detector:
    """Finds objects in photos. Safe to call from several threads."""

    def __init__(self, card: ModelCard, graph: bytes, threads: int = 0) -> None:
        """threads: for one photo; 0 takes every core."""
        self.card = card
        self._session = open_session(graph, threads)

    @classmethod
    def load(cls, model: Folder | Path | str, threads: int = 0) -> "Detector":
        """From a model folder or a run folder, local or `s3://`."""
        folder, card = find_model(model if isinstance(model, Folder) else open_folder(model))
        return cls(card, card.read(folder, ONNX), threads)

    def detect(self, photo: bytes | Image.Image, confidence: float | None = None) -> Detections:
        """photo: a file's bytes, or an upright picture. confidence: in place of the model's own."""
        framed = self.card.preprocessing.frame(photo)
        boxes, scores = self._session.run(None, {"photos": framed.pixels[None]})
        own = [self.card.thresholds[name] for name in self.card.classes]
        least = np.array(own if confidence is None else confidence, dtype=np.float32)
        average = self.card.network.head == "points"
        return select(boxes[0], scores[0], framed, self.card.classes, least, average)

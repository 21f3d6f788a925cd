"""Prediction from a model folder. Needs neither torch nor Ray."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from coalray.data.detections import Detections
from coalray.errors import UserError
from coalray.inference.card import ONNX, ModelCard, find_model
from coalray.inference.postprocessing import Floats, select
from coalray.inference.preprocessing import Preprocessed
from coalray.store.address import open_folder
from coalray.store.folder import Folder

_CUDA = "CUDAExecutionProvider"


def has_cuda() -> bool:
    return _CUDA in onnxruntime.get_available_providers()


def open_session(graph: bytes, threads: int, gpu: bool = True) -> onnxruntime.InferenceSession:
    """On a GPU if ONNX Runtime was installed with CUDA and finds one."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between photos
    cuda = [_CUDA] if gpu and has_cuda() else []
    if cuda:
        onnxruntime.preload_dlls()  # those that pip installed, which are on no search path
    return onnxruntime.InferenceSession(graph, options, [*cuda, "CPUExecutionProvider"])


class Detector:
    """Finds objects in photos. Safe to call from several threads."""

    def __init__(self, card: ModelCard, graph: bytes, threads: int = 0) -> None:
        """Tries the model once, which also warms it. threads: for one photo; 0 takes every core."""
        self.card = card
        try:
            self._session = open_session(graph, threads)
            ((_, scores),) = self.forward([card.preprocessing.preprocess(Image.new("RGB", (8, 8)))])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise UserError(f"{ONNX} does not run: {str(error).splitlines()[0]:.200}") from error
        named = scores.shape[1] == len(card.classes) and set(card.classes) == set(card.thresholds)
        if not (named and np.isfinite(scores).all()):
            raise UserError(
                f"{ONNX} does not give a score for each class and threshold in {card.FILE}."
            )

    @classmethod
    def load(cls, model: Folder | Path | str, threads: int = 0) -> "Detector":
        """From a model folder or a run folder, local or `s3://`."""
        folder, card = find_model(model if isinstance(model, Folder) else open_folder(model))
        return cls(card, card.read(folder, ONNX), threads)

    def detect(self, photo: bytes | Image.Image, confidence: float | None = None) -> Detections:
        """photo: a file's bytes, or an upright picture. confidence: in place of the model's own."""
        preprocessed = self.card.preprocessing.preprocess(photo)
        return self.postprocess(preprocessed, self.forward([preprocessed])[0], confidence)

    def forward(self, batch: Sequence[Preprocessed]) -> list[tuple[Floats, Floats]]:
        """For each photo, the network's boxes and scores."""
        outputs = self._session.run(None, {"photos": np.stack([one.pixels for one in batch])})
        return list(zip(*outputs, strict=True))

    def postprocess(
        self, preprocessed: Preprocessed, guesses: tuple[Floats, Floats], confidence: float | None
    ) -> Detections:
        own = [self.card.thresholds[name] for name in self.card.classes]
        least = np.array(own if confidence is None else confidence, dtype=np.float32)
        return select(
            *guesses, preprocessed, self.card.classes, least, self.card.postprocessing.box_voting
        )

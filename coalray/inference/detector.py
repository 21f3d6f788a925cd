"""The detector that users and the endpoint call, which runs a model folder on ONNX Runtime."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

from coalray.data.detections import Detections
from coalray.errors import UserError
from coalray.inference.card import ONNX, ONNX_INPUT, ModelCard, find_model
from coalray.inference.cores import core_limit
from coalray.inference.inputs import PhotoLike, as_photo
from coalray.inference.postprocessing import Candidates
from coalray.inference.preprocessing import Preprocessed
from coalray.store.address import open_folder
from coalray.store.folder import Folder

_CUDA = "CUDAExecutionProvider"
_MAX_PIXELS_AT_ONCE = 1_000_000
"""The graph's memory grows with its batch, and ONNX Runtime keeps the most that it has needed."""


def has_cuda() -> bool:
    return _CUDA in onnxruntime.get_available_providers()


def open_session(graph: bytes, threads: int, gpu: bool = True) -> onnxruntime.InferenceSession:
    """Open a graph, on a GPU if ONNX Runtime was installed with CUDA and finds one."""
    options = onnxruntime.SessionOptions()
    # Given 0, ONNX Runtime starts a thread for each of the host's cores, whatever a container has.
    options.intra_op_num_threads = threads or core_limit() or 0
    # Without this, the threads would keep their cores busy while they wait for the next photo.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers = ["CPUExecutionProvider"]
    if gpu and has_cuda():
        onnxruntime.preload_dlls()  # CUDA libraries that pip installed are on no search path.
        providers.insert(0, _CUDA)
    return onnxruntime.InferenceSession(graph, options, providers)


class Detector:
    """Finds objects in photos. It is safe to call from several threads."""

    def __init__(self, card: ModelCard, graph: bytes, threads: int = 0) -> None:
        """Open the model and try it once, which also warms it up.

        `threads` is the number of threads that work on one photo. 0 takes every core that CPU
        affinity and the container's quota allow.
        """
        self.card = card
        for name in card.postprocessing.outputs:
            if name not in card.outputs:
                raise UserError(f"{card.FILE} lists no output named {name}, which detection needs.")
        try:
            self._session = open_session(graph, threads)
            blank = card.preprocessing.preprocess(Image.new("RGB", (8, 8)))
            scores = self.forward([blank])[0].scores
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise UserError(f"{ONNX} does not run: {str(error).splitlines()[0]:.200}") from error
        scores_fit = scores.shape[1] == len(card.classes) and np.isfinite(scores).all()
        thresholds_fit = set(card.thresholds) == set(card.classes)
        if not (scores_fit and thresholds_fit):
            raise UserError(
                f"{ONNX} does not give a score for each class and threshold in {card.FILE}."
            )

    @classmethod
    def load(cls, model: Folder | Path | str, threads: int = 0) -> "Detector":
        """Load the model in a model folder or a run folder, which may be local or `s3://`."""
        folder, card = find_model(model if isinstance(model, Folder) else open_folder(model))
        return cls(card, card.read(folder, ONNX), threads)

    def detect(self, photo: PhotoLike, confidence: float | None = None) -> Detections:
        """Find the objects in a photo: a path, a file's bytes, an upright picture or an RGB array.

        A `confidence` from 0 to 1 replaces the model's own threshold for every class.
        """
        if confidence is not None and not 0 <= confidence <= 1:
            raise UserError(f"The confidence must be from 0 to 1, not {confidence}. 50% is 0.5.")
        preprocessed = self.card.preprocessing.preprocess(as_photo(photo))
        return self.postprocess(preprocessed, self.forward([preprocessed])[0], confidence)

    def forward(self, batch: Sequence[Preprocessed]) -> list[Candidates]:
        """Run the network, and return each photo's candidate boxes."""
        inputs = [photo.inputs for photo in batch]
        outputs = self._run([tile for tiles in inputs for tile in tiles])
        ends = np.cumsum([len(tiles) for tiles in inputs])
        return [
            Candidates.of_tiles({name: array[start:end] for name, array in outputs.items()})
            for start, end in pairwise([0, *ends])
        ]

    def _run(self, tiles: list[NDArray[np.uint8]]) -> dict[str, NDArray[np.float32]]:
        """Run the graph on a few inputs at a time, and join each output over all of them."""
        width, height = self.card.preprocessing.input_size
        count = max(1, _MAX_PIXELS_AT_ONCE // (width * height))
        runs = [
            self._session.run(
                self.card.outputs, {ONNX_INPUT: np.stack(tiles[start : start + count])}
            )
            for start in range(0, len(tiles), count)
        ]
        joined = runs[0] if len(runs) == 1 else map(np.concatenate, zip(*runs, strict=True))
        return dict(zip(self.card.outputs, joined, strict=True))

    def postprocess(
        self, preprocessed: Preprocessed, candidates: Candidates, confidence: float | None
    ) -> Detections:
        """Turn one photo's candidates into detections, as the model's card says."""
        thresholds = {
            name: self.card.thresholds[name] if confidence is None else confidence
            for name in self.card.classes
        }
        return self.card.postprocessing.postprocess(candidates, preprocessed, thresholds)

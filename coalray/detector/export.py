"""A trained network to a model folder."""

import copy
import io
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from coalray.config.settings import NetworkSettings
from coalray.data.manifest import store
from coalray.data.storage import Folder
from coalray.detector.card import ONNX, WEIGHTS, ModelCard, Preprocessing
from coalray.detector.network import TMRCSSD
from coalray.training.checkpoints import serialize

_THRESHOLD = 0.5


class _Detect(nn.Module):
    def __init__(self, network: TMRCSSD) -> None:
        super().__init__()
        self.network = network

    def forward(self, photos: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.detect(photos)


def to_onnx(network: TMRCSSD) -> bytes:
    width, height = network.size
    graph = io.BytesIO()
    # The tracing exporter takes a second where the newer one takes most of a minute of a run's
    # budget. Its warnings are about that choice, and about the fixed input size.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Detect(copy.deepcopy(network).cpu()).eval(),
            (torch.zeros(1, height, width, 3, dtype=torch.uint8),),
            graph,  # type: ignore[arg-type]
            input_names=["photos"],
            output_names=["boxes", "scores"],
            dynamic_axes={name: {0: "batch"} for name in ("photos", "boxes", "scores")},
            opset_version=18,
            dynamo=False,
        )
    return graph.getvalue()


def export(
    network: TMRCSSD, settings: NetworkSettings, classes: Sequence[str], folder: Folder
) -> ModelCard:
    """Write the model's files. The folder becomes a model when the card is saved beside them."""
    files = {WEIGHTS: serialize(network.state_dict()), ONNX: to_onnx(network)}
    shape = settings.model_dump(include=set(NetworkSettings.model_fields))
    return ModelCard(
        files=store(folder, files),
        classes=list(classes),
        preprocessing=Preprocessing(width=network.size[0], height=network.size[1]),
        thresholds=dict.fromkeys(classes, _THRESHOLD),
        network=NetworkSettings(**shape),
    )

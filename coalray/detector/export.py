"""A trained network to a model folder."""

import copy
import io
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from coalray.config.settings import NetworkSettings
from coalray.detector.models.tmrc_ssd.modules import AFM
from coalray.detector.models.tmrc_ssd.network import TMRCSSD
from coalray.errors import StageError
from coalray.inference.card import ONNX, WEIGHTS, ModelCard, Postprocessing
from coalray.inference.detector import open_session
from coalray.inference.preprocessing import Preprocessing
from coalray.store.folder import Folder
from coalray.store.manifest import write_files
from coalray.store.snapshots import snapshot
from coalray.training.checkpoints import serialize

_TOLERANCE = 0.005


class _Detect(nn.Module):
    def __init__(self, network: TMRCSSD) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu().eval()
        # The exporter folds BatchNorm into every other convolution by itself.
        for module in self.network.modules():
            if isinstance(module, AFM):
                module.deconv = fuse_conv_bn_eval(module.deconv, module.norm, transpose=True)
                module.add_module("norm", nn.Identity())

    def forward(self, photos: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.detect(photos)


def to_onnx(network: TMRCSSD) -> bytes:
    width, height = network.size
    graph = io.BytesIO()
    # The tracing exporter takes a second where the newer one takes most of a minute of a run's
    # budget. Its warnings are about that choice, and about the fixed input size.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Detect(network).eval(),
            (torch.zeros(1, height, width, 3, dtype=torch.uint8),),
            graph,  # type: ignore[arg-type]
            input_names=["photos"],
            output_names=["boxes", "scores"],
            dynamic_axes={name: {0: "batch"} for name in ("photos", "boxes", "scores")},
            opset_version=18,
            dynamo=False,
        )
    return graph.getvalue()


@torch.no_grad()
def check(graph: bytes, network: TMRCSSD, photos: Tensor) -> None:
    """Both on the CPU, since a GPU rounds differently."""
    expected = copy.deepcopy(network).cpu().eval().detect(photos)
    given = open_session(graph, threads=1, gpu=False).run(None, {"photos": photos.numpy()})
    for name, ours, theirs in zip(("boxes", "scores"), expected, given, strict=True):
        if not np.allclose(theirs, ours.numpy(), _TOLERANCE, _TOLERANCE):
            raise StageError(
                f"the exported model's {name} differ from PyTorch's by up to "
                f"{np.abs(theirs - ours.numpy()).max():.3g}: try another detector.backbone"
            )


def export(
    network: TMRCSSD,
    settings: NetworkSettings,
    classes: Sequence[str],
    preprocessing: Preprocessing,
    examples: Sequence[bytes],
    folder: Folder,
) -> ModelCard:
    """Write the model's files. The folder becomes a model when the card is saved beside them."""
    graph = to_onnx(network)
    check(
        graph,
        network,
        torch.tensor(np.stack([preprocessing.preprocess(e).pixels for e in examples])),
    )
    return ModelCard(
        files=write_files(folder, {WEIGHTS: serialize(network.state_dict()), ONNX: graph}),
        classes=list(classes),
        preprocessing=preprocessing,
        thresholds=dict.fromkeys(classes, 0.5),
        network=snapshot(settings, NetworkSettings),
        outputs=["boxes", "scores"],
        postprocessing=Postprocessing(box_voting=settings.head == "points"),
    )

"""The pretrained classifiers by whose features generated images are judged."""

import io
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from coalray.config.settings import PIXELS
from coalray.training.pretrained import Weights, classifier
from coalray.training.weights import STANDARD_INCEPTION

_BACKDROP = 38
_PIXELS_AT_ONCE = 2**18


class Features(NamedTuple):
    vectors: Tensor
    logits: Tensor | None


def on_belt(images: Tensor) -> Tensor:
    """Bytes to RGB from 0 to 255. With a mask, on a dark belt, so that the outline counts too."""
    colours = images[:, :3].float()
    if images.shape[1] == 3:
        return colours
    return (colours - _BACKDROP) * images[:, 3:] / 255 + _BACKDROP


class Extractor:
    def __init__(self, name: str, side: int, weights: Weights | None, device: torch.device) -> None:
        self.name, self.side, self._device = name, side, device
        self._network: Any = None
        if name == STANDARD_INCEPTION:
            self._network = _standard_inception(weights).to(device)
            self.side = self._network.INPUT_IMAGE_SIZE
        elif name != PIXELS:
            self._network = classifier(name, weights).eval()
            self._network.to(device, memory_format=torch.channels_last)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Features:
        """images: (N, 3 or 4, H, W), uint8. The features come back on the CPU."""
        chunks = images.split(max(1, _PIXELS_AT_ONCE // self.side**2))
        vectors, logits = zip(
            *(self._see(on_belt(c.to(self._device))) for c in chunks), strict=True
        )
        return Features(
            torch.cat(vectors).cpu(), torch.cat(logits).cpu() if self._network else None
        )

    def _see(self, images: Tensor) -> tuple[Tensor, Tensor]:
        network = self._network
        if self.name == STANDARD_INCEPTION:
            return network(images.round().byte())
        images = F.interpolate(images / 255, size=self.side, mode="bilinear", antialias=True)
        if network is None:
            return (images.flatten(1),) * 2
        mean, std = (images.new_tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
        images = (images - mean[:, None, None]) / std[:, None, None]
        maps = network.forward_features(images.contiguous(memory_format=torch.channels_last))
        vectors = network.forward_head(maps, pre_logits=True)
        return vectors, network.get_classifier()(vectors)


def _standard_inception(weights: Weights | None) -> Any:
    from torch_fidelity import FeatureExtractorInceptionV3

    # It unpickles whatever file it is given, so it is given only one that was written here.
    torch.save(weights, file := io.BytesIO())
    file.seek(0)
    return FeatureExtractorInceptionV3(STANDARD_INCEPTION, ["2048", "logits_unbiased"], file)

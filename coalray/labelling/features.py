"""Describing a picture by a pretrained network's features, so that pictures can be compared."""

import math
from collections.abc import Callable

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from coalray.data.boxes import Box
from coalray.training.downloads import fetch_weights
from coalray.training.timm_models import feature_network

NETWORK = "mobilenetv3_large_100.ra_in1k"
"""The detector's own backbone, so a machine that can train has its weights."""
_STRIDE = 32
_SIDE = 352
"""Pictures are scaled to the area of a square with this side."""


class Embedder:
    def __init__(self, weights: str | None = None, announce: Callable[[str], None] = print) -> None:
        """Load the network from the user's `weights` folder, the cache or huggingface.co."""
        state = safetensors.torch.load(fetch_weights(NETWORK, weights, announce))
        self._network = feature_network(NETWORK, state, [_STRIDE]).eval()
        self._network.to(memory_format=torch.channels_last)
        self._mean = torch.tensor(self._network.pretrained_cfg["mean"])
        self._std = torch.tensor(self._network.pretrained_cfg["std"])

    @torch.inference_mode()
    def __call__(self, picture: Image.Image, box: Box | None = None) -> NDArray[np.float32]:
        """Take each feature's maximum over the picture, and again over a box in it.

        This is the MAC descriptor of Tolias, Sicre and Jégou (2016). In the usual mean, the belt
        would drown a small object.
        """
        scale = _SIDE / math.sqrt(picture.width * picture.height)
        width, height = (max(_STRIDE, round(side * scale)) for side in picture.size)
        small = picture.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
        pixels = (torch.from_numpy(np.array(small)) / 255 - self._mean) / self._std
        maps = self._network(pixels[None].permute(0, 3, 1, 2))[0][0]
        # The box alone would not do: a fixture that the model mistakes is the same in every frame.
        regions = maps, _crop(maps, box, picture.size) if box else maps
        return torch.cat([region.amax(dim=(1, 2)) for region in regions]).numpy()


def _crop(maps: Tensor, box: Box, size: tuple[int, int]) -> Tensor:
    """Return the cells of (C, H, W) maps that a box touches, which are at least one."""
    _, rows, columns = maps.shape
    x0, y0, x1, y1 = np.divide(box, (*size, *size)).clip(0, 1) * (columns, rows, columns, rows)
    left, top = min(int(x0), columns - 1), min(int(y0), rows - 1)
    return maps[:, top : max(top + 1, math.ceil(y1)), left : max(left + 1, math.ceil(x1))]

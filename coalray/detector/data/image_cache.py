"""The training photos, decoded and resized once so that no step has to."""

import tempfile
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coalray.data.sample import Sample
from coalray.detector.data.image_labels import ImageLabels, image_labels
from coalray.inference.preprocessing import Preprocessing
from coalray.training.process import fits_on_gpu

BORDER = 1
"""Each image is surrounded by this many pixels of its mean colour. Augmentation extends them."""
_OVERSAMPLING = 1.25
"""Images are kept larger than the network's input, so that zooming and rotating blur them less."""


class ImageCache:
    """Decoded images and their labels.

    The pixels lie in a memory-mapped file, so that a large dataset cannot exhaust the memory, until
    `move_to_gpu_if_room` moves them.
    """

    def __init__(
        self,
        samples: Iterable[Sample],
        classes: Sequence[str],
        preprocessing: Preprocessing,
        device: torch.device,
        with_masks: bool = False,
    ) -> None:
        width, height = cached_size(preprocessing)
        oversampled = Preprocessing(width=width, height=height, fit=preprocessing.fit)
        oversampling = np.divide(oversampled.size, preprocessing.size)
        self.device = device
        self.ids: list[str] = []
        self.may_hide_objects: list[bool] = []
        self.labels: list[ImageLabels] = []
        with tempfile.TemporaryFile() as file:
            for sample in samples:
                image = oversampled.preprocess(sample.image)
                file.write(_with_border(image.pixels).tobytes())
                filled = image.filled / oversampling
                self.ids.append(sample.id)
                self.may_hide_objects.append(sample.may_hide_objects)
                self.labels.append(image_labels(sample, classes, filled, oversampling, with_masks))
            file.flush()
            mapped = np.memmap(file, np.uint8, "r+")
        self._pixels = torch.from_numpy(mapped).view(-1, height + 2 * BORDER, width + 2 * BORDER, 3)

    def pixels(self, index: int) -> Tensor:
        """Return an image with its border, as (H, W, 3) bytes, wherever the cache keeps it."""
        return self._pixels[index]


def move_to_gpu_if_room(caches: Sequence[ImageCache], device: torch.device) -> bool:
    """Move all the caches or none, since one batch draws on them all. Return whether they moved."""
    if not fits_on_gpu(sum(cache._pixels.nbytes for cache in caches), device):
        return False
    for cache in caches:
        cache._pixels = cache._pixels.to(device)
    return True


def cached_size(preprocessing: Preprocessing) -> tuple[int, int]:
    # A photo that needs tiles is already near its own resolution.
    factor = 1 if preprocessing.tiling else _OVERSAMPLING
    return round(factor * preprocessing.width), round(factor * preprocessing.height)


def _with_border(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width, channels = pixels.shape
    bordered = np.empty((height + 2 * BORDER, width + 2 * BORDER, channels), np.uint8)
    bordered[:] = pixels[::4, ::4].mean(axis=(0, 1))  # One pixel in sixteen is enough for a mean.
    bordered[BORDER:-BORDER, BORDER:-BORDER] = pixels
    return bordered

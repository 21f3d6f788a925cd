"""Training photos, decoded once, and how they are drawn."""

import tempfile
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coalray.data.sample import Instance, Sample
from coalray.detector.targets import IGNORED
from coalray.inference.preprocessing import Preprocessing

Floats = NDArray[np.float64]

OUTLINE_POINTS = 48
_FINER = 1.25
"""Photos are kept larger than the input, so that zooming and turning them blurs nothing."""
_MOST_OF_A_GPU = 0.2


class Labels(NamedTuple):
    outlines: Floats
    """(M, OUTLINE_POINTS, 2), in the input's pixels."""
    classes: NDArray[np.int64]
    """(M,): from 1, or `IGNORED`."""
    filled: Floats
    """The width and height that the photo takes up in the input."""
    outlined: bool
    """Whether every object's shape is known, so that its box is known at any angle."""


class Pick(NamedTuple):
    pixels: Tensor
    """(H, W, 3) bytes, with a rim of one pixel in the photo's mean colour."""
    labels: Labels
    focus: Floats
    """The box of the object that the photo was drawn for."""


class ImageCache:
    """In a mapped file, so that a large set cannot exhaust memory, or on a GPU that has room."""

    def __init__(
        self,
        samples: Iterable[Sample],
        classes: Sequence[str],
        preprocessing: Preprocessing,
        balance: float,
        device: torch.device,
    ) -> None:
        width, height = (round(_FINER * side) for side in preprocessing.size)
        finer = preprocessing.model_copy(update={"width": width, "height": height})
        self._labels: list[Labels] = []
        with tempfile.TemporaryFile() as file:
            for sample in samples:
                pixels, filled, _ = finer.preprocess(sample.image)
                rimmed = np.empty((height + 2, width + 2, 3), np.uint8)
                rimmed[:], rimmed[1:-1, 1:-1] = pixels[::4, ::4].mean(axis=(0, 1)), pixels
                file.write(rimmed.tobytes())
                extent = np.divide(filled, finer.size) * preprocessing.size
                self._labels.append(_labels(sample, classes, extent))
            file.flush()
            mapped = np.memmap(file, np.uint8, "r+").reshape(-1, height + 2, width + 2, 3)
        self._pixels = torch.from_numpy(mapped)
        if (
            device.type == "cuda"
            and mapped.nbytes < _MOST_OF_A_GPU * torch.cuda.mem_get_info(device)[0]
        ):
            self._pixels = self._pixels.to(device)
        self._device = device
        self._foci, chances = _foci(self._labels, balance)
        self._bounds = chances.cumsum()[:-1] / chances.sum()

    @cached_property
    def object_size(self) -> Floats:
        """The width and height that three objects in four stay within."""
        sides = [np.ptp(photo.outlines[photo.classes > 0], axis=1) for photo in self._labels]
        return np.quantile(np.concatenate(sides), 0.75, axis=0)

    def draw(self, count: int, random: np.random.Generator) -> list[Pick]:
        drawn = [self._foci[n] for n in np.searchsorted(self._bounds, random.random(count))]
        return [
            Pick(self._pixels[photo].to(self._device), self._labels[photo], focus)
            for photo, focus in drawn
        ]


def _labels(sample: Sample, classes: Sequence[str], filled: Floats) -> Labels:
    outlines = np.reshape([_outline(item) for item in sample.instances], (-1, OUTLINE_POINTS, 2))
    numbers = [IGNORED if i.ignored else classes.index(i.label) + 1 for i in sample.instances]
    return Labels(
        outlines * filled / (sample.width, sample.height),
        np.array(numbers, dtype=np.int64),
        filled,
        bool(sample.objects) and all(item.polygons for item in sample.objects),
    )


def _outline(item: Instance) -> Floats:
    """Points that give its box at any angle, and the box of any part that a window leaves."""
    x0, y0, x1, y1 = item.box
    polygons = item.polygons or [(x0, y0, x1, y0, x1, y1, x0, y1)]
    corners = np.concatenate([np.reshape(polygon, (-1, 2)) for polygon in polygons])
    # The box is what is scored, so where the two disagree the outline yields.
    corners = (corners - corners.min(0)) / np.ptp(corners, axis=0).clip(min=1e-6)
    corners = corners * (x1 - x0, y1 - y0) + (x0, y0)
    angles = np.linspace(0, 2 * np.pi, OUTLINE_POINTS // 3, endpoint=False)
    outermost = corners[(corners @ [np.cos(angles), np.sin(angles)]).argmax(axis=0)]
    path = np.concatenate([corners, corners[:1]])
    along = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
    marks = np.linspace(0, along[-1], OUTLINE_POINTS - len(outermost), endpoint=False)
    even = np.stack([np.interp(marks, along, axis) for axis in path.T], axis=1)
    return np.concatenate([outermost, even])


def _foci(photos: Sequence[Labels], balance: float) -> tuple[list[tuple[int, Floats]], Floats]:
    """Every object, and every photo that has none, with its chance of being drawn.

    Without `balance` every photo has the same chance. Clear belts always keep their share.
    """
    counts = np.bincount(np.concatenate([photo.classes.clip(min=0) for photo in photos]))
    foci, chances, clear = [], [], []
    for number, photo in enumerate(photos):
        objects = photo.classes > 0
        for outline, label in zip(photo.outlines[objects], photo.classes[objects], strict=True):
            foci.append((number, np.concatenate([outline.min(axis=0), outline.max(axis=0)])))
            chances.append(float(counts[label]) ** -balance / objects.sum() ** (1 - balance))
        if not objects.any():
            clear.append((number, np.tile(photo.filled / 2, 2)))
    level = sum(chances) / (len(photos) - len(clear)) if chances else 1
    return foci + clear, np.array(chances + [level] * len(clear))

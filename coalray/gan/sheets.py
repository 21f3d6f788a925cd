"""A generator's images as pictures for people."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from torch import Tensor

from coalray.data.drawing import sheet
from coalray.data.images import encode
from coalray.gan.metrics.evaluator import FLIPS, Nearest

_COLUMNS, _ROWS = 8, 6


def as_picture(image: Tensor) -> Image.Image:
    return Image.fromarray(image.movedim(0, -1).cpu().numpy())


class Sheets:
    def __init__(self, real: Tensor, aspects: Sequence[float]) -> None:
        """aspects: height over width of each training image, before it was made square."""
        self._real, self._aspects = real, aspects
        count = min(_COLUMNS * _ROWS, len(real))
        self._shown = np.linspace(0, len(real) - 1, count).astype(int).tolist()

    def real(self) -> bytes:
        return self._sheet(list(self._real[self._shown]), self._shown)

    def samples(self, images: Tensor, kind: str = "PNG") -> bytes:
        shown = images[: _COLUMNS * _ROWS]
        return self._sheet(list(shown), np.resize(self._shown, len(shown)).tolist(), kind)

    def closest_pairs(self, images: Tensor, nearest: Nearest) -> bytes:
        """The likeliest copies, each above the training image that it is nearest to."""
        cells, shapes = [], []
        for row in nearest.ratio.argsort()[: _COLUMNS * _ROWS // 2].split(_COLUMNS):
            twins, flips = nearest.image[row].tolist(), nearest.flip[row].tolist()
            cells += list(images[row])
            cells += [self._real[n].flip(FLIPS[flip]) for n, flip in zip(twins, flips, strict=True)]
            shapes += 2 * twins
        return self._sheet(cells, shapes)

    def _sheet(self, images: list[Tensor], shaped_like: list[int], kind: str = "PNG") -> bytes:
        side = min(256, max(128, self._real.shape[-1]))
        pictures = [
            as_picture(image).resize((side, max(8, round(side * self._aspects[index]))))
            for image, index in zip(images, shaped_like, strict=True)
        ]
        return encode(sheet(pictures, _COLUMNS, (side, side)), kind)

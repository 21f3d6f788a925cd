"""The network's view of a photo, the same in training and serving. Needs no torch."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel

from coalray.data.images import as_rgb, decode_resized


class Preprocessed(NamedTuple):
    pixels: NDArray[np.uint8]
    """(height, width, 3)."""
    filled: tuple[int, int]
    """The width and height that the photo takes up in them, from the top left."""
    original: tuple[int, int]
    """The upright photo's own width and height."""


class Preprocessing(BaseModel):
    """How the upright RGB photo is brought to the input's size. The network normalises it."""

    width: int
    height: int
    fit: Literal["stretch", "pad"]
    """`pad` keeps the photo's shape, and fills the right or the bottom with its mean colour."""
    resample: Literal["bilinear"] = "bilinear"

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def preprocess(self, photo: bytes | Image.Image) -> Preprocessed:
        """photo: a file's bytes, or an upright picture."""
        if isinstance(photo, Image.Image):
            original = photo.size
            picture = as_rgb(photo).resize(self._filled(original), Image.Resampling.BILINEAR)
        else:
            picture, original = decode_resized(photo, self._filled)
        if (filled := picture.size) != self.size:
            canvas = Image.new("RGB", self.size, picture.reduce(filled).getpixel((0, 0)))
            canvas.paste(picture)
            picture = canvas
        return Preprocessed(np.asarray(picture), filled, original)

    def _filled(self, photo: tuple[int, int]) -> tuple[int, int]:
        if self.fit == "stretch":
            return self.size
        scale = min(self.width / photo[0], self.height / photo[1])
        return max(1, round(photo[0] * scale)), max(1, round(photo[1] * scale))

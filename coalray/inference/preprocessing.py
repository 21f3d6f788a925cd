"""Turning a photo into the network's input, in the same way for training and for serving."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel

from coalray.data.images import as_rgb, decode_resized


class Preprocessed(NamedTuple):
    pixels: NDArray[np.uint8]
    """The network's input, as (height, width, 3)."""
    filled: tuple[int, int]
    """The width and height that the photo takes up in the input, from the top left."""
    original: tuple[int, int]
    """The upright photo's own width and height."""


class Preprocessing(BaseModel):
    """How the upright RGB photo is brought to the input's size. The network normalises it."""

    width: int
    height: int
    fit: Literal["stretch", "pad"]
    """`stretch` fills the input. `pad` keeps the photo's aspect ratio, and letterboxes it."""
    resample: Literal["bilinear"] = "bilinear"

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def preprocess(self, photo: bytes | Image.Image) -> Preprocessed:
        """Resize a photo, given as a file's bytes or as an upright picture, to the input."""
        if isinstance(photo, Image.Image):
            original = photo.size
            picture = as_rgb(photo).resize(self._filled_size(original), Image.Resampling.BILINEAR)
        else:
            picture, original = decode_resized(photo, self._filled_size)
        pixels = np.asarray(letterbox(picture, self.size))
        return Preprocessed(pixels, filled=picture.size, original=original)

    def _filled_size(self, original: tuple[int, int]) -> tuple[int, int]:
        """Return the width and height that a photo of this size takes up in the input."""
        if self.fit == "stretch":
            return self.size
        width, height = original
        scale = min(self.width / width, self.height / height)
        return max(1, round(width * scale)), max(1, round(height * scale))


def letterbox(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Pad a picture to this size, on the right and at the bottom, with its mean colour."""
    if picture.size == size:
        return picture
    mean_colour = picture.reduce(picture.size).getpixel((0, 0))
    canvas = Image.new("RGB", size, mean_colour)
    canvas.paste(picture)
    return canvas

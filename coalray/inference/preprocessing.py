"""Turning a photo into the network's input, in the same way for training and for serving."""

from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, Field, model_validator

from coalray.data.images import as_rgb, decode_resized
from coalray.inference.tiling import Tiling


class Preprocessed(NamedTuple):
    pixels: NDArray[np.uint8]
    """The whole photo, resized and letterboxed, as (height, width, 3)."""
    filled: tuple[int, int]
    """The width and height that the photo takes up in `pixels`, from the top left."""
    original: tuple[int, int]
    """The upright photo's own width and height."""
    tiling: Tiling | None = None

    @property
    def tiles(self) -> NDArray[np.intp]:
        """The boxes (T, 4) of `pixels` that the network sees. Without tiling there is one."""
        if self.tiling:
            return self.tiling.tiles(self.filled)
        height, width, _ = self.pixels.shape
        return np.array([(0, 0, width, height)])

    @property
    def inputs(self) -> list[NDArray[np.uint8]]:
        """The network's input for each tile."""
        return [self.pixels[y0:y1, x0:x1] for x0, y0, x1, y1 in self.tiles]


class Preprocessing(BaseModel):
    """How the upright RGB photo is resized, and perhaps tiled. The network normalises it."""

    width: int
    height: int
    fit: Literal["stretch", "pad"]
    """`stretch` fills that size. `pad` keeps the photo's aspect ratio, and letterboxes it."""
    resample: Literal["bilinear"] = "bilinear"
    tiling: Tiling | None = Field(default=None, exclude_if=lambda tiling: tiling is None)
    """How the resized photo is cut up, if the network does not take it whole."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that the whole photo is brought to."""
        return self.width, self.height

    @property
    def input_size(self) -> tuple[int, int]:
        """The width and height of the network's input."""
        return self.tiling.size if self.tiling else self.size

    @model_validator(mode="after")
    def _tiles_fit(self) -> Self:
        if self.tiling:
            for tile, whole in zip(self.tiling.size, self.size, strict=True):
                if tile > whole:
                    raise ValueError(f"a tile's side of {tile} is longer than the photo's {whole}")
                if tile < whole and tile <= self.tiling.overlap:
                    raise ValueError(f"a tile's side of {tile} is not longer than the overlap")
        return self

    def preprocess(self, photo: bytes | Image.Image) -> Preprocessed:
        """Resize a photo, given as a file's bytes or as an upright picture, to `size`."""
        if isinstance(photo, Image.Image):
            original = photo.size
            picture = as_rgb(photo).resize(self._filled_size(original), Image.Resampling.BILINEAR)
        else:
            picture, original = decode_resized(photo, self._filled_size)
        pixels = np.asarray(letterbox(picture, self.size))
        return Preprocessed(pixels, filled=picture.size, original=original, tiling=self.tiling)

    def _filled_size(self, original: tuple[int, int]) -> tuple[int, int]:
        """Return the width and height that a photo of this size takes up once resized."""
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

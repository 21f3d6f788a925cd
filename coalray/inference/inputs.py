"""The forms in which a Python program may give the detector a photo."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coalray.data.formats.inventory import is_video
from coalray.errors import UserError
from coalray.store.address import read_file

PhotoLike = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | NDArray[Any]


def as_photo(photo: PhotoLike) -> bytes | Image.Image:
    """Convert a photo to one of the two forms that preprocessing takes."""
    if isinstance(photo, Image.Image):
        return photo
    if isinstance(photo, bytes | bytearray | memoryview):
        return bytes(photo)
    if isinstance(photo, np.ndarray):
        return _picture_of(photo)
    if not isinstance(photo, str | os.PathLike):
        raise UserError(
            "A photo is a path, a file's bytes, a Pillow image or a NumPy array, not a "
            f"{type(photo).__name__}."
        )
    address = os.fspath(photo)
    if is_video(address):
        raise UserError(f"{address} is a video. Give its frames, or use `coalray predict`.")
    return read_file(address)


def _picture_of(array: NDArray[Any]) -> Image.Image:
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    is_grey = pixels.ndim == 2
    if not array.size or not (is_grey or pixels.shape[2:] in ((3,), (4,))):
        raise UserError(
            "A photo's array has the shape (height, width, 3), or (height, width) if it is grey. "
            f"This one has {array.shape}."
        )
    # Floats may run to 1 or to 255, or be normalised, and a wrong guess would find nothing.
    if not (pixels.dtype == np.uint8 or (is_grey and pixels.dtype == np.uint16)):
        raise UserError(
            f"A photo's array holds uint8 values from 0 to 255, and this one holds {array.dtype}."
        )
    return Image.fromarray(pixels)

"""The one decoder behind import, prediction and the endpoint."""

import io
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np
from PIL import ExifTags, Image

from coalray.errors import UserError

Size = tuple[int, int]

MAX_PIXELS = 64_000_000
MAX_BYTES = 200 * 2**20
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class BadPhotoError(UserError):
    """The bytes are not a whole photo."""


class PhotoTooLargeError(BadPhotoError):
    """The photo is past a stated limit."""


def is_photo(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in SUFFIXES


def peek(data: bytes) -> Image.Image:
    """Read the header only, and hold it against the limits."""
    if len(data) > MAX_BYTES:
        raise PhotoTooLargeError(f"the file is larger than {MAX_BYTES >> 20} MiB")
    too_many = PhotoTooLargeError(f"the photo has more than {MAX_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise too_many from error
    except (OSError, ValueError) as error:
        kind = "not a JPEG, PNG, BMP, TIFF or WebP photo" if data else "empty"
        raise BadPhotoError(f"the file is {kind}") from error
    if image.width * image.height > MAX_PIXELS:
        raise too_many
    return image


def decode(data: bytes) -> Image.Image:
    """The upright 8-bit RGB picture."""
    return _decoded(peek(data))


def decode_reduced(data: bytes, needed: Callable[[Size], Size]) -> tuple[Image.Image, Size]:
    """The picture at no less than the size `needed` for its own, and its own size, both upright.

    A JPEG can be decoded at a half, a quarter or an eighth of its size, which is quicker.
    """
    image = peek(data)
    if image.format not in ("JPEG", "MPO"):
        return (picture := _decoded(image)), picture.size
    (width, height), sideways = image.size, _orientation(image) > 4
    upright = (height, width) if sideways else (width, height)
    across, down = needed(upright)
    image.draft(None, (down, across) if sideways else (across, down))
    return _decoded(image), upright


def _decoded(image: Image.Image) -> Image.Image:
    try:
        image.load()
    except (OSError, ValueError, SyntaxError) as error:
        raise BadPhotoError(f"the photo is cut short or damaged ({error})") from error
    # Not ImageOps.exif_transpose, which writes all the tags again and trips over a mistyped one.
    if (turn := _TURNS.get(_orientation(image))) is not None:
        image = image.transpose(turn)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def orientation(data: bytes) -> int:
    """The EXIF orientation, 1 to 8."""
    return _orientation(peek(data))


def _orientation(image: Image.Image) -> int:
    value = image.getexif().get(ExifTags.Base.Orientation)
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def encode(image: Image.Image, kind: str = "JPEG") -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=95, subsampling=0, compress_level=3)
    return buffer.getvalue()


def portable(data: bytes) -> bytes:
    """An upright 8-bit JPEG or PNG that any library reads alike: `data` itself, if it is one."""
    header = peek(data)
    if header.format in ("JPEG", "PNG") and header.mode in ("RGB", "L") and orientation(data) == 1:
        return data
    return encode(decode(data), "JPEG" if header.format in ("JPEG", "MPO") else "PNG")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    # Industrial cameras put 10, 12 or 14 bits in a 16-bit file and do not say which. The
    # percentile keeps a few hot pixels from darkening the whole frame.
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    brightest = np.percentile(values, 99.9)
    depths = (1, 8, 10, 12, 14) if image.mode == "F" else (8, 10, 12, 14)
    white = next((2**bits - 1 for bits in depths if brightest < 2**bits), 2**16 - 1)
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))

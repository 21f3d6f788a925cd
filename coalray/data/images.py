"""The one decoder behind import, prediction and the endpoint."""

import io
import struct
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np
from PIL import ExifTags, Image

from coalray.errors import UserError
from coalray.store.folder import FileTooLargeError, Folder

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


def read(folder: Folder, name: str) -> bytes:
    try:
        return folder.read(name, MAX_BYTES)
    except FileTooLargeError as error:
        raise PhotoTooLargeError(str(error)) from error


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
    image = _loaded(peek(data))
    return _upright(as_rgb(image), _orientation(image))


def decode_resized(data: bytes, size_for: Callable[[Size], Size]) -> tuple[Image.Image, Size]:
    """The upright picture at the size that suits its own, and its own size.

    A JPEG is decoded at a half, a quarter or an eighth where that is enough, which is quicker.
    """
    image = peek(data)
    if image.format not in ("JPEG", "MPO"):
        picture = decode(data)
        return picture.resize(size_for(picture.size), Image.Resampling.BILINEAR), picture.size
    turn = _orientation(image)

    def turned(size: Size) -> Size:
        return (size[1], size[0]) if turn > 4 else size

    wanted = turned(size_for(own := turned(image.size)))
    _, covered = image.draft(None, wanted) or (None, None)  # its last pixels may reach beyond
    picture = as_rgb(_loaded(image)).resize(wanted, Image.Resampling.BILINEAR, covered)
    return _upright(picture, turn), own


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _loaded(image: Image.Image) -> Image.Image:
    try:
        image.load()
    except (OSError, ValueError, SyntaxError) as error:
        raise BadPhotoError(f"the photo is cut short or damaged ({error})") from error
    return image


def _upright(image: Image.Image, turn: int) -> Image.Image:
    # Not ImageOps.exif_transpose, which writes all the tags again and trips over a mistyped one.
    return image.transpose(_TURNS[turn]) if turn in _TURNS else image


def orientation(data: bytes) -> int:
    """The EXIF orientation, 1 to 8."""
    return _orientation(peek(data))


def _orientation(image: Image.Image) -> int:
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error, OSError, ValueError):  # viewers show such a photo unturned
        return 1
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

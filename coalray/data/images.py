"""Decoding and encoding photos. Import, prediction and the endpoint all use this one decoder."""

import io
import struct
import warnings
from collections.abc import Callable

import numpy as np
from PIL import ExifTags, Image

from coalray.errors import UserError
from coalray.store.folder import FileTooLargeError, Folder

Size = tuple[int, int]
"""A width and a height in pixels."""

MAX_PIXELS = 64_000_000
MAX_BYTES = 200 * 2**20
SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".pjp", ".mpo", ".png", ".bmp", ".tif",
    ".tiff", ".webp",
)  # fmt: skip
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_JPEG_FORMATS = ("JPEG", "MPO")
"""Pillow reports a JPEG that holds further pictures, as many cameras write them, as MPO."""
_ILLUSTRATION = b"Drawn by coalray"
"""The JPEG comment that marks a picture with labels drawn on it."""
_JPEG_QUALITY = 95
_WHITE_PERCENTILE = 99.9
UPRIGHT = 1
"""The EXIF orientation of a photo that is stored as it is shown."""
_TRANSPOSE_FOR_ORIENTATION = {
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
    """The photo has more bytes or pixels than the limits allow."""


def is_photo(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def read(folder: Folder, name: str) -> bytes:
    try:
        return folder.read(name, MAX_BYTES)
    except FileTooLargeError as error:
        raise PhotoTooLargeError(str(error)) from error


def peek(data: bytes) -> Image.Image:
    """Open a photo without decoding its pixels, and check it against the limits."""
    if len(data) > MAX_BYTES:
        raise PhotoTooLargeError(f"the file is larger than {MAX_BYTES // 2**20} MiB")
    too_many_pixels = PhotoTooLargeError(f"the photo has more than {MAX_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise too_many_pixels from error
    except (OSError, ValueError) as error:
        kind = "not a JPEG, PNG, BMP, TIFF or WebP photo" if data else "empty"
        raise BadPhotoError(f"the file is {kind}") from error
    if image.width * image.height > MAX_PIXELS:
        raise too_many_pixels
    return image


def decode(data: bytes) -> Image.Image:
    """Decode a photo to an upright 8-bit RGB picture."""
    image = _load_pixels(peek(data))
    return _make_upright(as_rgb(image), exif_orientation(image))


def decode_resized(data: bytes, size_for: Callable[[Size], Size]) -> tuple[Image.Image, Size]:
    """Decode a photo at the size that `size_for` chooses from its upright size.

    Returns the picture and that original size. A JPEG is decoded at a half, a quarter or an
    eighth of its size where that is enough, which is quicker.
    """
    image = peek(data)
    if image.format not in _JPEG_FORMATS:
        picture = decode(data)
        return picture.resize(size_for(picture.size), Image.Resampling.BILINEAR), picture.size
    orientation = exif_orientation(image)
    upright_size = _oriented_size(image.size, orientation)
    stored_target = _oriented_size(size_for(upright_size), orientation)
    # The last pixels of a reduced JPEG may reach past the photo's edge. `draft` says which
    # region of them is the photo.
    draft = image.draft(None, stored_target)
    region = draft[1] if draft else None
    picture = as_rgb(_load_pixels(image)).resize(stored_target, Image.Resampling.BILINEAR, region)
    return _make_upright(picture, orientation), upright_size


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # These are Pillow's modes of more than eight bits.
        image = _to_eight_bits(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def swaps_sides(orientation: int) -> bool:
    """Tell whether making a photo upright exchanges its width and height."""
    return orientation in (5, 6, 7, 8)


def encode(image: Image.Image, kind: str = "JPEG") -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=_JPEG_QUALITY, subsampling=0, compress_level=3)
    return buffer.getvalue()


def encode_illustration(image: Image.Image) -> bytes:
    """Encode a picture with labels drawn on it as a JPEG that is never taken for a photo."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY, subsampling=0, comment=_ILLUSTRATION)
    return buffer.getvalue()


def is_illustration(image: Image.Image) -> bool:
    return image.info.get("comment") == _ILLUSTRATION


def portable(data: bytes) -> bytes:
    """Convert a photo to an upright 8-bit JPEG or PNG, which every library reads the same way.

    A photo that already is one is returned unchanged.
    """
    header = peek(data)
    is_plain = header.format in ("JPEG", "PNG") and header.mode in ("RGB", "L")
    if is_plain and exif_orientation(header) == UPRIGHT:
        return data
    return encode(decode(data), "JPEG" if header.format in _JPEG_FORMATS else "PNG")


def _load_pixels(image: Image.Image) -> Image.Image:
    try:
        image.load()
    except (OSError, ValueError, SyntaxError) as error:
        raise BadPhotoError(f"the photo is cut short or damaged ({error})") from error
    return image


def exif_orientation(image: Image.Image) -> int:
    """Return a photo's EXIF orientation, from 1 to 8."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error, OSError, ValueError):
        return UPRIGHT  # Viewers also show a photo with damaged EXIF data as it is stored.
    if isinstance(value, int) and value in _TRANSPOSE_FOR_ORIENTATION:
        return value
    return UPRIGHT


def _make_upright(image: Image.Image, orientation: int) -> Image.Image:
    # ImageOps.exif_transpose is avoided: it rewrites all tags, and fails on a mistyped one.
    if orientation == UPRIGHT:
        return image
    return image.transpose(_TRANSPOSE_FOR_ORIENTATION[orientation])


def _oriented_size(size: Size, orientation: int) -> Size:
    """Convert a stored size to the upright size, or the upright size to the stored one."""
    width, height = size
    return (height, width) if swaps_sides(orientation) else (width, height)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale a deep grey image by the smallest bit depth that holds nearly all of its pixels.

    Industrial cameras put 10, 12 or 14 bits in a 16-bit file and do not say which. Using a
    percentile keeps a few hot pixels from darkening the whole frame.
    """
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    brightest = np.percentile(values, _WHITE_PERCENTILE)
    # A floating-point image may also run from 0 to 1.
    depths = (1, 8, 10, 12, 14) if image.mode == "F" else (8, 10, 12, 14)
    depth = next((bits for bits in depths if brightest < 2**bits), 16)
    white = 2**depth - 1
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))

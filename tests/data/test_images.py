import struct

import numpy as np
import pytest
from PIL import Image

from coalray.data import images
from tests.data.scenes import picture, saved


@pytest.mark.parametrize(
    "mode, kind",
    [
        ("L", "JPEG"),
        ("P", "PNG"),
        ("RGBA", "PNG"),
        ("CMYK", "TIFF"),
        ("RGB", "BMP"),
        ("RGB", "WEBP"),
    ],
)
def test_any_mode_gives_the_same_picture_in_rgb(mode, kind):
    grey = picture().convert("L")
    data = saved(grey.convert(mode), kind, lossless=True)
    for decoded in images.decode(data), images.decode(images.portable(data)):
        assert np.abs(np.asarray(decoded) - np.asarray(grey, float)[..., None]).mean() < 2


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_deep_grey_is_neither_clipped_nor_crushed(bits, kind):
    grey = np.asarray(picture().convert("L"))
    deep = grey.astype(np.uint16) << (bits - 8)
    deep[0, 0] = 65535  # a hot pixel
    data = saved(Image.fromarray(deep), kind)
    served, trained = images.decode(data), images.decode(images.portable(data))
    assert np.abs(np.asarray(served)[1:, :, 0] - grey[1:].astype(int)).max() <= 1
    assert served.tobytes() == trained.tobytes()


def test_too_many_pixels_are_refused_from_the_header():
    header = saved(Image.new("1", (9000, 8000)), "PNG")[:100]
    with pytest.raises(images.PhotoTooLargeError, match="64,000,000 pixels"):
        images.decode(header)


def test_a_mistyped_exif_tag_does_not_stop_a_photo_from_being_turned():
    orientation = struct.pack("<HHII", 0x0112, 3, 1, 6)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + orientation + resolution_as_text + bytes(4)
    data = saved(picture(), "JPEG", exif=exif)
    assert images.decode(data).size == (50, 80)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_every_format_is_turned_exactly_once(kind):
    stored, exif = Image.new("L", (80, 48)), Image.Exif()
    stored.paste(255, (0, 0, 32, 16))
    exif[0x0112] = 6
    data = saved(stored, kind, exif=exif, lossless=True)
    assert images.decode(data).point(lambda v: v // 128).getbbox() == (32, 0, 48, 32)

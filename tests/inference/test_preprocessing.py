import numpy as np
import pytest
from PIL import Image

from coalray.data.images import encode
from coalray.inference.preprocessing import Preprocessing


@pytest.mark.parametrize("orientation, turn", [(1, 0), (6, 90)])
def test_a_large_jpeg_is_preprocessed_as_its_full_picture_would_be(orientation, turn, tmp_path):
    upright, exif = Image.linear_gradient("L").resize((900, 1200)), Image.Exif()
    exif[0x0112] = orientation
    upright.rotate(turn, expand=True).save(tmp_path / "a.jpg", exif=exif)
    preprocessing = Preprocessing(width=160, height=96, fit="pad")
    ours = preprocessing.preprocess((tmp_path / "a.jpg").read_bytes())
    plain = preprocessing.preprocess(upright)
    assert (ours.filled, ours.original) == (plain.filled, plain.original) == ((72, 96), (900, 1200))
    assert np.abs(ours.pixels.astype(int) - plain.pixels).max() <= 2
    assert np.unique(ours.pixels[:, 72:]) == pytest.approx([127.5], abs=1)


def test_a_pillow_image_of_twelve_bits_is_preprocessed_as_its_file_is():
    deep = Image.fromarray(np.arange(4000, dtype=np.uint16).reshape(50, 80))
    preprocessing = Preprocessing(width=160, height=96, fit="pad")
    assert np.array_equal(
        preprocessing.preprocess(deep).pixels, preprocessing.preprocess(encode(deep, "PNG")).pixels
    )

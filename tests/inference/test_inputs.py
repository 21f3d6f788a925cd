import numpy as np
import pytest

from benchmarks.plant.belt import belt_frame, save_colour_model
from coalray import Detector
from coalray.errors import UserError

PICTURE = belt_frame(4)
ARRAY = np.asarray(PICTURE)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return Detector.load(save_colour_model(tmp_path_factory.mktemp("colours")))


def test_every_form_of_a_photo_gives_the_same_detections(detector, tmp_path):
    PICTURE.save(path := tmp_path / "belt.png")
    expected = detector.detect(PICTURE)
    assert [found.label for found in expected.predictions] == ["iron"]
    from_opencv = np.ascontiguousarray(ARRAY[..., ::-1])[..., ::-1]
    with_alpha = np.asarray(PICTURE.convert("RGBA"))
    for photo in path, str(path), bytearray(path.read_bytes()), ARRAY, from_opencv, with_alpha:
        assert detector.detect(photo) == expected
    grey = detector.detect(PICTURE.getchannel("R"), 0)
    for photo in ARRAY[..., 0], ARRAY[..., :1], ARRAY[..., 0].astype(np.uint16) * 257:
        assert detector.detect(photo, 0) == grey


@pytest.mark.parametrize(
    "photo, message",
    [
        ("missing.jpg", "There is no file missing.jpg"),
        ("belt.mp4", "is a video"),
        (ARRAY / 255, "holds float64"),
        (ARRAY.transpose(2, 0, 1), r"has \(3, 120, 160\)"),
        (ARRAY[None], r"has \(1, 120, 160, 3\)"),
        (ARRAY[:0], r"has \(0, 160, 3\)"),
        (None, "not a NoneType"),
    ],
)
def test_what_is_not_a_photo_is_named(detector, photo, message):
    with pytest.raises(UserError, match=message):
        detector.detect(photo)


@pytest.mark.parametrize("confidence", [50, -0.1, float("nan")])
def test_a_confidence_outside_zero_to_one_is_refused(detector, confidence):
    with pytest.raises(UserError, match="from 0 to 1"):
        detector.detect(PICTURE, confidence)

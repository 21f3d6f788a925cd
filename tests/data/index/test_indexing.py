import pytest

from coalray.data.images import encode
from tests.data.scenes import (
    GOOD,
    OBJECTS,
    boxes,
    kinds,
    picture,
    read,
    saved,
    voc,
)


@pytest.mark.parametrize("suffix", ["jpg", "JPG", "jpeg", "bmp", "tif", "webp"])
def test_a_photo_is_read_by_content_under_any_name(tmp_path, suffix):
    data = read(
        tmp_path, {f"лента 1.v2.{suffix}": encode(picture(), "PNG"), "лента 1.v2.xml": voc()}
    )
    assert (data.problems, boxes(data.photos[0])) == ([], OBJECTS)


def test_a_photo_whose_exif_is_damaged_is_read(tmp_path):
    picture().save(tmp_path / "a.jpg", dpi=(72, 72), exif=b"Exif\0\0not a TIFF header")
    assert boxes(read(tmp_path, {"a.xml": voc()}).photos[0]) == OBJECTS


def test_an_empty_label_file_is_a_negative_and_a_missing_one_is_not(tmp_path):
    data = read(
        tmp_path, GOOD | {"clear.jpg": picture(), "clear.xml": voc([]), "new.jpg": picture(1)}
    )
    assert [photo.path for photo in data.photos] == ["clear.jpg", "good.jpg"]
    assert (data.summary().negatives, kinds(data)) == (1, ["unlabelled"])


@pytest.mark.parametrize("photo", [b"", b"not a photo", saved(picture(), "JPEG")[:-200]])
def test_a_broken_photo_is_named_and_the_rest_goes_on(tmp_path, photo):
    data = read(tmp_path, GOOD | {"a.jpg": photo, "a.xml": voc()})
    assert len(data.photos) == 1
    assert [(problem.file, problem.kind) for problem in data.problems] == [("a.jpg", "bad-photo")]

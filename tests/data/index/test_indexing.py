import pytest

from coalray.data.images import encode
from coalray.data.index import DataChangedError, index_dataset
from coalray.errors import UserError
from coalray.store.address import open_folder
from tests.data.scenes import (
    GOOD,
    OBJECTS,
    boxes,
    kinds,
    picture,
    read,
    saved,
    voc,
    write,
    yolo,
)


@pytest.mark.parametrize("suffix", ["jpg", "JPG", "jpeg", "bmp", "tif", "webp", "jfif"])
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


def test_a_photo_that_changes_or_goes_after_indexing_is_named(tmp_path):
    data = read(tmp_path, GOOD)
    write(tmp_path / "good.jpg", picture(3))
    with pytest.raises(DataChangedError, match=r"good\.jpg changed"):
        list(data.samples(data.photos))
    (tmp_path / "good.jpg").unlink()
    with pytest.raises(DataChangedError, match=r"good\.jpg was removed"):
        list(data.samples(data.photos))


def test_several_folders_keep_their_own_formats_and_splits_and_are_joined(tmp_path):
    first = {"train/a.png": picture(), "val/b.png": picture(1), "test/c.png": picture(2)}
    alone = read(tmp_path / "first", first | {name[:-3] + "xml": voc() for name in first})
    second = {"classes.txt": "Wood\niron", "copy.png": picture(2), "copy.txt": yolo()}
    for n in range(40):
        second |= {f"{n}.png": picture(10 + n), f"{n}.txt": yolo(OBJECTS[1:])}
    read(tmp_path / "second", second)

    data = index_dataset([open_folder(tmp_path / name) for name in ("first", "second")])
    assert (data.format, data.classes, data.folder) == ("VOC and YOLO", alone.classes, alone.folder)
    assert data.photos[:3] == alone.photos
    assert {photo.split for photo in data.photos[3:]} >= {"train", "val", "test"}
    assert data.findings.left_out == {"[2]/copy.png": "duplicate-photo"}
    assert data.read(data.photos[3]) == (tmp_path / "second/0.png").read_bytes()


def test_class_folders_cannot_be_joined_to_boxes(tmp_path):
    sets = read(tmp_path / "a", GOOD), read(tmp_path / "b", {"coal/1.jpg": picture()})
    with pytest.raises(UserError, match="class folders and no boxes"):
        index_dataset([data.folder for data in sets])

import io
import json

import pytest
from PIL import Image, ImageOps

from coalray.data.images import decode
from coalray.data.index import index_dataset
from coalray.store.address import open_folder
from tests.data.scenes import GOOD, OBJECTS, SIZE, boxes, coco, kinds, picture, read, saved, voc


def test_a_box_just_past_the_edge_is_dropped_and_its_photo_kept(tmp_path):
    data = read(tmp_path, {"a.jpg": picture(), "a.xml": voc([*OBJECTS, ("wood", (9, -20, 30, 0))])})
    assert (boxes(data.photos[0]), kinds(data)) == (OBJECTS, ["box-outside-image"])


def test_an_outline_that_is_not_on_its_box_is_dropped(tmp_path):
    document = coco(OBJECTS[:1], segmentation=[[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]])
    data = read(tmp_path, {"a.jpg": picture(), "a.json": document})
    assert (data.photos[0].objects[0].polygons, kinds(data)) == ((), ["outline-off-box"])


@pytest.mark.parametrize("closing", [[], [8, 5]])
def test_a_boxs_own_corners_are_no_outline(tmp_path, closing):
    document = coco(OBJECTS[:1], segmentation=[[8, 5, 40, 5, 40, 25, 8, 25, *closing]])
    data = read(tmp_path, {"a.jpg": picture(), "a.json": document})
    assert (data.photos[0].objects[0].polygons, kinds(data)) == ((), [])


@pytest.mark.parametrize(
    "orientation, drawn_on",
    [(n, "upright") for n in range(1, 9)] + [(n, "stored") for n in range(5, 9)],
)
def test_boxes_land_on_the_object_in_every_orientation(tmp_path, orientation, drawn_on):
    stored, exif = Image.new("RGB", SIZE), Image.Exif()
    stored.paste("white", OBJECTS[0][1])
    exif[0x0112] = orientation
    photo = saved(stored, exif=exif)
    seen = (
        stored if drawn_on == "stored" else ImageOps.exif_transpose(Image.open(io.BytesIO(photo)))
    )
    data = read(tmp_path, {"a.png": photo, "a.xml": voc([("wood", seen.getbbox())], seen.size)})
    (sample,) = data.samples(data.photos)
    as_any_library_reads_it = Image.open(io.BytesIO(sample.image))
    assert sample.objects[0].box == as_any_library_reads_it.getbbox() == decode(photo).getbbox()
    assert (sample.width, sample.height) == as_any_library_reads_it.size


def test_a_box_a_little_outside_is_clipped_and_a_double_is_kept_once(tmp_path):
    objects = [("wood", (-4, 5, 40, 53)), *[OBJECTS[1]] * 2]
    data = read(tmp_path, {"a.jpg": picture(), "a.xml": voc(objects)})
    assert boxes(data.photos[0]) == [("wood", (0, 5, 40, 50)), OBJECTS[1]]
    assert kinds(data) == ["box-outside-image", "duplicate-box"]


@pytest.mark.parametrize(
    "box", [(5, 5, 5, 20), (30, 5, 10, 20), (200, 5, 300, 20), ("nan", 5, 9, 9), ("x", 5, 9, 9)]
)
def test_a_photo_with_an_unusable_box_is_left_out_whole(tmp_path, box):
    data = read(tmp_path, GOOD | {"a.jpg": picture(), "a.xml": voc([*OBJECTS, ("wood", box)])})
    assert [photo.path for photo in data.photos] == ["good.jpg"]
    assert [(problem.file, problem.kind) for problem in data.problems] == [
        ("a.xml", "unusable-box")
    ]


def test_labels_for_a_photo_that_was_since_resized_are_scaled(tmp_path):
    data = read(
        tmp_path, {"a.jpg": picture(), "a.xml": voc([("wood", (16, 10, 80, 50))], (160, 100))}
    )
    assert (boxes(data.photos[0]), kinds(data)) == (OBJECTS[:1], ["size-mismatch"])


@pytest.mark.parametrize(
    "label, cause",
    [
        (None, "has no class"),
        ("\x1b[31mwood", "a control character"),
        ("wood\0", "a control character"),
    ],
)
def test_a_null_or_a_control_character_is_no_class(tmp_path, label, cause):
    for name, text in ("a", "wood"), ("b", label):
        Image.new("RGB", (32, 32), (ord(name), 0, 0)).save(tmp_path / f"{name}.png")
        shape = {"label": text, "points": [[2, 2], [20, 20]], "shape_type": "rectangle"}
        (tmp_path / f"{name}.json").write_text(json.dumps({"shapes": [shape]}))
    data = index_dataset(open_folder(tmp_path))
    (problem,) = data.problems
    assert (data.classes, problem.file) == (["wood"], "b.json")
    assert cause in problem.message and problem.message.isprintable()


def test_a_sliver_of_a_box_is_an_ignored_region_and_its_photo_is_kept(tmp_path):
    data = read(tmp_path, {"a.jpg": picture(), "a.xml": voc([*OBJECTS, ("wood", (76, 5, 96, 9))])})
    (photo,) = data.photos
    assert (boxes(photo), kinds(data)) == (OBJECTS, ["box-outside-image"])
    assert [item.box for item in photo.instances if item.ignored] == [(76, 5, 80, 9)]


@pytest.mark.parametrize("orientation", [2, 3, 4])
def test_a_turn_that_the_size_cannot_show_is_reported(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = read(tmp_path, {"a.png": saved(picture(), exif=exif), "a.xml": voc()})
    assert [(p.file, p.kind) for p in data.problems] == [("a.png", "exif-orientation")]

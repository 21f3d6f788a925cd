import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from coalray.data.images import decode
from coalray.data.index import index_dataset
from coalray.store.address import open_folder
from tests.data.scenes import OBJECTS, SIZE, boxes, kinds, picture, read, voc

GOOD = {"good.jpg": picture(9), "good.xml": voc()}


def saved(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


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


def test_spellings_of_a_class_are_one_class(tmp_path):
    names = ["wood", "Wood", "wood ", "wood"]
    objects = [(name, (n, n, 30, 30)) for n, name in enumerate(names)]
    data = read(tmp_path, {"a.jpg": picture(), "a.xml": voc(objects)})
    assert (data.summary().boxes, kinds(data)) == ({"wood": 4}, ["class-spelling"] * 2)


@pytest.mark.parametrize(
    "copy",
    [
        saved(picture(), "BMP"),
        saved(picture(), "JPEG", quality=90),
        saved(picture().resize((160, 100))),
    ],
    ids=["another format", "compressed again", "resized"],
)
def test_a_photo_in_train_and_test_is_a_leak_and_stays_out_of_training(tmp_path, copy):
    files = {"train/a.png": copy, "test/b.png": picture()}
    files |= {
        f"{split}/{n}.png": picture(n) for n, split in enumerate(["train", "val"] * 3, start=1)
    }
    data = read(tmp_path, files | {name[:-3] + "xml": voc() for name in files})
    assert [problem.file for problem in data.problems if problem.kind == "leak"] == ["train/a.png"]
    assert "train/a.png" not in [photo.path for photo in data.photos]
    assert [photo.path for photo in data.split("test")] == ["test/b.png"]


def test_frames_of_a_fixed_camera_are_all_kept_and_fill_every_split(tmp_path):
    files = {}
    for n in range(40):
        frame = np.array(picture())
        frame[20:23, n : n + 3] = 255
        files |= {
            f"{n}.png": Image.fromarray(frame),
            f"{n}.xml": voc([("wood", (n, 20, n + 3, 23))]),
        }
    summary = read(tmp_path, files).summary()
    assert summary.images == 40
    assert min(summary.splits.values()) >= 4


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

"""What comes back from LabelMe and CVAT, with and without a person's work."""

import io
import json

import pytest
from PIL import Image

from coalray.config.settings import DataSettings
from coalray.data.formats import drafts
from coalray.data.formats.writing import write_dataset
from coalray.data.sample import Instance
from coalray.errors import UserError
from coalray.labelling.writing import DraftLabels, cvat_file, cvat_labels_file, labelme_file
from coalray.store.address import open_folder
from tests.data.scenes import OBJECTS, SIZE, coco, picture, read, saved, voc, yolo

MOVED = [OBJECTS[0], ("iron", (48, 30, 75, 45))]
UNSURE = 0.0, 0.6, 0.25, 1.0


def frame(objects=OBJECTS, seed=0, unsure=()):
    boxes = [Instance("", box).scaled(1 / SIZE[0], 1 / SIZE[1]).box for _, box in objects]
    draft = drafts.Draft(source="0", boxes=boxes, unsure=unsure)
    return drafts.with_draft(saved(picture(seed), "JPEG"), draft)


def labels(objects, name="a.jpg"):
    return DraftLabels(name, SIZE, [Instance(*item) for item in objects])


def labelme(objects=OBJECTS, name="a.jpg", **fields):
    return json.loads(labelme_file(labels(objects, name))) | fields


def cvat(objects, tag="", name="a.jpg"):
    """Write what CVAT exports, where an uploaded box's source has become `file`."""
    boxes = "".join(
        f'<box label="{label}" source="file" xtl="{x}.00" ytl="{y}" xbr="{u}" ybr="{v}"/>'
        for label, (x, y, u, v) in objects
    )
    tag = tag and f'<tag label="{tag}" source="manual"/>'
    return f'<annotations><image id="0" name="{name}">{boxes}{tag}</image></annotations>'


def state(root, files):
    try:
        data = read(root, files)
    except UserError as error:
        if "Nobody has checked it" in str(error):
            return "left out"
        assert "no labelled object" in str(error)
        return "clear"
    (photo,) = data.photos
    return "model" if photo.model_labelled else "person"


@pytest.mark.parametrize(
    "drafted, files, expected",
    [
        (OBJECTS, {"a.json": labelme()}, "model"),
        (OBJECTS, {"a.json": labelme(version="5.8.1")}, "person"),
        (OBJECTS, {"a.json": labelme(flags={"checked": True})}, "person"),
        (OBJECTS, {"a.json": labelme([], version="5.8.1")}, "clear"),
        ([], {"a.json": labelme([])}, "left out"),
        ([], {"a.json": labelme([], version="5.8.1", flags={"checked": True})}, "clear"),
        (OBJECTS, {"annotations.xml": cvat(OBJECTS[::-1])}, "model"),
        (OBJECTS, {"annotations.xml": cvat(OBJECTS, "dusty")}, "model"),
        (OBJECTS, {"annotations.xml": cvat([("steel", box) for _, box in OBJECTS])}, "model"),
        (OBJECTS, {"annotations.xml": cvat(OBJECTS, "checked")}, "person"),
        (OBJECTS, {"annotations.xml": cvat(MOVED)}, "person"),
        (OBJECTS, {"annotations.xml": cvat(OBJECTS[:1])}, "person"),
        (OBJECTS, {"annotations.xml": cvat([])}, "left out"),
        ([], {"annotations.xml": cvat([])}, "left out"),
        ([], {"annotations.xml": cvat([], "Checked")}, "clear"),
        ([], {"annotations.xml": cvat(OBJECTS)}, "person"),
        (OBJECTS, {"coco.json": coco()}, "model"),
        (OBJECTS, {"coco.json": coco(MOVED)}, "person"),
        ([], {"coco.json": coco([])}, "left out"),
        (OBJECTS, {"a.xml": voc()}, "model"),
        (OBJECTS, {"a.txt": yolo(), "classes.txt": "wood\niron"}, "model"),
    ],
)
def test_only_a_persons_work_makes_a_frame_truth(tmp_path, drafted, files, expected):
    assert state(tmp_path, {"a.jpg": frame(drafted)} | files) == expected


def test_a_labelme_draft_stays_one_when_its_photo_was_saved_again(tmp_path):
    assert state(tmp_path, {"a.jpg": picture(), "a.json": labelme()}) == "model"


def test_the_draft_is_put_in_and_taken_out_without_loss():
    plain = saved(picture(), "JPEG", comment=b"camera 3", exif=Image.Exif())
    draft = drafts.Draft(source="1", boxes=[UNSURE] * 300)
    marked = drafts.with_draft(drafts.with_draft(plain, drafts.Draft(source="0")), draft)
    assert (drafts.draft_in(plain), drafts.draft_in(marked)) == (None, draft)
    assert drafts.without_draft(marked) == plain
    assert Image.open(io.BytesIO(marked)).tobytes() == Image.open(io.BytesIO(plain)).tobytes()


def test_unsure_places_are_ignored_until_a_person_has_looked(tmp_path):
    files = {"a.jpg": frame(unsure=[UNSURE]), "a.json": labelme()}
    (photo,) = read(tmp_path, files).photos
    assert [item.box for item in photo.instances if item.ignored] == [(0, 30, 20, 50)]
    (photo,) = read(tmp_path, {"a.json": labelme(version="5.8.1")}).photos
    assert photo.instances == photo.objects


def test_cvats_export_replaces_the_drafts_of_its_own_frames_only(tmp_path):
    files = {
        "round-01/a.jpg": frame(),
        "round-01/a.json": labelme(),
        "round-01/cvat-drafts.xml": cvat_file([labels(OBJECTS)]),
        "round-01/cvat-labels.json": cvat_labels_file(["wood"]),
        "round-01/annotations.xml": cvat(OBJECTS[:1]),
    }
    for seed, name in enumerate("bc", start=1):
        files[f"round-02/{name}.jpg"] = frame(seed=seed)
        files[f"round-02/{name}.json"] = labelme(name=f"{name}.jpg")
    data = read(tmp_path, files)
    assert [(len(p.objects), p.model_labelled) for p in data.photos] == [
        (1, False), (2, True), (2, True),
    ]  # fmt: skip
    assert data.problems == []


def test_an_export_with_its_own_copy_of_the_frame_beats_the_draft(tmp_path):
    files = {"round-01/a.jpg": frame(), "round-01/a.json": labelme()}
    files |= {"task/images/a.jpg": frame(), "task/annotations.xml": cvat(OBJECTS[:1])}
    assert [photo.path for photo in read(tmp_path, files).photos] == ["task/images/a.jpg"]


def test_a_draft_cannot_be_put_into_a_held_out_folder(tmp_path):
    files = {"train/a.jpg": frame(), "train/a.json": labelme(version="5.8.1")}
    files |= {"test/b.jpg": frame(seed=1), "test/b.json": labelme(name="b.jpg")}
    data = read(tmp_path, files, DataSettings())
    assert [photo.path for photo in data.photos] == ["train/a.jpg"]
    assert "cannot be in test" in data.problems[0].message


def test_an_export_keeps_who_labelled_each_frame(tmp_path):
    files = {"a.jpg": frame(), "a.json": labelme(version="5.8.1")}
    files |= {"b.jpg": frame(seed=1), "b.json": labelme(name="b.jpg")}
    data = read(tmp_path / "data", files)
    samples = list(data.samples(data.photos))
    assert [sample.model_labelled for sample in samples] == [False, True]
    write_dataset(samples, data.classes, "yolo", open_folder(tmp_path / "export"))
    exported = read(tmp_path / "export", {})
    assert [photo.model_labelled for photo in exported.photos] == [False, True]


def test_coco_may_say_that_a_photo_is_model_labelled_even_if_it_is_clear(tmp_path):
    files = {}
    for seed, (name, objects) in enumerate({"a": OBJECTS, "b": [], "val/c": OBJECTS}.items()):
        document = coco(objects, f"{name}.jpg")
        document["images"][0]["model_labelled"] = True
        files |= {f"{name}.jpg": picture(seed), f"{name}.json": document}
    photos = read(tmp_path, files).photos
    assert [(p.path, p.split, p.model_labelled) for p in photos] == [
        ("a.jpg", "train", True),
        ("b.jpg", "train", True),
    ]

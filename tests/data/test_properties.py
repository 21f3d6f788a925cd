"""Seeded random scenes, and the stated limits."""

import numpy as np
import pytest

from coalray.data import images
from coalray.data.formats import listing
from coalray.data.formats.validation import MAX_OBJECTS
from coalray.data.formats.writing import write_dataset
from coalray.data.index import index_dataset
from coalray.store.address import open_folder
from coalray.store.folder import FileTooLargeError
from tests.data.scenes import SIZE, boxes, coco, kinds, labelme, picture, read, voc, yolo


def scene(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, np.subtract(SIZE, 3), (random.integers(1, 7), 2))
    far = corners + random.uniform(2, SIZE - corners)
    return [
        (str(random.choice(["wood", "iron"])), tuple(box))
        for box in np.hstack([corners, far]).round(2).tolist()
    ]


def close_to(objects):
    return [(label, pytest.approx(box, abs=0.002)) for label, box in objects]


@pytest.mark.parametrize("seed", range(12))
def test_every_reader_gives_the_same_scene(tmp_path, seed):
    objects = scene(seed)
    rows = "".join(f"a.jpg,{label},{x},{y},{u},{v}\n" for label, (x, y, u, v) in objects)
    saved = {
        "COCO": {"all.json": coco(objects)},
        "VOC": {"a.xml": voc(objects)},
        "LabelMe": {"a.json": labelme(objects)},
        "YOLO": {"a.txt": yolo(objects), "classes.txt": "wood\niron"},
        "CSV": {"all.csv": f"file,class,xmin,ymin,xmax,ymax\n{rows}"},
    }
    for name, files in saved.items():
        data = read(tmp_path / name, {"a.jpg": picture(seed)} | files)
        assert (data.format, data.problems, boxes(data.photos[0])) == (name, [], close_to(objects))


@pytest.mark.parametrize("kind", ["coco", "yolo", "folders"])
def test_export_then_import_changes_nothing(demo, tmp_path, kind):
    folders = {
        f"{name}/{n}.png": picture(n + 9 * len(name))
        for name in ("coal", "gangue")
        for n in range(9)
    }
    before = (
        read(tmp_path / "set", folders) if kind == "folders" else index_dataset(open_folder(demo))
    )
    photos = [photo for photo in before.photos if photo.split]
    write_dataset(before.samples(photos), before.classes, kind, open_folder(tmp_path / "out"))
    after = index_dataset(open_folder(tmp_path / "out"))
    assert (after.problems, after.summary().by_split) == ([], before.summary().by_split)
    originals = {photo.pixels: photo for photo in photos}
    for photo in after.photos:
        original = originals.pop(photo.pixels)
        assert (photo.split, photo.category) == (original.split, original.category)
        assert boxes(photo) == close_to(boxes(original))
        if kind == "coco":
            polygons = [item.polygons for item in photo.objects]
            assert polygons == [item.polygons for item in original.objects]
    assert not originals


def test_what_is_past_a_limit_is_named_and_the_rest_goes_on(tmp_path):
    for name, size in ("huge.jpg", images.MAX_BYTES), ("c.xml", listing.MAX_LABEL_BYTES):
        with (tmp_path / name).open("wb") as sparse:
            sparse.truncate(size + 1)
    crowd = voc([("wood", (1, 1, 9, 9))] * (MAX_OBJECTS + 1))
    files = {f"{name}.jpg": picture(ord(name)) for name in "abc"}
    data = read(tmp_path, files | {"a.xml": voc(), "b.xml": crowd, "huge.xml": voc()})
    assert [photo.path for photo in data.photos] == ["a.jpg"]
    assert kinds(data) == ["unreadable-labels", "unlabelled", "too-many-objects", "bad-photo"]
    assert "1024 MiB" in data.problems[0].message and "200 MiB" in data.problems[3].message


def test_a_bucket_refuses_a_large_file_by_its_size(bucket):
    folder = open_folder(bucket)
    folder.write("a", bytes(11))
    assert folder.read("a", 11) == bytes(11)
    with pytest.raises(FileTooLargeError):
        folder.read("a", 10)


def test_json_nested_without_end_is_a_problem_and_no_crash(tmp_path):
    data = read(tmp_path, {"a.jpg": picture(), "a.json": coco(), "deep.json": "[" * 100_000})
    assert kinds(data) == ["unreadable-labels"]

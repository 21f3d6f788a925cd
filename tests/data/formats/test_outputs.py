import pytest

from coalray.data.formats.writing import write_dataset
from coalray.data.images import encode_illustration
from coalray.store.address import open_folder
from tests.data.scenes import GOOD, labelme, picture, read

CLASSES = {"coal/a.jpg": picture(), "gangue/b.jpg": picture(1)}
REPLY = {"image": {"width": 80, "height": 50}, "predictions": []}
OUTPUTS = {
    "run": {
        "out/run.json": {"settings": {}, "budgets": [], "outputs": {}, "splits": {}},
        "out/metrics.json": {},
        "out/dataset/1/manifest.json": {},
        "out/generators/coal/1/samples.jpg": picture(2),
    },
    "run, stopped early": {"out/index/dataset-index.json": {}, "out/pretrained/1/a.json": {}},
    "model": {"out/model.json": {}, "out/model.onnx": b"x"},
    "predict": {"out/predictions.json": {"a.jpg": REPLY}, "out/annotated/a.jpg": picture(2)},
    "evaluate": {
        "out/evaluation.json": {"photos": 1, "per_class": {}, "per_size": {}, "confusion": {}},
        "out/misses.jpg": picture(2),
    },
    "watch": {"out/alarm-20240501T120000000000Z-0123456789ab.jpg": picture(2)},
    "export, stopped early": {"out/images/train/coal/gan-scene-0000001.jpg": picture(2)},
}


@pytest.mark.parametrize("outputs", OUTPUTS.values(), ids=OUTPUTS)
def test_our_outputs_among_class_folders_are_not_data(tmp_path, outputs):
    data = read(tmp_path, CLASSES | outputs)
    assert ([photo.path for photo in data.photos], data.problems) == (list(CLASSES), [])
    assert data.findings.left_out == dict.fromkeys(outputs, "output")


@pytest.mark.parametrize("kind, files", [("coco", GOOD), ("yolo", GOOD), ("folders", CLASSES)])
def test_an_export_inside_the_dataset_changes_nothing(tmp_path, kind, files):
    before = read(tmp_path, files)
    write_dataset(before.samples(before.photos), before.classes, kind, open_folder(tmp_path / "x"))
    after = read(tmp_path, {})
    assert (after.photos, after.problems) == (before.photos, [])
    assert set(after.findings.left_out.values()) == {"output"}


def test_a_sheet_among_the_photos_is_not_one(tmp_path):
    data = read(tmp_path, CLASSES | {"coal/labels.jpg": encode_illustration(picture(2))})
    assert [photo.path for photo in data.photos] == list(CLASSES)


def test_a_users_files_with_the_names_of_ours_are_data(tmp_path):
    files = {}
    for n, name in enumerate(["run", "dataset/a", "predictions", "annotated/b"]):
        files |= {f"day/{name}.jpg": picture(n), f"day/{name}.json": labelme()}
    assert len(read(tmp_path, files).photos) == 4

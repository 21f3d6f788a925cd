import json

import pytest

from coalray.config.settings import DataSettings
from coalray.data.index import index_dataset
from coalray.errors import UserError
from coalray.store.address import open_folder
from tests.data.scenes import coco, picture, saved, voc


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    root = open_folder(tmp_path if request.param == "local" else request.getfixturevalue("bucket"))
    for n in range(3):
        root.write(f"data/{n}.png", saved(picture(n)))
        root.write(f"data/{n}.xml", voc([("wood", (1 / 3, 5, 40, 25))]).encode())
    root.write("data/2.png", b"broken")
    return root


@pytest.fixture
def index(folder, monkeypatch):
    """A function that indexes the data as a run does, and also lists the files that it touched."""
    touched = []

    def recording(method):
        return lambda self, name, *rest: touched.append(name) or method(self, name, *rest)

    for verb in "read", "write":
        monkeypatch.setattr(type(folder), verb, recording(getattr(type(folder), verb)))

    def index(settings=None):
        touched.clear()
        data = index_dataset(folder / "data", settings, cache=folder / "run/index")
        data.save_cache()
        return data, touched[1:]  # The cache itself is read first.

    return index


def test_a_repeated_command_reads_and_writes_nothing(index):
    first, _ = index()
    again, touched = index()
    assert (touched, again, again.summary()) == ([], first, first.summary())
    assert [p.fingerprint for p in again.photos] == [p.fingerprint for p in first.photos]


def test_only_changed_photos_are_decoded_again(folder, index):
    first, _ = index()
    folder.write("data/1.png", saved(picture(7)))
    folder.write("data/0.xml", voc([("iron", (1, 5, 40, 25))]).encode())
    again, touched = index()
    assert [name for name in touched if name.endswith(".png")] == ["1.png"]
    assert again.classes == ["iron", "wood"] and again.photos[1].pixels != first.photos[1].pixels


def test_other_data_settings_read_the_labels_again(folder, index):
    folder.write("data/all.json", json.dumps(coco(name="0.png")).encode())
    assert index()[0].format == "VOC"
    assert index(DataSettings(labels="coco"))[0].format == "COCO"


def test_a_damaged_cache_is_made_again(folder, index):
    first, _ = index()
    folder.write("run/index/dataset-index.json", b"{")
    assert index()[0] == first
    assert index()[1] == []


def test_indexing_alone_writes_nothing(folder):
    index_dataset(folder / "data", cache=folder / "run/index")
    assert (folder / "run").files() == []


def test_a_gap_stays_when_the_held_out_photos_beside_it_are_removed(tmp_path):
    photos, cache = open_folder(tmp_path / "data"), open_folder(tmp_path / "index")
    for n in range(60):
        photos.write(f"{n}.png", saved(picture(n)))
        photos.write(f"{n}.xml", voc().encode())
    before = index_dataset(photos, cache=cache)
    before.save_cache()
    for photo in before.split("test"):
        photos.remove(photo.path)
    after = index_dataset(photos, None, before.chosen_splits, cache)
    assert after.photos == [photo for photo in before.photos if photo.split != "test"]
    assert after.summary().held_back > 0


def test_labels_that_are_never_read_still_end_a_reading_as_class_folders(tmp_path):
    photos, cache = open_folder(tmp_path / "data"), open_folder(tmp_path / "index")
    photos.write("belt/a.png", saved(picture()))
    index_dataset(photos, cache=cache).save_cache()
    photos.write("labels.zip", b"PK")
    with pytest.raises(UserError, match=r"labels\.zip"):
        index_dataset(photos, cache=cache)

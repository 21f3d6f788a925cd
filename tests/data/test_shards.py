from dataclasses import replace

import pyarrow.dataset
import pytest

from coalray.data import shards
from coalray.data.sample import Instance, Sample
from coalray.store.address import open_folder
from coalray.store.manifest import DamagedError

SAMPLE = Sample(
    "real/a.jpg", b"x" * 400, 80, 50, "train",
    (
        Instance("wood", (1, 2, 30.5, 40), ((1, 2, 30.5, 2, 9, 40), (3, 3, 4, 4, 3, 4))),
        Instance("=1+1", (5, 5, 9, 9)),
        Instance("wood", (0, 0, 80, 9), ignored=True),
    ),
)  # fmt: skip


def stored(path, samples):
    folder = open_folder(path)
    written = shards.write_shards(folder, "train", samples)
    shards.ShardManifest(files=shards.checksums(written), classes=[], shards=written).save(folder)
    return shards.Shards(folder)


def test_samples_come_back_unchanged_from_shards_of_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1000)
    samples = [replace(SAMPLE, id=str(n), instances=SAMPLE.instances[: n % 4]) for n in range(7)]
    assert list(stored(tmp_path, samples).samples("train")) == samples
    assert len(list(tmp_path.glob("*.arrow"))) == 3


def test_pyarrow_alone_reads_a_dataset(demo_shards, demo_index):
    files = sorted(demo_shards.folder.path.glob("*.arrow"))
    rows = pyarrow.dataset.dataset(files, format="arrow").to_table().to_pylist()
    photos = [photo for photo in demo_index.photos if photo.split]
    assert len({row["id"] for row in rows}) == len(photos)
    assert sum(len(row["boxes"]) for row in rows) == sum(len(photo.objects) for photo in photos)
    assert all(len(row["boxes"]) == len(row["labels"]) == len(row["polygons"]) for row in rows)
    assert {(row["source"], row["image"][:2]) for row in rows} == {("real", b"\xff\xd8")}


def test_a_damaged_shard_is_named_and_never_read(tmp_path):
    written = stored(tmp_path, [SAMPLE])
    (shard,) = tmp_path.glob("*.arrow")
    shard.write_bytes(shard.read_bytes().replace(b"wood", b"iron"))
    with pytest.raises(DamagedError, match=shard.name):
        list(written.samples("train"))

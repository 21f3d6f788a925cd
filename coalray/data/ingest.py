"""A surveyed dataset to shards."""

from coalray.data.index import DatasetIndex
from coalray.data.sample import SPLITS
from coalray.data.shards import ShardManifest, checksums, write_shards
from coalray.store.folder import Folder


def ingest(data: DatasetIndex, folder: Folder) -> None:
    shards = [
        shard
        for split in SPLITS
        for shard in write_shards(folder, split, data.samples(data.split(split)))
    ]
    ShardManifest(files=checksums(shards), classes=data.classes, shards=shards).save(folder)

"""A surveyed dataset to shards."""

from coalray.data.sample import SPLITS
from coalray.data.shards import ShardManifest, checksums, write_shards
from coalray.data.survey import Survey
from coalray.store.folder import Folder


def ingest(data: Survey, folder: Folder) -> None:
    shards = [
        shard
        for split in SPLITS
        for shard in write_shards(folder, split, data.samples(data.split(split)))
    ]
    ShardManifest(files=checksums(shards), classes=data.classes, shards=shards).save(folder)

"""Copying an indexed dataset's photos and labels into shards."""

from coalray.data.index import DatasetIndex
from coalray.data.sample import SPLITS
from coalray.data.shards import ShardManifest, checksums, write_shards
from coalray.store.folder import Folder


def ingest(data: DatasetIndex, folder: Folder) -> None:
    """Write the shards of each split, and then the manifest that marks them as finished."""
    shards = []
    for split in SPLITS:
        shards += write_shards(folder, split, data.samples(data.split(split)))
    ShardManifest(files=checksums(shards), classes=data.classes, shards=shards).save(folder)

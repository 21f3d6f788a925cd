"""A user's photo as it is known before ingest: everything but its bytes."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from coalray.data import images
from coalray.data.formats.labelme import embedded_photo
from coalray.data.sample import Instance, Split
from coalray.store.fingerprints import fingerprint
from coalray.store.folder import Folder


@dataclass(frozen=True)
class Photo:
    path: str
    embedded: bool
    width: int
    height: int
    pixels: str
    """A fingerprint of the upright pixels, the same for every lossless copy."""
    thumbnail: NDArray[np.uint8] = field(compare=False)
    instances: tuple[Instance, ...]
    category: str | None
    split: Split | None

    @property
    def objects(self) -> tuple[Instance, ...]:
        return tuple(instance for instance in self.instances if not instance.ignored)

    @property
    def labels(self) -> list[str]:
        return [self.category] if self.category else [item.label for item in self.objects]

    @property
    def fingerprint(self) -> str:
        instances = [instance.identity for instance in self.instances]
        return fingerprint(self.path, self.pixels, self.split, self.category, instances)


def read_photo(folder: Folder, path: str, embedded: bool) -> bytes:
    return embedded_photo(folder.read(path)) if embedded else images.read(folder, path)

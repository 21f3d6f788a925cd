"""What the index knows about one of the user's photos, which is everything but its bytes."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from coalray.data import images
from coalray.data.formats.readers.labelme import embedded_photo
from coalray.data.sample import Instance, Split
from coalray.store.fingerprints import fingerprint
from coalray.store.folder import Folder


@dataclass(frozen=True)
class Photo:
    path: str
    embedded: bool
    """Whether `path` is a LabelMe file that holds the photo inside it."""
    width: int
    height: int
    pixels: str
    """A checksum of the upright pixels, which is the same for every lossless copy."""
    thumbnail: NDArray[np.uint8] = field(compare=False)
    """A tiny grey version, by which near-duplicates are found."""
    instances: tuple[Instance, ...]
    category: str | None
    """The class of the whole photo, in a dataset of class folders."""
    split: Split | None

    @property
    def objects(self) -> tuple[Instance, ...]:
        """The instances that are not ignored regions."""
        return tuple(instance for instance in self.instances if not instance.ignored)

    @property
    def labels(self) -> list[str]:
        """The class of each object, or else the class of the whole photo."""
        return [self.category] if self.category else [item.label for item in self.objects]

    @property
    def fingerprint(self) -> str:
        instances = [instance.identity for instance in self.instances]
        return fingerprint(self.path, self.pixels, self.split, self.category, instances)


def read_photo(folder: Folder, path: str, embedded: bool) -> bytes:
    return embedded_photo(folder.read(path)) if embedded else images.read(folder, path)

"""What the index knows about one of the user's photos, which is everything but its bytes."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coalray.data import images
from coalray.data.formats.readers.labelme import embedded_photo
from coalray.data.sample import Instance, Split
from coalray.store.fingerprints import checksum, fingerprint
from coalray.store.folder import Folder


@dataclass(frozen=True)
class Photo:
    path: str
    """Its name in the dataset, which is its file's path with the prefix of its DATA folder."""
    folder_index: int
    """Which of the DATA folders holds it."""
    label_file: str
    embedded: bool
    """Whether `path` is a LabelMe file that holds the photo inside it."""
    checksum: str
    """A checksum of the encoded photo, by which a later change to the file is noticed."""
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
    """In a finished index, None means that it is held back as a gap between two splits."""
    model_labelled: bool = False
    """Whether its labels are a model's, and not a person's. It is then never scored on."""

    @property
    def file(self) -> str:
        """Its file's path within its own DATA folder."""
        return self.path.removeprefix(folder_prefix(self.folder_index))

    @property
    def sample_id(self) -> str:
        """The id under which shards store it."""
        return f"real/{self.path}"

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
        identity = self.path, self.pixels, self.split, self.category, instances
        if self.model_labelled:
            return fingerprint(*identity, "model-labelled")
        return fingerprint(*identity)


def pixel_fingerprint(picture: Image.Image) -> str:
    return checksum(picture.tobytes())[:16]


def folder_prefix(folder_index: int) -> str:
    """Return what stands before the paths of a DATA folder's files: `[2]/` for the second.

    The first has none, so that adding a folder to a run renames nothing.
    """
    return f"[{folder_index + 1}]/" if folder_index else ""


def read_photo(folder: Folder, path: str, embedded: bool) -> bytes:
    return embedded_photo(folder.read(path)) if embedded else images.read(folder, path)

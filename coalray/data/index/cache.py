"""What a run remembers of its DATA folders, so that an unchanged file is never read again."""

from importlib.metadata import version
from typing import ClassVar, Self

from pydantic import BaseModel, Field

from coalray.data.formats.drafts import Draft
from coalray.data.formats.outputs import INDEX_CACHE
from coalray.data.formats.problems import Findings
from coalray.data.sample import Instance, Split
from coalray.errors import UserError
from coalray.store.folder import Folder
from coalray.store.manifest import Document

_READERS_VERSION = 2
"""Raise this when the same files are read differently, so that no old reading is used."""


def _this_release() -> str:
    return f"{version('coalray')}/{_READERS_VERSION}"


class DecodedPhoto(BaseModel):
    """What decoding a photo showed."""

    checksum: str
    width: int
    height: int
    orientation: int
    pixels: str
    thumbnail: str
    """The thumbnail's bytes, in base 64."""
    draft: Draft | None = None


class PhotoFile(BaseModel):
    stamp: str
    photo: DecodedPhoto | None = None
    fault: str = ""
    """Why there is no photo."""


class PhotoLabels(BaseModel):
    """A usable photo's validated labels, with the split that the dataset gives it."""

    file: str
    label_file: str
    embedded: bool
    instances: tuple[Instance, ...]
    category: str | None
    split: Split | None
    model_labelled: bool = False


class FolderReading(BaseModel):
    """All that was read from one DATA folder."""

    basis: str
    """A fingerprint of the folder's files and of the settings that they were read with."""
    format: str
    labels: list[PhotoLabels]
    photo_files: dict[str, PhotoFile]
    findings: Findings


class IndexCache(Document):
    FILE: ClassVar[str] = INDEX_CACHE

    read_by: str = Field(default_factory=_this_release)
    folders: dict[str, FolderReading] = Field(default_factory=dict)
    """The readings, by the addresses of their folders."""
    held_back: list[str] = Field(default_factory=list)
    """The `pixels` of the photos in gaps. They stay there even if a photo beside them is removed,
    so that removing a test photo does not change what is trained on."""

    @classmethod
    def recall(cls, folder: Folder) -> Self:
        """Read the cache. One that is damaged or from another release is only work to do again."""
        try:
            cache = cls.find(folder)
        except UserError:
            return cls()
        return cache if cache and cache.read_by == _this_release() else cls()

    def save(self, folder: Folder) -> None:
        """Write the file with no indentation, which would give each coordinate a line."""
        folder.write(self.FILE, self.model_dump_json().encode())

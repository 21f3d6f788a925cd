"""Versioned JSON files, and the manifest that shows a stage's output to be finished and whole."""

import json
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from coalray.config.overrides import first_fault
from coalray.errors import UserError
from coalray.store.fingerprints import checksum
from coalray.store.folder import Folder
from coalray.store.migrations import FORMAT_VERSION, migrate

_REDO = "Run the command that made it again, which redoes it."


class DamagedError(UserError):
    """A stored file is not what its manifest or its schema promised."""

    def __init__(self, finding: str, remedy: str = _REDO) -> None:
        super().__init__(finding, remedy)
        self.finding = finding
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.finding}. {self.remedy}"


class _Header(BaseModel):
    format_version: int = 1


class Document(BaseModel):
    """A JSON file with a fixed name and a format version. Unknown fields are ignored."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    FILE: ClassVar[str]

    format_version: int = FORMAT_VERSION

    @classmethod
    def find(cls, folder: Folder) -> Self | None:
        """Read the file from this folder, or return None if it is not there."""
        try:
            text = folder.read(cls.FILE)
        except FileNotFoundError:
            return None
        return cls.parse(text, f"{folder}/{cls.FILE}")

    @classmethod
    def load(cls, folder: Folder) -> Self:
        document = cls.find(folder)
        if document is None:
            raise UserError(f"There is no {cls.FILE} in {folder}.")
        return document

    @classmethod
    def parse(cls, text: bytes, source: str) -> Self:
        """Read any released format. `source` names the text in messages."""
        try:
            version = _Header.model_validate_json(text).format_version
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{source} has format {version}, and this coalray reads up to "
                    f"{FORMAT_VERSION}. Upgrade coalray."
                )
            return cls.model_validate(migrate(cls.FILE, json.loads(text), max(version, 1)))
        except ValidationError as error:
            cause = first_fault(error)
            raise DamagedError(f"{source} is damaged: {cause}", "Restore it.") from error
        except (KeyError, TypeError) as error:
            cause = "it lacks a field of its format"
            raise DamagedError(f"{source} is damaged: {cause}", "Restore it.") from error

    def save(self, folder: Folder) -> None:
        folder.write(self.FILE, self.model_dump_json(indent=1).encode())


class Manifest(Document):
    """The list of a folder's files. It is written last, so a folder that has one is finished."""

    FILE: ClassVar[str] = "manifest.json"

    files: dict[str, str]
    """The SHA-256 of each file, by its name."""

    def read(self, folder: Folder, name: str) -> bytes:
        """Return a listed file's bytes, after checking them against their checksum."""
        try:
            data = folder.read(name)
        except FileNotFoundError as error:
            raise DamagedError(f"{folder}/{name} is missing") from error
        if checksum(data) != self.files.get(name):
            raise DamagedError(f"{folder}/{name} does not match its checksum")
        return data


def find_damage(
    folder: Folder, home: Folder | None = None, kind: type[Manifest] = Manifest
) -> str | None:
    """Say what is wrong with a folder's files, or return None if nothing is.

    The manifest is of the class `kind`, and lies in `home` if that is given.
    """
    try:
        manifest = kind.find(home or folder)
        if manifest:
            for name in manifest.files:
                manifest.read(folder, name)
    except DamagedError as error:
        return error.finding
    return None


def write_files(folder: Folder, files: dict[str, bytes]) -> dict[str, str]:
    """Write files, and return the checksums for their manifest."""
    for name, data in files.items():
        folder.write(name, data)
    return {name: checksum(data) for name, data in files.items()}

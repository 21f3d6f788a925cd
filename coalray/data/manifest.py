"""Manifests, checksums and fingerprints: how a stage's output is named and known to be whole."""

import hashlib
import json
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from coalray.config.overrides import first_fault
from coalray.data.storage import Folder
from coalray.errors import UserError

FORMAT_VERSION = 1
_MEND = "Run the command that made it again, which redoes it."


class DamagedError(UserError):
    """A stored file is not what its manifest promised."""

    def __init__(self, finding: str, mend: str = _MEND) -> None:
        super().__init__(finding, mend)
        self.finding = finding

    def __str__(self) -> str:
        return "{}. {}".format(*self.args)


class Versioned(BaseModel):
    format_version: int = FORMAT_VERSION


class Document(Versioned):
    """A JSON file with a fixed name and a format version."""

    FILE: ClassVar[str]

    @classmethod
    def find(cls, folder: Folder) -> Self | None:
        try:
            text = folder.read(cls.FILE)
        except FileNotFoundError:
            return None
        try:
            if (version := Versioned.model_validate_json(text).format_version) > FORMAT_VERSION:
                raise UserError(
                    f"{folder}/{cls.FILE} has format {version}, and this coalray reads up to "
                    f"{FORMAT_VERSION}. Upgrade coalray."
                )
            return cls.model_validate_json(text)
        except ValidationError as error:
            cause = first_fault(error)
            raise DamagedError(f"{folder}/{cls.FILE} is damaged: {cause}", "Restore it.") from error

    @classmethod
    def load(cls, folder: Folder) -> Self:
        if (document := cls.find(folder)) is None:
            raise UserError(f"There is no {cls.FILE} in {folder}.")
        return document

    def save(self, folder: Folder) -> None:
        folder.write(self.FILE, self.model_dump_json(indent=1).encode())


class Manifest(Document):
    """Written last, so a folder that has one is finished."""

    FILE: ClassVar[str] = "manifest.json"

    files: dict[str, str]
    """SHA-256 by file name."""

    def read(self, folder: Folder, name: str) -> bytes:
        try:
            data = folder.read(name)
        except FileNotFoundError as error:
            raise DamagedError(f"{folder}/{name} is missing") from error
        if checksum(data) != self.files.get(name):
            raise DamagedError(f"{folder}/{name} does not match its checksum")
        return data


def damage(
    folder: Folder, home: Folder | None = None, kind: type[Manifest] = Manifest
) -> str | None:
    """What is wrong with a folder's files, by the manifest there or in `home`, if anything."""
    try:
        if manifest := kind.find(home or folder):
            for name in manifest.files:
                manifest.read(folder, name)
    except DamagedError as error:
        return error.finding
    return None


def store(folder: Folder, files: dict[str, bytes]) -> dict[str, str]:
    """Write files, and give the checksums for their manifest."""
    for name, data in files.items():
        folder.write(name, data)
    return {name: checksum(data) for name, data in files.items()}


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(*inputs: object) -> str:
    """A short name for whatever is made from these inputs."""
    return checksum(json.dumps(to_jsonable_python(inputs), sort_keys=True).encode())[:16]

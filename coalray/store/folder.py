"""The interface to a folder on a disk or in a bucket. Every write appears whole or not at all."""

import hashlib
import math
import re
import uuid
from abc import ABC, abstractmethod
from typing import NamedTuple

from coalray.errors import UserError

_MAX_NAME_LENGTH = 40


class StorageError(UserError):
    """A folder could not be read or written."""


class FileTooLargeError(UserError):
    """A file is past a size limit, which was seen before the file was read."""


class FolderInUseError(UserError):
    """Another command holds the folder's lock."""

    def __str__(self) -> str:
        return f"Another command is working in {self.args[0]}. Wait for it, or stop it."


class Scan(NamedTuple):
    """Everything below a folder, sorted by name."""

    stamps: dict[str, str]
    """For each file, a text that changes whenever the file does: its size and time, or its ETag."""
    unreadable: dict[str, str]
    """The cause for each file or folder that cannot be opened."""


class Folder(ABC):
    """A place for files, whose names are relative and have forward slashes.

    A folder holds no open connection, so it can be sent to another process.
    """

    @abstractmethod
    def __truediv__(self, name: str) -> "Folder": ...

    @abstractmethod
    def read(self, name: str, max_bytes: float = math.inf) -> bytes:
        """Return a file's bytes, or raise FileNotFoundError if there is no such file."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def stamp(self, name: str) -> str | None:
        """Return the stamp that `scan` would give a file, or None if there is no such file."""

    @abstractmethod
    def files(self) -> list[str]:
        """List every file below this folder, sorted. A folder that does not exist has none."""

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """Return the size in bytes of every file below this folder."""

    @abstractmethod
    def scan(self) -> Scan:
        """List the files with their stamps, and name what `files` would pass over in silence."""

    @abstractmethod
    def remove(self, name: str) -> None: ...

    @abstractmethod
    def clear(self) -> None:
        """Remove the folder and everything below it."""

    def check_reachable(self) -> "Folder":
        """Return this folder, or raise StorageError at once if its store does not answer."""
        return self

    def check_writable(self) -> None:
        probe = f".probe-{uuid.uuid4().hex}"
        self.write(probe, b"probe")
        self.read(probe)
        self.remove(probe)


def check_size(size: int, max_bytes: float) -> None:
    if size > max_bytes:
        raise FileTooLargeError(f"the file is larger than {max_bytes / 2**20:g} MiB")


def safe_name(text: str, taken: str = "") -> str:
    """Turn a user's text into a file name that no other text gets.

    Text that is already safe, and is not the reserved name `taken`, stays as it is.
    """
    safe = re.sub(r"[^\w-]+", "_", text)[:_MAX_NAME_LENGTH]
    if safe == text and safe.casefold() != taken:
        return safe
    return f"{safe}.{hashlib.sha256(text.encode()).hexdigest()[:8]}"

"""A folder on a disk or in a bucket. Every write appears whole or not at all."""

import fcntl
import hashlib
import math
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from coalray.errors import UserError

LOCK = ".lock"


class StorageError(UserError):
    """A folder could not be read or written."""


class FileTooLargeError(UserError):
    """Known from its size, before it is read."""


def check_size(size: int, most: float) -> None:
    if size > most:
        raise FileTooLargeError(f"the file is larger than {most / 2**20:g} MiB")


def in_use(folder: "Folder") -> UserError:
    return UserError(f"Another command is working in {folder}. Wait for it, or stop it.")


class Folder(ABC):
    """Names are relative, with forward slashes. A folder can be sent to another process."""

    @abstractmethod
    def __truediv__(self, name: str) -> "Folder": ...

    @abstractmethod
    def read(self, name: str, most: float = math.inf) -> bytes:
        """Raises FileNotFoundError where there is no such file. most: bytes."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def files(self) -> list[str]:
        """Every file below this folder, sorted. Empty where the folder does not exist."""

    @abstractmethod
    def remove(self, name: str) -> None: ...

    @abstractmethod
    def clear(self) -> None:
        """Remove the folder and everything below it."""

    @abstractmethod
    def hold(self, say: Callable[[str], None]) -> AbstractContextManager[None]:
        """Keep other commands out while the block runs and this process lives."""

    def reach(self) -> "Folder":
        """Itself, if its store answers."""
        return self

    def check_writable(self) -> None:
        probe = f".probe-{uuid.uuid4().hex}"
        self.write(probe, b"probe")
        self.read(probe)
        self.remove(probe)


def open_folder(address: str | Path) -> Folder:
    scheme, separator, rest = str(address).partition("://")
    if not separator:
        return LocalFolder(Path(address).expanduser().resolve())
    if scheme != "s3":
        raise UserError(
            f"Cannot open a {scheme}:// address. Give a local path or s3://BUCKET/PATH."
        )
    from coalray.data.s3 import S3Folder  # boto3 takes a while to import

    bucket, _, prefix = rest.partition("/")
    if "@" in bucket or ":" in bucket:
        raise UserError("An s3:// address takes no credentials or host. Use the AWS_* variables.")
    return S3Folder(bucket, prefix.strip("/")).reach()


def safe_name(text: str, taken: str = "") -> str:
    """The text itself where that is safe as a file's name, or else one that no other text gets."""
    safe = re.sub(r"[^\w-]+", "_", text)[:40]
    if safe == text and safe.casefold() != taken:
        return safe
    return f"{safe}.{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def read_file(address: str) -> bytes:
    parent, slash, name = address.rpartition("/")
    try:
        return open_folder(parent + slash).read(name)
    except FileNotFoundError as error:
        raise UserError(f"There is no file {address}.") from error


@dataclass(frozen=True)
class LocalFolder(Folder):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    def read(self, name: str, most: float = math.inf) -> bytes:
        with self._explained("read", name, passing=FileNotFoundError):
            check_size((self.path / name).stat().st_size, most)
            return (self.path / name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        target = self.path / name
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        with self._explained("write", name):
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)

    def has(self, name: str) -> bool:
        with self._explained("read", name):
            return (self.path / name).is_file()

    def files(self) -> list[str]:
        found: list[str] = []
        # Datasets are often put together from links, and a link may point at its own parent.
        for parent, folders, names in os.walk(self.path, followlinks=True):
            here = Path(parent)
            above = {folder.resolve() for folder in (here, *here.parents)}
            folders[:] = [name for name in folders if (here / name).resolve() not in above]
            relative = here.relative_to(self.path)
            found += [(relative / name).as_posix() for name in names]
        return sorted(found)

    def remove(self, name: str) -> None:
        with self._explained("remove", name):
            (self.path / name).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def hold(self, say: Callable[[str], None]) -> Iterator[None]:
        with self._explained("write", LOCK):
            self.path.mkdir(parents=True, exist_ok=True)
            file = (self.path / LOCK).open("a")
        with file:
            with self._explained("lock", LOCK):
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise in_use(self) from None
            yield

    @contextmanager
    def _explained(
        self, verb: str, name: str, passing: type[OSError] | tuple[()] = ()
    ) -> Iterator[None]:
        try:
            yield
        except passing:
            raise
        except OSError as error:
            raise StorageError(f"Cannot {verb} {self.path / name}: {error.strerror}.") from error

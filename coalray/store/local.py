"""A folder on a disk."""

import errno
import math
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from coalray.store.folder import Folder, Scan, StorageError, check_size


@dataclass(frozen=True)
class LocalFolder(Folder):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    def read(self, name: str, max_bytes: float = math.inf) -> bytes:
        with self.explaining("read", name, passing=FileNotFoundError):
            check_size((self.path / name).stat().st_size, max_bytes)
            return (self.path / name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        target = self.path / name
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        with self.explaining("write", name):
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
        with self.explaining("read", name):
            return (self.path / name).is_file()

    def stamp(self, name: str) -> str | None:
        with self.explaining("read", name):
            return _stamp(self.path / name) if self.has(name) else None

    def files(self) -> list[str]:
        return sorted(self._walk(on_error=lambda _: None))

    def sizes(self) -> dict[str, int]:
        return {name: (self.path / name).lstat().st_size for name in self.files()}

    def scan(self) -> Scan:
        scan = Scan(stamps={}, unreadable={})

        def record(error: OSError) -> None:
            name = Path(error.filename).relative_to(self.path).as_posix()
            if name != ".":
                scan.unreadable[name] = str(error.strerror)
            elif not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise StorageError(f"Cannot read {self.path}: {error.strerror}.") from error

        for name in sorted(self._walk(on_error=record)):
            try:
                scan.stamps[name] = _stamp(self.path / name)
            except OSError as error:
                record(error)
        return Scan(scan.stamps, dict(sorted(scan.unreadable.items())))

    def _walk(self, on_error: Callable[[OSError], None]) -> Iterator[str]:
        # Datasets are often put together from links, and a link may point at its own parent.
        for parent, folders, names in os.walk(self.path, onerror=on_error, followlinks=True):
            here = Path(parent)
            above = {folder.resolve() for folder in (here, *here.parents)}
            folders[:] = [name for name in folders if (here / name).resolve() not in above]
            prefix = "".join(f"{part}/" for part in here.relative_to(self.path).parts)
            yield from (prefix + name for name in names)

    def remove(self, name: str) -> None:
        with self.explaining("remove", name):
            (self.path / name).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def explaining(
        self, verb: str, name: str, passing: type[OSError] | tuple[()] = ()
    ) -> Iterator[None]:
        """Turn any OSError but those of the type `passing` into a message that names the file."""
        try:
            yield
        except passing:
            raise
        except OSError as error:
            raise StorageError(f"Cannot {verb} {self.path / name}: {error.strerror}.") from error


def _stamp(path: Path) -> str:
    status = path.stat()
    if not os.access(path, os.R_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    # A copy can keep the time of modification, but not the time of the last change of status.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

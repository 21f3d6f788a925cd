"""A folder as the place where Ray Train or Tune keeps its own state."""

import io
import re
import uuid
from dataclasses import dataclass
from typing import Any, NoReturn

import pyarrow
from pyarrow.fs import FileInfo, FileSelector, FileSystemHandler, FileType, PyFileSystem

from coalray.store.folder import Folder
from coalray.store.s3 import S3Folder

_SCRATCH_NAME = re.compile(r"coalray-[0-9a-f]{12}")


def new_scratch_name() -> str:
    return f"coalray-{uuid.uuid4().hex[:12]}"


def clear_scratch(scratch: Folder) -> None:
    """Remove the folders that trainers and sweeps have left there, and nothing of a user's."""
    for name in {file.partition("/")[0] for file in scratch.files() if "/" in file}:
        if _SCRATCH_NAME.fullmatch(name):
            (scratch / name).clear()


def ray_storage(folder: Folder) -> dict[str, Any]:
    """Return the arguments that point a `RunConfig` at this folder."""
    if not isinstance(folder, S3Folder):
        return {"storage_path": str(folder)}
    return {
        "storage_path": f"{folder.bucket}/{folder.prefix}",
        "storage_filesystem": PyFileSystem(_Bucket(folder.bucket)),
    }


@dataclass(frozen=True)
class _Bucket(FileSystemHandler):  # type: ignore[misc]
    """A pyarrow filesystem that works through coalray's own S3 client. Paths are BUCKET/KEY.

    pyarrow's S3 filesystem sends HeadBucket to create a folder, which a role that is limited to a
    prefix may not do. It also has its own rules for credentials, checksums and retries.
    """

    bucket: str

    def get_type_name(self) -> str:
        return "coalray-s3"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[FileInfo]:
        return [FileInfo(path, self._type_of(self._key(path))) for path in paths]

    def get_file_info_selector(self, selector: FileSelector) -> list[FileInfo]:
        base = selector.base_dir.rstrip("/")
        names = (self._root / self._key(base)).files()
        if not names and not selector.allow_not_found:
            raise FileNotFoundError(base)
        types = {}
        for name in names:
            parts = name.split("/")
            depth = len(parts) if selector.recursive else 1
            for length in range(1, depth + 1):
                entry = "/".join(parts[:length])
                types[entry] = FileType.File if entry == name else FileType.Directory
        return [FileInfo(f"{base}/{entry}", kind) for entry, kind in types.items()]

    def create_dir(self, path: str, recursive: bool) -> None:
        """Do nothing, since a folder in a bucket exists as soon as a file is in it."""

    def delete_dir(self, path: str) -> None:
        (self._root / self._key(path)).clear()

    def delete_file(self, path: str) -> None:
        self._root.remove(self._key(path))

    def open_input_file(self, path: str) -> pyarrow.NativeFile:
        return pyarrow.BufferReader(self._root.read(self._key(path)))

    open_input_stream = open_input_file

    def open_output_stream(self, path: str, metadata: object) -> pyarrow.NativeFile:
        return pyarrow.PythonFile(_Upload(self._root, self._key(path)), mode="w")

    def _unsupported(self, *arguments: object, **options: object) -> NoReturn:
        raise NotImplementedError("Ray Train and Tune are not known to need this operation.")

    move = copy_file = open_append_stream = _unsupported
    delete_dir_contents = delete_root_dir_contents = _unsupported

    @property
    def _root(self) -> S3Folder:
        return S3Folder(self.bucket, "")

    def _key(self, path: str) -> str:
        return path.strip("/").partition("/")[2]

    def _type_of(self, key: str) -> FileType:
        if self._root.has(key):
            return FileType.File
        return FileType.Directory if (self._root / key).files() else FileType.NotFound


class _Upload(io.BytesIO):
    """A file that is written to its folder when it is closed."""

    def __init__(self, folder: Folder, name: str) -> None:
        super().__init__()
        self._folder, self._name = folder, name

    def close(self) -> None:
        if not self.closed:
            data = self.getvalue()
            super().close()
            self._folder.write(self._name, data)

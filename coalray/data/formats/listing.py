"""The files of a dataset, and the problems that are found in them."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from coalray.data.formats.entry import MALFORMED_ERRORS, describe_error
from coalray.data.formats.matching import PhotoMatcher
from coalray.data.images import is_photo
from coalray.errors import UserError
from coalray.store.folder import FileTooLargeError, Folder

MAX_LABEL_BYTES = 2**30

_VOC_MASKS = re.compile(r"(^|/)Segmentation(Class|Object)\w*/")
_SURROGATES = re.compile("[\ud800-\udfff]")
"""Python lists the bytes of a file name that are not UTF-8 as these characters."""
_OUTPUT_FOLDERS = {
    "run.json": ("generators", "synthetic", "detectors", "scratch", "sweep", "pretrained"),
    "predictions.json": ("annotated",),
}
"""Each file that marks an output of coalray, with the folders beside it that coalray fills."""


class Problem(BaseModel):
    file: str
    kind: str
    message: str


class Listing:
    """The files that belong to a dataset, through which the label readers do all their reading.

    Only listed files are ever opened, so a label file cannot reach outside the dataset.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.files = _dataset_files(folder)
        self.photos = [
            name for name in self.files if is_photo(name) and not _VOC_MASKS.search(name)
        ]
        self.problems: list[Problem] = []
        self.matcher = PhotoMatcher(self.photos, self.report)

    def ending(self, *suffixes: str) -> list[str]:
        """Return the files whose names end with one of these lower-case suffixes, in any case."""
        return [name for name in self.files if name.lower().endswith(suffixes)]

    def report(self, file: str, kind: str, message: str) -> None:
        """Record a problem, unless it repeats the one just before it."""
        problem = Problem(file=file, kind=kind, message=message)
        if not self.problems or self.problems[-1] != problem:
            self.problems.append(problem)

    @contextmanager
    def parsing(self, file: str) -> Iterator[None]:
        """Wrap the parsing of one file, and report a problem if the file is malformed."""
        try:
            yield
        except UnicodeDecodeError:
            self.report(file, "unreadable-labels", "The text is not UTF-8. Save it as UTF-8.")
        except FileTooLargeError as error:
            self.report(file, "unreadable-labels", f"Cannot read it: {error}. Split it.")
        except (*MALFORMED_ERRORS, SyntaxError, OSError, RecursionError, csv.Error) as error:
            message = f"Cannot read it: {describe_error(error)}. Export it again."
            self.report(file, "unreadable-labels", message)

    def read(self, file: str) -> bytes:
        return self.folder.read(file, MAX_LABEL_BYTES)

    def text(self, file: str) -> str:
        return self.read(file).decode("utf-8-sig")

    def json(self, file: str) -> Any:
        return json.loads(self.read(file))


def _dataset_files(folder: Folder) -> list[str]:
    files = [name for name in folder.files() if not _is_hidden(name)]
    for name in files:
        if _SURROGATES.search(name):
            raise UserError(f"The name of {name!a} in {folder} is not UTF-8. Rename it.")
    outputs = _output_folders(files)
    return [name for name in files if not name.startswith(outputs)]


def _is_hidden(path: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.split("/"))


def _output_folders(files: list[str]) -> tuple[str, ...]:
    """Find the folders of runs and predictions inside the dataset, whose pictures are not data."""
    outputs: list[str] = []
    for path in files:
        parent, _, name = path.rpartition("/")
        if parent and name in _OUTPUT_FOLDERS:
            outputs.extend(f"{parent}/{inner}/" for inner in _OUTPUT_FOLDERS[name])
    return tuple(outputs)

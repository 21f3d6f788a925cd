"""How the label readers reach a dataset's files, and report what is wrong with them."""

import codecs
import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from coalray.data.formats.entry import MALFORMED_ERRORS, describe_error
from coalray.data.formats.inventory import Inventory
from coalray.data.formats.matching import PhotoMatcher
from coalray.data.formats.problems import Findings
from coalray.store.folder import FileTooLargeError

MAX_LABEL_BYTES = 2**30

# UTF-32's little-endian mark begins with that of UTF-16, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Listing:
    """The files that belong to a dataset, through which the label readers do all their reading.

    Only listed files are ever opened, so a label file cannot reach outside the dataset.
    """

    def __init__(self, inventory: Inventory, encoding: str) -> None:
        self.inventory = inventory
        self.folder = inventory.folder
        self.files = list(inventory.stamps)
        self.photos = inventory.photos
        self.encoding = encoding
        self.chosen_labels: set[str] | None = None
        """The only files that may be read as labels, if the user chose some."""
        self.labelled_otherwise: set[str] = set()
        """The photos that have labels in a format that is not used."""
        self.split_lists: dict[str, list[str]] = {}
        """The photos in each list file that has been read."""
        self.findings = Findings()
        self.matcher = PhotoMatcher(self.photos, self.report)

    def ending(self, *suffixes: str) -> list[str]:
        """Return the files whose names end with one of these lower-case suffixes, in any case."""
        return [name for name in self.files if name.lower().endswith(suffixes)]

    def label_files(self, *suffixes: str) -> list[str]:
        """Return the files with these suffixes that may be read as labels."""
        chosen = self.chosen_labels
        return [name for name in self.ending(*suffixes) if chosen is None or name in chosen]

    def report(self, file: str, kind: str, message: str) -> None:
        self.findings.report(file, kind, message)

    @property
    def wrong_encoding(self) -> str:
        """The message for a file that cannot be decoded."""
        return (
            f"The text is not {self.encoding.upper()}. Save it as UTF-8, or name its encoding, "
            "as in --set data.encoding=gbk."
        )

    @contextmanager
    def parsing(self, file: str) -> Iterator[None]:
        """Wrap the parsing of one file, and report a problem if the file is malformed."""
        try:
            yield
        except UnicodeError:
            self.report(file, "unreadable-labels", self.wrong_encoding)
        except FileTooLargeError as error:
            self.report(file, "unreadable-labels", f"Cannot read it: {error}. Split it.")
        except (*MALFORMED_ERRORS, SyntaxError, OSError, RecursionError, csv.Error) as error:
            message = f"Cannot read it: {describe_error(error)}. Export it again."
            self.report(file, "unreadable-labels", message)

    def read(self, file: str) -> bytes:
        return self.folder.read(file, MAX_LABEL_BYTES)

    def decode(self, data: bytes) -> str:
        """Decode text as its byte-order mark declares, or else as the settings say."""
        declared = (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
        return data.decode(next(declared, self.encoding))

    def text(self, file: str) -> str:
        return self.decode(self.read(file))

    def json(self, file: str) -> Any:
        return json.loads(self.text(file))

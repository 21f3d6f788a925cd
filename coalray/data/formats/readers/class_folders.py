"""Class folders: a photo's class is the name of its folder, and there are no boxes."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from coalray.data.formats.entry import Entry
from coalray.data.formats.listing import Listing
from coalray.data.formats.split_names import split_named

_GENERIC_FOLDER = re.compile(
    r".*(images?|imgs?|photos?|pictures?|frames)|data|raw|dcim"
    r"|(day|clip|video|cam|camera)[ _-]?\d+|20\d\d[-_.]?\d\d[-_.]?\d\d",
    re.IGNORECASE,
)
"""These names say where or when photos were taken, and not what they show."""


def read(listing: Listing) -> Iterator[Entry]:
    """Give each photo the class of its innermost folder whose name could be a class."""
    for photo in listing.photos:
        folders = PurePosixPath(photo).parts[:-1]
        classes = [name for name in folders if _could_be_a_class(name)]
        if classes:
            yield Entry(photo, label_file=photo, category=classes[-1])


def _could_be_a_class(folder: str) -> bool:
    return not split_named(folder) and not _GENERIC_FOLDER.fullmatch(folder)

"""Class folders: a photo's class is the name of its folder, and there are no boxes."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from coalray.data.formats.listing import Entry, Listing, split_named

_NOT_A_CLASS = re.compile(r".*(images?|imgs?|photos?|pictures?|frames)|data|raw|dcim", re.I)


def read(listing: Listing) -> Iterator[Entry]:
    for photo in listing.photos:
        folders = PurePosixPath(photo).parts[:-1]
        named = [
            name for name in folders if not (split_named(name) or _NOT_A_CLASS.fullmatch(name))
        ]
        if named:
            yield Entry(photo, photo, category=named[-1])

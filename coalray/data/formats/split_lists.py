"""The splits that a dataset gives itself in `data.yaml` or in list files."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from coalray.data.formats.listing import Listing, foreign_path, split_named
from coalray.data.formats.yolo import descriptions
from coalray.data.sample import Split
from coalray.errors import UserError


def read(listing: Listing) -> dict[str, set[Split]]:
    """By photo, the splits that name it."""
    members: dict[Split, set[str]] = {}
    for _, description in descriptions(listing):
        for key, places in description.items():
            if (split := split_named(key)) and places:
                for place in places if isinstance(places, list) else [places]:
                    members.setdefault(split, set()).update(_photos_at(listing, str(place)))
    for file in listing.ending(".txt"):
        stem = PurePosixPath(file).stem
        is_labels = listing.namesakes(PurePosixPath(stem))
        for_another_task = re.search(r"ImageSets/(Action|Layout|Segmentation)/", file)
        if (split := split_named(stem)) and not is_labels and not for_another_task:
            members.setdefault(split, set()).update(_photos_listed(listing, file))
    # `val: images/train` is how people say that they have no validation split.
    for later, earlier in ("test", "val"), ("test", "train"), ("val", "train"):
        if members.get(later) == members.get(earlier):  # type: ignore[call-overload]
            members.pop(later, None)  # type: ignore[call-overload]
    named: dict[str, set[Split]] = {}
    for split, photos in members.items():
        for photo in photos:
            named.setdefault(photo, set()).add(split)
    return named


def _photos_at(listing: Listing, place: str) -> Iterator[str]:
    """The path may be another machine's, so its longest ending that exists here counts."""
    parts = [part for part in foreign_path(place).parts if part not in ("/", "..")]
    for start in range(len(parts)):
        ending = "/" + "/".join(parts[start:])
        lists = [file for file in listing.ending(".txt") if f"/{file}".endswith(ending)]
        photos = [photo for photo in listing.photos if f"{ending}/" in f"/{photo}"]
        # A last word such as `images` may be every split's: alone, it must be at the top.
        if start == len(parts) - 1 > 0 and not split_named(parts[-1]):
            photos = [photo for photo in photos if f"/{photo}".startswith(f"{ending}/")]
        if lists or photos:
            yield from photos
            for file in lists:
                yield from _photos_listed(listing, file)
            return


def _photos_listed(listing: Listing, file: str) -> list[str]:
    """A list that cannot be read stops everything: its held-out photos would be trained on."""
    try:
        lines = [line for line in listing.text(file).splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise UserError(f"The split list {file} is not UTF-8. Save it as UTF-8.") from error
    photos = [photo for line in lines if (photo := listing.photo_for(file, line))]
    if lines and not photos:
        raise UserError(f"The split list {file} names no photo here. Give one photo on each line.")
    return photos

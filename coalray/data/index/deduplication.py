"""Removing copies of a photo, so that a held-out photo is never also trained on."""

from collections.abc import Sequence

from coalray.data.formats.listing import Listing
from coalray.data.index.near_duplicates import Pair, have_same_objects, look_the_same
from coalray.data.photo import Photo
from coalray.data.sample import SPLITS

_PREFERRED_SPLITS = "test", "val", "train", None


def drop_exact_duplicates(photos: Sequence[Photo], listing: Listing) -> list[Photo]:
    """Keep one of the photos that have identical pixels.

    The copy in the split furthest from training is kept, and then the one with the most labels.
    """

    def preference(photo: Photo) -> tuple[int, int]:
        return _PREFERRED_SPLITS.index(photo.split), -len(photo.instances)

    kept: dict[str, Photo] = {}
    for photo in sorted(photos, key=preference):
        first = kept.setdefault(photo.pixels, photo)
        if first is photo:
            continue
        if photo.split and photo.split != first.split:
            where = f"It is in {photo.split}, and in {first.split} as {first.path}"
            listing.report(photo.path, "leak", f"{where}. It is kept in {first.split} only.")
        else:
            message = f"It is the same photo as {first.path}, whose labels are used."
            listing.report(photo.path, "duplicate-photo", message)
    return sorted(kept.values(), key=lambda photo: photo.path)


def drop_leaks(
    photos: Sequence[Photo], near_duplicates: Sequence[Pair], listing: Listing
) -> list[Photo]:
    """Find photos that are in two splits, one of them resized or compressed again.

    The copy in the split nearer to training is dropped.
    """
    leaked = set()
    for a, b in near_duplicates:
        copy, held_out = sorted((photos[a], photos[b]), key=lambda p: SPLITS.index(p.split))
        if copy.split == held_out.split or copy.path in leaked:
            continue
        if not look_the_same(copy, held_out):
            continue
        where = f"It is in {copy.split}, and looks the same as {held_out.path} in {held_out.split}"
        if have_same_objects(copy, held_out):
            leaked.add(copy.path)
            listing.report(copy.path, "leak", f"{where}. It is left out.")
        else:
            listing.report(copy.path, "near-copy", f"{where}. Both are kept.")
    return [photo for photo in photos if photo.path not in leaked]

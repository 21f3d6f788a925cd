"""Reading one DATA folder: its labels, and each photo that they name."""

import base64
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from coalray.config.settings import DataSettings
from coalray.data import images
from coalray.data.formats.discovery import discover
from coalray.data.formats.drafts import CHECKED, draft_in
from coalray.data.formats.entry import Entry
from coalray.data.formats.inventory import Inventory
from coalray.data.formats.listing import Listing
from coalray.data.formats.problems import Findings
from coalray.data.formats.validation import validate_labels
from coalray.data.index.cache import DecodedPhoto, FolderReading, PhotoFile, PhotoLabels
from coalray.data.photo import Photo, folder_prefix, pixel_fingerprint, read_photo
from coalray.data.sample import HELD_OUT, Instance
from coalray.data.splits.near_duplicates import make_thumbnail
from coalray.errors import UserError
from coalray.store.fingerprints import checksum, fingerprint

_DECODING_THREADS = 4
_MAY_BE_LABELS = "unreadable", "archive", "mask"
"""A file that is left out for one of these reasons bears on how the others are read."""
_NOT_A_CLEAR_BELT = (
    "Nobody has checked it, so it is not taken for a clear belt. Draw its boxes, or else tick "
    f"`{CHECKED}` in LabelMe, or give it that tag in CVAT and export as 'CVAT for images'."
)


def read_folder(
    inventory: Inventory, settings: DataSettings, before: FolderReading | None
) -> FolderReading:
    """Read a folder, or return the reading from `before` if nothing has changed.

    After any change the labels are read again, but only new and changed photos are decoded.
    """
    left_out = inventory.findings.left_out
    unread_labels = [file for file, reason in left_out.items() if reason in _MAY_BE_LABELS]
    basis = fingerprint(inventory.stamps, unread_labels, settings.labels, settings.encoding)
    if before and before.basis == basis:
        return before

    listing = Listing(inventory, settings.encoding)
    format_name, entries = discover(listing, settings.labels)
    photo_files = _decode_all(listing, entries, before.photo_files if before else {})
    findings = listing.findings
    validated = [_validate(entry, photo_files[entry.photo], findings) for entry in entries]
    labels = [each for each in validated if each]
    if not labels:
        last = findings.problems[-1]
        raise UserError(f"No photo in {listing.folder} can be used. {last.file}: {last.message}")
    findings.account_for(listing.files)
    return FolderReading(
        basis=basis,
        format=format_name,
        labels=sorted(labels, key=lambda each: each.file),
        photo_files=photo_files,
        findings=findings,
    )


def photos_of(reading: FolderReading, folder_index: int) -> list[Photo]:
    photos = []
    for labels in reading.labels:
        decoded = reading.photo_files[labels.file].photo
        assert decoded is not None
        photo = Photo(
            path=folder_prefix(folder_index) + labels.file,
            folder_index=folder_index,
            label_file=labels.label_file,
            embedded=labels.embedded,
            checksum=decoded.checksum,
            width=decoded.width,
            height=decoded.height,
            pixels=decoded.pixels,
            thumbnail=np.frombuffer(base64.b64decode(decoded.thumbnail), np.uint8),
            instances=labels.instances,
            category=labels.category,
            split=labels.split,
            model_labelled=labels.model_labelled,
        )
        photos.append(photo)
    return photos


def _decode_all(
    listing: Listing, entries: list[Entry], known: Mapping[str, PhotoFile]
) -> dict[str, PhotoFile]:
    stamps = listing.inventory.stamps
    photo_files = {}
    to_decode = {}
    for entry in entries:
        if entry.photo in known and known[entry.photo].stamp == stamps[entry.photo]:
            photo_files[entry.photo] = known[entry.photo]
        else:
            to_decode[entry.photo] = entry
    with ThreadPoolExecutor(_DECODING_THREADS) as pool:
        decoded = pool.map(partial(_decode, listing), to_decode.values())
        return photo_files | dict(zip(to_decode, decoded, strict=True))


def _decode(listing: Listing, entry: Entry) -> PhotoFile:
    stamp = listing.inventory.stamps[entry.photo]
    try:
        data = read_photo(listing.folder, entry.photo, entry.embedded)
        picture = images.decode(data)
    except (images.BadPhotoError, FileNotFoundError, ValueError) as error:
        return PhotoFile(stamp=stamp, fault=str(error))
    header = images.peek(data)
    if images.is_illustration(header):
        return PhotoFile(stamp=stamp, fault="coalray drew it, to show labels")
    photo = DecodedPhoto(
        checksum=checksum(data),
        width=picture.width,
        height=picture.height,
        orientation=images.exif_orientation(header),
        pixels=pixel_fingerprint(picture),
        thumbnail=base64.b64encode(make_thumbnail(picture).tobytes()).decode(),
        draft=draft_in(data),
    )
    return PhotoFile(stamp=stamp, photo=photo)


def _validate(entry: Entry, file: PhotoFile, findings: Findings) -> PhotoLabels | None:
    """Check an entry against its photo, and count its files as used or as left out."""
    photo = file.photo
    instances = None
    unchecked = False
    if photo is None:
        findings.report(entry.photo, "bad-photo", f"It is left out: {file.fault}.")
    else:

        def report(kind: str, message: str) -> None:
            about = entry.photo if kind == "exif-orientation" else entry.label_file
            findings.report(about, kind, message)

        instances = validate_labels(entry, (photo.width, photo.height), photo.orientation, report)
        if instances is not None and _is_unchecked(entry, instances, photo):
            unchecked = True
            instances = _as_draft(entry, instances, photo, findings)
        is_model_labelled = unchecked or entry.model_labelled
        if instances is not None and is_model_labelled and entry.split in HELD_OUT:
            message = f"It is model-labelled, so it cannot be in {entry.split}. It is left out."
            findings.report(entry.photo, "unchecked", message)
            instances = None
    files = entry.photo, entry.label_file, *entry.more_label_files
    if instances is None:
        findings.left_out |= dict.fromkeys(files, findings.problems[-1].kind)
        return None
    findings.used.update(files)
    return PhotoLabels(
        file=entry.photo,
        label_file=entry.label_file,
        embedded=entry.embedded,
        instances=instances,
        category=entry.category,
        split=entry.split,
        model_labelled=unchecked or entry.model_labelled,
    )


def _is_unchecked(entry: Entry, instances: tuple[Instance, ...], photo: DecodedPhoto) -> bool:
    """Tell whether this is a frame of `coalray label` with no sign of a person's work."""
    if entry.checked or entry.category:
        return False
    if photo.draft:
        return not photo.draft.was_edited(instances, (photo.width, photo.height))
    return entry.checked is False


def _as_draft(
    entry: Entry, instances: tuple[Instance, ...], photo: DecodedPhoto, findings: Findings
) -> tuple[Instance, ...] | None:
    """Return what training may learn from an unchecked frame, or report why it is left out."""
    objects = tuple(instance for instance in instances if not instance.ignored)
    if not objects:
        findings.report(entry.photo, "unchecked", _NOT_A_CLEAR_BELT)
        return None
    if not photo.draft:
        return instances
    return objects + photo.draft.ignored_regions((photo.width, photo.height))

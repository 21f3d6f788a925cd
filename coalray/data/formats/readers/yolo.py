"""YOLO: each photo has its own text file, and `data.yaml` or `classes.txt` names the classes."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache

from coalray.data.formats.data_yaml import data_yamls, named_splits
from coalray.data.formats.entry import Entry
from coalray.data.formats.inventory import parent, stem
from coalray.data.formats.listing import Listing
from coalray.data.formats.matching import without_suffix
from coalray.data.formats.readers import yolo_rows
from coalray.data.formats.split_names import split_in_name, split_named
from coalray.errors import UserError

ClassList = dict[int, str]
"""The name of each class number."""
_Rows = dict[int, list[float]]
"""The numbers on each line of a label file."""

_OTHER_CLASS_LIST = re.compile(
    r"(^|/)(.*\.labels|(labels?|class|names|(class|label)[_-]?(names|list))\.txt)$", re.IGNORECASE
)
"""Roboflow's `_darknet.labels`, makesense.ai's `labels.txt`, and names like them."""
_README = re.compile(r"readme|licen[cs]e", re.IGNORECASE)
_OUTSIDE = "outside-data-yaml"


def read(listing: Listing) -> Iterator[Entry]:
    text_files = listing.label_files(".txt")
    label_folders = {parent(file) for file in text_files if _is_named_like_a_photo(file, listing)}
    if not label_folders:
        return
    class_lists = _class_lists(listing)
    label_files = [
        file
        for file in text_files
        if parent(file) in label_folders
        and file not in class_lists
        and (_is_named_like_a_photo(file, listing) or not _is_a_list_or_note(file))
    ]
    entries = list(_read_rows(listing, _with_photos(listing, label_files)))
    has_keypoints = _has_keypoints(listing, [rows for _, rows in entries])

    @cache
    def classes_in(folder: str) -> ClassList:
        return _class_list_for(folder, class_lists, listing)

    for entry, rows in entries:
        _add_objects(entry, rows, classes_in(parent(entry.label_file)), has_keypoints)
        yield entry


def backgrounds(listing: Listing, entries: list[Entry]) -> list[Entry]:
    """Find the photos with no label file in a split of `data.yaml`, which show a clear belt.

    That is how Ultralytics reads them. A photo stays unlabelled if its labels may only have been
    missed: because something cannot be opened, because a file of its name was not used, or because
    its split has no labels at all.
    """
    if "unreadable" in listing.inventory.findings.left_out.values():
        return []
    labelled = {entry.photo for entry in entries}
    used = {entry.label_file for entry in entries}
    unused_names = {
        stem(file).split(".txt")[0].casefold()
        for file in listing.ending(".txt", ".json", ".xml")
        if file not in used and listing.findings.left_out.get(file) != _OUTSIDE
    }
    named = named_splits(listing)
    labelled_splits = {each.split for each in named if not labelled.isdisjoint(each.photos)}
    found = {}
    for yaml_file, split, photos in named:
        if split not in labelled_splits:
            continue
        for photo in photos:
            in_doubt = photo in listing.labelled_otherwise or stem(photo).casefold() in unused_names
            if photo not in labelled and not in_doubt:
                found[photo] = Entry(photo, label_file=yaml_file)
    if found:
        listing.findings.notes.append(
            f"{len(found)} photos in the splits of data.yaml have no label file, and count as "
            f"clear belts, as they do in Ultralytics. One is {min(found)}."
        )
    return list(found.values())


def _is_named_like_a_photo(file: str, listing: Listing) -> bool:
    return listing.matcher.has_photo(stem(file))


def _is_a_list_or_note(file: str) -> bool:
    """Recognise a split list, a class list or a README.

    Any other text file among the labels counts as labels, so that its missing photo is reported.
    """
    return bool(split_in_name(file) or _README.match(stem(file)) or _OTHER_CLASS_LIST.search(file))


def _with_photos(listing: Listing, label_files: list[str]) -> Iterator[Entry]:
    """Pair label files with photos. Where `data.yaml` names folders, only those are data."""
    data_folders, outside = _folders_named_as_data(listing)
    left_out = listing.findings.left_out
    left_out |= dict.fromkeys(outside, _OUTSIDE)
    label_folders = {parent(file) for file in label_files}
    for file in label_files:
        photo = listing.matcher.photo_for(file, without_suffix(file))
        if not photo:
            continue
        own_folders = _usual_label_folders(parent(photo)) & label_folders
        is_astray = (
            parent(photo) in data_folders and own_folders and parent(file) not in own_folders
        )
        if photo in outside or is_astray:
            left_out[file] = _OUTSIDE
        else:
            yield Entry(photo, file, relative=True)


def _folders_named_as_data(listing: Listing) -> tuple[set[str], set[str]]:
    """Return the photo folders that `data.yaml` names, and the other photos below its folder.

    A folder is data too if its path differs from a named one's only in the split, as `images/test`
    does from `images/train`.
    """
    named = [each for each in named_splits(listing) if each.photos]
    folders = {parent(photo) for each in named for photo in each.photos}
    if not any(each.split == "train" for each in named):
        return folders, set()
    patterns = {_without_splits(folder) for folder in folders}
    homes = tuple({f"{parent(each.yaml_file)}/".lstrip("/") for each in named})
    others = {parent(photo) for photo in listing.photos} - folders
    others = {folder for folder in others if _without_splits(folder) not in patterns}
    outside = [photo for photo in listing.photos if parent(photo) in others]
    return folders, {photo for photo in outside if photo.startswith(homes)}


def _without_splits(folder: str) -> tuple[str, ...]:
    return tuple("*" if split_named(name) else name for name in folder.split("/"))


def _usual_label_folders(photo_folder: str) -> set[str]:
    before, images, after = f"/{photo_folder}/".rpartition("/images/")
    return {photo_folder, f"{before}/labels/{after}".strip("/")} if images else {photo_folder}


def _read_rows(listing: Listing, entries: Iterator[Entry]) -> Iterator[tuple[Entry, _Rows]]:
    for entry in entries:
        with listing.parsing(entry.label_file):
            rows = {}
            for number, line in enumerate(listing.text(entry.label_file).splitlines(), start=1):
                with entry.reading(f"line {number}"):
                    if row := yolo_rows.parse_row(line):
                        rows[number] = row
            yield entry, rows


def _has_keypoints(listing: Listing, files: list[_Rows]) -> bool:
    if any("kpt_shape" in document for _, document in data_yamls(listing)):
        return True
    if not yolo_rows.have_keypoints([row[1:] for rows in files for row in rows.values()]):
        return False
    listing.findings.notes.append("The YOLO rows are boxes with keypoints. The boxes are used.")
    return True


def _add_objects(entry: Entry, rows: _Rows, classes: ClassList, has_keypoints: bool) -> None:
    for number, (class_id, *values) in rows.items():
        if class_id not in classes:
            raise UserError(
                f"{entry.label_file}, line {number}: class {class_id:g} is not among the "
                f"{len(classes)} that the class list names. Mend the row or the list."
            )
        shape = values[: yolo_rows.BOX_VALUES] if has_keypoints else values
        with entry.reading(f"line {number}"):
            entry.instances.append(yolo_rows.instance(classes[int(class_id)], shape))


def _class_lists(listing: Listing) -> dict[str, ClassList]:
    """Read every list of class names in the dataset, by the file that holds it."""
    class_lists = {}
    for file, document in data_yamls(listing):
        with listing.parsing(file):
            names = document["names"]
            pairs = enumerate(names) if isinstance(names, list) else names.items()
            class_lists[file] = {int(index): name.strip() for index, name in pairs}
    class_lists |= _plain_class_lists(listing, listing.ending("classes.txt", ".names"))
    if not class_lists:
        others = [file for file in listing.files if _OTHER_CLASS_LIST.search(file)]
        class_lists = _plain_class_lists(listing, others)
    if not class_lists:
        unreadable = [p for p in listing.findings.problems if p.kind == "unreadable-labels"]
        cause = f" {unreadable[-1].file}: {unreadable[-1].message}" if unreadable else ""
        raise UserError(
            f"The YOLO labels in {listing.folder} have no class names: add a data.yaml with "
            f"`names`, or a classes.txt.{cause}"
        )
    return class_lists


def _plain_class_lists(listing: Listing, files: list[str]) -> dict[str, ClassList]:
    class_lists = {}
    for file in files:
        with listing.parsing(file):
            lines = listing.text(file).rstrip().splitlines()
            if lines:
                class_lists[file] = {index: line.strip() for index, line in enumerate(lines)}
    return class_lists


def _class_list_for(folder: str, class_lists: dict[str, ClassList], listing: Listing) -> ClassList:
    """Choose among the lists in a folder of labels and above it, or else among all lists.

    The lists to choose from must all be equal.
    """
    above = [
        file for file in class_lists if f"{folder}/".startswith(posixpath.join(parent(file), ""))
    ]
    first, *others = above or class_lists
    for other in others:
        if class_lists[other] != class_lists[first]:
            raise UserError(f"{first} and {other} name the classes differently. Remove one.")
    listing.findings.used.update([first, *others])
    return class_lists[first]

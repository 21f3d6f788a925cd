"""YOLO: each photo has its own text file, and `data.yaml` or `classes.txt` names the classes."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import yaml

from coalray.data.boxes import bounds
from coalray.data.formats.entry import Entry
from coalray.data.formats.listing import Listing
from coalray.data.formats.matching import without_suffix
from coalray.data.formats.split_names import split_named
from coalray.data.sample import Instance
from coalray.errors import UserError

ClassList = dict[int, str]
"""The name of each class number."""

_BOX_VALUES = 4
_MIN_POLYGON_VALUES = 6


def read(listing: Listing) -> Iterator[Entry]:
    text_files = listing.ending(".txt")
    named_like_photos = {
        file
        for file in text_files
        if listing.matcher.photos_named(PurePosixPath(without_suffix(file)))
    }
    if not named_like_photos:
        return
    class_lists = _class_lists(listing)
    label_folders = {PurePosixPath(file).parent for file in named_like_photos}
    has_keypoints = any("kpt_shape" in document for _, document in data_yamls(listing))

    def is_label_file(file: str) -> bool:
        """Count any other text file among the labels too, so that its lost photo is reported."""
        if file in named_like_photos:
            return True
        path = PurePosixPath(file)
        is_a_list = file in class_lists or split_named(path.stem)
        return path.parent in label_folders and not is_a_list

    for file in filter(is_label_file, text_files):
        with listing.parsing(file):
            if photo := listing.matcher.photo_for(file, without_suffix(file)):
                text = listing.text(file)
                entry = Entry(photo, file, relative=True)
                _add_rows(entry, text, _class_list_for(file, class_lists), has_keypoints)
                yield entry


def data_yamls(listing: Listing) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the path and content of each YAML file that has `names`, whatever it is called."""
    for file in listing.ending(".yaml", ".yml"):
        with listing.parsing(file):
            try:
                # BaseLoader keeps every value as text, so a class called `no` is not False.
                document = yaml.load(listing.read(file), yaml.BaseLoader)
            except yaml.YAMLError as error:
                one_line = " ".join(str(error).split())
                raise ValueError(one_line) from error
            if isinstance(document, dict) and "names" in document:
                yield file, document


def _class_lists(listing: Listing) -> dict[str, ClassList]:
    """Read every list of class names in the dataset, by the file that holds it."""
    class_lists = {}
    for file, document in data_yamls(listing):
        with listing.parsing(file):
            names = document["names"]
            pairs = enumerate(names) if isinstance(names, list) else names.items()
            class_lists[file] = {int(index): name.strip() for index, name in pairs}
    for file in listing.ending("classes.txt", ".names"):
        with listing.parsing(file):
            lines = listing.text(file).rstrip().splitlines()
            class_lists[file] = {index: line.strip() for index, line in enumerate(lines)}
    if not class_lists:
        unreadable = [p for p in listing.problems if p.kind == "unreadable-labels"]
        cause = f" {unreadable[-1].file}: {unreadable[-1].message}" if unreadable else ""
        raise UserError(
            f"The YOLO labels in {listing.folder} have no class names: add a data.yaml with "
            f"`names`, or a classes.txt.{cause}"
        )
    return class_lists


def _class_list_for(label_file: str, class_lists: dict[str, ClassList]) -> ClassList:
    """Choose among the lists in the folders above a label file, or else among all lists.

    The lists to choose from must all be equal.
    """
    path = PurePosixPath(label_file)
    above = [file for file in class_lists if path.is_relative_to(PurePosixPath(file).parent)]
    first, *others = above or class_lists
    for other in others:
        if class_lists[other] != class_lists[first]:
            raise UserError(f"{first} and {other} name the classes differently. Remove one.")
    return class_lists[first]


def _add_rows(entry: Entry, text: str, classes: ClassList, has_keypoints: bool) -> None:
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        with entry.reading(f"line {number}"):
            class_id, *values = map(float, line.split())
            if class_id not in classes:
                raise UserError(
                    f"{entry.label_file}, line {number}: class {class_id:g} is not among the "
                    f"{len(classes)} that the class list names. Mend the row or the list."
                )
            if has_keypoints:
                values = values[:_BOX_VALUES]
            entry.instances.append(_instance(classes[int(class_id)], values))


def _instance(label: str, values: list[float]) -> Instance:
    """Read the numbers after the class, which are a box's centre and size or else a polygon."""
    if len(values) == _BOX_VALUES:
        x, y, width, height = values
        return Instance(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    if len(values) < _MIN_POLYGON_VALUES or len(values) % 2 != 0:
        raise ValueError(f"{len(values)} numbers after the class are neither a box nor a polygon")
    polygon = tuple(values)
    return Instance(label, bounds(polygon), (polygon,))

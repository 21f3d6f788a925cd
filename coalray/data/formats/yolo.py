"""YOLO: one text file for each photo, with class names in `data.yaml` or `classes.txt`."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import yaml

from coalray.data.boxes import bounds
from coalray.data.formats.listing import Entry, Listing, own_name, split_named
from coalray.data.sample import Instance
from coalray.errors import UserError


def read(listing: Listing) -> Iterator[Entry]:
    texts = listing.ending(".txt")
    paired = {file for file in texts if listing.namesakes(PurePosixPath(own_name(file)))}
    if not paired:
        return
    lists, folders = _class_lists(listing), {PurePosixPath(file).parent for file in paired}
    keypoints = any("kpt_shape" in description for _, description in descriptions(listing))
    for file in texts:
        path = PurePosixPath(file)
        beside_labels = path.parent in folders and file not in lists and not split_named(path.stem)
        with listing.parsing(file):
            if (file in paired or beside_labels) and (
                photo := listing.photo_for(file, own_name(file))
            ):
                yield _entry(photo, file, listing.text(file), _names_for(file, lists), keypoints)


def descriptions(listing: Listing) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every `data.yaml`, under whatever name. Values stay text: a class `no` is not False."""
    for file in listing.ending(".yaml", ".yml"):
        with listing.parsing(file):
            try:
                document = yaml.load(listing.read(file), yaml.BaseLoader)
            except yaml.YAMLError as error:
                raise ValueError(" ".join(str(error).split())) from error
            if isinstance(document, dict) and "names" in document:
                yield file, document


def _class_lists(listing: Listing) -> dict[str, dict[int, str]]:
    lists = {}
    for file, description in descriptions(listing):
        with listing.parsing(file):
            names = description["names"]
            pairs = enumerate(names) if isinstance(names, list) else names.items()
            lists[file] = {int(index): name.strip() for index, name in pairs}
    for file in listing.ending("classes.txt", ".names"):
        with listing.parsing(file):
            lists[file] = dict(enumerate(map(str.strip, listing.text(file).rstrip().splitlines())))
    if not lists:
        broken = [f" {p.file}: {p.message}" for p in listing.problems if "unreadable" in p.kind]
        raise UserError(
            f"The YOLO labels in {listing.folder} have no class names: add a data.yaml with "
            f"`names`, or a classes.txt.{''.join(broken[-1:])}"
        )
    return lists


def _names_for(file: str, lists: dict[str, dict[int, str]]) -> dict[int, str]:
    """The lists in the folders above the file, or else all there are. They must agree."""
    above = [s for s in lists if PurePosixPath(file).is_relative_to(PurePosixPath(s).parent)]
    first, *others = above or lists
    for other in others:
        if lists[other] != lists[first]:
            raise UserError(f"{first} and {other} name the classes differently. Remove one.")
    return lists[first]


def _entry(photo: str, file: str, text: str, names: dict[int, str], keypoints: bool) -> Entry:
    entry = Entry(photo, file, relative=True)
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        with entry.reading(f"line {number}"):
            index, *values = map(float, line.split())
            if index not in names:
                raise UserError(
                    f"{file}, line {number}: class {index:g} is not among the {len(names)} that "
                    "the class list names. Mend the row or the list."
                )
            entry.instances.append(
                _instance(names[int(index)], values[:4] if keypoints else values)
            )
    return entry


def _instance(label: str, values: list[float]) -> Instance:
    if len(values) == 4:
        x, y, width, height = values
        return Instance(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"{len(values)} numbers after the class are neither a box nor a polygon")
    return Instance(label, bounds(tuple(values)), (tuple(values),))

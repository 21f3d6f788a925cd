"""Finding out which label format a dataset uses, and reading it."""

import posixpath
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from fnmatch import fnmatch
from itertools import chain
from pathlib import PurePosixPath

from coalray.data.formats import no_labels
from coalray.data.formats.entry import Entry
from coalray.data.formats.inventory import Inventory, parent
from coalray.data.formats.listing import Listing
from coalray.data.formats.matching import MatchScore, match_score, without_suffix
from coalray.data.formats.problems import Findings
from coalray.data.formats.readers import class_folders, coco, csv_table, cvat, labelme, voc, yolo
from coalray.data.formats.split_lists import with_given_splits
from coalray.errors import UserError

CLASS_FOLDERS = "class folders"
# When two formats label equally many photos, the earlier one is used.
_READERS = {
    "COCO": coco.read,
    "LabelMe": labelme.read,
    "VOC": voc.read,
    "CVAT": cvat.read,
    "CSV": csv_table.read,
    "YOLO": yolo.read,
}
_MANY_PHOTOS_PER_FILE = "COCO", "CVAT", "CSV"
"""In these formats, a photo that is in two label files may be a photo that is in two splits."""


def discover(listing: Listing, choice: str | None) -> tuple[str, list[Entry]]:
    """Return the name and the entries of the format that labels the most photos.

    `choice` is the setting `data.labels`. Each entry has the split that the dataset gives it.
    """
    if not listing.files:
        raise no_labels.nothing_to_read(listing)
    if choice and not is_format(choice):
        listing.chosen_labels = files_chosen_by(choice, listing.inventory) or None
    if choice == no_labels.USE_FOLDERS:
        format_name, entries = CLASS_FOLDERS, list(class_folders.read(listing))
    else:
        format_name, entries = _read_best_format(listing, choice)
    if not entries:
        raise no_labels.nothing_to_read(listing)

    if format_name in _MANY_PHOTOS_PER_FILE:
        _report_overlapping_files(entries, listing)
    else:
        entries = _one_per_photo(entries, listing)
    if format_name == "YOLO":
        entries += yolo.backgrounds(listing, entries)
    _report_unlabelled(entries, listing)
    entries = with_given_splits(entries, listing)
    if listing.chosen_labels:
        for file in listing.ending(*no_labels.LABEL_SUFFIXES):
            if file not in listing.chosen_labels:
                listing.findings.left_out.setdefault(file, "other-labels")
    return format_name, entries


def is_format(choice: str) -> bool:
    """Tell whether the setting `data.labels` names a format, and not a path."""
    return choice == no_labels.USE_FOLDERS or choice in map(str.lower, _READERS)


def files_chosen_by(choice: str, inventory: Inventory) -> set[str]:
    """Return the files that a folder, a file name or a pattern with `*` stands for."""
    path = posixpath.normpath(choice.replace("\\", "/"))
    return {
        file
        for file in inventory.stamps
        if f"{file}/".startswith(f"{path}/") or fnmatch(file, path) or fnmatch(parent(file), path)
    }


def _read_best_format(listing: Listing, choice: str | None) -> tuple[str, list[Entry]]:
    """Try every reader. Only the findings of the format that is chosen stay in the listing."""
    found: dict[str, list[Entry]] = {}
    findings: dict[str, Findings] = {}
    for name, read in _READERS.items():
        findings[name] = listing.findings = Findings()
        try:
            found[name] = list(read(listing))
        except UserError:
            # Stray text files are common beside other formats, so the YOLO reader's refusal
            # counts only when it was asked for, or no earlier reader found anything.
            if name != "YOLO" or choice == "yolo" or not any(found.values()):
                raise
    found = {name: entries for name, entries in found.items() if entries}
    drafts = _take_out_drafts(found)
    if not found:
        listing.findings = Findings()
        entries = list(class_folders.read(listing))
        problems = list(chain(*(each.problems for each in findings.values())))
        no_labels.check_folders_are_classes(listing, entries, problems)
        return CLASS_FOLDERS, entries

    def rank(name: str) -> tuple[bool, int]:
        return name.lower() == choice, len({entry.photo for entry in found[name]})

    best = max(found, key=rank)
    listing.findings = findings[best]
    for name in sorted(found.keys() - {best}):
        _set_aside(name, found, best, listing, was_chosen=best.lower() == choice)
    return best, found[best] + _drafts_still_needed(drafts, found, listing)


def _take_out_drafts(found: dict[str, list[Entry]]) -> list[Entry]:
    """Keep unsaved LabelMe drafts from competing with the labels that came back from CVAT."""
    labelme_entries = found.get("LabelMe", [])
    drafts = [entry for entry in labelme_entries if not entry.checked]
    if not drafts or len(found) == 1:
        return []
    found["LabelMe"] = [entry for entry in labelme_entries if entry.checked]
    if not found["LabelMe"]:
        del found["LabelMe"]
    return drafts


def _drafts_still_needed(
    drafts: list[Entry], found: dict[str, list[Entry]], listing: Listing
) -> list[Entry]:
    labelled = {entry.photo for entry in chain(*found.values())}
    replaced = [entry.label_file for entry in drafts if entry.photo in labelled]
    listing.findings.left_out |= dict.fromkeys(replaced, "other-labels")
    return [entry for entry in drafts if entry.photo not in labelled]


def _set_aside(
    name: str, found: dict[str, list[Entry]], best: str, listing: Listing, was_chosen: bool
) -> None:
    """Count the labels of a format that is not used, and say how to choose them."""
    files = [entry.label_file for entry in found[name]]
    listing.findings.left_out |= dict.fromkeys(files, "other-labels")
    listing.labelled_otherwise.update(entry.photo for entry in found[name])
    if was_chosen:
        return
    place = _common_path(files)
    used_files = [entry.label_file for entry in found[best]]
    shared_place = not place or any(f"{file}/".startswith(f"{place}/") for file in used_files)
    advice = _how_to_choose(name.lower() if shared_place else place)
    if {entry.photo for entry in found[name]}.isdisjoint(entry.photo for entry in found[best]):
        advice += " To use both, give each one's folder as a DATA of its own."
    message = f"There are {name} labels too. The {best} labels are used. {advice}"
    listing.report(files[0], "two-formats", message)


def _how_to_choose(choice: str) -> str:
    return f"To use these instead, add --set {shlex.quote(f'data.labels={choice}')}."


def _common_path(files: Iterable[str]) -> str:
    return posixpath.commonpath(sorted(set(files)))


def _report_overlapping_files(entries: list[Entry], listing: Listing) -> None:
    """Report files that label the same photos, unless they put them in different splits."""
    first_entries: dict[str, Entry] = {}
    overlaps: Counter[tuple[str, str]] = Counter()
    for entry in entries:
        first = first_entries.setdefault(entry.photo, entry)
        is_a_leak = first.split and entry.split and first.split != entry.split
        if first.label_file != entry.label_file and not is_a_leak:
            overlaps[first.label_file, entry.label_file] += 1
    for (first_file, file), count in overlaps.items():
        message = (
            f"It labels {count} photos that {first_file} labels too. Each photo takes the file "
            f"with more objects for it. To use one file alone, add --set "
            f"{shlex.quote(f'data.labels={file}')}."
        )
        listing.report(file, "two-label-sets", message)


def _one_per_photo(entries: list[Entry], listing: Listing) -> list[Entry]:
    """Keep only the best-matching label file of each photo.

    A photo has two if there are two folders of labels, or if a label file whose own photo was
    deleted matches a photo of the same name in another folder.
    """

    def score(entry: Entry) -> MatchScore:
        name = PurePosixPath(without_suffix(entry.label_file))
        return match_score(entry.label_file, name, entry.photo)

    by_photo = defaultdict(list)
    for entry in entries:
        by_photo[entry.photo].append(entry)
    kept: dict[str, Entry] = {}
    beaten = defaultdict(list)
    for photo, rivals in sorted(by_photo.items()):
        kept[photo] = max(rivals, key=score) if len(rivals) > 1 else rivals[0]
        for entry in rivals:
            if entry is not kept[photo]:
                beaten[parent(entry.label_file)].append(entry)

    winning_folders = {parent(entry.label_file) for entry in kept.values()}
    for folder, losers in beaten.items():
        if folder and folder not in winning_folders and len(losers) > 1:
            _report_second_folder(losers, kept[losers[0].photo], listing)
            continue
        for entry in losers:
            winner = kept[entry.photo].label_file
            message = f"It fits only {entry.photo}, whose labels are in {winner}."
            listing.report(entry.label_file, "missing-photo", message)
    return list(kept.values())


def _report_second_folder(losers: list[Entry], winner: Entry, listing: Listing) -> None:
    folders = PurePosixPath(losers[0].label_file).parts[:-1]
    used_folders = PurePosixPath(winner.label_file).parts[:-1]
    # Only the folder that differs is named, so that the choice covers every split.
    shared = [name if name not in used_folders else "*" for name in folders]
    choice = "/".join(shared).rstrip("/*") or "/".join(folders)
    if choice.startswith("*"):
        choice = f"'{choice}'"  # YAML would take a bare star for an alias.
    message = (
        f"Its folder labels {len(losers)} photos for which labels such as {winner.label_file} "
        f"are used. {_how_to_choose(choice)}"
    )
    listing.report(losers[0].label_file, "two-label-sets", message)
    listing.findings.left_out |= {entry.label_file: "other-labels" for entry in losers}


def _report_unlabelled(entries: list[Entry], listing: Listing) -> None:
    labelled = {entry.photo for entry in entries}
    for photo in listing.photos:
        if photo not in labelled and photo not in listing.findings.left_out:
            message = "It has no labels, so it is left out. Give a clear belt empty labels."
            listing.findings.leave_out(photo, "unlabelled", message)

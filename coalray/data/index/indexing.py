"""The steps from folders of photos and label files to a `DatasetIndex`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from coalray.config.settings import DataSettings
from coalray.data.formats import discovery
from coalray.data.formats.drafts import IGNORE
from coalray.data.formats.inventory import Inventory, take_inventory
from coalray.data.formats.no_labels import USE_FOLDERS
from coalray.data.formats.problems import Findings
from coalray.data.index import deduplication
from coalray.data.index.cache import FolderReading, IndexCache
from coalray.data.index.class_names import unify_class_names
from coalray.data.index.dataset_index import DatasetIndex, UnsavedCache
from coalray.data.index.reading import photos_of, read_folder
from coalray.data.photo import Photo, folder_prefix
from coalray.data.sample import Split
from coalray.data.splits.assignment import EarlierChoices, assign_splits
from coalray.data.splits.near_duplicates import Pair, find_near_duplicates, find_turned_copies
from coalray.errors import UserError
from coalray.store.folder import Folder

_ONLY_FALSE_ALARMS = (
    "These are frames of false alarms, with no object. They teach a model what to pass over, so "
    "give them to `run` beside its labelled photos."
)


def index_dataset(
    folders: Folder | Sequence[Folder],
    settings: DataSettings | None = None,
    earlier: Mapping[str, Split] | None = None,
    cache: Folder | None = None,
    *,
    needs_objects: bool = True,
    unlabelled: Sequence[Sequence[Photo]] = (),
) -> DatasetIndex:
    """Read and validate a dataset, remove its duplicates, and give each photo a split.

    Each folder is read in its own format, and then they are joined. `earlier` maps `Photo.pixels`
    to the splits that a run has already given, which those photos keep. What `cache` knows of
    unchanged files is not read again. Nothing is written before `DatasetIndex.save_cache`.
    A dataset with no object is refused if it `needs_objects`, as training does, unless it is an
    export of false alarms. `unlabelled` holds lists of frames from outside the dataset. New photos
    beside those that `earlier` has in train are not held out.
    """
    folders = [folders] if isinstance(folders, Folder) else list(dict.fromkeys(folders))
    settings, earlier = settings or DataSettings(), earlier or {}
    remembered = IndexCache.recall(cache) if cache else IndexCache(read_by="")
    inventories = [take_inventory(f, settings.labels == USE_FOLDERS) for f in folders]
    _check_chosen_path(settings.labels, inventories)
    readings = {
        str(folder): read_folder(inventory, settings, remembered.folders.get(str(folder)))
        for folder, inventory in zip(folders, inventories, strict=True)
    }
    _check_formats(settings.labels, readings)

    findings = Findings()
    photos = []
    for index, reading in enumerate(readings.values()):
        _join(findings, inventories[index].findings, folder_prefix(index))
        _join(findings, reading.findings, folder_prefix(index))
        photos += photos_of(reading, index)
    if {photo.split for photo in photos} in ({"val"}, {"test"}):
        photos = _when_all_are_held_out(photos, earlier, findings)
    given_splits = {photo.split for photo in photos if photo.split}
    photos = unify_class_names(photos, findings)
    if all(photo.model_labelled and not photo.labels for photo in photos):
        findings.notes.append(_ONLY_FALSE_ALARMS)
    elif needs_objects or any(photo.instances for photo in photos):
        _check_objects(photos, folders[0], findings)
    photos, near_duplicates = _without_copies(photos, earlier, findings)
    in_gaps = set(remembered.held_back) if earlier else set()
    turned_copies = find_turned_copies(photos)
    deduplication.report_augmented_copies(photos, turned_copies, findings)
    alike = turned_copies + near_duplicates
    choices = EarlierChoices(earlier, in_gaps, unlabelled)
    photos = assign_splits(photos, alike, settings, choices, findings)
    deduplication.report_near_copies(photos, near_duplicates, findings)

    # A model-labelled photo is placed afresh once a person has checked it.
    held_back = [photo.pixels for photo in photos if not (photo.split or photo.model_labelled)]
    unsaved = None
    if cache and (readings, held_back) != (remembered.folders, remembered.held_back):
        unsaved = UnsavedCache(IndexCache(folders=readings, held_back=held_back), cache)
    return DatasetIndex(
        folders=folders,
        format=" and ".join(dict.fromkeys(reading.format for reading in readings.values())),
        photos=photos,
        given_splits=given_splits,
        findings=findings,
        unsaved_cache=unsaved,
    )


def _when_all_are_held_out(
    photos: list[Photo], earlier: Mapping[str, Split], findings: Findings
) -> list[Photo]:
    """Handle a dataset whose names, such as `dev/`, put every photo in one held-out split.

    If the run has trained on some of them, the name means no split. Otherwise the user is told.
    """
    if any(earlier.get(photo.pixels) == "train" for photo in photos):
        return [replace(photo, split=None) for photo in photos]
    findings.notes.append(
        f"The names of the folders or label files put every photo in {photos[0].split}, so there "
        "is none to train on. If they mean no split, rename them."
    )
    return photos


def _without_copies(
    photos: list[Photo], earlier: Mapping[str, Split], findings: Findings
) -> tuple[list[Photo], list[Pair]]:
    """Drop duplicates and leaks. Returns the other photos, and the near-duplicates among them."""
    known_split = deduplication.known_splits(photos, earlier)
    photos = deduplication.drop_exact_duplicates(photos, known_split, findings)
    near_duplicates = find_near_duplicates(photos)
    return deduplication.drop_leaks(photos, near_duplicates, known_split, findings)


def _join(findings: Findings, of_folder: Findings, prefix: str) -> None:
    for problem in of_folder.problems:
        findings.report(prefix + problem.file, problem.kind, problem.message)
    findings.notes += of_folder.notes
    findings.used.update(prefix + file for file in of_folder.used)
    findings.left_out |= {prefix + file: reason for file, reason in of_folder.left_out.items()}


def _check_chosen_path(choice: str | None, inventories: Sequence[Inventory]) -> None:
    if not choice or discovery.is_format(choice) or not inventories[0].stamps:
        return
    if not any(discovery.files_chosen_by(choice, inventory) for inventory in inventories):
        raise UserError(
            f"data.labels is '{choice}', but {inventories[0].folder} has no such folder or file. "
            "Give a path inside it, or coco, labelme, voc, cvat, csv, yolo or folders."
        )


def _check_formats(choice: str | None, readings: Mapping[str, FolderReading]) -> None:
    formats = {reading.format: address for address, reading in readings.items()}
    if discovery.CLASS_FOLDERS in formats and len(formats) > 1:
        raise UserError(
            f"{formats[discovery.CLASS_FOLDERS]} has class folders and no boxes, so it cannot be "
            "joined to photos with boxes. Label its objects, or leave it out."
        )
    names_a_reader = choice and choice != USE_FOLDERS and discovery.is_format(choice)
    if names_a_reader and choice not in [name.lower() for name in formats]:
        found = " and ".join(formats)
        raise UserError(f"data.labels is '{choice}', but only {found} labels were found.")


def _check_objects(photos: Sequence[Photo], folder: Folder, findings: Findings) -> None:
    """Refuse a dataset with no object, and report a class that has only ignored regions."""
    classes = {label for photo in photos for label in photo.labels}
    regions = [(photo, item) for photo in photos for item in photo.instances if item.ignored]
    if not classes:
        raise UserError(f"{folder} has no labelled object. {_why_no_objects(regions, findings)}")
    counts = Counter(item.label for _, item in regions)
    examples = {item.label: photo.path for photo, item in regions}
    for label in sorted(counts.keys() - classes - {IGNORE}):
        message = (
            f"All {counts[label]} boxes of {label} are ignored regions, so the class is not "
            "learnt. If they are single objects that are marked `iscrowd`, set that to 0."
        )
        findings.report(examples[label], "only-ignored", message)


def _why_no_objects(regions: Sequence[object], findings: Findings) -> str:
    for problem in findings.problems:
        if problem.kind not in ("unlabelled", "box-outside-image"):
            return f"The labels that were read are empty. {problem.file}: {problem.message}"
    if regions:
        return f"All {len(regions)} boxes are ignored regions, such as those marked `iscrowd`."
    return (
        "Its labels are all empty. Tools write empty labels for shapes that the chosen format "
        "cannot hold, as CVAT does for polygons, masks and rotated boxes in YOLO. Export as COCO."
    )

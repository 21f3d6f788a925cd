"""Recognising what coalray itself wrote, so that it is never read as data.

Commands also ask here before they write over a file, so that it is never someone else's.
"""

import json
import re
from collections.abc import Collection, Iterator

from coalray.data.detections import Detections
from coalray.data.formats.drafts import CVAT_COMMENT, CVAT_DRAFTS, CVAT_LABELS
from coalray.data.sample import SPLITS
from coalray.store import layout
from coalray.store.folder import FileTooLargeError, Folder

PREDICTIONS = "predictions.json"
ANNOTATED = "annotated"
EVALUATION = "evaluation.json"
EXPORT_TABLE = "images.csv"
INDEX_CACHE = "dataset-index.json"
UNFINISHED = {"coalray": "This command has not finished. Run it again."}
"""What a command's result file holds while the command works."""

_MAX_RESULT_BYTES = 2**30
_RUN_KEYS = {"settings", "budgets", "outputs", "splits"}
_EVALUATION_KEYS = {"photos", "per_class", "per_size", "confusion"}
_EVALUATION_PICTURES = (
    "curves.svg",
    "confusion.svg",
    "misses.jpg",
    "false-alarms.jpg",
    "clear-film.jpg",
)
_MODEL_FILES = "model.json", "model.onnx", "model.safetensors"
_EXPORTED_NAME = r"(?:real|paste|gan-object|gan-scene)-\d{7}\.(?:jpg|png|txt)"
_EXPORTED_IMAGE = re.compile(
    rf"(.+/)(?:images|labels)/(?:train|val|test)/(?:[^/]+/)?{_EXPORTED_NAME}"
)
_EXPORTED_LABELS = (
    EXPORT_TABLE,
    "data.yaml",
    *(f"annotations/instances_{split}.json" for split in SPLITS),
)
_ALARM_SNAPSHOT = re.compile(r"alarm-\d{8}T\d{12}Z-[0-9a-f]{12}\.jpg")


def find_outputs(folder: Folder, files: Collection[str]) -> set[str]:
    """Return those of a folder's files that coalray wrote.

    An export at the very top is not among them: whoever names that folder means to read it.
    """
    paths: set[str] = set()
    for file in files:
        paths.update(_outputs_shown_by(folder, file, files))
    folders = tuple(path for path in paths if path.endswith("/"))
    return {file for file in files if file in paths or file.startswith(folders)}


def is_our_result(folder: Folder, file: str) -> bool:
    """Tell by its content whether coalray wrote a `predictions.json` or an `evaluation.json`."""
    document = _json_object(folder, file)
    if not document:
        return False
    if document == UNFINISHED:
        return True
    if file.endswith(EVALUATION):
        return document.keys() >= _EVALUATION_KEYS
    return all(_is_our_reply(reply) for reply in document.values())


def _outputs_shown_by(folder: Folder, file: str, files: Collection[str]) -> Iterator[str]:
    """Yield the files, and the folders with a final slash, that this file shows to be ours."""
    name = file.rpartition("/")[2]
    parent = file.removesuffix(name)
    exported = _EXPORTED_IMAGE.fullmatch(file)
    if exported:
        yield file
        yield from (exported[1] + labels for labels in _EXPORTED_LABELS)
    elif _ALARM_SNAPSHOT.fullmatch(name):
        yield file
    elif name == INDEX_CACHE:  # A run that was stopped early has this, but no run.json yet.
        yield file
        run = parent.removesuffix(f"{layout.INDEX}/")
        yield f"{run}{layout.PRETRAINED}/"
    elif name == layout.RUN_FILE and _json_object(folder, file).keys() >= _RUN_KEYS:
        yield from (parent + inner for inner in layout.FILES)
        yield from (f"{parent}{inner}/" for inner in layout.FOLDERS)
    elif name == PREDICTIONS and is_our_result(folder, file):
        yield file
        yield f"{parent}{ANNOTATED}/"
    elif name == EVALUATION and is_our_result(folder, file):
        yield file
        yield from (parent + picture for picture in _EVALUATION_PICTURES)
    elif name == CVAT_DRAFTS and _is_our_draft(folder, file):  # CVAT's export may replace it.
        yield from (file, parent + CVAT_LABELS)
    elif name == "model.onnx" and f"{parent}model.json" in files:
        yield from (parent + inner for inner in _MODEL_FILES)


def _is_our_draft(folder: Folder, file: str) -> bool:
    try:
        return CVAT_COMMENT.encode() in folder.read(file, _MAX_RESULT_BYTES)
    except (FileNotFoundError, FileTooLargeError):
        return False


def _is_our_reply(reply: object) -> bool:
    if not isinstance(reply, dict):
        return False
    return {"image", "predictions"} <= reply.keys() <= Detections.model_fields.keys()


def _json_object(folder: Folder, file: str) -> dict[str, object]:
    """Read a JSON object. Anything else is not ours, and gives an empty one."""
    try:
        document = json.loads(folder.read(file, _MAX_RESULT_BYTES))
    except (ValueError, RecursionError, FileNotFoundError, FileTooLargeError):
        return {}
    return document if isinstance(document, dict) else {}

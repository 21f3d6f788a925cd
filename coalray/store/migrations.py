"""Bringing the JSON files of earlier releases up to the current format.

A file is migrated in memory whenever it is read, so opening a run or a model never changes it.
"""

from collections.abc import Callable
from typing import Any

FORMAT_VERSION = 2

Json = dict[str, Any]


def _model_from_format_1(card: Json) -> Json:
    """Format 1 left the ONNX outputs implied, and used box voting if the head had no anchors.

    Only the one model that a run delivered recorded its photos, and it becomes version 1.
    """
    delivered = bool(card.get("seen_photos"))
    return card | {
        "version": 1 if delivered else None,
        "seen_photos": card["seen_photos"] if delivered else None,
        "outputs": ["boxes", "scores"],
        "postprocessing": {"nms_iou": 0.45, "box_voting": card["network"]["head"] == "points"},
    }


def _run_from_format_1(run: Json) -> Json:
    stages = "dataset", "generator", "synthetic", "detector", "scores"
    return run | {"algorithms": dict.fromkeys(stages, 1)}


_MIGRATIONS: dict[tuple[str, int], Callable[[Json], Json]] = {
    ("model.json", 1): _model_from_format_1,
    ("run.json", 1): _run_from_format_1,
}
"""Each takes the file with this name from this format to the next. Other files are unchanged."""


def migrate(name: str, document: Json, version: int) -> Json:
    for older in range(version, FORMAT_VERSION):
        if (name, older) in _MIGRATIONS:
            document = _MIGRATIONS[name, older](document)
    return document | {"format_version": FORMAT_VERSION}

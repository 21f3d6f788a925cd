"""Drafts: the labels that `coalray label` proposes, and how to tell that a person has seen them.

A label file cannot be trusted to say so. CVAT forgets where an imported box came from, and exports
a frame that nobody opened as one with no objects. So each frame's JPEG carries its draft in a
comment, against which its labels are compared in whatever format they come back.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from pydantic import BaseModel, ValidationError

from coalray.data.boxes import Box
from coalray.data.images import Size
from coalray.data.sample import Instance

CHECKED = "checked"
"""The LabelMe flag and the CVAT tag by which a person accepts a frame as it is."""
LABELME_VERSION = "coalray-draft"
"""A draft's `version`. LabelMe keeps unknown fields when it saves, but replaces this one."""
CVAT_DRAFTS = "cvat-drafts.xml"
CVAT_LABELS = "cvat-labels.json"
CVAT_COMMENT = "Drafted by coalray. Upload this file to a CVAT task."

IGNORE = "__ignore__"
"""The label of an ignored region that has no class, and so holds for all. It is LabelMe's."""

_START_OF_IMAGE = b"\xff\xd8"
_COMMENT = b"\xff\xfe"
_APPLICATION_SEGMENTS = [bytes([0xFF, code]) for code in range(0xE0, 0xF0)]
_SIGNATURE = b"coalray draft "
_ROUNDING = 1.5
"""A format may move a box's edge by this many pixels, which is not a person's work."""


class Draft(BaseModel):
    """What a model proposed for one frame. Boxes are fractions of the frame's sides."""

    source: str
    """The fingerprint of the frame's pixels in the film, before it was saved as a JPEG."""
    boxes: list[Box] = []
    unsure: list[Box] = []
    """Where the model saw something, but under its threshold."""

    def was_edited(self, instances: Sequence[Instance], size: Size) -> bool:
        """Tell whether somebody has added, moved or deleted a box.

        Classes do not count, since a tool renames one in every frame at once. Nor does a frame with
        no box left, since that is also how it looks if the drafts never reached the tool.
        """
        boxes = np.array([item.box for item in instances if not item.ignored])
        if not len(boxes):
            return False
        if len(boxes) != len(self.boxes):
            return True
        drafted = np.array(self.boxes) * (*size, *size)
        same = np.abs(boxes[:, None] - drafted).max(axis=2) <= _ROUNDING
        return not (same.any(axis=0).all() and same.any(axis=1).all())

    def ignored_regions(self, size: Size) -> tuple[Instance, ...]:
        """Return the unsure places, which must not be learnt as background."""
        return tuple(Instance(IGNORE, box, ignored=True).scaled(*size) for box in self.unsure)


def with_draft(jpeg: bytes, draft: Draft) -> bytes:
    """Put a draft into a JPEG, in place of any other, without encoding its pixels again."""
    jpeg = without_draft(jpeg)
    text = _SIGNATURE + draft.model_dump_json().encode()
    start = _first_comment(jpeg)
    return jpeg[:start] + _COMMENT + (len(text) + 2).to_bytes(2) + text + jpeg[start:]


def without_draft(photo: bytes) -> bytes:
    place = _find(photo)
    return photo[: place.start] + photo[place.stop :] if place else photo


def draft_in(photo: bytes) -> Draft | None:
    if place := _find(photo):
        with suppress(ValidationError):
            return Draft.model_validate_json(photo[place].partition(_SIGNATURE)[2])
        return Draft(source="")  # The frame is still one that nobody may have opened.
    return None


def _find(photo: bytes) -> slice | None:
    """Locate the JPEG segment that holds a draft."""
    if not photo.startswith(_START_OF_IMAGE):
        return None
    start = _first_comment(photo)
    while photo.startswith(_COMMENT, start):
        end = _segment_end(photo, start)
        if photo.startswith(_SIGNATURE, start + 4):
            return slice(start, end)
        start = end
    return None


def _first_comment(jpeg: bytes) -> int:
    """Return where comments belong: after JFIF's and EXIF's segments, which must come first."""
    start = len(_START_OF_IMAGE)
    while jpeg[start : start + 2] in _APPLICATION_SEGMENTS:
        start = _segment_end(jpeg, start)
    return start


def _segment_end(jpeg: bytes, start: int) -> int:
    """Step over a segment, which is a marker of two bytes and then a length that counts itself."""
    return start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])

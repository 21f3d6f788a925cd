"""A model's scores on labelled photos, as they are stored and printed."""

from typing import Literal

from pydantic import BaseModel

ObjectSize = Literal["small", "medium", "large"]
SIZES: dict[ObjectSize, tuple[float, float]] = {
    "small": (0, 0.1),
    "medium": (0.1, 0.4),
    "large": (0.4, 1),
}
"""The TMRC-SSD paper's ranges for a box's area, as fractions of the photo's area."""


class AveragePrecision(BaseModel):
    objects: int
    ap50: float | None
    ap: float | None
    """The mean over IoUs from 0.50 to 0.95. Both APs are None if there is no object to find."""


class ClassConfusion(BaseModel):
    """One class's row of the confusion matrix, at its threshold and an IoU of 0.5."""

    threshold: float | None
    """It is None for a class that the model does not know."""
    found: int = 0
    taken_for: dict[str, int] = {}
    """The objects that were detected only as another class, counted by that class."""
    missed: int = 0
    """The objects that were not detected as any class."""
    false_alarms: int = 0
    """The detections of this class that match no object, or one that was already matched."""


class Scores(AveragePrecision):
    photos: int
    per_class: dict[str, AveragePrecision]
    per_size: dict[ObjectSize, AveragePrecision]
    confusion: dict[str, ClassConfusion]

    def false_alarms(self, name: str) -> int:
        """Count a class's false alarms, including its detections on objects of other classes."""
        misnamed = sum(row.taken_for.get(name, 0) for row in self.confusion.values())
        return self.confusion[name].false_alarms + misnamed

"""The figures of a model on labelled photos, as they are stored and printed."""

from typing import Literal

from pydantic import BaseModel

Size = Literal["small", "medium", "large"]
SIZES: dict[Size, tuple[float, float]] = {
    "small": (0, 0.1),
    "medium": (0.1, 0.4),
    "large": (0.4, 1),
}
"""The paper's, as shares of the photo's area."""


class AveragePrecision(BaseModel):
    objects: int
    ap50: float | None
    ap: float | None
    """Over IoU 0.50 to 0.95. Both are None where there is no object to find."""


class Tally(BaseModel):
    """What became of a class's objects at its threshold, at an IoU of 0.5."""

    threshold: float | None
    """None for a class that the model does not know."""
    found: int = 0
    taken_for: dict[str, int] = {}
    """Those given another class alone, by that class."""
    missed: int = 0
    """Those given no class."""
    false_alarms: int = 0
    """Detections of this class that are none of the above: on the belt, astray, or repeated."""


class Scores(AveragePrecision):
    photos: int
    per_class: dict[str, AveragePrecision]
    per_size: dict[Size, AveragePrecision]
    confusion: dict[str, Tally]

    def false_alarms(self, name: str) -> int:
        """With the class's detections on objects of another class."""
        misnamed = sum(tally.taken_for.get(name, 0) for tally in self.confusion.values())
        return self.confusion[name].false_alarms + misnamed

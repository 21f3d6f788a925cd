"""What a training says of itself, while it runs and when it has ended."""

from typing import ClassVar

from pydantic import BaseModel, Field

from coalray.store.manifest import Document, Manifest

Point = dict[str, float]
"""Figures by name, among them the `step` that they were taken after."""


class Journal(Document):
    """Rewritten while a training runs. The dashboard draws it."""

    FILE: ClassVar[str] = "journal.json"

    losses: list[Point] = Field(default_factory=list)
    reviews: list[Point] = Field(default_factory=list)


def sheet_name(step: int) -> str:
    """The picture that goes with the review after this step."""
    return f"sheets/{step:09d}.jpg"


class Progress(Document):
    FILE: ClassVar[str] = "progress.json"

    step: int
    steps: int
    resumed_from: int
    device: str
    seconds_left: float
    losses: dict[str, float]


class TrainingRecord(BaseModel):
    steps: int
    skipped: int
    """Steps of the last attempt that were left out, to end within `--minutes`."""
    resumed_from: int
    """The step of the checkpoint that the last attempt started from; 0 for an unbroken run."""
    damaged_checkpoints: list[str]
    """Newer ones than that, which failed their checksums."""
    started: float
    ended: float
    """Unix times of the last attempt's first and last step."""
    device: str
    worker_checksums: list[str]
    """Of the final parameters on each data-parallel worker."""
    diverged_after: int | None = None
    """The last step known to be sound, if a loss then stopped being a number."""


class Trained(Manifest):
    """The manifest of a finished training."""

    training: TrainingRecord

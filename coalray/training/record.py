"""What a training says of itself, while it runs and when it has ended."""

from typing import ClassVar

from pydantic import BaseModel

from coalray.data.manifest import Document, Manifest


class Progress(Document):
    FILE: ClassVar[str] = "progress.json"

    step: int
    steps: int
    resumed_from: int
    seconds_left: float
    losses: dict[str, float]


class TrainingRecord(BaseModel):
    steps: int
    skipped: int
    """Steps of the last attempt that were left out, to end within `--minutes`."""
    resumed_from: int
    """The step of the checkpoint that the last attempt started from; 0 for an unbroken run."""
    started: float
    ended: float
    """Unix times of the last attempt's first and last step."""
    device: str
    worker_checksums: list[str]
    """Of the final parameters on each data-parallel worker."""
    history: list[dict[str, float]]
    """Losses, by step."""


class Trained(Manifest):
    """The manifest of a finished training."""

    training: TrainingRecord

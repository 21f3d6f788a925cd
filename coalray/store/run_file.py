"""`run.json`: what a run resolved once and keeps to, and where its current outputs lie."""

from typing import ClassVar, Literal

from pydantic import BaseModel

from coalray.store.fingerprints import Stage
from coalray.store.layout import RUN_FILE
from coalray.store.manifest import Document
from coalray.store.snapshots import Snapshot

Goal = Literal["ingest", "generators", "synthetic", "real-detector", "model", "compare", "sweep"]
"""How far a command goes."""


class Budget(BaseModel):
    """The step counts that a `--minutes` came to."""

    goal: Goal
    minutes: float
    preset: str
    basis: str
    """A fingerprint of the data and the settings that were timed."""
    steps: dict[str, int]
    """The counts, by the dotted names of their settings."""


class RunFile(Document):
    FILE: ClassVar[str] = RUN_FILE

    data: str
    preset: str | None
    """This is None until something is trained."""
    settings: Snapshot
    algorithms: dict[Stage, int]
    """The version of each stage's algorithm under which the outputs are named."""
    versions: dict[str, str]
    """The versions of coalray and its main libraries, for the record."""
    budgets: list[Budget]
    """Every budget so far, the current one last, so that going back finds the old outputs."""
    pretrained: dict[str, str]
    """The fingerprint of the weights in `pretrained/`, for each model and generator's start."""
    outputs: dict[str, str]
    """Each stage's current folder within the run, as `<stage>/<fingerprint>`."""
    splits: dict[str, Literal["train", "val", "test"]]
    """The split that coalray gave to each photo, by the fingerprint of the photo's pixels."""

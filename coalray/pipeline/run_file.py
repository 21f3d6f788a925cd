"""`run.json`: what a run resolved once and keeps to, and where its current outputs lie."""

from importlib.metadata import version
from typing import ClassVar, Literal

from pydantic import BaseModel

from coalray.data.sample import Split
from coalray.store.fingerprints import Stage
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
    """By the setting's dotted name."""


class RunFile(Document):
    FILE: ClassVar[str] = "run.json"

    data: str
    preset: str | None
    """None until something is trained."""
    settings: Snapshot
    algorithms: dict[Stage, int]
    versions: dict[str, str]
    budgets: list[Budget]
    """Every one so far, the current one last, so that going back finds the old outputs."""
    pretrained: dict[str, str]
    """By model or generator's start, the fingerprint of its weights in the run folder."""
    outputs: dict[str, str]
    """By stage, its current folder within the run: `<stage>/<fingerprint>`."""
    splits: dict[str, Split]
    """By the fingerprint of its pixels, the split that coalray gave to each photo."""


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("coalray", "torch", "ray", "pyarrow", "timm")}

"""What a training command is asked for, and what comes of it."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from coalray.config.overrides import Overrides
from coalray.pipeline.run_file import Goal
from coalray.store.folder import Folder

if TYPE_CHECKING:
    from coalray.gan.stored import GeneratorManifest
    from coalray.gan.trials import Ranking
    from coalray.report.results import Comparison, RunMetrics


@dataclass(frozen=True)
class Request:
    data: Folder
    out: Folder
    goal: Goal = "model"
    preset: str | None = None
    """Unset: the run's own, or at its first start `gpu` or `cpu`, by what the cluster has."""
    overrides: Overrides = field(default_factory=dict)
    minutes: float | None = None
    label: str | None = None
    """The class that a sweep is of."""
    started: float = field(default_factory=time.monotonic)


@dataclass
class Outcome:
    worked: bool = False
    """False if everything had been done before."""
    generators: "list[GeneratorManifest]" = field(default_factory=list)
    ranking: "Ranking | None" = None
    synthetic: Folder | None = None
    synthetic_images: int = 0
    metrics: "RunMetrics | None" = None
    comparison: "Comparison | None" = None
    failures: dict[str, str] = field(default_factory=dict)
    """By trainer, the cause."""
    notes: list[str] = field(default_factory=list)

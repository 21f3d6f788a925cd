"""What a training command is asked for, and what comes of it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from coalray.config.overrides import Overrides
from coalray.store.folder import Folder
from coalray.store.run_file import Goal, KeptFilm

if TYPE_CHECKING:
    from coalray.gan.stored import GeneratorManifest
    from coalray.gan.trials import Ranking
    from coalray.report.results import Comparison, RunMetrics
    from coalray.report.tables import Tables


@dataclass(frozen=True)
class Request:
    data: Sequence[Folder]
    out: Folder
    goal: Goal = "model"
    preset: str | None = None
    """If this is None, the run keeps its preset. A new run takes `gpu` or `cpu`, by the cluster."""
    overrides: Overrides = field(default_factory=dict)
    minutes: float | None = None
    sweep_class: str | None = None
    """The class that a sweep tunes."""
    reset: Sequence[str] = ()
    """The remembered settings that go back to their defaults."""
    clear_films: Sequence[KeptFilm] = ()
    """The films whose frames have been added to the dataset, for the run to remember."""
    unlabelled_films: Sequence[KeptFilm] = ()
    """The films whose frames the run has stored, for a detector to label."""
    started: float = field(default_factory=time.monotonic)

    @property
    def wants_tables(self) -> bool:
        """Whether this command compares architectures, and not kinds of training data."""
        lists = "compare.detectors", "compare.generators", "compare.classes"
        return self.goal == "compare" and any(map(self.overrides.get, lists))


class Failure(NamedTuple):
    """A job that did not finish."""

    title: str
    cause: str
    log: str | None = None
    """The address of the file that holds the job's whole output and its traceback."""

    def __str__(self) -> str:
        text = f"{self.title}: {self.cause.rstrip('.')}."
        return f"{text} The whole log is in {self.log}" if self.log else text


@dataclass
class Outcome:
    worked: bool = False
    """This stays False if everything had been done before."""
    generators: "list[GeneratorManifest]" = field(default_factory=list)
    ranking: "Ranking | None" = None
    synthetic: Folder | None = None
    synthetic_images: int = 0
    metrics: "RunMetrics | None" = None
    """These are of this command's model, whether or not it is live."""
    version: int | None = None
    live_version: int | None = None
    refusal: str | None = None
    """Why this command's model did not go live, if that was decided now."""
    comparison: "Comparison | None" = None
    tables: "Tables | None" = None
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

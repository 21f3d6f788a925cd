"""The schemas of the files of `compare --detectors` and `compare --generators`."""

from typing import ClassVar, Literal, Self

from pydantic import BaseModel

from coalray.data.sample import Split
from coalray.evaluation.bootstrap import Difference
from coalray.evaluation.scores import AveragePrecision, ObjectSize
from coalray.store import layout
from coalray.store.manifest import Document

Equal = Literal["steps", "time"]
"""What every training of a table had the same amount of."""


class Effort(BaseModel):
    """What one training took, as the mean over a row's trainings."""

    steps: int
    seconds: float
    hardware: list[str]
    """Each kind of hardware on which one of the trainings ended."""
    diverged: bool
    """Whether any of them diverged, and so delivered its best checkpoint from before that."""
    folders: list[str]
    """The trainings' folders, within the run."""


class DetectorRow(AveragePrecision):
    """One detector's scores, averaged over the seeds."""

    per_class: dict[str, AveragePrecision]
    per_size: dict[ObjectSize, AveragePrecision]
    difference: Difference | None
    """Its AP minus that of the table's `reference`, whose own row has none."""
    backbone: str
    input_size: tuple[int, int]
    parameters: int
    frames_per_second: float
    training: Effort


class DetectorTable(BaseModel):
    split: Split
    """`test`, unless the dataset has none."""
    photos: int
    seeds: list[int]
    equal: Equal
    reference: str
    timed_on: str
    models: dict[str, DetectorRow]


class Fidelity(BaseModel):
    inception_score: float | None
    """It is None if the extractor is no classifier."""
    fid: float
    kid: float
    recall: float


class ClassRow(Fidelity):
    """One generator's scores on one class, averaged over the seeds."""

    floor: Fidelity
    """One half of the real examples against the other."""
    references: int
    faults: list[str]
    """Why any seed's images are unfit for use, each as the end of a sentence."""
    training: Effort


class GeneratorRow(Fidelity):
    """One generator's scores, averaged over the classes."""

    floor: Fidelity
    per_class: dict[str, ClassRow]
    resolution: int
    generator_parameters: int
    discriminator_parameters: int
    training: Effort


class GeneratorTable(BaseModel):
    extractor: str
    side: int
    samples: int
    seeds: list[int]
    equal: Equal
    models: dict[str, GeneratorRow]


class Tables(Document):
    FILE: ClassVar[str] = layout.LATEST_TABLES

    dataset: str
    """The folder of the dataset, within the run."""
    detectors: DetectorTable | None
    generators: GeneratorTable | None

    def after(self, earlier: Self | None) -> "Tables":
        """Keep an earlier table of the kind that these lack, if it is of the same dataset."""
        if not earlier or earlier.dataset != self.dataset:
            return self
        return Tables(
            dataset=self.dataset,
            detectors=self.detectors or earlier.detectors,
            generators=self.generators or earlier.generators,
        )


class TableWork(Document):
    """What a command for tables has set out to train."""

    FILE: ClassVar[str] = "work.json"

    seconds: float | None
    """How long each training is under `--minutes`. A resumed command keeps to this."""
    needed: list[str]
    """Every folder within the run that it uses. `coalray clean` keeps these."""

"""Every setting that users write. The defaults are the papers' own, and presets depart from them.

A setting's docstring is its description in `coalray settings`. A new setting's default must give
the behaviour from before it existed, because fingerprints leave it out at that value.
"""

import re
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, ValidationInfo, field_validator

from coalray.config import variants
from coalray.config.detector import DetectorSettings
from coalray.config.generator import (
    INCEPTION,
    PIXELS,
    TIMM_INCEPTION,
    GeneratorSettings,
    QualitySettings,
    SweepSettings,
)
from coalray.config.section import Fraction, Section
from coalray.config.synth import SAM, OutlineSettings, SynthSettings

GENERATOR_STEPS, DETECTOR_STEPS, SWEEP_STEPS = "generator.steps", "detector.steps", "sweep.steps"


class DataSettings(Section):
    val_share: Annotated[float, Field(gt=0, lt=0.5)] = 0.15
    """The fraction of the photos that is held out for validation, if the dataset names none."""
    test_share: Annotated[float, Field(ge=0, lt=0.5)] = 0.15
    """The fraction of the photos that is held out for the test, if the dataset has no splits."""
    split_seed: Annotated[int, Field(ge=0)] = 0
    """The seed of the splits. It is separate from `seed`, so that runs stay comparable."""
    group_pattern: re.Pattern[str] | None = None
    """Photos whose paths give the same match of this regular expression share a split."""
    labels: str | None = None
    """Which labels to use where there are several sets: a folder or file in DATA, or a format.

    The formats are coco, labelme, voc, cvat, csv, yolo and folders.
    """
    encoding: str = "utf-8"
    """The encoding of label files and lists that declare none, such as gbk or cp1251."""

    @field_validator("encoding")
    @classmethod
    def _refuse_unknown_encodings(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("Input should be an encoding, such as gbk or cp1251") from None
        return encoding


class RunSettings(Section):
    """What `coalray run` trains."""

    one_detector: bool = False
    """Whether to build one detector, which takes in synthetic images as they become ready. If not,
    two train from the start, with and without them, and each gets half of the time."""


class CompareSettings(Section):
    """What `coalray compare` trains."""

    seeds: PositiveInt = 3
    """How many detectors each arm trains. They take `seed` and the numbers after it."""
    generated_only: bool = False
    """Whether to add an arm that learns from generated objects alone, as in the paper's Table 2."""
    amounts: tuple[PositiveInt, ...] = ()
    """Add an arm for each of these numbers of generated images, as in the paper's curve."""
    detectors: tuple[str, ...] = ()
    """Compare these detectors, or `all`, in place of the kinds of training data."""
    generators: tuple[str, ...] = ()
    """Compare these generators, or `all`, in place of the kinds of training data."""
    classes: tuple[str, ...] = ()
    """The classes on which those generators are compared. An empty list means every class."""

    @field_validator("detectors", "generators", mode="before")
    @classmethod
    def _choose_models(cls, names: object, info: ValidationInfo) -> tuple[str, ...]:
        known = variants.DETECTORS if info.field_name == "detectors" else variants.GENERATORS
        return variants.choose(names, known)


class ClusterSettings(Section):
    """Where training runs. Changing these redoes no finished stage."""

    workers: PositiveInt | None = None
    """The data-parallel workers of each trainer. Unset, a detector has one, and a generator has
    one for each spare GPU."""
    gpus_per_worker: Fraction | None = None
    """1, a fraction to share a GPU, or 0 to use cores. Unset, it follows from the cluster."""
    trainers_per_gpu: PositiveInt = 3
    """The most trainers that share one GPU, when there are more trainers than GPUs."""
    cpus_per_worker: PositiveFloat | None = None
    """The cores of each worker. Unset, the cluster's cores are shared out."""
    checkpoint_seconds: PositiveFloat = 60
    """The time between two checkpoints."""
    retries: Annotated[int, Field(ge=0)] = 2
    """How often a failed trainer is restarted. The count begins again at each new checkpoint."""


class Settings(Section):
    seed: Annotated[int, Field(ge=0)] = 0
    """The seed of the initial weights, the sampling, the augmentation and the generation."""
    weights: str | None = None
    """A folder with `NAME/model.safetensors` for each pretrained model, in place of downloads."""
    mixed_precision: bool = True
    """Whether training may compute in bfloat16, on hardware that has it."""
    data: DataSettings = DataSettings()
    outlines: OutlineSettings = OutlineSettings()
    generator: GeneratorSettings = Field(default=GeneratorSettings(), validate_default=True)
    quality: QualitySettings = QualitySettings()
    sweep: SweepSettings = SweepSettings()
    synth: SynthSettings = SynthSettings()
    detector: DetectorSettings = Field(default=DetectorSettings(), validate_default=True)
    run: RunSettings = RunSettings()
    compare: CompareSettings = CompareSettings()
    cluster: ClusterSettings = ClusterSettings()

    @field_validator("generator", "detector")
    @classmethod
    def _pass_precision_on(cls, section: Section, info: ValidationInfo) -> Section:
        """Copy `mixed_precision` into the sections, since a job and its fingerprint see no more."""
        if info.data.get("mixed_precision", True):
            return section
        return section.model_copy(update={"mixed_precision": False})

    def pretrained(
        self, generators: bool = True, detector: bool = True, outlines: bool = True
    ) -> set[str]:
        """Return the names of the pretrained models whose weights these stages need."""
        names = {SAM} if outlines and self.outlines.objects else set()
        if generators:
            extractor = self.quality.extractor
            names.add(TIMM_INCEPTION if extractor == INCEPTION else extractor)
            if self.generator.feature_critic:
                names.add(self.generator.feature_critic)
        if detector and self.detector.pretrained:
            names.add(self.detector.backbone)
        return names - {PIXELS}

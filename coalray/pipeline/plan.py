"""Every job of a run, each in a folder named by the fingerprint of what it is made from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from coalray.config.settings import Settings
from coalray.data.manifest import fingerprint
from coalray.data.photo import Photo
from coalray.data.sample import SPLITS
from coalray.data.shards import Shards
from coalray.data.storage import Folder
from coalray.data.survey import Survey
from coalray.detector.job import DetectorJob, input_size
from coalray.gan.job import GeneratorJob
from coalray.gan.subjects import MULTI, Subject, choose_subjects
from coalray.synth.job import SynthJob

Arm = Literal["real", "gan"]
ARM_TITLES: dict[Arm, str] = {"real": "detector: real", "gan": "detector: real + synthetic"}


@dataclass(frozen=True)
class Plan:
    out: Folder
    data: Survey
    settings: Settings
    weights: Mapping[str, str] = field(default_factory=dict)
    """By pretrained model, the fingerprint of its weights."""

    @cached_property
    def dataset(self) -> Shards:
        return Shards(self.out / f"dataset/{fingerprint([self._split[s] for s in SPLITS])}")

    @cached_property
    def subjects(self) -> tuple[list[Subject], dict[str, str]]:
        return choose_subjects(self.data.split("train"), self.data.classes, self.settings.generator)

    @cached_property
    def generators(self) -> list[GeneratorJob]:
        return [self._generator(subject) for subject in self.subjects[0]]

    def pretrained(self, name: str | None) -> Folder | None:
        found = self.weights.get(name or "")
        return self.out / f"pretrained/{found}" if found else None

    def synthetic(self, generators: Sequence[GeneratorJob]) -> SynthJob | None:
        """From those of the generators whose images can be given labels, if there are any."""
        kind = "object" if self.data.boxed else "scene"
        if not (folders := [job.folder for job in generators if job.subject.kind == kind]):
            return None
        settings, classes = self.settings, self.data.classes
        sources = [self.within(folder) for folder in folders]
        name = fingerprint(sources, self._split["train"], classes, settings.synth, settings.seed)
        folder = self.out / f"synthetic/{name}"
        return SynthJob(
            folder, self.dataset, tuple(classes), tuple(folders), settings.synth, settings.seed
        )

    def detector(self, synthetic: SynthJob | None = None) -> DetectorJob:
        arm: Arm = "gan" if synthetic else "real"
        settings = self.settings.detector
        name = fingerprint(
            self._split["train"],
            self._split["val"],
            self.data.classes,
            synthetic and self.within(synthetic.folder),
            self.weights.get(settings.backbone),
            settings.model_dump(exclude=None if synthetic else {"synthetic_share"}),
            self.settings.seed,
        )
        return DetectorJob(
            title=ARM_TITLES[arm],
            folder=self.out / f"detectors/{arm}/{name}",
            dataset=self.dataset,
            synthetic=Shards(synthetic.folder) if synthetic else None,
            classes=self.data.classes,
            size=input_size(((p.width, p.height) for p in self.data.split("train")), settings),
            backbone=self.pretrained(settings.backbone),
            settings=settings,
            seed=self.settings.seed,
        )

    def within(self, folder: Folder) -> str:
        """A folder's path inside the run, which stays the same when the run is moved."""
        return str(folder).removeprefix(f"{self.out}/")

    @cached_property
    def _split(self) -> dict[str, str]:
        return {split: _fingerprint_of(self.data.split(split)) for split in SPLITS}

    def _generator(self, subject: Subject) -> GeneratorJob:
        settings, seed = self.settings.generator, self.settings.seed
        if settings.double_for_boxes and subject.kind == "object" and not subject.outlined:
            settings = settings.doubled()
        examples = [
            (
                photo.path,
                photo.pixels,
                subject.objects_in(photo) if subject.kind == "object" else (),
            )
            for photo in self.data.split("train")
            if subject.examples_in(photo)
        ]
        critic = settings.feature_critic
        recipe = settings.model_dump(exclude={"kind", "min_examples", "double_for_boxes"})
        name = fingerprint(subject, examples, recipe, self.weights.get(critic or ""), seed)
        folder = self.out / f"generators/{folder_name(subject)}/{name}"
        return GeneratorJob(
            subject.title, folder, subject, self.dataset, self.pretrained(critic), settings, seed
        )


def _fingerprint_of(photos: Sequence[Photo]) -> str:
    return fingerprint([photo.fingerprint for photo in photos])


def folder_name(subject: Subject) -> str:
    """The class's own name where that is safe as a path and is no other's."""
    if subject.label is None:
        return MULTI
    safe = re.sub(r"[^\w-]+", "_", subject.label)[:40]
    if safe == subject.label and safe.casefold() != MULTI:
        return safe
    return f"{safe}.{fingerprint(subject.label)[:8]}"

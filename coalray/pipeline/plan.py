"""Every job of a run, each in a folder named by the fingerprint of what it is made from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from coalray.config.settings import INCEPTION, TIMM_INCEPTION, Settings
from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo
from coalray.data.sample import SPLITS, Split
from coalray.data.shards import Shards
from coalray.detector.job import DetectorJob, preprocessing_for
from coalray.gan.job import GeneratorJob
from coalray.gan.spec import MULTI, GeneratorSpec, choose_specs
from coalray.pipeline.arms import TRADITIONAL, Arm
from coalray.store.fingerprints import (
    ALGORITHMS,
    Algorithms,
    fingerprint,
    settings_identity,
    stage_fingerprint,
)
from coalray.store.folder import Folder, safe_name
from coalray.synth.job import SynthJob
from coalray.training.weights import STANDARD_INCEPTION

_NOT_IN_A_RECIPE = {"kind", "min_examples", "shared_steps", "start_from", "compile"}
"""These choose a generator's subject, shape or start, or change nothing in its result."""


@dataclass(frozen=True)
class Plan:
    out: Folder
    data: DatasetIndex
    settings: Settings
    weights: Mapping[str, str] = field(default_factory=dict)
    """By pretrained model or `start_key`, the fingerprint of its weights."""
    algorithms: Algorithms = field(default_factory=lambda: ALGORITHMS)

    @cached_property
    def dataset(self) -> Shards:
        name = stage_fingerprint(self.algorithms["dataset"], [self._split[s] for s in SPLITS])
        return Shards(self.out / f"dataset/{name}")

    @cached_property
    def specs(self) -> tuple[list[GeneratorSpec], dict[str, str]]:
        return choose_specs(self.data.split("train"), self.data.classes, self.settings.generator)

    @cached_property
    def generators(self) -> list[GeneratorJob]:
        """One for each subject."""
        return [self.generator(s, start=self._start(s)) for s in self.specs[0]]

    @cached_property
    def all_generators(self) -> list[GeneratorJob]:
        """With the pools that classes start from, in the order in which they can train."""
        pools = {job.folder: job for spec in self.specs[0] if (job := self._pool(spec))}
        return [*pools.values(), *sorted(self.generators, key=lambda job: job.start in pools)]

    def users_start(self, spec: GeneratorSpec) -> Folder | None:
        address = self.settings.generator.start_from
        return self.pretrained(start_key(address, spec)) if address else None

    def pretrained(self, name: str | None) -> Folder | None:
        found = self.weights.get(name or "")
        return self.out / f"pretrained/{found}" if found else None

    @property
    def held_out(self) -> Split:
        return "test" if self.data.split("test") else "val"

    @property
    def recipe(self) -> str:
        """What must be the same for a comparison to speak for a run's model."""
        sections = self.settings.generator, self.settings.synth, self.settings.detector
        return fingerprint([settings_identity(section, {"steps", "mix"}) for section in sections])

    @property
    def labels_scenes(self) -> bool:
        """Whether generated scenes are used, with labels from the detector on real photos."""
        wanted = self.settings.synth.scene_share > 0 or self.settings.generator.kind == "scene"
        return self.data.boxed and wanted and any(s.kind == "scene" for s in self.specs[0])

    def synthetic(
        self, arm: Arm, generators: Sequence[GeneratorJob], labeller: DetectorJob | None = None
    ) -> SynthJob | None:
        """None if the arm needs generated images, and none of the generators' can be labelled."""
        settings, boxed = self.settings.synth.model_copy(update=arm.synth), self.data.boxed
        scenes = not boxed or (labeller and self.labels_scenes)
        used = [job for job in generators if job.spec.kind == "object" or scenes]
        if settings.mix == "paste":
            used = []
        elif not used:
            return None
        labeller = labeller if any(job.spec.kind == "scene" for job in used) else None
        sources = [self.within(job.folder) for job in (*used, labeller) if job]
        classes, seed = self.data.classes, self.settings.seed
        name = stage_fingerprint(
            self.algorithms["synthetic"],
            sources,
            self._split["train"],
            classes,
            settings_identity(settings),
            seed,
        )
        return SynthJob(
            folder=self.out / f"synthetic/{name}",
            dataset=self.dataset,
            classes=tuple(classes),
            generators=tuple(job.folder for job in used),
            boxed=boxed,
            labeller=labeller.model if labeller else None,
            settings=settings,
            seed=seed,
        )

    def detector(
        self, arm: Arm = TRADITIONAL, synthetic: SynthJob | None = None, seed: int | None = None
    ) -> DetectorJob:
        settings = self.settings.detector.model_copy(update=arm.detector)
        seed = self.settings.seed if seed is None else seed
        name = stage_fingerprint(
            self.algorithms["detector"],
            self._split["train"],
            self._split["val"],
            self.data.classes,
            synthetic and self.within(synthetic.folder),
            self.weights.get(settings.backbone),
            settings_identity(settings, () if synthetic else {"synthetic_share"}),
            seed,
        )
        return DetectorJob(
            title=f"detector: {arm.name}" + f", seed {seed}" * (seed != self.settings.seed),
            folder=self.out / f"detectors/{arm.name}/{name}",
            dataset=self.dataset,
            synthetic=Shards(synthetic.folder) if synthetic else None,
            classes=self.data.classes,
            preprocessing=preprocessing_for(
                ((p.width, p.height) for p in self.data.split("train")), settings
            ),
            backbone=self.pretrained(settings.backbone),
            settings=settings,
            seed=seed,
        )

    def within(self, folder: Folder) -> str:
        """A folder's path inside the run, which stays the same when the run is moved."""
        return str(folder).removeprefix(f"{self.out}/")

    @cached_property
    def _split(self) -> dict[str, str]:
        return {split: _fingerprint_of(self.data.split(split)) for split in SPLITS}

    def generator(
        self,
        spec: GeneratorSpec,
        changes: Mapping[str, object] | None = None,
        start: Folder | None = None,
        stage: str | None = None,
        trial: int | None = None,
    ) -> GeneratorJob:
        settings, seed = self.settings.generator.model_copy(update=changes), self.settings.seed
        if start:  # it has grown already
            settings = settings.model_copy(update={"start_resolution": settings.resolution})
        quality = self.settings.quality
        if quality.extractor == INCEPTION:
            found = STANDARD_INCEPTION if STANDARD_INCEPTION in self.weights else TIMM_INCEPTION
            quality = quality.model_copy(update={"extractor": found})
        examples = [
            (
                p.path,
                p.pixels,
                [i.identity for i in spec.objects_in(p)] if spec.kind == "object" else (),
            )
            for p in self.data.split("train")
            if spec.examples_in(p)
        ]
        critic, extractor = map(self.pretrained, (settings.feature_critic, quality.extractor))
        sources = [folder and self.within(folder) for folder in (critic, extractor, start)]
        recipe = settings_identity(settings, _NOT_IN_A_RECIPE)
        name = stage_fingerprint(
            self.algorithms["generator"],
            spec.identity,
            examples,
            recipe,
            settings_identity(quality),
            sources,
            seed,
            trial,
        )
        return GeneratorJob(
            title=spec.title,
            folder=self.out / f"{stage or f'generators/{folder_name(spec)}'}/{name}",
            spec=spec,
            dataset=self.dataset,
            settings=settings,
            quality=quality,
            seed=seed,
            critic=critic,
            extractor=extractor,
            start=start,
        )

    def _start(self, spec: GeneratorSpec) -> Folder | None:
        pool = self._pool(spec)
        return pool.folder if pool else self.users_start(spec)

    def _pool(self, spec: GeneratorSpec) -> GeneratorJob | None:
        settings, pool = self.settings.generator, spec.pooled_with(self.specs[0])
        if not (pool and settings.shared_steps) or self.users_start(spec):
            return None
        steps = math.ceil(settings.shared_steps * settings.steps * len(pool.pool))
        return self.generator(pool, {"steps": steps})


def start_key(address: str, spec: GeneratorSpec) -> str:
    return f"{spec.title} from {address}"


def _fingerprint_of(photos: Sequence[Photo]) -> str:
    return fingerprint([photo.fingerprint for photo in photos])


def folder_name(spec: GeneratorSpec) -> str:
    """The class's own name where that is safe as a path and is no other's."""
    if spec.label is None:
        return spec.title.replace(" ", ".")
    return safe_name(spec.label, MULTI)

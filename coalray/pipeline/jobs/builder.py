"""Building any job of a run, in a folder that is named by the fingerprint of its inputs.

Users' stored outputs are found by these names. tests/releases holds them to the released ones.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from coalray.config.generator import INCEPTION, TIMM_INCEPTION
from coalray.config.settings import DETECTOR_STEPS, Settings
from coalray.config.synth import SAM
from coalray.data.frames.trace import traces_of
from coalray.data.index import DatasetIndex
from coalray.data.sample import SPLITS, Split
from coalray.data.shards import Shards
from coalray.detector.job import DetectorJob
from coalray.detector.setup import DetectorSetup, set_up
from coalray.gan.job import GeneratorJob
from coalray.gan.spec import GeneratorSpec
from coalray.inference.card import ModelCard, SeenPhotos
from coalray.pipeline.arms import TRADITIONAL, Arm
from coalray.pipeline.jobs.examples import Examples
from coalray.pipeline.jobs.names import generator_stage
from coalray.pipeline.jobs.seen import new_photos, seen_after_training
from coalray.store import layout
from coalray.store.fingerprints import (
    ALGORITHMS,
    Algorithms,
    fingerprint,
    settings_identity,
    stage_fingerprint,
)
from coalray.store.folder import Folder
from coalray.store.run_file import StartingModel
from coalray.synth.job import SynthJob
from coalray.synth.outlines import BoxedObject, OutlineJob, choose_objects, every_object
from coalray.synth.pseudo_labels import PseudoLabelJob
from coalray.training.downloads import STANDARD_INCEPTION

_NOT_FINGERPRINTED = {"kind", "min_examples", "shared_steps", "start_from", "compile"}
"""These enter a fingerprint through the spec or the starting weights, or change nothing."""
_OF_SYNTHETIC = "synthetic_share", "scarce_objects", "real_finish"
"""These change nothing in a detector without synthetic images."""
_RARE_OBJECTS = 100
"""A class with fewer labelled training objects also takes pseudo-labelled ones as examples."""


@dataclass(frozen=True)
class JobBuilder:
    out: Folder
    data: DatasetIndex
    settings: Settings
    weights: Mapping[str, str] = field(default_factory=dict)
    """The fingerprint of the weights of each pretrained model, and of each generator's start."""
    algorithms: Algorithms = field(default_factory=lambda: ALGORITHMS)
    timed: Mapping[str, str] = field(default_factory=dict)
    """For each `steps` setting that `--minutes` replaces, the name of its budget."""
    start: StartingModel | None = None
    """The model that the detectors continue from."""

    @cached_property
    def dataset(self) -> Shards:
        splits = [self._split_fingerprints[split] for split in SPLITS]
        name = stage_fingerprint(self.algorithms["dataset"], splits)
        return Shards(self.out / f"{layout.DATASET}/{name}")

    @cached_property
    def examples(self) -> Examples:
        photos = self.data.split("train")
        return Examples(photos, choose_objects(photos, self.settings.outlines.objects))

    @cached_property
    def outlines(self) -> OutlineJob | None:
        """The job that outlines boxes, if any class lacks polygons and SAM is switched on."""
        if not self.examples.to_outline:
            return None
        name = stage_fingerprint(
            self.algorithms["outlines"],
            self.examples.boxes_identity(),
            self.weights.get(SAM),
            self.settings.mixed_precision,
        )
        folder = self.out / f"{layout.OUTLINES}/{name}"
        return self._outline_job(folder, self.dataset, self.examples.to_outline)

    @property
    def outlined_dataset(self) -> Shards:
        return replace(self.dataset, outlines=self.outlines.folder if self.outlines else None)

    def generator(
        self,
        spec: GeneratorSpec,
        changes: Mapping[str, object] | None = None,
        start: Folder | None = None,
        stage: str | None = None,
        trial: int | None = None,
        budget: str | None = None,
        pseudo_labels: PseudoLabelJob | None = None,
    ) -> GeneratorJob:
        """Build a generator's job, with `changes` to its settings, under the folder `stage`.

        With the name of a `budget` it trains by the clock, and that name stands for its steps.
        """
        settings = self.settings.generator.model_copy(update=changes)
        quality = self.settings.quality
        if start:  # The generator that it starts from has grown already.
            settings = settings.model_copy(update={"start_resolution": settings.resolution})
        if quality.extractor == INCEPTION:
            at_hand = STANDARD_INCEPTION if STANDARD_INCEPTION in self.weights else TIMM_INCEPTION
            quality = quality.model_copy(update={"extractor": at_hand})
        projection_network = self.pretrained(settings.feature_critic)
        extractor = self.pretrained(quality.extractor)
        needs_sam = self.examples.need_sam(spec)
        name = stage_fingerprint(
            self.algorithms["generator"],
            spec.identity,
            self.examples.identity(spec),
            settings_identity(settings, _NOT_FINGERPRINTED) | _length(budget),
            settings_identity(quality),
            [folder and self.within(folder) for folder in (projection_network, extractor, start)],
            self.settings.seed,
            trial,
            *(self._sam_identity if needs_sam else ()),
            *self._identity_of(pseudo_labels),
        )
        dataset = self.outlined_dataset if needs_sam else self.dataset
        return GeneratorJob(
            title=spec.title,
            folder=self.out / f"{stage or generator_stage(spec)}/{name}",
            spec=spec,
            dataset=self._with_examples(dataset, pseudo_labels),
            settings=settings,
            quality=quality,
            seed=self.settings.seed,
            projection_network=projection_network,
            extractor=extractor,
            start=start,
            timed=budget is not None,
        )

    def synthetic(
        self,
        arm: Arm,
        generators: Sequence[GeneratorJob],
        labeller: DetectorJob | None = None,
        pseudo_labels: PseudoLabelJob | None = None,
    ) -> SynthJob | None:
        """Build an arm's synthetic set, or return None if no generator can give it labelled images.

        Where photos have boxes, a generated scene is usable only if a `labeller` draws its boxes.
        """
        settings = self.settings.synth.model_copy(update=arm.synth)
        if self.settings.detector.object_pixels:  # The images keep the detail that it needs.
            needed = max(settings.max_side, *self.detector_setup.preprocessing.size)
            settings = settings.model_copy(update={"max_side": needed})
        used = []
        if arm.uses_generators:
            scenes_usable = labeller is not None or not self.data.boxed
            used = [job for job in generators if job.spec.kind == "object" or scenes_usable]
            if not used:
                return None
        if not any(job.spec.kind == "scene" for job in used):
            labeller = None
        name = stage_fingerprint(
            self.algorithms["synthetic"],
            [self.within(job.folder) for job in (*used, labeller) if job],
            self._split_fingerprints["train"],
            self.data.classes,
            settings_identity(settings),
            self.settings.seed,
            *self._identity_of(self.outlines, pseudo_labels),
        )
        return SynthJob(
            folder=self.out / f"{layout.SYNTHETIC}/{name}",
            dataset=self._with_examples(self.outlined_dataset, pseudo_labels),
            classes=tuple(self.data.classes),
            generators=tuple(job.folder for job in used),
            boxed=self.data.boxed,
            labeller=labeller.model if labeller else None,
            settings=settings,
            seed=self.settings.seed,
        )

    def detector(
        self,
        arm: Arm = TRADITIONAL,
        synthetic: SynthJob | None = None,
        seed: int | None = None,
        steps: int | None = None,
        after: DetectorJob | None = None,
        pseudo_labels: PseudoLabelJob | None = None,
        shortened: bool = False,
    ) -> DetectorJob:
        """Build a detector's job. With `steps` it takes that many, even under `--minutes`.

        It continues from the model of the job `after`, if that is given. One that is `shortened`
        gets only a part of the budget, and must not be taken for one that had all of it.
        """
        settings = self.settings.detector.model_copy(update=arm.detector)
        budget = self.timed.get(DETECTOR_STEPS)
        if budget and shortened:
            budget += ", to be continued"
        if steps:
            settings, budget = settings.model_copy(update={"steps": steps}), None
        without = {"start_from"} if synthetic else {"start_from", *_OF_SYNTHETIC}
        identity = settings_identity(settings, without) | _length(budget)
        if self.start:
            identity["start_from"] = self.start.copy_name
        if after:
            identity["start_from"] = self.within(after.folder)
        seed = self.settings.seed if seed is None else seed
        name = stage_fingerprint(
            self.algorithms["detector"],
            self._split_fingerprints["train"],
            self._split_fingerprints["val"],
            self.data.classes,
            synthetic and self.within(synthetic.folder),
            self.weights.get(settings.backbone),
            identity,
            seed,
            *self._identity_of(self.outlines, pseudo_labels),
        )
        dataset, seen = self.outlined_dataset, self._seen_photos
        if pseudo_labels:
            dataset = replace(dataset, pseudo_labelled=Shards(pseudo_labels.folder))
            seen = seen.with_pseudo_labelled(traces_of(pseudo_labels.labelled_frames()))
        title = f"detector: {arm.name}"
        if seed != self.settings.seed:
            title += f", seed {seed}"
        return DetectorJob(
            title=title,
            folder=self.out / f"{layout.DETECTORS}/{arm.name}/{name}",
            dataset=dataset,
            synthetic=Shards(synthetic.folder) if synthetic else None,
            classes=self.data.classes,
            setup=self.detector_setup,
            backbone=self.pretrained(settings.backbone),
            settings=settings.model_copy(update={"masks": self.detector_setup.masks}),
            seed=seed,
            start=after.model if after else self.start_folder,
            average_with=self.model_to_average,
            seen=seen,
            new_photos=new_photos(self.data, self._seen_by_start) if self.start else frozenset(),
            timed=budget is not None,
        )

    def pseudo_label_job(self, frames: DatasetIndex, teacher: DetectorJob) -> PseudoLabelJob:
        name = stage_fingerprint(
            self.algorithms["pseudo-labels"],
            self.within(teacher.folder),
            [(frame.path, frame.pixels) for frame in frames.photos],
            self._sam_identity if self.settings.outlines.objects else None,
        )
        counts = Counter(label for photo in self.data.split("train") for label in photo.labels)
        return PseudoLabelJob(
            folder=self.out / f"{layout.PSEUDO_LABELS}/{name}",
            frames=frames,
            teacher=teacher.model,
            classes=tuple(self.data.classes),
            rare_classes=tuple(name for name in self.data.classes if counts[name] < _RARE_OBJECTS),
        )

    def outlines_of(self, finished: PseudoLabelJob) -> OutlineJob | None:
        """Build the job that outlines the examples among pseudo-labels, if SAM is switched on."""
        examples = self._pseudo_labelled_examples(finished)
        if not examples.outlines:
            return None
        bare = Shards(examples.folder)
        return self._outline_job(examples.outlines, bare, every_object(bare.samples("train")))

    @cached_property
    def detector_setup(self) -> DetectorSetup:
        return set_up(self.data.split("train"), self.settings.detector)

    @property
    def start_folder(self) -> Folder | None:
        return self.out / f"{layout.PRETRAINED}/{self.start.copy_name}" if self.start else None

    @property
    def model_to_average(self) -> Folder | None:
        return self.start_folder

    @property
    def training_data(self) -> str:
        """A fingerprint of the photos that a detector is trained and chosen on."""
        return fingerprint(self._split_fingerprints["train"], self._split_fingerprints["val"])

    def pretrained(self, name: str | None) -> Folder | None:
        """Return the folder that holds these weights, if the run has them."""
        if name is None or name not in self.weights:
            return None
        return self.out / f"{layout.PRETRAINED}/{self.weights[name]}"

    def within(self, folder: Folder) -> str:
        """Return a folder's path inside the run, which stays the same when the run is moved."""
        return str(folder).removeprefix(f"{self.out}/")

    @property
    def _sam_identity(self) -> list[object]:
        return [self.algorithms["outlines"], self.weights.get(SAM), self.settings.mixed_precision]

    def _outline_job(
        self, folder: Folder, dataset: Shards, objects: Sequence[BoxedObject]
    ) -> OutlineJob:
        return OutlineJob(
            folder=folder,
            dataset=dataset,
            classes=tuple(self.data.classes),
            objects=tuple(objects),
            weights=self.pretrained(SAM),
            mixed_precision=self.settings.mixed_precision,
        )

    def _identity_of(self, *jobs: OutlineJob | PseudoLabelJob | None) -> list[str]:
        """Name the jobs that exist. A run without one keeps the fingerprints that it always had."""
        return [self.within(job.folder) for job in jobs if job]

    def _pseudo_labelled_examples(self, job: PseudoLabelJob) -> Shards:
        outlines = job.examples / layout.OUTLINES if self.settings.outlines.objects else None
        return Shards(job.examples, outlines)

    def _with_examples(self, dataset: Shards, job: PseudoLabelJob | None) -> Shards:
        return replace(
            dataset, pseudo_labelled=self._pseudo_labelled_examples(job) if job else None
        )

    @cached_property
    def _seen_by_start(self) -> SeenPhotos:
        return ModelCard.load(self.start_folder).seen if self.start_folder else SeenPhotos()

    @cached_property
    def _seen_photos(self) -> SeenPhotos:
        return seen_after_training(self.data, self._seen_by_start)

    @cached_property
    def _split_fingerprints(self) -> dict[Split, str]:
        return {
            split: fingerprint([photo.fingerprint for photo in self.data.split(split)])
            for split in SPLITS
        }


def _length(budget: str | None) -> dict[str, str]:
    """Return what stands for `steps` in the fingerprint of a training that runs by the clock."""
    return {"steps": budget} if budget else {}

"""The plan of one command: which jobs its goal needs. It is resolved once and never changes."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from coalray.config.overrides import Overrides
from coalray.config.settings import DETECTOR_STEPS, GENERATOR_STEPS
from coalray.config.synth import Mix
from coalray.data.index import DatasetIndex
from coalray.data.sample import Split
from coalray.detector.job import DetectorJob
from coalray.gan.job import GeneratorJob
from coalray.gan.spec import MULTI, GeneratorSpec, choose_specs
from coalray.pipeline.arms import TRADITIONAL, Arm, compared, mixed
from coalray.pipeline.jobs.builder import JobBuilder
from coalray.pipeline.jobs.names import start_key
from coalray.report.results import PSEUDO_LABELLED
from coalray.store.fingerprints import fingerprint, settings_identity
from coalray.store.folder import Folder
from coalray.store.run_file import Budget, Goal, KeptFilm, StartingModel
from coalray.synth.job import SynthJob
from coalray.synth.outlines import OutlineJob
from coalray.synth.pseudo_labels import PseudoLabelJob
from coalray.training.job import AnyJob

_LEAST_OUTLINES = 4
"""A generator's quality cannot be measured on fewer examples."""


@dataclass(frozen=True)
class Remembered:
    """What `run.json` keeps for later commands, beside the settings and the outputs."""

    overrides: Overrides = field(default_factory=dict)
    budgets: Sequence[Budget] = ()
    starts: Sequence[StartingModel] = ()
    clear_films: Sequence[KeptFilm] = ()
    unlabelled_films: Sequence[KeptFilm] = ()


@dataclass(frozen=True)
class Plan(JobBuilder):
    goal: Goal = "model"
    preset: str | None = None
    sweep_class: str | None = None
    """The class that a sweep tunes."""
    minutes: float | None = None
    """The time that the command has, if any of its trainings runs by the clock."""
    started: float = field(default_factory=time.monotonic)
    remembered: Remembered = field(default_factory=Remembered)
    has_generators: bool = False
    """Whether an earlier command has trained generators in this run."""
    unlabelled: DatasetIndex | None = None
    """The frames that the first detector is to label, if there are any."""

    @property
    def model_to_average(self) -> Folder | None:
        """An average could bring back the false alarms of a clear film, which AP hardly shows."""
        return None if self.remembered.clear_films else self.start_folder

    @property
    def publishes_model(self) -> bool:
        """Whether the command ends with a model."""
        return self.goal in ("real-detector", "model", "compare") and self.data.boxed

    @property
    def arms(self) -> list[Arm]:
        if self.goal == "compare":
            return compared(self.settings.compare, len(self.data.split("train")))
        arms = [self.first_arm] if self.publishes_model else []
        if self.goal in ("synthetic", "model"):
            arms.append(self.with_pseudo_labels(mixed(self.mix)))
        elif self.unlabelled:
            arms.append(self.with_pseudo_labels(TRADITIONAL))
        return list(dict.fromkeys(arms))

    @property
    def mix(self) -> Mix:
        """The kind of synthetic images. With `auto`, generated objects must be asked for."""
        if not self.data.boxed:
            return "gan"
        if self.settings.synth.mix != "auto":
            return self.settings.synth.mix
        is_set = any(name.startswith("generator.") for name in self.remembered.overrides)
        is_needed = self.goal in ("synthetic", "compare") or self.settings.synth.scene_share > 0
        asked_for = self.has_generators or is_set or is_needed
        return "paste+gan" if asked_for else "paste"

    @property
    def builds_one_detector(self) -> bool:
        """Whether a later detector continues the first one, and is no rival to it."""
        if self.unlabelled:
            return True
        return self.goal == "model" and self.data.boxed and self.settings.run.one_detector

    @property
    def continues_first_detector(self) -> bool:
        """Whether the first detector trains further once generators or pseudo-labels are ready."""
        return self.builds_one_detector and bool(self.unlabelled or self.needed_generators)

    @property
    def first_arm(self) -> Arm:
        """The arm of the detector that does not wait for the generators."""
        if self.goal == "model" and self.builds_one_detector and "paste" in self.mix:
            return mixed("paste")
        return TRADITIONAL

    @property
    def needed_outlines(self) -> OutlineJob | None:
        return None if self.goal == "ingest" else self.outlines

    @property
    def first_set(self) -> SynthJob | None:
        """The images of pasted cut-outs that the first detector trains on, if it has any."""
        return self.synthetic(self.first_arm, []) if self.first_arm.synth else None

    @property
    def pseudo_labels(self) -> PseudoLabelJob | None:
        """The job in which the first detector labels the unlabelled frames."""
        if not self.unlabelled:
            return None
        # The job is named after the planned teacher, so that the name holds even if too few
        # cut-outs find room and a detector of real photos teaches instead.
        planned = self._starting_detector(self.first_arm, self.first_set)
        job = self.pseudo_label_job(self.unlabelled, planned)
        return replace(job, teacher=self.first_detector.model)

    @property
    def usable_pseudo_labels(self) -> PseudoLabelJob | None:
        """The same job, unless it has finished without labelling any frame."""
        job = self.pseudo_labels
        return None if job and job.finished and not job.labelled_frames() else job

    def with_pseudo_labels(self, arm: Arm) -> Arm:
        """Add the pseudo-labelled frames to an arm, if the command has any."""
        return replace(arm, name=arm.name + PSEUDO_LABELLED) if self.usable_pseudo_labels else arm

    @property
    def seeds(self) -> range:
        count = self.settings.compare.seeds if self.goal == "compare" else 1
        return range(self.settings.seed, self.settings.seed + count)

    @property
    def held_out(self) -> Split:
        """The split that is reported."""
        return "test" if self.data.split("test") else "val"

    @property
    def recipe(self) -> str:
        """A fingerprint of the settings that a comparison must share with a run to apply to it."""
        sections = self.settings.generator, self.settings.synth, self.settings.detector
        identities = [settings_identity(section, {"steps", "mix"}) for section in sections]
        if self.outlines:
            identities.append(self.settings.outlines.model_dump())
        return fingerprint(identities)

    @property
    def specs(self) -> list[GeneratorSpec]:
        """The generators that the dataset has enough examples for, and that have a use."""
        specs, _ = self._specs_and_skipped
        return [spec for spec in specs if spec.label is not None or self._wants_multi]

    @property
    def skipped(self) -> dict[str, str]:
        """The reason why a class gets no generator, by the class's title."""
        _, skipped = self._specs_and_skipped
        return {title: why for title, why in skipped.items() if title != MULTI or self._wants_multi}

    @cached_property
    def generators(self) -> list[GeneratorJob]:
        """One job for each spec."""
        jobs, budget = [], self.timed.get(GENERATOR_STEPS)
        for spec in self.specs:
            pool = self._pool(spec)
            start = pool.folder if pool else self.given_start(spec)
            examples = self.pseudo_labels if spec.kind == "object" else None
            jobs.append(self.generator(spec, start=start, budget=budget, pseudo_labels=examples))
        return jobs

    @cached_property
    def all_generators(self) -> list[GeneratorJob]:
        """The generators and the pools that they start from, in an order that can be trained."""
        pools = {job.folder: job for job in map(self._pool, self.specs) if job}
        return [*pools.values(), *sorted(self.generators, key=lambda job: job.start in pools)]

    @property
    def needs_generators(self) -> bool:
        return self.goal in ("generators", "sweep") or any(a.uses_generators for a in self.arms)

    @property
    def needed_generators(self) -> list[GeneratorJob]:
        """The generators that this command trains. A sweep trains its own instead."""
        if not self.needs_generators or self.goal == "sweep":
            return []
        return [job for job in self.all_generators if not self.lacks_outlines(job.spec)]

    @property
    def finished_generators(self) -> list[GeneratorJob]:
        """Those of the needed generators that have finished, apart from the pools."""
        return [job for job in self.needed_generators if job.finished and not job.spec.pool]

    def lacks_outlines(self, spec: GeneratorSpec) -> bool:
        """Say whether SAM, once it has run, outlined too few objects for this generator."""
        if not (spec.outlined and self.outlines and self.outlines.finished):
            return False
        labels, photos = spec.pool or (spec.label,), self.data.split("train")
        drawn = sum(self.outlines.manifest.counts(label or "")[0] for label in labels)
        return drawn + sum(map(spec.examples_in, photos)) < _LEAST_OUTLINES

    @property
    def labels_scenes(self) -> bool:
        """Whether generated scenes are used, with pseudo-labels from the baseline detector."""
        possible = self.data.boxed and any(spec.kind == "scene" for spec in self.specs)
        return self._wants_scenes and possible and any(arm.uses_generators for arm in self.arms)

    @property
    def baseline_sets_steps(self) -> bool:
        """Whether the baseline trains by the clock, and every other arm then takes its steps."""
        return self.goal == "compare" and DETECTOR_STEPS in self.timed

    @property
    def baseline(self) -> DetectorJob | None:
        """The first detector, if it trains beside the generators."""
        if (
            self.labels_scenes
            or self.baseline_sets_steps
            or (self.publishes_model and self.goal != "compare")
        ):
            return self.first_detector
        return None

    @property
    def first_detector(self) -> DetectorJob:
        """The detector of the first arm, or of real photos if too few cut-outs found room."""
        cut_outs = self.first_set
        if cut_outs is None or (cut_outs.finished and not cut_outs.usable):
            return self._starting_detector(TRADITIONAL, None)
        return self._starting_detector(self.first_arm, cut_outs)

    @property
    def needs_detector(self) -> bool:
        return self.publishes_model or self.labels_scenes

    @property
    def first_jobs(self) -> list[AnyJob]:
        """The jobs that wait for no generator. The detector leads, since it may be the longest."""
        generators = [] if self.unlabelled else self.needed_generators
        return [job for job in (self.baseline, *generators) if job]

    @property
    def late_generators(self) -> list[GeneratorJob]:
        """The generators that wait for pseudo-labelled examples."""
        return self.needed_generators if self.unlabelled else []

    def given_start(self, spec: GeneratorSpec) -> Folder | None:
        """Return the copy of the generator that `generator.start_from` gives for this spec."""
        address = self.settings.generator.start_from
        return self.pretrained(start_key(address, spec)) if address else None

    def _starting_detector(self, arm: Arm, images: SynthJob | None) -> DetectorJob:
        """Shorten a detector that is to be continued, unless a whole one is there already."""
        whole = self.detector(arm, images)
        if not self.continues_first_detector:
            return whole
        shortened = self.detector(arm, images, shortened=True)
        return whole if whole.finished and not shortened.folder.files() else shortened

    @cached_property
    def _specs_and_skipped(self) -> tuple[list[GeneratorSpec], dict[str, str]]:
        return choose_specs(self.examples.photos, self.data.classes, self.settings.generator)

    @property
    def _wants_scenes(self) -> bool:
        return self.settings.synth.scene_share > 0 or self.settings.generator.kind == "scene"

    @property
    def _wants_multi(self) -> bool:
        """Whether the generator of whole photos has a use, or the command trains all generators."""
        return self._wants_scenes or self.goal in ("generators", "sweep")

    def _pool(self, spec: GeneratorSpec) -> GeneratorJob | None:
        """Return the generator of several classes that this class is fine-tuned from, if any."""
        settings, pool = self.settings.generator, spec.pooled_with(self.specs)
        if not (pool and settings.shared_steps) or self.given_start(spec):
            return None
        steps = math.ceil(settings.shared_steps * settings.steps * len(pool.pool))
        budget = self.timed.get(GENERATOR_STEPS)
        if budget:
            budget += f", {settings.shared_steps:g} for each class"
        return self.generator(
            pool, {"steps": steps}, budget=budget, pseudo_labels=self.pseudo_labels
        )

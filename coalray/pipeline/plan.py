"""The plan of one command: which jobs its goal needs. It is resolved once and never changes."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from coalray.config.overrides import Overrides
from coalray.config.settings import DETECTOR_STEPS, GENERATOR_STEPS
from coalray.data.sample import Split
from coalray.detector.job import DetectorJob
from coalray.gan.job import GeneratorJob
from coalray.gan.spec import GeneratorSpec, choose_specs
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.arms import TRADITIONAL, Arm, compared, mixed
from coalray.pipeline.jobs import JobBuilder
from coalray.store.fingerprints import fingerprint, settings_identity
from coalray.store.folder import Folder
from coalray.store.run_file import Budget, Goal, KeptFilm, StartingModel
from coalray.synth.job import SynthJob
from coalray.training.history import Trained
from coalray.training.job import AnyJob

Detectors = Mapping[str, Sequence[DetectorJob]]
"""The detectors of each arm by its name, one for each seed."""


@dataclass(frozen=True)
class Remembered:
    """What `run.json` keeps for later commands, beside the settings and the outputs."""

    overrides: Overrides = field(default_factory=dict)
    budgets: Sequence[Budget] = ()
    starts: Sequence[StartingModel] = ()
    clear_films: Sequence[KeptFilm] = ()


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

    @property
    def publishes_model(self) -> bool:
        """Whether the command ends with a model."""
        return self.goal in ("real-detector", "model", "compare") and self.data.boxed

    @property
    def arms(self) -> list[Arm]:
        if self.goal == "compare":
            return compared(self.settings.compare, len(self.data.split("train")))
        arms = [TRADITIONAL] if self.publishes_model else []
        if self.goal in ("synthetic", "model"):
            arms.append(mixed(self.settings.synth.mix if self.data.boxed else "gan"))
        return arms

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
        return fingerprint([settings_identity(section, {"steps", "mix"}) for section in sections])

    @property
    def specs(self) -> list[GeneratorSpec]:
        """What the dataset has enough examples to train generators of."""
        return self._specs_and_skipped[0]

    @property
    def skipped(self) -> dict[str, str]:
        """The reason why a class gets no generator, by the class's title."""
        return self._specs_and_skipped[1]

    @cached_property
    def generators(self) -> list[GeneratorJob]:
        """One job for each spec."""
        jobs, budget = [], self.timed.get(GENERATOR_STEPS)
        for spec in self.specs:
            pool = self._pool(spec)
            start = pool.folder if pool else self.given_start(spec)
            jobs.append(self.generator(spec, start=start, budget=budget))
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
        return self.all_generators if self.needs_generators and self.goal != "sweep" else []

    @property
    def labels_scenes(self) -> bool:
        """Whether generated scenes are used, with pseudo-labels from the baseline detector."""
        wanted = self.settings.synth.scene_share > 0 or self.settings.generator.kind == "scene"
        possible = self.data.boxed and any(spec.kind == "scene" for spec in self.specs)
        return wanted and possible and any(arm.uses_generators for arm in self.arms)

    @property
    def baseline_sets_steps(self) -> bool:
        """Whether the baseline trains by the clock, and every other arm then takes its steps."""
        return self.goal == "compare" and DETECTOR_STEPS in self.timed

    @property
    def baseline(self) -> DetectorJob | None:
        """The detector on real photos, if it trains beside the generators."""
        if (
            self.labels_scenes
            or self.baseline_sets_steps
            or (self.publishes_model and self.goal != "compare")
        ):
            return self.detector()
        return None

    @property
    def needs_detector(self) -> bool:
        return self.publishes_model or self.labels_scenes

    @property
    def first_jobs(self) -> list[AnyJob]:
        """The jobs that need only the dataset. The detector leads, since it may be the longest."""
        return [job for job in (self.baseline, *self.needed_generators) if job]

    def synthetic_sets(self) -> dict[Arm, SynthJob]:
        """Return each arm's synthetic set, from the generators that have finished and are sound.

        With no such generator, an arm that needs one is left out. A run that mixes generated
        objects with cut-outs falls back on the cut-outs alone.
        """
        sound = [
            job
            for job in self.needed_generators
            if job.finished
            and not job.spec.pool
            and GeneratorManifest.load(job.folder).quality.status == "sound"
        ]
        labeller = self.baseline if self.labels_scenes else None
        if labeller and not labeller.finished:
            labeller = None
        sets = {arm: self.synthetic(arm, sound, labeller) for arm in self.arms if arm.synth}
        both = mixed("paste+gan")
        if both in sets and sets[both] is None and self.goal != "compare":
            sets[mixed("paste")] = self.synthetic(mixed("paste"), [])
        return {arm: job for arm, job in sets.items() if job}

    def detectors(self, sets: Mapping[Arm, SynthJob]) -> Detectors:
        """Return the detectors of the arms on real photos alone, and of the arms in `sets`."""
        if not self.publishes_model:
            return {}
        arms = [*(arm for arm in self.arms if not arm.synth), *sets]
        steps, baseline = None, self.detector()
        if self.baseline_sets_steps:
            if not baseline.finished:
                return {}
            steps = Trained.load(baseline.folder).training.steps
        detectors = {
            arm.name: [self.detector(arm, sets.get(arm), seed, steps) for seed in self.seeds]
            for arm in arms
        }
        detectors[TRADITIONAL.name][0] = baseline
        return detectors

    def given_start(self, spec: GeneratorSpec) -> Folder | None:
        """Return the copy of the generator that `generator.start_from` gives for this spec."""
        address = self.settings.generator.start_from
        return self.pretrained(start_key(address, spec)) if address else None

    @cached_property
    def _specs_and_skipped(self) -> tuple[list[GeneratorSpec], dict[str, str]]:
        return choose_specs(self.data.split("train"), self.data.classes, self.settings.generator)

    def _pool(self, spec: GeneratorSpec) -> GeneratorJob | None:
        """Return the generator of several classes that this class is fine-tuned from, if any."""
        settings, pool = self.settings.generator, spec.pooled_with(self.specs)
        if not (pool and settings.shared_steps) or self.given_start(spec):
            return None
        steps = math.ceil(settings.shared_steps * settings.steps * len(pool.pool))
        budget = self.timed.get(GENERATOR_STEPS)
        if budget:
            budget += f", {settings.shared_steps:g} for each class"
        return self.generator(pool, {"steps": steps}, budget=budget)


def start_key(address: str, spec: GeneratorSpec) -> str:
    """Return the key under which `run.json` lists the weights that a generator starts from."""
    return f"{spec.title} from {address}"


def is_start_key(name: str) -> bool:
    return " from " in name

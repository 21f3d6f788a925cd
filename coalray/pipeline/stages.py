"""The stages that `run`, `compare` and `sweep` are made of. Each does only what is missing."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from coalray.config.settings import ClusterSettings
from coalray.data.ingest import ingest
from coalray.detector.job import DetectorJob
from coalray.gan.stored import GeneratorManifest
from coalray.inference.card import ModelCard
from coalray.pipeline.arms import Arm
from coalray.pipeline.backend import Backend
from coalray.pipeline.display import Display
from coalray.pipeline.jobs.later import Detectors, detector_jobs, synthetic_jobs
from coalray.pipeline.minutes.clock import Clock
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.record import record_outputs
from coalray.pipeline.request import Outcome
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, find_damage
from coalray.synth.job import SynthJob
from coalray.synth.outlines import OutlineJob
from coalray.synth.pseudo_labels import PseudoLabelJob
from coalray.training.history import Trained
from coalray.training.job import AnyJob

_DataJob = TypeVar("_DataJob", OutlineJob, PseudoLabelJob, SynthJob)


@dataclass(frozen=True)
class Stages:
    plan: Plan
    backend: Backend
    display: Display
    outcome: Outcome = field(default_factory=Outcome)
    """What the stages have to tell the user."""

    def ingest(self) -> None:
        """Copy the dataset into shards, which are all that the later stages read."""
        plan = self.plan
        pending = [job for job in plan.first_jobs if not job.finished]
        # A request that can never be met fails before the run remembers it.
        slots = self.backend.capacity(pending, plan.settings.cluster).slots if pending else 1
        self._clock.refuse_if_too_short(rounds=math.ceil(len(pending) / slots))
        record_outputs(plan)
        self.write_shards()

    def write_shards(self) -> None:
        plan = self.plan
        plan.data.save_cache()
        self.reopen_if_damaged(plan.dataset.folder)
        if not plan.dataset.folder.has(Manifest.FILE):
            self.outcome.worked = True
            ingest(plan.data, plan.dataset.folder)

    def outline(self) -> None:
        """Have SAM outline the boxes that generators and cut-outs are to use."""
        job = self.plan.needed_outlines
        if not job:
            return
        self._make(job, self.backend.outline)
        counts = {label: job.manifest.counts(label) for label in job.classes}
        found = [f"{name} {kept} of {tried}" for name, (kept, tried) in counts.items() if tried]
        self.outcome.notes.append(
            f"SAM's outlines that passed their check: {', '.join(found)}. They are model-labelled, "
            f"and are used only for training. See {job.folder}/samples.jpg."
        )

    def unfinished(self, jobs: Sequence[AnyJob]) -> list[AnyJob]:
        """Return the jobs that have not finished, or whose outputs are damaged."""
        for job in jobs:
            self.reopen_if_damaged(job.folder, job.model if isinstance(job, DetectorJob) else None)
        return [job for job in jobs if not job.finished]

    def train(self, jobs: Sequence[AnyJob], first_stage: bool = True) -> None:
        """Train the jobs that have not finished, side by side."""
        pending = self.unfinished(jobs)
        if pending:
            self.outcome.worked = True
            count = "1 network" if len(pending) == 1 else f"{len(pending)} networks"
            self.display.say(f"Training {count} with the {self.plan.preset} preset.")
            timetable = self._clock.timetable(pending, first_stage)
            cluster = self.plan.settings.cluster
            self.outcome.failures += self.backend.train(pending, cluster, timetable)
        for job in jobs:
            if job.finished:
                self.outcome.notes += _warnings(job)

    def train_baseline_and_generators(self) -> None:
        plan = self.plan
        if plan.needs_generators:
            for title, reason in plan.skipped.items():
                self.outcome.notes.append(f"No generator for {title}: {reason}.")
            for spec in filter(plan.lacks_outlines, plan.specs):
                self.outcome.notes.append(
                    f"No generator for {spec.title}: SAM could outline too few of its objects."
                )
        if plan.first_set:
            self._make(plan.first_set, self.backend.generate)
            record_outputs(plan)  # If the set proved too small, the first detector is another.
        self.train(plan.first_jobs)
        self._list_generators()

    def pseudo_label(self) -> None:
        """Have the first detector label the unlabelled frames, and train what waits for them."""
        plan, job = self.plan, self.plan.pseudo_labels
        if not (job and plan.first_detector.finished):
            return
        record_outputs(plan, job.folder, *(generator.folder for generator in plan.late_generators))
        self._make(job, self.backend.pseudo_label)
        outlines = plan.outlines_of(job)
        if outlines:
            self._make(outlines, self.backend.outline)
        self.outcome.notes.append(job.summary())
        self.train(plan.late_generators)
        self._list_generators()

    def generate(self) -> dict[Arm, SynthJob]:
        """Make each arm's synthetic images, and return the sets that have enough to train on."""
        plan, outcome = self.plan, self.outcome
        if plan.pseudo_labels and not plan.pseudo_labels.finished:
            return {}
        sets = synthetic_jobs(plan)
        for arm in plan.arms:
            if arm.synth and arm not in sets:
                outcome.notes.append(
                    f"No `{arm.name}` images were made: no generator both passed its quality "
                    "checks and can give labelled images."
                )
        record_outputs(plan, needed=[job.folder for job in sets.values()])
        for arm, job in sets.items():
            self._make(job, self.backend.generate)
            missing = job.settings.images - job.images
            if missing > 0:
                note = (
                    f"{missing} `{arm.name}` images could not be made, because their objects were "
                    "unusable or found no room on the photos."
                )
                if not job.usable:
                    note += " The rest are too few to train on."
                outcome.notes.append(note)

        usable = {arm: job for arm, job in sets.items() if job.usable}
        of_the_mix = [job for job in usable.values() if job.settings.mix == plan.mix]
        shown = of_the_mix[-1] if of_the_mix else next(iter(usable.values()), None)
        if shown:
            outcome.synthetic, outcome.synthetic_images = shown.folder, shown.images
            record_outputs(plan, shown.folder)
        return usable

    def train_detectors(self, sets: Mapping[Arm, SynthJob]) -> Detectors:
        """Train the remaining detectors, and return the arms in which every seed has finished."""
        detectors = detector_jobs(self.plan, sets)
        # Every arm's first seed goes before any second one, so that arms meet like conditions.
        by_seed = [job for jobs in zip(*detectors.values(), strict=True) for job in jobs]
        # A stage's last folder becomes its current one, so reversing makes that the first seed.
        record_outputs(self.plan, *(job.folder for job in reversed(by_seed)))
        baseline = self.plan.baseline
        self.train([job for job in by_seed if job != baseline], first_stage=False)
        return {arm: jobs for arm, jobs in detectors.items() if all(j.finished for j in jobs)}

    def reopen_if_damaged(self, folder: Folder, model: Folder | None = None) -> None:
        """Remove the manifest of a finished output that fails its checksums.

        The stage then runs again, and a synthetic set keeps its undamaged parts.
        """
        if not folder.has(Manifest.FILE):
            return
        finding = find_damage(folder)
        if model and not finding:
            if model.has(ModelCard.FILE):
                finding = find_damage(model, kind=ModelCard)
            else:
                finding = f"{model} is missing"
        if finding:
            self.display.say(f"{finding}. It is made again.")
            folder.remove(Manifest.FILE)

    def _list_generators(self) -> None:
        finished = self.plan.finished_generators
        self.outcome.generators = [GeneratorManifest.load(job.folder) for job in finished]

    def _make(self, job: _DataJob, make: Callable[[_DataJob, ClusterSettings], None]) -> None:
        self.reopen_if_damaged(job.folder)
        if not job.finished:
            self.outcome.worked = True
            make(job, self.plan.settings.cluster)

    @cached_property
    def _clock(self) -> Clock:
        return Clock(self.plan, self.backend)


def _warnings(job: AnyJob) -> list[str]:
    record, warnings = Trained.load(job.folder).training, []
    if record.rushed:
        warnings.append(
            f"{job.title} was delayed, and took only {record.steps} steps in the time that was "
            "left. To train it again, give a different --minutes."
        )
    if record.diverged_after is not None:
        warnings.append(
            f"{job.title} diverged after step {record.diverged_after} of {record.steps}, and "
            "keeps its best checkpoint from before. Lower its learning rates."
        )
    for name in record.damaged_checkpoints:
        warnings.append(f"{job.title} passed over the damaged checkpoint {name}.")
    return warnings

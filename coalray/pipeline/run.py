"""A run from start to end. Each stage does only what is missing."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from coalray.config.overrides import resolve
from coalray.data import weights
from coalray.data.ingest import ingest
from coalray.data.manifest import Manifest, checksum
from coalray.data.shards import ShardManifest
from coalray.data.storage import Folder
from coalray.data.survey import Survey
from coalray.detector.job import DetectorJob
from coalray.errors import UserError
from coalray.gan.job import GeneratorJob
from coalray.pipeline import budget
from coalray.pipeline.delivery import deliver, delivered
from coalray.pipeline.display import Display
from coalray.pipeline.generation import generate
from coalray.pipeline.nodes import check_shared, cluster_nodes
from coalray.pipeline.placement import Node, Placement, place
from coalray.pipeline.plan import Arm, Plan
from coalray.pipeline.request import Outcome, Request
from coalray.pipeline.run_file import Budget, RunFile, versions
from coalray.pipeline.trainers import train_all
from coalray.runtime.connection import connect
from coalray.synth.job import SynthJob
from coalray.training.job import AnyJob
from coalray.training.record import Trained


def execute(request: Request, data: Survey, earlier: RunFile | None, display: Display) -> Outcome:
    """Takes what `preflight` gave."""
    with ExitStack() as cleanup:
        return _Run(request, data, earlier, display, cleanup).execute()


class _Run:
    def __init__(
        self,
        request: Request,
        data: Survey,
        earlier: RunFile | None,
        display: Display,
        cleanup: ExitStack,
    ) -> None:
        self.request, self.earlier = request, earlier
        self.display, self.cleanup = display, cleanup
        self.outcome = Outcome()
        self.deadlines: dict[str, float] = {}
        self.wants_generators = request.goal not in ("ingest", "real-detector")
        self.wants_synthetic = request.goal in ("synthetic", "model")
        self.wants_detector = request.goal in ("real-detector", "model") and data.boxed
        self.budgets = list(earlier.budgets) if earlier else []
        self.preset = request.preset or (earlier and earlier.preset) or self._default_preset()
        self.plan = Plan(request.out, data, resolve(self.preset, request.overrides))

    def execute(self) -> Outcome:
        self._check_goal()
        self._fetch_weights()
        unbudgeted = self._reuse_budget()
        if pending := self._side_by_side():
            self._place(pending)  # what can never fit fails now
        self._record()
        if not self.plan.dataset.folder.has(Manifest.FILE):
            self.outcome.worked = True
            ingest(self.plan.data, self.plan.dataset.folder)
        if unbudgeted:
            self._make_budget()
            self._record()

        self._train(self._side_by_side())
        generators = [job for job in self._generators() if job.finished]
        self.outcome.generators = [job.title for job in generators]
        synthetic = self._generate(generators) if self.wants_synthetic else None
        self._record(synthetic)
        if self.wants_detector:
            self._deliver(synthetic)
        return self.outcome

    @cached_property
    def _nodes(self) -> list[Node]:
        """The first use starts or joins Ray, so a finished run never does."""
        self.cleanup.enter_context(connect())
        check_shared(self.request.out)
        return cluster_nodes()

    def _default_preset(self) -> str:
        return "gpu" if any(node.gpus for node in self._nodes) else "cpu"

    def _check_goal(self) -> None:
        data, notes = self.plan.data, self.outcome.notes
        if self.request.goal == "real-detector" and not data.boxed:
            raise UserError(f"{data.folder} has class folders, and a detector needs boxes.")
        if self.wants_detector and not any(photo.objects for photo in data.split("val")):
            raise UserError(
                "No validation photo holds an object, so no detector can be chosen. Add photos."
            )
        if self.wants_generators:
            skipped = self.plan.subjects[1]
            notes += [f"No generator for {title}: {why}." for title, why in skipped.items()]
            if not self.plan.generators and not self.wants_detector:
                raise UserError(f"{notes[0]} No other class has enough either. Add photos.")
        if self.request.goal == "model" and not data.boxed:
            notes.append("No detector: class folders have no boxes, so the run ends at generation.")

    def _fetch_weights(self) -> None:
        """The run folder takes them to workers that have no internet and no shared disk."""
        settings = self.plan.settings
        for name in sorted(settings.pretrained(self.wants_generators, self.wants_detector)):
            data = weights.fetch_weights(name, settings.weights, self.display.say)
            self.plan = replace(self.plan, weights={**self.plan.weights, name: checksum(data)[:16]})
            if (folder := self.plan.pretrained(name)) and not folder.has(weights.FILE):
                folder.write(weights.FILE, data)

    def _generators(self) -> list[GeneratorJob]:
        return self.plan.generators if self.wants_generators else []

    def _side_by_side(self) -> list[AnyJob]:
        """The detector goes first, since it may be the longest."""
        jobs: list[AnyJob] = [self.plan.detector()] if self.wants_detector else []
        return [job for job in (*jobs, *self._generators()) if not job.finished]

    def _place(self, jobs: Sequence[AnyJob]) -> Placement:
        return place([job.batch for job in jobs], self._nodes, self.plan.settings.cluster)

    def _reuse_budget(self) -> bool:
        """Take the step counts that this command had before. True if it needs new ones."""
        goal, minutes = self.request.goal, self.request.minutes
        if self.earlier and self.earlier.preset != self.preset:
            self.budgets = []
        same = [b for b in self.budgets if (b.goal, b.minutes) == (goal, minutes)]
        if same or self.budgets:
            self._adopt((same or self.budgets)[-1])
        return minutes is not None and not same and goal != "ingest"

    def _adopt(self, chosen: Budget) -> None:
        self.budgets = [other for other in self.budgets if other != chosen] + [chosen]
        settings = resolve(self.preset, {**chosen.steps, **self.request.overrides})
        self.plan = replace(self.plan, settings=settings)

    def _make_budget(self) -> None:
        request, plan = self.request, self.plan
        current = self.budgets[-1] if self.budgets else None
        generators = self._generators()
        # Generators that another command finished are built upon, not trained again.
        if all(job.finished for job in generators) and not (
            current and current.goal == request.goal
        ):
            generators = []
        real = plan.detector() if self.wants_detector else None
        jobs: list[AnyJob] = [*generators, *([real] if real else [])]
        if not jobs or request.minutes is None:
            return
        synthetic = self.wants_synthetic and plan.synthetic(self._generators())
        work = budget.Work(
            generators=generators,
            real=real,
            side_by_side=self._place(jobs),
            synthetic_images=plan.settings.synth.images if synthetic else 0,
            mixed=self._place([real]) if real and synthetic else None,
            validation_photos=len(plan.data.split("val")) if real else 0,
            test_photos=len(plan.data.split("test")) if real else 0,
        )
        self.display.say(
            f"Timing a few steps, to fit the training into {request.minutes:g} minutes."
        )
        paces = budget.measure(work)
        left = 60 * request.minutes - (time.monotonic() - request.started)
        steps = budget.fit_steps(work, paces, left, request.overrides)
        # Counts that the user set are theirs, and are trained to the end whatever the clock says.
        if not {budget.GENERATOR_STEPS, budget.DETECTOR_STEPS} & set(request.overrides):
            self.deadlines = budget.deadlines(work, paces, steps, left)
        steps = (current.steps if current else {}) | steps
        self._adopt(Budget(goal=request.goal, minutes=request.minutes, steps=steps))

    def _train(self, jobs: Sequence[AnyJob]) -> None:
        if not jobs:
            return
        self.outcome.worked = True
        placement, cluster = self._place(jobs), self.plan.settings.cluster
        self.display.say(
            f"Training {len(jobs)} with the {self.preset} preset, "
            f"{min(len(jobs), placement.at_once)} at a time, on {placement}."
        )
        scratch = self.request.out / "scratch"
        self.outcome.failures |= train_all(
            jobs, placement, cluster, scratch, self.display, self.deadlines
        )
        scratch.clear()
        for job in jobs:
            if job.finished and (record := Trained.load(job.folder).training).skipped:
                self.outcome.notes.append(
                    f"To keep to --minutes, {job.title} left out {record.skipped} of its "
                    f"{record.steps} steps."
                )

    def _generate(self, generators: Sequence[GeneratorJob]) -> SynthJob | None:
        if not (job := self.plan.synthetic(generators)):
            if generators:
                self.outcome.notes.append("No synthetic images: scenes come without boxes.")
            return None
        if not job.finished:
            self.outcome.worked = True
            cluster = self.plan.settings.cluster.model_copy(update={"workers": 1})
            generate(job, place([2] * job.parts, self._nodes, cluster), self.display)
        rows = ShardManifest.load(job.folder).rows("train")
        if (short := job.settings.images - rows) > 0:
            self.outcome.notes.append(f"{short} synthetic images found no room on the photos.")
        self.outcome.synthetic, self.outcome.synthetic_images = job.folder, rows
        return job if rows else None

    def _deliver(self, synthetic: SynthJob | None) -> None:
        detectors: dict[Arm, DetectorJob] = {"real": self.plan.detector()}
        if synthetic:
            detectors["gan"] = self.plan.detector(synthetic)
            self._train([] if detectors["gan"].finished else [detectors["gan"]])
        if finished := {arm: job for arm, job in detectors.items() if job.finished}:
            self.outcome.metrics = delivered(self.plan, finished)
            if not self.outcome.metrics:
                self.outcome.worked = True
                self.outcome.metrics = deliver(self.plan, finished)

    def _record(self, synthetic: SynthJob | None = None) -> None:
        plan, data = self.plan, self.plan.data
        folders: list[Folder] = [plan.dataset.folder, *(job.folder for job in self._generators())]
        folders += [synthetic.folder] if synthetic else []
        if self.wants_detector:
            folders += [plan.detector().folder, plan.detector(synthetic).folder]
        outputs = {path.rpartition("/")[0]: path for path in map(plan.within, folders)}
        made = {"train", "val", "test"} - (data.given_splits - {"train"})
        current = RunFile(
            data=str(data.folder),
            preset=self.preset,
            settings=plan.settings,
            versions=versions(),
            budgets=self.budgets,
            outputs=(self.earlier.outputs if self.earlier else {}) | outputs,
            splits={p.pixels: p.split for p in data.photos if p.split and p.split in made},
        )
        if current != self.earlier:
            current.save(plan.out)
            self.earlier = current

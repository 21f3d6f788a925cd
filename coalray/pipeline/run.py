"""A run from start to end. Each stage does only what is missing."""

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
from coalray.pipeline.delivery import Metrics, deliver, delivered
from coalray.pipeline.display import Display
from coalray.pipeline.generation import generate
from coalray.pipeline.nodes import check_shared, cluster_nodes
from coalray.pipeline.placement import Node, Placement, place
from coalray.pipeline.plan import Arm, Plan
from coalray.pipeline.request import Outcome, Request
from coalray.pipeline.run_file import RunFile, versions
from coalray.pipeline.step_counts import StepCounts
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
        self.wants_detector = request.wants_detector and data.boxed
        self.preset = request.preset or (earlier and earlier.preset) or self._default_preset()
        # Until a preset is chosen only the data settings matter, and those are the same in all.
        preset = self.preset or "cpu"
        self.plan = Plan(request.out, data, resolve(preset, request.overrides))
        dataset = self.plan.within(self.plan.dataset.folder)
        self.counts = StepCounts(request, preset, dataset, earlier.budgets if earlier else [])

    def execute(self) -> Outcome:
        self._check_goal()
        self._fetch_weights()
        self._take_step_counts()
        if pending := self._side_by_side():
            self._place(pending)  # what can never fit fails now
        self._record()
        if not self.plan.dataset.folder.has(Manifest.FILE):
            self.outcome.worked = True
            ingest(self.plan.data, self.plan.dataset.folder)
        if self.counts.missing:
            self.counts.make(self.plan, self._place, self.display)
            self._take_step_counts()
            self._record()

        self._train(self._side_by_side())
        generators = [job for job in self._generators() if job.finished]
        self.outcome.generators = [job.title for job in generators]
        synthetic = self._generate(generators) if self.request.wants_synthetic else None
        self._record(synthetic)
        detectors = self._deliver(synthetic) if self.wants_detector else []
        self._note_thinned([*generators, *detectors])
        return self.outcome

    @cached_property
    def _nodes(self) -> list[Node]:
        """The first use starts or joins Ray, so a finished run never does."""
        self.cleanup.enter_context(connect())
        check_shared(self.request.out)
        return cluster_nodes()

    def _default_preset(self) -> str | None:
        if self.request.goal == "ingest":
            return None
        return "gpu" if any(node.gpus for node in self._nodes) else "cpu"

    def _check_goal(self) -> None:
        data, notes = self.plan.data, self.outcome.notes
        if self.request.goal == "real-detector" and not data.boxed:
            raise UserError(f"{data.folder} has class folders, and a detector needs boxes.")
        if self.wants_detector and not any(photo.objects for photo in data.split("val")):
            raise UserError(
                "No validation photo holds an object, so no detector can be chosen. Add photos."
            )
        if self.request.wants_generators:
            skipped = self.plan.subjects[1]
            notes += [f"No generator for {title}: {why}." for title, why in skipped.items()]
            if not self.plan.generators and not self.wants_detector:
                raise UserError(f"{notes[0]} No other class has enough either. Add photos.")
        if self.request.goal == "model" and not data.boxed:
            notes.append("No detector: class folders have no boxes, so the run ends at generation.")

    def _fetch_weights(self) -> None:
        """The run folder takes them to workers that have no internet and no shared disk."""
        settings, earlier = self.plan.settings, self.earlier
        downloaded = earlier and not earlier.settings.weights and not settings.weights
        known = dict(earlier.pretrained) if earlier and downloaded else {}
        for name in sorted(settings.pretrained(self.request.wants_generators, self.wants_detector)):
            if not (
                name in known and self.plan.out.has(f"pretrained/{known[name]}/{weights.FILE}")
            ):
                data = weights.fetch_weights(name, settings.weights, self.display.say)
                known[name] = checksum(data)[:16]
                self.plan.out.write(f"pretrained/{known[name]}/{weights.FILE}", data)
        self.plan = replace(self.plan, weights=known)

    def _generators(self) -> list[GeneratorJob]:
        return self.plan.generators if self.request.wants_generators else []

    def _side_by_side(self) -> list[AnyJob]:
        """The detector goes first, since it may be the longest."""
        jobs: list[AnyJob] = [self.plan.detector()] if self.wants_detector else []
        return [job for job in (*jobs, *self._generators()) if not job.finished]

    def _place(self, jobs: Sequence[AnyJob]) -> Placement:
        return place([job.batch for job in jobs], self._nodes, self.plan.settings.cluster)

    def _take_step_counts(self) -> None:
        overrides = {**self.counts.steps, **self.request.overrides}
        self.plan = replace(self.plan, settings=resolve(self.preset or "cpu", overrides))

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
            jobs, placement, cluster, scratch, self.display, self.counts.deadlines
        )
        scratch.clear()

    def _note_thinned(self, jobs: Sequence[AnyJob]) -> None:
        records = {job.title: Trained.load(job.folder).training for job in jobs if job.finished}
        thinned = [f"{title} {r.skipped}/{r.steps}" for title, r in records.items() if r.skipped]
        if thinned:
            self.outcome.notes.append(f"Steps left out to keep to --minutes: {', '.join(thinned)}.")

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

    def _deliver(self, synthetic: SynthJob | None) -> list[DetectorJob]:
        detectors: dict[Arm, DetectorJob] = {"real": self.plan.detector()}
        if synthetic:
            detectors["gan"] = self.plan.detector(synthetic)
            self._train([] if detectors["gan"].finished else [detectors["gan"]])
        if finished := {arm: job for arm, job in detectors.items() if job.finished}:
            self.outcome.metrics = delivered(self.plan, finished)
            if not self.outcome.metrics:
                self.outcome.worked = True
                before = Metrics.find(self.plan.out)
                self.outcome.metrics = deliver(self.plan, finished)
                if before and before.delivered not in finished:
                    self.outcome.notes.append(
                        "This replaces a model trained with synthetic images, which `coalray run` "
                        "brings back."
                    )
        return list(finished.values())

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
            budgets=self.counts.budgets,
            pretrained=dict(plan.weights),
            outputs=(self.earlier.outputs if self.earlier else {}) | outputs,
            splits={p.pixels: p.split for p in data.photos if p.split and p.split in made},
        )
        if current != self.earlier:
            current.save(plan.out)
            self.earlier = current

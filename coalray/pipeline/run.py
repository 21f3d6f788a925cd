"""A run from start to end. Each stage does only what is missing."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from coalray.config.overrides import resolve
from coalray.data.ingest import ingest
from coalray.data.manifest import Manifest
from coalray.data.shards import ShardManifest
from coalray.data.storage import Folder
from coalray.data.survey import Survey
from coalray.detector.job import DetectorJob
from coalray.errors import UserError
from coalray.gan.job import GeneratorJob
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.delivery import Metrics, deliver, delivered
from coalray.pipeline.display import Display
from coalray.pipeline.generation import generate
from coalray.pipeline.nodes import check_shared, cluster_nodes, gpus_up, wait_for_a_worker
from coalray.pipeline.placement import Node, Placement, place
from coalray.pipeline.plan import Arm, Plan
from coalray.pipeline.pretrained import gather_models, gather_starts
from coalray.pipeline.repair import reopen_if_damaged
from coalray.pipeline.request import Outcome, Request
from coalray.pipeline.run_file import RunFile, versions
from coalray.pipeline.step_counts import StepCounts
from coalray.pipeline.sweep import Sweep, Trials
from coalray.pipeline.trainers import train_all
from coalray.pipeline.tuning import run_trials
from coalray.runtime.connection import connect
from coalray.synth.job import SynthJob
from coalray.training.job import AnyJob
from coalray.training.process import WORKER_ENVIRONMENT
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
        self._gather_weights()
        self._take_step_counts()
        if self.request.goal == "sweep":
            self._sweep()
            return self.outcome
        self._reopen_if_damaged(self._first_jobs())
        if pending := self._side_by_side():
            self._place(pending)  # what can never fit fails now
        self._ingest()
        if self.counts.missing:
            self.counts.make(self.plan, self._place, self.display)
            self._take_step_counts()
            self._record()

        self._train(self._side_by_side())
        generators = [job for job in self._generators() if job.finished]
        sound = self._sound(generators)
        synthetic = self._generate(sound) if self.request.wants_synthetic else None
        self._record(synthetic)
        detectors = self._deliver(synthetic) if self.wants_detector else []
        self._note_mishaps([*generators, *detectors])
        return self.outcome

    @cached_property
    def _nodes(self) -> list[Node]:
        """The first use starts or joins Ray, so a finished run never does."""
        # Tune has no way to give its trials an environment of their own.
        self.cleanup.enter_context(
            connect(WORKER_ENVIRONMENT if self.request.goal == "sweep" else None)
        )
        wait_for_a_worker(self.display.say)
        check_shared(self.request.out)
        return cluster_nodes()

    @cached_property
    def _scratch(self) -> Folder:
        """For Ray's own state. Whatever a killed command left there goes."""
        (scratch := self.request.out / "scratch").clear()
        return scratch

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

    def _gather_weights(self) -> None:
        settings, say = self.plan.settings, self.display.say
        names = settings.pretrained(self.request.wants_generators, self.wants_detector)
        known = gather_models(self.plan.out, settings, names, self.earlier, say)
        if self.request.wants_generators:
            known = {name: found for name, found in known.items() if " from " not in name}
            known |= gather_starts(self.plan, self.earlier, say)
        self.plan = replace(self.plan, weights=known)

    def _ingest(self) -> None:
        self._record()
        reopen_if_damaged(self.plan.dataset.folder, self.display.say)
        if not self.plan.dataset.folder.has(Manifest.FILE):
            self.outcome.worked = True
            ingest(self.plan.data, self.plan.dataset.folder)

    def _reopen_if_damaged(self, jobs: Sequence[AnyJob]) -> None:
        for job in jobs:
            reopen_if_damaged(job.folder, self.display.say, isinstance(job, DetectorJob))

    def _generators(self) -> list[GeneratorJob]:
        wanted = self.request.wants_generators and self.request.goal != "sweep"
        return self.plan.all_generators if wanted else []

    def _first_jobs(self) -> list[AnyJob]:
        """The detector goes first, since it may be the longest."""
        return [*([self.plan.detector()] if self.wants_detector else []), *self._generators()]

    def _side_by_side(self) -> list[AnyJob]:
        return [job for job in self._first_jobs() if not job.finished]

    def _sweep(self) -> None:
        sweep = Sweep(self.plan, self.request.label)
        cluster = self.plan.settings.cluster.model_copy(update={"workers": 1})

        def placement(trials: Trials) -> Placement:
            return place([job.batch for _, job in trials], self._nodes, cluster)

        def run(trials: Trials, prune: bool) -> dict[str, str]:
            self._reopen_if_damaged([job for _, job in trials])
            scratch = self._scratch / "tune"
            failures = run_trials(trials, placement(trials), cluster, scratch, self.display, prune)
            scratch.clear()
            self.outcome.failures |= failures
            return failures

        self.display.say(f"Sweeping {sweep.subject.title} in {len(sweep.trials)} trials.")
        self._ingest()
        if self.counts.missing:
            self.counts.make_for_sweep(sweep, placement(sweep.trials), self.display)
            self._take_step_counts()
            self._record()
            sweep = Sweep(self.plan, self.request.label)
        self.outcome.ranking = sweep.ranking()
        if not self.outcome.ranking:
            self.outcome.worked = True
            self._reopen_if_damaged([sweep.warm_start])
            self._train([] if sweep.warm_start.finished else [sweep.warm_start])
            self._note_mishaps([sweep.warm_start])
            self.outcome.ranking = None if self.outcome.failures else sweep.conduct(run)

    def _place(self, jobs: Sequence[AnyJob]) -> Placement:
        return place(
            [job.batch for job in jobs], self._nodes, self.plan.settings.cluster, gpus_up()
        )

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
        self.outcome.failures |= train_all(
            jobs,
            placement,
            cluster,
            self._scratch,
            self.display,
            self.cleanup,
            self.counts.deadlines,
        )

    def _sound(self, generators: Sequence[GeneratorJob]) -> list[GeneratorJob]:
        """Those whose images may be used."""
        manifests = {
            job: GeneratorManifest.load(job.folder) for job in generators if not job.subject.pool
        }
        self.outcome.generators = list(manifests.values())
        return [job for job, manifest in manifests.items() if manifest.quality.verdict == "sound"]

    def _note_mishaps(self, jobs: Sequence[AnyJob]) -> None:
        records = {job.title: Trained.load(job.folder).training for job in jobs if job.finished}
        thinned = [f"{title} {r.skipped}/{r.steps}" for title, r in records.items() if r.skipped]
        if thinned:
            self.outcome.notes.append(f"Steps left out to keep to --minutes: {', '.join(thinned)}.")
        self.outcome.notes += [
            f"{title} diverged after step {record.diverged_after} of {record.steps}, and keeps its "
            "best checkpoint from before. Lower its rates."
            for title, record in records.items()
            if record.diverged_after is not None
        ]
        self.outcome.notes += [
            f"{title} passed over the damaged checkpoint {name}."
            for title, record in records.items()
            for name in record.damaged_checkpoints
        ]

    def _generate(self, generators: Sequence[GeneratorJob]) -> SynthJob | None:
        if not (job := self.plan.synthetic(generators)):
            if self.outcome.generators:
                self.outcome.notes.append("No synthetic images: no sound generator gives labels.")
            return None
        reopen_if_damaged(job.folder, self.display.say)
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
            self._reopen_if_damaged([detectors["gan"]])
            self._train([] if detectors["gan"].finished else [detectors["gan"]])
        if finished := {arm: job for arm, job in detectors.items() if job.finished}:
            self.outcome.metrics = delivered(self.plan, finished, self.display.say)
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

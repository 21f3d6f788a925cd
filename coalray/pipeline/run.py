"""A run from start to end. Each stage does only what is missing."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain

from coalray.config.overrides import resolve
from coalray.data.index import DatasetIndex
from coalray.data.ingest import ingest
from coalray.data.shards import ShardManifest
from coalray.detector.job import DetectorJob
from coalray.errors import UserError
from coalray.gan.job import GeneratorJob
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.agenda import Agenda
from coalray.pipeline.arms import Arm, mixed
from coalray.pipeline.comparing import Detectors
from coalray.pipeline.conclusion import conclude, mishaps
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.pretrained import gather_models, gather_starts
from coalray.pipeline.repair import reopen_if_damaged
from coalray.pipeline.reporting import write_report
from coalray.pipeline.request import Outcome, Request
from coalray.pipeline.run_file import RunFile, versions
from coalray.pipeline.step_counts import StepCounts
from coalray.pipeline.sweep import Sweep, Trials
from coalray.ray_backend.backend import Crew, Failures
from coalray.ray_backend.placement import Placement
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest
from coalray.store.snapshots import snapshot
from coalray.synth.job import SynthJob
from coalray.training.job import AnyJob


def execute(
    request: Request, data: DatasetIndex, earlier: RunFile | None, display: Display
) -> Outcome:
    """Takes what `preflight` gave."""
    with ExitStack() as cleanup:
        return _Run(request, data, earlier, display, cleanup).execute()


class _Run:
    def __init__(
        self,
        request: Request,
        data: DatasetIndex,
        earlier: RunFile | None,
        display: Display,
        cleanup: ExitStack,
    ) -> None:
        self.request, self.earlier = request, earlier
        self.display, self.crew = display, Crew(request, display, cleanup)
        self.outcome = Outcome()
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
        self._reopen_if_damaged(self.agenda.first_jobs)
        if pending := self._side_by_side():
            self._place(pending)  # what can never fit fails now
        self._ingest()
        if self.counts.missing:
            self.counts.make(self.agenda, self._place, self.display)
            self._take_step_counts()
            self._record()

        self._train(self._side_by_side())
        generators = [job for job in self.agenda.generators if job.finished]
        sets = self._generate_all(self._sound(generators))
        detectors = self._train_detectors(sets) if self.agenda.delivers else {}
        conclude(self.agenda, detectors, self.outcome, self.display)
        self.outcome.notes += mishaps([*generators, *chain(*detectors.values())])
        if self.request.goal != "ingest":
            write_report(self.plan, RunFile.load(self.plan.out))
        return self.outcome

    @property
    def agenda(self) -> Agenda:
        return Agenda(self.request.goal, self.plan)

    def _default_preset(self) -> str | None:
        if self.request.goal == "ingest":
            return None
        return "gpu" if any(node.gpus for node in self.crew.nodes) else "cpu"

    def _check_goal(self) -> None:
        data, notes = self.plan.data, self.outcome.notes
        if self.request.goal in ("real-detector", "compare") and not data.boxed:
            raise UserError(f"{data.folder} has class folders, and a detector needs boxes.")
        if self.agenda.needs_detector and not any(photo.objects for photo in data.split("val")):
            raise UserError(
                "No validation photo holds an object, so no detector can be chosen. Add photos."
            )
        if self.agenda.needs_generators:
            skipped = self.plan.specs[1]
            notes += [f"No generator for {title}: {why}." for title, why in skipped.items()]
            pastes = any("paste" in arm.name for arm in self.agenda.arms)
            if not (self.plan.generators or self.agenda.delivers or pastes):
                raise UserError(f"{notes[0]} No other class has enough either. Add photos.")
        if self.request.goal == "model" and not data.boxed:
            notes.append("No detector: class folders have no boxes, so the run ends at generation.")

    def _gather_weights(self) -> None:
        settings, say = self.plan.settings, self.display.say
        names = settings.pretrained(self.agenda.needs_generators, self.agenda.needs_detector)
        known = gather_models(self.plan.out, settings, names, self.earlier, say)
        if self.agenda.needs_generators:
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

    def _side_by_side(self) -> list[AnyJob]:
        return [job for job in self.agenda.first_jobs if not job.finished]

    def _sweep(self) -> None:
        sweep = Sweep(self.plan, self.request.label)
        cluster = self.plan.settings.cluster

        def run(trials: Trials, prune: bool) -> Failures:
            self._reopen_if_damaged([job for _, job in trials])
            self.outcome.failures |= (failures := self.crew.tune(trials, cluster, prune))
            return failures

        self.display.say(f"Sweeping {sweep.spec.title} in {len(sweep.trials)} trials.")
        self._ingest()
        if self.counts.missing:
            self.counts.make_for_sweep(
                sweep, self.crew.place_trials(sweep.trials, cluster), self.display
            )
            self._take_step_counts()
            self._record()
            sweep = Sweep(self.plan, self.request.label)
        self.outcome.ranking = sweep.ranking()
        if not self.outcome.ranking:
            self.outcome.worked = True
            self._reopen_if_damaged([sweep.warm_start])
            self._train([] if sweep.warm_start.finished else [sweep.warm_start])
            self.outcome.notes += mishaps([sweep.warm_start])
            self.outcome.ranking = None if self.outcome.failures else sweep.conduct(run)

    def _place(self, jobs: Sequence[AnyJob]) -> Placement:
        return self.crew.place(jobs, self.plan.settings.cluster)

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
        self.outcome.failures |= self.crew.train(jobs, placement, cluster, self.counts.deadlines)

    def _sound(self, generators: Sequence[GeneratorJob]) -> list[GeneratorJob]:
        """Those whose images may be used."""
        manifests = {
            job: GeneratorManifest.load(job.folder) for job in generators if not job.spec.pool
        }
        self.outcome.generators = list(manifests.values())
        return [job for job, manifest in manifests.items() if manifest.quality.status == "sound"]

    def _generate_all(self, generators: Sequence[GeneratorJob]) -> dict[Arm, SynthJob]:
        """The sets that have images. With no generated ones, a mix falls back on its cut-outs."""
        first, sets = self.agenda.first_detector, {}
        labeller = first if first and first.finished else None
        for wanted in (arm for arm in self.agenda.arms if arm.synth):
            arm, job = wanted, self.plan.synthetic(wanted, generators, labeller)
            if not job:
                self.outcome.notes.append(
                    f"No `{arm.name}` images: no sound generator gives labels."
                )
                if arm.name == "paste+gan" and self.request.goal != "compare":
                    job = self.plan.synthetic(arm := mixed("paste"), [])
            if job and self._generate(job, arm):
                sets[arm] = job
        own = sets.get(mixed(self.plan.settings.synth.mix)) or next(iter(sets.values()), None)
        if own:
            self.outcome.synthetic = own.folder
            self.outcome.synthetic_images = ShardManifest.load(own.folder).rows("train")
            self._record(own.folder)
        return sets

    def _generate(self, job: SynthJob, arm: Arm) -> bool:
        """Whether it has enough images to fill their share of the batches."""
        reopen_if_damaged(job.folder, self.display.say)
        if not job.finished:
            self.outcome.worked = True
            self.crew.generate(job, self.plan.settings.cluster)
        rows = ShardManifest.load(job.folder).rows("train")
        enough = rows >= job.settings.images / 10
        if (short := job.settings.images - rows) > 0:
            self.outcome.notes.append(
                f"{short} `{arm.name}` images are missing: bad samples, or no room on the photos."
                + " The rest are too few to use." * (not enough)
            )
        return enough

    def _train_detectors(self, sets: dict[Arm, SynthJob]) -> Detectors:
        """Gives the arms whose every seed has finished."""
        arms = [*(arm for arm in self.agenda.arms if not arm.synth), *sets]
        detectors = {
            arm.name: [self.plan.detector(arm, sets.get(arm), seed) for seed in self.agenda.seeds]
            for arm in arms
        }
        self._record(*(jobs[0].folder for jobs in detectors.values()))
        by_seed = [job for jobs in zip(*detectors.values(), strict=True) for job in jobs]
        later = [job for job in by_seed if job != self.agenda.first_detector]
        self._reopen_if_damaged(later)
        self._train([job for job in later if not job.finished])
        return {arm: jobs for arm, jobs in detectors.items() if all(j.finished for j in jobs)}

    def _record(self, *later: Folder) -> None:
        plan, data = self.plan, self.plan.data
        folders = [plan.dataset.folder, *(job.folder for job in self.agenda.first_jobs), *later]
        outputs = {path.rpartition("/")[0]: path for path in map(plan.within, folders)}
        if self.earlier and self.earlier.outputs["dataset"] == outputs["dataset"]:
            outputs = self.earlier.outputs | outputs
        elif self.earlier:  # what was made from other photos may hold some that are now held out
            kept = self.earlier.outputs.items()
            outputs = {k: v for k, v in kept if k.startswith("generators/")} | outputs
        made = {"train", "val", "test"} - (data.given_splits - {"train"})
        current = RunFile(
            data=str(data.folder),
            preset=self.preset,
            settings=snapshot(plan.settings),
            algorithms=dict(plan.algorithms),
            versions=versions(),
            budgets=self.counts.budgets,
            pretrained=dict(plan.weights),
            outputs=outputs,
            splits={p.pixels: p.split for p in data.photos if p.split and p.split in made},
        )
        if current != self.earlier:
            current.save(plan.out)
            self.earlier = current

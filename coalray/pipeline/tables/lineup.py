"""The models that one command compares, and the jobs that train them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from coalray.config.settings import DETECTOR_STEPS, GENERATOR_STEPS, Settings
from coalray.detector.job import DetectorJob
from coalray.gan.job import GeneratorJob
from coalray.gan.spec import GeneratorSpec, find_spec
from coalray.pipeline.arms import Arm
from coalray.pipeline.jobs.names import generator_stage
from coalray.pipeline.plan import Plan
from coalray.store.fingerprints import fingerprint
from coalray.training.job import AnyJob


@dataclass(frozen=True)
class Jobs:
    detectors: dict[str, list[DetectorJob]]
    """Each model's jobs, one for each seed."""
    generators: dict[str, dict[str, list[GeneratorJob]]]
    """Each model's jobs by the title of their class, one for each seed."""

    def all(self) -> list[AnyJob]:
        """List the jobs in the order in which they train.

        The last may have the machine to itself. That must not favour the papers' own models, with
        which the tables end, so the models train from the last row to the first.
        """
        groups: list[list[DetectorJob] | list[GeneratorJob]] = [*reversed(self.detectors.values())]
        for classes in reversed(self.generators.values()):
            groups += classes.values()
        # Every model's first seed goes before any second one, so that they meet like conditions.
        return [job for jobs in zip(*groups, strict=True) for job in jobs]


@dataclass(frozen=True)
class Lineup:
    plan: Plan
    """What the models share: the dataset, its outlines and the pretrained weights."""
    models: Mapping[str, Settings]
    seeds: range
    minutes: float | None

    def specs(self) -> list[GeneratorSpec]:
        """List what each generator is to draw: the classes that were asked for, or else all."""
        plan, compare = self.plan, self.plan.settings.compare
        if not compare.generators:
            return []
        named = [find_spec(label, plan.specs, plan.skipped) for label in compare.classes]
        return list(dict.fromkeys(named)) or plan.specs

    def name(self) -> str:
        """Return the fingerprint of the whole command. It is known once SAM has run."""
        folders = [self.plan.within(job.folder) for job in self._jobs(None, None).all()]
        return fingerprint(sorted(folders), self.minutes)

    def jobs(self, seconds: float | None = None) -> Jobs:
        """Build the jobs. Under `--minutes` each takes `seconds`, and serves no other table."""
        return self._jobs(self.name() if self.minutes else None, seconds)

    def _jobs(self, budget: str | None, seconds: float | None) -> Jobs:
        timed = dict.fromkeys((DETECTOR_STEPS, GENERATOR_STEPS), budget) if budget else {}
        specs = [spec for spec in self.specs() if not self.plan.lacks_outlines(spec)]
        compare, detectors, generators = self.plan.settings.compare, {}, {}
        for name in compare.detectors:
            plan = replace(self.plan, settings=self.models[name], timed=timed)
            jobs = [plan.detector(Arm(name), seed=seed) for seed in self.seeds]
            detectors[name] = [replace(job, seconds=seconds) for job in jobs]
        if not specs:
            return Jobs(detectors, {})
        for name in compare.generators:
            generators[name] = {
                spec.title: [
                    replace(self._generator(name, spec, seed, budget), seconds=seconds)
                    for seed in self.seeds
                ]
                for spec in specs
            }
        return Jobs(detectors, generators)

    def _generator(
        self, name: str, spec: GeneratorSpec, seed: int, budget: str | None
    ) -> GeneratorJob:
        plan = replace(self.plan, settings=self.models[name].model_copy(update={"seed": seed}))
        job = plan.generator(spec, stage=f"{generator_stage(spec)}.{name}", budget=budget)
        title = f"{name}: {spec.title}"
        return replace(job, title=title if seed == self.seeds.start else f"{title}, seed {seed}")

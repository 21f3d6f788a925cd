"""A sweep of one class: a warm start, the trials, the best three again, and `best.yaml`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import yaml

from coalray.data.sample import class_key
from coalray.errors import StageError, UserError
from coalray.gan.job import GeneratorJob
from coalray.gan.spec import GeneratorSpec
from coalray.gan.stored import GeneratorManifest
from coalray.gan.trials import Choice, Ranking, Standing, Trial, choices, ranked
from coalray.pipeline.plan import Plan, folder_name
from coalray.ray_backend.tune import REVIEWS
from coalray.store.fingerprints import fingerprint
from coalray.training.history import History

FINALISTS = 3
BEST = "sweep/best.yaml"
Trials = Sequence[tuple[Trial, GeneratorJob]]


@dataclass(frozen=True)
class Sweep:
    plan: Plan
    label: str | None
    """Unset: the class with the most examples, whose figures are the steadiest."""

    @cached_property
    def spec(self) -> GeneratorSpec:
        specs, skipped = self.plan.specs
        if self.label is None:
            photos = self.plan.data.split("train")
            return max(specs, key=lambda s: (bool(s.label), sum(map(s.examples_in, photos))))
        wanted = class_key(self.label)
        for spec in specs:
            if wanted == class_key(spec.label or spec.title):
                return spec
        for title, why in skipped.items():
            if wanted == class_key(title):
                raise UserError(f"There is no generator for {title}: {why}.")
        titles = ", ".join(spec.title for spec in specs)
        raise UserError(f"There is no class '{self.label}'. Choose from {titles}.")

    @cached_property
    def warm_start(self) -> GeneratorJob:
        """Without DSAM, so that no placement has a lead. Of all classes, if a run's would be."""
        settings = self.plan.settings
        pool = settings.generator.shared_steps and self.spec.pooled_with(self.plan.specs[0])
        start = self.plan.users_start(self.spec)
        job = self.plan.generator(
            pool if pool and not start else self.spec,
            {"steps": settings.sweep.steps, "dsam": ()},
            start,
            self._stage,
        )
        return replace(job, title="warm start")

    @cached_property
    def trials(self) -> Trials:
        settings = self.plan.settings
        made = choices(settings.sweep, settings.generator, settings.seed)
        return [self._trial(n, choice, settings.seed) for n, choice in enumerate(made, start=1)]

    def ranking(self) -> Ranking | None:
        """Of this very sweep, if it has ended."""
        ranking = Ranking.find(self.plan.out / "sweep")
        whole = ranking and ranking.inputs == self._inputs and self.plan.out.has(BEST)
        return ranking if whole else None

    def conduct(self, run: Callable[[Trials, bool], dict[str, str]]) -> Ranking:
        """run: takes trials and whether to prune them, and gives by title why any failed."""
        failures = run(self.trials, True)
        first = ranked([self._standing([pair], failures) for pair in self.trials])
        again = {
            standing.number: self._trial(
                standing.number, standing.choice, self.plan.settings.seed + 1
            )
            for standing in first[:FINALISTS]
            if standing.wins_fairly
        }
        failures |= run(list(again.values()), False) if again else {}
        runs = [
            [(t, job), *([again[t.number]] if t.number in again else [])] for t, job in self.trials
        ]
        standings = ranked([self._standing(pairs, failures) for pairs in runs])
        ranking = Ranking(inputs=self._inputs, label=self.spec.title, standings=standings)
        if not standings[0].wins_fairly:
            cause = next(iter(failures.values()), "they diverged, collapsed or copied")
            raise StageError(f"No trial gave a sound generator: {cause}.")
        self.plan.out.remove(f"sweep/{Ranking.FILE}")  # an earlier sweep's must not vouch for this
        self._write_best(standings[0].choice)
        if not failures:  # or else the same command tries the failed ones again
            ranking.save(self.plan.out / "sweep")
        return ranking

    @property
    def _stage(self) -> str:
        return f"sweep/{folder_name(self.spec)}"

    @property
    def _inputs(self) -> str:
        return fingerprint([self.plan.within(job.folder) for _, job in self.trials])

    def _trial(self, number: int, choice: Choice, seed: int) -> tuple[Trial, GeneratorJob]:
        settings = self.plan.settings
        quality = settings.quality.model_copy(update={"reviews": REVIEWS})
        plan = replace(
            self.plan, settings=settings.model_copy(update={"seed": seed, "quality": quality})
        )
        changes = choice.model_dump() | {"steps": settings.sweep.steps}
        job = plan.generator(self.spec, changes, self.warm_start.folder, self._stage, number)
        title = f"trial {number}" + ("" if seed == settings.seed else ", second seed")
        return Trial(number=number, seed=seed, choice=choice), replace(job, title=title)

    def _standing(self, runs: Trials, failures: dict[str, str]) -> Standing:
        trial, job = runs[0]
        manifests = [m for _, job in runs if (m := GeneratorManifest.find(job.folder))]
        reviews = (History.find(job.folder) or History()).evaluations
        standing = Standing(
            number=trial.number,
            choice=trial.choice,
            state="finished"
            if manifests
            else "failed"
            if job.title in failures
            else "stopped early",
            figures=[manifest.quality for manifest in manifests],
            last_review=reviews[-1]["score"] if reviews else None,
        )
        if any(manifest.training.diverged_after is not None for manifest in manifests) or any(
            (Trial.find(job.folder) or trial).diverged for _, job in runs
        ):
            standing.state = "diverged"
        return standing

    def _write_best(self, choice: Choice) -> None:
        body = yaml.safe_dump(
            {"generator": choice.model_dump(mode="json")}, default_flow_style=None
        )
        self.plan.out.write(BEST, f"# The winner of coalray sweep, for --config.\n{body}".encode())

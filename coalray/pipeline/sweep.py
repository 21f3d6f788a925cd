"""The order of a sweep: a warm start, the trials, the best three again, and `best.yaml`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import yaml

from coalray.config.settings import SWEEP_STEPS
from coalray.errors import StageError, UserError
from coalray.gan.job import GeneratorJob
from coalray.gan.spec import GeneratorSpec, find_spec
from coalray.gan.stored import GeneratorManifest
from coalray.gan.trials import (
    EVALUATIONS,
    Choice,
    Ranking,
    Standing,
    Trial,
    TrialState,
    format_1_choices,
    ranked,
    search_space,
)
from coalray.pipeline.backend import Backend, Search
from coalray.pipeline.display import Display
from coalray.pipeline.jobs.names import folder_name
from coalray.pipeline.minutes.clock import FINALISTS
from coalray.pipeline.plan import Plan
from coalray.pipeline.request import Failure, Outcome
from coalray.pipeline.stages import Stages
from coalray.store import layout
from coalray.store.fingerprints import fingerprint, settings_identity
from coalray.store.folder import Folder
from coalray.training.history import History

Results = Sequence[tuple[Trial, Failure | None]]


def sweep(plan: Plan, backend: Backend, display: Display) -> Outcome:
    stages, tuned = Stages(plan, backend, display), Sweep(plan)
    outcome, cluster = stages.outcome, plan.settings.cluster
    display.say(f"Sweeping {tuned.spec.title} in {plan.settings.sweep.trials} trials.")
    stages.ingest()
    outcome.ranking = tuned.stored_ranking()
    if outcome.ranking:
        return outcome

    outcome.worked = True
    stages.outline()
    if plan.lacks_outlines(tuned.spec):
        raise UserError(
            f"SAM could outline too few objects of {tuned.spec.title}. Sweep another class, or "
            "add --set outlines.objects=0."
        )
    stages.train([tuned.warm_start])
    if outcome.failures:
        return outcome
    for folder in tuned.trial_folders():
        stages.reopen_if_damaged(folder)
    results = backend.tune(tuned.first_round(), cluster)
    finalists = [row for row in tuned.rank(results)[:FINALISTS] if row.can_win]
    if finalists:
        results += backend.tune(tuned.second_round(finalists), cluster)
    outcome.failures += [failure for _, failure in results if failure]
    outcome.ranking = tuned.write_results(tuned.rank(results), outcome.failures)
    return outcome


class Sweep:
    """The jobs of a sweep, and what their results add up to."""

    def __init__(self, plan: Plan) -> None:
        """Refuse a search space that does not fit the generator, before anything is trained."""
        self.plan = plan
        self.space = search_space(plan.settings.sweep, plan.settings.generator)

    @cached_property
    def spec(self) -> GeneratorSpec:
        """The class to tune. By default it has the most examples, and so the steadiest metrics."""
        specs, label = self.plan.specs, self.plan.sweep_class
        if label is None:
            classes = [spec for spec in specs if spec.label] or specs
            return max(classes, key=self.plan.examples.count)
        return find_spec(label, specs, self.plan.skipped)

    @property
    def stage(self) -> str:
        return f"{layout.SWEEP}/{folder_name(self.spec)}"

    @cached_property
    def warm_start(self) -> GeneratorJob:
        """The generator that trials start from. It has no DSAM, so no placement has a lead."""
        settings, start = self.plan.settings, self.plan.given_start(self.spec)
        spec = self.spec
        if settings.generator.shared_steps and not start:
            spec = spec.pooled_with(self.plan.specs) or spec
        changes = {"steps": settings.sweep.steps, "dsam": ()}
        budget = self.plan.timed.get(SWEEP_STEPS)
        job = self.plan.generator(spec, changes, start, self.stage, budget=budget)
        return replace(job, title="warm start")

    @cached_property
    def steps(self) -> int:
        """The steps of every trial. Under `--minutes`, they are those that the warm start took."""
        if self.warm_start.timed:
            return GeneratorManifest.load(self.warm_start.folder).training.steps
        return self.plan.settings.sweep.steps

    @property
    def controls(self) -> list[Trial]:
        return self._numbered(self.space.controls)

    def job(self, trial: Trial) -> GeneratorJob:
        settings = self.plan.settings
        quality = settings.quality.model_copy(update={"reviews": EVALUATIONS})
        own = settings.model_copy(update={"seed": trial.seed, "quality": quality})
        changes = trial.choice.model_dump() | {"steps": self.steps}
        job = replace(self.plan, settings=own).generator(
            self.spec, changes, self.warm_start.folder, self.stage, trial.number
        )
        title = f"trial {trial.number}"
        return replace(job, title=title if trial.seed == settings.seed else f"{title}, second seed")

    def trial_folders(self) -> list[Folder]:
        """List the folders of every trial that has begun on this class, in any sweep."""
        stage = self.plan.out / self.stage
        files = [name for name in stage.files() if name.endswith(f"/{Trial.FILE}")]
        return [stage / name.partition("/")[0] for name in files]

    def first_round(self) -> Search:
        settings = self.plan.settings
        given = self._format_1_trials or self.controls
        trials = settings.sweep.trials
        return Search(self.space, given, trials, settings.seed, self.job, stop_early=True)

    def second_round(self, finalists: Sequence[Standing]) -> Search:
        seed = self.plan.settings.seed + 1
        given = [Trial(number=row.number, seed=seed, choice=row.choice) for row in finalists]
        return Search(self.space, given, len(given), seed, self.job, stop_early=False)

    def rank(self, results: Results) -> list[Standing]:
        numbers = sorted({trial.number for trial, _ in results})
        by_number = [[pair for pair in results if pair[0].number == n] for n in numbers]
        return ranked([self._standing(seeds) for seeds in by_number])

    def stored_ranking(self) -> Ranking | None:
        """Return the ranking of this very sweep, if it has ended."""
        if self.warm_start.timed and not self.warm_start.finished:
            return None
        ranking = Ranking.find(self.plan.out / layout.SWEEP)
        if ranking and ranking.inputs == self._inputs and self.plan.out.has(layout.BEST_SETTINGS):
            return ranking
        return None

    def write_results(self, standings: list[Standing], failures: Sequence[Failure]) -> Ranking:
        """Write `best.yaml`. With no failure, also write the ranking, which ends the sweep."""
        if not standings[0].can_win:
            cause = failures[0] if failures else "Each diverged, collapsed or copied its examples."
            raise StageError(f"No trial gave a sound generator. {cause}")
        folder = self.plan.out / layout.SWEEP
        folder.remove(Ranking.FILE)  # An earlier sweep's ranking must not vouch for this winner.
        chosen = standings[0].choice.model_dump(mode="json", include=set(self.space.settings))
        best = {"generator": {"architecture": self.plan.settings.generator.architecture} | chosen}
        text = "# The winner of coalray sweep, for --config.\n"
        text += yaml.safe_dump(best, default_flow_style=None)
        self.plan.out.write(layout.BEST_SETTINGS, text.encode())
        ranking = Ranking(
            inputs=self._inputs,
            label=self.spec.title,
            standings=standings,
            settings=self.space.settings,
        )
        if not failures:
            ranking.save(folder)
        return ranking

    @cached_property
    def _format_1_trials(self) -> list[Trial]:
        """Every trial of a sweep that the first release began, or none for any other sweep."""
        if "dsam" not in self.space.settings:  # That release always searched its placement.
            return []
        settings = self.plan.settings
        trials = self._numbered(format_1_choices(self.space, settings.sweep.trials, settings.seed))
        drawn = trials[len(self.space.controls) :]
        begun = not drawn or any(self.job(trial).folder.has(Trial.FILE) for trial in drawn)
        return trials if begun else []

    @property
    def _inputs(self) -> str:
        given = self.first_round().given
        folders = [self.plan.within(self.job(trial).folder) for trial in given]
        if self._format_1_trials:
            return fingerprint(folders)
        return fingerprint(folders, settings_identity(self.plan.settings.sweep, {"steps"}))

    def _numbered(self, choices: Sequence[Choice]) -> list[Trial]:
        seed = self.plan.settings.seed
        return [Trial(number=n, seed=seed, choice=c) for n, c in enumerate(choices, start=1)]

    def _standing(self, seeds: Results) -> Standing:
        folders = [self.job(trial).folder for trial, _ in seeds]
        trial, failure = seeds[0]
        manifests = [found for found in map(GeneratorManifest.find, folders) if found]
        stored = [found for found in map(Trial.find, folders) if found]
        diverged_late = any(m.training.diverged_after is not None for m in manifests)
        state: TrialState
        if diverged_late or any(one.diverged for one in stored):
            state = "diverged"
        elif manifests:
            state = "finished"
        else:
            state = "failed" if failure else "stopped early"
        evaluations = (History.find(folders[0]) or History()).evaluations
        return Standing(
            number=trial.number,
            choice=trial.choice,
            state=state,
            qualities=[manifest.quality for manifest in manifests],
            last_score=evaluations[-1]["score"] if evaluations else None,
        )

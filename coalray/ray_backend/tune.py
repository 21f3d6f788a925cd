"""A sweep's trials on Ray Tune, with random search and ASHA (Li et al., 2020).

A trial is a plain function. A trainer inside a trial would deadlock a small cluster, where the
trials' drivers hold every core, and would take half a minute to start.
"""

import logging
import os
from collections.abc import Mapping
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler, TrialScheduler
from ray.tune.search import BasicVariantGenerator

from coalray.config.settings import ClusterSettings
from coalray.gan.job import GeneratorJob
from coalray.gan.trials import EVALUATIONS, Choice, Trial, placement_name, two_digits
from coalray.pipeline.backend import Search
from coalray.pipeline.display import Board, Display
from coalray.pipeline.request import Failure
from coalray.ray_backend.logs import Log, cause_of, new_log_name
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.storage import new_scratch_name, ray_storage
from coalray.ray_backend.training.worker import announce, assigned_device, gpu_fault
from coalray.store.folder import Folder
from coalray.training.distributed import DistributedContext
from coalray.training.history import History, StepMetrics
from coalray.training.loop import Attempt, DivergedError
from coalray.training.process import tune_torch

_GRACE_PERIOD = 2
"""ASHA stops the worse half after this evaluation, and again after twice as many."""

Config = Mapping[str, Any]


def run_trials(
    search: Search,
    placement: Placement,
    settings: ClusterSettings,
    scratch: Folder,
    display: Display,
) -> list[tuple[Trial, Failure | None]]:
    os.environ.update(
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        RAY_AIR_NEW_OUTPUT="0",  # It prints a banner at any verbosity.
        TUNE_DISABLE_SIGINT_HANDLER="1",
        TUNE_DISABLE_STRICT_METRIC_CHECKING="1",  # The last report has no score.
        TUNE_GLOBAL_CHECKPOINT_S="86400",  # Resuming rests on the trials' own checkpoints.
        TUNE_MAX_PENDING_TRIALS_PG=str(placement.at_once),
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    log_name = new_log_name()
    trainable = tune.with_parameters(
        _run_trial,
        search=search,
        log_name=log_name,
        cpus=placement.cpus,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
    titles = {str(trial.number): search.job_for(trial).title for trial in search.given}
    titles |= {str(number): f"trial {number}" for number in _numbers_to_draw(search)}
    controls = len(search.space.controls)
    with display.board(titles) as board:
        grid = tune.Tuner(
            tune.with_resources(trainable, {"cpu": placement.cpus, "gpu": placement.gpus}),
            param_space=param_space(search),
            tune_config=tune.TuneConfig(
                search_alg=searcher(search, placement.at_once),
                num_samples=search.trials,
                scheduler=AshaSparingControls(controls) if search.stop_early else None,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                name=new_scratch_name(),
                failure_config=tune.FailureConfig(max_failures=settings.retries),
                callbacks=[_ShowProgress(board)],
                verbose=0,
                **ray_storage(scratch),
            ),
        ).fit()

    results: list[tuple[Trial, Failure | None]] = []
    for index in range(len(grid)):
        trial, error = trial_for(grid[index].config or {}, search), grid[index].error
        job, fault = search.job_for(trial), (grid[index].metrics or {}).get("gpu_fault")
        failure = None
        if fault:
            failure = Failure(job.title, fault)
        elif error:
            log = _log_of(job, trial, log_name).write_failure(error)
            failure = Failure(job.title, cause_of(error), log)
        results.append((trial, failure))
    return results


def param_space(search: Search) -> dict[str, Any]:
    """Describe the search to Tune. A placement is a string, so that Tune can tabulate it."""
    numbers = iter([*(trial.number for trial in search.given), *_numbers_to_draw(search)])
    space: dict[str, Any] = search.space.controls[0].model_dump()
    for name, (lower, upper) in search.space.ranges.items():
        space[name] = tune.loguniform(lower, upper)
    space["dsam"] = tune.choice([placement_name(blocks) for blocks in search.space.placements])
    space["number"] = tune.sample_from(lambda config: next(numbers))
    return space


def searcher(search: Search, at_once: int) -> BasicVariantGenerator:
    """Seed the draws, so that a resumed or larger sweep meets the trials that are already done."""
    points = [
        trial.choice.model_dump() | {"dsam": trial.choice.placement} for trial in search.given
    ]
    return BasicVariantGenerator(
        points_to_evaluate=points, max_concurrent=at_once, random_state=search.seed
    )


def trial_for(config: Config, search: Search) -> Trial:
    """Return the trial that one of Tune's configurations stands for."""
    for trial in search.given:
        if trial.number == config["number"]:
            return trial
    placements = {placement_name(blocks): blocks for blocks in search.space.placements}
    drawn = {name: two_digits(config[name]) for name in search.space.ranges}
    choice = Choice.model_validate({**config, **drawn, "dsam": placements[config["dsam"]]})
    return Trial(number=config["number"], seed=search.seed, choice=choice)


def _log_of(job: GeneratorJob, trial: Trial, log_name: str) -> Log:
    return Log(job.folder, f"{log_name}-{trial.number:04d}")


def _numbers_to_draw(search: Search) -> range:
    return range(len(search.given) + 1, search.trials + 1)


def _run_trial(
    config: Config, search: Search, log_name: str, cpus: float, checkpoint_seconds: float
) -> None:
    """Train one trial. After a restart it reports its earlier evaluations again, and goes on."""
    trial = trial_for(config, search)
    job, scores = search.job_for(trial), []

    def report(metrics: StepMetrics) -> None:
        scores.append(metrics["score"])
        if len(scores) < EVALUATIONS:  # A trial that has taken every step is not to be stopped.
            tune.report({"evaluation": len(scores), "score": min(scores)})

    if job.finished or (Trial.find(job.folder) or trial).diverged:
        for metrics in (History.find(job.folder) or History()).evaluations:
            report(metrics)
    else:
        fault = gpu_fault()
        if fault:  # If this were raised, Tune would restart the trial, only to fail alike.
            tune.report({"ended": "failed", "gpu_fault": fault})
            return
        trial.save(job.folder)
        with _log_of(job, trial, log_name).capture():
            tune_torch(cpus)
            announce(job, assigned_device())
            try:
                attempt = Attempt(checkpoint_seconds, on_evaluation=report)
                job.run(DistributedContext(assigned_device()), attempt)
            except DivergedError:
                trial.model_copy(update={"diverged": True}).save(job.folder)
    tune.report({"ended": "done" if job.finished else "diverged"})


class AshaSparingControls(ASHAScheduler):
    """ASHA that lets the first trials, the controls, finish. The others are read against them."""

    def __init__(self, controls: int) -> None:
        super().__init__(
            time_attr="evaluation",
            metric="score",
            mode="min",
            max_t=EVALUATIONS,
            grace_period=_GRACE_PERIOD,
            reduction_factor=2,
        )
        self._controls = controls

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return TrialScheduler.CONTINUE if trial.config["number"] <= self._controls else decision


class _ShowProgress(tune.Callback):
    def __init__(self, board: Board) -> None:
        self._board = board

    def __getstate__(self) -> dict[str, Any]:
        """Pickle nothing. Tune pickles its callbacks for `Tuner.restore`, which is never used."""
        return {}

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._show(trial, "starting", {})

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if "ended" not in result:
            self._show(trial, "training", result)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        if "ended" in trial.last_result:
            self._board.show(str(trial.config["number"]), trial.last_result["ended"], 1)
        else:
            self._show(trial, "stopped", trial.last_result)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._show(trial, "failed", {})

    def _show(self, trial: Any, state: str, result: Config) -> None:
        done = result.get("evaluation", 0)
        detail = f"evaluation {done}/{EVALUATIONS}  score {result['score']:.4f}" if done else ""
        self._board.show(str(trial.config["number"]), state, done / EVALUATIONS, detail)

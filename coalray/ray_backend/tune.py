"""Generator jobs as Ray Tune trials, with ASHA.

A trial is a plain function. A trainer inside a trial would deadlock a small cluster, where the
trials' drivers hold every core, and take half a minute to start.
"""

import logging
import os
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from coalray.config.settings import ClusterSettings
from coalray.gan.job import GeneratorJob
from coalray.gan.trials import CONTROLS, Trial
from coalray.pipeline.display import Board, Display
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.storage import ray_storage
from coalray.ray_backend.worker import assigned_device
from coalray.store.folder import Folder
from coalray.training.distributed import DistributedContext
from coalray.training.history import History, StepMetrics
from coalray.training.loop import Attempt, DivergedError
from coalray.training.process import tune_torch

REVIEWS = 6
_FIRST_CUT = 2
"""The worse half stops after this review, and again after twice as many."""


def run_trials(
    trials: Sequence[tuple[Trial, GeneratorJob]],
    placement: Placement,
    settings: ClusterSettings,
    scratch: Folder,
    display: Display,
    prune: bool,
) -> dict[str, str]:
    """Gives, by title, why any trial failed. One that diverges has not failed: that is a result."""
    os.environ.update(
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        RAY_AIR_NEW_OUTPUT="0",  # It prints a banner at any verbosity.
        TUNE_DISABLE_SIGINT_HANDLER="1",
        TUNE_DISABLE_STRICT_METRIC_CHECKING="1",  # The last report has no score.
        TUNE_GLOBAL_CHECKPOINT_S="86400",  # Resuming rests on the trials' own checkpoints.
        TUNE_MAX_PENDING_TRIALS_PG=str(placement.at_once),
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    function = partial(_run, trials=trials, cpus=placement.cpus, every=settings.checkpoint_seconds)
    titles = [job.title for _, job in trials]
    with display.board(titles) as board:
        results = tune.Tuner(
            tune.with_resources(function, {"cpu": placement.cpus, "gpu": placement.gpus}),
            param_space={"index": tune.grid_search(list(range(len(trials))))},
            tune_config=tune.TuneConfig(
                scheduler=_SparingControls() if prune else None,
                max_concurrent_trials=placement.at_once,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                name=f"coalray-{uuid.uuid4().hex[:12]}",
                failure_config=tune.FailureConfig(max_failures=settings.retries),
                callbacks=[_Lines(board, titles)],
                verbose=0,
                **ray_storage(scratch),
            ),
        ).fit()
    return {
        titles[result.config["index"]]: str(getattr(result.error, "cause", result.error))[:300]
        for result in map(results.__getitem__, range(len(results)))
        if result.error and result.config
    }


def _run(
    config: Mapping[str, int],
    trials: Sequence[tuple[Trial, GeneratorJob]],
    cpus: float,
    every: float,
) -> None:
    """After a restart, a trial tells ASHA its earlier reviews again, and goes on from there."""
    trial, job = trials[config["index"]]
    scores: list[float] = []

    def tell(point: StepMetrics) -> None:
        scores.append(point["score"])
        if len(scores) < REVIEWS:  # a trial that has taken every step is not stopped
            tune.report({"review": len(scores), "score": min(scores)})

    if job.finished or (Trial.find(job.folder) or trial).diverged:
        for point in (History.find(job.folder) or History()).evaluations:
            tell(point)
    else:
        trial.save(job.folder)
        tune_torch(cpus)
        try:
            job.run(DistributedContext(assigned_device()), Attempt(every, on_evaluation=tell))
        except DivergedError:
            trial.model_copy(update={"diverged": True}).save(job.folder)
    tune.report({"ended": "done" if job.finished else "diverged"})


class _SparingControls(ASHAScheduler):
    def __init__(self) -> None:
        super().__init__("review", "score", "min", REVIEWS, _FIRST_CUT, reduction_factor=2)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        verdict = super().on_trial_result(tune_controller, trial, result)
        return TrialScheduler.CONTINUE if trial.config["index"] < CONTROLS else verdict


class _Lines(tune.Callback):
    def __init__(self, board: Board, titles: Sequence[str]) -> None:
        self._board, self._titles = board, titles

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for `Tuner.restore`, which is never used."""
        return {}

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._show(trial, "starting", {})

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if "ended" not in result:
            self._show(trial, "training", result)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        if ended := trial.last_result.get("ended"):
            self._board.show(self._titles[trial.config["index"]], ended, 1)
        else:
            self._show(trial, "stopped", trial.last_result)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._show(trial, "failed", {})

    def _show(self, trial: Any, state: str, result: Mapping[str, Any]) -> None:
        review = result.get("review", 0)
        detail = f"review {review}/{REVIEWS}  score {result['score']:.4f}" if review else ""
        self._board.show(self._titles[trial.config["index"]], state, review / REVIEWS, detail)

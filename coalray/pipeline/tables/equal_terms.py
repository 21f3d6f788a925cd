"""Giving every training of a table the same hardware and, under `--minutes`, the same time."""

import math
import time
from collections.abc import Sequence

from coalray.config.settings import ClusterSettings
from coalray.detector.job import DetectorJob
from coalray.errors import UserError
from coalray.pipeline.backend import Backend
from coalray.pipeline.minutes.clock import seconds_to_score
from coalray.pipeline.tables.lineup import Lineup
from coalray.training.job import AnyJob

_LEAST_SECONDS = 5
# These overheads are estimates. An error in them moves the command's end, and no training's time.
_COMMAND_SECONDS = 20
_JOB_SECONDS = 10


def equal_hardware(
    jobs: Sequence[AnyJob], cluster: ClusterSettings, backend: Backend
) -> ClusterSettings:
    """Return the settings that give each job the same, however few of the jobs are left.

    Trainers share no GPU, because the last one would have all of it.
    """
    alone = cluster.model_copy(update={"workers": cluster.workers or 1, "trainers_per_gpu": 1})
    return backend.pin(jobs, alone)


def equal_seconds(lineup: Lineup, backend: Backend) -> float | None:
    """Return how long each job trains, or None without `--minutes`.

    A last round that does not fill its slots counts as a whole one.
    """
    if lineup.minutes is None:
        return None
    plan, jobs = lineup.plan, lineup.jobs().all()
    slots = backend.capacity(jobs, equal_hardware(jobs, plan.settings.cluster, backend)).slots
    rounds = math.ceil(len(jobs) / slots)

    kept_back: float = _COMMAND_SECONDS + rounds * _JOB_SECONDS
    for job in jobs:
        if isinstance(job, DetectorJob):
            validation = seconds_to_score(job.setup, len(plan.data.split("val")))
            held_out = seconds_to_score(job.setup, len(plan.data.split(plan.held_out)))
            kept_back += validation * rounds / len(jobs) + held_out
    spent = time.monotonic() - plan.started
    seconds = (60 * lineup.minutes - spent - kept_back) / rounds
    if seconds < _LEAST_SECONDS:
        least = math.ceil((spent + kept_back + rounds * _LEAST_SECONDS) / 60)
        raise UserError(
            f"--minutes {lineup.minutes:g} is too short for {len(jobs)} trainings, {slots} at a "
            f"time. Give at least {least}, or fewer models."
        )
    return round(seconds, 1)

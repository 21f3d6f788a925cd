"""The Ray cluster as one command uses it: started or joined on first use, and given jobs."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from coalray.config.settings import ClusterSettings
from coalray.pipeline.display import Display
from coalray.pipeline.request import Request
from coalray.pipeline.sweep import Trials
from coalray.ray_backend.connect import connect
from coalray.ray_backend.data import generate
from coalray.ray_backend.nodes import check_shared, cluster_nodes, gpus_up, wait_for_a_worker
from coalray.ray_backend.placement import Node, Placement, place
from coalray.ray_backend.train import train_all
from coalray.ray_backend.tune import run_trials
from coalray.store.folder import Folder
from coalray.synth.job import SynthJob
from coalray.training.job import AnyJob
from coalray.training.process import WORKER_ENVIRONMENT

Failures = dict[str, str]
"""By trainer, the cause."""


@dataclass
class Crew:
    request: Request
    display: Display
    cleanup: ExitStack

    @cached_property
    def nodes(self) -> list[Node]:
        """The first use starts or joins Ray, so a finished run never does."""
        # Tune has no way to give its trials an environment of their own.
        self.cleanup.enter_context(
            connect(WORKER_ENVIRONMENT if self.request.goal == "sweep" else None)
        )
        wait_for_a_worker(self.display.say)
        check_shared(self.request.out)
        return cluster_nodes()

    def place(self, jobs: Sequence[AnyJob], cluster: ClusterSettings) -> Placement:
        return place([job.batch for job in jobs], self.nodes, cluster, gpus_up())

    def place_trials(self, trials: Trials, cluster: ClusterSettings) -> Placement:
        return place([job.batch for _, job in trials], self.nodes, _one_worker_each(cluster))

    def train(
        self,
        jobs: Sequence[AnyJob],
        placement: Placement,
        cluster: ClusterSettings,
        deadlines: Mapping[str, float],
    ) -> Failures:
        return train_all(
            jobs, placement, cluster, self._scratch, self.display, self.cleanup, deadlines
        )

    def tune(self, trials: Trials, cluster: ClusterSettings, prune: bool) -> Failures:
        placement, scratch = self.place_trials(trials, cluster), self._scratch / "tune"
        failures = run_trials(
            trials, placement, _one_worker_each(cluster), scratch, self.display, prune
        )
        scratch.clear()
        return failures

    def generate(self, job: SynthJob, cluster: ClusterSettings) -> None:
        generate(job, place([2] * job.parts, self.nodes, _one_worker_each(cluster)), self.display)

    @cached_property
    def _scratch(self) -> Folder:
        """For Ray's own state. Whatever a killed command left there goes."""
        (scratch := self.request.out / "scratch").clear()
        return scratch


def _one_worker_each(cluster: ClusterSettings) -> ClusterSettings:
    return cluster.model_copy(update={"workers": 1})

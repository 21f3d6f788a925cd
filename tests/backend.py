"""A backend that does the work in this process, so that the pipeline is tested without Ray."""

from contextlib import AbstractContextManager

import torch

from coalray.training.distributed import DistributedContext
from coalray.training.loop import Attempt


class LocalBackend(AbstractContextManager):
    def __init__(self):
        self.changes = []
        """Each job passes through these functions before it runs."""
        self.trained = []

    def __exit__(self, *_):
        return None

    def has_gpus(self):
        return False

    def slots(self, jobs, cluster):
        return 1

    def train(self, jobs, cluster, deadlines):
        for job in jobs:
            self.trained.append(job)
            for change in self.changes:
                job = change(job)  # noqa: PLW2901
            job.run(DistributedContext(), Attempt())
        return []

    def generate(self, job, cluster):
        for part in job.missing_parts():
            job.make(part, job.mixer(torch.device("cpu")))
        job.finish()

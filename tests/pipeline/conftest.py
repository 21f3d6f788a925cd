import pytest
import torch

from coalray.ray_backend import backend
from coalray.ray_backend.placement import Node
from coalray.training.distributed import DistributedContext


@pytest.fixture
def in_this_process(monkeypatch):
    """Stages run here and not on Ray. A job passes through each function in the list first."""
    changes = []

    def train(jobs, *_):
        for job in jobs:
            for change in changes:
                job = change(job)  # noqa: PLW2901
            job.run(DistributedContext())
        return {}

    def generate(job, *_):
        job.make(0, job.mixer(torch.device("cpu")))
        job.finish()

    monkeypatch.setattr(backend.Crew, "nodes", [Node(1, 0)])
    monkeypatch.setattr(backend, "gpus_up", lambda: 0)
    monkeypatch.setattr(backend, "train_all", train)
    monkeypatch.setattr(backend, "generate", generate)
    return changes

import pytest
import torch

from coalray.pipeline import crew
from coalray.pipeline.placement import Node
from coalray.training.replica import Replica


@pytest.fixture
def in_this_process(monkeypatch):
    """Stages run here and not on Ray. A job passes through each function in the list first."""
    changes = []

    def train(jobs, *_):
        for job in jobs:
            for change in changes:
                job = change(job)  # noqa: PLW2901
            job.run(Replica())
        return {}

    def generate(job, *_):
        job.make(0, job.mixer(torch.device("cpu")))
        job.finish()

    monkeypatch.setattr(crew.Crew, "nodes", [Node(1, 0)])
    monkeypatch.setattr(crew, "gpus_up", lambda: 0)
    monkeypatch.setattr(crew, "train_all", train)
    monkeypatch.setattr(crew, "generate", generate)
    return changes

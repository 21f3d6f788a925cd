"""When a step is run, recorded and replayed. `benchmarks.gpu` checks replays on a real GPU."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import pytest
import torch

from coalray.training.cuda_graphs import GraphedStep, can_replay
from coalray.training.distributed import DistributedContext


class Step:
    """A `GraphedStep` on the CPU, with graphs that only note what is asked of them."""

    def __init__(self, monkeypatch):
        self.calls = []
        graph = mock.Mock(replay=lambda: self.calls.append("replay"))
        cuda = mock.Mock(CUDAGraph=lambda: graph, graph=self._recording, stream=nullcontext)
        monkeypatch.setattr("coalray.training.cuda_graphs.can_replay", lambda _: True)
        monkeypatch.setattr("coalray.training.cuda_graphs.torch", mock.Mock(wraps=torch, cuda=cuda))
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=0.5)
        (self.group,) = optimizer.param_groups
        self._graphed = GraphedStep(DistributedContext(), [optimizer])

    def __call__(self, batch, variant=None):
        self.calls = []
        return self._graphed(self._update, [batch], variant)

    @contextmanager
    def _recording(self, *_, **__):
        self.calls.append("record")
        yield

    def _update(self, batch):
        self.calls.append("run")
        return {"batch": batch, "rate": torch.as_tensor(self.group["lr"])}


@pytest.fixture
def step(monkeypatch):
    return Step(monkeypatch)


def test_only_a_lone_worker_on_a_gpu_replays():
    gpu = torch.device("cuda")
    assert can_replay(DistributedContext(gpu))
    assert not can_replay(DistributedContext(gpu, world_size=2))
    assert not can_replay(DistributedContext())


def test_a_replay_reads_its_own_batch_and_rate_and_spoils_no_earlier_result(step):
    before, results = dict(step.group), []
    for number in range(4):
        step.group["lr"] = number / 4
        results.append(step(torch.tensor([number])))
    assert step.calls == ["replay"]
    assert [int(result["batch"]) for result in results] == [0, 1, 2, 3]
    assert [float(result["rate"]) for result in results] == [0, 0.25, 0.5, 0.75]
    assert step.group == before | {"lr": 0.75}


@pytest.mark.parametrize("rows, variant", [(2, None), (1, "penalised")])
def test_another_shape_or_variant_is_run_first_and_then_has_its_own_graph(step, rows, variant):
    def calls(*arguments):
        step(*arguments)
        return " ".join(step.calls)

    first, other = [torch.zeros(1)], [torch.zeros(rows), variant]
    assert [calls(*first) for _ in range(3)] == ["run", "record run replay", "replay"]
    assert calls(*other) == "run"
    assert [calls(*first), calls(*other)] == ["record run replay"] * 2
    assert [calls(*first), calls(*other)] == ["replay"] * 2

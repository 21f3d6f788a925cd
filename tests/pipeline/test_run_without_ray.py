"""A run's order and its repairs, with the stages done in this process."""

import pytest
import torch

from coalray.cli.training import train
from coalray.data.shards import Shards
from coalray.data.storage import open_folder
from coalray.pipeline import run
from coalray.pipeline.placement import Node
from coalray.pipeline.run_file import RunFile
from coalray.training.replica import Replica
from tests.jobs import collapse, with_hook


@pytest.mark.slow
def test_a_collapsed_generator_is_left_out_and_damage_is_redone(
    demo, tmp_path, monkeypatch, capsys
):
    def train_here(jobs, *_):
        for job in jobs:
            with_hook(job, lambda t, _, job=job: job.title == "wood" and collapse(t)).run(Replica())
        return {}

    def generate_here(job, *_):
        job.make(0, job.composer(torch.device("cpu")))
        job.finish()

    monkeypatch.setattr(run._Run, "_nodes", [Node(1, 0)])
    monkeypatch.setattr(run, "gpus_up", lambda: 0)
    monkeypatch.setattr(run, "train_all", train_here)
    monkeypatch.setattr(run, "generate", generate_here)
    brief = {"generator.steps": 2, "quality.reviews": 1}
    train("synthetic", str(demo), str(tmp_path), "smoke", brief, None)
    assert "The wood generator is collapsed: its images are not used." in capsys.readouterr().out
    out = open_folder(tmp_path)
    outputs = RunFile.load(out).outputs
    real = {
        item.box for s in Shards(out / outputs["dataset"]).samples("train") for item in s.objects
    }
    made = [item for s in Shards(out / outputs["synthetic"]).samples("train") for item in s.objects]
    assert {item.label for item in made if item.box not in real} == {
        "bag",
        "coal",
        "gangue",
        "iron",
    }

    # A damaged shard, generator and dataset are each named and made again, as they were.
    before = {name: out.read(name) for name in out.files() if name.endswith(("arrow", "tensors"))}
    damaged = [
        f"{outputs['synthetic']}/train-00000-00000.arrow",
        f"{outputs['generators/coal']}/generator.safetensors",
        f"{outputs['dataset']}/train-00000.arrow",
    ]
    for name in damaged:
        out.write(name, before[name][:-100])
    train("synthetic", str(demo), str(tmp_path), "smoke", brief, None)
    said = capsys.readouterr().err
    assert all(f"{name} does not match its checksum. It is made again." in said for name in damaged)
    assert {name: out.read(name) for name in before} == before

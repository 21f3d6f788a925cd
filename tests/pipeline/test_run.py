"""A run's order and its repairs, with the stages done in this process."""

import pytest

from coalray.cli.training import train
from coalray.data.shards import Shards
from coalray.store.address import open_folder
from coalray.store.run_file import RunFile
from tests.jobs import collapse, with_hook


@pytest.mark.slow
def test_a_collapsed_generator_is_left_out_and_damage_is_redone(
    demo, tmp_path, local_backend, capsys
):
    local_backend.changes.append(
        lambda job: with_hook(job, lambda t, _: job.title == "wood" and collapse(t))
    )
    brief = {
        "generator.steps": 30,
        "quality.reviews": 1,
        "synth.mix": "gan",
        "synth.scene_share": 0,
    }
    brief["synth.real_objects"] = False
    train("synthetic", [str(demo)], str(tmp_path), "smoke", brief, None)
    assert "The wood generator is collapsed: its images are not used." in capsys.readouterr().out
    out = open_folder(tmp_path)
    outputs = RunFile.load(out).outputs
    made = [item for s in Shards(out / outputs["synthetic"]).samples("train") for item in s.objects]
    assert {item.label for item in made} == {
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
    train("synthetic", [str(demo)], str(tmp_path), "smoke", brief, None)
    said = capsys.readouterr().err
    assert all(f"{name} does not match its checksum. It is made again." in said for name in damaged)
    assert {name: out.read(name) for name in before} == before

"""A run's order and its repairs, with the stages done in this process."""

import pytest

from coalray.cli.training.execute import train
from coalray.data.shards import Shards
from coalray.pipeline.versions import publishing
from coalray.report import charts
from coalray.report.results import RunMetrics
from coalray.store.address import open_folder
from coalray.store.run_file import RunFile
from tests.backend import command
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


@pytest.mark.slow
@pytest.mark.parametrize(
    "mix, titles",
    [
        ("paste", ["detector: paste"]),
        ("gan", ["detector: traditional", "wood", "detector: gan"]),
        ("paste+gan", ["detector: paste", "wood", "detector: paste+gan"]),
    ],
)
def test_one_detector_takes_in_images_as_they_become_ready(
    one_class, tmp_path, local_backend, capsys, mix, titles
):
    brief = {"generator.steps": 30, "quality.reviews": 1, "detector.steps": 2, "synth.images": 8}
    options = brief | {"run.one_detector": True, "synth.mix": mix, "synth.scene_share": 0}
    train("model", [str(one_class)], str(tmp_path), "smoke", options, None)
    first, last = local_backend.trained[0], local_backend.trained[-1]
    assert [job.title for job in local_backend.trained] == titles
    assert last.start == (first.model if last != first else None)

    # With no control, neither the terminal nor the report may claim a gain.
    said = capsys.readouterr().out
    assert "changed AP" not in said and "`coalray compare` measures" in said
    assert "multi" not in said
    assert "were not compared" in (tmp_path / "report.html").read_text()
    assert RunMetrics.load(open_folder(tmp_path)).synthetic_gain is None
    command("clean", tmp_path)
    assert "Nothing to do" in command("run", one_class, "--out", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("trained", [False, True], ids=["too few examples", "collapsed"])
def test_with_no_usable_generator_the_detector_gets_the_time(
    one_class, tmp_path, local_backend, trained, monkeypatch
):
    shown, draw = [], charts.losses
    monkeypatch.setattr(
        charts, "losses", lambda names, continued: shown.append([*names]) or draw(names, continued)
    )
    # On a tie the first half would be delivered, so let the second half win.
    monkeypatch.setattr(publishing, "validation_ap", lambda job: job.start is not None)
    local_backend.changes.append(
        lambda job: with_hook(job, lambda t, _: collapse(t)) if job.title == "wood" else job
    )
    options = {"quality.reviews": 1, "synth.images": 8, "run.one_detector": True}
    options["generator.min_examples"] = 10 if trained else 1000
    train("model", [str(one_class)], str(tmp_path), "smoke", options, 10)
    assert local_backend.trained[-1].title == "detector: paste"
    assert len(local_backend.trained) == (3 if trained else 1)
    assert local_backend.seconds[-1] > 500
    # The loss chart shows both halves of a training, even though they are of one arm.
    assert shown == [["paste", "paste, continued"] if trained else ["paste"]]
    assert "Nothing to do" in command("run", one_class, "--out", tmp_path)

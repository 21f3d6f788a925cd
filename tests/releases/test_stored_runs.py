"""What users stored with each release opens whole. `make.py` made the archives."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from coalray.cli.main import app
from coalray.gan.stored import load_generator
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.store import fingerprints
from coalray.store.address import open_folder
from coalray.store.run_file import RunFile
from coalray.training.history import Trained


def coalray(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def outputs():
    """Every stored file but those that say which version of coalray last looked at the run."""
    files = (path for path in Path().rglob("*") if path.is_file())
    return {
        path: path.read_bytes() for path in files if path.name not in ("run.json", "report.html")
    }


@pytest.mark.parametrize("name", ["run", "compare", "sweep", "timed"])
def test_a_finished_command_has_nothing_to_do(commands, local_backend, name):
    before = outputs()
    assert coalray(*commands[name]).startswith("Nothing to do")
    assert local_backend.trained == []
    assert outputs() == before


def test_a_model_gives_the_same_boxes(commands):
    coalray("predict", "run", "photos", "--out", "again", "--confidence", "0.001")
    then, now = (
        json.loads(Path(f, "predictions.json").read_text()) for f in ("predicted", "again")
    )
    assert then.keys() == now.keys()
    for name, reply in then.items():
        # Another CPU rounds differently, which may reorder this barely trained model's boxes.
        boxes = [pytest.approx(box, abs=0.05) for box in now[name]["predictions"]]
        assert reply["predictions"][0] in boxes
        assert sum(box in boxes for box in reply["predictions"]) >= 0.9 * len(boxes)


def test_generators_load_and_images_export(commands):
    run = open_folder("run")
    assert load_generator(run / RunFile.load(run).outputs["generators/wood"])[0].label == "wood"
    assert "16 real" in coalray("export", "run", "--format", "coco", "--out", "exported")


@pytest.mark.slow
def test_a_half_finished_run_resumes(commands, local_backend):
    newest = {
        path.parents[1]: int(path.name[:9]) for path in sorted(Path().glob("half/*/*/*/*/0*s"))
    }
    assert coalray(*commands["half"]).startswith("Finished")
    records = {path: Trained.load(open_folder(path)).training for path in newest}
    assert {path: record.resumed_from for path, record in records.items()} == newest
    assert len(newest) == 2 and all(0 < step < 300 for step in newest.values())


def test_a_new_algorithm_leaves_a_finished_run_alone_and_redoes_a_changed_one(
    commands, local_backend, monkeypatch
):
    monkeypatch.setitem(fingerprints.ALGORITHMS, "generator", 99)
    assert coalray(*commands["run"]).startswith("Nothing to do")
    coalray(*commands["run"], "--set", "synth.images=3")
    assert [job.title for job in local_backend.trained] == ["wood", "detector: paste+gan"]
    assert RunFile.load(open_folder("run")).algorithms["generator"] == 99


def test_a_model_with_unknown_fields_opens_and_keeps_them(commands):
    card = json.loads(Path("run/model/model.json").read_text())
    card["network"]["a_later_setting"] = 3
    Path("run/model/model.json").write_text(json.dumps(card | {"approved_by": "shift B"}))
    assert Detector.load("run").card.classes == ["wood"]
    coalray("thresholds", "run", "--out", "copy")
    assert ModelCard.load(open_folder("copy")).model_extra == {"approved_by": "shift B"}

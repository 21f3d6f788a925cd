"""A plant's second week: retraining into a run whose model is being served."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

from coalray.data.demo import LABELS, draw_demo
from coalray.errors import UserError
from coalray.inference.card import ModelCard
from coalray.store.address import open_folder
from coalray.store.run_file import RunFile
from tests.backend import command

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("first week")]


def live():
    return ModelCard.load(open_folder("run/model"))


def version(number):
    return ModelCard.load(open_folder(f"run/models/{number}"))


def edit_labels(change):
    document = json.loads(Path("photos", LABELS).read_text())
    change(document)
    Path("photos", LABELS).write_text(json.dumps(document))


def add_a_class(document):
    """Add five photos of a magenta disc, under a name that sorts before the other classes."""
    document["categories"].append({"id": 99, "name": "anchor"})
    for number in range(5):
        picture = Image.effect_noise((320, 240), 20 + number).convert("RGB")
        left = 30 + 40 * number
        ImageDraw.Draw(picture).ellipse((left, 80, left + 60, 140), "magenta")
        name = f"anchor-{'abcde'[number]}.png"
        picture.save(f"photos/{name}")
        document["images"].append({"id": 900 + number, "file_name": name})
        document["annotations"].append(
            {"image_id": 900 + number, "category_id": 99, "bbox": [left, 80, 60, 60]}
        )


def test_a_worse_model_is_kept_but_goes_live_only_when_it_is_promoted(retrain):
    good = live()
    said = retrain("--set", "detector.steps=5")
    assert "detector.steps from 300 to 5. That redoes the detectors (traditional)." in said
    assert "Version 1 stays live. This model is version 2, and on the" in said
    assert "To make it live anyway: coalray promote run 2" in said
    assert live() == good and good.version == 1
    assert json.loads(Path("run/metrics.json").read_text())["version"] == 1
    listed = json.loads(command("models", "run", "--json"))
    assert [(row["number"], row["live"]) for row in listed] == [(1, True), (2, False)]
    assert [row["settings"]["detector"]["steps"] for row in listed] == [300, 5]
    assert "Version 2 did not go live" in command("models", "run")

    comparison = json.loads(
        command("evaluate", "run/models/2", "photos", "--against", "run", "--json")
    )
    assert comparison["photos"] == good.scores["test"].photos
    assert comparison["overall"]["other_ap"] == pytest.approx(good.scores["test"].ap, abs=2e-4)
    assert comparison["overall"]["high"] < 0

    assert "To go back: coalray promote run 1" in command("promote", "run", 2)
    assert live() == version(2)
    command("promote", "run", 1)
    assert "Nothing to do" in retrain() and live() == good
    with pytest.raises(UserError, match="has no version 7"):
        command("promote", "run", 7)


def test_a_better_model_goes_live_and_repeating_its_command_does_not_undo_a_rollback(retrain):
    retrain("--preset", "smoke", "--set", "detector.steps=5", out="other")
    assert "version 2, and it is live" in retrain("--set", "detector.steps=150", out="other")
    command("promote", "other", 1)
    assert "This model is version 2, and version 1 is live." in retrain(out="other")

    test_photo = next(
        photo["path"]
        for photo in json.loads(Path("other/models/1/labels.json").read_text())["photos"].values()
        if photo["split"] == "test"
    )
    Path("photos", test_photo).unlink()
    assert "version 3, and it has the same weights as version 2" in retrain(out="other")
    command("clean", "other")
    assert len(list(Path("other/dataset").iterdir())) == 2  # The removed photo is only in one.


@pytest.mark.parametrize("choice", ["misses", "false alarms", "misses, with no earlier version"])
def test_a_better_model_does_not_end_a_limit_that_the_user_chose(retrain, monkeypatch, choice):
    monkeypatch.setattr("coalray.evaluation.comparison.ModelComparison.regressions", lambda _: [])
    card = live()
    if choice == "false alarms":
        card.threshold_clips = ["a clip"]
    else:
        commonest = max(card.classes, key=lambda name: card.calibration.curves[name].objects)
        card.thresholds[commonest] = 0.07
    if choice != "misses":
        card.save(open_folder("run/models/1"))
    card.save(open_folder("run/model"))
    assert "lacks the thresholds that you chose" in retrain("--set", "detector.steps=2")
    assert (live().files, live().thresholds) == (card.files, card.thresholds)


def test_a_run_remembers_its_settings_and_seed_until_they_are_reset(retrain, local_backend):
    said = retrain()
    assert "Nothing to do" in said and "The run keeps detector.steps=300, seed=3." in said
    assert "seed from 3 to 0" in retrain("--reset", "seed", "--set", "detector.steps=2")
    assert [(job.seed, job.settings.steps) for job in local_backend.trained] == [(0, 2)]
    retrain("--reset", "detector")
    assert local_backend.trained[0].settings.steps == 40
    with pytest.raises(UserError, match=r"Did you mean 'detector\.steps'"):
        retrain("--reset", "detector.stpes")


def test_no_setting_moves_a_photo_between_splits(retrain):
    before = RunFile.load(open_folder("run")).splits
    said = retrain("--set", "data.split_seed=5", "--set", "data.test_share=0")
    assert "keep their splits" in said and "Nothing to do" in said
    assert RunFile.load(open_folder("run")).splits == before


def test_a_new_class_is_added_to_the_live_model_and_its_few_objects_are_warned_of(retrain):
    edit_labels(add_a_class)
    said = retrain("--set", "detector.steps=2", "--set", "detector.lr=0.000001")
    assert "5 photos added" in said and "The detectors continue from version 1." in said
    assert "Warning: validation has fewer than 5 objects of anchor" in said
    old, new = version(1), version(2)
    assert new.classes == ["anchor", *old.classes]
    # It has hardly moved, so each old class has its old score only if its weights followed it.
    for name in old.classes:
        assert new.scores["val"].per_class[name].ap50 > 0.5 * old.scores["val"].per_class[name].ap50
    assert new.seen.trained > old.seen.trained and new.seen.validated >= old.seen.validated
    assert new.traces.keys() == new.seen.trained | new.seen.validated
    assert "Nothing to do" in retrain()

    def correct_boxes(document):
        for annotation in document["annotations"]:
            annotation["bbox"][2] -= 1

    command("promote", "run", 2)
    edit_labels(correct_boxes)
    assert "The detectors continue from version 2." in retrain()


def test_a_new_class_trained_briefly_from_scratch_does_not_replace_the_live_model(retrain):
    edit_labels(add_a_class)
    said = retrain("--set", "detector.steps=5", "--set", "detector.start_from=scratch")
    assert "Version 1 stays live" in said and live().version == 1
    assert "version 1 was live, and not this" in Path("run/report.html").read_text()


def test_a_start_never_has_its_own_photos_score_its_successor(retrain, local_backend):
    options = "--preset", "smoke", "--set", "detector.steps=2", "--set", "detector.start_from=run"
    retrain(*options, "--set", "data.split_seed=7", out="next")
    splits = RunFile.load(open_folder("next")).splits
    assert {splits[pixels] for pixels in live().seen.trained} == {"train"}
    assert {splits[pixels] for pixels in live().seen.validated} == {"val"}

    local_backend.trained.clear()
    brief = "--seeds", 1, "--set", "generator.min_examples=999", "--set", "synth.images=4"
    command("compare", "photos", "--out", "next", *brief)
    assert {job.start for job in local_backend.trained} == {None}

    draw_demo(open_folder("more"), photos=30, seed=1)
    Path("given").mkdir()
    shutil.move("photos", "given/val")
    shutil.move("more", "given/train")
    said = command("train-detector", "given", "--out", "given-run", "--real-only", *options)
    unfit = len(live().seen.trained | live().seen.held_back)
    assert f"{unfit} held-out photos are left out" in said
    successor = ModelCard.load(open_folder("given-run/model"))
    assert successor.scores["val"].photos == 100 - unfit
    assert successor.traces.items() >= live().traces.items(), "It inherits those that it lacks."


def test_a_start_with_another_network_is_refused(retrain):
    with pytest.raises(UserError, match=r"its detector\.growth is 4, not 2"):
        retrain("--set", "detector.start_from=run", "--set", "detector.growth=2")


def test_a_detectors_own_folder_knows_the_photos_that_it_has_seen(retrain):
    (model,) = Path("run/detectors").glob("*/*/model")
    scores = json.loads(command("evaluate", model, "photos", "--json"))
    assert scores["photos"] == live().scores["test"].photos


def test_a_damaged_live_model_is_restored_and_one_copied_in_is_kept(retrain):
    Path("run/model/model.onnx").write_bytes(b"")
    assert "It is restored from version 1." in retrain()
    assert live() == version(1)

    card = live()
    card.thresholds["wood"] = 0.77
    card.save(open_folder("run/model"))
    retrain("--set", "detector.steps=2")
    assert (live().version, live().thresholds["wood"]) == (2, 0.77)


def test_corrected_boxes_store_the_dataset_once_and_clean_keeps_every_version(retrain):
    def nudge(document):
        for annotation in document["annotations"][:8]:
            annotation["bbox"][2] -= 1

    for name in "run/scratch/notes.txt", "run/detectors/notes.txt":
        open_folder(".").write(name, b"mine")
    for _ in range(2):
        edit_labels(nudge)
        assert "relabelled" in retrain("--set", "detector.steps=2")
    assert len(list(Path("run/dataset").iterdir())) == 1
    assert list(Path("run").glob("**/checkpoints/*")) == []

    for images in 4, 5:
        command(
            "generate",
            "photos",
            "--out",
            "run",
            "--set",
            "synth.mix=paste",
            "--set",
            f"synth.images={images}",
        )
    before = open_folder("run").files()
    assert "This would free" in command("clean", "run", "--dry-run")
    assert open_folder("run").files() == before
    assert "MB of synthetic." in command("clean", "run")
    assert len(list(Path("run/synthetic").iterdir())) == 1
    assert Path("run/scratch/notes.txt").exists() and Path("run/detectors/notes.txt").exists()
    assert "nothing to remove" in command("clean", "run")
    assert "Nothing to do" in retrain()
    for number in 3, 2, 1:
        command("promote", "run", number)
        assert live() == version(number)

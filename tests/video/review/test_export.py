import json
from datetime import datetime
from pathlib import Path

import pytest

from coalray.data.detections import Point
from coalray.data.index import index_dataset
from coalray.errors import UserError
from coalray.store.address import open_folder
from coalray.video.review.export import LABELS
from tests.backend import command
from tests.data.scenes import kinds, voc, write
from tests.processes import coalray
from tests.video.alarms import IRON, detection, noise, raise_alarm

WOOD = detection("wood", (80, 60, 140, 100))


@pytest.fixture
def judge(folder, verdicts):
    def judge(*verdict, **alarm):
        verdicts.judge(verdicts.find(raise_alarm(folder, **alarm)), *verdict)

    return judge


def exported(demo):
    """Export, and read the frames back beside a run's photos."""
    command("review", "--export", "verdicts")
    data = index_dataset([open_folder(demo), open_folder("verdicts")])
    assert not [problem for problem in data.findings.problems if problem.file.startswith("[2]")]
    return [photo for photo in data.photos if photo.folder_index == 1]


def labels(photo):
    return {("ignored" if item.ignored else item.label, item.box) for item in photo.instances}


def test_verdicts_become_labels_and_what_nobody_judged_is_ignored(judge, folder, demo):
    twin, part = detection("wood", (11, 10, 50, 52)), detection("iron", (12, 12, 30, 30))
    lump = detection("coal", (30, 30, 45, 45))
    outlined = detection("iron", IRON.box, points=[Point(10, 10), Point(50, 10), Point(30, 50)])
    judge("false", camera="a", others=[twin, part])
    judge("false", camera="b", others=[WOOD, lump])
    judge("right", camera="c", alarm=outlined, others=[twin, part])
    judge("other", "bolt", camera="d")
    raise_alarm(folder, camera="e")
    clear, crowded, right, other = exported(demo)
    assert labels(clear) == set()
    assert labels(crowded) == {("ignored", WOOD.box), ("ignored", lump.box)}
    assert labels(right) == {("iron", IRON.box), ("ignored", part.box)}
    assert right.objects[0].polygons == outlined.polygons
    assert labels(other) == {("bolt", IRON.box)}


def test_an_outlined_object_has_the_area_of_its_outline(judge):
    triangle = [Point(10, 10), Point(50, 10), Point(30, 50)]
    judge("right", alarm=detection("iron", IRON.box, points=triangle))
    command("review", "--export", "verdicts")
    (annotation,) = json.loads(Path("verdicts", LABELS).read_text())["annotations"]
    assert (annotation["bbox"], annotation["area"]) == ([10, 10, 40, 40], 800)


def test_a_false_alarm_of_another_class_does_not_erase_a_confirmed_object(judge, demo):
    picture = noise()
    judge("right", picture=picture)
    judge("false", picture=picture, alarm=detection("wood", IRON.box))
    (photo,) = exported(demo)
    assert labels(photo) == {("iron", IRON.box)}


def test_alarms_of_one_frame_share_a_photo_and_the_later_verdict_counts(judge, demo):
    picture = noise()
    judge("right", picture=picture, alarm=IRON, others=[WOOD])
    judge("right", picture=picture, alarm=WOOD, others=[IRON])
    judge("false", picture=picture, alarm=IRON, others=[WOOD])
    (photo,) = exported(demo)
    assert labels(photo) == {("wood", WOOD.box)}


def test_frames_are_named_by_camera_and_time_and_none_takes_anothers_name(judge):
    for _ in range(2):
        judge("false", at=datetime(2027, 3, 1, 14, 0, 12, 480_000).timestamp())
    command("review", "--export", "verdicts")
    assert {path.name for path in Path("verdicts/images/train").iterdir()} == {
        "feeder_2027-03-01_at_14h00m12s480.jpg",
        "2-feeder_2027-03-01_at_14h00m12s480.jpg",
    }


def test_a_recordings_frames_have_the_clip_name_that_label_gives(model, clip, verdicts):
    assert coalray("watch", model, clip, "--name", "feeder").returncode == 0
    verdicts.judge(verdicts.find(1), "false")
    command("review", "--export", "verdicts")
    command("label", clip.parent, "--out", "labels", "--count", 1)
    (judged,), (labelled,) = (Path(folder).rglob("*.jpg") for folder in ("verdicts", "labels"))
    assert judged.name.partition("_at_")[0] == labelled.name.partition("_at_")[0]


def test_every_frame_is_model_labelled_and_goes_to_training(judge, demo):
    start = datetime(2027, 3, 1, 14, 0, 12).timestamp()
    for number in range(24):
        camera = ["test", "../val", "train/0"][number % 3]
        judge("right" if number % 2 else "false", camera=camera, at=start + number // 6 * 86_400)
    photos = exported(demo)
    assert len(photos) == 24 and {photo.split for photo in photos} == {"train"}
    assert all(photo.model_labelled for photo in photos)


def test_check_reads_an_export_alone(judge):
    judge("right", others=[WOOD])
    command("review", "--export", "verdicts")
    assert "1 regions are ignored" in command("check", "verdicts")


def test_a_judged_frame_that_was_labelled_too_is_a_copy_and_no_leak(judge):
    judge("right")
    command("review", "--export", "verdicts")
    (frame,) = Path("verdicts").rglob("*.jpg")
    write(Path("labels/a.jpg"), frame.read_bytes())
    write(Path("labels/a.xml"), voc([("iron", IRON.box)], size=(160, 120)))
    data = index_dataset([open_folder("labels"), open_folder("verdicts")])
    assert (kinds(data), [photo.path for photo in data.photos]) == (["duplicate-photo"], ["a.jpg"])


@pytest.mark.parametrize("others", [[], [WOOD]])
def test_check_says_what_an_export_of_only_false_alarms_is(judge, others):
    judge("false", others=others)
    command("review", "--export", "verdicts")
    said = command("check", "verdicts", "--sheet", "sheet.jpg")
    assert "1 photos" in said and "These are frames of false alarms, with no object." in said
    with pytest.raises(UserError, match="no labelled object to train on"):
        command("ingest", "verdicts", "--out", "run")


def test_lost_frames_are_counted_and_no_folder_is_written_over(judge, folder, verdicts):
    with pytest.raises(UserError, match="No alarm has been judged"):
        command("review", "--export", "verdicts")
    gone = verdicts.find(raise_alarm(folder))
    Path(gone.event.frame).unlink()
    verdicts.judge(gone, "false")
    judge("false")
    next(folder.glob("judged/*.json")).write_text("{")
    judge("right")
    said = command("review", "--export", "verdicts")
    assert "Confirmed objects: 1 iron." in said and "gone or damaged: 2 verdicts" in said
    with pytest.raises(UserError, match="already holds files"):
        command("review", "--export", "verdicts")

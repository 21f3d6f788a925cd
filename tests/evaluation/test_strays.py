import pytest

from coalray.data.sample import Instance
from coalray.evaluation.coco import Evaluation
from coalray.evaluation.confusion import worst_false_alarms
from coalray.evaluation.scores import FalseAlarms
from coalray.evaluation.strays import is_stray
from coalray.evaluation.wording import on_false_alarms, on_stray_boxes
from tests.evaluation.made import THRESHOLDS, detection, found

BOX, LOOSE, ELSEWHERE = (0, 0, 100, 100), (0, 0, 100, 35), (200, 200, 250, 250)
WOOD = Instance("wood", BOX)


@pytest.mark.parametrize(
    "box, instances, stray",
    [
        ((91, 0, 191, 100), [WOOD], True),
        ((90, 0, 190, 100), [WOOD], False),
        ((40, 40, 45, 45), [WOOD], False),
        ((0, 0, 400, 300), [WOOD], True),
        (BOX, [Instance("iron", BOX, ignored=True)], False),
        (BOX, [], True),
    ],
)
def test_a_stray_box_has_under_a_tenth_of_its_area_on_a_label(box, instances, stray):
    assert is_stray(box, instances) == stray


def test_photos_are_counted_at_the_highest_threshold_that_finds_nine_objects_in_ten():
    truth = [[WOOD]] * 10 + [[]] * 4 + [[Instance("wood", ELSEWHERE, ignored=True)]] * 2
    # Loose boxes of another class find the objects, at 0.1, 0.2, ... 1.
    boxes = [[detection("iron", LOOSE, n / 10)] for n in range(1, 11)] + [[] for _ in range(6)]
    for photo, confidence in (0, 0.9), (0, 0.8), (1, 0.19), (10, 0.6), (11, 0.2), (14, 0.9):
        boxes[photo].append(detection("wood", ELSEWHERE, confidence))
    scores = Evaluation(truth, [found(*items) for items in boxes], THRESHOLDS).scores()
    assert scores.stray_boxes.model_dump() == {
        "clear_photos": 4,
        "highest_recall": 1,
        "threshold": 0.2,
        "at_90_found":
            {"photos": 3, "photo_rate": 0.1875, "clear_photos": 2, "clear_photo_rate": 0.5},
        "at_own_thresholds":
            {"photos": 2, "photo_rate": 0.125, "clear_photos": 1, "clear_photo_rate": 0.25},
    }  # fmt: skip
    assert on_stray_boxes(scores)[1].endswith(
        "0.200, 3 of 16 photos (18.8%) have a stray box, and 2 of 4 clear photos (50.0%) fire."
    )


def test_a_model_that_never_finds_nine_in_ten_is_told_so():
    detections = [found(detection("wood", BOX, 0.9))] * 8 + [found()] * 2
    scores = Evaluation([[WOOD]] * 10, detections, THRESHOLDS).scores()
    strays = scores.stray_boxes
    assert (strays.threshold, strays.at_90_found, strays.highest_recall) == (None, None, 0.8)
    assert strays.at_own_thresholds.clear_photo_rate is None
    assert on_stray_boxes(scores)[1].startswith("No threshold finds 90% of the objects")


def test_clear_photos_alone_can_be_scored():
    detections = [found(detection("wood", BOX, 0.9)), found()]
    scores = Evaluation([[], []], detections, THRESHOLDS).scores()
    (sentence,) = on_stray_boxes(scores)
    assert sentence.endswith("1 of 2 clear photos (50.0%) fire.")


def test_false_alarms_are_told_apart_and_each_kind_is_among_the_worst():
    boxes = [detection("wood", BOX, 0.99), detection("wood", BOX, 0.8), detection("iron", BOX, 0.7)]
    boxes += [detection("wood", LOOSE, 0.9), detection("wood", LOOSE, 0.85)]
    boxes += [detection("wood", ELSEWHERE, 0.6), detection("wood", ELSEWHERE, 0.4)]
    detections = [found(*boxes), found(detection("iron", BOX, 0.9))]
    evaluation = Evaluation([[WOOD], [WOOD]], detections, THRESHOLDS)
    scores = evaluation.scores()
    assert scores.false_alarm_kinds == {
        "iron": FalseAlarms(wrong_class=2),
        "wood": FalseAlarms(stray=1, loose=2, doubled=1),
    }
    assert (scores.false_alarms("iron"), scores.false_alarms("wood")) == (2, 4)
    assert [(match.kind, match.nearest) for match in worst_false_alarms(evaluation.matches)] == [
        ("stray", None), ("loose", WOOD), ("doubled", WOOD), ("wrong_class", WOOD), ("loose", WOOD),
    ]  # fmt: skip
    stray, others = on_false_alarms(scores)
    assert stray.startswith("The model drew 1 stray box, or 50.0 per hundred photos.")
    assert others.endswith("2 loose boxes, 1 doubled box, 2 wrong-class boxes.")


@pytest.mark.parametrize(
    "region, ap, false_alarms", [("__ignore__", 1, 0), ("wood", 1, 0), ("iron", 0.5, 1)]
)
def test_a_region_of_no_class_is_ignored_for_every_class(region, ap, false_alarms):
    truth = [[WOOD, Instance(region, ELSEWHERE, ignored=True)]]
    detections = found(detection("wood", ELSEWHERE, 0.9), detection("wood", BOX, 0.8))
    evaluation = Evaluation(truth, [detections], THRESHOLDS)
    scores = evaluation.scores()
    assert (scores.ap, scores.false_alarms("wood")) == (ap, false_alarms)
    assert max(evaluation.calibration().curves["wood"].false_alarms) == false_alarms

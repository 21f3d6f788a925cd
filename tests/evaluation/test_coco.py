import numpy as np
import pytest

from coalray.data.detections import Detection, Detections, ImageSize
from coalray.data.sample import Instance
from coalray.evaluation.bootstrap import difference, resample
from coalray.evaluation.coco import Evaluation
from coalray.evaluation.confusion import worst_false_alarms, worst_misses
from coalray.evaluation.weighted_ap import resampled_ap

CLASSES = ["iron", "wood"]
THRESHOLDS = dict.fromkeys(CLASSES, 0.5)
BOX, ELSEWHERE = (10, 10, 50, 30), (60, 60, 90, 90)


def found(*items):
    predictions = [
        Detection(
            x=(x0 + x1) / 2, y=(y0 + y1) / 2, width=x1 - x0, height=y1 - y0,
            confidence=confidence, label=label, class_id=0,
        )
        for label, (x0, y0, x1, y1), confidence in items
    ]  # fmt: skip
    return Detections(image=ImageSize(width=100, height=100), predictions=predictions)


@pytest.mark.parametrize(
    "truth, detections, ap50",
    [
        ([Instance("wood", BOX)], [("wood", BOX, 0.9)], 1),
        ([Instance("wood", BOX)], [], 0),
        ([Instance("wood", BOX)], [("iron", BOX, 0.9)], 0),
        ([Instance("wood", BOX)], [("wood", ELSEWHERE, 0.9), ("wood", BOX, 0.8)], 0.5),
        ([Instance("wood", BOX), Instance("bag", ELSEWHERE)], [("wood", BOX, 0.9)], 0.5),
        (
            [Instance("wood", BOX), Instance("wood", ELSEWHERE, ignored=True)],
            [("wood", ELSEWHERE, 0.9), ("wood", BOX, 0.8)],
            1,
        ),
        ([], [("wood", BOX, 0.9)], None),
    ],
    ids=["hit", "nothing", "wrong class", "false alarm", "unknown class", "crowd", "no object"],
)
def test_average_precision(truth, detections, ap50):
    scores = Evaluation([truth], [found(*detections)], THRESHOLDS).scores()
    assert scores.ap50 == ap50
    assert scores.per_class["iron"].ap50 is None


def test_sizes_are_fractions_of_the_photo():
    small, medium, large = (0, 0, 30, 30), (0, 0, 32, 32), (30, 30, 95, 95)
    truth = [[Instance("wood", box)] for box in (small, medium, large, large)]
    detections = [found(("wood", small, 0.9)), found(), found(("wood", large, 0.9)), found()]
    sizes = Evaluation(truth, detections, THRESHOLDS).scores().per_size
    assert {name: (row.objects, round(row.ap, 1)) for name, row in sizes.items()} == {
        "small": (1, 1), "medium": (1, 0), "large": (2, 0.5),
    }  # fmt: skip


def test_every_object_and_detection_is_counted_once_at_the_thresholds():
    truth = [[Instance("wood", BOX)]] * 4 + [[Instance("wood", BOX, ignored=True)]]
    detections = [
        found(("iron", BOX, 0.9), ("wood", BOX, 0.8), ("wood", BOX, 0.6)),
        found(("iron", BOX, 0.7), ("wood", BOX, 0.1)),
        found(("wood", BOX, 0.3)),
        found(("wood", ELSEWHERE, 0.95)),
        found(("wood", BOX, 0.99)),
    ]
    evaluation = Evaluation(truth, detections, THRESHOLDS)
    iron, wood = evaluation.scores().confusion.values()
    assert (wood.found, wood.taken_for, wood.missed, wood.false_alarms) == (1, {"iron": 1}, 2, 2)
    assert (iron.found, iron.missed, iron.false_alarms) == (0, 0, 1)
    assert [match.photo for match in worst_misses(evaluation.matches)] == [3, 1, 2]
    assert [m.confidence for m in worst_false_alarms(evaluation.matches)] == [0.95, 0.6, 0.9]
    calibration = evaluation.calibration()
    assert [calibration.at("wood", level)[1:] for level in (0.1, 0.3, 0.7)] == [
        (1, 4, 40), (2, 4, 40), (3, 4, 20),
    ]  # fmt: skip


def noisy(seed, error):
    layout, noise = np.random.default_rng(0), np.random.default_rng(seed)
    truth = [
        [Instance(CLASSES[layout.integers(2)], b) for b in (BOX, ELSEWHERE)] for _ in range(12)
    ]
    detections = [
        found(*((i.label, i.box + noise.normal(0, error, 4), noise.random()) for i in items * 2))
        for items in truth
    ]
    return truth, detections


def test_resampled_ap_is_what_pycocotools_gives_for_the_resampled_photos():
    truth, detections = noisy(1, 3)
    weights = np.random.default_rng(0).multinomial(12, [1 / 12] * 12, 3)
    resampled = resampled_ap(Evaluation(truth, detections, THRESHOLDS).boxes, weights)
    for row, ap in zip(weights, resampled, strict=True):
        drawn = np.repeat(np.arange(12), row)
        plain = Evaluation([truth[i] for i in drawn], [detections[i] for i in drawn], THRESHOLDS)
        assert ap == pytest.approx(plain.scores().ap, abs=1e-4)


def test_a_difference_is_clear_only_beyond_the_noise_of_photos_and_of_seeds():
    base, equal, better = (
        resample(Evaluation(*noisy(*a), THRESHOLDS)) for a in [(1, 3), (2, 3), (3, 0.5)]
    )
    assert not difference([equal], [base]).clear
    assert difference([better], [base]).low > 0
    assert difference([base], [better]).high < 0
    one_lucky_seed = difference([better, base, base], [base] * 3)
    assert one_lucky_seed.ap == pytest.approx((better.scores.ap - base.scores.ap) / 3, abs=1e-4)
    assert not one_lucky_seed.clear


def test_every_object_of_a_crowded_photo_counts():
    boxes = [(6 * x, 6 * y, 6 * x + 5, 6 * y + 5) for x in range(15) for y in range(10)]
    detections = found(*(("iron", box, 0.9) for box in boxes))
    evaluation = Evaluation([[Instance("iron", box) for box in boxes]], [detections], THRESHOLDS)
    assert (evaluation.scores().ap50, evaluation.calibration().at("iron", 0.5).missed) == (1, 0)

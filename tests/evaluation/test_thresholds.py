import numpy as np
import pytest

from coalray.data.detections import Detection, Detections, ImageSize
from coalray.data.sample import Instance
from coalray.errors import UserError
from coalray.evaluation.coco import Evaluation
from coalray.evaluation.thresholds import LEVELS, Calibration, Curve


def curve(hits, false_alarms, objects=None):
    counts = [
        (np.array(own)[:, None] >= LEVELS).sum(axis=0).tolist() for own in (hits, false_alarms)
    ]
    return Curve(objects=objects or len(hits), hits=counts[0], false_alarms=counts[1])


def test_each_class_gets_a_threshold_between_its_false_alarms_and_its_hits():
    curves = {"iron": curve([0.3] * 90, [0.1] * 90), "wood": curve([0.9] * 90, [0.6] * 90)}
    thresholds = Calibration(photos=50, curves=curves).balanced()
    assert 0.1 < thresholds["iron"] <= 0.3
    assert 0.6 < thresholds["wood"] <= 0.9


def test_false_alarms_on_clear_photos_raise_the_default_threshold():
    def found(confidence):
        box = Detection(
            x=5, y=5, width=10, height=10, confidence=confidence, label="iron", class_id=0
        )
        return Detections(image=ImageSize(width=20, height=20), predictions=[box])

    def threshold(clear_photos):
        truth = 10 * [[Instance("iron", (0, 0, 10, 10))]] + clear_photos * [[]]
        detections = 9 * [found(0.9)] + [found(0.4)] + clear_photos * [found(0.5)]
        return Evaluation(truth, detections, {"iron": 0.5}).calibration().balanced()["iron"]

    assert threshold(clear_photos=0) <= 0.4
    assert threshold(clear_photos=5) > 0.5


def test_a_class_with_next_to_no_validation_follows_the_others():
    curves = {
        "bag": curve([], []),
        "iron": curve([0.95], []),
        "wood": curve([0.4] * 90, [0.2] * 90),
    }
    assert set(Calibration(photos=50, curves=curves).balanced().values()) <= {0.3, 0.31}


def test_a_moved_threshold_is_not_balanced_unless_its_class_is_scarce():
    curves = {"iron": curve([0.95], []), "wood": curve([0.4] * 90, [0.2] * 90)}
    calibration = Calibration(photos=50, curves=curves)
    balanced = calibration.balanced()
    assert calibration.is_balanced(balanced | {"iron": 0.6})
    assert not calibration.is_balanced(balanced | {"wood": 0.1})


def test_a_model_that_finds_nothing_does_not_report_everything():
    useless = Calibration(photos=5, curves={"iron": curve([], [0.05] * 9, objects=4)})
    assert useless.balanced() == {"iron": 0.5}


def test_a_promise_of_few_misses_holds_nine_times_in_ten():
    random = np.random.default_rng(0)
    # Confidences are even from 0 to 1, so a threshold is also the true fraction that it misses.
    sets = (
        Calibration(photos=9, curves={"iron": curve(random.random(60), [])}) for _ in range(300)
    )
    chosen = [calibration.missing_at_most("iron", 0.3) for calibration in sets]
    assert 0.9 <= np.mean(np.array(chosen) <= 0.3) < 0.98


def test_the_price_is_in_false_alarms_per_hundred_photos():
    iron = curve([0.8] * 44 + [0.2], [0.1] * 70 + [0.5] * 30)
    calibration = Calibration(photos=200, curves={"iron": iron})
    assert calibration.at("iron", calibration.missing_at_most("iron", 0.05)) == (0.2, 0, 45, 15)
    assert calibration.at("iron", calibration.missing_at_most("iron", 0.1)) == (0.8, 1, 45, 0)


@pytest.mark.parametrize(
    "iron, message",
    [
        (curve([0.9] * 44, []), "44 iron objects, too few .* 5%. That takes at least 45"),
        (curve([], []), "0 iron objects, too few"),
        (curve([0.9] * 90, [], objects=100), "At any threshold the model misses 10 of 100"),
    ],
)
def test_a_promise_that_validation_cannot_back_is_refused(iron, message):
    with pytest.raises(UserError, match=message):
        Calibration(photos=9, curves={"iron": iron}).missing_at_most("iron", 0.05)

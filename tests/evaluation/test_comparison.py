import pytest

from coalray.data.detections import Detection, Detections, ImageSize
from coalray.data.sample import Instance
from coalray.evaluation.comparison import Predictions, compare_models
from coalray.evaluation.thresholds import LEVELS, Calibration, Curve

LABELS = ["wood"] * 20 + ["iron"] * 6 + ["bag"] * 20
TRUTH = [[Instance(label, (10, 10, 30, 30))] for label in LABELS]


def model(missed=(), classes=("wood", "iron", "bag"), spell=str):
    """Return a model that finds every object of its classes but those in the photos `missed`."""
    found = []
    for photo, label in enumerate(LABELS):
        box = {"x": 20, "y": 20, "width": 20, "height": 20, "confidence": 0.9, "class_id": 0}
        finds = photo not in missed and label in classes
        predictions = [Detection(**box, label=spell(label))] if finds else []
        found.append(Detections(image=ImageSize(width=64, height=64), predictions=predictions))
    return Predictions([spell(name) for name in classes], found)


@pytest.mark.parametrize(
    "new, old, regressions",
    [
        (model(), model(), []),
        (model(), model(spell=str.upper), []),
        (model(), model(classes=("wood", "iron")), []),
        (model(missed=[0]), model(), ["has AP 0.980 against 1.000"]),
        # A class that only the new model knows does not make up for that.
        (model(missed=[0]), model(classes=("wood", "iron")), ["has AP 0.970 against 1.000"]),
        # One wood is noise, and the gain on bags outweighs it.
        (model(missed=[0]), model(missed=range(26, 36)), []),
        # A gain on bags does not buy the loss of nearly all iron.
        (
            model(missed=range(20, 25)),
            model(missed=range(26, 46)),
            ["is clearly worse at iron (0.168 against 1.000)"],
        ),
        (model(), model(classes=("wood", "iron", "bag", "bolt")), ["does not know bolt"]),
    ],
)
def test_a_model_regresses_overall_or_by_a_class_lost_beyond_noise(new, old, regressions):
    assert compare_models(TRUTH, new, old).regressions() == regressions


def test_the_interval_holds_the_difference_and_excludes_zero_when_that_is_large():
    change = compare_models(TRUTH, model(), model(missed=range(10))).per_class["wood"]
    assert 0 < change.low < change.ap - change.other_ap < change.high < 1


def test_a_class_with_too_few_objects_gets_the_threshold_of_all_classes():
    def curve(objects, hits_up_to, false_alarms_up_to):
        return Curve(
            objects=objects,
            hits=(objects * (hits_up_to >= LEVELS)).tolist(),
            false_alarms=(30 * (false_alarms_up_to >= LEVELS)).tolist(),
        )

    curves = {"wood": curve(200, 0.8, 0.4), "none": curve(0, 0, 0), "two": curve(2, 0.05, 0)}
    thresholds = Calibration(photos=100, curves=curves).balanced()
    assert 0.4 < thresholds["none"] == thresholds["two"] < 0.8

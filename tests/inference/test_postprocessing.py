import numpy as np
import pytest

from coalray.inference.postprocessing import Candidates, Postprocessing
from coalray.inference.preprocessing import Preprocessed

PIXELS = np.zeros((64, 64, 3))


@pytest.mark.parametrize("threshold", [0, 0.3, 0.7])
def test_box_voting_gives_the_same_box_whatever_the_threshold(threshold):
    candidates = Candidates(
        boxes=np.float32([[0, 0, 0.4, 0.4], [0, 0, 0.5, 0.4], [0, 0, 0.6, 0.4]]),
        scores=np.float32([[0.8], [0.6], [0.3]]),
    )
    photo = Preprocessed(PIXELS, filled=(64, 64), original=(100, 100))
    found = Postprocessing(box_voting=True).postprocess(candidates, photo, {"iron": threshold})
    (one,) = found.predictions
    weight = 0.8 * (0.6 / 0.8) ** 2  # The third box scores too low to vote.
    assert one.box == pytest.approx((0, 0, (40 + 50 * weight) / (1 + weight), 40), abs=0.01)
    assert one.confidence == 0.8


def test_detections_are_centres_in_the_photos_pixels_above_their_own_threshold():
    candidates = Candidates(
        boxes=np.float32([[0.1, 0.1, 0.3, 0.7], [0.5, 0.2, 0.6, 0.3]]),
        scores=np.float32([[0.0, 0.5], [0.5, 0.0]]),
    )
    letterboxed = Preprocessed(PIXELS, filled=(64, 32), original=(200, 100))
    thresholds = {"iron": 0.6, "wood": 0.4}
    found = Postprocessing(box_voting=False).postprocess(candidates, letterboxed, thresholds)
    box = {"x": 40, "y": 60, "width": 40, "height": 80}
    assert found.model_dump() == {
        "image": {"width": 200, "height": 100},
        "predictions": [{**box, "confidence": 0.5, "class": "wood", "class_id": 1}],
    }

import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from coalray.data.sample import Instance
from coalray.detector.detections import Detection, Detections, ImageSize, select, suppress
from coalray.detector.scoring import Evaluation, difference

CLASSES = ["iron", "wood"]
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
    scores = Evaluation([truth], [found(*detections)], CLASSES).scores()
    assert scores.ap50 == ap50
    assert scores.per_class["iron"].ap50 is None


def noisy(seed, error):
    layout, noise = np.random.default_rng(0), np.random.default_rng(seed)
    truth = [
        [Instance(CLASSES[layout.integers(2)], b) for b in (BOX, ELSEWHERE)] for _ in range(12)
    ]
    guesses = [
        found(*((i.label, i.box + noise.normal(0, error, 4), noise.random()) for i in items * 2))
        for items in truth
    ]
    return truth, guesses


def test_resampled_ap_is_what_pycocotools_gives_for_the_resampled_photos():
    truth, guesses = noisy(1, 3)
    weights = np.random.default_rng(0).multinomial(12, [1 / 12] * 12, 3)
    resampled = Evaluation(truth, guesses, CLASSES).resampled_ap(weights)
    for row, ap in zip(weights, resampled, strict=True):
        drawn = np.repeat(np.arange(12), row)
        plain = Evaluation([truth[i] for i in drawn], [guesses[i] for i in drawn], CLASSES)
        assert ap == pytest.approx(plain.scores().ap, abs=1e-4)


def test_a_difference_is_clear_only_beyond_the_noise():
    base, equal, better = (Evaluation(*noisy(*a), CLASSES) for a in [(1, 3), (2, 3), (3, 0.5)])
    assert not difference(equal, base, draws=100).clear
    assert difference(better, base, draws=100).low > 0


@pytest.mark.parametrize("seed", range(3))
def test_nms_agrees_with_torchvision(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60, (200, 2))
    boxes, ids = (
        np.hstack([corners, corners + random.uniform(5, 40, (200, 2))]),
        random.integers(3, size=200),
    )
    falling = -torch.arange(200.0).double()
    assert (
        suppress(boxes, ids)
        == batched_nms(torch.tensor(boxes), falling, torch.tensor(ids), 0.45).tolist()
    )


def test_selection_gives_centres_in_pixels_above_each_classes_threshold():
    boxes = np.float32([[0.1, 0.2, 0.3, 1.4], [0.5, 0.5, 0.6, 0.6]])
    scores = np.float32([[0.0, 0.5], [0.5, 0.0]])
    reply = select(boxes, scores, (200, 100), CLASSES, np.float32([0.6, 0.4])).model_dump()
    assert reply == {
        "image": {"width": 200, "height": 100},
        "predictions": [
            {
                "x": 40,
                "y": 60,
                "width": 40,
                "height": 80,
                "confidence": 0.5,
                "class": "wood",
                "class_id": 1,
            }
        ],
    }

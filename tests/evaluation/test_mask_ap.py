from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from coalray.data.detections import Detections
from coalray.data.sample import Instance
from coalray.evaluation.bootstrap import mask_difference, resample
from coalray.evaluation.coco import Evaluation
from coalray.evaluation.comparison import Predictions, compare_models
from coalray.evaluation.scores import Scores
from coalray.evaluation.wording import on_outlines
from tests.evaluation.made import CLASSES, SIZE, THRESHOLDS, blobs, detection, found

BOX, TRIANGLE = (10, 10, 90, 90), (10, 10, 90, 10, 10, 90)
ELSEWHERE, OTHER_TRIANGLE = (200, 10, 280, 90), (200, 10, 280, 10, 200, 90)
OUTLINED, BOXED = Instance("wood", BOX, (TRIANGLE,)), Instance("wood", ELSEWHERE)
HIT = detection("wood", BOX, 0.6, TRIANGLE)
HIT_ELSEWHERE = detection("wood", (205, 15, 280, 90), 0.9, OTHER_TRIANGLE)


def pycocotools(truth, detections, iou_type):
    """Evaluate with pycocotools as its own demo does, from COCO's label and result formats."""

    def entry(photo, item):
        x0, y0, x1, y1 = item.box
        return {
            "image_id": photo,
            "category_id": CLASSES.index(item.label),
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "segmentation": [list(polygon) for polygon in item.polygons],
        }

    labels = COCO()
    pairs = [(photo, item) for photo, items in enumerate(truth) for item in items]
    labels.dataset = {
        "images": [{"id": photo} | SIZE.model_dump() for photo in range(len(truth))],
        "categories": [{"id": index} for index in range(len(CLASSES))],
        "annotations": [
            entry(photo, item) | {"id": number, "iscrowd": item.ignored}
            for number, (photo, item) in enumerate(pairs, start=1)
        ],
    }
    labels.createIndex()
    for annotation in labels.anns.values():
        annotation["area"] = labels.annToMask(annotation).sum()
    results = [
        entry(photo, item) | {"score": item.confidence}
        for photo, one in enumerate(detections)
        for item in one.predictions
    ]
    coco = COCOeval(labels, labels.loadRes(results), iou_type)
    coco.evaluate()
    coco.accumulate()
    coco.summarize()
    return coco


def test_mask_ap_and_ap_by_pixel_size_are_those_of_pycocotools():
    truth, detections = blobs(1, 0.1)
    truth[0][2] = replace(truth[0][2], ignored=True)
    truth[1][0] = replace(truth[1][0], polygons=(*truth[1][0].polygons, (0, 0, 9, 0, 0, 9)))
    truth[2] = []
    scores = Evaluation(truth, detections, THRESHOLDS).scores()

    boxes, masks = pycocotools(truth, detections, "bbox"), pycocotools(truth, detections, "segm")
    by_size = [row.ap for row in scores.per_pixel_size.values()]
    assert [scores.ap, scores.ap50, *by_size] == pytest.approx(
        boxes.stats[[0, 1, 3, 4, 5]], abs=1e-4
    )
    assert [scores.masks.ap, scores.masks.ap50] == pytest.approx(masks.stats[:2], abs=1e-4)
    by_class = masks.eval["precision"][..., 0, -1].mean(axis=(0, 1))
    assert [row.ap for row in scores.masks.per_class.values()] == pytest.approx(by_class, abs=1e-4)
    assert 0 < scores.masks.ap != scores.ap and min(by_size) > 0


@pytest.mark.parametrize(
    "truth, detections, ap",
    [
        ([[OUTLINED]], [[HIT]], 1),
        ([[OUTLINED]], [[detection("wood", BOX, 0.6, (90, 90, 90, 10, 10, 90))]], 0),
        ([[OUTLINED]], [[detection("wood", BOX, 0.6, (10, 10, 90, 90))]], 0),
        ([[OUTLINED]], [[detection("wood", BOX, 0.6, [])]], 0),
        ([[OUTLINED]], [[HIT, HIT_ELSEWHERE]], 0.5),
        ([[OUTLINED, BOXED]], [[HIT]], 1),
        ([[OUTLINED, BOXED]], [[HIT, HIT_ELSEWHERE]], 1),
        ([[OUTLINED, BOXED]], [[HIT, HIT_ELSEWHERE, HIT_ELSEWHERE.model_copy()]], 0.5),
        ([[OUTLINED, replace(BOXED, ignored=True)]], [[HIT, HIT_ELSEWHERE]], 1),
        ([[OUTLINED], [BOXED]], [[HIT], [detection("wood", BOX, 0.9, TRIANGLE)]], 1),
        ([[OUTLINED], []], [[HIT], [HIT_ELSEWHERE]], 0.5),
    ],
    ids=[
        "hit",
        "the right box with the wrong outline",
        "two points",
        "no points",
        "false alarm",
        "a box is no miss",
        "a hit on a box is not false",
        "a second hit on a box is",
        "ignored region",
        "a photo with only boxes is left out",
        "a clear photo counts",
    ],
)
def test_only_outlined_objects_count(truth, detections, ap):
    scores = Evaluation(truth, [found(*items) for items in detections], THRESHOLDS).scores()
    assert (scores.masks.objects, scores.masks.ap) == (1, ap)
    assert bool(on_outlines(scores)) == (scores.objects > 1)


@pytest.mark.parametrize("item, hit", [(BOXED, HIT), (OUTLINED, detection("wood", BOX, 0.9))])
def test_there_is_no_mask_ap_without_outlines_on_both_sides(item, hit):
    assert Evaluation([[item]], [found(hit)], THRESHOLDS).scores().masks is None


def test_better_outlines_in_the_same_boxes_change_mask_ap_alone():
    truth, good = blobs(1, 0.03, photos=6)

    def with_points(change):
        changed = [one.model_copy(deep=True) for one in good]
        for item in [item for one in changed for item in one.predictions]:
            item.points = change(item.points)
        return changed

    poor, plain = with_points(lambda points: points[::2]), with_points(lambda _: None)
    comparison = compare_models(truth, Predictions(CLASSES, good), Predictions(CLASSES, poor))
    change = comparison.masks.overall
    assert (comparison.overall.low, comparison.overall.high) == (0, 0)
    assert 0 < change.low < change.ap - change.other_ap < change.high

    ours, theirs, boxes = (resample(Evaluation(truth, x, THRESHOLDS)) for x in (good, poor, plain))
    gain = mask_difference([ours], [theirs])
    assert np.allclose([gain.low, gain.high], [change.low, change.high])
    assert gain.ap == pytest.approx(change.ap - change.other_ap, abs=2e-4)
    assert mask_difference([ours], [boxes]) is None


def test_scores_and_detections_are_stored_whole_and_older_ones_load():
    scores = Evaluation([[OUTLINED]], [found(HIT)], THRESHOLDS).scores()
    assert Scores.model_validate_json(scores.model_dump_json()) == scores
    older = scores.model_dump(
        include={"objects", "ap50", "ap", "photos", "per_class", "per_size", "confusion"}
    )
    assert Scores.model_validate(older).stray_boxes is None
    assert Detections.model_validate_json(found(HIT).model_dump_json()) == found(HIT)
    assert HIT.model_dump()["points"][1] == {"x": 90, "y": 10}
    assert "points" not in detection("wood", BOX, 0.9).model_dump()

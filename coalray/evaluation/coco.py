"""Average precision by pycocotools, also on a resampling of the photos."""

import contextlib
import io
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from coalray.data.boxes import Box, area
from coalray.data.detections import MAX_DETECTIONS, Detections
from coalray.data.sample import Instance
from coalray.evaluation import confusion
from coalray.evaluation.scores import SIZES, AveragePrecision, Scores
from coalray.evaluation.thresholds import LEVELS, Calibration, Curve

SCORING_CONFIDENCE = 0.001
"""AP is an area under the whole curve, so scoring asks for nearly everything."""
RECALLS = np.linspace(0, 1, 101)


class Evaluation:
    """Detections matched to the truth, photo by photo."""

    def __init__(
        self,
        truth: Sequence[Sequence[Instance]],
        found: Sequence[Detections],
        thresholds: Mapping[str, float],
    ) -> None:
        """thresholds: of the model's classes. Any other class in `truth` counts, as never found."""
        self.photos, self.thresholds = len(truth), thresholds
        self._truth, self._found = truth, found
        labelled = {item.label for items in truth for item in items}
        self.classes = [*thresholds, *sorted(labelled - set(thresholds))]
        wanted = [
            self._record(photo, item.label, item.box, iscrowd=int(item.ignored))
            for photo, items in enumerate(truth)
            for item in items
        ]
        given = [
            self._record(photo, item.label, item.box, score=item.confidence)
            for photo, detections in enumerate(found)
            for item in detections.predictions
        ]
        self._objects = [record for record in wanted if not record["iscrowd"]]
        # COCO counts a hundred detections of a class in a photo, too few for a crowded belt.
        crowded = any(len(items) > 50 for items in truth)
        with contextlib.redirect_stdout(io.StringIO()):
            self._coco = COCOeval(self._index(wanted), self._index(given), "bbox")
            self._coco.params.areaRng = [[0, 1], *map(list, SIZES.values())]
            self._coco.params.maxDets = [MAX_DETECTIONS if crowded else 100]
            self._coco.evaluate()
            self._coco.accumulate()
        self._precision = self._coco.eval["precision"][..., 0]  # (IoU, recall, class, size), or -1

    @property
    def matches(self) -> list[confusion.Match]:
        return list(confusion.matches(self._truth, self._found, self.thresholds))

    def scores(self) -> Scores:
        def summary(values: NDArray[np.float64], objects: int) -> AveragePrecision:
            def mean(part: NDArray[np.float64]) -> float | None:
                return round(float(part[part >= 0].mean()), 4) if objects else None

            return AveragePrecision(objects=objects, ap50=mean(values[0]), ap=mean(values))

        per_class = {
            name: summary(self._precision[:, :, index, 0], self._count(index))
            for index, name in enumerate(self.classes)
        }
        areas = [record["area"] for record in self._objects]
        per_size = {
            name: summary(self._precision[..., index], sum(low <= a <= high for a in areas))
            for index, (name, (low, high)) in enumerate(SIZES.items(), start=1)
        }
        return Scores(
            **summary(self._precision[..., 0], len(self._objects)).model_dump(),
            photos=self.photos,
            per_class=per_class,
            per_size=per_size,
            confusion=confusion.confusion(self.matches, self.classes, self.thresholds),
        )

    def precision_curves(self) -> dict[str, NDArray[np.float64]]:
        """For each class that has objects, its precision at `RECALLS` and IoU 0.5."""
        curves = zip(self.classes, self._precision[0, :, :, 0].T, strict=True)
        return {name: curve for name, curve in curves if curve[0] >= 0}

    def calibration(self) -> Calibration:
        curves = {}
        for index, name in enumerate(self.thresholds):
            hits, false_alarms = np.zeros((2, len(LEVELS)), dtype=int)
            for result in self._coco_matches[index]:
                shown = (np.array(result["dtScores"]) >= LEVELS[:, None]) & (
                    result["dtIgnore"][0] == 0
                )
                hits += (shown & (result["dtMatches"][0] > 0)).sum(axis=1)
                false_alarms += (shown & (result["dtMatches"][0] == 0)).sum(axis=1)
            curves[name] = Curve(
                objects=self._count(index), hits=hits.tolist(), false_alarms=false_alarms.tolist()
            )
        return Calibration(photos=self.photos, curves=curves)

    def resampled_ap(self, weights: NDArray[np.int64]) -> NDArray[np.float64]:
        """AP for each row of `weights`, which says how often each photo is counted."""
        per_class = [_weighted_ap(results, weights) for results in self._coco_matches]
        return np.ma.masked_invalid(per_class).mean(axis=0).filled(0)

    @cached_property
    def _coco_matches(self) -> list[list[dict[str, Any]]]:
        """By class, pycocotools' result for each photo that has any, over all sizes."""
        results, stride = self._coco.evalImgs, self.photos * (1 + len(SIZES))
        starts = range(0, len(results), stride)
        return [[r for r in results[start : start + self.photos] if r] for start in starts]

    def _count(self, category: int) -> int:
        return sum(record["category_id"] == category for record in self._objects)

    def _record(self, photo: int, label: str, box: Box, **fields: float) -> dict[str, Any]:
        bbox = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
        category, size = self.classes.index(label), self._found[photo].image
        return {
            "image_id": photo,
            "category_id": category,
            "bbox": bbox,
            "area": min(1, area(box) / (size.width * size.height)),
        } | fields

    def _index(self, records: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": photo} for photo in range(self.photos)],
            "categories": [{"id": index} for index in range(len(self.classes))],
            # pycocotools takes a match with id 0 for no match.
            "annotations": [record | {"id": n} for n, record in enumerate(records, start=1)],
        }
        coco.createIndex()
        return coco


def _weighted_ap(results: list[dict[str, Any]], weights: NDArray[np.int64]) -> list[float]:
    """One class's AP as COCOeval.accumulate has it, with each photo's matches weighted."""
    if not results:
        return [np.nan] * len(weights)
    photos = [result["image_id"] for result in results]
    objects = weights[:, photos] @ [np.count_nonzero(r["gtIgnore"] == 0) for r in results]
    order = np.argsort(-np.concatenate([r["dtScores"] for r in results]), kind="stable")
    owner = np.repeat(photos, [len(r["dtScores"]) for r in results])[order]
    counted = ~np.concatenate([r["dtIgnore"] for r in results], axis=1).astype(bool)[:, order]
    hit = (np.concatenate([r["dtMatches"] for r in results], axis=1)[:, order] > 0) & counted
    # Precision peaks only at hits, so the many misses matter through their running count alone.
    peaks = hit.any(axis=0)
    values = []
    for row, total in zip(weights, objects, strict=True):
        hits = (hit[:, peaks] * row[owner[peaks]]).cumsum(axis=1)
        precision = hits / (counted * row[owner]).cumsum(axis=1)[:, peaks].clip(min=1)
        best = np.maximum.accumulate(np.pad(precision, ((0, 0), (0, 1)))[:, ::-1], axis=1)[:, ::-1]
        curves = [
            p[np.searchsorted(h / max(total, 1), RECALLS)] for p, h in zip(best, hits, strict=True)
        ]
        values.append(float(np.mean(curves)) if total else np.nan)
    return values

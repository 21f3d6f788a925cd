"""Average precision by pycocotools, and how much of a difference between two is noise."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pydantic import BaseModel

from coalray.data.sample import Box, Instance, area
from coalray.detector.detections import Detections

SCORING_CONFIDENCE = 0.001
"""AP is an area under the whole curve, so scoring asks for nearly everything."""
_RECALLS = np.linspace(0, 1, 101)


class ClassScores(BaseModel):
    objects: int
    ap50: float | None
    ap: float | None
    """Over IoU 0.50 to 0.95. Both are None where there is no object to find."""


class Scores(ClassScores):
    photos: int
    per_class: dict[str, ClassScores]


class Evaluation:
    """Detections matched to the truth, photo by photo."""

    def __init__(
        self,
        truth: Sequence[Sequence[Instance]],
        found: Sequence[Detections],
        classes: Sequence[str],
    ) -> None:
        """A class in `truth` that is not among `classes` counts, as never found."""
        self.photos = len(truth)
        labelled = {item.label for items in truth for item in items}
        self.classes = [*classes, *sorted(labelled - set(classes))]
        self._objects = [item.label for items in truth for item in items if not item.ignored]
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
        with contextlib.redirect_stdout(io.StringIO()):
            self._coco = COCOeval(self._index(wanted), self._index(given), "bbox")
            self._coco.params.areaRng, self._coco.params.areaRngLbl = [[0, 1e10]], ["all"]
            self._coco.params.maxDets = [100]
            self._coco.evaluate()
            self._coco.accumulate()

    def scores(self) -> Scores:
        precision = self._coco.eval["precision"][..., 0, 0]  # (IoU, recall, class); -1 for none

        def summary(values: NDArray[np.float64], objects: int) -> dict[str, Any]:
            def mean(part: NDArray[np.float64]) -> float | None:
                return round(float(part[part >= 0].mean()), 4) if objects else None

            return {"objects": objects, "ap50": mean(values[0]), "ap": mean(values)}

        per_class = {
            name: ClassScores(**summary(precision[..., index], self._objects.count(name)))
            for index, name in enumerate(self.classes)
        }
        overall = summary(precision, len(self._objects))
        return Scores(photos=self.photos, per_class=per_class, **overall)

    def resampled_ap(self, weights: NDArray[np.int64]) -> NDArray[np.float64]:
        """AP for each row of `weights`, which says how often each photo is counted."""
        per_class = []
        for start in range(0, len(self._coco.evalImgs), self.photos):
            results = [r for r in self._coco.evalImgs[start : start + self.photos] if r]
            per_class.append(_weighted_ap(results, weights))
        return np.ma.masked_invalid(per_class).mean(axis=0).filled(0)

    def _record(self, photo: int, label: str, box: Box, **fields: float) -> dict[str, Any]:
        bbox = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
        category = self.classes.index(label)
        return {
            "image_id": photo,
            "category_id": category,
            "bbox": bbox,
            "area": area(box),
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
            p[np.searchsorted(h / max(total, 1), _RECALLS)] for p, h in zip(best, hits, strict=True)
        ]
        values.append(float(np.mean(curves)) if total else np.nan)
    return values


class Difference(BaseModel):
    """A gain in AP, with its 95% interval from a paired bootstrap over photos."""

    ap: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        return self.low > 0 or self.high < 0


def difference(new: Evaluation, base: Evaluation, draws: int = 500) -> Difference:
    count = base.photos
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), draws)
    low, high = np.quantile(new.resampled_ap(weights) - base.resampled_ap(weights), [0.025, 0.975])
    gain = (new.scores().ap or 0) - (base.scores().ap or 0)
    return Difference(ap=round(gain, 4), low=round(low, 4), high=round(high, 4))

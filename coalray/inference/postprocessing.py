"""Turning the network's candidate boxes into detections in the photo's own pixels."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from coalray.data.boxes import bounds
from coalray.data.detections import MAX_DETECTIONS, Detection, Detections, ImageSize, Point
from coalray.inference import outlines
from coalray.inference.merging import MIN_JOINING_FRACTION, Merged, merge_tiles
from coalray.inference.nms import MIN_VOTING_FRACTION, box_voting, nms
from coalray.inference.preprocessing import Preprocessed

_MAX_BOXES_BEFORE_NMS = 10_000
_MAX_BOXES_IN_TILES = 4 * MAX_DETECTIONS
"""Four tiles see an object at their common corner."""


class Candidates(NamedTuple):
    """The network's outputs for one photo. The fields are named as the ONNX graph's outputs are.

    The N candidates of a photo are those of its first tile, then those of its second, and so on.
    """

    boxes: NDArray[np.float32]
    """(N, 4): x0, y0, x1, y1 as fractions of their tile's width and height."""
    scores: NDArray[np.float32]
    """(N, classes): each class's confidence."""
    bases: NDArray[np.float32] | None = None
    """(tiles, K, H/4, W/4): BlendMask's bases, if the network draws outlines."""
    attention: NDArray[np.float32] | None = None
    """(N, K, M, M): BlendMask's attention, likewise."""

    @classmethod
    def of_tiles(cls, outputs: Mapping[str, NDArray[np.float32]]) -> Self:
        """Join the graph's outputs for the tiles of one photo."""
        attention = _rows(outputs["attention"]) if "attention" in outputs else None
        return cls(
            _rows(outputs["boxes"]), _rows(outputs["scores"]), outputs.get("bases"), attention
        )


def _rows(tiles: NDArray[np.float32]) -> NDArray[np.float32]:
    return tiles.reshape(-1, *tiles.shape[2:])


class _Kept(NamedTuple):
    """The D boxes that NMS kept, most confident first."""

    rows: NDArray[np.intp]
    """Each one's index among the candidates."""
    tile_ids: NDArray[np.intp]
    class_ids: NDArray[np.intp]
    scores: NDArray[np.float32]
    boxes: NDArray[np.float64]
    """(D, 4), in the resized photo's pixels."""


class Postprocessing(BaseModel):
    """How the network's candidate boxes become detections."""

    model_config = ConfigDict(frozen=True)

    nms_iou: float = 0.45
    """A box is suppressed if its IoU with a more confident box of its class is above this."""
    box_voting: bool
    """Whether a detection's box is a weighted mean of the kept box and those it suppressed."""
    mask_size: PositiveInt | None = Field(default=None, exclude_if=lambda size: size is None)
    """The side of the mask that a detection's outline is traced on, if the model draws outlines."""

    @property
    def outputs(self) -> list[str]:
        """The names of the graph's outputs that it needs."""
        return ["boxes", "scores", "bases", "attention"] if self.mask_size else ["boxes", "scores"]

    def postprocess(
        self, candidates: Candidates, preprocessed: Preprocessed, thresholds: Mapping[str, float]
    ) -> Detections:
        """Apply the thresholds and NMS. `thresholds` lists the classes in the network's order."""
        classes = list(thresholds)
        min_scores = np.array(list(thresholds.values()), dtype=np.float32)
        tiles = preprocessed.tiles
        if len(tiles) == 1:
            kept = self._suppress(candidates, preprocessed, min_scores, limit=MAX_DETECTIONS)
            objects = [Merged(index, [index]) for index in range(len(kept.rows))]
        else:
            # A piece under its threshold is never reported, but it may still join an object.
            min_joining = MIN_JOINING_FRACTION * min_scores
            kept = self._suppress(candidates, preprocessed, min_joining, limit=_MAX_BOXES_IN_TILES)
            merged = merge_tiles(
                kept.boxes,
                kept.scores,
                kept.class_ids,
                tile_ids=kept.tile_ids,
                tiles=tiles,
                iou_threshold=self.nms_iou,
            )
            reportable = kept.scores >= min_scores[kept.class_ids]
            objects = [one for one in merged if reportable[one.most_confident]][:MAX_DETECTIONS]

        to_photo_pixels = np.tile(np.divide(preprocessed.original, preprocessed.filled), 2)
        predictions = []
        for best, parts in objects:
            box = to_photo_pixels * bounds(*kept.boxes[parts].tolist())
            class_id = int(kept.class_ids[best])
            confidence = float(kept.scores[best])
            detection = _detection(box, confidence, classes[class_id], class_id)
            if self.mask_size:
                mask = _mask(candidates, kept, parts, tiles, self.mask_size)
                detection.points = _points(outlines.outline(mask), box)
            predictions.append(detection)
        width, height = preprocessed.original
        return Detections(image=ImageSize(width=width, height=height), predictions=predictions)

    def _suppress(
        self,
        candidates: Candidates,
        preprocessed: Preprocessed,
        min_scores: NDArray[np.floating],
        limit: int,
    ) -> _Kept:
        """Run NMS within each class of each tile."""
        # A box under its threshold is never kept, but it may still vote.
        min_admitted = MIN_VOTING_FRACTION * min_scores if self.box_voting else min_scores
        rows, class_ids = _ranked(candidates.scores, min_admitted)
        scores = candidates.scores[rows, class_ids]
        tiles = preprocessed.tiles
        tile_ids = rows // (len(candidates.scores) // len(tiles))
        boxes = _in_resized_pixels(candidates.boxes[rows], tiles[tile_ids], preprocessed.filled)

        clusters = nms(
            boxes,
            tile_ids * len(min_scores) + class_ids,
            keepable=scores >= min_scores[class_ids],
            iou_threshold=self.nms_iou,
            limit=limit,
        )
        kept = [cluster.kept for cluster in clusters]
        kept_boxes = boxes[kept]
        if self.box_voting:
            for index, cluster in enumerate(clusters):
                kept_boxes[index] = box_voting(cluster, boxes, scores)
        return _Kept(rows[kept], tile_ids[kept], class_ids[kept], scores[kept], kept_boxes)


def _ranked(
    scores: NDArray[np.float32], min_scores: NDArray[np.floating]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the row and the class of each score that is high enough, the highest first."""
    rows, class_ids = np.nonzero(scores >= min_scores)
    order = np.argsort(-scores[rows, class_ids], kind="stable")[:_MAX_BOXES_BEFORE_NMS]
    return rows[order], class_ids[order]


def _in_resized_pixels(
    fractions: NDArray[np.float32], tiles: NDArray[np.intp], filled: tuple[int, int]
) -> NDArray[np.float64]:
    """Place each box in its tile, and clip it to the tile and to the photo within the letterbox."""
    origins = tiles[:, [0, 1, 0, 1]]
    sizes = tiles[:, [2, 3, 2, 3]] - origins
    return np.asarray(np.minimum(origins + fractions.clip(0, 1) * sizes, (*filled, *filled)))


def _mask(
    candidates: Candidates, kept: _Kept, parts: list[int], tiles: NDArray[np.intp], size: int
) -> outlines.Mask:
    """Blend the mask of the object that these kept boxes make up, each from its own tile."""
    assert candidates.bases is not None and candidates.attention is not None
    masks = []
    for part in parts:
        tile_id = kept.tile_ids[part]
        box_in_tile = kept.boxes[part] - tiles[tile_id, [0, 1, 0, 1]]
        attention = candidates.attention[kept.rows[part]]
        masks.append(
            outlines.blend(candidates.bases[tile_id], attention, box_in_tile.tolist(), size)
        )
    if len(masks) == 1:
        return masks[0]
    boxes = kept.boxes[parts].tolist()
    return outlines.join(masks, boxes, whole=bounds(*boxes))


def _points(fractions: NDArray[np.float64], box: NDArray[np.float64]) -> list[Point]:
    corners = box[:2] + fractions * (box[2:] - box[:2])
    return [Point(x=x, y=y) for x, y in corners.round(2).tolist()]


def _detection(box: NDArray[np.float64], confidence: float, label: str, class_id: int) -> Detection:
    x0, y0, x1, y1 = box.tolist()
    fields = {
        "x": round((x0 + x1) / 2, 2),
        "y": round((y0 + y1) / 2, 2),
        "width": round(x1 - x0, 2),
        "height": round(y1 - y0, 2),
        "confidence": round(confidence, 5),
        "class": label,
        "class_id": class_id,
    }
    return Detection.model_validate(fields)

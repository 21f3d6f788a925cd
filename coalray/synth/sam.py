"""Outlining the object in a box with SAM 2.1 (Ravi et al., 2024), and checking the outline.

SAM's own score does not tell good masks from bad. Where it takes the load around a thin object for
the object, its logits stay near zero over a wide band, and that is what the check looks for.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from torch.nn import functional as F

from coalray.data.boxes import Box, Polygon, bounds, intersection, iou
from coalray.data.masks import trace
from coalray.errors import UserError
from coalray.training.timm_models import Weights

_SIDE = 512
"""SAM sees a crop at this size. At half of it, it loses thin rods."""
_CONTEXT = 0.15
"""The crop reaches past the box by this fraction of the box's longer side."""
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_MASK_SIDE = 256
"""Masks are checked and traced at this size, which the lengths below are in."""
_MIN_PART_FRACTION = 0.05
"""A part of a mask is left out if it has less than this fraction of the mask's area."""
_UNSURE_LOGIT = 0.5
"""SAM is unsure of a pixel whose logit is nearer to zero than this."""
_MAX_UNSURE_BAND = 7
"""Spread along the outline, the unsure pixels may make a band at most this wide."""
_MAX_UNSURE_PER_THICKNESS = 0.5
"""The band may also be at most this fraction of the object's mean thickness."""
_MIN_BOX_IOU = 0.6


class Outliner:
    def __init__(self, weights: Weights, device: torch.device, bfloat16: bool) -> None:
        from transformers import Sam2Config, Sam2Model  # It takes seconds to import.

        config = Sam2Config(
            prompt_encoder_config={"image_size": _SIDE},
            vision_config={"backbone_feature_sizes": [[_SIDE // n] * 2 for n in (4, 8, 16)]},
        )
        self._model = Sam2Model(config).eval()
        # The published weights also hold the parts that follow objects through video.
        if self._model.load_state_dict(weights, strict=False).missing_keys:
            raise UserError("The outlining weights are not SAM 2.1 tiny's. Fetch them again.")
        torch.nn.Module.to(self._model, device)
        self._device, self._bfloat16 = device, bfloat16

    def outline(self, photo: Image.Image, box: Box) -> tuple[Polygon, ...]:
        """Return the polygons of the object in a box, or none if they cannot be trusted."""
        x0, y0, x1, y1 = box
        reach = _CONTEXT * max(x1 - x0, y1 - y0)
        window = intersection((x0 - reach, y0 - reach, x1 + reach, y1 + reach), (0, 0, *photo.size))
        origin, size = np.array(window[:2]), np.subtract(window[2:], window[:2])
        in_window = (np.reshape(box, (2, 2)) - origin) / size
        crop = photo.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC, box=window)
        polygons = trusted_outline(self._logits(crop, in_window), _as_box(in_window * _MASK_SIDE))
        in_photo = (np.reshape(each, (-1, 2)) / _MASK_SIDE * size + origin for each in polygons)
        return tuple(
            tuple(points.clip(box[:2], box[2:]).round(1).ravel().tolist()) for points in in_photo
        )

    @torch.no_grad()
    def _logits(self, crop: Image.Image, box: NDArray[np.float64]) -> NDArray[np.float32]:
        """Predict the mask in a box, whose corners are given as fractions of the crop."""
        pixels = torch.from_numpy((np.asarray(crop) / 255 - _MEAN) / _STD).float().movedim(-1, 0)
        with torch.autocast(self._device.type, torch.bfloat16, self._bfloat16):
            maps = self._model.get_image_embeddings(pixels[None].to(self._device))
        outputs = self._model(
            image_embeddings=[each.float() for each in maps],
            input_boxes=torch.from_numpy(_SIDE * box).float().view(1, 1, 4).to(self._device),
            multimask_output=False,
        )
        return F.interpolate(outputs.pred_masks[0], _MASK_SIDE, mode="bilinear")[0, 0].cpu().numpy()


def trusted_outline(logits: NDArray[np.float32], box: Box) -> tuple[Polygon, ...]:
    """Trace a mask's main parts, if its edge is sharp and it spans the box that it was given."""
    parts, _ = ndimage.label(logits > 0, np.ones((3, 3)))
    areas = np.bincount(parts.ravel())[1:]
    kept = 1 + np.flatnonzero(areas >= _MIN_PART_FRACTION * areas.sum())
    if not kept.size:
        return ()
    mask = np.isin(parts, kept)
    solid = ndimage.binary_fill_holes(mask)
    perimeter = np.sum(solid ^ ndimage.binary_erosion(solid))
    unsure_band = np.sum(np.abs(logits) < _UNSURE_LOGIT) / perimeter
    thickness = 2 * solid.sum() / perimeter
    if unsure_band > min(_MAX_UNSURE_BAND, _MAX_UNSURE_PER_THICKNESS * thickness):
        return ()
    polygons = trace(mask)
    return polygons if iou(bounds(*polygons), box) >= _MIN_BOX_IOU else ()


def _as_box(corners: NDArray[np.float64]) -> Box:
    x0, y0, x1, y1 = corners.ravel().tolist()
    return x0, y0, x1, y1

"""Applies a camera's settings to detections: which classes count, where, and from what size."""

from collections.abc import Collection, Mapping, Sequence

from PIL import Image

from coalray.data.detections import Detection
from coalray.data.sample import class_key
from coalray.errors import UserError
from coalray.video.plant import CameraSettings, ClassRule
from coalray.video.region import Region
from coalray.video.tracking.track import Observation

LOW_CONFIDENCE = 0.75
"""A detection at this fraction of its class's threshold is tracked, but cannot raise an alarm."""
_MIN_CROP_PIXELS = 2


def lowest_tracked_confidence(thresholds: Mapping[str, float]) -> float:
    return LOW_CONFIDENCE * min(thresholds.values())


def class_rules(camera: CameraSettings, classes: Collection[str]) -> dict[str, ClassRule]:
    """Return the rule of each class that raises alarms, under the model's own spelling."""
    known = {class_key(name): name for name in classes}
    if camera.alarms is None:
        rules = {name: ClassRule() for key, name in known.items() if key != "coal"}
        if not rules:
            raise UserError("The model knows only coal. To raise alarms on it, add --alarm coal.")
        return rules
    rules = {}
    for name, rule in camera.alarms.items():
        if class_key(name) not in known:
            raise UserError(f"The model has no class '{name}'. It has {', '.join(classes)}.")
        if rules.setdefault(known[class_key(name)], rule) != rule:
            raise UserError(f"The camera '{camera.name}' has two rules for the class '{name}'.")
    return rules


class Rules:
    """A camera's settings, for one size of frame."""

    def __init__(self, camera: CameraSettings, frame_size: tuple[int, int]) -> None:
        self._camera = camera
        self.frame_size = frame_size
        self.region = Region(camera.region).scaled(*frame_size)

    def crop_to_belt(self, picture: Image.Image) -> Image.Image:
        x0, y0, x1, y1 = self.region.bounds(picture.size)
        right, bottom = max(x1, x0 + _MIN_CROP_PIXELS), max(y1, y0 + _MIN_CROP_PIXELS)
        return picture.crop((x0, y0, right, bottom))

    def observations(
        self, detections: Sequence[Detection], thresholds: Mapping[str, float]
    ) -> list[Observation]:
        """Judge the detections that are worth tracking, and leave out the others."""
        rules = class_rules(self._camera, thresholds)
        return [
            Observation(
                detection,
                level=rules[detection.label].level,
                confident=detection.confidence >= thresholds[detection.label],
                eligible=self._is_eligible(detection, rules[detection.label]),
            )
            for detection in detections
            if detection.label in rules
            if detection.confidence >= LOW_CONFIDENCE * thresholds[detection.label]
        ]

    def size_mm(self, detection: Detection) -> float | None:
        """Measure the box's longer side against the belt's width at its place in the picture."""
        width_mm, angle = self._camera.belt_width_mm, self._camera.belt_angle
        if width_mm is None or angle is None:
            return None
        width_px = self.region.width_at((detection.x, detection.y), angle)
        return max(detection.width, detection.height) * width_mm / width_px if width_px else None

    def _is_eligible(self, detection: Detection, rule: ClassRule) -> bool:
        if not self.region.contains((detection.x, detection.y)):
            return False
        if max(detection.width, detection.height) < self._camera.min_size_px:
            return False
        size = self.size_mm(detection)
        least = self._camera.min_size_mm if rule.min_size_mm is None else rule.min_size_mm
        return size is None or size >= least

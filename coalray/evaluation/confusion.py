"""The confusion matrix, and the single mistakes that a model makes at its thresholds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple, get_args

from coalray.data.boxes import area, intersection, iou
from coalray.data.detections import Detection, Detections
from coalray.data.formats.drafts import IGNORE
from coalray.data.sample import Instance
from coalray.evaluation.scores import ClassConfusion, FalseAlarmKind, FalseAlarms
from coalray.evaluation.strays import is_stray

_MATCH_IOU = 0.5
_IGNORED_FRACTION = 0.5
"""A detection is no false alarm if this fraction of it lies in an ignored region.

The region must be of the detection's class, or of no class.
"""


class Match(NamedTuple):
    """An object with its detection. A miss has no `prediction`, and a false alarm no `truth`."""

    photo: int
    truth: Instance | None
    prediction: Detection | None
    confidence: float
    """The detection's confidence.

    For an object that was missed or taken for another class, it is the highest confidence that its
    own class got there, even below the threshold.
    """
    kind: FalseAlarmKind | None = None
    """What is wrong with the detection, if anything is."""
    nearest: Instance | None = None
    """For a false alarm, the label that it overlaps most, if it touches one."""

    @property
    def right(self) -> bool:
        """Whether an object was detected as its own class."""
        if self.truth is None or self.prediction is None:
            return False
        return self.truth.label == self.prediction.label


def matches(
    truth: Sequence[Sequence[Instance]],
    found: Sequence[Detections],
    thresholds: Mapping[str, float],
) -> Iterator[Match]:
    """Match each photo's objects with its detections that reach their class's threshold."""
    for photo, (instances, detections) in enumerate(zip(truth, found, strict=True)):
        yield from _match_photo(photo, instances, detections.predictions, thresholds)


def _match_photo(
    photo: int,
    instances: Sequence[Instance],
    detections: Sequence[Detection],
    thresholds: Mapping[str, float],
) -> Iterator[Match]:
    """Match greedily, the most confident detection first: within classes, and then across them."""
    objects = [item for item in instances if not item.ignored]
    unmatched = [item for item in detections if item.confidence >= thresholds[item.label]]

    for detection in list(unmatched):
        same_class = [item for item in objects if item.label == detection.label]
        best = _best_overlap(detection, same_class)
        if best:
            objects.remove(best)
            unmatched.remove(detection)
            yield Match(photo, best, detection, detection.confidence)

    for detection in list(unmatched):
        other_classes = [item for item in objects if item.label != detection.label]
        best = _best_overlap(detection, other_classes)
        if best:
            objects.remove(best)
            unmatched.remove(detection)
            yield Match(
                photo, best, detection, _highest_confidence(best, detections), "wrong_class"
            )

    for item in objects:
        yield Match(photo, item, None, _highest_confidence(item, detections))
    for detection in unmatched:
        if not _in_ignored_region(detection, instances):
            yield _false_alarm(photo, detection, instances)


def _false_alarm(photo: int, detection: Detection, instances: Sequence[Instance]) -> Match:
    """Tell what kind of false alarm a detection is, given that it matched no object."""
    touched = [item for item in instances if iou(item.box, detection.box)]
    nearest = max(touched, key=lambda item: iou(item.box, detection.box), default=None)
    fitted = _best_overlap(detection, touched)
    kind: FalseAlarmKind
    if is_stray(detection.box, instances):
        kind = "stray"
    elif not fitted:
        kind = "loose"
    elif fitted.label == detection.label:
        kind = "doubled"
    else:
        kind = "wrong_class"
    return Match(photo, None, detection, detection.confidence, kind, nearest)


def _best_overlap(detection: Detection, objects: Sequence[Instance]) -> Instance | None:
    """Find the object that the detection overlaps most, if that is enough for a match."""
    best = max(objects, key=lambda item: iou(item.box, detection.box), default=None)
    if best and iou(best.box, detection.box) >= _MATCH_IOU:
        return best
    return None


def _highest_confidence(item: Instance, detections: Sequence[Detection]) -> float:
    confidences = [
        detection.confidence
        for detection in detections
        if detection.label == item.label and iou(detection.box, item.box) >= _MATCH_IOU
    ]
    return max(confidences, default=0)


def _in_ignored_region(detection: Detection, instances: Sequence[Instance]) -> bool:
    labels = detection.label, IGNORE
    regions = [item.box for item in instances if item.ignored and item.label in labels]
    enough = _IGNORED_FRACTION * area(detection.box)
    return any(area(intersection(detection.box, region)) >= enough for region in regions)


def confusion(
    all_matches: Sequence[Match], classes: Sequence[str], thresholds: Mapping[str, float]
) -> dict[str, ClassConfusion]:
    """Count the matches into a row of the confusion matrix for each class."""
    rows = {name: ClassConfusion(threshold=thresholds.get(name)) for name in classes}
    for match in all_matches:
        truth, prediction = match.truth, match.prediction
        if truth and match.right:
            rows[truth.label].found += 1
        elif truth and prediction:
            counts = rows[truth.label].taken_for
            counts[prediction.label] = counts.get(prediction.label, 0) + 1
        elif truth:
            rows[truth.label].missed += 1
        elif prediction:
            rows[prediction.label].false_alarms += 1
    return rows


def false_alarm_kinds(
    all_matches: Sequence[Match], classes: Sequence[str]
) -> dict[str, FalseAlarms]:
    counts = {name: Counter[str]() for name in classes}
    for match in all_matches:
        if match.prediction and match.kind:
            counts[match.prediction.label][match.kind] += 1
    return {name: FalseAlarms(**kinds) for name, kinds in counts.items()}


def worst_misses(all_matches: Sequence[Match]) -> list[Match]:
    """List the objects that were not found, by rising confidence and then by falling size."""

    def rank(match: Match) -> tuple[float, float]:
        assert match.truth
        return match.confidence, -area(match.truth.box)

    misses = [match for match in all_matches if match.truth and not match.right]
    return sorted(misses, key=rank)


def worst_false_alarms(all_matches: Sequence[Match]) -> list[Match]:
    """List the detections that match no object, the most confident first.

    The kinds take turns, so that many loose boxes cannot hide the stray ones.
    """
    false_alarms = [match for match in all_matches if not match.truth]
    false_alarms.sort(key=lambda match: -match.confidence)
    by_kind = [[m for m in false_alarms if m.kind == kind] for kind in get_args(FalseAlarmKind)]
    return [match for one_of_each in zip_longest(*by_kind) for match in one_of_each if match]

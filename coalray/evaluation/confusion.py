"""What a model gets wrong at its thresholds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from coalray.data.boxes import area, intersection, iou
from coalray.data.detections import Detection, Detections
from coalray.data.sample import Instance
from coalray.evaluation.scores import Tally

_MATCH = 0.5


class Match(NamedTuple):
    """On an object, a detection, or the two together."""

    photo: int
    truth: Instance | None
    prediction: Detection | None
    confidence: float
    """The detection's. For an object not found, the most that its class got, however low."""

    @property
    def right(self) -> bool:
        return bool(self.truth and self.prediction and self.truth.label == self.prediction.label)


def matches(
    truth: Sequence[Sequence[Instance]],
    found: Sequence[Detections],
    thresholds: Mapping[str, float],
) -> Iterator[Match]:
    for photo, (instances, detections) in enumerate(zip(truth, found, strict=True)):
        yield from _judge(photo, instances, detections.predictions, thresholds)


def _judge(
    photo: int, instances: Sequence[Instance], guesses: list[Detection], least: Mapping[str, float]
) -> Iterator[Match]:
    def nearest_miss(item: Instance) -> float:
        near = (g for g in guesses if g.label == item.label and iou(g.box, item.box) >= _MATCH)
        return max((guess.confidence for guess in near), default=0)

    objects = [item for item in instances if not item.ignored]
    spare = [guess for guess in guesses if guess.confidence >= least[guess.label]]
    for same_class in True, False:
        for guess in list(spare):
            candidates = [item for item in objects if (item.label == guess.label) == same_class]
            best = max(candidates, key=lambda item: iou(item.box, guess.box), default=None)
            if best and iou(best.box, guess.box) >= _MATCH:
                objects.remove(best)
                spare.remove(guess)
                confidence = guess.confidence if same_class else nearest_miss(best)
                yield Match(photo, best, guess, confidence)
    yield from (Match(photo, item, None, nearest_miss(item)) for item in objects)
    for guess in spare:
        regions = (item.box for item in instances if item.ignored and item.label == guess.label)
        if all(area(intersection(guess.box, box)) < _MATCH * area(guess.box) for box in regions):
            yield Match(photo, None, guess, guess.confidence)


def confusion(
    judged: Sequence[Match], classes: Sequence[str], thresholds: Mapping[str, float]
) -> dict[str, Tally]:
    tallies = {name: Tally(threshold=thresholds.get(name)) for name in classes}
    for match in judged:
        truth, prediction = match.truth, match.prediction
        if truth and match.right:
            tallies[truth.label].found += 1
        elif truth and prediction:
            counts = tallies[truth.label].taken_for
            counts[prediction.label] = counts.get(prediction.label, 0) + 1
        elif truth:
            tallies[truth.label].missed += 1
        elif prediction:
            tallies[prediction.label].false_alarms += 1
    return tallies


def worst_misses(judged: Sequence[Match]) -> list[Match]:
    """The least suspected first, and among equals the largest."""
    missed = [(v.confidence, -area(v.truth.box), v) for v in judged if v.truth and not v.right]
    return [match for *_, match in sorted(missed, key=lambda row: row[:2])]


def worst_false_alarms(judged: Sequence[Match]) -> list[Match]:
    return sorted((v for v in judged if not v.truth), key=lambda v: -v.confidence)

"""What a model gets wrong at its thresholds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from coalray.data.sample import Box, Instance, area, intersection
from coalray.detector.detections import Detection, Detections
from coalray.detector.scores import Tally

_MATCH = 0.5


class Verdict(NamedTuple):
    """On an object, a detection, or the two together."""

    photo: int
    truth: Instance | None
    given: Detection | None
    confidence: float
    """The detection's. For an object not found, the most that its class got, however low."""

    @property
    def right(self) -> bool:
        return bool(self.truth and self.given and self.truth.label == self.given.label)


def iou(a: Box, b: Box) -> float:
    shared = area(intersection(a, b))
    return shared and shared / (area(a) + area(b) - shared)


def verdicts(
    truth: Sequence[Sequence[Instance]],
    found: Sequence[Detections],
    thresholds: Mapping[str, float],
) -> Iterator[Verdict]:
    for photo, (instances, detections) in enumerate(zip(truth, found, strict=True)):
        yield from _judge(photo, instances, detections.predictions, thresholds)


def _judge(
    photo: int, instances: Sequence[Instance], guesses: list[Detection], least: Mapping[str, float]
) -> Iterator[Verdict]:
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
                yield Verdict(photo, best, guess, confidence)
    yield from (Verdict(photo, item, None, nearest_miss(item)) for item in objects)
    for guess in spare:
        regions = (item.box for item in instances if item.ignored and item.label == guess.label)
        if all(area(intersection(guess.box, box)) < _MATCH * area(guess.box) for box in regions):
            yield Verdict(photo, None, guess, guess.confidence)


def confusion(
    judged: Sequence[Verdict], classes: Sequence[str], thresholds: Mapping[str, float]
) -> dict[str, Tally]:
    tallies = {name: Tally(threshold=thresholds.get(name)) for name in classes}
    for verdict in judged:
        truth, given = verdict.truth, verdict.given
        if truth and verdict.right:
            tallies[truth.label].found += 1
        elif truth and given:
            counts = tallies[truth.label].taken_for
            counts[given.label] = counts.get(given.label, 0) + 1
        elif truth:
            tallies[truth.label].missed += 1
        elif given:
            tallies[given.label].false_alarms += 1
    return tallies


def worst_misses(judged: Sequence[Verdict]) -> list[Verdict]:
    """The least suspected first, and among equals the largest."""
    missed = [(v.confidence, -area(v.truth.box), v) for v in judged if v.truth and not v.right]
    return [verdict for *_, verdict in sorted(missed, key=lambda row: row[:2])]


def worst_false_alarms(judged: Sequence[Verdict]) -> list[Verdict]:
    return sorted((v for v in judged if not v.truth), key=lambda v: -v.confidence)

"""Choosing the thresholds that keep to a budget of false alarms.

The candidates raise every class's threshold to a common floor. They are tested from the highest
floor down, until one fails. Such fixed-sequence testing keeps the certainty of a single test, as in
"Learn then Test" (Angelopoulos et al., 2021), where picking the best of many would lose it.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from coalray.errors import UserError
from coalray.evaluation.alarm_rates import HOUR, alarms_allowed, per_hour_at_most, seconds_needed
from coalray.evaluation.thresholds import CERTAINTY, LEVELS
from coalray.evaluation.wording import duration, rounded_up
from coalray.inference.detector import Detector
from coalray.inference.predict import ShowProgress
from coalray.video.clear.fairness import FairPart
from coalray.video.clear.replay import Replay, ThresholdTrial
from coalray.video.plant import CameraSettings
from coalray.video.rules import class_rules

_FLOORS = LEVELS[::2].tolist()
"""Each floor has a tracker of its own, so every other level is left out to save time."""


class AlarmBudget(NamedTuple):
    per_hour: float
    fixed: Collection[str] = ()
    """The classes whose thresholds keep a promise of few misses, and so must not rise."""

    def __str__(self) -> str:
        return f"{self.per_hour:.3g} an hour" if self.per_hour < 1 else f"{self.per_hour:g} an hour"


def keep_to_budget(
    detector: Detector,
    camera: CameraSettings,
    parts: Sequence[FairPart],
    budget: AlarmBudget,
    track: ShowProgress[int] = iter,
) -> tuple[Replay, ThresholdTrial]:
    """Raise the model's thresholds as little as the budget needs, and return the trial that won."""
    stated_seconds = sum(part.seconds for part in parts)
    most_alarms = _alarms_allowed(budget, stated_seconds, parts)
    own = detector.card.thresholds
    rising = class_rules(camera, own).keys() - set(budget.fixed)
    candidates = _candidates(own, rising)
    replay = Replay(detector, camera, candidates, most_alarms)
    replay.examine(parts, track)

    allowed = min(most_alarms, _alarms_allowed(budget, replay.seconds, parts, replay.omissions()))
    trials = list(reversed(replay.higher))
    if len(trials) == len(candidates) - 1:  # No trial was dropped on the way down.
        trials.append(replay.first)
    passed = list(takewhile(lambda trial: trial.alarms <= allowed, trials))
    if not passed:
        remedy = "Train on this film with `coalray run --clear`, or allow more false alarms."
        if budget.fixed:
            remedy = f"--miss keeps the threshold of {', '.join(budget.fixed)} down. {remedy}"
        raise UserError(
            f"No thresholds keep false alarms to {budget}: {duration(replay.seconds)} of clear "
            f"film may raise {allowed}, and even the highest thresholds raise more. {remedy}"
        )
    return replay, passed[-1]


def on_more_film(replay: Replay, chosen: ThresholdTrial, budget: AlarmBudget) -> list[str]:
    """If the thresholds rose only because the film is short, say how much film would avoid that."""
    if chosen is replay.first:
        return ["The thresholds need not rise."]
    rate = replay.first.alarms * HOUR / replay.seconds
    before = f"Before they were raised, the thresholds gave {rate:.1f} false alarms an hour."
    needed = seconds_needed(budget.per_hour, rate)
    if needed is None or needed <= replay.seconds:
        return [before]
    enough = duration(needed, round_up=True)
    return [f"{before} About {enough} of clear film could show that to be few enough."]


def _candidates(own: Mapping[str, float], rising: Collection[str]) -> list[dict[str, float]]:
    """List the model's own thresholds, and then those of each floor that raises any of them."""
    lowest = min((own[name] for name in rising), default=1)
    floors = [0, *(floor for floor in _FLOORS if floor > lowest)]
    return [
        {name: max(level, floor) if name in rising else level for name, level in own.items()}
        for floor in floors
    ]


def _alarms_allowed(
    budget: AlarmBudget, seconds: float, parts: Sequence[FairPart], omissions: Sequence[str] = ()
) -> int:
    """Return how many alarms so much film may raise, or refuse film that is too short for any."""
    if not seconds:
        raise UserError(
            "Photos have no clock, so they cannot show a rate of false alarms. Give --clear a "
            "video, or add --fps if the photos are consecutive frames."
        )
    allowed = alarms_allowed(budget.per_hour, seconds)
    if allowed >= 0:
        return allowed
    needed = seconds_needed(budget.per_hour)
    assert needed
    there_is = f"There are {duration(seconds)}"
    if any(part.is_trained_on for part in parts):
        there_is += " that the model has not trained on"
    too_short = (
        f"To promise false alarms of at most {budget} with {CERTAINTY:.0%} certainty takes "
        f"{duration(needed, round_up=True)} of clear film, even if it raises none. {there_is}, so "
        f"film {duration(needed - seconds, round_up=True)} more. The least that this film can "
        f"promise is about {rounded_up(per_hour_at_most(0, seconds))}/h."
    )
    raise UserError(" ".join([*omissions, too_short]))

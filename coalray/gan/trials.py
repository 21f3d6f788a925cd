"""A sweep's search space, its trials, and how they are ranked."""

import itertools
import math
import statistics
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import BaseModel, Field

from coalray.config.generator import GeneratorSettings, Range, SweepSettings
from coalray.errors import UserError
from coalray.gan.metrics.quality import Quality
from coalray.gan.models.build import build_architecture
from coalray.store.manifest import Document

EVALUATIONS = 6
"""How often a trial is evaluated."""
_COMMON_RATES = "lr_synthesis", "lr_discriminator", "penalty_weight"
_RATES = "lr_mapping", *_COMMON_RATES


class Choice(BaseModel):
    """The generator settings that a trial changes."""

    dsam: tuple[int, ...]
    lr_mapping: float
    lr_synthesis: float
    lr_discriminator: float
    penalty_weight: float

    @property
    def placement(self) -> str:
        return placement_name(self.dsam)


def placement_name(blocks: tuple[int, ...]) -> str:
    return "+".join(map(str, blocks)) or "none"


def two_digits(value: float) -> float:
    """Round a drawn rate, so that it is easy to read and is the same on every machine."""
    return float(f"{value:.2g}")


@dataclass(frozen=True)
class SearchSpace:
    settings: tuple[str, ...]
    """The names of the fields of `Choice` that mean something to the architecture."""
    placements: list[tuple[int, ...]]
    """Every set of blocks that may hold the DSAMs."""
    ranges: dict[str, Range]
    """The settings that are drawn log-uniformly, by name."""
    controls: list[Choice]
    """The first trials, which have the run's own rates and are never stopped early.

    A setting that has no range keeps the controls' value in every trial.
    """


def search_space(sweep: SweepSettings, base: GeneratorSettings) -> SearchSpace:
    """Describe what a sweep may draw, and its controls.

    The first control has no DSAM. If the architecture can have DSAM, a second control has it in the
    last three blocks, as in the paper.
    """
    settings = *build_architecture(base).swept_settings, *_COMMON_RATES
    placements: list[tuple[int, ...]] = [()]
    controls: list[tuple[int, ...]] = [()]
    if "dsam" in settings:
        placements = _placements(sweep, base)
        controls.append(base.resolutions[-3:])
    elif sweep.dsam_blocks:
        raise UserError(
            f"sweep.dsam_blocks places DSAM, and {base.architecture} has none. Unset it to search "
            "the learning rates alone."
        )
    rates = {name: getattr(base, name) for name in _RATES}
    ranges = {name: getattr(sweep, name) for name in _RATES if name in settings}
    return SearchSpace(
        settings,
        placements,
        ranges={name: bounds for name, bounds in ranges.items() if bounds},
        controls=[Choice(dsam=blocks, **rates) for blocks in controls],
    )


def _placements(sweep: SweepSettings, base: GeneratorSettings) -> list[tuple[int, ...]]:
    blocks = sorted(set(base.resolutions if sweep.dsam_blocks is None else sweep.dsam_blocks))
    missing = set(blocks) - set(base.resolutions)
    if missing:
        raise UserError(
            f"sweep.dsam_blocks names block {min(missing)}, but the blocks are "
            f"{list(base.resolutions)}."
        )
    placements: list[tuple[int, ...]] = []
    for size in range(len(blocks) + 1):
        placements += itertools.combinations(blocks, size)
    return placements


def format_1_choices(space: SearchSpace, trials: int, seed: int) -> list[Choice]:
    """Draw trials as the first release did. A sweep that it stored is recognised by these."""
    random = np.random.default_rng(seed)
    order = itertools.cycle(random.permutation(len(space.placements)).tolist())
    choices = list(space.controls)
    while len(choices) < trials:
        drawn: dict[str, object] = {
            name: two_digits(math.exp(random.uniform(*np.log(bounds))))
            for name, bounds in space.ranges.items()
        }
        drawn["dsam"] = space.placements[next(order)]
        choices.append(space.controls[0].model_copy(update=drawn))
    return choices


class Trial(Document):
    """This file lies in a trial's folder from its start, so the dashboard can list the trial."""

    FILE: ClassVar[str] = "trial.json"

    number: int
    seed: int
    choice: Choice
    diverged: bool = False


TrialState = Literal["finished", "stopped early", "diverged", "failed"]


class Standing(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """One row of the ranking."""

    number: int
    choice: Choice
    state: TrialState
    qualities: list[Quality] = Field(alias="figures")
    """The final quality of each seed that finished."""
    last_score: float | None = Field(alias="last_review")
    """The score at the trial's last evaluation."""

    @property
    def score(self) -> float | None:
        if self.state == "stopped early":
            return self.last_score
        if not self.qualities:
            return None
        return statistics.mean(quality.score for quality in self.qualities)

    @property
    def can_win(self) -> bool:
        return self.state == "finished" and all(q.status == "sound" for q in self.qualities)

    @property
    def has_learnt(self) -> bool:
        """Whether a run would use the images of every seed that finished."""
        return self.can_win and not any(quality.fault for quality in self.qualities)

    @property
    def remark(self) -> str:
        if self.state != "finished":
            return self.state
        for quality in self.qualities:
            if quality.status != "sound":
                return quality.status
        if not self.has_learnt:
            return "has not learnt its class"
        return "two seeds" if len(self.qualities) > 1 else "one seed"


class Ranking(Document):
    FILE: ClassVar[str] = "ranking.json"

    inputs: str
    """A fingerprint of all that decides the sweep's trials."""
    label: str
    standings: list[Standing]
    """The best trial comes first."""
    settings: tuple[str, ...] = tuple(Choice.model_fields)
    """The names of the fields of each trial's choice that mean something to its architecture."""

    @property
    def clear(self) -> bool:
        """Whether the winner alone has learnt, or its worse seed beats the runner-up's better."""
        if self.standings[0].has_learnt and not self.standings[1].has_learnt:
            return True
        first, second = ([q.score for q in standing.qualities] for standing in self.standings[:2])
        return max(first) < min(second, default=math.inf)


def ranked(standings: list[Standing]) -> list[Standing]:
    """Sort the trials, with those that have learnt their class first.

    Among equals, those that ran twice lead, so that a single lucky seed cannot pass them.
    """

    def order(standing: Standing) -> tuple[bool, bool, bool, int, float]:
        broken = standing.state in ("diverged", "failed")
        unsound = bool(standing.qualities) and not standing.can_win
        score = math.inf if standing.score is None else standing.score
        return broken, unsound, not standing.has_learnt, -len(standing.qualities), score

    return sorted(standings, key=order)

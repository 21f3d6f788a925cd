"""A sweep's trials: what each one tries, and how they are ranked."""

import itertools
import math
import statistics
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel

from coalray.config.settings import GeneratorSettings, Range, SweepSettings
from coalray.errors import UserError
from coalray.gan.metrics.quality import Quality
from coalray.store.manifest import Document

CONTROLS = 2
"""The first trials: no DSAM and the paper's placement, at the rates in force. Never stopped."""
_RANGES = "lr_mapping", "lr_synthesis", "lr_discriminator", "penalty_weight"


class Choice(BaseModel):
    """The generator settings that a trial departs by."""

    dsam: tuple[int, ...]
    lr_mapping: float
    lr_synthesis: float
    lr_discriminator: float
    penalty_weight: float

    @property
    def placement(self) -> str:
        return "+".join(map(str, self.dsam)) or "none"


class Trial(Document):
    """Lies in a trial's folder from its start."""

    FILE: ClassVar[str] = "trial.json"

    number: int
    seed: int
    choice: Choice
    diverged: bool = False


class Standing(BaseModel):
    number: int
    choice: Choice
    state: Literal["finished", "stopped early", "diverged", "failed"]
    figures: list[Quality]
    """The final figures, by seed. None unless it finished."""
    last_review: float | None
    """The score at its last review."""

    @property
    def score(self) -> float | None:
        if self.state == "stopped early":
            return self.last_review
        return statistics.mean(q.score for q in self.figures) if self.figures else None

    @property
    def wins_fairly(self) -> bool:
        return self.state == "finished" and all(q.status == "sound" for q in self.figures)

    @property
    def remark(self) -> str:
        if self.state != "finished":
            return self.state
        unsound = [quality.status for quality in self.figures if quality.status != "sound"]
        return unsound[0] if unsound else "two seeds" if len(self.figures) > 1 else "one seed"


class Ranking(Document):
    FILE: ClassVar[str] = "ranking.json"

    inputs: str
    """A fingerprint of every trial."""
    label: str
    standings: list[Standing]
    """The best first."""

    @property
    def clear(self) -> bool:
        """Whether the winner's worse seed beats the runner-up's better one."""
        first, second = ([q.score for q in standing.figures] for standing in self.standings[:2])
        return max(first) < min(second, default=math.inf)


def choices(space: SweepSettings, base: GeneratorSettings, seed: int) -> list[Choice]:
    """Trial n is the same in a sweep of any size, so a larger sweep builds on a smaller one."""
    blocks = sorted(set(base.resolutions if space.dsam_blocks is None else space.dsam_blocks))
    if missing := set(blocks) - set(base.resolutions):
        raise UserError(
            f"sweep.dsam_blocks names block {min(missing)}, but the blocks are "
            f"{list(base.resolutions)}."
        )
    sets = [s for size in range(len(blocks) + 1) for s in itertools.combinations(blocks, size)]
    random = np.random.default_rng(seed)
    placements = itertools.cycle(random.permutation(len(sets)).tolist())

    def drawn(bounds: Range) -> float:
        return float(f"{math.exp(random.uniform(*np.log(bounds))):.2g}")

    rates: dict[str, Any] = {name: getattr(base, name) for name in _RANGES}
    made = [Choice(dsam=(), **rates), Choice(dsam=base.resolutions[-3:], **rates)]
    while len(made) < space.trials:
        searched = {name: drawn(bounds) for name in _RANGES if (bounds := getattr(space, name))}
        made.append(Choice(dsam=sets[next(placements)], **rates | searched))
    return made


def ranked(standings: list[Standing]) -> list[Standing]:
    """Those that ran twice lead: a single lucky seed must not pass them."""

    def place(standing: Standing) -> tuple[bool, bool, int, float]:
        unsound = bool(standing.figures) and not standing.wins_fairly
        score = math.inf if standing.score is None else standing.score
        return standing.state in ("diverged", "failed"), unsound, -len(standing.figures), score

    return sorted(standings, key=place)

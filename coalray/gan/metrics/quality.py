"""What is said of a generator's quality, and the one score that checkpoints are chosen by."""

from typing import Literal

from pydantic import BaseModel

GeneratorStatus = Literal["sound", "collapsed", "copying"]

_LEAST_DIVERSITY = 0.4
_MOST_COPIES = 0.25
_KID_NOISE = 0.001
UNSOUND = 1000
"""Added to the score of a collapsed or copying generator, so that any sound one beats it."""


class FidelityMetrics(BaseModel):
    """One set of images against a reference set, by torch-fidelity."""

    samples: int
    references: int
    fid: float
    kid: float
    inception_score: float | None
    precision: float
    recall: float


class Quality(BaseModel):
    extractor: str
    side: int
    reference: Literal["training images"] = "training images"
    generated: FidelityMetrics
    floor: FidelityMetrics
    """One half of the reference set against the other."""
    diversity: float
    """Samples' distance from their nearest neighbours, over that among as many real images."""
    copies: float
    """The share of samples that are copies of a training image."""

    @property
    def status(self) -> GeneratorStatus:
        if self.diversity < _LEAST_DIVERSITY:
            return "collapsed"
        return "copying" if self.copies > _MOST_COPIES else "sound"

    @property
    def score(self) -> float:
        """Lower is better. Collapse and copying both flatter KID, so each is charged for."""
        novelty = min(1, self.diversity) * (1 - self.copies)
        score = (max(0, self.generated.kid) + _KID_NOISE) / max(novelty, 0.01)
        return score + UNSOUND * (self.status != "sound")

    @property
    def point(self) -> dict[str, float]:
        """The figures by name, each beside its floor."""
        point = {"score": self.score, "diversity": self.diversity, "copies": self.copies}
        for likeness, suffix in (self.generated, ""), (self.floor, "/floor"):
            figures = likeness.model_dump(exclude={"samples", "references"}, exclude_none=True)
            point |= {name + suffix: value for name, value in figures.items()}
        return point

    @property
    def method(self) -> str:
        return (
            f"{self.extractor} at {self.side} px, {self.generated.samples} samples against "
            f"{self.generated.references} {self.reference}"
        )

"""A generator's stored quality metrics, and the one score by which checkpoints are chosen."""

from typing import Literal

from pydantic import BaseModel

GeneratorStatus = Literal["sound", "collapsed", "copying"]

_MIN_DIVERSITY = 0.4
_MAX_COPIES = 0.25
_MAX_KID_OF_BLURRED = 1 / 3
"""A generator has learnt its class if its KID is at most this fraction of blurred real images'.

Generators whose samples could be recognised reached 0.26 or less, and the others 0.4.
"""
_GOOD_KID = 0.05
"""A KID up to this always passes, since objects of a few pixels are blobs in the photos too."""
_KID_NOISE = 0.001
"""Added to KID, so that diversity and copies still count when KID is near zero."""
_MIN_NOVELTY = 0.01
_UNLEARNT_PENALTY = 100
"""Added to the score of a generator that has not learnt its class, so any that has beats it."""
UNSOUND_PENALTY = 1000
"""Added to the score of a collapsed or copying generator, so that any sound one beats it."""


class FidelityMetrics(BaseModel):
    """How closely a set of images matches a reference set, as measured by torch-fidelity."""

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
    """The size at which the extractor saw the images."""
    reference: Literal["training images"] = "training images"
    generated: FidelityMetrics
    floor: FidelityMetrics
    """One half of the reference set against the other, which shows what real images score."""
    diversity: float
    """The samples' distance to their nearest neighbours, relative to that among real images."""
    copies: float
    """The fraction of samples that are copies of a training image."""
    blurred_kid: float | None = None
    """The KID of real images that are blurred to blobs. It is not measured on plain pixels."""

    @property
    def status(self) -> GeneratorStatus:
        if self.diversity < _MIN_DIVERSITY:
            return "collapsed"
        return "copying" if self.copies > _MAX_COPIES else "sound"

    @property
    def fault(self) -> str | None:
        """Why its images must not be used, as the end of a sentence, or None if they may be."""
        if self.status != "sound":
            return f"is {self.status}"
        if self.blurred_kid is None:
            return None
        if self.generated.kid > max(_GOOD_KID, _MAX_KID_OF_BLURRED * self.blurred_kid):
            return "has not learnt its class"
        return None

    @property
    def score(self) -> float:
        """KID, made worse by collapse and by copying, which both flatter it. Lower is better.

        A generator whose images may be used scores better than any that has a `fault`.
        """
        novelty = min(1, self.diversity) * (1 - self.copies)
        score = (max(0, self.generated.kid) + _KID_NOISE) / max(novelty, _MIN_NOVELTY)
        if self.status != "sound":
            return score + UNSOUND_PENALTY
        return score + _UNLEARNT_PENALTY if self.fault else score

    @property
    def metrics(self) -> dict[str, float]:
        """The metrics by name. A metric's floor has the suffix `/floor`."""
        metrics = {"score": self.score, "diversity": self.diversity, "copies": self.copies}
        for fidelity, suffix in (self.generated, ""), (self.floor, "/floor"):
            values = fidelity.model_dump(exclude={"samples", "references"}, exclude_none=True)
            metrics |= {name + suffix: value for name, value in values.items()}
        return metrics

    @property
    def method(self) -> str:
        """How the metrics were measured. Only those of the same method can be compared."""
        return (
            f"{self.extractor} at {self.side} px, {self.generated.samples} samples against "
            f"{self.generated.references} {self.reference}"
        )

"""`metrics.json` and `compare.json`, and what they say in words."""

from typing import ClassVar

from coalray.data.sample import Split
from coalray.evaluation.bootstrap import Difference
from coalray.evaluation.scores import AveragePrecision, Scores
from coalray.store.manifest import Document

BASELINE = "traditional"
_TRAINED_ON = {
    "real": "real photos with flips only",
    BASELINE: "real photos with traditional augmentation",
    "paste": "real photos and pasted cut-outs",
    "gan": "real photos and generated objects",
    "paste+gan": "real photos, pasted cut-outs and generated objects",
    "gan-only": "generated objects alone",
}


def trained_on(arm: str) -> str:
    return _TRAINED_ON.get(arm) or f"real photos and {arm.partition('@')[2]} generated images"


def in_words(gain: Difference) -> str:
    return "no clear difference" if not gain.clear else "better" if gain.low > 0 else "worse"


class RunMetrics(Document):
    FILE: ClassVar[str] = "metrics.json"

    dataset: str
    detectors: dict[str, str]
    """Both the folders in the run that these figures are of."""
    recipe: str
    """A fingerprint of their settings, but for the steps and the mix."""
    delivered: str
    val: dict[str, Scores]
    synthetic_gain: Difference | None
    """On validation, of the best arm with synthetic images over `traditional`."""
    test: Scores | None
    """Of the delivered model alone."""


class ArmResult(AveragePrecision):
    """Means over the seeds."""

    per_class: dict[str, AveragePrecision]
    ap_by_seed: list[float]
    val_ap: float
    synthetic_images: int


class Contrast(Difference):
    arm: str
    over: str


class Comparison(Document):
    FILE: ClassVar[str] = "compare.json"

    dataset: str
    inputs: str
    """A fingerprint of the detectors."""
    recipe: str
    split: Split
    """`test`, unless the dataset has none."""
    photos: int
    steps: int
    seeds: list[int]
    arms: dict[str, ArmResult]
    differences: list[Contrast]
    winner: str
    """By the mean AP on validation."""

from types import SimpleNamespace

import pytest

from coalray.evaluation.bootstrap import Difference
from coalray.evaluation.scores import Scores
from coalray.report.results import RunMetrics
from coalray.report.summary import ClassRow, cautions, headline, on_photos, on_synthesis

WOOD, IRON = ClassRow("wood", 40, 36, 2, 300, 0.6), ClassRow("iron", 10, 4, 1, 25, 0.2)


def test_the_class_that_is_missed_most_or_never_learnt_needs_photos():
    assert headline([WOOD, IRON]) == "The model found 40 of 50 objects (80%)."
    assert "of iron. The model missed 6 of 10, and it had 25" in on_photos([WOOD, IRON])
    assert "of bag." in on_photos([WOOD, IRON, ClassRow("bag", 0, 0, 0, 0, None)])


@pytest.mark.parametrize("negatives", [0, 3])
def test_the_report_says_when_no_belt_is_clear(negatives):
    said = cautions(
        [WOOD], RunMetrics.model_construct(test=True), SimpleNamespace(negatives=negatives)
    )
    assert any("false alarms on one are unmeasured" in text for text in said) == (not negatives)


@pytest.mark.parametrize(
    "low, high, words",
    [(0.01, 0.05, "helped"), (-0.01, 0.05, "made no clear difference"), (-0.05, -0.01, "did harm")],
)
def test_synthesis_helped_only_if_the_whole_interval_says_so(low, high, words):
    metrics = RunMetrics.model_construct(
        val={arm: Scores.model_construct(ap=0.5) for arm in ("traditional", "gan")},
        synthetic_gain=Difference(
            ap=(low + high) / 2, low=low, high=high, by_seed=[(low + high) / 2]
        ),
    )
    assert on_synthesis(metrics, None).startswith(f"Synthetic images {words}. Adding generated")

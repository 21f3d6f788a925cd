import pytest

from coalray.data.sample import Instance
from coalray.evaluation.bootstrap import Difference
from coalray.evaluation.coco import Evaluation
from coalray.evaluation.scores import Scores
from coalray.report.results import RunMetrics
from coalray.report.summary import (
    ClassSummary,
    cautions,
    headline,
    on_generator,
    on_photos,
    on_synthesis,
)
from tests.evaluation.made import THRESHOLDS, found
from tests.report.made import quality

WOOD, IRON = ClassSummary("wood", 40, 36, 300, 0.6), ClassSummary("iron", 10, 4, 25, 0.2)
ROD = ClassSummary("rod", 300, 120, 2203, 0.4)


def test_the_headline_counts_all_classes():
    assert headline([WOOD, IRON]) == "The model found 40 of 50 objects (80%)."


@pytest.mark.parametrize(
    "rows, words",
    [
        ([WOOD, IRON], "iron would help most. The model found 4 of 10, and it had 25"),
        ([WOOD, IRON, ClassSummary("bag", 0, 0, 0, None)], "of bag would help"),
        ([ROD, ClassSummary("bag", 20, 19, 5, 0.7)], "of bag would help"),
        ([ROD, ClassSummary("bag", 2, 2, 5, 0.7)], "Too few photos show bag"),
        ([WOOD, ClassSummary("bag", 2, 2, 40, 0.7)], "of wood would help"),
        ([WOOD, ClassSummary("bag", 20, 20, 5, 0.7)], "of wood would help"),
        ([ClassSummary("bag", 20, 20, 5, 0.7)], "found every object"),
    ],
)
def test_photos_are_needed_of_a_class_that_is_both_missed_and_rare(rows, words):
    assert words in on_photos(rows)


@pytest.mark.parametrize(
    "measured, word",
    [
        (quality(), "Passed"),
        (quality(recall=0), "Poor"),
        (quality(recall=0, blurred_kid=None), "Poor"),
        (quality(blurred_kid=None), "Unproven"),
        (quality(kid=0.9), "Failed"),
        (quality(copies=0.5), "Failed"),
    ],
)
def test_only_a_generator_that_has_learnt_and_covers_its_class_passes(measured, word):
    verdict = on_generator(measured)
    assert (verdict.word, verdict.is_good) == (word, word == "Passed")
    assert ("not used" in verdict.reason) == bool(measured.fault)


@pytest.mark.parametrize(
    "clear_photos, warnings",
    [(0, ["No test photo shows a clear"]), (1, ["A clear belt appears in only 1 of"]), (10, [])],
)
def test_the_report_says_when_too_few_scored_photos_are_of_a_clear_belt(clear_photos, warnings):
    truth = [[Instance("wood", (0, 0, 9, 9))]] + [[]] * clear_photos
    scores = Evaluation(truth, [found() for _ in truth], THRESHOLDS).scores()
    said = cautions([WOOD], RunMetrics.model_construct(test=scores), scores)
    assert len(said) == len(warnings) and all(map(str.startswith, said, warnings))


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

import pytest

from coalray.config.overrides import resolve
from coalray.detector.job import preprocessing_for
from coalray.detector.training import learning_rate


def test_the_papers_rate_falls_tenfold_at_20000_and_30000_steps():
    paper = resolve("paper").detector
    rates = [learning_rate(step, paper) for step in (0, 19_999, 20_000, 29_999, 30_000)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4, 1e-5])


@pytest.mark.parametrize(
    "preset, size, fit", [("cpu", (288, 176), "pad"), ("paper", (300, 300), "stretch")]
)
def test_the_input_keeps_the_photos_shape_except_in_the_paper(preset, size, fit):
    preprocessing = preprocessing_for([(704, 421)], resolve(preset).detector)
    assert (preprocessing.size, preprocessing.fit) == (size, fit)

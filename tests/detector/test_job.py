import pytest

from coalray.config.overrides import resolve
from coalray.detector.job import preprocessing_for


@pytest.mark.parametrize(
    "preset, size, fit", [("cpu", (288, 176), "pad"), ("paper", (300, 300), "stretch")]
)
def test_the_input_keeps_the_photos_shape_except_in_the_paper(preset, size, fit):
    preprocessing = preprocessing_for([(704, 421)], resolve(preset).detector)
    assert (preprocessing.size, preprocessing.fit) == (size, fit)

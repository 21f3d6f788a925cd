from dataclasses import replace

import pytest

from benchmarks.plant.belt import save_colour_model
from coalray.errors import UserError
from coalray.inference.card import ModelCard
from coalray.inference.scorer import photos_to_score
from coalray.store.address import open_folder


def test_a_model_is_never_scored_against_a_models_boxes(demo_index, tmp_path):
    card = ModelCard.load(open_folder(save_colour_model(tmp_path)))
    checked, *others = demo_index.photos
    drafts = [replace(photo, model_labelled=True) for photo in others]
    data = replace(demo_index, photos=[checked, *drafts], given_splits=set())
    assert photos_to_score(data, [card], None)[0] == [checked]
    with pytest.raises(UserError, match=r"Every photo in .* is model-labelled"):
        photos_to_score(replace(data, photos=drafts), [card], None)

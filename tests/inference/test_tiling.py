import io

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from coalray.data.boxes import iou
from coalray.data.images import encode
from coalray.inference import detector as detector_module
from coalray.inference.detector import Detector
from coalray.inference.preprocessing import Preprocessing
from coalray.inference.tiling import Tiling
from coalray.serving.api import detect_batch

TILING = Tiling(width=96, height=64, overlap=24)


@pytest.mark.parametrize("width", range(97, 400, 7))
def test_the_fewest_tiles_cover_the_photo_evenly_with_at_least_the_overlap(width):
    lefts, _, rights, _ = TILING.tiles((width, 64)).T
    overlaps = rights[:-1] - lefts[1:]
    assert (lefts[0], rights[-1]) == (0, width)
    assert overlaps.min() >= 24
    assert np.ptp(overlaps) <= 1
    assert 96 + (len(lefts) - 2) * (96 - 24) < width


def test_the_letterbox_gets_no_tiles_of_its_own():
    preprocessing = Preprocessing(width=300, height=160, fit="pad", tiling=TILING)
    portrait = preprocessing.preprocess(Image.new("RGB", (100, 200)))
    assert portrait.tiles.tolist() == [
        [0, 0, 96, 64],
        [0, 32, 96, 96],
        [0, 64, 96, 128],
        [0, 96, 96, 160],
    ]
    assert {tile.shape for tile in portrait.inputs} == {(64, 96, 3)}
    assert preprocessing.input_size == (96, 64)


def test_a_card_mentions_tiles_only_if_it_has_them():
    whole = Preprocessing(width=300, height=160, fit="pad")
    assert "tiling" not in whole.model_dump()
    assert whole.input_size == (300, 160)
    tiled = whole.model_copy(update={"tiling": TILING})
    assert Preprocessing.model_validate_json(tiled.model_dump_json()) == tiled


@pytest.mark.parametrize(
    "tiling, message",
    [
        (Tiling(width=320, height=64, overlap=8), "longer than the photo's 300"),
        (Tiling(width=96, height=64, overlap=64), "not longer than the overlap"),
    ],
)
def test_tiles_that_cannot_cover_the_photo_are_refused(tiling, message):
    with pytest.raises(ValidationError, match=message):
        Preprocessing(width=300, height=160, fit="pad", tiling=tiling)


@pytest.fixture
def tiled(detector, overfitted):
    """The overfitted model, for a photo as large as four of its inputs."""
    tiling = Tiling(width=96, height=96, overlap=48)
    preprocessing = Preprocessing(width=192, height=192, fit="pad", tiling=tiling)
    card = detector.card.model_copy(update={"preprocessing": preprocessing})
    return Detector(card, (overfitted[0] / "model.onnx").read_bytes())


def test_a_tiled_model_finds_in_each_corner_what_the_plain_one_finds(detector, tiled, photo):
    square = Image.fromarray(detector.card.preprocessing.preprocess(photo[0]).pixels)
    corners = [(0, 0), (96, 0), (0, 96), (96, 96)]
    large = Image.new("RGB", (192, 192))
    for corner in corners:
        large.paste(square, corner)
    alone = detector.detect(square).predictions
    found = tiled.detect(large).predictions
    assert alone
    for corner in corners:
        for one in alone:
            box = tuple(np.add(one.box, corner * 2))
            same = [item for item in found if item.label == one.label and iou(item.box, box) > 0.5]
            assert len(same) == 1


def test_a_batch_of_tiled_photos_runs_in_bounded_parts(tiled, photo, monkeypatch):
    picture = Image.open(io.BytesIO(photo[0]))
    photos = [photo[0], encode(picture.resize((100, 300))), encode(picture.resize((300, 300)))]
    expected = [tiled.detect(one, 0.1) for one in photos]
    batch = [tiled.card.preprocessing.preprocess(one) for one in photos]
    run, sizes = tiled._session.run, []

    def counting(names, inputs):
        sizes.append(len(inputs["photos"]))
        return run(names, inputs)

    monkeypatch.setattr(tiled._session, "run", counting)
    monkeypatch.setattr(detector_module, "_MAX_PIXELS_AT_ONCE", 4 * 96 * 96)
    assert detect_batch(tiled, batch, [0.1] * 3) == [one.model_dump_json() for one in expected]
    together = zip(batch, tiled.forward(batch), strict=True)
    assert [tiled.postprocess(one, candidates, 0.1) for one, candidates in together] == expected
    assert max(sizes) == 4

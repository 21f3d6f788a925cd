import json
import shutil

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch

from coalray.data.storage import open_folder
from coalray.data.survey import survey
from coalray.detector.card import ModelCard
from coalray.detector.folders import evaluate, photos_to_score
from coalray.detector.model import Detector
from coalray.detector.network import TMRCSSD
from coalray.errors import UserError


def test_the_detector_can_overfit_a_few_images(overfitted):
    model, photos = overfitted
    data = survey(open_folder(photos))
    scores = evaluate(Detector.load(model), data, data.photos)
    assert scores.ap50 > 0.95
    assert scores.ap > 0.7


def test_the_card_and_the_weights_rebuild_the_network_that_was_exported(overfitted):
    model, _ = overfitted
    card = ModelCard.load(open_folder(model))
    network = TMRCSSD(card.network, len(card.classes), card.preprocessing.size).eval()
    network.load_state_dict(safetensors.torch.load_file(model / "model.safetensors"))
    photos = torch.randint(100, (3, 64, 96, 3), dtype=torch.uint8)
    exported = onnxruntime.InferenceSession(model / "model.onnx").run(
        None, {"photos": photos.numpy()}
    )
    for ours, theirs in zip(network.detect(photos), exported, strict=True):
        np.testing.assert_allclose(ours.detach(), theirs, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "file, damage, message",
    [
        ("model.onnx", lambda data: data[:-9], "model.onnx does not match its checksum"),
        ("model.json", lambda data: data[:50], "model.json is damaged"),
        ("model.json", lambda data: json.dumps({"format_version": 99}).encode(), "Upgrade coalray"),
    ],
)
def test_a_damaged_or_newer_model_is_never_loaded(overfitted, tmp_path, file, damage, message):
    copy = shutil.copytree(overfitted[0], tmp_path / "model")
    (copy / file).write_bytes(damage((copy / file).read_bytes()))
    with pytest.raises(UserError, match=message):
        Detector.load(tmp_path)


def test_photos_that_the_model_has_seen_are_not_scored(overfitted):
    detector, data = Detector.load(overfitted[0]), survey(open_folder(overfitted[1]))
    detector.card.seen_photos = [photo.pixels for photo in data.photos[1:]]
    assert photos_to_score(data, detector, None)[0] == data.photos[:1]
    detector.card.seen_photos.append(data.photos[0].pixels)
    with pytest.raises(UserError, match="trained or chosen on every photo"):
        photos_to_score(data, detector, None)

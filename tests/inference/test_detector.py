import json
import shutil

import onnx
import pytest
import safetensors.torch
import torch

from coalray.data.index import index_dataset
from coalray.detector.export import check
from coalray.detector.models.tmrc_ssd.network import TMRCSSD
from coalray.errors import StageError, UserError
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.inference.scorer import evaluate, photos_to_score
from coalray.store.address import open_folder
from tests.detector.overfit import overfit


@pytest.mark.parametrize("head", ["points", "anchors"])
def test_the_detector_can_overfit_a_few_images(overfitted, head, tmp_path):
    as_published = {"detector.head": "anchors", "detector.extra_widths": [16] * 5}
    as_published["detector.fusion_widths"] = [16] * 4
    model, photos = overfit(tmp_path, as_published) if head == "anchors" else overfitted
    data = index_dataset(open_folder(photos))
    scores = evaluate(Detector.load(model), data, data.photos).scores()
    assert scores.ap50 > 0.95
    assert scores.ap > 0.7


def test_the_card_and_the_weights_rebuild_the_network_that_was_exported(overfitted):
    model, _ = overfitted
    card = ModelCard.load(open_folder(model))
    network = TMRCSSD(card.network, len(card.classes), card.preprocessing.size).eval()
    network.load_state_dict(safetensors.torch.load_file(model / "model.safetensors"))
    photos = torch.randint(100, (3, 96, 96, 3), dtype=torch.uint8)
    check(graph := (model / "model.onnx").read_bytes(), network, photos)
    network.heads.layers[0].bias.data[0] += 1
    with pytest.raises(StageError, match="boxes differ from PyTorch's"):
        check(graph, network, photos)


def test_batch_norm_is_folded_away(overfitted):
    operations = {node.op_type for node in onnx.load(overfitted[0] / "model.onnx").graph.node}
    assert operations & {"ConvTranspose", "BatchNormalization"} == {"ConvTranspose"}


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
    detector, data = Detector.load(overfitted[0]), index_dataset(open_folder(overfitted[1]))
    detector.card.seen_photos = [photo.pixels for photo in data.photos[1:]]
    assert photos_to_score(data, detector, None)[0] == data.photos[:1]
    detector.card.seen_photos.append(data.photos[0].pixels)
    with pytest.raises(UserError, match="trained or chosen on every photo"):
        photos_to_score(data, detector, None)

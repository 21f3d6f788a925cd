import json
import shutil

import onnx
import pytest

from coalray.data.index import index_dataset
from coalray.errors import UserError
from coalray.inference.detector import Detector
from coalray.inference.postprocessing import Postprocessing
from coalray.inference.scorer import photos_to_score
from coalray.store.address import open_folder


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
    assert photos_to_score(data, [detector.card], None)[0] == data.photos[:1]
    detector.card.seen_photos.append(data.photos[0].pixels)
    with pytest.raises(UserError, match="trained or chosen on every photo"):
        photos_to_score(data, [detector.card], None)


def test_outputs_are_found_by_their_names(detector, overfitted, photo):
    model = onnx.load(overfitted[0] / "model.onnx")
    model.graph.output.reverse()
    card = detector.card.model_copy(update={"outputs": ["scores", "boxes"]})
    expected = detector.detect(photo[0])
    assert expected.predictions
    assert Detector(detector.card, model.SerializeToString()).detect(photo[0]) == expected
    assert Detector(card, (overfitted[0] / "model.onnx").read_bytes()).detect(photo[0]) == expected


@pytest.mark.parametrize(
    "outputs, message",
    [(["boxes"], "lists no output named scores"), (["boxes", "scores", "masks"], "does not run")],
)
def test_a_card_whose_outputs_do_not_fit_is_refused(detector, overfitted, outputs, message):
    card = detector.card.model_copy(update={"outputs": outputs})
    with pytest.raises(UserError, match=message):
        Detector(card, (overfitted[0] / "model.onnx").read_bytes())


def test_the_card_decides_the_nms_iou_and_box_voting(overfitted, photo):
    detector = Detector.load(overfitted[0])

    def boxes(**values):
        detector.card.postprocessing = Postprocessing(**values)
        return [item.box for item in detector.detect(photo[0], 0.05).predictions]

    plain = boxes(nms_iou=0.45, box_voting=False)
    voted = boxes(nms_iou=0.45, box_voting=True)
    assert len(voted) == len(plain)
    assert voted != plain
    assert len(boxes(nms_iou=1, box_voting=False)) > len(plain)

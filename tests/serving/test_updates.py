"""Following a model's folder, through the detector of `coalray watch`."""

from types import SimpleNamespace

import pytest

from benchmarks.plant.belt import save_colour_model
from coalray.inference.card import ModelCard
from coalray.video.detectors import LocalDetector


def follow(detector, *steps):
    """Poll once after each step, and return what was said."""
    said, remaining = [], list(steps)

    def wait(_):
        if not remaining:
            return True
        remaining.pop(0)()
        return False

    detector.follow(lambda _: None, said.append, SimpleNamespace(wait=wait))
    return said


def nothing():
    pass


@pytest.fixture
def detector(tmp_path):
    save_colour_model(tmp_path / "model", version=1)
    detector = LocalDetector(str(tmp_path), threads=1)
    assert detector.model().version == 1
    return detector


def test_an_unchanged_card_is_read_only_once(detector, monkeypatch):
    parsed, parse = [], ModelCard.parse
    monkeypatch.setattr(ModelCard, "parse", lambda *given: parsed.append(given) or parse(*given))
    assert follow(detector, *[nothing] * 5) == []
    assert len(parsed) == 1


def test_a_half_copied_model_is_tried_until_it_is_whole(detector, tmp_path):
    graph = tmp_path / "model/model.onnx"
    whole = graph.read_bytes()

    def copy_half():
        save_colour_model(graph.parent, version=22)
        graph.write_bytes(whole[:100])

    warning, news = follow(detector, nothing, copy_half, nothing, lambda: graph.write_bytes(whole))
    assert warning.startswith("The earlier model goes on watching.") and "checksum" in warning
    assert news.endswith("version 22.") and detector.model().version == 22

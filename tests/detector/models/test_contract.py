"""What every architecture must do, with each head, for training, export and prediction to work."""

import copy

import onnx
import pytest
import safetensors.torch
import torch
from fastapi.testclient import TestClient
from PIL import Image
from torch.nn import functional as F

from coalray.config.detector import NetworkSettings
from coalray.config.overrides import resolve
from coalray.data.images import encode
from coalray.detector.boxes import overlap
from coalray.detector.export import check, export
from coalray.detector.models.build import build_detector
from coalray.detector.targets import BACKGROUND, IGNORED, Targets
from coalray.inference.card import ONNX, WEIGHTS
from coalray.inference.detector import Detector
from coalray.inference.preprocessing import Preprocessing
from coalray.serving.api import create_api
from coalray.store.address import open_folder
from coalray.store.snapshots import restore
from tests.detector.overfit import fit
from tests.detector.variants import VARIANTS

CLASSES = ["coal", "iron", "wood"]
WIDTH, HEIGHT = 112, 80
BOXES = torch.tensor([[[0.1, 0.2, 0.5, 0.7], [0.6, 0.1, 0.9, 0.4]]]).expand(2, 2, 4)
OBJECTS = Targets(BOXES, torch.tensor([[1, 3], [2, IGNORED]]))
BELT = 60.0
SQUARES = [
    [(4, 6, 24, 30, 1), (30, 28, 56, 50, 3)],
    [(32, 6, 54, 22, 2), (6, 28, 30, 56, 1)],
    [(8, 8, 34, 26, 3), (36, 32, 52, 54, 2)],
]


@pytest.fixture(params=VARIANTS)
def overrides(request):
    return VARIANTS[request.param]


@pytest.fixture
def settings(overrides):
    return resolve("smoke", overrides).detector


@pytest.fixture
def network(settings):
    torch.manual_seed(0)
    return build_detector(settings, len(CLASSES), (WIDTH, HEIGHT))


@pytest.fixture
def images():
    return 255 * torch.rand(2, 3, HEIGHT, WIDTH, generator=torch.Generator().manual_seed(0))


def test_it_is_a_module_that_knows_its_size_and_its_backbone(network):
    assert isinstance(network, torch.nn.Module)
    assert network.size == (WIDTH, HEIGHT)
    assert set() < set(network.backbone.parameters()) < set(network.parameters())


@pytest.mark.parametrize("autocast", [False, True])
def test_the_losses_are_float32_and_reach_every_trained_parameter(network, images, autocast):
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        losses = network.losses(images, OBJECTS)
    for loss in losses.confidence, losses.localisation:
        assert (loss.shape, loss.dtype) == ((), torch.float32)
        assert loss > 0
    losses.total.backward()
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            assert parameter.grad is not None, name
            assert parameter.grad.isfinite().all(), name


def test_a_batch_without_objects_teaches_only_the_background(network, images):
    clear_belts = Targets(torch.zeros(2, 1, 4), torch.full((2, 1), BACKGROUND))
    losses = network.losses(images, clear_belts)
    assert 0 < losses.confidence < torch.inf
    assert losses.localisation == 0


@torch.no_grad()
def test_it_gives_boxes_in_fractions_of_the_input_and_a_score_for_each_class(network, images):
    outputs = network.eval().detect(images)
    candidates = outputs.boxes.shape[1]
    assert outputs.boxes.shape == (2, candidates, 4)
    assert outputs.scores.shape == (2, candidates, len(CLASSES))
    assert ((outputs.scores >= 0) & (outputs.scores <= 1)).all()
    top_left, bottom_right = outputs.boxes.split(2, dim=-1)
    assert (bottom_right > top_left).all()
    assert 0 < ((top_left + bottom_right) / 2).mean() < 1


@torch.no_grad()
def test_an_ignored_region_is_not_taught_as_background(network, images):
    everything = torch.tensor([-9.0, -9, 9, 9]).expand(2, 1, 4)
    assert network.losses(images, Targets(everything, torch.full((2, 1), IGNORED))).total == 0


def test_the_losses_draw_no_random_numbers_so_that_resuming_is_exact(network, images):
    state = torch.get_rng_state()
    network.losses(images, OBJECTS)
    assert torch.equal(torch.get_rng_state(), state)


@torch.no_grad()
def test_it_continues_from_a_network_with_other_classes(network, settings, images):
    for parameter in network.parameters():  # This tells the classes' rows apart.
        parameter.add_(0.02 * torch.randn_like(parameter))
    theirs = network.eval().detect(images).scores

    reordered = build_detector(settings, 3, network.size).eval()
    reordered.start_from(network.state_dict(), [2, 0, 1])
    torch.testing.assert_close(reordered.detect(images).scores, theirs[..., [2, 0, 1]])

    extended = build_detector(settings, 4, network.size).eval()
    extended.start_from(network.state_dict(), [None, 0, 1, 2])
    kept = extended.detect(images).scores[..., 1:]
    # Under a softmax the new class takes the same part of every other's score.
    torch.testing.assert_close(kept / kept[..., :1], theirs / theirs[..., :1])


@torch.no_grad()
def test_fusing_for_export_changes_no_output(network, images):
    network.losses(images, OBJECTS)  # This moves BatchNorm's statistics off their defaults.
    fused = copy.deepcopy(network.eval())
    fused.fuse_for_export()
    torch.testing.assert_close(fused.detect(images), network.detect(images), rtol=1e-4, atol=1e-5)


def test_its_export_is_served_and_the_card_rebuilds_the_network(network, settings, tmp_path):
    folder, photo = open_folder(tmp_path), encode(Image.linear_gradient("L"))
    card = export(
        network,
        settings,
        classes=CLASSES,
        preprocessing=Preprocessing(width=WIDTH, height=HEIGHT, fit="pad"),
        examples=[photo],
        folder=folder,
    )
    assert card.postprocessing == network.postprocessing
    graph = onnx.load(tmp_path / ONNX).graph
    assert card.outputs == [output.name for output in graph.output]
    assert "BatchNormalization" not in {node.op_type for node in graph.node}

    stored = restore(NetworkSettings, card.network)
    rebuilt = build_detector(stored, len(card.classes), card.preprocessing.size)
    rebuilt.load_state_dict(safetensors.torch.load_file(tmp_path / WEIGHTS))
    photos = torch.randint(256, (3, HEIGHT, WIDTH, 3), dtype=torch.uint8)
    check(card.read(folder, ONNX), rebuilt, photos)

    card.save(folder)
    client = TestClient(create_api(Detector.load(folder), None), "http://127.0.0.1")
    found = client.post("/detect?confidence=0", content=photo).json()["predictions"]
    assert found and {item["class"] for item in found} <= set(CLASSES)


def drawn_squares(squares, side):
    """Draw each box on a grey belt, in the primary colour of its class."""
    table = torch.tensor(squares)
    images = torch.full((len(table), 3, side, side), BELT)
    for image, rows in zip(images, squares, strict=True):
        for x0, y0, x1, y1, label in rows:
            image[label - 1, y0:y1, x0:x1] = 255
    return images, Targets(table[..., :4] / side, table[..., 4])


@torch.no_grad()
def assert_finds(network, images, targets):
    """Check that the most confident candidate of each object's class lies on that object."""
    boxes, scores = network.eval().detect(images)
    best = scores.argmax(dim=1).gather(1, targets.labels - 1)
    iou = overlap(boxes.take_along_dim(best[..., None], dim=1), targets.boxes).iou
    assert iou.min() > 0.5
    assert iou.mean() > 0.7


@pytest.mark.slow
def test_it_overfits_a_few_images_and_finds_their_objects_at_another_size(settings):
    images, targets = drawn_squares(SQUARES, side=64)
    torch.manual_seed(0)
    network = build_detector(settings, len(CLASSES), (64, 64))
    # A second stage begins to learn only once the first gives it good candidates.
    fit(network, images, targets, steps=100 if network.chooses_candidates else 60)
    assert_finds(network, images, targets)

    if settings.can_train_on_windows:
        served = build_detector(settings, len(CLASSES), (160, 96))
        served.load_state_dict(network.state_dict())
        # The photo goes on to the right and below, and the objects keep their pixels.
        larger = F.pad(images, (0, 160 - 64, 0, 96 - 64), value=BELT)
        fractions = targets.boxes * 64 / torch.tensor([160, 96]).tile(2)
        assert_finds(served, larger, targets._replace(boxes=fractions))

import numpy as np
import pytest
import torch
from PIL import Image

from coalray.config.overrides import resolve
from coalray.data.boxes import bounds, iou
from coalray.data.images import encode
from coalray.data.masks import fill
from coalray.detector.export import export
from coalray.detector.models.build import build_detector
from coalray.detector.targets import Targets
from coalray.errors import UserError
from coalray.inference.card import ONNX
from coalray.inference.detector import Detector
from coalray.inference.preprocessing import Preprocessing
from coalray.store.address import open_folder
from tests.detector.overfit import fit

SIZE = 96, 64
MASK_SIZE = 16
BOXES = torch.tensor([[[0.1, 0.2, 0.5, 0.7], [0.6, 0.1, 0.9, 0.4]]]).expand(2, 2, 4)
OBJECTS = Targets(BOXES, torch.tensor([[1, 2], [2, 1]]), torch.ones(2, 2, MASK_SIZE, MASK_SIZE))
SCENES = [
    [(8, 8, 48, 12, 12, 54), (46, 20, 86, 6, 88, 56)],  # The two triangles' boxes overlap.
    [(6, 30, 28, 6, 50, 30, 28, 58), (56, 10, 70, 10, 70, 40, 92, 40, 92, 56, 56, 56)],
]


def settings_with(**values):
    small = {"masks": True, "mask_size": MASK_SIZE, "mask_attention_size": 4, "mask_width": 8}
    return resolve("smoke").detector.model_copy(update=small | values)


def build(classes=2, size=SIZE, seed=0, **values):
    torch.manual_seed(seed)
    return build_detector(settings_with(**values), classes, size)


@pytest.fixture
def images():
    return 255 * torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def test_the_mask_head_changes_neither_the_other_weights_nor_the_other_losses(images):
    plain, with_masks = build(masks=False), build()
    weights = with_masks.state_dict()
    others = {name: weight for name, weight in weights.items() if not name.startswith("masks.")}
    torch.testing.assert_close(others, dict(plain.state_dict()), rtol=0, atol=0)
    losses = with_masks.losses(images, OBJECTS)._asdict()
    assert losses.pop("mask") > 0
    assert losses == plain.losses(images, OBJECTS)._asdict()


@pytest.mark.parametrize("autocast", [False, True])
def test_the_mask_loss_is_float32_and_reaches_the_whole_head(images, autocast):
    network = build()
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        losses = network.losses(images, OBJECTS)
    assert losses.mask.dtype == torch.float32
    losses.total.backward()
    for name, parameter in network.masks.named_parameters():
        assert parameter.grad.isfinite().all(), name
    assert all(parameter.grad.any() for parameter in network.masks.bottom.parameters())


@torch.no_grad()
def test_the_attention_of_a_few_candidates_is_what_all_of_them_give(images):
    network = build().eval()
    features = network(images).features
    everyone = network.masks.top(features)
    assert everyone.shape == (2, len(network.heads.points), 4, 4, 4)
    chosen = torch.stack([torch.randperm(everyone.shape[1]) for _ in images])
    expected = everyone[torch.arange(2)[:, None], chosen]
    torch.testing.assert_close(network.masks.top.at(features, chosen), expected)


@pytest.mark.parametrize(
    "theirs, ours, shares_mask_head",
    [
        ({}, {"mask_size": 32}, True),
        ({"masks": False}, {}, False),
        ({}, {"masks": False}, False),
        ({"mask_bases": 2}, {}, False),
    ],
)
def test_a_network_continues_from_one_with_another_mask_head(theirs, ours, shares_mask_head):
    source = build(classes=1, seed=1, **theirs).state_dict()
    network, fresh = (build(size=(128, 80), **ours) for _ in range(2))
    network.start_from(source, [None, 0])
    for name, weight in network.state_dict().items():
        if name.startswith("masks.") and not shares_mask_head:
            assert torch.equal(weight, fresh.state_dict()[name])
        elif not name.startswith("heads.layers."):
            assert torch.equal(weight, source[name])


def draw(scene):
    picture = Image.new("RGB", SIZE, (40, 40, 40))
    for polygon, colour in zip(scene, [(220, 80, 60), (70, 160, 230)], strict=True):
        picture.paste(colour, mask=fill([polygon], SIZE))
    return picture


def true_mask(polygon):
    cells = fill([polygon], SIZE).resize((MASK_SIZE,) * 2, Image.Resampling.BOX, bounds(polygon))
    return np.asarray(cells) / 255


@pytest.mark.slow
def test_it_can_overfit_a_few_shapes_and_outline_them_from_the_exported_graph(tmp_path):
    pictures = [draw(scene) for scene in SCENES]
    boxes = np.divide([[bounds(polygon) for polygon in scene] for scene in SCENES], SIZE * 2)
    masks = np.array([[true_mask(polygon) for polygon in scene] for scene in SCENES])
    labels = torch.ones(2, 2, dtype=torch.long)
    network = build(classes=1)
    images = torch.tensor(np.stack(pictures)).movedim(-1, 1).float()
    fit(network, images, Targets(torch.tensor(boxes).float(), labels, torch.tensor(masks).float()))

    folder = open_folder(tmp_path)
    card = export(
        network,
        settings_with(),
        classes=["shape"],
        preprocessing=Preprocessing(width=SIZE[0], height=SIZE[1], fit="pad"),
        examples=[encode(pictures[0])],
        folder=folder,
    )
    card.save(folder)
    assert card.outputs == ["boxes", "scores", "bases", "attention"]
    detector = Detector.load(folder)
    for picture, scene in zip(pictures, SCENES, strict=True):
        found = detector.detect(picture, 0.3).predictions
        for polygon in scene:
            (one,) = [item for item in found if iou(item.box, bounds(polygon)) > 0.5]
            corners = [value for point in one.points for value in (point.x, point.y)]
            ours, true = (np.asarray(fill([each], SIZE)) > 0 for each in (corners, polygon))
            assert (ours & true).sum() / (ours | true).sum() > 0.9

    card.outputs.remove("bases")
    with pytest.raises(UserError, match="lists no output named bases"):
        Detector(card, card.read(folder, ONNX))

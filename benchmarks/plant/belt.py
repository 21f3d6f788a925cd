"""A drawn belt that carries coloured squares, and a model that finds them at almost no cost."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from coalray.inference.card import ONNX, ONNX_INPUT, ModelCard
from coalray.inference.postprocessing import Postprocessing
from coalray.inference.preprocessing import Preprocessing
from coalray.store.address import open_folder
from coalray.store.manifest import write_files

SIZE = 160, 120
SIDE = 16
"""The side of a square."""
STEP, SPACING = 12, 120
"""The belt moves down by STEP pixels a frame, and carries a square every SPACING pixels."""
CLASSES = "iron", "wood", "coal"
"""Their squares are red, green and blue."""
LANES = {"iron": 30, "wood": 110}
"""The left edge of each class's squares. They take turns, and no coal comes."""
_INPUT = 40, 30
_WINDOW = SIDE * _INPUT[0] // SIZE[0]
_THRESHOLD = 0.75


def belt_frame(number: int) -> Image.Image:
    """Draw a frame. A new square comes fully into view in frames 2, 12, 22 and so on."""
    width, height = SIZE
    travelled = number * STEP
    texture = np.random.default_rng(0).integers(60, 120, (height // 4, width // 4), np.uint8)
    grey = np.roll(texture.repeat(4, axis=0).repeat(4, axis=1), travelled, axis=0)
    picture = Image.fromarray(grey).convert("RGB")
    for square in range(max(0, travelled // SPACING - 1), travelled // SPACING + 1):
        label, colour = ("wood", "lime") if square % 2 else ("iron", "red")
        left, bottom = LANES[label], travelled - square * SPACING
        picture.paste(colour, (left, bottom - SIDE, left + SIDE, bottom))
    return picture


def save_colour_model(path: Path, version: int = 1, classes: tuple[str, ...] = CLASSES) -> Path:
    """Save a model that scores each window by how far one colour channel exceeds the others."""
    width, height = _INPUT
    x, y = np.meshgrid(np.arange(width - _WINDOW + 1), np.arange(height - _WINDOW + 1))
    boxes = np.stack([x, y, x + _WINDOW, y + _WINDOW], axis=-1) / np.tile(_INPUT, 2)
    excess = (1.5 * np.eye(3) - 0.5) / 255 / _WINDOW**2
    kernel = np.broadcast_to(excess[..., None, None], (3, 3, _WINDOW, _WINDOW))
    constants = {
        "kernel": kernel.astype(np.float32),
        "windows": boxes.reshape(1, -1, 4).astype(np.float32),
        "shape": np.array([1, -1, 3]),
    }
    nodes = [
        helper.make_node("Cast", [ONNX_INPUT], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "kernel"], ["excess"]),
        helper.make_node("Transpose", ["excess"], ["cells"], perm=[0, 2, 3, 1]),
        helper.make_node("Reshape", ["cells", "shape"], ["scores"]),
        helper.make_node("Identity", ["windows"], ["boxes"]),
    ]
    outputs = ["boxes", "scores"]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info(ONNX_INPUT, TensorProto.UINT8, [1, height, width, 3])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    folder = open_folder(path)
    ModelCard(
        files=write_files(folder, {ONNX: model.SerializeToString()}),
        classes=list(classes),
        preprocessing=Preprocessing(width=width, height=height, fit="stretch"),
        thresholds=dict.fromkeys(classes, _THRESHOLD),
        network={},
        outputs=outputs,
        postprocessing=Postprocessing(nms_iou=0.1, box_voting=False),
        version=version,
    ).save(folder)
    return path

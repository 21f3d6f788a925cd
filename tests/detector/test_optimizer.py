from pathlib import Path

import pytest
import yaml

from coalray.config.overrides import read_overrides, resolve
from coalray.detector.models.build import build_detector
from coalray.detector.optimizer import build_optimizer, learning_rate


def test_the_papers_rate_falls_tenfold_at_20000_and_30000_steps():
    paper = resolve("paper").detector
    rates = [
        learning_rate(step, paper.steps, paper) for step in (0, 19_999, 20_000, 29_999, 30_000)
    ]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4, 1e-5])


def test_the_backbone_has_its_own_rate_and_only_weight_matrices_decay():
    settings = resolve("smoke", {"detector.lr": 0.01, "detector.backbone_lr_share": 0.5}).detector
    network = build_detector(settings, 3, (96, 96))
    groups = build_optimizer(network, settings).param_groups
    group_of = {parameter: group for group in groups for parameter in group["params"]}
    for name, parameter in network.named_parameters():
        assert group_of[parameter]["lr"] == (0.005 if name.startswith("backbone.") else 0.01)
        assert (group_of[parameter]["weight_decay"] > 0) == (parameter.ndim == 4)


def test_blendmasks_settings_file_has_the_generator_papers_schedule():
    text = (Path(__file__).parents[2] / "jobs/blendmask.yaml").read_text()
    settings = resolve("paper", read_overrides(yaml.safe_load(text))).detector
    steps = 0, 479, 959, 28_799, 28_800, 43_200
    rates = [learning_rate(step, settings.steps, settings) for step in steps]
    assert rates == pytest.approx([0.002 / 960, 1e-3, 2e-3, 2e-3, 2e-4, 2e-5])

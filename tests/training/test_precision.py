import sys
from pathlib import Path

import pytest
import torch

from coalray.config.overrides import resolve
from coalray.pipeline.doctor.rehearsal import detector_training
from coalray.store.fingerprints import settings_identity
from coalray.training.compat import cpu_has_bfloat16
from coalray.training.distributed import DistributedContext
from tests.training.operations import Operations


@pytest.mark.parametrize("preset", ["paper", "cpu"])
@pytest.mark.parametrize(
    "name, generator, detector",
    [
        ("mixed_precision", False, False),
        ("generator.mixed_precision", False, True),
        ("detector.mixed_precision", True, False),
    ],
)
def test_one_switch_reaches_both_trainings_and_only_their_fingerprints(
    preset, name, generator, detector
):
    settings, usual = resolve(preset, {name: False}), resolve(preset)
    for section, mixed in ("generator", generator), ("detector", detector):
        ours, theirs = getattr(settings, section), getattr(usual, section)
        assert ours.mixed_precision == mixed
        assert (settings_identity(ours) == settings_identity(theirs)) == mixed


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_a_detector_computes_in_bfloat16_only_with_mixed_precision(monkeypatch, mixed_precision):
    monkeypatch.setattr(DistributedContext, "has_bfloat16", True)
    settings = resolve("smoke", {"mixed_precision": mixed_precision}).detector
    training = detector_training(settings, DistributedContext())
    with Operations() as operations:
        training.step(0, training.steps)
    assert (torch.bfloat16 in operations.dtypes) == mixed_precision


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists the CPU's flags there")
def test_torchs_private_name_agrees_with_the_kernel_on_bfloat16():
    assert cpu_has_bfloat16() == ("avx512_bf16" in Path("/proc/cpuinfo").read_text().split())

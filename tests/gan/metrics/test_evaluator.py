import io

import pytest
import torch
import torch_fidelity
from torch.nn import functional as F

from coalray.gan.metrics.evaluator import GanEvaluator
from coalray.gan.metrics.features import FeatureExtractor
from coalray.gan.metrics.memorisation import FLIPS
from coalray.training.downloads import STANDARD_INCEPTION

CPU = torch.device("cpu")


def blobs(count, seed, level=0):
    coarse = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    return (level + 200 * F.interpolate(coarse, size=16, mode="bilinear")).byte()


def grainy(images):
    grain = torch.randint(3, images.shape, generator=torch.Generator().manual_seed(0))
    return (images + grain).byte()


@pytest.fixture(scope="module")
def evaluator():
    return GanEvaluator(FeatureExtractor("pixels", 8, None, CPU), blobs(40, 0), max_references=100)


def test_new_images_of_the_same_kind_are_sound_and_at_the_floor(evaluator):
    same, brighter = evaluator.evaluate(blobs(80, 1)), evaluator.evaluate(blobs(80, 1, level=40))
    assert (same.status, same.copies) == ("sound", 0)
    assert same.diversity == pytest.approx(1, abs=0.1)
    assert abs(same.generated.kid) < 0.002 > abs(same.floor.kid)
    assert brighter.score > 10 * same.score
    assert (same.floor.samples, same.floor.references) == (20, 20)
    assert same.method == "pixels at 8 px, 80 samples against 40 training images"


@pytest.mark.parametrize("modes, frames", [(1, 1), (8, 1), (1, 6)])
def test_a_collapse_onto_a_few_images_loses_to_any_sound_generator(modes, frames):
    real = grainy(blobs(40, 0).repeat(frames, 1, 1, 1))
    evaluator = GanEvaluator(FeatureExtractor("pixels", 8, None, CPU), real, 100)
    collapsed = evaluator.evaluate(grainy(blobs(modes, 1).repeat(80 // modes, 1, 1, 1)))
    assert collapsed.status == "collapsed"
    assert collapsed.score > evaluator.evaluate(blobs(80, 1, level=55)).score


@pytest.mark.parametrize("frames", [1, 6])
def test_copies_are_found_through_flips_and_among_near_identical_frames(frames):
    originals = blobs(40, 0)
    real = grainy(originals.repeat(frames, 1, 1, 1))
    evaluator = GanEvaluator(FeatureExtractor("pixels", 8, None, CPU), real, 100)
    copies = originals.flip(-1) + 2
    quality = evaluator.evaluate(torch.cat([copies, blobs(40, 1)]))
    nearest = evaluator.memorisation.nearest(copies)
    assert (quality.status, quality.copies) == ("copying", 0.5)
    assert (nearest.image % 40).tolist() == list(range(40))
    assert {FLIPS[flip] for flip in nearest.flip} == {(-1,)}


def test_a_generator_that_draws_only_blobs_has_not_learnt_its_class(monkeypatch):
    monkeypatch.setattr("coalray.gan.metrics.quality._GOOD_KID", 0)  # This network is untrained.

    def stripes(count, seed):
        random = torch.Generator().manual_seed(seed)
        return torch.randint(256, (count, 3, 1, 32), generator=random).byte().repeat(1, 1, 32, 1)

    torch.manual_seed(0)
    evaluator = GanEvaluator(FeatureExtractor("test_resnet", 32, None, CPU), stripes(40, 0), 100)
    assert evaluator.evaluate(stripes(60, 1)).fault is None
    flat = stripes(60, 1).float().mean(dim=(2, 3), keepdim=True).byte().repeat(1, 1, 32, 32)
    varied = evaluator.evaluate(flat).model_copy(update={"diversity": 1})
    assert (varied.status, varied.fault) == ("sound", "has not learnt its class")


def test_the_figures_are_those_of_torch_fidelity_end_to_end():
    torch.manual_seed(0)
    extractor = FeatureExtractor("test_resnet", 32, None, CPU)

    class Registered(torch_fidelity.FeatureExtractorBase):
        def __init__(self, name, features_list, **_):
            super().__init__(name, features_list)

        def forward(self, images):
            return tuple(getattr(extractor(images), name) for name in self.features_list)

        get_provided_features_list = staticmethod(lambda: ("vectors", "logits"))
        can_be_compiled = staticmethod(lambda: False)

        @staticmethod
        def get_default_feature_layer_for_metric(metric):
            return "logits" if metric == "isc" else "vectors"

    class Images(list, torch.utils.data.Dataset):
        pass

    real, fake = blobs(24, 0), blobs(24, 1, level=10)
    torch_fidelity.register_feature_extractor("ours", Registered)
    theirs = torch_fidelity.calculate_metrics(
        input1=Images(fake), input2=Images(real),
        feature_extractor="ours", cuda=False, cache=False, verbose=False, save_cpu_ram=True,
        fid=True, kid=True, isc=True, prc=True, kid_subset_size=24, isc_splits=1,
    )  # fmt: skip
    ours = GanEvaluator(extractor, real, 24).evaluate(fake).generated
    assert ours.fid == pytest.approx(theirs["frechet_inception_distance"], rel=0.01)
    assert ours.kid == pytest.approx(theirs["kernel_inception_distance_mean"], rel=0.01, abs=1e-6)
    assert ours.inception_score == pytest.approx(theirs["inception_score_mean"])
    assert (ours.precision, ours.recall) == (theirs["precision"], theirs["recall"])


@pytest.mark.slow
def test_the_users_standard_inception_weights_are_used(tmp_path, monkeypatch, demo_index):
    from coalray.config.overrides import resolve
    from coalray.pipeline.plan import Plan
    from coalray.pipeline.planning.weight_copies import copy_pretrained_models
    from coalray.store.address import open_folder
    from coalray.training.downloads import STANDARD_INCEPTION_FILE
    from coalray.training.timm_models import load_weights

    # The real file cannot be downloaded in a test, so this one has its layout and random numbers.
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.Module, "load_state_dict", lambda *_: None)
        patch.setattr(torch, "load", lambda *_, **__: None)
        network = torch_fidelity.FeatureExtractorInceptionV3("", ["2048"], io.BytesIO())
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(network.state_dict(), tmp_path / "hub/checkpoints" / STANDARD_INCEPTION_FILE)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))

    out, settings = open_folder(tmp_path / "run"), resolve("paper")
    weights = copy_pretrained_models(out, settings, settings.pretrained(), None, print)
    job = Plan(out, demo_index, settings, weights).generators[0]
    assert job.quality.extractor == STANDARD_INCEPTION
    features = FeatureExtractor(STANDARD_INCEPTION, 299, load_weights(job.extractor), CPU)(
        blobs(1, 0)
    )
    torch.testing.assert_close(features.vectors, network(blobs(1, 0))[0])

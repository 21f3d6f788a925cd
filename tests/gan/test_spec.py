from dataclasses import replace

from coalray.data.boxes import bounds
from coalray.data.sample import Instance, Sample
from coalray.gan.spec import GeneratorSpec, choose_specs

PLANK = (40, 20, 120, 80, 108, 96, 28, 36)  # 100 by 20, along a 3-4-5 slope


def test_the_demo_gives_the_papers_six_generators(demo_index, smoke):
    specs, skipped = choose_specs(demo_index.split("train"), demo_index.classes, smoke.generator)
    assert [s.title for s in specs] == ["bag", "coal", "gangue", "iron", "wood", "multi"]
    assert [s.outlined for s in specs] == [True] * 5 + [False]
    assert not skipped


def test_a_setting_makes_every_generator_a_scene_generator(demo_index, smoke):
    settings = smoke.generator.model_copy(update={"kind": "scene"})
    specs, _ = choose_specs(demo_index.split("train"), demo_index.classes, settings)
    assert [spec.kind for spec in specs] == ["scene"] * 6


def test_a_rare_class_is_skipped_and_few_outlines_give_no_mask(smoke):
    boxed = Sample("a", b"", 9, 9, "train", (Instance("wood", (0, 0, 5, 5)),))
    outlined = replace(boxed, instances=(Instance("wood", bounds(PLANK), (PLANK,)),))
    rare = replace(boxed, instances=(Instance("iron", (0, 0, 5, 5)),))
    photos = [boxed] * 7 + [outlined] * 3 + [rare] * 9
    specs, skipped = choose_specs(photos, ["iron", "wood"], smoke.generator)
    assert specs == [GeneratorSpec(label="wood", kind="object", outlined=False)]
    assert skipped["iron"] == "it needs 10 training examples and has 9"

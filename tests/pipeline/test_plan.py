from dataclasses import replace

import pytest

from benchmarks.plant.belt import save_colour_model
from coalray.config.overrides import resolve
from coalray.gan.spec import GeneratorSpec
from coalray.pipeline.arms import mixed
from coalray.pipeline.jobs.names import folder_name
from coalray.pipeline.plan import Plan, Remembered
from coalray.store.address import open_folder
from coalray.store.run_file import KeptFilm, StartingModel

GENERATORS = {f"generators/{name}" for name in ("bag", "coal", "gangue", "iron", "wood", "multi")}
DETECTORS = {"detectors/traditional", "detectors/gan"}


def outputs(data, overrides=None, out="run"):
    plan = Plan(open_folder(out), data, resolve("smoke", overrides))
    synthetic = plan.synthetic(arm := mixed("gan"), plan.generators)
    stages = (
        plan.dataset,
        *plan.generators,
        synthetic,
        plan.detector(),
        plan.detector(arm, synthetic),
    )
    return {plan.within(stage.folder) for stage in stages}


def redone(before, after):
    return {path.rpartition("/")[0] for path in after - before}


@pytest.mark.parametrize(
    "overrides, stages",
    [
        ({"cluster.workers": 2, "cluster.checkpoint_seconds": 1}, set()),
        ({"detector.lr": 0.1}, DETECTORS),
        ({"detector.synthetic_share": 0.2}, {"detectors/gan"}),
        ({"synth.images": 7}, {"synthetic", "detectors/gan"}),
        ({"generator.dsc": False}, GENERATORS | {"synthetic", "detectors/gan"}),
        ({"seed": 1}, GENERATORS | {"synthetic"} | DETECTORS),
    ],
)
def test_a_changed_setting_redoes_the_stages_that_it_affects(demo_index, overrides, stages):
    assert redone(outputs(demo_index), outputs(demo_index, overrides)) == stages


@pytest.mark.parametrize(
    "split, stages",
    [
        ("test", {"dataset"}),
        ("val", {"dataset"} | DETECTORS),
        ("train", {"dataset", "generators/wood", "synthetic"} | DETECTORS),
    ],
)
def test_a_changed_label_redoes_the_stages_that_it_affects(demo_index, split, stages):
    photo = next(p for p in demo_index.split(split) if "wood" in p.labels)
    moved = tuple(i.scaled(0.9, 0.9) if i.label == "wood" else i for i in photo.instances)
    photos = [replace(p, instances=moved) if p is photo else p for p in demo_index.photos]
    assert redone(outputs(demo_index), outputs(replace(demo_index, photos=photos))) == stages


def test_a_moved_run_redoes_nothing(demo_index):
    assert outputs(demo_index) == outputs(demo_index, out="elsewhere")


def test_any_class_name_gives_a_safe_folder_of_its_own():
    labels = [None, "multi", "../x", "a/b", "a_b", "a b", "<b>", "=1+1", "..", "木头", "x" * 300]
    names = [folder_name(GeneratorSpec(label=label, kind="scene")) for label in labels]
    assert len(set(names)) == len(labels)
    assert all("/" not in name and not name.startswith(".") and len(name) < 60 for name in names)
    assert (names[0], names[4], names[9]) == ("multi", "a_b", "木头")


def test_each_part_of_a_continuation_is_averaged_unless_there_is_clear_film(demo_index, tmp_path):
    def averaged_with(plan):
        first = plan.detector()
        return [first.average_with, plan.detector(after=first).average_with]

    save_colour_model(tmp_path / "pretrained/live", version=1)
    fresh = Plan(open_folder(tmp_path), demo_index, resolve("smoke"))
    assert averaged_with(fresh) == [None, None]
    start = StartingModel(address=None, training_data="", copy_name="live", title="version 1")
    continued = replace(fresh, start=start)
    assert averaged_with(continued) == [open_folder(tmp_path / "pretrained/live")] * 2
    film = Remembered(clear_films=[KeptFilm(address="night.mp4", copy_name="night")])
    assert averaged_with(replace(continued, remembered=film)) == [None, None]


def test_classes_start_from_one_generator_of_them_all(demo_index):
    plan = Plan(open_folder("run"), demo_index, resolve("smoke", {"generator.shared_steps": 2}))
    pool, multi, *classes = plan.all_generators
    assert (pool.title, pool.settings.steps, multi.start) == ("all classes", 400, None)
    assert [(job.start, job.settings.start_resolution) for job in classes] == [
        (pool.folder, 16)
    ] * 5
    photos = demo_index.split("train")
    assert sum(map(pool.spec.examples_in, photos)) == sum(len(p.objects) for p in photos)


@pytest.mark.parametrize(
    "preset, goal, wanted",
    [
        ("gpu", "model", False),
        ("gpu", "compare", False),
        ("cpu", "generators", True),
        ("paper", "model", True),
    ],
)
def test_the_generator_of_whole_photos_trains_only_where_it_is_used_or_asked_for(
    demo_index, preset, goal, wanted
):
    plan = Plan(open_folder("run"), demo_index, resolve(preset), goal=goal)
    assert ("multi" in [job.title for job in plan.needed_generators]) == wanted


@pytest.mark.parametrize(
    "fields, wanted",
    [
        ({}, False),
        ({"goal": "synthetic"}, True),
        ({"has_generators": True}, True),
        ({"remembered": Remembered({"generator.dsam": [16]})}, True),
        ({"remembered": Remembered({"detector.lr": 0.1})}, False),
    ],
)
def test_the_cpu_preset_trains_generators_only_once_they_are_asked_for(demo_index, fields, wanted):
    plan = Plan(open_folder("run"), demo_index, resolve("cpu"), **fields)
    assert bool(plan.needed_generators) == wanted
    assert plan.arms[-1].name == ("paste+gan" if wanted else "paste")

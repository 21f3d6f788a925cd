"""`run --unlabelled`, with a teacher that is known to find the objects of four photos."""

import shutil

import pytest
from PIL import Image, ImageOps

from coalray.data.index import index_dataset
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.report.results import RunMetrics
from coalray.store.address import open_folder
from coalray.synth import pseudo_labels
from tests.backend import command

pytestmark = pytest.mark.slow

BRIEF = "detector.steps=2", "generator.steps=30", "quality.reviews=1", "synth.images=8"


@pytest.fixture
def frames(one_class, tmp_path):
    """Upside-down copies of the dataset's photos with wood, which hold the same objects."""
    folder = tmp_path / "frames"
    folder.mkdir()
    data = index_dataset(open_folder(one_class))
    for letter, photo in zip("abcdef", (p for p in data.split("train") if p.objects), strict=False):
        ImageOps.flip(Image.open(one_class / photo.path)).save(folder / f"{letter}.png")
    return folder


@pytest.fixture
def run(one_class, tmp_path, local_backend, monkeypatch):
    def sure_of_everything(model, threads):
        teacher = Detector.load(model, threads)
        teacher.card.thresholds = {"wood": 0.0}
        return teacher

    # A detector of two steps is sure of nothing.
    monkeypatch.setattr(pseudo_labels, "Detector", type("", (), {"load": sure_of_everything}))

    def run(*arguments, goal="run"):
        local_backend.trained.clear()
        options = [f"--set={setting}" for setting in BRIEF]
        return command(
            goal, one_class, f"--out={tmp_path}/run", "--preset=smoke", *options, *arguments
        )

    return run


def pseudo_labelled(shards):
    return [sample for sample in shards.samples("train") if sample.model_labelled]


def test_the_first_detector_teaches_the_generators_the_cut_outs_and_itself(
    run, frames, local_backend, tmp_path
):
    said = run("--unlabelled", frames)
    teacher, generator, student = local_backend.trained
    assert (teacher.title, student.title) == ("detector: paste", "detector: paste+gan+unlabelled")
    assert "labelled 6 of the 6 unlabelled frames" in said and "changed AP" not in said
    assert student.start == teacher.model and not pseudo_labelled(teacher.dataset)
    labelled = pseudo_labelled(student.dataset)
    assert len(labelled) == 6 and all(sample.objects for sample in labelled)
    examples = sum(len(sample.objects) for sample in pseudo_labelled(generator.dataset))
    assert 0 < examples <= sum(len(sample.objects) for sample in labelled) / 2
    assert not any(sample.model_labelled for sample in student.dataset.samples("val"))

    seen = [ModelCard.load(job.model).seen for job in (teacher, student)]
    assert len(seen[1].pseudo_labelled) == 6 and seen[1].labelled == seen[0].trained
    metrics = RunMetrics.load(open_folder(tmp_path / "run"))
    assert metrics.val[metrics.delivered].ap == max(scores.ap for scores in metrics.val.values())

    # The run keeps the frames, so it needs the film no more.
    shutil.rmtree(frames)
    command("clean", tmp_path / "run")
    assert "Nothing to do" in run()
    assert "unlabelled frames" not in run("--reset", "unlabelled")


def test_held_out_photos_among_the_frames_are_not_trained_on(run, frames, one_class, local_backend):
    data = index_dataset(open_folder(one_class))
    val, test = data.split("val")[0], data.split("test")[0]
    shutil.copy(one_class / val.path, frames / "same.jpg")
    Image.open(one_class / test.path).save(frames / "saved-again.jpg", quality=60)
    said = run("--real-only", "--unlabelled", frames, goal="train-detector")
    assert "The dataset has 1 more already. 1 more lie among held-out photos" in said
    student = local_backend.trained[-1]
    assert student.synthetic is None and len(pseudo_labelled(student.dataset)) == 6


def test_a_teacher_that_finds_nothing_goes_on_alone_and_is_no_whole_detector(
    one_class, frames, tmp_path, local_backend, monkeypatch
):
    monkeypatch.setattr(pseudo_labels, "pseudo_labels", lambda *_: [])
    arguments = "train-detector", one_class, "--real-only", f"--out={tmp_path}/run"
    said = command(*arguments, "--preset=smoke", "--minutes=10", "--unlabelled", frames)
    assert "sure of no object" in said and "with pseudo-labelled" not in said
    teacher, continued = local_backend.trained
    assert continued.start == teacher.model and continued.dataset.pseudo_labelled is None
    assert 380 < local_backend.seconds[0] < 450, "A teacher gets three quarters of the time."

    assert "the unlabelled film" in command(*arguments, "--reset", "unlabelled")
    assert local_backend.trained[-1].start is None and local_backend.seconds[2] > 500

"""`coalray compare`, with the stages done in this process."""

import io
import json
import shutil

import numpy as np
import pytest
import supervision
from lxml import html
from PIL import Image
from pycocotools.coco import COCO

from coalray.cli.training.execute import train
from coalray.config.overrides import resolve
from coalray.data.demo import LABELS
from coalray.data.index import index_dataset
from coalray.data.ingest import ingest
from coalray.data.shards import Shards
from coalray.gan.stored import GENERATOR, GeneratorManifest
from coalray.inference.card import WEIGHTS, ModelCard
from coalray.inference.detector import Detector
from coalray.pipeline.arms import mixed
from coalray.pipeline.plan import Plan
from coalray.store.address import open_folder
from coalray.synth import scenes
from coalray.training.distributed import DistributedContext
from tests.processes import coalray

pytestmark = pytest.mark.slow

AWKWARD = "<script>=1+1/../木"
BRIEF = {"generator.steps": 30, "quality.reviews": 1, "detector.steps": 2, "synth.images": 8}


def test_a_comparison_its_report_and_its_export(one_class, tmp_path, local_backend, capsys):
    labels = shutil.copytree(one_class, tmp_path / "set") / LABELS
    labels.write_text(labels.read_text().replace('"wood"', json.dumps(AWKWARD)))
    options = BRIEF | {"compare.seeds": 2, "compare.amounts": [4], "compare.generated_only": True}
    run, jobs = tmp_path / "run", local_backend.trained
    train("compare", [str(labels.parent)], str(run), "smoke", options, None, json=True)
    result = json.loads(capsys.readouterr().out)
    assert result == json.loads((run / "compare.json").read_text())
    arms = ["real", "traditional", "paste", "gan", "paste+gan", "gan-only", "gan@4"]
    assert list(result["arms"]) == arms
    trained = {(job.folder.path.parent.name, job.seed, job.settings.steps) for job in jobs[1:]}
    assert trained == {(arm, seed, 2) for arm in arms for seed in (0, 1)}
    sources = {
        job.folder.path.parent.name: {sample.source for sample in job.synthetic.samples("train")}
        for job in jobs[1:]
        if job.synthetic
    }
    assert [sources[arm] for arm in arms[2:5]] == [
        {"paste"},
        {"gan-object"},
        {"paste", "gan-object"},
    ]
    assert result["arms"]["gan@4"]["synthetic_images"] == 4
    assert ("gan", "traditional") in {(row["arm"], row["over"]) for row in result["differences"]}
    assert json.loads((run / "metrics.json").read_text())["delivered"] == result["winner"]

    page = html.parse(run / "report.html")
    assert f"More photos of {AWKWARD} would help most." in page.getroot().text_content()
    assert "gan over traditional" in page.getroot().text_content()
    assert page.xpath("//script | //*[@href]") == []
    assert {source[:11] for source in page.xpath("//@src")} == {"data:image/"}

    jobs.clear()
    train("compare", [str(labels.parent)], str(run), "smoke", options, None)
    assert (jobs, capsys.readouterr().out[:13]) == ([], "Nothing to do")

    for kind in "coco", "yolo":
        assert coalray("export", run, "--format", kind, "--out", tmp_path / kind).returncode == 0
    document = tmp_path / "coco/annotations/instances_train.json"
    index = COCO(document)
    assert sum(image["synthetic"] for image in index.imgs.values()) == 8
    for annotation in index.anns.values():
        assert index.annToMask(annotation).sum() == pytest.approx(
            annotation["area"], rel=0.15, abs=9
        )
    coco = supervision.DetectionDataset.from_coco(tmp_path / "coco/images/train", document)
    yolo = supervision.DetectionDataset.from_yolo(
        *(str(tmp_path / "yolo" / part) for part in ("images/train", "labels/train", "data.yaml"))
    )
    assert coco.classes == yolo.classes == [AWKWARD]
    ours, theirs = (
        np.concatenate([one.annotations[path].xyxy for path in sorted(one.image_paths)])
        for one in (coco, yolo)
    )
    assert len(ours) == len(index.anns) and np.allclose(ours, theirs, atol=0.01)
    again = coalray("export", run, "--format", "coco", "--out", tmp_path / "coco")
    assert (again.returncode, "already holds files" in again.stderr) == (2, True)


def test_nothing_of_a_validation_or_test_photo_reaches_what_is_trained_or_made(
    demo, tmp_path, monkeypatch
):
    """With every held-out photo and label replaced, not a bit changes."""
    monkeypatch.setattr(scenes, "_SURE", 0)
    monkeypatch.setattr(scenes, "_SUSPECTED", 0)
    settings = resolve("smoke", BRIEF | {"synth.images": 16, "synth.scene_share": 0.4})

    def made(folder, spoilt):
        data, out = index_dataset(open_folder(demo)), open_folder(tmp_path / folder)
        plan, honest = Plan(out, data, settings), data.samples

        def samples(photos):
            for sample in honest(photos):
                if sample.id[5:] in spoilt(data):
                    Image.effect_noise((320, 240), 60).save(noise := io.BytesIO(), "PNG")
                    moved = tuple(item.scaled(0.5, 0.5) for item in sample.instances)
                    yield type(sample)(
                        **vars(sample) | {"image": noise.getvalue(), "instances": moved}
                    )
                else:
                    yield sample

        vars(data)["samples"] = samples
        ingest(data, plan.dataset.folder)
        generators = [job for job in plan.generators if job.title in ("wood", "multi")]
        for job in *generators, (labeller := plan.detector()):
            job.run(DistributedContext())
        synthetic = plan.synthetic(mixed("paste+gan"), generators, labeller)
        synthetic.make(0, synthetic.mixer(DistributedContext().device))
        synthetic.finish()
        return (
            [GeneratorManifest.load(job.folder).files[GENERATOR] for job in generators],
            ModelCard.load(labeller.model).files[WEIGHTS],
            list(Shards(synthetic.folder).samples("train")),
        )

    clean = made("clean", lambda _: ())
    assert {(s.source, s.model_labelled) for s in clean[2]} == {
        ("paste", False),
        ("gan-object", False),
        ("gan-scene", True),
    }
    assert made("held", lambda data: [p.path for p in data.photos if p.split != "train"]) == clean
    control = made("train", lambda data: [p.path for p in data.split("train")[::2]])
    assert all(ours != theirs for ours, theirs in zip(control, clean, strict=True))


def test_a_scene_is_kept_only_if_the_detector_is_sure_of_all_that_it_suspects(
    overfitted, monkeypatch
):
    detector, data = Detector.load(overfitted[0]), index_dataset(open_folder(overfitted[1]))
    scene = next(data.samples(data.photos))
    monkeypatch.setattr(detector, "detect", lambda _, least: found)
    found = Detector.load(overfitted[0]).detect(scene.image)
    for item in found.predictions:
        item.confidence = 0.9
    assert len(scenes.model_labelled(scene, detector).objects) == len(scene.objects)
    found.predictions[-1].confidence = 0.3
    assert scenes.model_labelled(scene, detector) is None
    found.predictions.clear()
    assert scenes.model_labelled(scene, detector) is None

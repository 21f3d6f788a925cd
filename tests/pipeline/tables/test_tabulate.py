"""`compare --detectors` and `--generators`, with the trainings done in this process."""

import json
import runpy
import shutil
from dataclasses import replace
from statistics import fmean

import pytest
import safetensors.torch
from lxml import html
from typer.testing import CliRunner

from coalray.cli.main import app
from coalray.config.overrides import resolve
from coalray.config.variants import DETECTORS, GENERATORS
from coalray.data.demo import LABELS
from coalray.errors import StageError, UserError
from coalray.gan.stored import GENERATOR, GeneratorManifest
from coalray.pipeline.request import Failure
from coalray.store.address import open_folder
from tests.backend import command
from tests.processes import CHECKOUT

AWKWARD = "<script>[red]/../木"
BRIEF = "--preset=smoke", "--set=quality.reviews=1"


def contents(run, *patterns):
    return {path: path.read_bytes() for pattern in patterns for path in run.glob(pattern)}


@pytest.mark.slow
def test_detectors_are_ranked_beside_a_live_model_that_stays_as_it_was(
    demo, tmp_path, local_backend
):
    run, jobs = tmp_path / "run", local_backend.trained
    command("train-detector", demo, "--out", run, "--real-only", *BRIEF, "--set=detector.steps=1")
    before = contents(run, "run.json", "metrics.json", "model/*", "models/**/*.json")
    jobs.clear()

    compare = "compare", str(demo), f"--out={run}", "--set=detector.steps=60"
    compare += "--detectors", "yolov3-tiny,tmrc-ssd"
    printed = CliRunner().invoke(app, [*compare, "--json"], catch_exceptions=False)
    assert json.loads(printed.stdout) == json.loads((run / "tables.json").read_text())
    assert contents(run, "run.json", "metrics.json", "model/*", "models/**/*.json") == before
    table = json.loads(printed.stdout)["detectors"]
    baseline, whole = table["models"].values()
    assert (table["equal"], table["reference"], table["seeds"]) == ("steps", "tmrc-ssd", [0])
    trained = [(job.settings.architecture, job.synthetic) for job in jobs]
    assert trained == [("tmrc-ssd", None), ("yolov3-tiny", None)]
    assert baseline["training"]["steps"] == whole["training"]["steps"] == 60
    assert 0 < whole["ap50"] != baseline["ap50"]
    assert 0 < baseline["parameters"] != whole["parameters"]
    assert baseline["difference"]["ap"] == pytest.approx(baseline["ap"] - whole["ap"], abs=1e-4)

    model = run / whole["training"]["folders"][0] / "model"
    scored = CliRunner().invoke(app, ["evaluate", str(model), str(demo), "--json"])
    for name in "ap50", "ap", "per_class", "per_size":
        assert whole[name] == json.loads(scored.stdout)[name]
    page = " ".join(html.parse(run / "report.html").getroot().text_content().split())
    assert "Detectors compared" in page and "version 1 of the run's model" in page
    assert f"{whole['parameters']:,}" in page and f"{whole['parameters']:,}" in printed.stderr

    command("clean", run)
    jobs.clear()
    assert "Nothing to do" in command(*compare) and not jobs


@pytest.mark.slow
def test_generators_keep_to_equal_time_when_one_fails_and_is_tried_again(
    demo, tmp_path, local_backend, monkeypatch
):
    labels = shutil.copytree(demo, tmp_path / "set") / LABELS
    labels.write_text(labels.read_text().replace('"wood"', json.dumps(AWKWARD)))
    run, jobs, train = tmp_path / "run", local_backend.trained, local_backend.train
    compare = "compare", labels.parent, "--out", run, *BRIEF, "--minutes=600"
    compare += "--generators=stylegan,stylegan-dsad", f"--class={AWKWARD}", "--class=COAL"
    local_backend.changes.append(lambda job: replace(job, seconds=0.1))

    def all_but_the_last(jobs, *rest):
        return [*train(jobs[:-1], *rest), Failure(jobs[-1].title, "its node was lost")]

    monkeypatch.setattr(local_backend, "train", all_but_the_last)
    with pytest.raises(StageError, match="stylegan: coal"):
        command(*compare)
    tables = json.loads((run / "tables.json").read_text())
    assert list(tables["generators"]["models"]) == ["stylegan-dsad"]

    monkeypatch.setattr(local_backend, "train", train)
    command("clean", run)
    printed = command(*compare)
    assert len(jobs) == 4 and len({job.seconds for job in jobs}) == 1
    assert jobs[0].seconds == pytest.approx(36_000 / 4, rel=0.02)

    table = json.loads((run / "tables.json").read_text())["generators"]
    assert (table["equal"], table["extractor"]) == ("time", "pixels")
    row = table["models"]["stylegan-dsad"]
    manifests = [GeneratorManifest.load(open_folder(run / f)) for f in row["training"]["folders"]]
    assert list(row["per_class"]) == [one.spec.title for one in manifests] == [AWKWARD, "coal"]
    assert row["fid"] == pytest.approx(fmean(m.quality.generated.fid for m in manifests), abs=1e-4)
    assert row["floor"]["kid"] == pytest.approx(
        fmean(one.quality.floor.kid for one in manifests), abs=1e-4
    )
    weights = safetensors.torch.load_file(run / row["training"]["folders"][0] / GENERATOR)
    assert row["generator_parameters"] == sum(tensor.numel() for tensor in weights.values())
    page = html.parse(run / "report.html")
    assert page.findtext(".//h1") == "This run has no model to serve yet."
    assert f"On {AWKWARD}, against" in printed
    assert f"On {AWKWARD}, against" in page.getroot().text_content() and not page.xpath("//script")

    stored = json.loads((run / "run.json").read_text())
    assert (stored["preset"], stored["overrides"], stored["budgets"]) == (None, {}, [])


@pytest.mark.parametrize(
    "options, message",
    [
        ("--detectors=stylegan", "should be .*tmrc-ssd-1, tmrc-ssd or all, not 'stylegan'"),
        ("--generators=", "stylegan-dsad or all, not ''"),
        ("--generators --class=bolt", "no class 'bolt'. Choose from wood"),
        ("--class=wood", "needs --generators"),
        ("--detectors --generated-only", "in two commands"),
        ("--detectors --minutes=9 --set=detector.steps=5", "Leave one out"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_stored(
    one_class, tmp_path, local_backend, options, message
):
    with pytest.raises(UserError, match=message):
        command("compare", one_class, "--out", tmp_path, "--preset=smoke", *options.split())
    assert not (tmp_path / "run.json").exists()


@pytest.fixture
def requests(monkeypatch):
    """The run folder, the preset and the settings of each comparison, of which none is trained."""
    asked = []

    def train(goal, data, out, preset, overrides, minutes, **_):
        asked.append((out, preset, resolve(preset, overrides)))

    monkeypatch.setattr("coalray.cli.training.compare.train", train)
    return asked


def test_an_option_with_no_list_means_every_model(requests):
    command("compare", "photos", "--detectors", "--out", "run", "--preset", "cpu", "--generators")
    ((_, _, settings),) = requests
    assert settings.compare.detectors == tuple(DETECTORS)
    assert settings.compare.generators == tuple(GENERATORS)


def test_the_papers_job_asks_for_every_model_and_for_blendmask_at_full_size(requests):
    runpy.run_path(CHECKOUT / "jobs/papers.py")["papers"](["photos"], "s3://plant/papers/")
    (ranked, _, models), (augmented, _, blendmask) = requests
    assert ranked != augmented and {preset for _, preset, _ in requests} == {"paper"}
    assert (*models.compare.detectors, *models.compare.generators) == (*DETECTORS, *GENERATORS)
    assert blendmask.detector.masks and blendmask.compare.generated_only

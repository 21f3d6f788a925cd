"""`coalray run` as a user starts it, under the least policy for a bucket: killed, and run again."""

import io
import json
import os
import subprocess

import psutil
import pyarrow
import pytest

from coalray.inference.detector import Detector
from coalray.store.address import open_folder
from tests.backend import command
from tests.processes import (
    COALRAY,
    background,
    coalray,
    is_loopback,
    is_running,
    no_outside_contact,
    wait_until,
)

pytestmark = pytest.mark.ray


def test_a_killed_run_continues_and_a_finished_one_does_nothing(one_class, bucket, role):
    out = open_folder(f"{bucket}/coalray/run")
    arguments = ["run", one_class, "--out", out, "--preset", "smoke"]
    for setting in "generator.steps=150", "detector.steps=20", "cluster.checkpoint_seconds=0.5":
        arguments += ["--set", setting]

    with background(
        *COALRAY, *arguments, stderr=subprocess.DEVNULL, env=os.environ | role
    ) as first:
        wait_until(
            lambda: any("checkpoints" in name for name in (out / "generators").files()), first
        )
        family = first.children(recursive=True)
        pids = {process.pid for process in [first, *family]}
        sockets = [s for s in psutil.net_connections() if s.pid in pids]
        # Ray's two idle agents spend a minute trying to report the death before they go too.
        busy = [process for process in family if "Agent" not in " ".join(process.cmdline()[:1])]
        first.kill()
        wait_until(lambda: not any(map(is_running, busy)), seconds=60)
    assert sum(s.status == psutil.CONN_LISTEN for s in sockets) > 3
    assert [s for s in sockets if not is_loopback(s.laddr)] == []
    assert not out.has("model/model.json")
    dataset = out / json.loads(out.read("run.json"))["outputs"]["dataset"]
    dataset.write("train-00000.arrow", dataset.read("train-00000.arrow")[:-100])

    with no_outside_contact() as environment:
        second = coalray(*arguments, **environment, **role)
    assert second.returncode == 0, second.stderr
    assert [name for name in out.files() if "checkpoints" in name or "scratch" in name] == []
    assert "train-00000.arrow does not match its checksum. It is made again." in second.stderr
    assert "No generator for multi: it needs 10 training examples" in second.stdout
    assert "coalray serve" in second.stdout
    assert [word for word in ("pid=", "INFO", "Traceback") if word in second.stderr] == []
    run = json.loads(out.read("run.json"))
    generator = json.loads(out.read(f"{run['outputs']['generators/wood']}/manifest.json"))
    assert 0 < generator["training"]["resumed_from"] < generator["training"]["steps"] == 150
    assert role["AWS_SECRET_ACCESS_KEY"] not in json.dumps(run) + second.stderr

    synthetic = out / run["outputs"]["synthetic"]
    shards = [synthetic.read(name) for name in synthetic.files() if name.endswith(".arrow")]
    rows = [
        row for s in shards for row in pyarrow.ipc.open_file(io.BytesIO(s)).read_all().to_pylist()
    ]
    assert len({row["id"] for row in rows}) == len(rows) == 40
    assert all("wood" in row["labels"] for row in rows)
    assert {row["source"] for row in rows} == {"gan-object", "paste"}
    assert b"The model found" in out.read("report.html")

    metrics = json.loads(out.read("metrics.json"))
    assert set(metrics["val"]) == {"traditional", "paste+gan"}
    assert metrics["val"][metrics["delivered"]]["ap"] == max(
        v["ap"] for v in metrics["val"].values()
    )
    assert Detector.load(out).card.classes == ["wood"]
    assert json.loads(coalray("evaluate", out, one_class, "--json").stdout) == metrics["test"]

    before = {name: out.read(name) for name in out.files()}
    third = coalray(*arguments)
    assert (third.returncode, third.stdout[:13]) == (0, "Nothing to do")
    assert {name: out.read(name) for name in out.files()} == before
    wait_until(lambda: not any(map(is_running, family)))


def test_a_failure_sets_the_exit_status_and_class_folders_end_after_generation(
    demo, tmp_path, local_backend
):
    (tmp_path / "set/coal").mkdir(parents=True)
    for photo in sorted((demo / "images").iterdir())[:20]:
        (tmp_path / "set/coal" / photo.name).symlink_to(photo)
    arguments = ["run", tmp_path / "set", "--out", tmp_path / "run", "--preset", "smoke"]
    with no_outside_contact() as environment:
        absurd = "--set", "generator.lr_synthesis=1e30", "--minutes", "20"
        failed = coalray(*arguments, *absurd, **environment)
    assert failed.returncode == 1
    assert "coal: training diverged" in failed.stderr
    assert "Traceback" not in failed.stderr
    run = json.loads((tmp_path / "run/run.json").read_text())
    assert run["budgets"][0]["steps"] == {"generator.steps": "model in 20 minutes"}
    assert "The whole log is in" in failed.stderr

    mended = command(*arguments, "--set", "generator.steps=20", "--reset", "generator.lr_synthesis")
    assert "Synthetic images: 40" in mended
    assert "No detector: class folders have no boxes" in mended

import json
import subprocess

import pytest

from coalray.config.overrides import parse_yaml, read_overrides, resolve
from coalray.gan.trials import Ranking
from tests.processes import COALRAY, background, coalray, no_outside_contact, wait_until

pytestmark = pytest.mark.ray


def test_a_sweep_resumes_after_a_kill_and_survives_diverging_trials(demo, tmp_path):
    # Nearly all of this range diverges at once. The two controls keep the preset's rates.
    command = ["sweep", demo, "--out", tmp_path, "--preset", "smoke", "--class", "Wood"]
    command += ["--trials", 5, "--set", "sweep.lr_synthesis=[0.000001,1e30]"]
    with background(*COALRAY, *command, stderr=subprocess.DEVNULL) as first:
        wait_until(lambda: len(list(tmp_path.glob("sweep/wood/*/manifest.json"))) > 1, first)
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("sweep/wood/*/manifest.json")}
    assert not (tmp_path / "sweep/best.yaml").exists()

    with no_outside_contact() as environment:
        second = coalray(*command, **environment)
    assert second.returncode == 0, second.stderr
    assert "Traceback" not in second.stderr and "INFO" not in second.stderr
    assert {path: path.stat().st_mtime_ns for path in done} == done
    standings = Ranking.model_validate_json((tmp_path / "sweep/ranking.json").read_text()).standings
    by_number = {standing.number: standing for standing in standings}
    assert sorted(by_number) == [*range(1, 6)]
    assert [by_number[n].state for n in (1, 2)] == ["finished"] * 2
    assert standings[-1].state == "diverged" and "diverged" in second.stdout
    assert len(standings[0].figures) == 2 and standings[0].figures[0] != standings[0].figures[1]

    best = parse_yaml((tmp_path / "sweep/best.yaml").read_bytes(), "best.yaml")
    chosen = resolve("smoke", read_overrides(best)).generator
    assert (chosen.dsam, chosen.lr_mapping) == (
        standings[0].choice.dsam,
        standings[0].choice.lr_mapping,
    )
    trials = [
        json.loads(path.with_name("manifest.json").read_text())
        for path in tmp_path.glob("sweep/wood/*/trial.json")
        if path.with_name("manifest.json").exists()
    ]
    assert {trial["settings"]["start_resolution"] for trial in trials} == {16}
    assert coalray(*command).stdout.startswith("Nothing to do")


def test_asha_stops_the_worse_half_and_never_a_control():
    from types import SimpleNamespace

    from coalray.ray_backend.tune import _SparingControls

    scheduler, verdicts = _SparingControls(), {}
    for index, score in (2, 0.5), (3, 0.9), (0, 0.9), (4, 0.1):
        trial = SimpleNamespace(trial_id=index, config={"index": index})
        scheduler.on_trial_add(None, trial)
        results = ({"review": review, "score": score} for review in (1, 2))
        verdicts[index] = [scheduler.on_trial_result(None, trial, result) for result in results]
    assert {index for index, said in verdicts.items() if "STOP" in said} == {3}
    assert verdicts[3] == ["CONTINUE", "STOP"]

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from ray import tune

from coalray.config.overrides import parse_yaml, read_overrides, resolve
from coalray.gan.trials import Ranking
from coalray.pipeline.plan import Plan
from coalray.pipeline.sweep import Sweep
from coalray.ray_backend.tune import AshaSparingControls, param_space, searcher, trial_for
from coalray.store.address import open_folder
from tests.processes import COALRAY, background, coalray, no_outside_contact, wait_until


@pytest.mark.ray
def test_a_sweep_resumes_after_a_kill_and_survives_diverging_trials(demo, bucket, role):
    out = open_folder(f"{bucket}/coalray/run")
    # Nearly all of this range diverges at once. The two controls keep the preset's rates.
    command = ["sweep", demo, "--out", out, "--preset", "smoke", "--class", "Wood"]
    command += ["--trials", 5, "--set", "sweep.lr_synthesis=[0.000001,1e30]"]

    def manifests():
        names = [name for name in out.files() if Path(name).match("sweep/wood/*/manifest.json")]
        return {name: json.loads(out.read(name)) for name in names}

    with background(*COALRAY, *command, stderr=subprocess.DEVNULL, env=os.environ | role) as first:
        wait_until(lambda: len(manifests()) > 1, first)
    done = manifests()
    assert not out.has("sweep/best.yaml")

    with no_outside_contact() as environment:
        second = coalray(*command, **environment, **role)
    assert second.returncode == 0, second.stderr
    assert "Traceback" not in second.stderr and "INFO" not in second.stderr
    assert manifests().items() >= done.items()  # Each holds the time at which it was trained.
    standings = Ranking.model_validate_json(out.read("sweep/ranking.json")).standings
    by_number = {standing.number: standing for standing in standings}
    assert sorted(by_number) == [*range(1, 6)]
    assert [by_number[n].state for n in (1, 2)] == ["finished"] * 2
    assert standings[-1].state == "diverged" and "diverged" in second.stdout
    assert (
        len(standings[0].qualities) == 2 and standings[0].qualities[0] != standings[0].qualities[1]
    )

    best = parse_yaml(out.read("sweep/best.yaml"), "best.yaml")
    chosen = resolve("smoke", read_overrides(best)).generator
    assert (chosen.dsam, chosen.lr_mapping) == (
        standings[0].choice.dsam,
        standings[0].choice.lr_mapping,
    )
    trials = [
        manifest
        for name, manifest in manifests().items()
        if out.has(name.replace("manifest", "trial"))
    ]
    assert {trial["settings"]["start_resolution"] for trial in trials} == {16}
    assert coalray(*command).stdout.startswith("Nothing to do")


def test_asha_stops_the_worse_half_and_never_a_control():
    scheduler, decisions = AshaSparingControls(controls=2), {}
    for number, score in (3, 0.5), (4, 0.9), (1, 0.9), (5, 0.1):
        trial = SimpleNamespace(trial_id=number, config={"number": number})
        scheduler.on_trial_add(None, trial)
        results = ({"evaluation": evaluation, "score": score} for evaluation in (1, 2))
        decisions[number] = [scheduler.on_trial_result(None, trial, result) for result in results]
    assert {number for number, said in decisions.items() if "STOP" in said} == {4}
    assert decisions[4] == ["CONTINUE", "STOP"]


def test_tune_draws_from_the_space_after_the_controls_and_a_larger_sweep_extends_a_smaller(
    demo_index, tmp_path
):
    def drawn(trials, **sweep):
        overrides = {f"sweep.{name}": value for name, value in {"trials": trials, **sweep}.items()}
        search = Sweep(Plan(open_folder(tmp_path), demo_index, resolve("paper", overrides)))
        search = search.first_round()
        generator, config = searcher(search, at_once=0), param_space(search)
        generator.add_configurations(
            tune.Experiment("sweep", lambda config: None, config=config, num_samples=trials)
        )
        return [trial_for(one.config, search) for one in iter(generator.next_trial, None)]

    space = {"dsam_blocks": [8, 64], "lr_synthesis": [0.001, 0.002], "penalty_weight": [1, 5]}
    trials = drawn(30, **space)
    assert [trial.number for trial in trials] == [*range(1, 31)]
    assert [trial.choice.placement for trial in trials[:2]] == ["none", "128+256+512"]
    choices = [trial.choice for trial in trials[2:]]
    assert {choice.placement for choice in choices} == {"none", "8", "64", "8+64"}
    assert all(0.001 <= c.lr_synthesis <= 0.002 and 1 <= c.penalty_weight <= 5 for c in choices)
    assert len({choice.lr_mapping for choice in choices}) > 10
    assert drawn(6, **space) == trials[:6]
    assert {trial.choice.penalty_weight for trial in drawn(6)} == {10}

import signal
from dataclasses import replace

import httpx
import psutil
import pytest

from coalray.pipeline.plan import Plan
from coalray.pipeline.sweep import Sweep
from coalray.store.address import open_folder
from coalray.training.distributed import DistributedContext
from tests.processes import COALRAY, background, free_port, wait_for_http, wait_until


@pytest.mark.slow
def test_a_trial_that_starts_after_the_dashboard_appears_in_it(
    bucket, demo_index, demo_shards, smoke
):
    plan, url = Plan(open_folder(bucket), demo_index, smoke), f"http://127.0.0.1:{free_port()}"
    sweep = Sweep(replace(plan, sweep_class="wood"))
    trial = sweep.controls[1]
    job = sweep.job(trial)
    client = httpx.Client(base_url=f"{url}/data/plugin", trust_env=False)
    with background(*COALRAY, "dashboard", bucket, "--wait", "--port", url.split(":")[2]) as board:
        wait_for_http(f"{url}/data/runs", board)
        listening = [s.laddr.ip for s in board.net_connections() if s.status == psutil.CONN_LISTEN]
        assert listening == ["127.0.0.1"]
        trial.save(job.folder)
        replace(job, dataset=demo_shards, start=None).run(DistributedContext())
        replace(plan.detector(), dataset=demo_shards).run(DistributedContext())

        def steps(tag, stage):
            runs = [run for run in client.get("/scalars/tags").json() if run.startswith(stage)]
            points = runs and client.get("/scalars/scalars", params={"run": runs[0], "tag": tag})
            return [step for _, step, _ in points.json()] if runs and points.is_success else []

        wait_until(
            lambda: steps("quality/kid", "sweep/wood/trial 2") == [4, 8, 12, 16, 20, 24], board, 60
        )
        wait_until(
            lambda: steps("training/confidence", "detectors/traditional") == [*range(1, 41)],
            board,
            60,
        )
        assert [list(tags) for tags in client.get("/images/tags").json().values() if tags] == [
            ["samples"]
        ]
        query = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 10}
        (group,) = client.post("/hparams/session_groups", json=query).json()["sessionGroups"]
        assert group["hparams"]["dsam"] == "4+8+16"
        assert "quality/score" in [value["name"]["tag"] for value in group["metricValues"]]
        board.send_signal(signal.SIGTERM)
        assert board.wait(30) == 0

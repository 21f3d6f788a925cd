import time
from dataclasses import replace

import pytest

from coalray.config.overrides import resolve
from coalray.errors import UserError
from coalray.pipeline.plan import Plan
from coalray.pipeline.tables.equal_terms import equal_hardware, equal_seconds
from coalray.pipeline.tables.lineup import Lineup
from coalray.pipeline.tables.models import model_settings
from coalray.ray_backend.backend import RayBackend
from coalray.ray_backend.placement import Node
from coalray.store.address import open_folder

THREE = {"compare.generators": "stylegan,stylegan-dsc,stylegan-dsad", "compare.classes": ["wood"]}


@pytest.fixture
def lineup(demo_index, tmp_path):
    plan = Plan(open_folder(tmp_path), demo_index, resolve("smoke", THREE), goal="generators")
    return Lineup(plan, model_settings("smoke", THREE), range(1), minutes=600)


def backend_with(monkeypatch, node):
    monkeypatch.setattr("coalray.ray_backend.backend.gpus_up", lambda: node.gpus)
    monkeypatch.setattr("coalray.ray_backend.backend.node_memory", lambda: 1e12)
    backend = RayBackend(None, None)
    vars(backend)["_nodes"] = [node]
    return backend


@pytest.mark.parametrize("node, size", [(Node(6, 0), 2), (Node(8, 1), 1), (Node(64, 8), 1)])
def test_the_last_job_gets_no_more_hardware_than_the_first(lineup, monkeypatch, node, size):
    backend, jobs = backend_with(monkeypatch, node), lineup.jobs().all()
    cluster = equal_hardware(jobs, lineup.plan.settings.cluster, backend)
    assert [backend.capacity(left, cluster).size for left in (jobs, jobs[-1:])] == [size, size]


@pytest.mark.parametrize("cores, rounds", [(1, 3), (2, 2), (3, 1), (9, 1)])
def test_a_round_that_is_not_full_lasts_as_long_as_any(lineup, monkeypatch, cores, rounds):
    seconds = equal_seconds(lineup, backend_with(monkeypatch, Node(cores, 0)))
    assert 0.98 * 36_000 < rounds * seconds < 36_000


def test_time_that_earlier_stages_took_is_not_given_out_again(lineup, monkeypatch):
    late = replace(lineup, plan=replace(lineup.plan, started=time.monotonic() - 36_000))
    with pytest.raises(UserError, match=r"too short for 3 trainings, 2 at a time\. Give at least"):
        equal_seconds(late, backend_with(monkeypatch, Node(2, 0)))


def test_only_trainings_of_a_number_of_steps_serve_another_table(lineup):
    fewer = replace(
        lineup.plan, settings=resolve("smoke", THREE | {"compare.generators": "stylegan"})
    )
    for minutes, is_shared in (None, True), (600, False):
        one, other = (replace(lineup, plan=plan, minutes=minutes) for plan in (lineup.plan, fewer))
        assert (one.jobs().all()[-1].folder == other.jobs().all()[-1].folder) == is_shared

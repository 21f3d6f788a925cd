import os

import pytest
from onnx import TensorProto, helper

from coalray.inference import cores
from coalray.inference.detector import open_session
from coalray.store.address import open_folder

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="Linux only")
VERSION_1 = "5:memory:/pod\n4:cpu,cpuacct:/pod\n0::/"
PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.fixture(autouse=True)
def large_host(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)


@pytest.mark.parametrize(
    "affinity, membership, files, limit",
    [
        (64, "0::/", {"cpu.max": "max 100000\n"}, None),
        (64, "0::/", {"cpu.max": "250000 100000\n"}, 2),
        (64, "0::/", {"cpu.max": "25000 100000\n"}, 1),
        (3, "0::/", {"cpu.max": "800000 100000\n"}, 3),
        (64, "0::/a/b", {"a/cpu.max": "400000 100000\n", "a/b/cpu.max": "max 100000\n"}, 4),
        (64, VERSION_1, {"cpu/cpu.cfs_quota_us": "300000\n", **PERIOD}, 3),
        (64, VERSION_1, {"cpu/cpu.cfs_quota_us": "-1\n", **PERIOD}, None),
        (5, None, {}, 5),
    ],
)
def test_the_tightest_limit_holds(monkeypatch, tmp_path, affinity, membership, files, limit):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(affinity)))
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    if membership:
        (tmp_path / "membership").write_text(membership)
    for name, text in files.items():
        open_folder(tmp_path).write(name, text.encode())
    assert cores.core_limit() == limit


def test_a_session_on_one_core_has_one_thread_unless_more_are_asked_for():
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        sessions = [open_session(model.SerializeToString(), threads) for threads in (0, 3)]
    finally:
        os.sched_setaffinity(0, allowed)
    assert [one.get_session_options().intra_op_num_threads for one in sessions] == [1, 3]

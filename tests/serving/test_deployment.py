from types import SimpleNamespace

import pytest

from coalray.errors import UserError
from coalray.serving import deployment

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def check_gpu(monkeypatch, gpus, built_with_cuda, providers):
    session = SimpleNamespace(get_providers=lambda: providers)
    monkeypatch.setattr("ray.get_gpu_ids", lambda: gpus)
    monkeypatch.setattr(deployment, "has_cuda", lambda: built_with_cuda)
    monkeypatch.setattr(deployment, "open_session", lambda *_, **__: session)
    deployment.check_gpu(b"")


@pytest.mark.parametrize(
    "built_with_cuda, cause", [(False, "built without CUDA"), (True, "could not start CUDA")]
)
def test_a_replica_that_would_leave_its_gpu_idle_fails_with_the_cause(
    monkeypatch, built_with_cuda, cause
):
    with pytest.raises(UserError, match=cause):
        check_gpu(monkeypatch, [0], built_with_cuda, [CPU])
    check_gpu(monkeypatch, [], built_with_cuda, [CPU])
    check_gpu(monkeypatch, [0], True, [CUDA, CPU])

"""How a process that trains is set up for speed."""

import torch

WORKER_ENVIRONMENT = {
    # glibc would hand each large tensor back to the kernel, and fault it in again the next step.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    # Threads that spin for long while they wait make a step ten times slower on a busy machine.
    "GOMP_SPINCOUNT": "3000",
}
"""These are read when a process starts, so they must be in its environment before that."""


def tune_torch(cpus: float) -> None:
    torch.set_num_threads(max(1, int(cpus)))
    torch.set_flush_denormal(True)
    # cudnn.benchmark stays off. Its trials of each layer take longer than a short training gains.
    torch.backends.cuda.matmul.allow_tf32 = True

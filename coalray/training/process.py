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
_MAX_GPU_MEMORY_FRACTION = 0.2
"""Training images move to a GPU if they take less than this fraction of its free memory."""


def tune_torch(cpus: float) -> None:
    torch.set_num_threads(max(1, int(cpus)))
    torch.set_flush_denormal(True)
    # cudnn.benchmark stays off. Its trials of each layer take longer than a short training gains.
    torch.backends.cuda.matmul.allow_tf32 = True


def fits_on_gpu(size: int, device: torch.device) -> bool:
    """Say whether the device is a GPU that has room for so many bytes of training images."""
    if device.type != "cuda":
        return False
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return size < _MAX_GPU_MEMORY_FRACTION * free_bytes

"""Where torch computes, and in what precision."""

import torch
from loky import cpu_count

_GPU_BYTES_PER_WORKER = 2 * 2**30


def default_device() -> torch.device:
    """CUDA where there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def free_gpu_bytes() -> int:
    """Zero without a GPU."""
    return torch.cuda.mem_get_info()[0] if default_device().type == "cuda" else 0


def workers_that_fit() -> int:
    """One process a core, or as many as the GPU has room for, since each opens it for itself."""
    free_bytes = free_gpu_bytes()
    return max(1, min(cpu_count(), free_bytes // _GPU_BYTES_PER_WORKER - 1)) if free_bytes else cpu_count()


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Where it is emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()

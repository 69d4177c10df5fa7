"""Settings for a process that exists to train. Being process-wide, no library call sets them."""

from __future__ import annotations

import ctypes
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare_process(threads: int) -> None:
    torch.set_num_threads(threads)
    if platform.libc_ver()[0] == "glibc":
        # By default, a step's activations go back to the kernel and fault in again in the next.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)

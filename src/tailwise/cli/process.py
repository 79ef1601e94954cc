"""Settings of the whole process. They suit the command, and are not ours to make in a user's program."""

import atexit
import ctypes
import gc
import io
import platform
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # whose bindings would print a page of supposed leaks
        gc.freeze()


def tune_command_process() -> None:
    # torch makes so many lasting objects that collecting garbage, on the way and at exit, slows a short command.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe lacks most letters, and a file name may be any bytes
        sys.stdout.reconfigure(errors="backslashreplace")
    if platform.libc_ver()[0] == "glibc":  # which hands each step's large tensors back, only to page them in again
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)

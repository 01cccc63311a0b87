"""Settings for a process that runs one command. They are not for a library to make in someone else's program."""

import atexit
import ctypes
import gc
import sys

FULL_COLLECTION_EVERY = 300  # Collections of the middle generation. Importing torch and numba takes about 100.
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # From glibc's malloc.h.
ALLOCATOR_BYTES = {M_TRIM_THRESHOLD: 256 << 20, M_TOP_PAD: 16 << 20, M_MMAP_THRESHOLD: 32 << 20}


def tune_process() -> None:
    """Spend less time on memory management.

    Imports make half a million objects that are never garbage, and Python would go through them all several times
    as it starts and again as it exits. glibc would return each frame's arrays to the system, and then take a page
    fault for every 4 kB of the next frame's.
    """
    gc.set_threshold(*gc.get_threshold()[:2], FULL_COLLECTION_EVERY)
    atexit.register(gc.freeze)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, size in ALLOCATOR_BYTES.items():
            mallopt(option, size)

"""A memory allocator that suits passes."""

import ctypes
import sys


def keep_freed_memory() -> None:
    """Keep each pass's scratch arrays for the next; fresh pages cost a tenth of a run or more.

    This holds for the whole process, so it is only for the command and the processes it starts.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 2**27)
        mallopt(mmap_threshold, 2**25)

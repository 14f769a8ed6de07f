"""How many cores and how much memory a run may use."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Lock

from threadpoolctl import ThreadpoolController

from kindsort.errors import InputError

_UNITS = {"m": 10**6, "g": 10**9, "t": 10**12, "mi": 2**20, "gi": 2**30, "ti": 2**40}
LEAST_BYTES = 10**9


def available_cores() -> int:
    """The cores that this process may use, which a batch system may have narrowed."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _SingleThreaded:
    """BLAS has one setting for the whole process, so only the last run to end may restore it."""

    def __init__(self) -> None:
        self._lock, self._runs, self._restore = Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        libraries = ThreadpoolController()
        with self._lock:
            self._restore.enter_context(libraries.select(user_api="blas").limit(limits=1))
            self._runs += 1
        try:
            with libraries.select(user_api="openmp").limit(limits=1):  # set for each thread
                yield
        finally:
            with self._lock:
                self._runs -= 1
                if not self._runs:
                    self._restore.close()


single_threaded = _SingleThreaded()
"""Hold the BLAS and OpenMP libraries that are loaded to one thread, for a `with` block."""


def memory_in_bytes(memory: int | str | None) -> int:
    """A size such as "2GB" or a number of bytes; by default, half of what is available."""
    if memory is None:
        return max(available_bytes() // 2, LEAST_BYTES)
    size = memory
    if isinstance(size, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([mgt]i?)b?\s*", size.lower())
        size = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if size < LEAST_BYTES:
        raise InputError("--memory", f"{memory!r} is not a size of 1GB or more", "Write it as 4GB")
    return size


def available_bytes() -> int:
    """The memory that is free, within any container's or batch job's limit."""
    import psutil

    limits = [psutil.virtual_memory().available]
    with suppress(OSError):  # a container or batch job may be allowed less than the machine has
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            group, file = (
                Path(name.lstrip("/")),
                "memory.limit_in_bytes" if controller else "memory.max",
            )
            for level in (group, *group.parents):
                with suppress(OSError, ValueError):
                    limits.append(int(Path("/sys/fs/cgroup", controller, level, file).read_text()))
    return min(limits)

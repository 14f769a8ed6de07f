"""What a stage needs of the memory limit, and arrays that are kept outside it."""

import tempfile
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np

from kindsort.errors import InputError

INTERPRETER_BYTES = 35 * 10**7
"""What a process takes with its libraries loaded and its kernels compiled."""
ROW_BYTES = 1500
"""For each particle: its row of the table, its pose and its coordinates."""


@dataclass(frozen=True)
class MemoryNeed:
    """The peak memory of one stage."""

    purpose: str
    """For messages, such as "making maps of 512 pixels"."""
    shared_bytes: int
    """On this machine, however many calls run at once."""
    call_bytes: int
    """For each running call of a pass, with its result."""
    remedy: str
    """What the user can do other than give more memory."""
    held_bytes: int = 0
    """All held chunks, which can spill to disk."""

    @property
    def least_bytes(self) -> int:
        return INTERPRETER_BYTES + self.shared_bytes + self.call_bytes


def gigabytes(size_bytes: float) -> str:
    """A size as `--memory` takes it, rounded up."""
    return f"{ceil(size_bytes / 1e8) / 10:g}GB"


class DiskArray:
    """An array in a nameless file, which goes with this object even if the process is killed."""

    def __init__(self, array: np.ndarray, folder: Path) -> None:
        self._dtype, self._shape = array.dtype, array.shape
        try:
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()
        except OSError as error:
            raise no_room(folder, error) from None

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        """A private mapping of the file, which takes memory only while it is in use."""
        return np.asarray(np.memmap(self._file, self._dtype, "c", shape=self._shape))

    def __reduce__(self) -> tuple:
        return np.asarray, (np.asarray(self),)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()


def no_room(folder: Path, error: OSError) -> InputError:
    cause = f"the data that do not fit in memory cannot be put there ({error.strerror})"
    return InputError(folder, cause, "Name a folder with room in --cache, or raise --memory")

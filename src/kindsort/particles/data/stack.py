"""Where a file's pixels lie, and reading them from there."""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import IO

import numpy as np

from kindsort.errors import InputError

SMALLEST_BOX, LARGEST_BOX = 16, 1024
COPY_AGAIN = "Copy or extract it again"

_UNPACKING = Lock()


@dataclass(frozen=True, slots=True)
class Stack:
    """Images of one size at even steps through a file, or through what `unpack` makes of it."""

    path: Path
    count: int
    height: int
    width: int
    dtype: str = "=f4"
    offset: int = 0
    """Bytes before the first image."""
    gap: int = 0
    """Bytes between images."""
    pixel_size_angstrom: float | None = None
    unpack: Callable[["Stack"], Iterator[bytes]] | None = None
    upside_down: bool = False

    @property
    def step(self) -> int:
        return self.height * self.width * np.dtype(self.dtype).itemsize + self.gap

    @property
    def end(self) -> int:
        return self.offset + self.count * self.step - self.gap

    def require_size(self, size: int) -> None:
        """Refuse a header that promises more than `size` bytes, before anything is sized by it."""
        if min(self.count, self.height, self.width) < 1 or min(self.offset, self.gap) < 0:
            raise InputError(self.path, "it has no images, or its header is damaged", COPY_AGAIN)
        if size < self.end:
            cause = (
                f"it is too short for {self.count} images of {self.width} x {self.height} pixels"
            )
            raise InputError(self.path, cause, COPY_AGAIN)

    def read(self, index: np.ndarray | slice) -> np.ndarray:
        """(n, height, width) float32 images at these places, from 0."""
        if self.unpack:
            with _UNPACKING:
                status = self.path.stat()
                start = _unpacked(self, status.st_mtime_ns, status.st_size, os.getpid())
                data = np.memmap(_scratch(os.getpid()), mode="r", offset=start, shape=self.end)
        else:
            self.require_size(self.path.stat().st_size)
            data = np.memmap(self.path, mode="r", shape=self.end)
        shape, size = (self.count, self.height, self.width), np.dtype(self.dtype).itemsize
        strides = (self.step, self.width * size, size)
        images = np.ndarray(shape, self.dtype, data, self.offset, strides)
        images = images[:, ::-1] if self.upside_down else images
        with np.errstate(all="ignore"):  # what float32 cannot hold is refused by the caller
            return images[index].astype(np.float32, order="C", copy=isinstance(index, slice))


def require_box(source: str | Path, height: int, width: int) -> None:
    if height != width:
        cause = f"its images are {width} x {height} pixels, not square"
        raise InputError(source, cause, "Give extracted particles")
    if not SMALLEST_BOX <= width <= LARGEST_BOX:
        remedy = f"Extract particles in a box of {SMALLEST_BOX} to {LARGEST_BOX} pixels"
        raise InputError(source, f"its box is {width} pixels", remedy)


@cache
def _scratch(process: int) -> IO[bytes]:
    """One nameless file for all that this process unpacks, so that even a kill leaves nothing."""
    return tempfile.TemporaryFile()


@cache
def _unpacked(stack: Stack, changed: int, size: int, process: int) -> int:
    """Where a stack starts in the scratch file; each state of a file is unpacked once."""
    assert stack.unpack
    file = _scratch(process)
    start = file.seek(0, os.SEEK_END)
    try:
        file.writelines(stack.unpack(stack))
        file.flush()
        stack.require_size(file.tell() - start)
    except OSError as error:
        cause = f"it cannot be unpacked in {tempfile.gettempdir()} ({error.strerror})"
        raise InputError(stack.path, cause, "Set TMPDIR to a folder with room") from None
    return start

"""A folder for what does not fit in memory, and what a later run on the same input can reuse."""

import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from kindsort.engine.memory import DiskArray, no_room
from kindsort.engine.trees import fingerprint, load, save, size_in_bytes
from kindsort.errors import ClusterError, InputError

KEPT_SECONDS, KEPT_BYTES = 7 * 24 * 3600, 10 * 2**30
"""How long, and how much, other inputs' entries are kept."""
_IN_USE_SECONDS, _LONGEST_RUN_SECONDS = 600, 24 * 3600
_LEFT_FREE_BYTES = 2 * 2**30


class Cache:
    """One input's entries. They are only ever a copy: deleting them costs time, nothing else."""

    def __init__(
        self,
        place: str | os.PathLike[str] | None,
        inputs: Sequence[Path],
        output: str | os.PathLike[str] | None = None,
    ) -> None:
        """`place` is a folder, or "none" to keep nothing after the run.

        With no place, results lie beside the `output`, and stay only if the run is interrupted.
        """
        place = place or os.environ.get("KINDSORT_CACHE")
        self._beside_output = not place and output is not None
        if not place and output is not None:
            place = f"{Path(output).resolve()}.resume"
        keeping = place and str(place) != "none"
        self._root = Path(place if place and keeping else tempfile.gettempdir())
        self._root = self._root.expanduser().absolute()
        self.lasting = bool(inputs and keeping)
        self.keeps_chunks = self.lasting and not self._beside_output
        self._inputs, self._writer = inputs, ThreadPoolExecutor(1, initializer=_lower_priority)
        self._offered_bytes = 0
        self._salt = b"" if self.lasting else os.urandom(16)

    @cached_property
    def folder(self) -> Path:
        """Named after the state of the inputs and of this program, so that no entry goes stale."""
        sources = sorted(Path(__file__).parents[1].rglob("*.py")) if self.lasting else []
        states = [
            (str(path.resolve()), s.st_size, s.st_mtime_ns, s.st_ctime_ns)
            for path in (*self._inputs, *sources)
            for s in [path.stat()]
        ]
        return self._root / f"kindsort-{fingerprint(states, self._salt)}"

    def __contains__(self, name: str) -> bool:
        return self.lasting and os.path.isfile(self.folder / name)  # noqa: PTH113 (never raises)

    def holds_any(self, pattern: str) -> bool:
        with suppress(OSError):
            return self.lasting and any(self.folder.glob(pattern))
        return False

    def recall(self, name: str, *, mapped: bool = False) -> Any:
        """An entry, or None if it is missing or damaged."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            return load(self.folder / name, mapped=mapped) if name in self else None
        return None

    def offer(self, name: str, tree: Any) -> None:
        """Keep something for a later run, if there is room."""
        self._offered_bytes += (size := size_in_bytes(tree))
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            free = shutil.disk_usage(self.folder).free - _LEFT_FREE_BYTES
            # Small results are what a rerun gains most from, so they are kept beyond the limit.
            if size < free and (self._offered_bytes < KEPT_BYTES or name.endswith(".result")):
                save(self.folder / name, tree)

    def offer_later(self, name: str, tree: Any) -> None:
        """`offer` on a background thread of low priority. The tree must not change meanwhile."""
        self._writer.submit(self.offer, name, tree)

    def spill(self, name: str, tree: Any) -> None:
        """Keep something that this run needs."""
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            save(self.folder / name, tree)
        except OSError as error:
            raise no_room(self._root, error) from None

    def on_disk(self, array: np.ndarray) -> DiskArray:
        """Keep an array on the cache's disk, for as long as it is in use after the run too."""
        return DiskArray(array, next(p for p in (self._root, *self._root.parents) if p.is_dir()))

    def touch(self) -> None:
        """Tell other runs that the entries are in use."""
        if "folder" in vars(self):
            with suppress(OSError):
                os.utime(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._writer.shutdown()
        if "folder" not in vars(self):
            return
        if not self.lasting:
            shutil.rmtree(self.folder, ignore_errors=True)
        if self._beside_output:
            bad_input = isinstance(error, InputError) and not isinstance(error, ClusterError)
            self._clear(everything=error is None or bad_input)
        elif self.lasting:
            self._tidy()

    def _entry_folders(self) -> list[Path]:
        return [p for p in self._root.iterdir() if re.fullmatch("kindsort-[0-9a-f]{32}", p.name)]

    def _clear(self, everything: bool) -> None:
        """Remove the folder beside the output, or all of it that no rerun can use."""
        with suppress(OSError):
            for folder in self._entry_folders():
                if everything or folder != self.folder or not self.holds_any("*.result"):
                    shutil.rmtree(folder)
            self._root.rmdir()

    def _tidy(self) -> None:
        """Remove other inputs' entries that are too old or too many."""
        with suppress(OSError):  # another run may be tidying too
            for entry in (*self.folder.glob("*.spill"), *self.folder.glob("*.partial")):
                if time.time() - entry.stat().st_mtime > _LONGEST_RUN_SECONDS:  # of a killed run
                    entry.unlink()
            others = [
                (time.time() - path.stat().st_mtime, path)
                for path in self._entry_folders()
                if path != self.folder
            ]
            total = 0
            for age, path in sorted(others):
                total += sum(entry.stat().st_size for entry in path.iterdir())
                if age > KEPT_SECONDS or (total > KEPT_BYTES and age > _IN_USE_SECONDS):
                    shutil.rmtree(path)


def _lower_priority() -> None:
    if sys.platform == "linux":  # where this lowers the calling thread alone
        os.nice(19)

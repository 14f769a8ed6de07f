"""Passes on this machine's threads or processes, with held chunks in memory or on disk."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any
from uuid import uuid4

from kindsort.allocator import keep_freed_memory
from kindsort.engine.cache import Cache
from kindsort.engine.device import is_on_device, to_device
from kindsort.engine.task import Kept, Pass
from kindsort.engine.trees import add, load, size_in_bytes


class Threads:
    """Results are combined in chunk order, so the number of threads changes no bit of them."""

    def __init__(
        self,
        pool: ThreadPoolExecutor,
        at_once: int,
        room_bytes: int,
        cache: Cache,
        gpu: bool = False,
    ):
        """Chunks are held on the `gpu`, then in up to `room_bytes` of memory, then in the cache."""
        self._pool, self.at_once, self.room_bytes, self._cache = pool, at_once, room_bytes, cache
        self._lock, self._gpu = RLock(), gpu
        self.held_bytes = 0

    def stream(self, work: Pass, tick: Callable[[], None]) -> Iterator[Any]:
        return _in_order(self._pool, self.at_once, work, tick)

    def sum(self, work: Pass, tick: Callable[[], None]) -> Any:
        results = self.stream(work, tick)
        total = next(results)
        for part in results:
            total = add(total, part)
            del part  # free it before the next one arrives
        return total

    def hold(self, work: Pass, names: list[str], tick: Callable[[], None]) -> list[Kept]:
        lasting = self._cache.keeps_chunks and work.reads_input
        items = [(name, *item) for name, item in zip(names, work.items, strict=True)]
        keep = partial(self._keep, work.function, lasting)
        return list(self.stream(replace(work, function=keep, items=items), tick))

    def _keep(self, make: Callable, lasting: bool, name: str, /, *item: Any, **shared: Any) -> Kept:
        cache = self._cache
        if lasting and (chunk := cache.recall(name, mapped=True)) is not None:
            if self._gpu and is_on_device(chunk := to_device(chunk)):
                return Kept(name, chunk)
            return Kept(name, cache.folder / name)
        chunk = make(*item, **shared)
        if self._claim(size := 0 if is_on_device(chunk) else size_in_bytes(chunk)):
            if lasting:
                cache.offer_later(name, chunk)
            kept = Kept(name, chunk)
            weakref.finalize(kept, self._claim, -size)
            return kept
        file = name if lasting else f"{uuid4().hex}.spill"
        cache.spill(file, chunk)
        kept = Kept(name, cache.folder / file)
        if not lasting:
            weakref.finalize(kept, kept.place.unlink, missing_ok=True)
        return kept

    def _claim(self, size_bytes: int) -> bool:
        with self._lock:
            if fits := size_bytes <= max(self.room_bytes - self.held_bytes, 0):
                self.held_bytes += size_bytes
            return fits


def map_in_processes(work: Pass, processes: int, tick: Callable[[], None]) -> list:
    """Each call's result, from up to this many new one-thread processes."""
    from loky import ProcessPoolExecutor  # unlike Python's own, it reruns no calling script

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    count = min(processes, len(work.items))
    with ProcessPoolExecutor(count, env=one_thread, initializer=keep_freed_memory) as pool:
        return list(_in_order(pool, 3 * count, work, tick))


def _in_order(pool: Executor, at_once: int, work: Pass, tick: Callable[[], None]) -> Iterator[Any]:
    items = iter(work.items)
    pending: deque[Future] = deque()
    for _ in work.items:
        # A short queue bounds the memory held by results that are not yet due.
        while len(pending) < at_once and (item := next(items, None)) is not None:
            pending.append(pool.submit(_call, work.function, item, work.shared))
        yield pending.popleft().result()
        tick()


def _call(function: Callable, item: tuple, shared: dict[str, Any]) -> Any:
    return function(*map(_opened, item), **shared)


def _opened(part: Any) -> Any:
    if not isinstance(part, Kept):
        return part
    return load(part.place, mapped=True) if isinstance(part.place, Path) else part.place

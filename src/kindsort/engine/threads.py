"""Passes on this machine's threads, with held chunks in memory or on disk."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any
from uuid import uuid4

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
        self._pool, self.at_once, self._room_bytes, self._cache = pool, at_once, room_bytes, cache
        self._lock, self._gpu = RLock(), gpu

    def stream(self, work: Pass, tick: Callable[[], None]) -> Iterator[Any]:
        items = iter(work.items)
        pending: deque[Future] = deque()
        for _ in work.items:
            # A short queue bounds the memory held by results that wait their turn.
            while len(pending) < self.at_once and (item := next(items, None)) is not None:
                pending.append(self._pool.submit(_call, work.function, item, work.shared))
            yield pending.popleft().result()
            tick()

    def sum(self, work: Pass, tick: Callable[[], None]) -> Any:
        results = self.stream(work, tick)
        total = next(results)
        for part in results:
            total = add(total, part)
            del part  # not to lie beside the next one
        return total

    def hold(self, work: Pass, names: list[str], tick: Callable[[], None]) -> list[Kept]:
        lasting = self._cache.lasting and work.reads_input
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
            if fits := size_bytes <= max(self._room_bytes, 0):
                self._room_bytes -= size_bytes
            return fits


def _call(function: Callable, item: tuple, shared: dict[str, Any]) -> Any:
    return function(*map(_opened, item), **shared)


def _opened(part: Any) -> Any:
    if not isinstance(part, Kept):
        return part
    return load(part.place, mapped=True) if isinstance(part.place, Path) else part.place

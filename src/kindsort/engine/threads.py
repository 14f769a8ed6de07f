"""The chunk engine on a pool of threads."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from kindsort.engine.progress import Progress, no_progress
from kindsort.errors import InputError

T = TypeVar("T")


def available_cores() -> int:
    """The cores that this process may use, which a batch system may have narrowed."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def add(total: Any, part: Any) -> Any:
    """`total + part` for arrays, numbers or tuples of them, reusing `total`'s memory."""
    if isinstance(total, tuple):
        return tuple(add(*pair) for pair in zip(total, part, strict=True))
    total += part
    return total


class Engine:
    """Runs passes over chunks; use it in a `with` block.

    A pass is a module-level function that leaves its arguments unchanged. As with the built-in
    `map`, it takes one item from each positional sequence; keywords go to every call. Results are
    combined in chunk order, so the number of threads changes no bit of them.
    """

    def __init__(self, threads: int | None = None, progress: Progress = no_progress) -> None:
        if threads is not None and threads < 1:
            raise InputError("--threads", f"{threads} threads can do no work", "Give 1 or more")
        self.threads = threads or available_cores()
        self.seconds: dict[str, float] = {}
        self._progress = progress
        self._stage = ""
        self._passes = self._passes_done = 0

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        # Our threads fill the cores; BLAS's own would only fight them.
        self._exits.enter_context(threadpool_limits(1))
        self._pool = ThreadPoolExecutor(self.threads)
        self._exits.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @contextmanager
    def stage(self, name: str, passes: int = 1) -> Iterator[None]:
        """Name and time a stretch of work of about this many passes."""
        start = time.perf_counter()
        self._stage, self._passes, self._passes_done = name, passes, 0
        self._progress(name, 0, 1)
        yield
        self._progress(name, 1, 1)
        self._stage = ""
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start

    def map(self, function: Callable[..., T], *each: Sequence, **shared: Any) -> list[T]:
        """Each chunk's result, which should be small."""
        return list(self.stream(function, *each, **shared))

    def sum(self, function: Callable[..., T], *each: Sequence, **shared: Any) -> T:
        """The sum of the chunks' results: arrays, numbers or plain tuples of them."""
        results = self.stream(function, *each, **shared)
        total = next(results)
        for part in results:
            total = add(total, part)
        return total

    def hold(self, function: Callable[..., T], *each: Sequence, **shared: Any) -> Sequence[T]:
        """Large results for later passes. Only hand them back to this engine; never look inside."""
        return self.map(function, *each, **shared)

    def here(self, function: Callable[[Any], T], items: Iterable) -> list[T]:
        """Map any function, such as one on whole volumes, on this machine's threads."""
        return list(self._pool.map(function, items))

    def stream(self, function: Callable[..., T], *each: Sequence, **shared: Any) -> Iterator[T]:
        """Each chunk's result in turn, with only a few in memory."""
        count = len(each[0])
        items = zip(*each, strict=True)
        pending: deque[Future[T]] = deque()
        for done in range(count):
            # A short queue bounds the memory held by results that wait their turn.
            while len(pending) <= self.threads and (item := next(items, None)) is not None:
                pending.append(self._pool.submit(function, *item, **shared))
            yield pending.popleft().result()
            if self._stage:
                passes = max(self._passes, self._passes_done + 1)
                self._progress(self._stage, self._passes_done * count + done, passes * count)
        self._passes_done += 1

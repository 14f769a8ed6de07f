"""Passes on a dask.distributed cluster, whose workers hold the chunks that they read."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial, reduce
from importlib.metadata import version
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, Self

from kindsort.engine.device import require_gpu
from kindsort.engine.memory import INTERPRETER_BYTES, MemoryNeed, gigabytes
from kindsort.engine.task import Kept, Pass
from kindsort.engine.trees import add, size_in_bytes
from kindsort.errors import ClusterError, InputError

_FAN_IN = 8
_WORKING_SHARE = 0.7  # of a worker's limit; Dask pauses it at 0.8
_WAIT_SECONDS = {"scheduler": 10, "workers": 60}
# A model is sent inside its task, since scattered data would be lost with a worker.
_ALLOW_LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1PB"}


class _Opaque:
    """Hides a value from Dask's graph traversal, and reports its size so that it is not moved."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return size_in_bytes(self.value)


class Cluster:
    """Sums are formed in a fixed tree, so losing a worker changes no bit of them."""

    def __init__(
        self, scheduler: Any, exits: ExitStack, gpu: bool = False, memory_bytes: int | None = None
    ) -> None:
        """`scheduler` is an address, or a `Client`, which is left open.

        Each worker is kept within `memory_bytes`, and within its own limit.
        """
        try:
            import distributed
        except ImportError:
            remedy = 'Install kindsort with its extra: pip install ".[dask]"'
            raise InputError("--scheduler", "dask.distributed is missing", remedy) from None
        self._client = scheduler
        name = scheduler if isinstance(scheduler, str) else "the Dask client"
        try:
            if isinstance(scheduler, str):
                # A client that loses its scheduler logs pages of tracebacks.
                exits.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL))
                wait = _WAIT_SECONDS["scheduler"]
                self._client = distributed.Client(scheduler, timeout=wait, set_as_default=False)
                exits.callback(self._client.close)
        except (OSError, ValueError):
            remedy = "Give the address that `dask scheduler` printed"
            raise InputError(name, "no scheduler answers there", remedy) from None
        self._name, self._lost = name, (distributed.KilledWorker, distributed.CancelledError)
        self._disconnected = distributed.comm.CommClosedError
        with self._connection():
            self._require_workers()
            self._check_workers(gpu)
            self._limits = self._client.run(_memory_limit)
            self._threads = dict(sorted(self._client.nthreads().items()))
        self._memory_bytes = memory_bytes
        # One slot for each worker thread, fixed for the run so that the order of every sum is too.
        self._slots = [(worker, n) for worker, count in self._threads.items() for n in range(count)]
        self._most_tasks: dict[str, int] | None = None
        """For each worker, where its threads could not all hold a call and its results."""

    def for_calls_of(self, call_bytes: int, client_bytes: int) -> Self | None:
        """This cluster, running only as many such calls as fit; None if it cannot run them.

        `client_bytes` is the room on this machine for their results.
        """
        room = {worker: self._room_bytes(worker) // call_bytes for worker in self._threads}
        # A task holds a total and a part, and a sum holds its inputs and a total.
        if min(room.values()) < 2 or client_bytes < 3 * call_bytes:
            return None
        fitted = copy(self)
        usual = all(room[worker] > 2 * count + _FAN_IN for worker, count in self._threads.items())
        if not usual or client_bytes < (_FAN_IN + 2) * call_bytes:
            fitted._most_tasks = {w: min(room[w] // 2, n) for w, n in self._threads.items()}
        return fitted

    def reserving(self, need: MemoryNeed, client_bytes: int) -> Self:
        """`for_calls_of` for passes over held chunks, which can run nowhere else."""
        fitted = self.for_calls_of(need.call_bytes, max(client_bytes, 3 * need.call_bytes))
        if fitted is None:
            least = gigabytes((INTERPRETER_BYTES + 2 * need.call_bytes) / _WORKING_SHARE)
            remedy = f"Give that as --memory and as the workers' --memory-limit, or {need.remedy}"
            raise InputError(self._name, f"{need.purpose} takes {least} on each worker", remedy)
        for worker, count in self._threads.items():
            # Dask spills held chunks only as a worker nears its own limit.
            limit, held = self._memory_bytes, need.held_bytes * count / len(self._slots)
            calls = 2 * (fitted._most_tasks or self._threads)[worker] * need.call_bytes
            if limit and INTERPRETER_BYTES + calls + held > limit < self._limits[worker]:
                cause = "its workers would hold more than --memory allows"
                remedy = f"Start them with --memory-limit {gigabytes(limit)}, or start more"
                raise InputError(self._name, cause, remedy)
        return fitted

    def stream(self, work: Pass, tick: Callable[[], None]) -> Iterator[Any]:
        with self._connection():
            # Lists add up by joining, so a run of calls can share one copy of the keywords.
            futures = self._submit(replace(work, function=partial(_listed, work.function)))
            self._wait(futures, tick, len(work.items))
            return chain(*(wrapped.value for wrapped in self._client.gather(futures, direct=True)))

    def sum(self, work: Pass, tick: Callable[[], None]) -> Any:
        with self._connection():
            futures = self._submit(work)
            while len(futures) > _FAN_IN and not self._most_tasks:
                futures = [self._task(_total, *group) for group in _runs(futures, _FAN_IN)]
            self._wait(futures, tick, len(work.items))
            if not self._most_tasks:
                return _total(*self._client.gather(futures, direct=True)).value
            parts = (self._client.gather(future, direct=True).value for future in futures)
            total = deepcopy(next(parts))
            for part in parts:
                total = add(total, part)
                del part  # free it before the next one arrives
            return total

    def hold(self, work: Pass, names: list[str], tick: Callable[[], None]) -> list[Kept]:
        with self._connection():
            futures = self._submit(work, singly=True)
            self._wait(futures, tick, len(work.items))
        return list(map(Kept, names, zip(futures, self._slots_of(work), strict=True)))

    @contextmanager
    def _connection(self) -> Iterator[None]:
        """Turn the many ways in which Dask reports lost work or a lost scheduler into one error."""
        try:
            yield
        except Exception as error:
            if self._client.status != "running" or isinstance(error, self._disconnected):
                cause, remedy = "the connection was lost", "Start the cluster again"
            elif isinstance(error, self._lost):
                cause = "the cluster lost the work"
                remedy = "Look at the cluster's logs, give workers more memory"
            else:
                raise
            raise ClusterError(self._name, cause, f"{remedy}, and run again") from None

    def _check_workers(self, gpu: bool) -> None:
        versions = self._client.run(_version, on_error="return")
        if set(versions.values()) != {_version()}:
            remedy = "Start the workers from the same installation"
            raise InputError(self._name, f"not every worker has kindsort {_version()}", remedy)
        if gpu:
            try:
                self._client.run(require_gpu)
            except InputError as error:
                option, cause, remedy = error.args
                raise InputError(option, f"on a worker of {self._name}, {cause}", remedy) from None

    def _room_bytes(self, worker: str) -> int:
        limit = min(self._limits[worker], self._memory_bytes or sys.maxsize)
        return int(_WORKING_SHARE * limit) - INTERPRETER_BYTES

    def _slots_of(self, work: Pass) -> list[int]:
        """A call goes where its chunk is. New chunks are dealt out in runs of equal length."""
        if work.reads_input:
            return [n * len(self._slots) // len(work.items) for n in range(len(work.items))]
        return [next(p.place[1] for p in item if isinstance(p, Kept)) for item in work.items]

    def _queue_of(self, slot: int) -> tuple[str, int]:
        """Where memory is short, several of a worker's slots share one queue of calls."""
        worker, thread = self._slots[slot]
        return worker, thread * (self._most_tasks or self._threads)[worker] // self._threads[worker]

    def _submit(self, work: Pass, singly: bool = False) -> list:
        """One task for each run of calls in one queue, which gives their sum."""
        together = 1 if singly else len(work.items) if self._most_tasks else _FAN_IN
        shared = _Opaque((work.function, work.shared))
        if len(self._slots) > 2 and size_in_bytes(list(work.shared.values())) > 2**16:
            shared = self._task(_same, shared)  # so that it leaves the client once
        futures = []
        queues = zip(map(self._queue_of, self._slots_of(work)), work.items, strict=True)
        for (worker, _), own in groupby(queues, itemgetter(0)):
            placing = {"workers": [worker], "allow_other_workers": True}
            for run in _runs([item for _, item in own], together):
                parts = [p.place[0] if isinstance(p, Kept) else _Opaque(p) for p in chain(*run)]
                futures.append(self._task(_calls, shared, len(run[0]), *parts, **placing))
        return futures

    def _task(self, function: Callable, *arguments: Any, **placing: Any) -> Any:
        import dask

        with dask.config.set(_ALLOW_LARGE_TASKS):
            return self._client.submit(function, *arguments, pure=False, **placing)

    def _require_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WAIT_SECONDS["workers"])
        except TimeoutError:
            remedy = "Start some with `dask worker`, and run again"
            raise ClusterError(self._name, "it has no workers", remedy) from None

    def _outcome(self, future: Any) -> BaseException | None:
        """Wait for a task while the cluster has workers, and return its exception if any."""
        while True:
            try:
                return future.exception(timeout=_WAIT_SECONDS["workers"])
            except TimeoutError:
                self._require_workers()

    def _wait(self, futures: list, tick: Callable[[], None], ticks: int) -> None:
        for future in futures:
            if self._outcome(future):
                future.result()
            for _ in range(ticks // len(futures)):
                tick()


def _version() -> str:
    return version("kindsort")


def _memory_limit(dask_worker: Any) -> int:
    return dask_worker.memory_manager.memory_limit or sys.maxsize


def _same(wrapped: _Opaque) -> _Opaque:
    return wrapped


def _listed(function: Callable, /, *item: Any, **keywords: Any) -> list:
    return [function(*item, **keywords)]


def _runs(items: list, length: int) -> list[list]:
    return [items[start : start + length] for start in range(0, len(items), length)]


def _calls(shared: _Opaque, arguments_each: int, *parts: _Opaque) -> _Opaque:
    function, keywords = shared.value
    items = _runs([part.value for part in parts], arguments_each)
    return _Opaque(reduce(add, (function(*item, **keywords) for item in items)))


def _total(first: _Opaque, *rest: _Opaque) -> _Opaque:
    return _Opaque(reduce(add, (part.value for part in rest), deepcopy(first.value)))

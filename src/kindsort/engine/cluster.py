"""Passes on a dask.distributed cluster, whose workers hold the chunks that they read."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial, reduce
from importlib.metadata import version
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from kindsort.engine.device import require_gpu
from kindsort.engine.task import Kept, Pass
from kindsort.engine.trees import add, size_in_bytes
from kindsort.errors import InputError

_FAN_IN = 8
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

    def __init__(self, scheduler: Any, exits: ExitStack, gpu: bool = False) -> None:
        """`scheduler` is an address, or a `Client`, which is left open."""
        try:
            import distributed
        except ImportError:
            remedy = 'Install kindsort with its extra: pip install ".[dask]"'
            raise InputError("--scheduler", "dask.distributed is missing", remedy) from None
        self._client = scheduler
        name = scheduler if isinstance(scheduler, str) else "the Dask client"
        try:
            if isinstance(scheduler, str):
                wait = _WAIT_SECONDS["scheduler"]
                self._client = distributed.Client(scheduler, timeout=wait, set_as_default=False)
                exits.callback(self._client.close)
        except (OSError, ValueError):
            remedy = "Give the address that `dask scheduler` printed"
            raise InputError(name, "no scheduler answers there", remedy) from None
        self._name, self._lost = name, (distributed.KilledWorker, distributed.CancelledError)
        self._require_workers()
        versions = self._client.run(_version, on_error="return")
        if set(versions.values()) != {_version()}:
            remedy = "Start the workers from the same installation"
            raise InputError(name, f"not every worker has kindsort {_version()}", remedy)
        if gpu:
            try:
                self._client.run(require_gpu)
            except InputError as error:
                option, cause, remedy = error.args
                raise InputError(option, f"on a worker of {name}, {cause}", remedy) from None
        # One slot for each worker thread, fixed for the run so that the order of every sum is too.
        threads = sorted(self._client.nthreads().items())
        self._slots = [worker for worker, count in threads for _ in range(count)]

    def stream(self, work: Pass, tick: Callable[[], None]) -> Iterator[Any]:
        # Lists add up by joining, so a run of calls can share one copy of the keywords.
        futures = self._submit(replace(work, function=partial(_listed, work.function)), _FAN_IN)
        self._wait(futures, tick, len(work.items))
        return chain(*(wrapped.value for wrapped in self._client.gather(futures, direct=True)))

    def sum(self, work: Pass, tick: Callable[[], None]) -> Any:
        futures = self._submit(work, _FAN_IN)
        while len(futures) > _FAN_IN:
            groups = _runs(futures, _FAN_IN)
            futures = [self._task(_total, *group) for group in groups]
        self._wait(futures, tick, len(work.items))
        return _total(*self._client.gather(futures, direct=True)).value

    def hold(self, work: Pass, names: list[str], tick: Callable[[], None]) -> list[Kept]:
        futures = self._submit(work, 1)
        self._wait(futures, tick, len(work.items))
        return list(map(Kept, names, zip(futures, self._slots_of(work), strict=True)))

    def _slots_of(self, work: Pass) -> list[int]:
        """A call goes where its chunk is. New chunks are dealt out in runs of equal length."""
        if work.reads_input:
            return [n * len(self._slots) // len(work.items) for n in range(len(work.items))]
        return [next(p.place[1] for p in item if isinstance(p, Kept)) for item in work.items]

    def _submit(self, work: Pass, together: int) -> list:
        """One task for each run of up to `together` calls in one slot, which gives their sum."""
        shared = _Opaque((work.function, work.shared))
        if len(self._slots) > 2 and size_in_bytes(list(work.shared.values())) > 2**16:
            shared = self._task(_same, shared)  # so that it leaves the client once
        futures = []
        for slot, own in groupby(zip(self._slots_of(work), work.items, strict=True), itemgetter(0)):
            placing = {"workers": [self._slots[slot]], "allow_other_workers": True}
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
            raise InputError(self._name, "it has no workers", remedy) from None

    def _outcome(self, future: Any) -> BaseException | None:
        """Wait for a task while the cluster has workers, and return its exception if any."""
        while True:
            try:
                return future.exception(timeout=_WAIT_SECONDS["workers"])
            except TimeoutError:
                self._require_workers()

    def _wait(self, futures: list, tick: Callable[[], None], ticks: int) -> None:
        for future in futures:
            try:
                if self._outcome(future):
                    future.result()
            except self._lost:
                remedy = "Look at the cluster's logs, give workers more memory, and run again"
                raise InputError(self._name, "the cluster lost the work", remedy) from None
            for _ in range(ticks // len(futures)):
                tick()


def _version() -> str:
    return version("kindsort")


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

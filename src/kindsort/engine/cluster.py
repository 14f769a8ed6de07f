"""Passes on a dask.distributed cluster, whose workers hold the chunks that they read."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from functools import reduce
from itertools import cycle
from typing import Any

from kindsort.engine.device import require_gpu
from kindsort.engine.task import Kept, Pass
from kindsort.engine.trees import add, size_in_bytes
from kindsort.errors import InputError

_FAN_IN = 8
_WAIT_SECONDS = {"scheduler": 10, "workers": 60}

# A model is sent inside its task, since scattered data would be lost with a worker.
warnings.filterwarnings("ignore", "Sending large graph")


class _Parcel:
    """Keeps Dask from looking inside a value, and tells it the size, so that it stays put."""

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

    def stream(self, work: Pass, tick: Callable[[], None]) -> Iterator[Any]:
        futures, _ = self._submit(work)
        self._wait(futures, tick)
        return (parcel.value for parcel in self._client.gather(futures))

    def sum(self, work: Pass, tick: Callable[[], None]) -> Any:
        futures, _ = self._submit(work)
        while len(futures) > _FAN_IN:
            groups = [futures[start : start + _FAN_IN] for start in range(0, len(futures), _FAN_IN)]
            futures = [self._client.submit(_total, *group, pure=False) for group in groups]
        self._wait(futures, tick, len(work.items))
        return _total(*self._client.gather(futures)).value

    def hold(self, work: Pass, names: list[str], tick: Callable[[], None]) -> list[Kept]:
        futures, workers = self._submit(work)
        self._wait(futures, tick)
        return list(map(Kept, names, zip(futures, workers, strict=True)))

    def _submit(self, work: Pass) -> tuple[list, list[str]]:
        """Each call goes where its chunk is; new chunks are dealt out by thread."""
        client = self._client
        if work.reads_input:
            threads = sorted((n, a) for a, count in client.nthreads().items() for n in range(count))
            turns = cycle([address for _, address in threads] or [""])
        shared = _Parcel((work.function, work.shared))
        if len(work.items) > 2 and size_in_bytes(list(work.shared.values())) > 2**16:
            shared = client.submit(_same, shared, pure=False)
        futures, workers = [], []
        for item in work.items:
            held = [part.place[1] for part in item if isinstance(part, Kept)]
            workers.append(held[0] if held else next(turns))
            parts = [p.place[0] if isinstance(p, Kept) else _Parcel(p) for p in item]
            placing = {"workers": workers[-1:], "allow_other_workers": True}
            futures.append(client.submit(_call, shared, *parts, pure=False, **placing))
        return futures, workers

    def _require_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WAIT_SECONDS["workers"])
        except TimeoutError:
            remedy = "Start some with `dask worker`, and run again"
            raise InputError(self._name, "it has no workers", remedy) from None

    def _outcome(self, future: Any) -> BaseException | None:
        """Wait for a call, for as long as there is anyone to make it."""
        while True:
            try:
                return future.exception(timeout=_WAIT_SECONDS["workers"])
            except TimeoutError:
                self._require_workers()

    def _wait(self, futures: list, tick: Callable[[], None], ticks: int | None = None) -> None:
        for future in futures:
            try:
                if self._outcome(future):
                    future.result()
            except self._lost:
                remedy = "Look at the cluster's logs, give workers more memory, and run again"
                raise InputError(self._name, "the cluster lost the work", remedy) from None
            for _ in range((ticks or len(futures)) // len(futures)):
                tick()


def _version() -> str:
    import kindsort

    return kindsort.__version__


def _same(parcel: _Parcel) -> _Parcel:
    return parcel


def _call(shared: _Parcel, *parts: _Parcel) -> _Parcel:
    function, keywords = shared.value
    return _Parcel(function(*(part.value for part in parts), **keywords))


def _total(first: _Parcel, *rest: _Parcel) -> _Parcel:
    return _Parcel(reduce(add, (part.value for part in rest), deepcopy(first.value)))

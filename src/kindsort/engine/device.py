"""Passes on a GPU: finding one, and moving chunks to it and results back."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np

from kindsort.engine.device_arrays import PASS_NAMESPACE, is_on_gpu, on_host
from kindsort.engine.task import Kept, Pass
from kindsort.engine.trees import leaves, with_leaves
from kindsort.errors import InputError

DEVICES = ("cpu", "cuda")
CALL_BYTES = 10**9
"""GPU memory for one running call."""
_WORKING_SHARE = 1 / 3  # of the GPU's memory; the rest holds chunks
_OPTION = "--device cuda"


def require_gpu() -> int:
    """Try each CUDA library that the passes need. Returns the GPU memory for running calls."""
    install = 'Install kindsort with its extra: pip install ".[cuda]"'
    try:
        import cupy
    except ImportError:
        raise InputError(_OPTION, "CuPy is missing or does not load", install) from None
    try:
        free_bytes, total_bytes = cupy.cuda.runtime.memGetInfo()
    except Exception as error:
        remedy = "Check the driver with nvidia-smi, or leave the option out"
        raise InputError(_OPTION, f"no GPU can be used ({_first_line(error)})", remedy) from None
    try:
        ones = cupy.ones((2, 2), np.float32)
        cupy.fft.rfft(ones @ ones + ones).get()
    except Exception as error:  # the loader, the compiler and each library raise their own kinds
        raise InputError(_OPTION, f"CUDA does not work ({_first_line(error)})", install) from None
    # The extra pins CuPy's major version instead. Kernels are defined later, on any thread.
    warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental")
    return min(int(total_bytes * _WORKING_SHARE), free_bytes)


def on_gpu(work: Pass, finish: Callable[[Any], Any] | None) -> Pass:
    """The same pass for a GPU, where `finish` is applied to each call's result."""
    held = tuple(isinstance(part, Kept) for part in work.items[0])
    return replace(work, function=_GpuCall(work.function, held, finish))


def to_host(tree: Any) -> Any:
    return with_leaves(on_host, tree)


def to_device(chunk: Any) -> Any:
    """A chunk on the GPU if that leaves room to work, and else on the host."""
    import cupy

    free_bytes, total_bytes = cupy.cuda.runtime.memGetInfo()
    free_bytes += cupy.get_default_memory_pool().free_bytes()
    return _tree_to_device(chunk) if free_bytes > total_bytes * _WORKING_SHARE else to_host(chunk)


def is_on_device(chunk: Any) -> bool:
    return any(map(is_on_gpu, leaves(chunk)))


class _GpuCall:
    """Calls a pass's function with its held chunks and keyword arrays moved to the GPU."""

    def __init__(self, function: Callable, held: tuple[bool, ...], finish: Callable | None) -> None:
        self._recipe = function, held, finish
        self._lock, self._shared = Lock(), dict[str, Any]()

    def __reduce__(self) -> tuple:
        return type(self), self._recipe

    def __call__(self, /, *parts: Any, **shared: Any) -> Any:
        import cupy

        function, held, finish = self._recipe
        token = PASS_NAMESPACE.set(cupy)
        try:
            with self._lock:  # every call has the same keywords, so they travel once
                self._shared = self._shared or {
                    name: _array_to_device(one) for name, one in shared.items()
                }
            own = [
                _tree_to_device(part) if kept else part
                for part, kept in zip(parts, held, strict=True)
            ]
            result = function(*own, **self._shared)
            return finish(result) if finish else result
        except cupy.cuda.memory.OutOfMemoryError:
            remedy = "Use fewer threads or a GPU with more free memory, or leave the option out"
            raise InputError(_OPTION, "the GPU ran out of memory", remedy) from None
        finally:
            PASS_NAMESPACE.reset(token)


def _tree_to_device(chunk: Any) -> Any:
    """Single precision marks images and volumes, which go to the GPU; poses and indices stay."""
    return with_leaves(_array_to_device, chunk)


def _array_to_device(value: Any) -> Any:
    import cupy

    single = isinstance(value, np.ndarray) and value.dtype in (np.float32, np.complex64)
    return cupy.asarray(value, order="C") if single else value


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]

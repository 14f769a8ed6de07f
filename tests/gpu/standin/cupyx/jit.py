"""Runs the GPU kernels' own source through numba, a thread at a time, with every index checked."""

import ast
import inspect
import sys
from functools import cached_property

import cupy
import numpy as np
from numba import njit

_compiled = njit(boundscheck=True, nogil=True, error_model="numpy")
launched = set()
"""Each kernel's module and name, with its arguments' types and layouts."""


def rawkernel(*, device=False):
    return _Kernel


@_compiled
def atomic_add(array, index, value):
    array[index] += value


@_compiled
def _unwrapped(index):
    if index < 0:
        raise IndexError("a GPU does not count negative indices from the end")
    return index


@_compiled
def _run(body, threads, arguments):
    for thread in range(threads - 1, -1, -1):  # a GPU promises no order
        body(thread, *arguments)


class _Rewriter(ast.NodeTransformer):
    def visit_Call(self, node):
        if ast.unparse(node) == "jit.grid(1)":
            return ast.Name("_thread", ast.Load())
        if ast.unparse(node.func) == "jit.atomic_add":
            node.args[1] = self._checked(node.args[1])
        return self.generic_visit(node)

    def visit_Subscript(self, node):
        node.slice = self._checked(node.slice)
        return self.generic_visit(node)

    def _checked(self, index):
        parts = index.elts if isinstance(index, ast.Tuple) else [index]
        text = "".join(f"_unwrapped({ast.unparse(part)})," for part in parts)
        return ast.parse(text, mode="eval").body


class _Kernel:
    def __init__(self, function):
        self._function = function

    def __call__(self, grid, block, arguments):
        (blocks,), (threads,) = grid, block
        assert blocks > 0 and 0 < threads <= 1024
        arguments = tuple(map(_argument, arguments))
        kinds = tuple((a.dtype.name, a.ndim, bool(a.flags.c_contiguous)) for a in arguments)
        launched.add((self._function.__module__, self._function.__name__, kinds))
        cupy.traffic.update(calls=1)
        _run(self._body, blocks * threads, arguments)

    @cached_property
    def _body(self):
        source, name = inspect.getsource(self._function), self._function.__name__
        tree = _Rewriter().visit(ast.parse(source)).body[0]
        tree.decorator_list = []
        if "jit.grid(1)" in source:
            tree.args.args.insert(0, ast.arg("_thread"))
        scope = dict(self._function.__globals__, cupy=np, jit=sys.modules[__name__])
        for used in self._function.__code__.co_names:
            if isinstance(scope.get(used), _Kernel):
                scope[used] = scope[used]._body
        exec(ast.unparse(tree), scope := scope | {"_unwrapped": _unwrapped})
        return _compiled(scope[name])


def _argument(value):
    if isinstance(value, cupy.ndarray):
        return value._data
    return {int: np.int32, float: np.float32}[type(value)](value)

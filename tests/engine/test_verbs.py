"""Where passes run, and what each call is given."""

import os
import subprocess
import sys
import threading

import numpy as np
from threadpoolctl import ThreadpoolController

from kindsort.engine import Engine
from kindsort.engine.held import HeldChunks
from kindsort.particles.class2d.matches import unmatched


def test_processes_are_used_only_within_their_block():
    with Engine(2) as engine:
        with engine.using("processes"):
            inside = engine.map(lambda item: (item, os.getpid()), range(5))
        assert engine.map(lambda _: os.getpid(), [0]) == [os.getpid()]
    assert [item for item, _ in inside] == list(range(5))
    assert os.getpid() not in [process for _, process in inside]


def test_calls_too_large_to_share_memory_run_one_at_a_time():
    lock = threading.Lock()

    def alone(_):
        if free := lock.acquire(blocking=False):
            threading.Event().wait(0.01)
            lock.release()
        return free

    with Engine(2, memory="4GB") as engine, engine.using(bytes_per_call=3 * 10**9):
        assert all(engine.map(alone, range(4)))


def test_each_held_chunk_meets_its_own_part_of_the_arguments():
    def seen(chunk, columns, table, item):
        return chunk.tolist(), columns.tolist(), table.angles[:, 0].tolist(), item

    with Engine(1) as engine:
        held = HeldChunks.of(engine, np.negative, [np.array([1, 2]), np.array([3])])
        found = held.map(seen, np.array([[4, 5, 6]]), unmatched(np.arange(3.0)), ["a", "b"])
    assert found == [([-1, -2], [[4, 5]], [0, 1], "a"), ([-3], [[6]], [2], "b")]


def test_overlapping_runs_give_blas_its_threads_back():
    blas = ThreadpoolController().select(user_api="blas")
    with blas.limit(limits=2):
        before = blas.info()
        first, second = Engine(1).__enter__(), Engine(1).__enter__()
        first.__exit__(None, None, None)
        assert {library["num_threads"] for library in blas.info()} == {1}
        second.__exit__(None, None, None)
        assert blas.info() == before


def test_importing_the_engine_sets_no_warning_filter():
    code = "import numpy, warnings; old = warnings.filters[:]; import kindsort.engine; "
    assert not subprocess.run(
        [sys.executable, "-c", code + "exit(warnings.filters != old)"]
    ).returncode

"""A real scheduler and worker processes, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

import kindsort
from kindsort.engine import Engine
from kindsort.engine import cluster as cluster_module
from kindsort.engine.memory import MemoryNeed
from kindsort.particles.io.mrc import write_mrc
from kindsort.particles.io.read import read_particles

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The client, the three workers' processes, and the scheduler's."""
    folder = tmp_path_factory.mktemp("cluster")
    common = [
        "--scheduler-file",
        folder / "scheduler.json",
        "--host",
        "127.0.0.1",
        "--no-dashboard",
    ]
    common += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as exits:

        def start(*arguments):
            line = [sys.executable, "-m", "dask", *arguments, *common]
            process = exits.enter_context(subprocess.Popen(line, stderr=subprocess.DEVNULL))
            exits.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        one_thread = (
            "--nthreads",
            "1",
            "--no-nanny",
            "--memory-limit",
            "2GB",
            "--local-directory",
            folder,
        )
        workers = [start("worker", *one_thread) for _ in range(3)]
        with distributed.Client(
            scheduler_file=str(folder / "scheduler.json"), timeout=90
        ) as client:
            client.wait_for_workers(3, timeout=90)
            yield client, workers, scheduler


def test_the_command_gives_the_threads_classes(cluster, command, small_set, plain_states, tmp_path):
    address = cluster[0].scheduler.address
    done = command("classify3d", small_set.star, "-o", tmp_path / "out", "--scheduler", address)
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "out" / "particles.csv")
    np.testing.assert_array_equal(table["class"], plain_states.classes)
    assert json.loads((tmp_path / "out" / "run.json").read_text())["reused_passes"] == 0


def test_2d_gives_the_threads_classes(cluster, small_set):
    options = {"classes": 3, "align": "none", "cache": "none"}
    ours = kindsort.classify2d(small_set.star, scheduler=cluster[0], **options)
    assert (ours.classes == kindsort.classify2d(small_set.star, **options).classes).mean() > 0.99


def test_calls_are_fitted_to_the_workers_memory(cluster):
    def where(_):
        return [os.getpid()]

    def placed(call_bytes):
        with engine.using(bytes_per_call=call_bytes):
            return engine.sum(where, range(30))

    with Engine(1, scheduler=cluster[0], memory="8GB") as engine:
        # Each worker has 2 GB: room for many small calls, one middling, and no large one.
        for call_bytes in (10**6, 4 * 10**8):
            assert sorted(Counter(placed(call_bytes)).values()) == [10, 10, 10]
        assert placed(10**9) == [os.getpid()] * 30
        with pytest.raises(kindsort.InputError, match=r"sorting takes 3\.4GB on each worker"):
            engine.reserve(MemoryNeed("sorting", 0, 10**9, "do less"))
    with (
        Engine(1, scheduler=cluster[0], memory="1GB") as engine,
        pytest.raises(kindsort.InputError, match="--memory-limit 1GB"),
    ):
        engine.reserve(MemoryNeed("sorting", 0, 10**6, "do less", held_bytes=4 * 10**9))


def test_workers_keep_their_chunks_and_one_may_die(cluster, small_set, plain_states):
    client, workers, _ = cluster
    holders = []

    def kill_one(stage, *_):
        if stage == "Finding how the particles vary" and not holders:
            holders.extend(map(len, client.has_what().values()))
            workers[0].kill()

    states = kindsort.classify3d(small_set.star, scheduler=client, cache="none", progress=kill_one)
    assert min(holders) >= 1
    assert len(client.nthreads()) == 2
    np.testing.assert_array_equal(states.probabilities, plain_states.probabilities)


def test_a_workers_complaint_about_the_input_reaches_the_user(cluster, small_set, tmp_path):
    images = read_particles(small_set.star).read().copy()
    images[100] = np.nan
    shutil.copy(small_set.star, tmp_path)
    with pytest.warns(RuntimeWarning):
        write_mrc(tmp_path / "particles.mrcs", images, 5.0)
    with pytest.raises(kindsort.InputError, match="image 101 has NaN"):
        kindsort.classify3d(tmp_path / "particles.star", scheduler=cluster[0])


def test_no_scheduler_is_a_clear_error(small_set, monkeypatch):
    monkeypatch.setitem(cluster_module._WAIT_SECONDS, "scheduler", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(kindsort.InputError, match="no scheduler answers"):
            kindsort.classify3d(small_set.star, scheduler=address)


def test_losing_the_scheduler_is_a_short_error(cluster, small_set, tmp_path):
    """This ends the cluster, so it comes last."""
    client, _, scheduler = cluster
    line = [sys.executable, "-m", "kindsort", "classify3d", small_set.star, "-o", tmp_path / "out"]
    line += ["--scheduler", client.scheduler.address, "--cache", "none"]
    client.close()
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as run:
        next(stage for stage in run.stderr if stage.startswith("Fitting"))
        scheduler.kill()
        said = [text for text in run.stderr if not text.endswith("...\n")]
    assert run.returncode == 1
    assert len(said) == 1
    assert "the connection was lost" in said[0]

"""A real scheduler and worker processes, on loopback."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

import kindsort
from kindsort.engine import cluster as cluster_module
from kindsort.particles.io.mrc import write_mrc
from kindsort.particles.io.read import read_particles

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The client, and the three workers' processes."""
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

        start("scheduler", "--port", "0")
        one_thread = ("--nthreads", "1", "--no-nanny", "--local-directory", folder)
        workers = [start("worker", *one_thread) for _ in range(3)]
        with distributed.Client(
            scheduler_file=str(folder / "scheduler.json"), timeout=90
        ) as client:
            client.wait_for_workers(3, timeout=90)
            yield client, workers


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


def test_workers_keep_their_chunks_and_one_may_die(cluster, small_set, plain_states):
    client, workers = cluster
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

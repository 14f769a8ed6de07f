"""Time and memory on large sets, and Dask beside threads.

kindsort simulate -o large --particles 200000 --box 128 --snr 0.02
python benchmarks/scaling.py memory FOLDER... [--command classify2d]
python benchmarks/scaling.py dask FOLDER... [--command classify2d]
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
from timing import kindsort


def uncached(stack):
    """Drop a file from the system's cache, so that it is read from the disk."""
    with stack.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def plain_read(stack):
    start, buffer = time.perf_counter(), bytearray(2**24)
    with stack.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return time.perf_counter() - start


def run(folder, command, *more):
    """The usage, the stages' seconds, and the classes."""
    with tempfile.TemporaryDirectory() as scratch:
        out, classes = Path(scratch, "out"), ("--classes", 25) * (command == "classify2d")
        line = (command, folder / "particles.star", "-o", out, "--cache", scratch, *classes)
        usage = kindsort(*line, "--threads", 2, *more)
        stages = json.loads((out / "run.json").read_text())["seconds"]
        stages = {name: round(seconds, 1) for name, seconds in stages.items()}
        return usage, stages, pd.read_csv(out / "particles.csv")["class"]


def memory(folder, command):
    uncached(stack := folder / "particles.mrcs")
    read = plain_read(stack)
    uncached(stack)
    usage, stages, classes = run(folder, command, "--memory", "2GB")
    print(
        f"{len(classes):,} particles: {usage.seconds:.1f} s, {usage.seconds / read:.1f} plain reads"
        f" of {read:.1f} s; peak {usage.peak_gb:.2f} GB; {stages}"
    )


def dask(folder, command):
    from distributed import Client, LocalCluster

    plain_read(folder / "particles.mrcs")
    threads, _, ours = run(folder, command)
    os.environ |= {"MALLOC_TRIM_THRESHOLD_": str(2**27), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
        before = psutil.net_io_counters().bytes_sent
        workers, stages, theirs = run(folder, command, "--scheduler", cluster.scheduler_address)
        traffic = psutil.net_io_counters().bytes_sent - before
    print(
        f"two threads {threads.seconds:.1f} s, two workers {workers.seconds:.1f} s, ratio"
        f" {workers.seconds / threads.seconds:.2f}; {(ours == theirs).mean():.3%} agree;"
        f" {traffic / 1e6:.0f} MB sent; {stages}"
    )


if __name__ == "__main__":
    jobs = {"memory": memory, "dask": dask}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--command", default="classify3d", choices=("classify3d", "classify2d"))
    options = parser.parse_args()
    for folder in options.folders:
        jobs[options.job](folder.resolve(), options.command)

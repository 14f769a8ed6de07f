"""Run classify3d or classify2d on the CPU and on the GPU; compare their results and times.

    python benchmarks/gpu.py 3d PARTICLES [--classes K]
    python benchmarks/gpu.py 2d PARTICLES [--classes K]

The GPU runs twice: the first run compiles the kernels and brings the stack into the system's file
cache, and the second, which is timed, must repeat it. The exit status says whether all agree.
"""

import argparse
import sys
import time

import numpy as np

import kindsort


def timed(job, particles, classes, device):
    """The result, and the seconds of each stage and of the whole."""
    first, last = {}, {}

    def progress(stage, done, total):
        last[stage] = time.perf_counter()
        first.setdefault(stage, last[stage])

    start = time.perf_counter()
    result = job(particles, classes=classes, device=device, cache="none", progress=progress)
    seconds = {stage: last[stage] - first[stage] for stage in first}
    return result, seconds | {"In all": time.perf_counter() - start}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["3d", "2d"])
    parser.add_argument("particles")
    parser.add_argument("--classes", type=int)
    given = parser.parse_args()
    job = kindsort.classify3d if given.kind == "3d" else kindsort.classify2d
    (warm, _), (gpu, gpu_seconds), (cpu, cpu_seconds) = (
        timed(job, given.particles, given.classes, device) for device in ("cuda", "cuda", "cpu")
    )

    print(f"{'Stage':40} {'CPU s':>8} {'GPU s':>8} {'Ratio':>7}")
    for stage, slow in cpu_seconds.items():
        print(f"{stage:40} {slow:8.1f} {gpu_seconds[stage]:8.1f} {slow / gpu_seconds[stage]:7.1f}")
    repeated = np.array_equal(warm.classes, gpu.classes)
    print(f"The GPU gave the same classes twice: {repeated}")
    if given.kind == "3d":
        share = np.mean(cpu.classes == gpu.classes)
        print(f"Same class on both: {share:.3%}")
        agreed = share >= 0.999
    else:
        scores = [np.average(views.scores, weights=views.counts) for views in (cpu, gpu)]
        print("Mean score in bits: CPU {:.2f}, GPU {:.2f}".format(*scores))
        agreed = np.isclose(*scores, rtol=0.03)
    return 0 if repeated and agreed else 1


if __name__ == "__main__":
    sys.exit(main())

"""The pose search gives on a GPU what it gives on the CPU."""

import numpy as np

from kindsort.engine import Engine
from kindsort.particles.poses.sampling import distances_radians
from kindsort.particles.poses.search import search_poses
from kindsort.particles.simulation.phantoms import phantom_maps
from kindsort.particles.simulation.simulator import simulated_particles


def test_poses_are_the_cpus():
    maps = phantom_maps("one-state", 20)
    particles, _ = simulated_particles(maps, 24, 5.0, seed=1)
    found = []
    for device in ("cpu", "cuda"):
        with Engine(1, device=device) as engine:
            limits = {"diameter": 0.75, "max_shell": 6}
            found.append(search_poses(engine, particles, maps, trusted=particles, **limits))
    cpu, gpu = found
    assert np.median(distances_radians(cpu.rotations, gpu.rotations, "C1")) < 1e-3
    assert np.allclose(cpu.scores, gpu.scores, rtol=1e-2)

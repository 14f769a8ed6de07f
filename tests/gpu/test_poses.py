"""The pose search gives on a GPU what it gives on the CPU."""

import numpy as np

from kindsort.engine import Engine
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.poses import start, starts
from kindsort.particles.poses.find import find_poses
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


def test_a_search_from_nothing_gives_the_cpus_poses_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(start, "_STEPS", 20)
    monkeypatch.setattr(start, "_BATCH", 40)
    monkeypatch.setattr(starts, "_EFFORTS", (1,))
    monkeypatch.setattr(starts, "_STARTS_IN_ROUND", 1)
    maps = phantom_maps("one-state", 16)
    particles, _ = simulated_particles(maps, 120, 20.0, seed=1)
    found = []
    for threads, device in ((1, "cpu"), (2, "cpu"), (2, "cuda")):
        with Engine(threads, device=device) as engine:
            posed, _ = find_poses(engine, particles, references=maps, max_shell=6)
        found.append(rotation_matrices(posed.angles_degrees))
    assert (found[0] == found[1]).all()
    assert np.degrees(np.median(distances_radians(found[0], found[2], "C1"))) < 5

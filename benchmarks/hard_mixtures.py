"""Hard mixtures in 3D, sorted with default settings.

    python benchmarks/hard_mixtures.py many --states 30
    python benchmarks/hard_mixtures.py apart --states 20
    python benchmarks/hard_mixtures.py rare
    python benchmarks/hard_mixtures.py fine --box 256
    python benchmarks/hard_mixtures.py sites --star refined.star --symmetry D2

All but the last are simulated, from a molecule that `--seed` makes up.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from classify3d import error_and_recall
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

import kindsort
from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.fourier.projector import Projector
from kindsort.particles.simulation.simulator import simulated_particles

WIDTH_ANGSTROM = 320


def molecule(rng):
    """(atoms, 3) in Angstrom: coiled chains that pack into 60 domains, 220 A across."""
    centres = rng.standard_normal((60, 3))
    centres *= 85 * rng.random((60, 1)) ** (1 / 3) / np.linalg.norm(centres, axis=1, keepdims=True)
    rods = centres.repeat(12, 0) + rng.normal(0, 9, (720, 3))
    along = rng.standard_normal((720, 1, 3)) * np.linspace(-7, 7, 80)[:, None]
    return (rods[:, None] + along + rng.normal(0, 1.3, (720, 80, 3))).reshape(-1, 3)


def density(atoms, box):
    edges = (np.arange(box + 1) - box // 2 - 0.5) * WIDTH_ANGSTROM / box
    return ndimage.gaussian_filter(np.histogramdd(atoms[:, ::-1], [edges] * 3)[0].astype("f4"), 0.6)


def blocks(atoms, count, share, rng):
    """(count, atoms) separate parts near the surface, each with this share of the atoms."""
    parts, free = [], np.ones(len(atoms), bool)
    nearest = np.linalg.norm(atoms - rng.normal(0, 50, 3), axis=1)
    for _ in range(count):
        distances = np.linalg.norm(atoms - atoms[(nearest * free).argmax()], axis=1)
        nearest = np.minimum(nearest, distances) if parts else distances
        parts.append(free & (distances <= np.sort(distances[free])[int(share * len(atoms))]))
        free &= ~parts[-1]
    return np.array(parts)


def blemished(maps, count, snr, options, **more):
    return simulated_particles(
        maps,
        count,
        snr,
        blemishes=options.blemishes,
        pose_error_degrees=2,
        seed=options.seed,
        **more,
    )


def many(options, rng):
    """Each state lacks its own choice of six blocks."""
    atoms = molecule(rng)
    parts, codes = blocks(atoms, 6, 0.04, rng), rng.permutation(64)[: options.states]
    maps = [density(atoms[~parts[(code >> np.arange(6)) % 2 > 0].any(0)], 48) for code in codes]
    shares = np.geomspace(4, 1, options.states)
    return blemished(maps, 600 * options.states, 0.8, options, shares=shares)


def apart(options, rng):
    """Each state lacks a block of its own, and so needs a component of its own."""
    atoms = molecule(rng)
    maps = [density(atoms[~part], 48) for part in blocks(atoms, options.states, 0.028, rng)]
    return blemished(maps, 600 * options.states, 5.0, options)


def rare(options, rng):
    """Two common states, and one of 0.5% that lacks a tenth of the molecule."""
    atoms = molecule(rng)
    first, second = blocks(atoms, 2, 0.1, rng)
    maps = [density(atoms[kept], 48) for kept in (first | ~first, ~first, ~second)]
    return blemished(maps, 100_000, options.snr or 1.5, options, shares=(0.6, 0.395, 0.005))


def fine(options, rng):
    """A fifth of the molecule swings, and in 40% a small part elsewhere differs beyond 8 A."""
    atoms, box = molecule(rng), options.box
    arm = blocks(atoms, 1, 0.2, rng)[0]
    pivot = atoms[arm].mean(0)
    distances = np.linalg.norm(atoms + 0.8 * pivot, axis=1)
    part = atoms[distances < np.quantile(distances, 0.06)]
    change = fft.rfftn(density(part + np.array([3.0, 0, 0]), box) - density(part, box))
    shells = fft.ifftshift(distance_from_centre(box, 3))[..., : box // 2 + 1]
    change = fft.irfftn(change * np.clip((shells - WIDTH_ANGSTROM / 8) / 3, 0, 1))
    maps, body = [], density(atoms[~arm], box)
    for degrees in np.linspace(-3, 3, 7):
        turn = Rotation.from_rotvec(pivot / np.linalg.norm(pivot) * degrees, degrees=True)
        maps.append(body + density(turn.apply(atoms[arm]), box))
    maps += [one + change for one in maps]
    shares, snr = np.repeat([0.6, 0.4], 7), (options.snr or 0.3) * (128 / box) ** 2
    made = simulated_particles(
        maps, 6000, snr, pose_error_degrees=0.5, shares=shares, seed=options.seed
    )
    return made[0], replace(made[1], states=made[1].states // 7)


def report(states, truth_states, seconds):
    error, recall = error_and_recall(
        states.classes[truth_states >= 0], truth_states[truth_states >= 0]
    )
    print(states.verdict)
    for region in states.regions[:8]:
        print(" ", region.summary)
    print(f"Error {error:.2%}, least recall {recall:.0%}, {seconds:.0f} CPU-s")


def sites(options, rng):
    """One subunit, at any of its sites, is taken out of 30% of a refined symmetric set's images."""
    particles, group = kindsort.read_particles(options.star), point_group(options.symmetry)
    mean = ndimage.gaussian_filter(
        kindsort.classify3d(particles, symmetry=options.symmetry).mean_map, 0.7
    )
    box, pixel = particles.box, particles.pixel_size_angstrom
    places = np.indices(mean.shape).reshape(3, -1)[::-1].T - box // 2
    body = ndimage.gaussian_filter(mean, 1).ravel() > 0.3 * np.quantile(mean, 0.995)
    middle = rng.choice(places[body])
    for _ in range(20):  # the subunit is what lies nearer to its own middle than to its copies'
        owner = (places @ (group @ middle).T).argmax(1)
        middle = places[body & (owner == 0)].mean(0)
    near = ndimage.binary_dilation(body.reshape(mean.shape), iterations=2)
    masks = [
        near * (owner == site).reshape(mean.shape) * np.float32(1) for site in range(len(group))
    ]
    projector = Projector([mean, *(mean * mask for mask in masks)], pixel)
    empty = np.where(
        rng.random(len(particles)) < 0.3, rng.integers(len(group), size=len(particles)), -1
    )
    poses = particles.angles_degrees, particles.origins_pixels, particles.ctf
    whole, part = (projector.images(which, *poses) for which in (0 * empty, empty + 1))
    images = particles.read()
    part *= (empty >= 0)[:, None, None] * np.vdot(images, whole) / np.vdot(whole, whole)
    start = time.process_time()
    states = kindsort.classify3d(
        replace(particles, images=images - part), symmetry=options.symmetry, mask=masks[0]
    )
    report(
        states, (empty[:, None] == np.arange(len(group))).ravel() * 1, time.process_time() - start
    )
    counts = states.occupied_sites[:: len(group)] == len(group) - (empty >= 0)
    print(states.occupancy_summary, f"The count is right in {counts.mean():.1%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["many", "apart", "rare", "fine", "sites"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--states", type=int, default=30)
    parser.add_argument("--box", type=int, default=256)
    parser.add_argument("--snr", type=float, help="for `rare`, and for `fine` as at 128 pixels")
    parser.add_argument("--blemishes", default="neighbours,ice,optics,merged,views,junk")
    parser.add_argument("--star")
    parser.add_argument("--symmetry", default="D2")
    given = parser.parse_args()
    if made := globals()[given.case](given, np.random.default_rng(given.seed)):
        began = time.process_time()
        found = kindsort.classify3d(made[0], cache="none")
        report(found, np.where(made[1].junk, -1, made[1].states), time.process_time() - began)

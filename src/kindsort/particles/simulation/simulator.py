"""From an experiment to its images and their poses, by the chunk or as a whole set in memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.projector import Projector
from kindsort.particles.io.relion import particles_of
from kindsort.particles.simulation.blemishes import blemish_names, blemished
from kindsort.particles.simulation.experiment import Experiment
from kindsort.particles.simulation.fields import Fields
from kindsort.particles.simulation.phantoms import WIDTH_ANGSTROM
from kindsort.particles.simulation.refinement import SimulatedRefinement
from kindsort.particles.simulation.tables import given_table


class Simulator:
    """Images an experiment on these maps, one for each state."""

    def __init__(
        self,
        maps: Sequence[np.ndarray],
        pixel_size_angstrom: float,
        truth: Experiment,
        *,
        snr: float,
        blemishes: tuple[str, ...],
        refine_poses: bool,
        seed: int,
    ) -> None:
        self._truth, self._local, self._seed = truth, refine_poses, seed
        self._projector = projector = Projector(maps, pixel_size_angstrom)
        # With blemishes, the first micrograph is not typical of the rest.
        sample = truth[:: -(-len(truth) // 100)] if blemishes else truth
        self._gain = gain = sample.gain(projector, snr)
        self._fields = self._refinement = None
        if blemishes:
            self._fields = Fields(maps, projector, pixel_size_angstrom, blemishes, gain, seed)
        if refine_poses or truth.junk.any() or truth.strays.any():
            shares = np.bincount(truth.states, minlength=len(maps)) / len(truth)
            mean = sum(share * one for share, one in zip(shares.tolist(), maps, strict=True))
            self._refinement = SimulatedRefinement(np.asarray(mean), pixel_size_angstrom, seed)

    def chunk(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(n, box, box) images, with the (n, 3) angles and (n, 2) origins to give for them."""
        truth = self._truth[rows]
        if self._fields:
            images = self._fields.images(truth)
        else:
            projector, gain = self._projector, self._gain
            images = self._truth.noisy(rows, projector=projector, gain=gain, seed=self._seed)
        if self._refinement:
            return images, *self._refinement.poses(images, truth, local=self._local)
        return images, truth.given_angles_degrees, truth.given_origins_pixels


def simulated_particles(
    maps: Sequence[np.ndarray],
    count: int,
    snr: float,
    *,
    blemishes: str | Iterable[str] = (),
    refine_poses: bool = False,
    pose_error_degrees: float = 3.0,
    shares: Sequence[float] | None = None,
    pixel_size_angstrom: float | None = None,
    seed: int = 0,
    alter: Callable[[Experiment], Experiment] = lambda truth: truth,
) -> tuple[ParticleSet, Experiment]:
    """Particles of these (box, box, box) maps in memory, and the truth about them.

    `alter` may change the experiment before it is imaged, say to tie a state to an optics group.
    """
    box, names = len(maps[0]), blemish_names(blemishes)
    pixel = pixel_size_angstrom or WIDTH_ANGSTROM / box
    weights = np.ones(len(maps)) if shares is None else np.array(shares, float)
    truth = Experiment.drawn(count, weights, box, pose_error_degrees, seed)
    truth = blemished(truth, names, box, seed, alter)
    simulator = Simulator(
        maps, pixel, truth, snr=snr, blemishes=names, refine_poses=refine_poses, seed=seed
    )
    images, angles, origins = simulator.chunk(slice(0, count))
    truth = replace(truth, given_angles_degrees=angles, given_origins_pixels=origins)
    particles = particles_of(given_table(truth, box, pixel), pixel, images)
    # The table rounds its numbers, and holds only the usual fields of the CTF.
    return replace(particles, angles_degrees=angles, origins_pixels=origins, ctf=truth.ctf), truth

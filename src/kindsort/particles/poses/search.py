"""The poses of particles against given maps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kindsort.engine import Engine
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.poses.calibration import (
    PADDING,
    filtered,
    on_grid,
    peak_signal,
    shell_gains,
)
from kindsort.particles.poses.images import Whitening, spread_sample
from kindsort.particles.poses.likelihood import USUAL_SHIFT_SIGMA, Priors
from kindsort.particles.poses.matching import Matcher, Matches
from kindsort.particles.preprocess.survey import survey_of

_SAMPLE_TRUSTED, _SAMPLE_SEARCHED = 1000, 300


def search_poses(
    engine: Engine,
    particles: ParticleSet,
    maps: Sequence[np.ndarray],
    *,
    symmetry: str = "C1",
    diameter: float,
    max_shell: int,
    trusted: ParticleSet | None = None,
) -> Matches:
    """Search all orientations, and shifts about the given origins. See the package's docstring.

    Without `trusted` particles, the maps must be bright, and most of `particles` the molecule.
    """
    box = particles.box
    max_shell = min(max_shell, (box - 1) // 2)
    grid = Grid.for_band(box, max_shell, PADDING, symmetry)
    volumes = [on_grid(grid, centred, diameter) for centred in maps]
    priors = Priors(USUAL_SHIFT_SIGMA * diameter * box)
    typical = particles if trusted is None else trusted
    whitening = Whitening.of(engine, typical, max_shell)
    sample = spread_sample(typical, _SAMPLE_TRUSTED if trusted else _SAMPLE_SEARCHED)
    data = whitening.held(engine, sample)

    def matcher(volumes: list[np.ndarray], priors: Priors) -> Matcher:
        return Matcher.of(
            grid, volumes, whitening, diameter=diameter, max_shell=max_shell, priors=priors
        )

    scale = max(peak_signal(grid, volume, whitening, max_shell) for volume in volumes) ** -0.5 / 2
    if trusted is None:
        scale *= survey_of(engine, particles, diameter * box / 2).sign
    volumes = [volume * np.float32(scale) for volume in volumes]
    if trusted is None:
        first = matcher(volumes, replace(priors, contrast_sigma=1.0)).match(data)
        poses, members = (first.rotations, first.shifts_pixels), np.eye(len(maps))[first.maps]
    else:
        assert sample.angles_degrees is not None
        poses = rotation_matrices(sample.angles_degrees), np.zeros((len(sample), 2))
        members = np.full((len(sample), len(maps)), 1 / len(maps))
    gains = shell_gains(data, grid, volumes, max_shell, poses, members)
    volumes = [filtered(grid, volume, gains) for volume in volumes]
    angles = particles.angles_degrees
    given = None if angles is None else rotation_matrices(angles)
    return matcher(volumes, priors).match(whitening.held(engine, particles), given)

"""The default method's passes over prepared particles: each takes one chunk to small results."""

import numpy as np

from kindsort.engine.device_arrays import namespace
from kindsort.particles.class3d.chunks import BACKGROUND, CONTRAST, Band, Chunk
from kindsort.particles.class3d.nuisance import eliminate, for_whole_errors
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices

# Rows of `Slices.inner_products` for volumes that start with the mean and its three turns.
_IMAGE, _MEAN, _POSE_AND_CONTRAST, _OTHERS = 0, 4, [1, 2, 4, 5, 6, 7], 8
_LEVERAGE_STRIDE = 7


def residuals(
    chunk: Chunk,
    nuisances: np.ndarray,
    amounts: np.ndarray,
    *,
    band: Band,
    grid: Grid,
    volumes: np.ndarray | None,
) -> Slices:
    """What the volumes leave unexplained: (c, n) amounts of the first, then the background."""
    slices = band.slices(chunk, nuisances)
    if volumes is not None:
        slices.subtract(grid, volumes, np.vstack([amounts, nuisances[BACKGROUND]]).T)
    return slices


def gradient(
    chunk: Chunk,
    nuisances: np.ndarray,
    amounts: np.ndarray,
    *,
    band: Band,
    grid: Grid,
    volumes: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The residuals back-projected for each of the c volumes, with weights, and the sum of their
    power in each shell."""
    slices = residuals(chunk, nuisances, amounts, band=band, grid=grid, volumes=volumes)
    parts = slices.values.view(np.float32)
    power = np.einsum("nm,nm->m", parts, parts).reshape(-1, 2).mean(1)
    shells = half_disc(band.box, band.radius).shell_means(power)
    return slices.backproject(grid, amounts.T, amounts.T**2), shells


def evidence(
    chunk: Chunk,
    nuisances: np.ndarray,
    positions: np.ndarray,
    *,
    band: Band,
    grid: Grid,
    volumes: np.ndarray,
    responses: np.ndarray | None,
    variances: np.ndarray,
    stride: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each particle's least-squares problem, scored as if it had had no part in the components.

    `volumes` are the mean, its turns, the background and the components; the particles went into
    those at (q, n) `positions`, and `responses` are the roots of what `denoise` says of that.
    Returns what `eliminate` does, and every `stride`-th particle's `for_whole_errors`.
    """
    u, q = len(nuisances), len(positions)
    slices = band.slices(chunk, nuisances)
    xp = namespace(volumes)
    nuisances, positions, variances = map(xp.asarray, (nuisances, positions, variances))
    products = slices.inner_products(grid, volumes).transpose(1, 2, 0)
    unknowns = [*_POSE_AND_CONTRAST, *range(_OTHERS, _OTHERS + u - 6 + q)]
    equations = products[np.ix_(unknowns, [*unknowns, _IMAGE])].astype(float, order="C")
    equations[:, -1] -= products[unknowns, _MEAN]
    equations[:, -1] -= np.einsum("abn,bn->an", equations[:, 6:u], nuisances[BACKGROUND])
    if responses is not None:
        # A particle's noise comes back to it through the components, in proportion to its position.
        sparse = slices.thinned(_LEVERAGE_STRIDE).inner_products(grid, responses)
        leverages = sparse.diagonal(axis1=1, axis2=2)[:, 4 : 4 + q].T * _LEVERAGE_STRIDE
        equations[u:, -1] -= leverages * positions
    # Contrast scales a particle's own map, which may be far from the mean.
    equations[CONTRAST] += np.einsum("qbn,qn->bn", equations[u:], positions)
    equations[:, CONTRAST] += np.einsum("aqn,qn->an", equations[:, u:-1], positions)
    equations[CONTRAST] /= 1 + nuisances[CONTRAST]
    equations[:, CONTRAST] /= 1 + nuisances[CONTRAST]
    sample = for_whole_errors(*(part[..., ::stride] for part in (equations, nuisances, positions)))
    reduced, slopes = eliminate(equations, nuisances, variances)
    return reduced, slopes.astype(np.float32), sample

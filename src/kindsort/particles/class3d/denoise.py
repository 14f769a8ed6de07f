"""Wiener filters for reconstructed spectra whose noise has a known precision in each voxel."""

from functools import lru_cache

import numpy as np

from kindsort.particles.data.symmetry import point_group
from kindsort.particles.fourier.grid import Grid

# The local filter is a blend of filters made for these shares of the strongest local variance.
_LEVELS = np.array([0, 1 / 25, 1 / 5, 1], np.float32)
# The local variance is a weighted mean of two blurs; their widths are in particle diameters.
_BLURS = ((0.7, 0.025), (0.3, 0.0625))
TRILINEAR_NOISE = (2 / 3) ** 3
"""A voxel's noise variance times its precision. The noise fades towards the grid's edges as the
signal does, and has the full variance only once that is undone."""
_NUDGE = 0.03  # in deviations of the noise
_NEAR_WIDTHS, _DISTANCE_STEPS = 0.1, 64  # filtered noise is not correlated further, in box widths
_SHELL_BLUR = np.exp(-0.5 * (np.arange(-4, 5) / 2) ** 2)


def filter_by_shell(grid: Grid, spectrum: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The volume under one Wiener filter for each shell."""
    excess = grid.shell_sums(precision * (precision * np.abs(spectrum) ** 2 - TRILINEAR_NOISE))
    power = np.maximum(excess, 0) / (grid.shell_sums(precision**2) + 1e-30)
    # The particle fills about a tenth of the padded grid, where its signal is that much stronger.
    ratio = 10 * power.astype(np.float32)[grid.shell()] * precision
    return grid.inverse(spectrum * (ratio / (1 + ratio)))


def filter_mean(
    grid: Grid, spectrum: np.ndarray, precision: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """The volume within the box's sphere, under one Wiener filter `inside` a mask and one outside.

    Around a small molecule there is much room for noise, which would swamp the mean's derivatives.
    That room cannot simply be emptied: neighbours and subtraction leave density there.
    """
    volume, outside = filter_by_shell(grid, spectrum, precision), grid.sphere() - inside
    if outside.sum() < inside.sum() / 2:
        return volume * grid.sphere()
    power = _signal_power(grid, spectrum * np.sqrt(precision), precision, outside)
    ratio = power[grid.shell()] * precision / np.mean(outside**2)
    return volume * inside + grid.inverse(spectrum * (ratio / (1 + ratio))) * outside


def filter_locally(
    grid: Grid, spectrum: np.ndarray, precision: np.ndarray, support: np.ndarray, diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """The volume under a Wiener filter that varies with place as well as with frequency.

    States differ in a few places, so most of the volume is noise that this removes. `support`
    weights where signal may be; `diameter` is the particle's, in box widths. The second result is
    the filter's mean gain over the precision: each voxel's response to one sample's noise.
    """
    volume, gains = _adapted(grid, spectrum, precision, support, diameter)
    # The filter itself follows the noise, so it responds more than its gain says. A nudge shows
    # how much (Ramani, Blu and Unser, IEEE Trans. Image Process. 17 (2008) 1540).
    root, probe = np.sqrt(precision), _probe(grid)
    nudge = _NUDGE * probe * (root / np.maximum(precision, 1e-6 * precision.max()))
    change = _adapted(grid, spectrum + nudge, precision, support, diameter)[0] - volume
    divergence = (
        grid.mean_over_frequencies((grid.forward(change) * probe.conj()).real * root) / _NUDGE
    )
    excess = np.clip(divergence / grid.mean_over_frequencies(gains), 1, 5)
    return volume, float(excess) * gains / np.maximum(precision, 1e-12)


@lru_cache(2)
def _probe(grid: Grid) -> np.ndarray:
    """White noise of unit power. Any one will do, so it does not depend on the run's seed."""
    noise = np.random.default_rng(0).standard_normal((grid.size,) * 3, np.float32)
    return grid.forward(noise) / grid.size**1.5


def _adapted(
    grid: Grid, spectrum: np.ndarray, precision: np.ndarray, support: np.ndarray, diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """The filtered volume, and each frequency's gain, averaged over the grid."""
    white = spectrum * np.sqrt(precision)
    ratio = _signal_power(grid, white, precision, support)[grid.shell()] * precision
    variance = _local_variance(grid, white, ratio / support.mean(), diameter) * support
    variance /= variance.mean()
    places = np.flatnonzero(variance)
    strengths, top = variance.ravel()[places], variance.max()
    volume, gains = np.zeros_like(variance), np.zeros_like(precision)
    for level, only_this in zip(_LEVELS[1:], np.eye(len(_LEVELS))[1:], strict=True):
        shares = np.interp(strengths, _LEVELS * top, only_this).astype(np.float32)
        gain = ratio * (level * top)
        gain /= 1 + gain
        volume.ravel()[places] += shares * grid.inverse(spectrum * gain).ravel()[places]
        gains += shares.sum() / volume.size * gain
    return volume, gains


def _signal_power(
    grid: Grid, white: np.ndarray, precision: np.ndarray, support: np.ndarray
) -> np.ndarray:
    """The signal's power in each shell, measured inside the support."""
    filled = np.mean(support**2)
    inside = np.abs(grid.forward(grid.inverse(white) * (support / grid.gridding_correction()))) ** 2
    measured = (precision > 0).astype(np.float32)

    def nearby(values: np.ndarray) -> np.ndarray:
        return np.convolve(grid.shell_sums(values * measured), _SHELL_BLUR, "same") + 1e-12

    # Half a standard error keeps a shell that happens to measure nothing from being shut for good.
    floor = 0.5 * np.sqrt(nearby(measured) * filled)
    return ((np.maximum(nearby(inside - filled), 0) + floor) / nearby(precision)).astype(np.float32)


def _local_variance(
    grid: Grid, white: np.ndarray, ratio: np.ndarray, diameter: float
) -> np.ndarray:
    """Where the signal is, up to a scale, seen through the frequencies that carry it."""
    matched = 3 * ratio / (1 + 3 * ratio)
    squares = (
        grid.inverse(white * np.sqrt(matched)) / np.maximum(grid.gridding_correction(), 0.5)
    ) ** 2
    squares /= grid.mean_over_frequencies(matched) / grid.size**3
    if grid.symmetry != "C1":
        squares /= _noise_near_axes(grid, matched)
    local = sum(share * grid.blurred(squares, width * diameter) for share, width in _BLURS)
    # A noisy estimate is trusted a little less than in full.
    return np.maximum(local - 1, 0) ** np.float32(0.85) + np.float32(0.1)


def _noise_near_axes(grid: Grid, power: np.ndarray) -> np.ndarray:
    """The relative variance in each voxel of symmetrised noise with this spectrum.

    Near an axis, a voxel's copies lie within the noise's correlation length, and so add up.
    """
    voxels, steps = _near_copies(grid)
    shells = grid.shell_sums(power)
    distances = (np.arange(_DISTANCE_STEPS) + 0.5) * _NEAR_WIDTHS / _DISTANCE_STEPS
    correlation = np.sinc(2 * np.outer(distances, np.arange(len(shells)))) @ shells / shells.sum()
    copies = np.bincount(voxels, correlation[steps], grid.size**3)
    return np.maximum(1 + copies, 1).astype(np.float32).reshape((grid.size,) * 3)


@lru_cache(2)
def _near_copies(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """A voxel's index for each of its copies that is near it, and their distance in steps."""
    near = grid.distance() < 0.55
    inside, places = np.flatnonzero(near), grid.positions_of(near).T.copy()
    voxels, steps = [inside[:0]], [inside[:0]]
    for operator in point_group(grid.symmetry)[1:].astype(np.float32):
        shares = np.linalg.norm(places @ operator - places, axis=1) / _NEAR_WIDTHS
        voxels.append(inside[shares < 1])
        steps.append((shares[shares < 1] * _DISTANCE_STEPS).astype(int))
    return np.concatenate(voxels), np.concatenate(steps)

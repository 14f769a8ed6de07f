"""Fingerprints of the images' noise, and the pairs of images whose fingerprints are alike.

Two cuts of one place on a micrograph share their noise, and so most of their Fourier amplitudes,
whatever the shift between them.
"""

import numpy as np

from kindsort.engine import Engine
from kindsort.engine.device_arrays import on_host
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.disc import Disc

# In Fourier pixels: beyond most of the signal, yet inside any usual low-pass filter.
LOWEST_SHELL, HIGHEST_SHELL = 3, 22
_BITS = 512
_DEVIATIONS = 4
_MICROGRAPH_WINDOW, _DEFOCUS_WINDOW = 512, 256
_PAIRS_FOR_FREE = 2**21  # a small set can afford a wider window
_ROWS_AT_ONCE = 2**13


def fingerprints(spectra: np.ndarray, disc: Disc) -> np.ndarray:
    """(n, m) transforms, on any device -> (n, 64) uint8 on the host.

    Each bit says which of two samples at nearly one radius is the stronger. So neither a shift nor
    a scale changes it, and the noise need not be whitened.
    """
    squared = disc.kx**2 + disc.ky**2
    # The step between opposite edges of the box lies on the axes.
    usable = (disc.shell >= LOWEST_SHELL) & (squared <= HIGHEST_SHELL**2) & (disc.kx * disc.ky != 0)
    samples = np.flatnonzero(usable)[np.argsort(squared[usable], kind="stable")][-_BITS - 1 :]
    amplitudes = on_host(np.abs(spectra.take(samples, axis=1)))
    packed = np.packbits(amplitudes[:, 1:] > amplitudes[:, :-1], axis=1)
    return np.pad(packed, ((0, 0), (0, _BITS // 8 - packed.shape[1])))


def similar_pairs(engine: Engine, particles: ParticleSet, prints: np.ndarray) -> np.ndarray:
    """(pairs, 2) rows whose (n, 64) fingerprints are closer than chance allows; at most 2 n."""
    words = np.ascontiguousarray(prints).view(np.uint64)
    pairs = [np.empty((0, 2), int)]
    for order, window in _windows(particles):
        order = order[words[order].any(1)]  # blanks
        if len(order) < 2 or not window:
            continue
        ranges = row_ranges(len(order), _ROWS_AT_ONCE)
        runs = [order[max(rows.start - window, 0) : rows.stop] for rows in ranges]
        found = engine.map(_closest_earlier, [words[run] for run in runs], window=window)
        pairs += [run[places] for run, places in zip(runs, found, strict=True)]
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)


def _windows(particles: ParticleSet) -> list[tuple[np.ndarray, int]]:
    """Orders of the rows that bring copies together, and how many rows apart they may then be.

    Merged tables may give one micrograph two names, so defocus is tried as well.
    """
    count, ctf, places = len(particles), particles.ctf, particles.coordinates_pixels
    defocus = np.zeros(count) if ctf is None else ctf.defocus_angstrom
    window = max(_DEFOCUS_WINDOW, _PAIRS_FOR_FREE // count)
    windows = [(np.argsort(defocus, kind="stable"), window)]
    micrographs = particles.likely_micrographs()
    if micrographs is not None and window < count:
        order = np.lexsort((defocus if places is None else places[:, 0], micrographs))
        windows.append((order, min(int(np.bincount(micrographs).max()) - 1, _MICROGRAPH_WINDOW)))
    return windows


def _closest_earlier(words: np.ndarray, *, window: int) -> np.ndarray:
    """(n, 8) uint64 -> (pairs, 2): rows with their best match in the window before, if it is good.

    One match each is enough to link all the copies of a molecule.
    """
    count, columns = len(words), np.ascontiguousarray(words.T)
    # The Hamming distance above the lag, so that one minimum keeps both.
    best = np.full(count, _BITS << 16, np.uint32)
    for lag in range(1, min(window + 1, count)):
        distances = np.bitwise_count(columns[:, lag:] ^ columns[:, :-lag]).sum(0, np.uint16)
        np.minimum(best[lag:], distances.astype(np.uint32) << 16 | lag, out=best[lag:])
    # Chance, for independent bits that are set as often as these are. Adjacent bits share a
    # sample, which adds 2/9 to the variance.
    shares = np.unpackbits(words[:: -(-count // 1000)].view(np.uint8), axis=1).mean(0)
    differ = 2 * shares * (1 - shares)
    chance = differ.sum() - _DEVIATIONS * np.sqrt(11 / 9 * (differ * (1 - differ)).sum())
    rows = np.flatnonzero(best >> 16 < chance)
    return np.stack([rows - (best[rows] & 0xFFFF), rows], 1)

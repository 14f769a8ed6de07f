"""Makes more training examples by changing strips as slides and microscopes do."""

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.measuring.centromere import ROW_PLACES
from kindsort.chromosomes.measuring.measure import LANES, ROWS


def distort(
    strips: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Copies that are unevenly stretched, of another contrast and focus, and some crossed."""
    count = len(strips)

    def normal(spread: float) -> np.ndarray:
        return spread * rng.standard_normal((count, 1, 1), np.float32)

    places = ROW_PLACES[:, None].astype(np.float32)
    warped = places + sum(normal(0.012) * np.cos(np.pi * wave * places) for wave in range(4))
    above, share = np.divmod((warped * ROWS - 0.5).clip(0, ROWS - 1.001), 1)
    each, above = np.arange(count)[:, None], above[..., 0].astype(int)
    strips = strips[each, above] * (1 - share) + strips[each, above + 1] * share

    stain = strips[..., :LANES].clip(0) ** np.exp(normal(0.2))
    blurred = ndimage.gaussian_filter(stain, (0, 1.0, 0.9), mode="constant")
    stain = (stain + (normal(0.5) + 0.2).clip(-0.8, 1) * (blurred - stain)).clip(0)

    trend = ndimage.gaussian_filter1d(stain, 6, axis=1, mode="nearest")
    contrast = (np.exp(normal(0.25) - 0.1) - 1) * np.minimum(2 * stain, 1)
    stain = (stain + contrast * (stain - trend)).clip(0)
    strips[..., LANES:] = 1 + (strips[..., LANES:] - 1) * np.exp(normal(0.2) - 0.1)

    half = 0.09 + normal(0.025)
    slant = normal(0.6) * half * np.linspace(-1, 1, LANES, dtype=np.float32)
    crossing = (40 * (half - abs(places - 0.5 - normal(0.25) + slant))).clip(0, 1)
    crossing *= (normal(1) > 0.8) * np.minimum(2 * stain, 1)
    # A crossing shows dark, or, if `measure` was told of it, as each lane's mean.
    filling = np.where(normal(1) > 0, 1.25 + normal(0.2), stain.mean(1, keepdims=True))
    stain += 0.85 * crossing * (filling - stain)

    density = stain[..., LANES // 4 : -LANES // 4].mean((1, 2), keepdims=True)
    strips[..., :LANES] = stain / density.clip(1e-6)
    return strips, sizes + 0.025 * rng.standard_normal(sizes.shape)

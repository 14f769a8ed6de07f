"""Mending hot and dead pixels, each of which would add noise to every frequency."""

import numpy as np

from kindsort.engine.device_arrays import namespace, on_host, vecdot

# In deviations of an image. Gaussian noise passes it once in 10^12 pixels.
_OUTLYING = 7
_NEIGHBOURS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]).T


def mended(images: np.ndarray) -> np.ndarray:
    """(n, box, box) images in which each pixel that stands alone, far outside its image's values,
    has its neighbours' median. The input is returned if there is none."""
    n, box, xp = len(images), images.shape[-1], namespace(images)
    flat = images.reshape(n, -1)
    flat = flat - flat.mean(1)[:, None]
    limits = _OUTLYING * np.sqrt(vecdot(flat, flat) / box**2)
    suspects = np.flatnonzero(on_host(limits < np.abs(flat).max(1)))
    if not len(suspects):
        return images
    some = on_host(images[suspects])
    for _ in range(3):  # the worst pixels inflate the deviation, and hide the next
        limits = _OUTLYING * some.std((1, 2), keepdims=True)
        excess = some - np.median(some[:, ::2, ::2], (1, 2), keepdims=True)
        image, y, x = np.nonzero(np.abs(excess) > limits)
        rows, columns = (np.array([y, x])[..., None] + _NEIGHBOURS[:, None]) % box
        around, peaks = some[image[:, None], rows, columns], excess[image, y, x]
        # A dense bead or a noise-free particle lifts at least three of a pixel's neighbours too.
        drops = (some[image, y, x][:, None] - around) / peaks[:, None]
        alone = np.sort(drops, 1)[:, 2] > 0.7
        if not alone.any():
            break
        some[image[alone], y[alone], x[alone]] = np.median(around[alone], 1)
    images = images.copy()
    images[suspects] = xp.asarray(some)
    return images

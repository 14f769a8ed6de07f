"""Separates stained objects from a plain background."""

import numpy as np
from scipy import ndimage

_EDGE_SHARE_OF_STAIN = 0.22
_EDGE_IN_NOISE_SIGMAS = 3.0
EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


def contrast(image: np.ndarray) -> float:
    """Above zero if a grey image's objects are lighter than its background, below if darker."""
    corners = image[[0, 0, -1, -1], [0, -1, 0, -1]]
    return float(image.mean() - (np.median(corners) + _border(image).mean()) / 2)


def stain_and_mask(image: np.ndarray, light: bool) -> tuple[np.ndarray, np.ndarray]:
    """A grey image as float32 stain, zero on the background, and where there is stain.

    `light` says that the objects are lighter than the background. The edge is set low, because
    the tips of many chromosomes are pale.
    """
    stain = np.asarray(image, np.float32) * (1 if light else -1)
    smooth = ndimage.gaussian_filter(stain, 0.6)
    split = smooth.mean()
    for _ in range(3):  # Ridler and Calvard's threshold
        above = smooth > split
        if not above.any() or above.all():
            return np.zeros_like(stain), np.zeros(stain.shape, bool)
        level = smooth[above].mean()
        split = (level + smooth[~above].mean()) / 2
    # A tight crop's border runs through the chromosome's own rim, so only its paler part counts.
    border = np.sort(_border(stain))
    border = border[: max(1, np.searchsorted(border, (split + border[len(border) // 8]) / 2))]
    background = border[len(border) // 2]
    noise = background - border[len(border) // 6]
    edge = max(_EDGE_SHARE_OF_STAIN * (level - background), _EDGE_IN_NOISE_SIGMAS * noise / 2)
    return stain - background, smooth > background + edge


def main_object(mask: np.ndarray) -> np.ndarray:
    """The largest connected part of a mask, with its small holes filled."""
    parts, count = ndimage.label(mask, EIGHT_NEIGHBOURS)
    if count > 1:
        mask = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    gaps, count = ndimage.label(np.pad(~mask, 1, constant_values=True))
    if count > 1:
        sizes = np.bincount(gaps.ravel())
        filled = sizes < 0.04 * sizes[0]  # a larger hole is the eye of a loop
        filled[:2] = True, False
        mask = filled[gaps[1:-1, 1:-1]]
    return mask


def _border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])

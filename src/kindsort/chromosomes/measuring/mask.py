"""Separates stained objects from a plain background."""

import numpy as np
from scipy import ndimage

_EDGE_SHARE_OF_STAIN = 0.22
_EDGE_IN_NOISE_SIGMAS = 1.5  # of single pixels; smoothing halves it
_SPARSE = 0.1
EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
_FOUR_NEIGHBOURS = ndimage.generate_binary_structure(2, 1)


def contrast(image: np.ndarray) -> float:
    """Above zero if a grey image's objects are lighter than its background, below if darker."""
    corners, border = sorted((*image[0, [0, -1]], *image[-1, [0, -1]])), _border(image)
    offsets = image - ((corners[1] + corners[2]) / 2 + border.sum() / len(border)) / 2
    # Cubes, so that a small object outweighs the noise and slope of a wide background.
    return float((offsets * offsets * offsets).sum(dtype=float))


def stain_and_mask(image: np.ndarray, light: bool) -> tuple[np.ndarray, np.ndarray]:
    """A grey image as float32 stain, zero on the background, and where there is stain.

    `light` says that the objects are lighter than the background. The edge is set low, because
    the tips of many chromosomes are pale.
    """
    stain = np.asarray(image, np.float32) * (1 if light else -1)
    smooth = ndimage.gaussian_filter(stain, 0.6)
    # Ridler and Calvard's threshold. From the mean, it would split a wide background's noise.
    total = float(smooth.sum(dtype=float))
    split = 0.7 * total / smooth.size + 0.3 * float(smooth.max())
    for _ in range(3):
        above = smooth[smooth > split]
        if len(above) in (0, smooth.size):
            return np.zeros_like(stain), np.zeros(stain.shape, bool)
        stained = float(above.sum(dtype=float))
        level = stained / len(above)
        split = (level + (total - stained) / (smooth.size - len(above))) / 2
    if len(above) < _SPARSE * smooth.size:
        slope = _slope(smooth)
        stain, smooth = stain - slope, smooth - slope
    # A tight crop's border runs through the chromosome's own rim, so only its paler part counts.
    border = np.sort(_border(stain))
    border = border[: max(1, np.searchsorted(border, (split + border[len(border) // 8]) / 2))]
    background = border[len(border) // 2]
    noise = background - border[len(border) // 6]
    edge = max(_EDGE_SHARE_OF_STAIN * (level - background), _EDGE_IN_NOISE_SIGMAS * noise)
    return stain - background, smooth > background + edge


def bounding_box(mask: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that hold all of a mask that is not empty."""
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def main_object(mask: np.ndarray) -> np.ndarray:
    """The largest connected part of a mask, with its small holes filled."""
    parts, count = ndimage.label(mask, EIGHT_NEIGHBOURS)
    if count > 1:
        mask = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    gaps, count = ndimage.label(~framed(mask, 1), _FOUR_NEIGHBOURS)
    if count > 1:
        sizes = np.bincount(gaps.ravel())
        filled = sizes < 0.04 * sizes[0]  # a larger hole is the eye of a loop
        filled[:2] = True, False
        mask = filled[gaps[1:-1, 1:-1]]
    return mask


def rough_width(mask: np.ndarray) -> float:
    """Twice the area over the outline's length, which is a long ribbon's width."""
    mask = framed(mask, 1)
    steps = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return float(2 * np.count_nonzero(mask) / ((steps or 1) * np.pi / 4))


def framed(image: np.ndarray, width: int, kind: type | None = None) -> np.ndarray:
    """The image with zeros around it. On one chromosome, `np.pad` takes ten times as long."""
    sheet = np.zeros([side + 2 * width for side in image.shape], kind or image.dtype)
    sheet[width:-width, width:-width] = image
    return sheet


def _slope(image: np.ndarray) -> np.ndarray:
    """A plane of mean zero that rises as the background does between opposite borders."""
    down, right = np.median(image[-1] - image[0]), np.median(image[:, -1] - image[:, 0])
    rows, columns = (np.linspace(-0.5, 0.5, size, dtype=np.float32) for size in image.shape)
    return down * rows[:, None] + right * columns


def _border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])

"""Draws G-banded chromosomes of known classes from a rough ideogram, for tests and the demo."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.classes import CENTROMERE_INDEX, LABELS, X, Y

_MEGABASES = (248, 242, 198, 190, 181, 171, 159, 145, 138, 134, 135, 133, 114, 107, 102, 90, 83, 80,
              62, 66, 50, 54, 156, 57)  # fmt: skip
# Each class's dark bands: place in percent of the length from the p tip, and darkness from 1 to 9.
_BANDS = (
    "19:2 24:4 30:8 33:6 41:6 53:9 56:7 68:5 77:8 80:6 87:6 96:5",
    "7:4 15:5 22:7 32:7 43:3 50:4 59:7 67:7 76:6 80:7 88:5 94:5",
    "2:7 11:8 14:6 31:5 41:8 47:7 55:7 59:6 74:5 83:8 88:5 96:5",
    "11:7 16:8 23:7 35:8 52:5 60:6 70:7 85:6 93:6",
    "5:2 12:9 23:3 34:4 47:8 57:8 66:8 81:3 91:8",
    "5:3 13:6 31:7 40:7 48:6 57:7 71:8 85:6 94:3",
    "8:9 11:7 22:4 30:5 52:9 55:7 71:8 75:8 91:5",
    "3:3 11:6 22:6 36:4 43:4 55:6 62:5 78:9 94:6",
    "8:8 20:8 25:6 40:2 56:7 61:6 77:6 86:6",
    "7:3 16:5 32:3 43:9 48:6 64:7 82:7 94:2",
    "11:5 18:8 29:8 39:5 63:8 68:7 76:8 80:6 93:4",
    "13:7 18:6 32:6 46:4 56:6 63:9 67:7 78:4 94:3",
    "16:5 30:4 52:8 58:7 73:8 78:6 92:5",
    "16:5 28:6 42:8 46:6 60:3 78:9 81:6",
    "18:6 35:6 49:6 53:4 80:4 86:6 96:7",
    "12:2 24:3 44:9 49:9 68:7 86:5",
    "16:4 31:7 44:2 67:6 80:8 85:6",
    "6:4 26:5 39:8 48:8 79:8 84:6",
    "24:1 43:8 50:9 74:1 88:2",
    "14:7 24:7 45:6 63:4 83:5",
    "27:5 45:9 54:9 78:2",
    "28:8 36:5 66:3 92:1",
    "7:3 17:7 21:7 30:3 42:4 54:8 60:8 72:4 80:5 92:8",
    "12:3 30:4 44:4 66:7 78:8 90:7",
)
_WIDTH_IN_MEGABASES = 29


def normal_classes(male: bool) -> list[int]:
    """The class indices of 46,XY or 46,XX."""
    return [*range(X), *range(X), X, Y if male else X]


def simulate_cell(
    classes: Sequence[int], rng: np.random.Generator, pixels_per_megabase: float = 0.55
) -> list[np.ndarray]:
    """A uint8 picture, dark on white, of each class given, bent and rotated at random."""
    stretch = np.exp(rng.normal(0, 0.08))
    return [
        simulate_chromosome(
            index, rng, pixels_per_megabase, stretch, rng.uniform(0, 360), rng.normal(0, 0.6)
        )
        for index in classes
    ]


def simulate_chromosome(
    index: int,
    rng: np.random.Generator,
    pixels_per_megabase: float = 0.55,
    stretch: float = 1.0,
    degrees: float = 0.0,
    bend: float = 0.0,
) -> np.ndarray:
    """One class, with the p arm up at 0 degrees. A chromosome 1 would curve by `bend` radians."""
    length = _MEGABASES[index] * stretch * np.exp(rng.normal(0, 0.025))
    reach = int((length / 2 + 25) * pixels_per_megabase)
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] / pixels_per_megabase
    point = (y + 1j * x) * np.exp(-1j * np.radians(degrees))
    radius = _MEGABASES[0] / (bend or 1e-6)
    spoke = 1 + 1j * point / radius  # from the middle of the circle that the axis follows
    along, side = radius * np.angle(spoke), radius * (abs(spoke) - 1)

    places = np.linspace(0, 1, 200)
    profile = np.full(len(places), 0.36)
    for place, darkness in (map(int, band.split(":")) for band in _BANDS[index].split()):
        offsets = (places - place / 100 - rng.normal(0, 0.004)) * _MEGABASES[index]
        profile += 0.042 * darkness * rng.normal(1, 0.1) * np.exp(-0.5 * (offsets / 4.6) ** 2)
    at = along / length + 0.5
    from_centromere = (at - CENTROMERE_INDEX[index]) * length
    half_width = _WIDTH_IN_MEGABASES / 2 * (1 - 0.33 * np.exp(-0.5 * (from_centromere / 6) ** 2))
    if LABELS[index] in ("13", "14", "15", "21", "22"):  # their p arms are thin stalks
        half_width = np.where(from_centromere < 0, half_width.min(), half_width)
    profile += 0.12 * np.exp(-0.5 * ((places - CENTROMERE_INDEX[index]) * length / 4) ** 2)
    past_shoulder = (abs(along) - length / 2 + 9).clip(0) / 9
    cover = (3 - 3 * np.hypot(past_shoulder, side / half_width) ** 2).clip(0, 1)
    grain = ndimage.gaussian_filter(rng.normal(0, 1, y.shape), 2 * pixels_per_megabase)
    stain = cover * (np.interp(at, places, profile) + 0.025 * grain / grain.std())
    stain = ndimage.gaussian_filter(stain, pixels_per_megabase)
    rows, columns = np.nonzero(cover)
    crop = np.pad(stain[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1], 3)
    return (255 * (1 - crop.clip(0, 1))).round().astype(np.uint8)

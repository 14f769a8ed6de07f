"""Images that a 3D run set aside, beside typical kept ones."""

from typing import Any

import numpy as np

from kindsort.particles.class3d.result import States
from kindsort.particles.data.resampling import resampling_matrix
from kindsort.report.figures import grey_url

_PER_ROW, _PIXELS = 10, 64
_CYCLES = 8
"""Across the molecule. Finer than this, one image shows only noise."""
_MEANINGS = {
    "": "The molecule, at its pose",
    "blank": "Every pixel has one value",
    "unaligned": "Angles and origins are all zero",
    "empty": "Nothing but noise",
    "misfit": "Something else, or the molecule at another pose",
    "contaminated": "Something stronger lies over the molecule",
}


def gallery(states: States) -> list[dict[str, Any]]:
    """A row for the kept and one for each reason, at even steps of fit and on one grey scale."""
    if states.kept.all():
        return []
    aside, rows, limit = states.aside, [], 0.0
    for reason in ("", *states.aside_counts):
        members = np.flatnonzero(aside == reason)
        count = min(_PER_ROW, len(members))
        places = ((np.arange(count) + 0.5) * len(members) / count).astype(int)
        shown = members[states.fit[members].argsort(kind="stable")[places]]
        images = _low_passed(states, shown)
        limit = limit or 3 * float(images.std())
        pictures = [
            {"row": row + 1, "fit": states.fit[row], "url": grey_url(image, -limit, limit)}
            for row, image in zip(shown, images, strict=True)
        ]
        about = {"name": reason or "kept", "meaning": _MEANINGS[reason], "count": len(members)}
        rows.append(about | {"pictures": pictures})
    return rows


def _low_passed(states: States, rows: np.ndarray) -> np.ndarray:
    """(rows, 64, 64) about a mean of zero, with y upward."""
    images, box = np.asarray(states.particles.images[rows], np.float32), states.particles.box
    sigma_pixels = _PIXELS * states.diameter_angstrom / states.width_angstrom / (3 * _CYCLES)
    steps = np.arange(_PIXELS)
    blur = np.exp(-0.5 * ((steps[:, None] - steps) / sigma_pixels) ** 2)
    matrix = blur / blur.sum(1).max() @ resampling_matrix(box, 1, _PIXELS, box / _PIXELS)
    return (matrix @ (images - images.mean((1, 2), keepdims=True)) @ matrix.T)[:, ::-1]

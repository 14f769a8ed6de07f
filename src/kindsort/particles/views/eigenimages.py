"""Principal components of the particles."""

import numpy as np

from kindsort.engine import Engine
from kindsort.particles.views.basis import Field, as_real, basis_of
from kindsort.particles.views.prepare import Preparation, Prepared
from kindsort.particles.views.search import SCAN_BAND, Matches
from kindsort.particles.views.train import Sample

_COUNT = 8


def eigenimages_of(
    engine: Engine, sample: Sample, poses: Matches, preparation: Preparation
) -> tuple[np.ndarray, np.ndarray]:
    """(8, box, box) eigenimages of the whitened sample at these poses, and their shares."""
    basis = basis_of(preparation.field, min(SCAN_BAND, preparation.band))
    parts = (
        engine.sum(_moments, chunks, part, field=basis.field, band=basis.band)
        for chunks, part in zip(sample.batches, sample.split(poses), strict=True)
    )
    mean, products = (sum(part) / len(sample.rows) for part in zip(*parts, strict=True))
    variances, vectors = np.linalg.eigh(products - np.outer(mean, mean))
    leading = np.ascontiguousarray(vectors.T[::-1][:_COUNT], np.float32)
    images = preparation.pictures(basis, leading.view(np.complex64))
    images /= np.linalg.norm(images, axis=(1, 2), keepdims=True) + 1e-20
    images *= np.sign((images**3).sum((1, 2), keepdims=True))
    return images, variances[::-1][:_COUNT] / (variances.sum() + 1e-20)


def _moments(chunk: Prepared, poses: Matches, field: Field, band: float) -> tuple:
    rows = as_real(
        basis_of(field, band).aligned(chunk.spectra, poses.angles[:, 0], poses.shifts[:, 0])
    )
    return rows.sum(0, float), (rows.T @ rows).astype(float)

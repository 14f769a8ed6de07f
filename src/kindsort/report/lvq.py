"""The report of training LVQ on particles, or of applying it."""

from pathlib import Path

import numpy as np

from kindsort.particles.lvq.supervised import ParticleModel
from kindsort.report.classify2d import shrunk, strip_url
from kindsort.report.page import write_page


def verdict(confusion: np.ndarray) -> str:
    """The held-out accuracy in a sentence."""
    right, total = np.trace(confusion), confusion.sum()
    return f"{right / total:.1%} of {total:,} held-out particles get their own label."


def write_report(
    path: Path,
    source: str,
    model: ParticleModel,
    *,
    confusion: np.ndarray | None = None,
    counts: np.ndarray | None = None,
) -> None:
    """Give `confusion` after training, or each label's `counts` after applying."""
    pictures, owners = shrunk(model.pictures()), model.prototypes.owners
    write_page(
        path,
        "lvq.html",
        source=Path(source).name,
        labels=model.labels,
        aligned=bool(model.features.sorter),
        verdict=None if confusion is None else verdict(confusion),
        confusion=None if confusion is None else confusion.tolist(),
        counts=None if counts is None else counts.tolist(),
        pictures=[strip_url(pictures[owners == n][:10]) for n in range(len(model.labels))],
    )

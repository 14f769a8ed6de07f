from types import SimpleNamespace

import numpy as np
import pytest


def beads_of(seed, folds=1):
    """A flat made-up molecule: bead places as complex numbers, in box widths."""
    rng = np.random.default_rng(seed)
    count = 28 // folds
    beads = 0.3 * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
    beads = np.outer(np.exp(2j * np.pi * np.arange(folds) / folds), beads).ravel()
    return beads - beads.mean()


def drawn(beads, box, psi_degrees=0.0, origin=(0.0, 0.0)):
    """The image at a pose in RELION's convention, worked out bead by bead."""
    places = box * beads * np.exp(-1j * np.radians(psi_degrees)) - complex(*origin)
    axis = np.arange(box)[:, None] - box // 2
    x, y = (
        np.exp(-0.5 * ((axis - part) / (0.03 * box)) ** 2) for part in (places.real, places.imag)
    )
    return (y @ x.T).astype(np.float32)


def stack_of(molecules, count, box=40, noise=1.0, shift=1.0, spin=True, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(molecules), size=count)
    psi, origins = rng.uniform(-180, 180, count) * spin, rng.normal(0, shift, (count, 2))
    poses = zip(labels, psi, origins, strict=True)
    images = np.stack([drawn(molecules[label], box, *pose) for label, *pose in poses])
    images += noise * rng.standard_normal(images.shape, np.float32)
    return SimpleNamespace(images=images, labels=labels, psi=psi, origins=origins)


def impurity(classes, labels):
    table = np.zeros((classes.max() + 1, labels.max() + 1))
    np.add.at(table, (classes, labels), 1)
    return 1 - table.max(1).sum() / len(labels)


def angle_error(found, true, groups, folds=1):
    """The median error in degrees, up to one offset in each group."""
    turns = np.exp(1j * folds * np.radians(found - true))
    offsets = np.array([turns[groups == group].sum() for group in groups])
    return np.median(np.abs(np.angle(turns / offsets, deg=True))) / folds


@pytest.fixture(scope="session")
def flat():
    """Flat molecules with known answers, and ways to score a result on them."""
    return SimpleNamespace(
        beads=beads_of, drawn=drawn, stack=stack_of, impurity=impurity, angle_error=angle_error
    )

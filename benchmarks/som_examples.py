"""The four examples of Marabini and Carazo (1994), on a made-up chaperonin.

    python benchmarks/som_examples.py FOLDER

FOLDER, which must be new, gets the three stacks, the labels, and a picture for each example.
"""

import sys
from pathlib import Path

import numpy as np
from classify2d import angle_error, purity
from PIL import Image
from scipy import ndimage

import kindsort
from kindsort.output import write_csv
from kindsort.particles.data.geometry import distance_from_centre, rotation_matrices
from kindsort.particles.io.mrc import write_mrc

BOX, PIXEL_ANGSTROM, SNR = 64, 4.0, 0.25
TOP, SIDE = (0, 0), (0, 90)


def chaperonin(ligand):
    """(beads, 3) in pixels: two rings of seven subunits, back to back."""
    subunit = [(11, 0, 3), (14, 8, 4), (13, -8, 5), (14, 0, 10), (11, 6, 14), (14, 10, 15)]
    radius, degrees, height = np.array(subunit, float).T
    places = radius * np.exp(1j * np.radians(degrees + np.arange(7)[:, None] * 360 / 7))
    ring = np.c_[places.real.ravel(), places.imag.ravel(), np.tile(height, 7)]
    return np.vstack(
        [
            ring,
            ring * (1, -1, -1),
            *[(0, 0, 4), (1, 0, 7), (0, 1, 10), (-1, 0, 13), (0, -1, 16)] * ligand,
        ]
    )


def stack(rng, view, psi, ligands):
    rotations = rotation_matrices(np.c_[np.tile(view, (len(psi), 1)), psi])
    images = []
    for rotation, ligand in zip(rotations, ligands, strict=True):
        places = rotation[:2] @ chaperonin(ligand).T
        x, y = np.exp(-0.5 * ((np.arange(BOX) - BOX // 2 - places[..., None]) / 2.2) ** 2)
        images.append(y.T @ x)
    images = np.array(images)
    gain = np.sqrt(SNR / images[:, distance_from_centre(BOX, 2) < 0.4 * BOX].var())
    return (gain * images + rng.standard_normal(images.shape)).astype(np.float32)


def blurred(images):
    return ndimage.gaussian_filter(images, (0, 1, 1))


def panel(images, columns):
    """Images in rows, cut to 48 px, on one grey scale."""
    images = images[:, 8:56, 8:56]
    sheet = np.vstack([np.hstack(list(row)) for row in images.reshape(-1, columns, 48, 48)])
    low, high = np.percentile(sheet, (0.1, 99.9))
    return np.clip((sheet - low) / (high - low), 0, 1)


def save(path, *panels):
    height = max(map(len, panels))
    sheet = np.hstack(
        [np.pad(p, ((0, height - len(p)), (0, 12)), constant_values=1) for p in panels]
    )
    Image.fromarray((sheet[:, :-12] * 31).round().astype(np.uint8) * 8 + 7).save(
        path, optimize=True
    )


def main(folder):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for number, name, view, count, folds in ((1, "top", TOP, 307, 7), (2, "side", SIDE, 404, 2)):
        psi = rng.uniform(-180, 180, count)
        images = stack(rng, view, psi, [0] * count)
        write_mrc(folder / f"{name}.mrcs", images, PIXEL_ANGSTROM)
        found = kindsort.classify2d(images, method="kohonen")
        maps = [panel(found.codes[key], 5) for key in ("first", "last")[:number]]
        save(
            folder / f"som-{name}.png",
            panel(blurred(images[:5]), 1),
            *maps,
            panel(found.eigenimages[:4], 1),
        )
        error = angle_error(found.psi_degrees, psi, [0] * count, folds)
        print(f"{number}: {error:.1f} degrees, {found.symmetries[found.counts.argmax()]}-fold")

    labels = rng.integers(2, size=420)
    images = stack(rng, TOP, np.zeros(420), labels)
    write_mrc(folder / "ligand.mrcs", images, PIXEL_ANGSTROM)
    write_csv(folder / "labels.csv", {"image": range(1, 421), "label": labels.tolist()})
    found = kindsort.classify2d(images, method="kohonen", align="none")
    codes = found.codes["last"]
    maps = panel(codes, 5), panel(blurred(codes - codes.mean(0)), 5)
    save(
        folder / "som-ligand.png",
        panel(blurred(images[:5]), 1),
        *maps,
        panel(found.eigenimages[:4], 1),
    )
    default = kindsort.classify2d(images, classes=2, align="none")
    errors = (purity(one.classes, labels)[0] for one in (found, default))
    print("3: impurity {:.1%}; with the default method in two classes, {:.1%}".format(*errors))

    shared = {"labels": labels, "rule": "lvq1", "train_per_label": 50}
    runs = [kindsort.train_lvq(images, seed=seed, **shared) for seed in range(10)]
    save(folder / "som-lvq.png", panel(runs[0].model.pictures(), 3))
    print(
        f"4: {np.mean([run.accuracy for run in runs]):.1%} right; first split {runs[0].confusion}"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))

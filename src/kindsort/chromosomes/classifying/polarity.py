"""Works out which end of each labelled chromosome is the p arm, so training needs no such marks."""

import numpy as np

from kindsort.chromosomes.classes import LABELS
from kindsort.chromosomes.measuring.bands import mirror
from kindsort.chromosomes.measuring.centromere import near_usual_place, waist

_CLEARLY_VERTICAL = 0.5
_MOSTLY = 0.85
# The waist of these is central or faint, but their p end is paler or narrower than their q end.
_PALE_P_END = [LABELS.index(label) for label in ("1", "13", "14", "15", "Y")]
_NARROW_P_END = [LABELS.index(label) for label in ("21", "22")]


def upside_down(strips: np.ndarray, classes: np.ndarray, descent: np.ndarray) -> np.ndarray:
    """(chromosomes,) whether each strip starts at its q arm.

    `descent` is the cosine between each axis and its image's y axis. If most images were saved
    p arm up, as from a karyogram, the image's orientation decides.
    """
    folded = (strips + mirror(strips))[..., strips.shape[2] // 2 :]
    coarse = folded.reshape(len(strips), 16, -1, folded.shape[2]).mean(2)
    # This part of a strip changes its sign, and nothing else, when the strip is reversed.
    odd = (coarse - coarse[:, ::-1])[:, :8].reshape(len(strips), -1).astype(float)
    waists, usual = waist(strips), np.exp(near_usual_place(classes))
    hints = ((waists - waists[:, ::-1]) * usual).sum(1)
    quarter = strips.shape[1] // 4
    rise = (strips[:, -quarter:] - strips[:, :quarter]).sum(1)
    hints = np.where(np.isin(classes, _PALE_P_END), rise.sum(1), hints)
    hints = np.where(np.isin(classes, _NARROW_P_END), rise[:, -1], hints)
    signs = np.ones(len(strips))
    for label in np.unique(classes):
        own = classes == label
        signs[own] = _agree(odd[own], hints[own])
    vertical = abs(descent) > _CLEARLY_VERTICAL
    if vertical.sum() >= 20 and (signs * descent > 0)[vertical].mean() > _MOSTLY:
        signs[vertical] = np.sign(descent[vertical])
    return signs < 0


def _agree(odd: np.ndarray, hints: np.ndarray) -> np.ndarray:
    """Signs that make one class's rows most alike, and their hints positive on the whole."""
    size = odd.shape[1]
    second_moments = odd.T @ odd / len(odd)
    ridge = (0.03 + size / len(odd)) * np.trace(second_moments) / size + 1e-12
    white = odd @ np.linalg.inv(second_moments + ridge * np.eye(size))
    best, best_fit = np.ones(len(odd)), -np.inf
    for leaning in (hints, odd @ np.linalg.eigh(second_moments)[1][:, -1]):
        for _ in range(10):
            signs = np.where(leaning < 0, -1.0, 1.0)
            leaning = white @ (signs @ odd) - signs * (white * odd).sum(1)
        if (fit := signs @ leaning) > best_fit:
            best, best_fit = signs, fit
    return best if best @ hints >= 0 else -best

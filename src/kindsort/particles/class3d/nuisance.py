"""Pose errors and contrast: fitted for each particle, with spreads learned from all of them.

Left alone, errors in the given poses look like strong components: the rigid turns and shifts.
Equations are (u + q, u + q + 1, n) for u nuisances and q coordinates, with the right side last.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kindsort.learn.mixture import solve_each
from kindsort.particles.class3d.chunks import BACKGROUND, CONTRAST, SHIFT, TURN

_SAME_SPREAD = np.array([0, 0, 1, 2, 2, 2])
_LEAST_CONTRAST = 0.2
# A pose that was refined against this very image has soaked up its noise along the derivatives.
_REFINED_BELOW = -0.08


@dataclass(frozen=True)
class Nuisances:
    """Each particle's nuisances (see `chunks.SHIFT`), and their prior."""

    values: np.ndarray
    """(u, n)."""
    variances: np.ndarray
    """(u,)."""
    information: np.ndarray
    """(6,) the precision with which a typical image gives each of the first six."""
    refined: bool = False
    """The poses stay as given, and whatever a change of pose could explain is disregarded."""

    @classmethod
    def none(cls, count: int) -> Self:
        return cls(np.zeros((6, count)), np.full(6, 1e-12), np.zeros(6))

    def with_background(self, amounts: np.ndarray) -> Self:
        """With (f, n) more nuisances of unit variance."""
        variances = np.append(self.variances, np.ones(len(amounts)))
        return replace(self, values=np.vstack([self.values, amounts]), variances=variances)

    def learned(self, equations: np.ndarray) -> Self:
        """With the spreads that best explain (6, 7, any) equations for the whole errors."""
        equations = equations.copy()
        matrices, sides = equations[:, :6], equations[:, 6:]
        shared_contrast = sides[CONTRAST].sum() / matrices[CONTRAST, CONTRAST].sum()
        sides -= shared_contrast * matrices[:, [CONTRAST]]
        information = np.einsum("aan->a", matrices) / equations.shape[2]
        excess = (sides[TURN] ** 2).mean(2).sum() / information[TURN].sum() - 1
        spreads = np.zeros(3)
        for _ in range(4):  # Fisher scoring
            widened = np.eye(6)[..., None] + matrices * spreads[_SAME_SPREAD, None]
            solved, _ = solve_each(widened, equations)
            diagonal = np.einsum("aan->an", solved[:, :6])
            slope = np.bincount(_SAME_SPREAD, (solved[:, 6] ** 2 - diagonal).sum(1))
            curvature = np.bincount(_SAME_SPREAD, (diagonal**2).sum(1))
            spreads = np.maximum(spreads + slope / (curvature + 1e-30), 1e-12)
        variances = np.append(spreads[_SAME_SPREAD], self.variances[BACKGROUND])
        noise = 3 * np.sqrt(2 / sides[TURN].size)
        refined = self.refined or bool(excess < min(_REFINED_BELOW, -noise))
        if refined:
            for pose in (SHIFT, TURN):
                variances[pose] = 5 / information[pose].mean()
        return replace(self, variances=variances, information=information, refined=refined)

    def distance(self, other: Self) -> float:
        """The mean squared difference in turns, in units of the noise."""
        return float(np.mean((self.values - other.values)[TURN].T ** 2 * self.information[TURN]))

    def moved(self, slopes: np.ndarray, positions: np.ndarray) -> Self:
        """At their likeliest values, given `eliminate`'s slopes and (q, n) coordinates."""
        values = self.values + slopes[:, -1] - np.einsum("uqn,qn->un", slopes[:, :-1], positions)
        # What all the contrasts share is the maps' scale, and would otherwise drift against it.
        contrasts = np.maximum(1 + values[CONTRAST], _LEAST_CONTRAST)
        values[CONTRAST] = contrasts / contrasts.mean() - 1
        if self.refined:
            values[SHIFT] = values[TURN] = 0
        return replace(self, values=values)


def eliminate(
    equations: np.ndarray, values: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Integrate out the changes of the (u, n) nuisances.

    Returns the (q, q + 1, n) equations for the coordinates z, and (u, q + 1, n) slopes: the
    likeliest change is slopes[:, -1] - slopes[:, :-1] @ z.
    """
    u = len(values)
    sides = equations[:u, u:].copy()
    sides[:, -1] -= values / variances[:, None]
    slopes, _ = solve_each(equations[:u, :u] + np.diag(1 / variances)[..., None], sides)
    return equations[u:, u:] - np.einsum("qun,ubn->qbn", equations[u:, :u], slopes), slopes


def for_whole_errors(
    equations: np.ndarray, values: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """(6, 7, n) equations for pose and contrast as if none had been corrected yet."""
    sides = equations[:6, -1] + np.einsum("abn,bn->an", equations[:6, :6], values[:6])
    sides -= np.einsum("aqn,qn->an", equations[:6, len(values) : -1], positions)
    return np.concatenate([equations[:6, :6], sides[:, None]], axis=1)

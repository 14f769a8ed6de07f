"""Each particle's nuisances, with prior variances learned from all particles.

Left alone, errors in the given poses look like strong components: the rigid rotations and shifts.
Normal equations are (u + q, u + q + 1, n) for u nuisances and q coordinates, the right side last.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kindsort.learn.mixture import solve_each
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.terms import (
    BACKGROUND,
    CONTRAST,
    ROTATION,
    SHIFT,
    TERM_OF_ROW,
    TERM_ROWS,
    TERMS,
)

_T = TERM_ROWS


@dataclass(frozen=True)
class Nuisances:
    """The rows are those of `terms`: t of the terms, and u with the background."""

    values: np.ndarray
    """(u, n)."""
    variances: np.ndarray
    """(u,) of the Gaussian prior."""
    information: np.ndarray
    """(t,) the precision with which a typical image gives each."""
    refined: bool = False
    """The poses were fitted to these images, so whatever a change of pose could explain is
    disregarded. They stay as given, unless they are `coarse`."""
    coarse: bool = False
    """They were fitted less finely than the model can fit them."""
    fixed: bool = False
    """Nothing is learned, since the mean has been subtracted."""
    fixed_contrast_variance: float | None = None
    """Learning it would take a part's absence for a lack of contrast."""

    @classmethod
    def none(cls, count: int) -> Self:
        return cls(np.zeros((_T, count)), np.full(_T, 1e-12), np.zeros(_T))

    @property
    def contrasts(self) -> np.ndarray:
        return 1 + self.values[CONTRAST]

    @property
    def poses(self) -> np.ndarray:
        """(t, n) the terms' values, but with no change of contrast."""
        return self.values[:_T] * (np.arange(_T) != CONTRAST)[:, None]

    @property
    def angle_error_degrees(self) -> float | None:
        """Root mean square, where it can be told."""
        return None if self.refined else float(np.degrees(np.sqrt(self.variances[ROTATION].sum())))

    def remaining(self, count: int) -> Self:
        """For `count` particles that are at the fitted poses, with the errors that those leave."""
        variances = 1 / (1 / self.variances[:_T] + self.information)
        variances[CONTRAST] = self.variances[CONTRAST]
        return replace(self, values=np.zeros((_T, count)), variances=variances)

    def with_background(self, coordinates: np.ndarray) -> Self:
        """With (f, n) more nuisances of unit variance."""
        variances = np.append(self.variances, np.ones(len(coordinates)))
        return replace(self, values=np.vstack([self.values, coordinates]), variances=variances)

    def with_priors_from(self, equations: np.ndarray) -> Self:
        """With the variances that best explain the (t, t + 1, any) `uncorrected_equations`."""
        if self.fixed:
            return self
        equations = equations.copy()
        matrices, sides = equations[:, :_T], equations[:, _T:]
        shared_contrast = sides[CONTRAST].sum() / matrices[CONTRAST, CONTRAST].sum()
        sides -= shared_contrast * matrices[:, [CONTRAST]]
        information = np.einsum("aan->a", matrices) / equations.shape[2]
        excess = (sides[ROTATION] ** 2).mean(2).sum() / information[ROTATION].sum() - 1
        of_terms = np.zeros(len(TERMS))
        for _ in range(4):  # Fisher scoring
            marginal = np.eye(_T)[..., None] + matrices * of_terms[TERM_OF_ROW, None]
            solved, _ = solve_each(marginal, equations)
            diagonal = np.einsum("aan->an", solved[:, :_T])
            slope = np.bincount(TERM_OF_ROW, (solved[:, _T] ** 2 - diagonal).sum(1))
            curvature = np.bincount(TERM_OF_ROW, (diagonal**2).sum(1))
            of_terms = np.maximum(of_terms + slope / (curvature + 1e-30), 1e-12)
        variances = np.append(of_terms[TERM_OF_ROW], self.variances[BACKGROUND])
        if self.fixed_contrast_variance:
            variances[CONTRAST] = self.fixed_contrast_variance
        by_chance = 3 * np.sqrt(2 / sides[ROTATION].size)
        refined = self.refined or bool(excess < min(tuning.REFINED_BELOW, -by_chance))
        if refined:
            for pose in (SHIFT, ROTATION):
                variances[pose] = 5 / information[pose].mean()
        return replace(self, variances=variances, information=information, refined=refined)

    def rotation_change(self, other: Self) -> float:
        """The mean squared difference between the rotations, in units of the noise."""
        change = (self.values - other.values)[ROTATION].T
        return float(np.mean(change**2 * self.information[ROTATION]))

    def updated(self, slopes: np.ndarray, coordinates: np.ndarray) -> Self:
        """At their likeliest values, given `eliminate`'s slopes and (q, n) coordinates."""
        values = self.values + slopes[:, -1] - np.einsum("uqn,qn->un", slopes[:, :-1], coordinates)
        # What all the contrasts share is the maps' scale, and would otherwise drift against it.
        contrasts = np.maximum(1 + values[CONTRAST], tuning.LEAST_CONTRAST)
        values[CONTRAST] = contrasts / contrasts.mean() - 1
        if self.refined and not self.coarse:
            values[SHIFT] = values[ROTATION] = 0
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


def uncorrected_equations(
    equations: np.ndarray, values: np.ndarray, coordinates: np.ndarray
) -> np.ndarray:
    """(t, t + 1, n) equations for the terms' whole values, and not for their next change."""
    sides = equations[:_T, -1] + np.einsum("abn,bn->an", equations[:_T, :_T], values[:_T])
    sides -= np.einsum("aqn,qn->an", equations[:_T, len(values) : -1], coordinates)
    return np.concatenate([equations[:_T, :_T], sides[:, None]], axis=1)

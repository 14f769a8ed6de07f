"""Several starting maps: which is best, and whether another start found it too.

Each is fitted to the same particles, which had no part in any. Two starts agree if they then
predict the same images, beyond what looks alike from every side. That needs no common frame or
hand, and holds under any symmetry.
"""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kindsort.engine import Engine
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import interleaved, projectable
from kindsort.particles.poses.axes import less_round_part, on_axes
from kindsort.particles.poses.images import Images, predicted
from kindsort.particles.poses.likelihood import Priors
from kindsort.particles.poses.matching import Matcher, match_images
from kindsort.particles.poses.start import Start, Starter

log = logging.getLogger(__name__)

AGREE_ABOVE = 0.8
_SAME_ABOVE = 0.9  # two thirds of a molecule agree with the whole by 0.8
DETAIL_CYCLES = 4.0
"""Any lump of the right size matches below this."""
_FAR_BETTER = 1.1  # junk fits any shape about equally, and a molecule only its own
_EFFORTS, _STARTS_IN_ROUND, _MOST_TESTED = (1, 1.5, 2.5), 4, 400


class Trial(NamedTuple):
    start: Start
    scores: np.ndarray
    """(t,) the test particles' log likelihood ratios."""
    details: np.ndarray
    """(t, 2 m) the detail that it predicts for them, at unit length."""
    free_scores: np.ndarray
    """(t,) the scores before the symmetry was imposed; zero if it always was."""
    moved: bool
    """Whether the given volume had to be put on the symmetry's axes."""


@dataclass(frozen=True)
class Starts:
    grid: Grid
    best: Start
    from_reference: bool
    in_reference_frame: bool
    agreements: np.ndarray
    """Each other start's median correlation with the best, from the highest down."""
    symmetric_share: float
    """The best score under the symmetry, over the best without it."""
    confirmed: bool
    """A start from nothing found this map too, or it is a reference's and far outdoes them."""
    details: np.ndarray
    """(t, 2 m) the best one's, for those test particles that some start explains; else zero."""

    @property
    def agreeing(self) -> int:
        """How many found this map, with the best itself."""
        return 1 + int((self.agreements > AGREE_ABOVE).sum())


def best_start(
    engine: Engine,
    starter: Starter,
    references: list[np.ndarray],
    known: list[np.ndarray],
    seed: int,
) -> Starts:
    """Rounds of starts, until the best is confirmed. Those from `references` compete too.

    If there are `known` molecules, the images are most often junk, and there is one round. A map
    that is one of those again is not confirmed.
    """
    disc, count = half_disc(starter.grid.box, starter.max_shell), len(starter.images.values)
    order = np.random.default_rng(seed).permutation(count)
    tested, rest = np.split(order, [min(_MOST_TESTED, count // 4)])
    shared = {
        "starter": replace(starter, images=starter.images.rows(rest, disc)),
        "tested": starter.images.rows(tested, disc),
    }
    trials: list[Trial] = []
    for effort in _EFFORTS:
        given = [*references * (not trials), *[None] * _STARTS_IN_ROUND]
        numbers = range(len(trials), len(trials) + len(given))
        trials += engine.map(_trial, numbers, given, seed=seed, effort=effort, **shared)
        starts = _compared(starter.grid, trials, len(references))
        if starts.confirmed or known:
            break
    if starts.confirmed and known:
        scaled = [starter.at_usual_scale(volume) for volume in known]
        again = [starts.best._replace(volume=volume) for volume in scaled]
        likeness = max(engine.map(_likeness, again, details=starts.details, **shared))
        log.info("The best start agrees with an earlier molecule by %.2f", likeness)
        return replace(starts, confirmed=likeness < _SAME_ABOVE)
    return starts


def _compared(grid: Grid, trials: list[Trial], references: int) -> Starts:
    scores, details = np.array([t.scores for t in trials]), np.array([t.details for t in trials])
    free_scores = np.array([t.free_scores for t in trials])
    # The molecule's images are those whose detail some start explains; junk may be half of all.
    clear = scores.max(0) >= np.median(scores.max(0))
    totals = scores[:, clear].mean(1)

    def agreements(index: int) -> np.ndarray:
        return np.median(np.vecdot(details[index, clear], details[:, clear]), 1)

    best = int(totals.argmax())
    # A reference that led to the same map also gives it the user's frame and hand.
    same = np.flatnonzero(agreements(best)[:references] > AGREE_ABOVE)
    best = int(same[totals[same].argmax()]) if len(same) else best
    share = totals.max() / max(free_scores[:, clear].mean(1).max(), 1e-9)
    log.info("Starts score %s and agree by %s", totals.round(1), agreements(best).round(2))
    others = np.sort(np.delete(agreements(best), best))[::-1]
    in_frame = best < references and not trials[best].moved
    unbiased = np.setdiff1d(np.arange(references, len(trials)), best)
    confirmed = bool((agreements(best)[unbiased] > AGREE_ABOVE).any())
    if best < references:
        confirmed |= bool(totals[best] > _FAR_BETTER * totals[unbiased].max())
    start, share = trials[best].start, float(min(share, 1))
    own = details[best] * clear[:, None]
    return Starts(grid, start, best < references, in_frame, others, share, confirmed, own)


def _likeness(other: Start, *, details: np.ndarray, starter: Starter, tested: Images) -> float:
    return float(np.median(np.vecdot(details, _tested(starter, other, tested)[1])[details.any(1)]))


def _trial(
    number: int,
    given: np.ndarray | None,
    *,
    seed: int,
    effort: float,
    starter: Starter,
    tested: Images,
) -> Trial:
    """Under a symmetry, every other start begins without it and then finds the axes."""
    rng, free_scores = np.random.default_rng([seed, number]), np.zeros(len(tested.values))
    original = given
    if starter.symmetry != "C1":
        if given is None and number % 2:
            free = starter.without_symmetry()
            start = free.run(rng, effort, None)
            given, free_scores = start.volume, _tested(free, start, tested)[0]
        if given is not None:
            given = on_axes(starter.grid, given, starter.diameter)
    start = starter.run(rng, effort, given)
    return Trial(start, *_tested(starter, start, tested), free_scores, given is not original)


def _tested(starter: Starter, start: Start, images: Images) -> tuple[np.ndarray, np.ndarray]:
    """A `Trial`'s scores and details."""
    grid, disc = starter.grid, half_disc(starter.grid.box, starter.max_shell)
    matcher = Matcher.of(
        grid,
        [start.volume],
        starter.whitening,
        diameter=starter.diameter,
        max_shell=starter.max_shell,
        priors=Priors(start.shift_sigma_pixels),
        scan_cycles=8,
    )
    matches = match_images(images, None, matcher=matcher)
    slices = images.slices(disc, matches.rotations, matches.shifts_pixels)
    uneven = interleaved([projectable(grid, less_round_part(grid, start.volume))])
    models = predicted(slices, grid, uneven, np.ones((len(slices.values), 1)))
    models *= disc.shift_phases(-matches.shifts_pixels)
    coarse = len(half_disc(grid.box, min(DETAIL_CYCLES / starter.diameter, disc.radius / 2)))
    details = models[:, coarse:].copy().view(np.float32)
    return matches.scores[:, 0], details / (np.linalg.norm(details, axis=1)[:, None] + 1e-30)

"""Training the self-organising map (SOM) of classes in mini-batches, on a subset of bounded size.

Each batch keeps its own sums. It is matched to references made from the batches before it, never
from itself, so that no particle aligns to its own noise.
"""

from dataclasses import dataclass
from itertools import accumulate, cycle, pairwise
from math import ceil
from typing import Any

import numpy as np

from kindsort.engine import Engine
from kindsort.engine.held import HeldChunks
from kindsort.engine.trees import add
from kindsort.learn.som_grid import SomGrid
from kindsort.particles.class2d import bias, moves, quality, search
from kindsort.particles.class2d.basis import FieldOfView, basis_of, power_of
from kindsort.particles.class2d.centring import class_centres
from kindsort.particles.class2d.matches import (
    Assignments,
    ClassMatches,
    References,
    joined,
    unmatched,
)
from kindsort.particles.class2d.misfits import GoodFits, Screen, fits_of, joined_fits
from kindsort.particles.class2d.prepare import Preparation, Prepared, prepare
from kindsort.particles.class2d.search import COARSE_LIMIT_KR, SCAN_LIMIT_KR
from kindsort.particles.class2d.sums import ClassSums, add_up, means_of, noise_of, total_of
from kindsort.particles.data.particle_set import ParticleSet, row_ranges

_SMALLEST_SAMPLE, _SAMPLE_PER_CLASS = 6000, 250
_BATCHES = 10
_CHUNK = 128
_FINE_LIMITS_KR = (28.0, 42.0, 56.0, 64.0)


@dataclass(frozen=True)
class Epoch:
    """The settings of one pass over every batch."""

    limit_kr: float
    search_mode: str = "near"
    """Search "near" each particle's last shift, "all" shifts, "full" (all, then refine), or only
    "refine" its last few matches."""
    memory: float = 0.3
    """The fraction of the batches that make the references. Less is noisier but converges faster;
    1 is for the final epochs, whose scores are plain likelihoods."""
    neighbourhood: float = 0.0
    """The SOM's neighbourhood radius in nodes. Above 0, classes are also kept equal in size."""


_ORDER = [Epoch(COARSE_LIMIT_KR, memory=0.2, neighbourhood=0.5)] + [
    Epoch(COARSE_LIMIT_KR, neighbourhood=radius) for radius in (0.42, 0.38, 0.34)
]
_SETTLE = [
    Epoch(COARSE_LIMIT_KR, "all"),
    Epoch(COARSE_LIMIT_KR),
    Epoch(COARSE_LIMIT_KR),
    Epoch(36.0, memory=0.6),
]
_SHARPEN = [
    Epoch(COARSE_LIMIT_KR, "all"),
    Epoch(SCAN_LIMIT_KR, memory=0.4),
    Epoch(SCAN_LIMIT_KR, memory=0.6),
]
_IN_PLACE = [Epoch(COARSE_LIMIT_KR, memory=0.9), Epoch(SCAN_LIMIT_KR, memory=0.9)]


def training_size(count: int, classes: int) -> int:
    """How many of `count` particles the map is trained on."""
    return min(count, max(_SMALLEST_SAMPLE, _SAMPLE_PER_CLASS * classes))


class TrainingSet:
    """A random subset of the particles, prepared and held by the engine in mini-batches."""

    def __init__(
        self,
        engine: Engine,
        particles: ParticleSet,
        preparation: Preparation,
        size: int,
        rng: np.random.Generator,
    ) -> None:
        drawn = rng.permutation(len(particles))[:size]
        batches = list(map(np.sort, np.array_split(drawn, min(_BATCHES, size))))
        self.rows = np.concatenate(batches)
        """(size,) the particles' rows in their set."""
        self._engine = engine
        self._parts = [
            [particles[batch[rows]] for rows in row_ranges(len(batch), _CHUNK)] for batch in batches
        ]
        self.prepare(preparation)

    def prepare(self, preparation: Preparation) -> None:
        """Read and hold the particles, in place of any that are held."""
        self.batches: list[HeldChunks] = []
        for parts in self._parts:
            held = HeldChunks.of(self._engine, prepare, parts, preparation=preparation)
            self.batches.append(held)

    def split(self, matches: ClassMatches) -> list[ClassMatches]:
        """Each batch's share of matches that are in the order of `rows`."""
        edges = accumulate(map(len, self.batches), initial=0)
        return [matches.rows(slice(*ends)) for ends in pairwise(edges)]


class Trainer:
    """The map's state: each sampled particle's matches, and each batch's sums."""

    def __init__(
        self,
        engine: Engine,
        sample: TrainingSet,
        preparation: Preparation,
        grid: SomGrid,
        start: ClassMatches | None,
        rng: np.random.Generator,
    ) -> None:
        """Given the `start` of an aligned sample, its poses are kept and none is searched."""
        self.engine, self.sample, self.grid, self.rng = engine, sample, grid, rng
        self.preparation, self._rounds_done = preparation, 0
        self.aligning = start is None
        self._rounds = [_ORDER + _SETTLE, _SETTLE, _SHARPEN] if self.aligning else [_IN_PLACE] * 2
        if start is None:
            angles = rng.uniform(-np.pi, np.pi, len(sample.rows))
            start = unmatched(angles, rng.permutation(len(angles)) % grid.nodes)
        self._start_from(start)
        self.shift_sigma_pixels = 0.1 * self.field.radius_pixels

    @property
    def matches(self) -> ClassMatches:
        return joined(self._matches)

    @property
    def field(self) -> FieldOfView:
        return self.preparation.field

    def run_round(self) -> None:
        """The first round orders the SOM; each later one begins by merging and splitting."""
        epochs = self._rounds[self._rounds_done]
        # A small sample is cheap, and its batches move the map less surely.
        repeats = 2 if len(self.sample.rows) < 2000 or not self.aligning else 1
        name = f"Training, round {self._rounds_done + 1} of {len(self._rounds)}"
        with self.engine.stage(name, 2 * _BATCHES * (repeats * len(epochs) + 1)):
            if self._rounds_done:
                self._merge_and_split(prune=False)
            for epoch in epochs:
                for _ in range(repeats):
                    self._run(epoch)
        self._rounds_done += 1

    def use(self, preparation: Preparation) -> None:
        """Go on with the particles prepared anew, as for another disc."""
        self.sample.prepare(preparation)
        self.preparation, limit_kr = preparation, self.limit_kr
        self._start_from(self.matches)
        self._use_limit(limit_kr)

    def train(self) -> References:
        """Run the rounds that are left, then refine the poses."""
        while self._rounds_done < len(self._rounds):
            self.run_round()
        with self.engine.stage("Polishing", 2 * _BATCHES * 4):
            self._merge_and_split(prune=self.aligning)
            self._run(Epoch(SCAN_LIMIT_KR, memory=1))
            limit_kr = self._useful_limit_kr()
            for search_mode in ("full", "refine") if self.aligning else ("near",) * 4:
                self._run(Epoch(limit_kr, search_mode, memory=1))
        return self._references(total_of(self._sums), Epoch(limit_kr, "refine", memory=1))

    def verdict(self) -> quality.Verdict:
        """On the classes as they stand, with alternate batches as their half sets."""
        first, second = total_of(self._sums[::2]), total_of(self._sums[1::2])
        halves = ClassSums(*map(np.concatenate, zip(first, second, strict=True)))
        basis = basis_of(self.field, self.limit_kr)
        scores = quality.scores_of(halves, basis, self.aligning, self.shift_sigma_pixels)
        return quality.verdict_on(halves, basis, scores)

    def screened(self) -> tuple[Screen | None, Assignments]:
        """After `train`: how to tell particles from junk, if it can be done, and the sample so."""
        if not (self.aligning and (verdict := self.verdict()).good.any()):
            return None, Assignments.of(self.matches)
        parts = []
        for batch, held in enumerate(self.sample.batches):
            references = self._references_without(batch)
            parts += held.map(_fit, self._matches[batch], references=references, verdict=verdict)
        fits = joined_fits(parts)
        screen = Screen.learned(fits, verdict)
        return screen, screen.applied(fits)

    def noise_shares(self) -> np.ndarray:
        """After `train`: (k, shells) how much of each average is noise that was aligned to it."""
        sums: Any = (0, 0, 0)
        batches = cycle(enumerate(self.sample.batches))  # a small set is probed more than once
        while sums[2] < bias.PROBED_PARTICLES:
            batch, held = next(batches)
            seeds = self.rng.integers(2**31, size=len(held.chunks)).tolist()
            references = self._references_without(batch)
            part = held.sum(bias.probed, self._matches[batch], seeds, references=references)
            sums = add(sums, part)
        noise, whole, count = sums
        return bias.noise_shares(noise, whole, count, references.basis)

    def _references_without(self, batch: int) -> References:
        others = total_of(self._sums[:batch] + self._sums[batch + 1 :])
        return self._references(others, Epoch(self.limit_kr, "refine", memory=1))

    def _run(self, epoch: Epoch) -> None:
        self._use_limit(epoch.limit_kr)
        batches = len(self._sums)
        fewest = ceil(40 * self.grid.nodes / len(self.sample.rows) * batches)
        recent = min(max(round(epoch.memory * batches), fewest), batches - 1)
        for batch, held in enumerate(self.sample.batches):
            sums = total_of(self._sums[batch - back] for back in range(1, recent + 1))
            seeds = self.rng.integers(2**31, size=len(held.chunks)).tolist()
            references = self._references(sums, epoch)
            found = held.map(
                _match,
                self._matches[batch],
                seeds,
                references=references,
                search_mode=epoch.search_mode if self.aligning else "none",
            )
            matches = joined(found)
            if epoch.memory < 1:  # still learning
                matches = _rescored(matches, references, balance=epoch.neighbourhood > 0)
            self._matches[batch] = matches.best(search.CANDIDATES)
            self._sums[batch] = self._add_up(batch)
        total = total_of(self._sums)
        # The prior narrows the shifts that are found, so their own spread is too small.
        sigma = 1.2 * np.sqrt(total.squared_shifts.sum() / total.counts.sum() / 2)
        least = (0.05 if epoch.neighbourhood else 0.02) * self.field.radius_pixels
        self.shift_sigma_pixels = max(float(sigma), least)

    def _references(self, sums: ClassSums, epoch: Epoch) -> References:
        basis = basis_of(self.field, self.limit_kr)
        noise = noise_of(sums, basis)
        means = means_of(sums, noise, basis, self.grid.influence(epoch.neighbourhood or 0.01))
        if self.aligning and epoch.search_mode != "refine":
            centres = class_centres(sums, basis, by_outline=not epoch.neighbourhood)
            means = basis.expand(basis.shifted(basis.spectra(means), -centres))
        if epoch.neighbourhood:  # understating the noise separates the first, weak references
            noise = noise / 1.5
        # Classes count by their size, so that a faint view gathers in one; but not while views are
        # polished, when the largest of a view's classes would empty the others.
        by_size = not epoch.neighbourhood and (epoch.memory < 1 or not self.aligning)
        shares = sums.counts + 1 if by_size else np.ones_like(sums.counts)
        return References(
            self.field,
            self.limit_kr,
            means,
            noise,
            self.shift_sigma_pixels,
            np.log(shares / shares.sum()),
        )

    def _merge_and_split(self, prune: bool) -> None:
        if self.grid.nodes > 1:
            sums = total_of(self._sums)
            references = self._references(sums, Epoch(self.limit_kr))
            matches, splits = moves.merged_and_split(
                self.matches, sums, references, self.verdict().unlike, self.rng, prune
            )
            if splits:
                self._start_from(matches)

    def _useful_limit_kr(self) -> float:
        """The lowest limit that keeps 97% of the power that tells poses and classes apart."""
        self._use_limit(_FINE_LIMITS_KR[-1])
        sums = total_of(self._sums)
        references = self._references(sums, Epoch(self.limit_kr))
        basis, means = references.basis, references.means
        informative = means - np.average(means, 0, sums.counts) * (basis.orders == 0)
        power = sums.counts @ power_of(informative) / references.noise_variance
        enough = 0.97 * power.sum()
        return next(kr for kr in _FINE_LIMITS_KR if power[basis.roots <= kr].sum() >= enough)

    def _start_from(self, matches: ClassMatches) -> None:
        self._matches = self.sample.split(matches)
        self.limit_kr = 0.0  # the sums are out of date

    def _use_limit(self, limit_kr: float) -> None:
        old, self.limit_kr = self.limit_kr, min(limit_kr, self.preparation.limit_kr)
        if self.limit_kr > old:
            self._sums = [self._add_up(batch) for batch in range(len(self._matches))]
        elif self.limit_kr < old:
            kept = basis_of(self.field, self.limit_kr).within(basis_of(self.field, old))
            self._sums = [(*(part[:, kept] for part in sums[:3]), *sums[3:]) for sums in self._sums]

    def _add_up(self, batch: int) -> tuple:
        return self.sample.batches[batch].sum(
            add_up,
            self._matches[batch],
            field=self.field,
            limit_kr=self.limit_kr,
            classes=self.grid.nodes,
        )


def _rescored(matches: ClassMatches, references: References, balance: bool) -> ClassMatches:
    """A batch's matches to every class, with scores that keep classes distinct and populated."""
    scores = matches.scores - references.log_priors
    scores *= moves.sharpening(scores)
    scores += moves.balancing_bonus(scores) if balance else references.log_priors
    return matches._replace(scores=scores)


def _fit(
    chunk: Prepared, last: ClassMatches, references: References, verdict: quality.Verdict
) -> GoodFits:
    return fits_of(chunk, search.refine(chunk, last, references, steps=1), references, verdict)


def _match(
    chunk: Prepared, last: ClassMatches, seed: int, references: References, search_mode: str
) -> ClassMatches:
    """Match one chunk to the references, by the search that `Epoch.search_mode` names."""
    if search_mode == "none":
        return search.match_in_place(chunk, last.angles[:, 0], references)
    if search_mode == "all":
        return search.scan_all_shifts(chunk, seed, references)
    if search_mode == "full":
        return search.match_fully(chunk, references)
    if search_mode == "refine":
        return search.refine(chunk, last, references)
    return search.scan(chunk, last.centres(), seed, references, references.pattern(0, seed % 360))
